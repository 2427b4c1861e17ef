# The timed work of a worker that leases jobs and acknowledges them, in a transaction each.
package Bench::Leases;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);

use Bench::Pgbench;
use Bench::Util qw(expect_count);
use Bench::Workload qw(one_row_each);

our @EXPORT_OK = qw(leasing);

# A workload (see Bench::Workload) on a queue that was filled and vacuumed just
# before. The queue supplies:
#
#   lease_sql($n)  leases $n jobs, and returns one row with a "token" for them
#   ack_sql($n)    ends the jobs of :got_token, and returns a row only if all ended
sub leasing
{
	my ($queue, %options) = @_;
	my $batch = $options{batch} // 1;
	my $script = one_row_each($queue->lease_sql($batch), $queue->ack_sql($batch));
	my $run = sub {
		my ($steps) = @_;

		$queue->fill($steps * $batch);
		$queue->vacuum;
		my $seconds =
		  Bench::Pgbench->start($queue, $script, %options, transactions => $steps)->seconds;

		expect_count('jobs left in ' . $queue->label, $queue->clear, 0);
		return $steps * $batch / $seconds;
	};
	return { run => $run, messages_per_step => $batch };
}

1;
