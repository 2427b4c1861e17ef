# Judges what a receive has returned.  The manual leaves some choices open, so this follows
# the server's, and dies if one is not allowed.
package Model::Receive;

use strict;
use warnings;

use Exporter qw(import);
use List::Util qw(any first max);
use Model::Dialogs;

our @EXPORT = qw(label_of readable_lines check_group_choice check_receive);

# After a receive is undone, its messages may come one at a time.
my %was_received;

# How a message is written, here and in SQL.
sub label_of
{
	my ($message) = @_;
	return join ':', $message->{side} // $message->{key}, @$message{qw(type body)};
}

sub _rank
{
	my ($message) = @_;

	return -$message->{priority} if !$message->{side} && $message->{key} eq q{};
	return { DialogTimer => -2, Error => -1 }->{ $message->{type} } // 0;
}

# The lines of a queue that have something for the transaction, locked or not: hashes of
# id, group, priority and messages.  Those without a key are one line, with an empty id.
sub readable_lines
{
	my ($t, $queue) = @_;
	my (%lines, %blocked);

	for my $message (sort { _rank($a) <=> _rank($b) || $a->{id} <=> $b->{id} }
		grep { $_->{status} == 1 } $t->all('message'))
	{
		my $side = $message->{side} && $t->get(side => $message->{side});
		my $id = $message->{side} // $message->{key};

		next if $message->{side} && (!$side || $side->{ending});
		next if $queue ne ($side ? queue_of($t, $side->{service})->{name} : $message->{queue});
		next if $t->is_locked("message $message->{id}");
		if (!$t->sees(message => $message->{id}))
		{
			$blocked{$id} = 1 if _rank($message) == 0;
			next;
		}

		my $line = $lines{$id} //= { id => $id, group => $side ? $side->{group} : $id, messages => [] };
		$line->{priority} = max($line->{priority} // 0, $message->{priority});
		push @{ $line->{messages} }, $message if !$blocked{$id};
	}
	return grep { @{ $_->{messages} } } @lines{ sort keys %lines };
}

# The housekeeper locks the group of a side that holds messages, now and then.
sub _may_be_passed
{
	my ($t, $line) = @_;
	return any { $_->{has_held} } members_of($t, $line->{group});
}

# Checks the group that was chosen, or undef, against the lines that had a claim, and locks it.
sub check_group_choice
{
	my ($t, $group, @lines) = @_;

	@lines = grep { !$t->is_locked("group $_->{group}") } @lines;
	my $priority = max(0, map { $_->{priority} } grep { defined $group && $_->{group} eq $group } @lines);
	my $better = first { $_->{priority} > $priority && !_may_be_passed($t, $_) } @lines;

	die "group $group is locked, or has nothing to give\n" if defined $group && !$priority;
	die "line \"$better->{id}\" was passed over\n" if $better;
	$t->take_lock("group $group") if length $group;
	return;
}

sub _take
{
	my ($t, $queue, $message) = @_;

	$t->take_lock("message $message->{id}");
	$t->put(message => $message->{id}, undef);
	post($t, %$message, status => 0) if $message->{side} && $t->get(queue => $queue)->{retention};
	return;
}

# Takes the labels of one group's messages off the front.  Returns those that should follow.
sub _check_group
{
	my ($t, $queue, $labels, $taken, @lines) = @_;

	while (@$labels && @lines)
	{
		my $best = max map { $_->{priority} } @lines;
		my $line = first { $_->{priority} == $best && $labels->[0] =~ /^$_->{id}:/ } @lines
		  or die "$labels->[0] is not of a line whose turn it is\n";

		while (@$labels && (my $message = shift @{ $line->{messages} }))
		{
			my $label = shift @$labels;

			die "got $label instead of ", label_of($message), "\n" if $label ne label_of($message);
			_take($t, $queue, $message);
			push @$taken, $message;
		}
		@lines = grep { @{ $_->{messages} } } @lines;
	}
	return map { $_->{messages}[0] } @lines;
}

# The request has queue, top and max_groups, and may have a side or a group to filter by.
sub check_receive
{
	my ($t, $request, @labels) = @_;
	my $filter = $request->{side} // $request->{group};
	my $column = $request->{side} ? 'id' : 'group';
	my (@taken, @left);

	die "more than top\n" if $request->{top} && @labels > $request->{top};
	for (1 .. (defined $filter ? 1 : $request->{max_groups}))
	{
		my @lines = readable_lines($t, $request->{queue});
		my $line = @labels ? first { $labels[0] =~ /^$_->{id}:/ } @lines : undef;

		if (defined $filter)
		{
			@lines = grep { $_->{$column} eq $filter } @lines;
		}
		elsif (@labels)
		{
			die "$labels[0] is in no line that can be read\n" if !$line;
			check_group_choice($t, $line->{group}, @lines);
			@lines = grep { $_->{group} eq $line->{group} } @lines;
		}
		else
		{
			@lines = grep { !$t->is_locked("group $_->{group}") } @lines;
			@lines = () if !any { !_may_be_passed($t, $_) } @lines;
		}
		@left = _check_group($t, $request->{queue}, \@labels, \@taken, @lines);
		last if @left;
	}
	die "$labels[0] should not have come\n" if @labels;

	my $may_stop = @taken
	  && (@taken == ($request->{top} // 0) || any { $was_received{ $_->{id} } } $taken[0], @left);
	die label_of($left[0]), " was left behind\n" if @left && !$may_stop;
	$was_received{ $_->{id} } = 1 for @taken;
	return;
}

# For a receive that failed after it may have taken any of the queue's messages.
sub note_failed_receive
{
	my ($t) = @_;

	$was_received{ $_->{id} } = 1 for $t->all('message');
	return;
}

1;
