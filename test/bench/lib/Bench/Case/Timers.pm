# Conversation timers and dialog lifetimes, while very many are pending.
package Bench::Case::Timers;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Case';

use List::Util qw(min);
use Time::HiRes qw(sleep time);

use Bench::Lateness;
use Bench::Queue::Dialog;
use Bench::Rounds qw(rates);
use Bench::Row qw(rate_ratio worst_cost);
use Bench::System;
use Bench::Util qw(duration expect_count figure);
use Bench::Workload qw(repeating round_trip_script);

my $DIALOGS_PER_TRANSACTION = 10_000;

sub name { return 'timers' }

sub title { return 'Timers and lifetimes' }

# Without autovacuum, an idle server's CPU time is broker's or next to nothing.
sub prepare
{
	my ($self) = @_;
	my $cluster = $self->new_cluster(autovacuum => 'off');
	my ($queue, $control) =
	  map { Bench::Queue::Dialog->new($self->new_database($cluster)) } 1, 2;
	my $pending = $self->{settings}{large_backlog};
	my $begin = $queue->begin_sql(q{lifetime => '2 days'});

	for (my $left = $pending; $left > 0; $left -= $DIALOGS_PER_TRANSACTION)
	{
		my $count = min($left, $DIALOGS_PER_TRANSACTION);
		$queue->owner->query(
			"SELECT broker_begin_conversation_timer($begin, '1 day')
			 FROM generate_series(1, $count)");
	}
	expect_count(
		'pending timers',
		$queue->database->admin->value(
			'SELECT count(dialog_timer) FROM broker.conversation_endpoints'),
		$pending);
	$queue->database->settle;

	@{$self}{qw(queue control)} = ($queue, $control);
	$self->{pending} = figure($pending) . ' pending';
	return;
}

sub measure
{
	my ($self) = @_;
	return ($self->_idle_cost, $self->_lateness, $self->_traffic);
}

sub _idle_cost
{
	my ($self) = @_;
	my $server = $self->{queue}->database->cluster->pid;
	my $window = $self->{settings}{idle};
	my ($start, $used) = (time, Bench::System::cpu_seconds($server));

	sleep $window;
	$used = Bench::System::cpu_seconds($server) - $used;
	return worst_cost(
		"CPU of the idle server, $self->{pending}",
		[ 100 * $used / (time - $start) ], '%',
		target => [ 'at most', 1 ],
		absolute => figure(int(0.5 + 1000 * $used)) . ' ms in ' . duration($window));
}

sub _lateness
{
	my ($self) = @_;
	my $queue = $self->{queue};
	my %schedules = (
		timer => sub {
			my ($interval) = @_;
			return
				"SELECT handle, broker_begin_conversation_timer(handle, $interval) " . 'FROM '
			  . $queue->begin_sql
			  . ' AS handle';
		},
		lifetime => sub {
			my ($interval) = @_;
			return 'SELECT ' . $queue->begin_sql("lifetime => $interval");
		});

	return map {
		Bench::Lateness::measure($self->{settings}, "worst lateness of a $_, $self->{pending}",
			$queue->database, $queue->replies, $schedules{$_})
	} qw(timer lifetime);
}

sub _traffic
{
	my ($self) = @_;
	my @rates = rates($self->{settings},
		map { repeating($_, round_trip_script($_), $self->pinning, vacuum => 1) }
		  @{$self}{qw(queue control)});

	return rate_ratio("send and receive, $self->{pending} / none",
		@rates, target => [ 'at least', 0.9 ]);
}

1;
