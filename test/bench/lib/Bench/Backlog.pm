# Compares single receives from standing backlogs: one queue that is burdened
# in some way, and a control with a small backlog and nothing else.
package Bench::Backlog;

use strict;
use warnings FATAL => 'all';

use Bench::Rounds qw(rates);
use Bench::Row qw(rate_ratio);
use Bench::Workload qw(receiving_from_backlog);

# A turn may take only half of the small backlog, which makes it short, so
# there are more rounds than elsewhere.
my $ROUNDS_FACTOR = 2;

# The comparison has the keys work, queue, control, target and fill_batch.
sub compare
{
	my ($settings, $comparison) = @_;
	my %options = (
		pin => $settings->{pin},
		message_limit => $settings->{small_backlog} / 2,
		fill_batch => $comparison->{fill_batch});
	my @rates = rates(
		$settings->with(rounds => $ROUNDS_FACTOR * $settings->{rounds}),
		map { receiving_from_backlog($_, %options) } @{$comparison}{qw(queue control)});

	return rate_ratio($comparison->{work}, @rates, target => $comparison->{target});
}

1;
