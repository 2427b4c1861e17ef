# The peers, and the combinations in which sends and receives are compared.
package Bench::Matrix;

use strict;
use warnings FATAL => 'all';

use Bench::Queue::Pgmq;
use Bench::Queue::PgQ;
use Bench::Util qw(plural);

# Each is a hash of options for a workload.
sub combinations
{
	my @combinations;

	for my $durable (0, 1)
	{
		for my $batch (1, 100)
		{
			push @combinations,
			  map { { durable => $durable, batch => $batch, clients => $_ } } 1, 4;
		}
	}
	return @combinations;
}

# For example "send 100, 4 clients, durable".
sub describe
{
	my ($verb, $combination) = @_;
	return join ', ',
	  "$verb " . ($combination->{batch} == 1 ? 'one' : $combination->{batch}),
	  plural($combination->{clients}, 'client'),
	  $combination->{durable} ? 'durable' : ();
}

# Queues of the other extensions that are at hand.
sub other_queues
{
	my ($settings, $database, %options) = @_;
	my @queues;

	push @queues, Bench::Queue::PgQ->new($database, %options)
	  if Bench::Queue::PgQ::available_version($database->cluster);
	push @queues, Bench::Queue::Pgmq->new($database, %options, script => $settings->{pgmq})
	  if $settings->{pgmq};
	return @queues;
}

1;
