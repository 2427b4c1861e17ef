# Receives from a backlog of very many tenants, against one of the same size
# that has none.
package Bench::Case::Tenants;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Case';

use Bench::Backlog;
use Bench::Queue::OneWay;
use Bench::Queue::Tenants;
use Bench::Util qw(expect_count figure);

# A tenant's jobs are stored together and received a round apart.
my $JOBS_PER_TENANT = 20;

sub name { return 'tenants' }

sub title { return 'Tenants' }

sub prepare
{
	my ($self) = @_;
	my $tenants = $self->{settings}{tenants};

	$self->{queue} = Bench::Queue::Tenants->new($self->new_database, lines => $tenants);
	$self->{control} = Bench::Queue::OneWay->new($self->new_database);
	for my $side (@{$self}{qw(queue control)})
	{
		$side->fill($tenants * $JOBS_PER_TENANT, $JOBS_PER_TENANT);
		$side->database->settle;
	}
	return;
}

sub measure
{
	my ($self) = @_;
	my $tenants = $self->{settings}{tenants};
	my $row = Bench::Backlog::compare(
		$self->{settings},
		{
			work => 'receive from ' . figure($tenants) . ' tenants / none',
			queue => $self->{queue},
			control => $self->{control},
			fill_batch => 1,
			target => [ 'at least', 0.8 ]
		});

	expect_count('tenants that still have jobs',
		$self->{queue}->owner->value('SELECT count(DISTINCT tenant) FROM broker.jobs'), $tenants);
	return $row;
}

1;
