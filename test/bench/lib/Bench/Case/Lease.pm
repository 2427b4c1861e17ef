# Leases and acknowledgements, against pgmq's read and delete and against a
# receive.
package Bench::Case::Lease;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Case';

use Bench::Leases qw(leasing);
use Bench::Queue::OneWay;
use Bench::Queue::Pgmq;
use Bench::Rounds qw(rates);
use Bench::Row qw(rate_ratio);
use Bench::Workload qw(draining);

sub name { return 'lease' }

sub title { return 'Lease and acknowledge' }

sub measure
{
	my ($self) = @_;
	my $database = $self->new_database;
	return map { $self->_compare($database, $_) } 1, 100;
}

sub _compare
{
	my ($self, $database, $batch) = @_;
	my $script = $self->{settings}{pgmq};
	my @options = (batch => $batch, $self->pinning);
	my ($leases, $receives, $pgmq) = rates(
		$self->{settings},
		leasing(Bench::Queue::OneWay->new($database), @options),
		draining(Bench::Queue::OneWay->new($database), @options),
		$script ? leasing(Bench::Queue::Pgmq->new($database, script => $script), @options) : ());
	my $work = 'lease and acknowledge ' . ($batch == 1 ? 'one' : $batch);

	return (
		$pgmq
		? rate_ratio("$work / pgmq's read and delete", $leases, $pgmq, target => [ 'at least', 2 ])
		: (),
		rate_ratio("$work / receive", $leases, $receives));
}

1;
