# Runs the sides of a comparison in turn, so that each round gives samples that
# are close in time. The order is reversed in every other round.
package Bench::Rounds;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use List::Util qw(max min);

our @EXPORT_OK = qw(alternate rates);

my $FEWEST_STEPS = 10;

# Takes functions that return a sample. Returns each one's samples, in order.
sub alternate
{
	my ($settings, @sides) = @_;
	my @samples = map { [] } @sides;
	my @order = 0 .. $#sides;

	for (1 .. $settings->{rounds})
	{
		push @{ $samples[$_] }, $sides[$_]->() for @order;
		@order = reverse @order;
	}
	return @samples;
}

# Takes workloads (see Bench::Workload). Returns each one's messages a second,
# round by round.
sub rates
{
	my ($settings, @workloads) = @_;
	return alternate($settings, map { _side($settings, $_) } @workloads);
}

# Two short trials warm a workload up and find the number of steps that fills a
# turn. Every turn then runs that number.
sub _side
{
	my ($settings, $workload) = @_;
	my ($run, $messages) = @{$workload}{qw(run messages_per_step)};
	my $limit = $workload->{message_limit} // $settings->{turn_messages};
	my $steps = $FEWEST_STEPS;

	for my $seconds (min(0.1, $settings->{seconds} / 2), $settings->{seconds})
	{
		$steps = max($FEWEST_STEPS, int(min($run->($steps) * $seconds, $limit) / $messages));
	}
	return sub { $run->($steps) };
}

1;
