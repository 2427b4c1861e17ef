# The cost of very many schedules whose times are far off.
package Bench::Case::Schedules;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Case';

use Bench::Idle;
use Bench::Queue::OneWay;
use Bench::Row qw(worst_cost);
use Bench::Util qw(duration expect_count figure wait_until);

my $SCHEDULES_PER_TRANSACTION = 1000;

sub name { return 'schedules' }

sub title { return 'Idle schedules' }

# Above the level "minimal", PostgreSQL itself logs the running transactions a while after any write.
sub prepare
{
	my ($self) = @_;
	my $cluster = $self->new_cluster(
		autovacuum => 'off',
		shared_preload_libraries => 'broker',
		wal_level => 'minimal',
		max_wal_senders => 0);
	my $queue = $self->{queue} = Bench::Queue::OneWay->new($self->new_database($cluster));
	my ($name, $owner) = ($queue->name, $queue->owner);
	my $count = $self->{settings}{schedules};

	for (my $first = 1; $first <= $count; $first += $SCHEDULES_PER_TRANSACTION)
	{
		$owner->query(
			"SELECT broker_schedule('schedule ' || n,
				format('%s %s %s %s *', n % 60, n % 24, 1 + n % 28, extract(month FROM now() + '6 months')), '$name')
			FROM generate_series($first, least($first + $SCHEDULES_PER_TRANSACTION - 1, $count)) n");
	}

	# One that fires shows that the others are being watched.
	$owner->query("SELECT broker_schedule('proof', '1 second', '$name')");
	wait_until('a schedule to fire', sub { $queue->depth });
	$owner->query(q{SELECT broker_unschedule('proof')});
	expect_count('schedules', $owner->value('SELECT count(*) FROM broker.schedules'), $count);
	$queue->database->settle;
	return;
}

sub measure
{
	my ($self) = @_;
	my $settings = $self->{settings};
	my $cluster = $self->{queue}->database->cluster;
	my $burden = figure($settings->{schedules}) . ' schedules';

	# No timed checkpoint then falls within the measurement.
	$cluster->admin->query('CHECKPOINT');
	my $start = $cluster->wal_position;
	my $cpu = Bench::Idle::cpu($settings, $cluster, $burden);

	return $cpu,
	  worst_cost(
		"WAL of the idle server, $burden",
		[ $cluster->wal_position - $start ], 'bytes',
		target => [ 'at most', 0 ],
		absolute => 'in ' . duration($settings->{idle}));
}

1;
