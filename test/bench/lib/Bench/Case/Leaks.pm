# The health check and the clean-up, with very many dialogs that nobody ends.
package Bench::Case::Leaks;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Case';

use List::Util qw(max min);
use Time::HiRes qw(time);

use Bench::Queue::Dialog;
use Bench::Rounds qw(alternate);
use Bench::Row qw(cost_ratio worst_cost);
use Bench::Util qw(expect_count figure median);

my $DIALOGS_PER_TRANSACTION = 10_000;

# The target of half a second is for this many dialogs, and grows with them.
my $USUAL_DIALOGS = 1_000_000;

sub name { return 'leaks' }

sub title { return 'Health and clean-up with many dialogs' }

sub measure
{
	my ($self) = @_;
	my $dialogs = $self->{settings}{open_dialogs};
	my ($queue, $control) = map { Bench::Queue::Dialog->new($self->new_database, lines => 1) } 1, 2;
	my @rows;

	_open($queue, $dialogs);
	push @rows, $self->_health($queue, 'open', 'backlog');
	_leak($queue, $dialogs);
	push @rows, $self->_health($queue, 'half-ended', 'half_ended');

	$_->($control, $dialogs / 10) for \&_open, \&_leak;
	return @rows, _clean_up($queue, $control, $dialogs);
}

sub _in_transactions
{
	my ($queue, $dialogs, $statement) = @_;

	for (my $left = $dialogs; $left > 0; $left -= $DIALOGS_PER_TRANSACTION)
	{
		my $count = min($left, $DIALOGS_PER_TRANSACTION);
		expect_count('dialogs', $queue->owner->value($statement =~ s/:count/$count/r), $count);
	}
	$queue->database->settle;
	return;
}

# Each has two sides and an unread message.
sub _open
{
	my ($queue, $dialogs) = @_;
	my $begin = $queue->begin_sql;

	return _in_transactions($queue, $dialogs, "SELECT count(broker_send($begin, 'hello')) FROM generate_series(1, :count)");
}

# The targets end, and the initiators never read that.
sub _leak
{
	my ($queue, $dialogs) = @_;
	my $name = $queue->name;

	return _in_transactions($queue, $dialogs,
		"SELECT count(broker_end_conversation(conversation_handle)) FROM broker_receive('$name', NULL, max_groups => :count)");
}

sub _timed
{
	my ($session, $statement, $expected) = @_;
	my $start = time;

	expect_count($statement, $session->value($statement), $expected);
	return time - $start;
}

# The control is the least that SQL takes to read the same rows.
sub _health
{
	my ($self, $queue, $kind, $finding) = @_;
	my $dialogs = $self->{settings}{open_dialogs};
	my $admin = $queue->database->admin;
	my $work = sprintf 'broker_health() with %s %s dialogs', figure($dialogs), $kind;

	$admin->query('SET enable_seqscan = on; SET max_parallel_workers_per_gather = 0');
	my ($health, $count) = alternate(
		$self->{settings},
		sub { _timed($queue->owner, "SELECT count(*) FROM broker_health('0') WHERE code = '$finding'", 1) },
		sub {
			_timed($admin,
				'SELECT (SELECT count(phase) FROM broker_internal.endpoint) + (SELECT count(lane) FROM broker_internal.message)',
				3 * $dialogs + 1);
		});

	return cost_ratio("$work / counting their rows", (map { [ map { 1000 * $_ } @$_ ] } $health, $count), 'ms'),
	  worst_cost($work, [ median(@$health) ], 's',
		$kind eq 'open' ? (target => [ 'under', 0.5 * max(1, $dialogs / $USUAL_DIALOGS) ]) : ());
}

# Returns the time of the slowest exchange on a live dialog until the owner has a result.
sub _slowest_exchange
{
	my ($queue, $session) = @_;
	my ($name, $line) = ($queue->name, $queue->line_sql(0));
	my $slowest = 0;

	do
	{
		$slowest = max($slowest,
			_timed($session, "SELECT count(broker_send($line))", 1) +
			  _timed($session, "SELECT count(*) FROM broker_receive('$name')", 1));
	} until ($queue->owner->has_input(0.02));
	return $slowest;
}

# The control has a tenth of the dialogs, and removes them as version 1.0 did: one by one.
sub _clean_up
{
	my ($queue, $control, $dialogs) = @_;
	my $session = $queue->database->session;

	$control->owner->query(
		q{CREATE TABLE leaked AS SELECT conversation_handle FROM broker.conversation_endpoints WHERE state = 'DI' ORDER BY 1});
	my $singly = _timed($control->owner,
		'SELECT count(broker_end_conversation(conversation_handle, cleanup => true)) FROM leaked', $dialogs / 10);

	my $start = time;
	$queue->owner->start_query('SELECT broker_cleanup_conversations()');
	my $slowest = _slowest_exchange($queue, $session);
	expect_count('sides removed', ($queue->owner->result)[0][0], $dialogs);
	my $seconds = time - $start;

	return cost_ratio(
		sprintf('time for a dialog in a clean-up of %s / ending each', figure($dialogs)),
		[ 1e6 * $seconds / $dialogs ],
		[ 1e7 * $singly / $dialogs ],
		'microseconds', target => [ 'at most', 0.2 ]),
	  cost_ratio(
		'slowest send and receive on the same queues meanwhile / the clean-up',
		[ 1000 * $slowest ],
		[ 1000 * $seconds ],
		'ms', target => [ 'at most', 0.1 ]);
}

1;
