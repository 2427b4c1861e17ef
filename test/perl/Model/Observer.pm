# Waits until the views show what the model expects, once the housekeeper has done all it can.
package Model::Observer;

use strict;
use warnings;

use Exporter qw(import);
use List::Util qw(first uniq);
use Model::Dialogs;
use Model::Names;
use Model::Receive;
use Model::Transaction;
use PostgreSQL::Test::Utils;
use Time::HiRes qw(sleep time);

our @EXPORT = qw(prepare_to_observe await_agreement);

# One statement, and so one snapshot.
sub prepare_to_observe
{
	my ($session, @queues) = @_;
	my $messages = join ' UNION ALL ', map { "SELECT '$_' AS queue, * FROM $_" } @queues;

	$session->query(
		qq{PREPARE observe AS
		SELECT concat_ws('|', 'side', conversation_id, conversation_handle, conversation_group_id,
			concat_ws(' ', state, priority, send_sequence, (dialog_timer IS NOT NULL)::int, 'holds',
				(SELECT string_agg(message_sequence_number::text, ' ' ORDER BY message_sequence_number)
				 FROM broker_internal.transmission t (handle, message_sequence_number)
				 WHERE t.handle = conversation_handle)))
		FROM broker.conversation_endpoints
		UNION ALL
		SELECT array_to_string(ARRAY['message', concat_ws(' ', queue, status, priority), a::text, b::text, c, d, e], '|', '')
		FROM (SELECT queue, status, priority, $MESSAGE_COLUMNS FROM ($messages) m) m (queue, status, priority, a, b, c, d, e)}
	);
	return;
}

sub _subject { my ($line) = @_; return $line =~ /^(\d+)[it]/ ? $1 : 'jobs' }

# Returns the facts of each dialog, and of "jobs"; and each side's handle and group.
sub _observe
{
	my ($session) = @_;
	my (%facts, %ids);

	for my $row ($session->query('EXECUTE observe'))
	{
		my ($kind, @values) = split /\|/, $row, -1;
		my $fact;

		if ($kind eq 'side')
		{
			my $id = side_of(@values);

			$ids{$id} = [ @values[ 1, 2 ] ];
			$fact = "$id $values[3]";
		}
		else
		{
			$fact = label_of_row(@values[ 1 .. 5 ]) . " in $values[0]";
		}
		push @{ $facts{ _subject($fact) } }, $fact;
	}
	return ({ map { $_ => join "\n", sort @{ $facts{$_} } } keys %facts }, \%ids);
}

sub _expected_facts
{
	my ($t, $subject) = @_;
	my @facts;

	for my $side (map { $t->get(side => "$subject$_") // () } qw(i t))
	{
		push @facts, join q{ }, $side->{id}, state_of($t, $side), @$side{qw(priority sent)},
		  $side->{timer} ? 1 : 0, 'holds', map { $_->{number} } @{ $side->{held} };
	}
	for my $message (grep { _subject($_->{side} // q{}) eq $subject } $t->all('message'))
	{
		my $queue = $message->{queue} // queue_of($t, $t->get(side => $message->{side})->{service})->{name};

		push @facts, label_of($message) . " in $queue @$message{qw(status priority)}";
	}
	return join "\n", sort @facts;
}

# One outcome for each order in which the housekeeper may do its jobs.
sub _outcomes
{
	my ($t, $subject, $start) = @_;
	my @jobs = background_jobs($t, $subject);
	my @outcomes;

	return { facts => _expected_facts($t, $subject), writes => [ @{ $t->{log} }[ $start .. $t->savepoint - 1 ] ] }
	  if !@jobs;
	for my $job (@jobs)
	{
		my $savepoint = $t->savepoint;

		$job->();
		push @outcomes, _outcomes($t, $subject, $start);
		$t->rollback_to($savepoint);
	}
	return @outcomes;
}

# Drops the messages that crossed with their side's end, and lets delayed ones fall due.
sub _settle_messages
{
	my ($t) = @_;

	for my $message ($t->all('message'))
	{
		my $is_due = $message->{status} == 2;
		my $is_orphan = $message->{side} && ($t->get(side => $message->{side}) // { ending => 1 })->{ending};

		$t->put(message => $message->{id}, undef) if $is_due || $is_orphan;
		post($t, %$message, status => 1) if $is_due;
	}
	return;
}

sub _learn_ids
{
	my ($t, $ids) = @_;

	for my $side ($t->all('side'))
	{
		my ($handle, $group) = @{ $ids->{ $side->{id} } };

		die "$side->{id} has changed its handle\n" if $handle ne ($HANDLES{ $side->{id} } //= $handle);
		die "$side->{id} is not in group $side->{group}\n"
		  if $group ne ($GROUP_IDS{ $side->{group} } //= $group);
	}
	return;
}

# Returns the outcome of each subject, or else the first disagreement.
sub _match
{
	my ($outcomes, $facts) = @_;
	my @chosen;

	for my $subject (sort(uniq(keys %$outcomes, keys %$facts)))
	{
		my $seen = $facts->{$subject} // q{};
		my @allowed = @{ $outcomes->{$subject} // [ { facts => q{} } ] };

		push @chosen, (first { $_->{facts} eq $seen } @allowed)
		  // return (undef, join "\n", 'the server shows', $seen,
			map { ('-- and the model allows', $_) } uniq map { $_->{facts} } @allowed);
	}
	return \@chosen;
}

sub await_agreement
{
	my ($session, $database) = @_;
	my $t = Model::Transaction->begin($database);
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;

	_settle_messages($t);
	my %outcomes = map { $_ => [ _outcomes($t, $_, $t->savepoint) ] } 'jobs',
	  uniq map { dialog_of($_->{id}) } $t->all('side');

	while (1)
	{
		my ($facts, $ids) = _observe($session);
		my ($chosen, $disagreement) = _match(\%outcomes, $facts);

		if ($chosen)
		{
			$t->put(@$_) for map { @{ $_->{writes} } } @$chosen;
			_learn_ids($t, $ids);
			return $t->commit;
		}
		die "$disagreement\n" if time > $deadline;
		sleep 0.002;
	}
}

1;
