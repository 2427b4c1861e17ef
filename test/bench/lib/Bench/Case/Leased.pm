# A queue with many leases out and very many delayed jobs: the rate at which its
# other jobs are leased, and how soon one whose lease runs out goes out again.
package Bench::Case::Leased;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Case';

use Bench::Lateness;
use Bench::Leases qw(leasing);
use Bench::Queue::OneWay;
use Bench::Rounds qw(rates);
use Bench::Row qw(rate_ratio);
use Bench::Util qw(expect_count figure);

sub name { return 'leased' }

sub title { return 'Many leases out' }

# Every other leased job holds a key.
sub prepare
{
	my ($self) = @_;
	my ($leases, $delayed) = @{ $self->{settings} }{qw(leases_out delayed_jobs)};
	my ($queue, $control) =
	  map { Bench::Queue::OneWay->new($self->new_database) } 1, 2;
	my $name = $queue->name;

	$queue->owner->query(
		$queue->inline($queue->send_sql(1, undef, q{key => CASE WHEN n % 2 = 0 THEN 'out ' || n END}))
		  . " FROM generate_series(1, $leases) n");
	expect_count('leases',
		$queue->owner->value("SELECT count(*) FROM broker_lease('$name', $leases, '1 day')"), $leases);
	$queue->fill_delayed($delayed);
	$queue->database->settle;

	@{$self}{qw(queue control)} = ($queue, $control);
	$self->{burden} = figure($leases) . ' leased and ' . figure($delayed) . ' delayed';
	return;
}

sub measure
{
	my ($self) = @_;
	my ($settings, $queue) = @{$self}{qw(settings queue)};
	my $name = $queue->name;

	# All are leased before the first runs out, so each lease gets the job that was just enqueued.
	my $lateness = Bench::Lateness::measure(
		$settings,
		"worst lateness of a job whose lease ran out, beside $self->{burden}",
		$queue->database,
		$name,
		sub {
			my ($interval) = @_;
			$queue->owner->query("SELECT broker_enqueue('$name', CAST($interval AS text))");
			return "SELECT message_text FROM broker_lease('$name', lease => $interval)";
		});
	my @rates = rates($settings, map { leasing($_, $self->pinning) } @{$self}{qw(queue control)});

	expect_count('leases still out',
		$queue->owner->value("SELECT leased FROM broker.queue_stats WHERE queue = '$name'::regclass"),
		$settings->{leases_out});
	return $lateness,
	  rate_ratio("lease and acknowledge beside $self->{burden} / none", @rates, target => [ 'at least', 0.8 ]);
}

1;
