# Very many delayed messages in a queue: the punctuality of a few more, and the
# rate at which the queue's other messages are received.
package Bench::Case::Delayed;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Case';

use Bench::Backlog;
use Bench::Lateness;
use Bench::Queue::OneWay;
use Bench::Util qw(figure);

sub name { return 'delayed' }

sub title { return 'Delayed messages' }

sub prepare
{
	my ($self) = @_;
	my $delayed = $self->{settings}{large_backlog};
	my ($queue, $control) =
	  map { Bench::Queue::OneWay->new($self->new_database) } 1, 2;

	$queue->fill_delayed($delayed);
	$queue->database->settle;
	@{$self}{qw(queue control)} = ($queue, $control);
	return;
}

sub measure
{
	my ($self) = @_;
	my ($settings, $queue, $control) = @{$self}{qw(settings queue control)};
	my $delayed = figure($settings->{large_backlog}) . ' delayed';
	my $name = $queue->name;
	my $lateness = Bench::Lateness::measure(
		$settings,
		"worst lateness of a delayed message, beside $delayed",
		$queue->database,
		$name,
		sub {
			my ($interval) = @_;
			return "SELECT body, broker_enqueue('$name', body, delay => $interval) "
			  . "FROM CAST($interval AS text) AS body";
		});

	$_->fill($settings->{small_backlog}) for $queue, $control;
	return $lateness,
	  Bench::Backlog::compare(
		$settings,
		{
			work => "receive beside $delayed / none",
			queue => $queue,
			control => $control,
			target => [ 'at least', 0.9 ]
		});
}

1;
