# The cost of a dialog that carries one message, against a reused dialog.
package Bench::Case::Dialog;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Case';

use Bench::Queue::Dialog;
use Bench::Rounds qw(rates);
use Bench::Row qw(cost_ratio);
use Bench::Util qw(expect_count);
use Bench::Workload qw(repeating round_trip_script whole_dialog_script);

sub name { return 'dialog' }

sub title { return 'A dialog for each message' }

sub measure
{
	my ($self) = @_;
	my ($whole, $reused) =
	  map { Bench::Queue::Dialog->new($self->new_database) } 1, 2;
	my $endpoints = $whole->endpoints;
	my %options = ($self->pinning, vacuum => 1);
	my @times = map { _microseconds($_) } rates(
		$self->{settings},
		repeating($whole, whole_dialog_script($whole), %options),
		repeating($reused, round_trip_script($reused), %options));

	expect_count('open endpoints', $whole->endpoints, $endpoints);
	return cost_ratio('begin, send, receive and both ends / send and receive on a reused dialog',
		@times, 'microseconds', target => [ 'at most', 4 ]);
}

sub _microseconds
{
	my ($rates) = @_;
	return [ map { 1e6 / $_ } @$rates ];
}

1;
