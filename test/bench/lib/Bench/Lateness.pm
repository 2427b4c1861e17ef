# Measures how long after its deadline something reaches a waiting reader.
package Bench::Lateness;

use strict;
use warnings FATAL => 'all';

use List::Util qw(min);
use Time::HiRes qw(time);

use Bench::Row qw(worst_cost);
use Bench::Util qw(figure median);

# No divisor of a likely polling period, which could otherwise stay in step.
my $SPACING = 0.053;

# $schedule takes an interval, as SQL, and returns a query that sets a deadline
# that far ahead. The query's value must come back from the queue as the
# message's conversation handle, or failing that as its body.
#
# In a full run the first deadline is far enough ahead for the workers to have
# left, so that it includes starting one.
sub measure
{
	my ($settings, $work, $database, $queue_name, $schedule) = @_;
	my $session = $database->session;
	my (%due, @lateness);

	for my $number (0 .. $settings->{deadlines} - 1)
	{
		my $seconds = $settings->{first_deadline} + $number * $SPACING;
		my $query = $schedule->("interval '$seconds seconds'");
		my ($row) =
		  $session->query("SELECT *, extract(epoch FROM now()) FROM ($query) AS deadline");
		$due{ $row->[0] } = $row->[-1] + $seconds;
	}
	while (%due)
	{
		my $token = $session->value(
			"SELECT coalesce(conversation_handle::text, message_text)
			 FROM broker_receive('$queue_name', wait => '30 seconds')");
		my $due = delete $due{$token} // die "$token arrived unscheduled\n";
		push @lateness, 1000 * (time - $due);
	}
	return worst_cost(
		$work, \@lateness, 'ms',
		target => [ 'at most', 100 ],
		absolute => 'median ' . figure(median(@lateness)) . ' ms',
		fault => min(@lateness) < 0 ? 'arrived early' : undef);
}

1;
