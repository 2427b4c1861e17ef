# Conversation timers and dialog lifetimes, while very many are pending.
package Bench::Case::Timers;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Case';

use List::Util qw(min);

use Bench::Idle;
use Bench::Lateness;
use Bench::Queue::Dialog;
use Bench::Rounds qw(rates);
use Bench::Row qw(rate_ratio);
use Bench::Util qw(expect_count figure);
use Bench::Workload qw(repeating round_trip_script);

my $DIALOGS_PER_TRANSACTION = 10_000;

sub name { return 'timers' }

sub title { return 'Timers and lifetimes' }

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
	my $idle = Bench::Idle::cpu($self->{settings}, $self->{queue}->database->cluster, $self->{pending});

	return ($idle, $self->_lateness, $self->_traffic);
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
