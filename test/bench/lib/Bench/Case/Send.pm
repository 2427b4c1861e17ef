# Sends on a dialog and one-way enqueues, against the peers.
package Bench::Case::Send;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Case';

use Bench::Matrix;
use Bench::Queue::Bare;
use Bench::Queue::Dialog;
use Bench::Queue::OneWay;
use Bench::Rounds qw(rates);
use Bench::Row qw(rate_ratio);
use Bench::Workload qw(sending);

sub name { return 'send' }

sub title { return 'Send and enqueue' }

sub measure
{
	my ($self) = @_;
	my $database = $self->new_database;
	my @queues = (
		Bench::Queue::Dialog->new($database, lines => 4),
		Bench::Queue::OneWay->new($database),
		Bench::Queue::Bare->new($database),
		Bench::Matrix::other_queues($self->{settings}, $database, lines => 4));

	return map { $self->_compare($_, @queues) } Bench::Matrix::combinations();
}

sub _compare
{
	my ($self, $combination, @queues) = @_;
	my ($durable, $batch) = @{$combination}{qw(durable batch)};
	my $settings = $durable ? $self->{settings}->with_fewer_rounds : $self->{settings};
	my ($dialog, $one_way, $bare, @others) =
	  rates($settings, map { sending($_, %$combination, $self->pinning) } @queues);
	my $send = Bench::Matrix::describe('send', $combination);
	my $enqueue = Bench::Matrix::describe('enqueue', $combination);
	my $target = sub { return (target => $durable ? undef : [@_]) };

	my @rows = rate_ratio("$send / bare table",
		$dialog, $bare, $target->('at least', 0.9));
	for my $label (map { $_->label } @queues[ 3 .. $#queues ])
	{
		push @rows,
		  rate_ratio(
			"$send / $label",
			$dialog,
			shift @others,
			$label eq 'PgQ' && $batch == 1 ? $target->('above', 1) : ());
	}
	return @rows, rate_ratio("$enqueue / bare table", $one_way, $bare, $target->('at least', 0.9));
}

1;
