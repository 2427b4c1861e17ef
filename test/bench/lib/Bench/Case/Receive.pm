# Receives from dialogs, against the peers.
package Bench::Case::Receive;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Case';

use Bench::Matrix;
use Bench::Queue::Bare;
use Bench::Queue::Dialog;
use Bench::Rounds qw(rates);
use Bench::Row qw(rate_ratio);
use Bench::Workload qw(draining);

sub name { return 'receive' }

sub title { return 'Receive' }

sub measure
{
	my ($self) = @_;
	my $database = $self->new_database;
	return map { $self->_compare($database, $_) } Bench::Matrix::combinations();
}

sub _compare
{
	my ($self, $database, $combination) = @_;
	my ($durable, $batch, $clients) = @{$combination}{qw(durable batch clients)};
	my $settings = $durable ? $self->{settings}->with_fewer_rounds : $self->{settings};
	my @peers = grep { defined $_->receive_sql($batch) } (
		Bench::Queue::Bare->new($database),
		Bench::Matrix::other_queues($settings, $database, lines => $clients));
	my ($ours, @theirs) = rates(
		$settings,
		map { draining($_, %$combination, $self->pinning) }
		  Bench::Queue::Dialog->new($database, lines => $clients),
		@peers);
	my $receive = Bench::Matrix::describe('receive', $combination);

	return map {
		rate_ratio("$receive / " . $peers[$_]->label,
			$ours, $theirs[$_], target => $_ == 0 && !$durable ? [ 'at least', $clients > 1 ? 2 : $batch == 1 ? 3.5 : 4 ] : undef)
	} 0 .. $#peers;
}

1;
