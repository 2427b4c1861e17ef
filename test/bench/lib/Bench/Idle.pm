# Measures what a server uses while nobody asks it anything. It should have
# autovacuum off, so that the cost is broker's or next to nothing.
package Bench::Idle;

use strict;
use warnings FATAL => 'all';

use Time::HiRes qw(sleep time);

use Bench::Row qw(worst_cost);
use Bench::System;
use Bench::Util qw(duration figure);

sub cpu
{
	my ($settings, $cluster, $burden) = @_;
	my $window = $settings->{idle};
	my ($start, $used) = (time, Bench::System::cpu_seconds($cluster->pid));

	sleep $window;
	$used = Bench::System::cpu_seconds($cluster->pid) - $used;
	return worst_cost(
		"CPU of the idle server, $burden",
		[ 100 * $used / (time - $start) ], '%',
		target => [ 'at most', 1 ],
		absolute => figure(int(0.5 + 1000 * $used)) . ' ms in ' . duration($window));
}

1;
