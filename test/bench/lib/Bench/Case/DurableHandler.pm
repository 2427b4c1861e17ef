# Handlers that store each message in a table and commit durably, against a worker that
# does the same with SKIP LOCKED in one statement. A commit waits for its own flush of the
# WAL, so messages share one only in a batch or between readers. The last handler does not
# wait for it, and has no target: it shows what that wait costs.
package Bench::Case::DurableHandler;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Case';

use Time::HiRes qw(time);

use Bench::Pgbench;
use Bench::Queue::Bare;
use Bench::Queue::OneWay;
use Bench::Rounds qw(alternate);
use Bench::Row qw(rate_ratio);
use Bench::Util qw(expect_count figure wait_until);

my @HANDLERS = (
	[ 'handler', q{activation_procedure => 'store_one'} ],
	[ 'handler with 4 readers', q{activation_procedure => 'store_one', max_readers => 4} ],
	[ 'batch handler, no keys', q{activation_procedure => 'store_all'} ],
	[ 'batch handler, one key', q{activation_procedure => 'store_all'}, keyed => 1 ],
	[ 'handler that turns synchronous_commit off', q{activation_procedure => 'store_soon'} ]);

sub name { return 'durable_handler' }

sub title { return 'Draining with a handler and durable commits' }

sub measure
{
	my ($self) = @_;
	my $most = $self->{settings}{durable_handled};
	my $database = $self->new_database($self->new_cluster(synchronous_commit => 'on'));

	$database->owner->query($_)
	  for 'CREATE TABLE stored (body text)',
	  q{CREATE FUNCTION store_one(m broker.message) RETURNS void LANGUAGE plpgsql
		AS 'BEGIN INSERT INTO stored VALUES (m.message_text); END'},
	  q{CREATE FUNCTION store_soon(m broker.message) RETURNS void LANGUAGE plpgsql
		AS 'BEGIN SET LOCAL synchronous_commit = off; INSERT INTO stored VALUES (m.message_text); END'},
	  q{CREATE FUNCTION store_all(batch broker.message[]) RETURNS void LANGUAGE plpgsql
		AS 'BEGIN INSERT INTO stored SELECT message_text FROM unnest(batch); END'};

	my $bare = Bench::Queue::Bare->new($database);
	my @queues =
	  map { Bench::Queue::OneWay->new($database, arguments => @{$_}[ 1 .. $#$_ ]) } @HANDLERS;

	return map { $self->_compare($_, $bare, @queues) } $most / 10, $most;
}

sub _compare
{
	my ($self, $count, $bare, @queues) = @_;
	my ($worker, @handlers) = alternate(
		$self->{settings}->with_fewer_rounds,
		sub { $self->_work($bare, $count) },
		map { _handling($_, $count) } @queues);

	return map {
		rate_ratio("$HANDLERS[$_][0], " . figure($count) . ' messages / SKIP LOCKED worker',
			$handlers[$_], $worker, $_ < $#HANDLERS ? (target => [ 'at least', 5 ]) : ())
	} 0 .. $#HANDLERS;
}

sub _work
{
	my ($self, $queue, $count) = @_;
	my $script =
	  'WITH taken AS (' . $queue->receive_sql(1) . ') INSERT INTO stored SELECT body FROM taken';

	$queue->fill($count);
	$queue->vacuum;
	my $seconds =
	  Bench::Pgbench->start($queue, $script, $self->pinning, durable => 1, transactions => $count)
	  ->seconds;

	_finish($queue, $count);
	return $count / $seconds;
}

# Commits all the messages at once, and times until the queue is empty.
sub _handling
{
	my ($queue, $count) = @_;
	my $owner = $queue->owner;
	my $any = 'SELECT 1 FROM ' . $queue->name . ' LIMIT 1';

	return sub {
		$owner->query('BEGIN');
		$queue->fill($count);
		$owner->query('COMMIT');

		my $start = time;
		wait_until('the handler to empty the queue', sub { !$owner->query($any) }, interval => 0.005);
		my $seconds = time - $start;

		_finish($queue, $count);
		return $count / $seconds;
	};
}

sub _finish
{
	my ($queue, $count) = @_;

	expect_count('stored messages', $queue->owner->value('SELECT count(*) FROM stored'), $count);
	$queue->owner->query('TRUNCATE stored');
	$queue->vacuum;
	return;
}

1;
