# The time from a sender's COMMIT until a reader has the message: until a client
# has its row, or until an activated handler is entered.
package Bench::Case::Latency;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Case';

use List::Util qw(max);
use Time::HiRes qw(time);

use Bench::Queue::Bare;
use Bench::Queue::Dialog;
use Bench::Queue::Notify;
use Bench::Rounds qw(alternate);
use Bench::Row qw(cost_ratio);
use Bench::Util qw(expect_count median wait_until);

my $SAMPLES_PER_SECOND = 300;
my $COLD_SAMPLES = 5;
my $MAX_READERS = 40;
my $TIMEOUT = 30;

# The custom setting keeps a reader from going on to another queue.
my $HANDLER = <<'END';
CREATE FUNCTION report_arrival(message broker.message) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
  PERFORM pg_notify('arrivals', extract(epoch FROM clock_timestamp())::text);
  PERFORM set_config('bench.bound', 'on', true);
END $$
END

sub name { return 'latency' }

sub title { return 'From commit to reader' }

sub measure
{
	my ($self) = @_;
	my $settings = $self->{settings};
	my $samples = max(1, int($SAMPLES_PER_SECOND * $settings->{seconds}));

	# An idle reader lingers, so each cold start has a queue of its own, and
	# the server has room for all their readers.
	$self->{database} =
	  $self->new_database($self->new_cluster(max_worker_processes => $MAX_READERS + 8));
	$self->{database}->owner->query($HANDLER);
	$self->{observer} = $self->{database}->session;
	$self->{observer}->query('LISTEN arrivals');

	my ($waiting, $notify, $running) =
	  alternate($settings, map { _median_of($samples, $_) } $self->_waiting_client,
		$self->_listening_client, $self->_running_handler);
	my ($cold, $connecting) =
	  alternate($settings, map { _median_of($COLD_SAMPLES, $_) } $self->_cold_handler,
		$self->_connecting_client);

	return (
		cost_ratio(
			'to a waiting reader / LISTEN/NOTIFY and its fetch',
			$waiting, $notify, 'ms', target => [ 'at most', 1 ]),
		cost_ratio(
			'to a running activated reader / LISTEN/NOTIFY and its fetch',
			$running, $notify, 'ms', target => [ 'at most', 1 ]),
		cost_ratio(
			'to a reader that must be started / a new connection and its fetch',
			$cold, $connecting, 'ms', target => [ 'at most', 2 ]));
}

# A side whose sample is the median of $count probes, after one to warm up.
sub _median_of
{
	my ($count, $probe) = @_;
	return sub {
		$probe->();
		return 1000 * median(map { $probe->() } 1 .. $count);
	};
}

# Sends a message and commits it once the reader, if there is one, is asleep.
# $await returns the time of the message's arrival.
sub _probe
{
	my ($self, $queue, $reader_pid, $await) = @_;
	my $sender = $queue->owner;

	$sender->query('BEGIN; ' . $queue->inline($queue->send_sql(1)));
	$self->_wait_until_asleep($reader_pid) if $reader_pid;

	my $start = time;
	$sender->start_query('COMMIT');
	my $arrival = $await->();
	$sender->result;
	return $arrival - $start;
}

sub _wait_until_asleep
{
	my ($self, $pid) = @_;
	my $asleep = "SELECT count(*) FROM pg_stat_get_activity($pid)
	  WHERE wait_event_type NOT IN ('IO', 'LWLock')";
	my $sightings = 0;

	# The first sighting may be from before the reader got its statement.
	wait_until(
		'the reader to wait',
		sub { ($sightings += $self->{database}->admin->value($asleep)) >= 2 },
		interval => 0.001,
		timeout => $TIMEOUT);
	return;
}

sub _arrival_of
{
	my @rows = @_;
	my $now = time;
	expect_count('message', scalar @rows, 1);
	return $now;
}

sub _waiting_client
{
	my ($self) = @_;
	my $queue = Bench::Queue::Dialog->new($self->{database});
	my $reader = $self->{database}->session;

	$reader->prepare(fetch => $queue->receive_sql(1, "wait => '$TIMEOUT seconds'"));
	return sub {
		$reader->start_execute('fetch');
		return $self->_probe($queue, $reader->pid, sub { _arrival_of($reader->result) });
	};
}

sub _listening_client
{
	my ($self) = @_;
	my $queue = Bench::Queue::Notify->new($self->{database});
	my $reader = $queue->listener(1);
	my $await = sub {
		$reader->notifications($TIMEOUT);
		return _arrival_of($reader->execute('fetch'));
	};

	return sub { $self->_probe($queue, $reader->pid, $await) };
}

sub _activated_queue
{
	my ($self) = @_;
	return Bench::Queue::Dialog->new($self->{database},
		arguments => q{activation_procedure => 'report_arrival'});
}

# Returns the latency, and the process that ran the handler.
sub _probe_handler
{
	my ($self, $queue, $reader_pid) = @_;
	my $report;
	my $await = sub {
		($report) = $self->{observer}->notifications($TIMEOUT);
		die "the handler was not called\n" if !$report;
		return $report->{payload};
	};
	my $latency = $self->_probe($queue, $reader_pid, $await);

	return ($latency, $report->{pid});
}

# Should the reader have left between turns, the warm-up starts another.
sub _running_handler
{
	my ($self) = @_;
	my $queue = $self->_activated_queue;
	my $pid;

	return sub {
		undef $pid if $pid && !kill 0, $pid;
		(my $latency, $pid) = $self->_probe_handler($queue, $pid);
		return $latency;
	};
}

sub _cold_handler
{
	my ($self) = @_;

	return sub {
		wait_until('idle readers to leave', sub { $self->_readers < $MAX_READERS });
		my %running = map { $_ => 1 } $self->_readers;
		my ($latency, $pid) = $self->_probe_handler($self->_activated_queue);

		die "a reader that was already running took the message\n"
		  if $running{$pid};
		return $latency;
	};
}

sub _readers
{
	my ($self) = @_;
	return $self->{database}
	  ->admin->column(q{SELECT pid FROM pg_stat_activity WHERE backend_type = 'broker reader'});
}

sub _connecting_client
{
	my ($self) = @_;
	my $queue = Bench::Queue::Bare->new($self->{database});

	return sub {
		$queue->fill(1);
		my $start = time;
		my $reader = $self->{database}->session;
		return _arrival_of($reader->query($queue->receive_sql(1))) - $start;
	};
}

1;
