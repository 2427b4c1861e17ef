# Durable sends from four clients while a reader waits for them and takes them.
# The bare INSERT that sets the target has no reader; the one with NOTIFY has.
package Bench::Case::Durable;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Case';

use Bench::Pgbench;
use Bench::Queue::Bare;
use Bench::Queue::Dialog;
use Bench::Queue::Notify;
use Bench::Rounds qw(rates);
use Bench::Row qw(rate_ratio);
use Bench::Util qw(expect_count);
use Bench::Workload qw(sending);

my $CLIENTS = 4;
my $FETCH = 1000;
my $WAIT = 0.05;

sub name { return 'durable' }

sub title { return 'Durable sends with a reader waiting' }

sub measure
{
	my ($self) = @_;
	my $database = $self->new_database;
	my ($broker, $bare, $notify) = rates(
		$self->{settings},
		_with_waiting_receive($database),
		sending(
			Bench::Queue::Bare->new($database),
			clients => $CLIENTS,
			durable => 1),
		_with_listener($database));
	my $work = "send one, $CLIENTS clients, reader waiting";

	return (rate_ratio("$work / bare table", $broker, $bare, target => [ 'at least', 0.85 ]),
		rate_ratio("$work / LISTEN/NOTIFY", $broker, $notify));
}

sub _with_waiting_receive
{
	my ($database) = @_;
	my $queue = Bench::Queue::Dialog->new($database, lines => $CLIENTS);
	my $reader = $database->session;

	$reader->query('SET synchronous_commit = on');
	$reader->prepare(
		fetch => $queue->receive_sql($FETCH, "max_groups => $CLIENTS", "wait => '$WAIT seconds'"));
	return _sending_to($queue, sub { $reader->execute('fetch') });
}

sub _with_listener
{
	my ($database) = @_;
	my $queue = Bench::Queue::Notify->new($database);
	my $reader = $queue->listener($FETCH);

	$reader->query('SET synchronous_commit = on');
	return _sending_to(
		$queue,
		sub {
			$reader->notifications($WAIT);
			return $reader->execute('fetch');
		});
}

# A workload in which this process is the reader. $read waits briefly for
# messages and returns them.
sub _sending_to
{
	my ($queue, $read) = @_;
	my $run = sub {
		my ($steps) = @_;
		my $senders = Bench::Pgbench->start(
			$queue, $queue->send_sql(1),
			clients => $CLIENTS,
			durable => 1,
			transactions => $steps);
		my $received = 0;

		$received += () = $read->() while $senders->is_running;
		my ($sent, $seconds) = ($senders->finish, $senders->seconds);
		expect_count('messages through ' . $queue->label, $received + $queue->clear, $sent);
		$queue->vacuum;
		return $sent / $seconds;
	};
	return { run => $run, messages_per_step => $CLIENTS };
}

1;
