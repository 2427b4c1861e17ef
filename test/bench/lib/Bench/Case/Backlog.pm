# Receives from a large backlog, and beside many idle dialogs, against receives
# from a small backlog of the same shape.
package Bench::Case::Backlog;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Case';

use List::Util qw(min);

use Bench::Backlog;
use Bench::Queue::Dialog;
use Bench::Queue::OneWay;
use Bench::Util qw(expect_count figure);

my $MESSAGES_PER_LINE = 10;
my $DIALOGS_PER_TRANSACTION = 10_000;

sub name { return 'backlog' }

sub title { return 'Receive from a large backlog' }

sub prepare
{
	my ($self) = @_;
	my @dialog = ('dialog', 'Bench::Queue::Dialog');
	my @key = ('key', 'Bench::Queue::OneWay', keyed => 1);

	$self->{comparisons} = [
		$self->_in_one_line(@dialog), $self->_in_many_lines(@dialog),
		$self->_beside_idle_dialogs, $self->_in_one_line(@key),
		$self->_in_many_lines(@key)
	];
	for my $comparison (@{ $self->{comparisons} })
	{
		$comparison->{target} = [ 'at least', 0.8 ];
		$_->database->settle for @{$comparison}{qw(queue control)};
	}
	return;
}

sub measure
{
	my ($self) = @_;
	return map { Bench::Backlog::compare($self->{settings}, $_) } @{ $self->{comparisons} };
}

sub _sizes
{
	my ($self) = @_;
	return @{ $self->{settings} }{qw(large_backlog small_backlog)};
}

sub _filled
{
	my ($queue, $count, $batch) = @_;

	$queue->fill($count, $batch);
	expect_count('messages in the backlog', $queue->depth, $count);
	return $queue;
}

sub _in_one_line
{
	my ($self, $noun, $class, %options) = @_;
	my ($queue, $control) =
	  map { _filled($class->new($self->new_database, %options), $_) } $self->_sizes;
	my ($large, $small) = map { figure($_) } $self->_sizes;

	return {
		work => "$large in one $noun / $small",
		queue => $queue,
		control => $control
	};
}

# Neighbouring messages belong to different lines.
sub _spread
{
	my ($self, $count, $class, %options) = @_;
	my $queue = $class->new($self->new_database, %options, lines => $count / $MESSAGES_PER_LINE);
	return _filled($queue, $count, 1);
}

sub _in_many_lines
{
	my ($self, $noun, $class, %options) = @_;
	my ($queue, $control) =
	  map { $self->_spread($_, $class, %options) } $self->_sizes;
	my @shapes =
	  map { figure($_) . ' in ' . figure($_ / $MESSAGES_PER_LINE) . " ${noun}s" } $self->_sizes;

	return {
		work => join(' / ', @shapes),
		queue => $queue,
		control => $control,
		fill_batch => 1
	};
}

# Each idle dialog has carried a message, so that both its endpoints exist.
sub _beside_idle_dialogs
{
	my ($self) = @_;
	my ($idle, $backlog) = $self->_sizes;
	my $lines = $backlog / $MESSAGES_PER_LINE;
	my ($queue, $control) =
	  map { Bench::Queue::Dialog->new($self->new_database, lines => $lines) } 1, 2;
	my $open = $queue->inline($queue->send_sql(1, $queue->begin_sql));

	for (my $left = $idle; $left > 0; $left -= $DIALOGS_PER_TRANSACTION)
	{
		my $count = min($left, $DIALOGS_PER_TRANSACTION);
		$queue->owner->query("$open FROM generate_series(1, $count)");
		expect_count('new dialogs', $queue->clear, $count);
	}
	return {
		work => figure($backlog) . ' beside ' . figure($idle) . ' idle dialogs / without',
		queue => _filled($queue, $backlog, 1),
		control => _filled($control, $backlog, 1),
		fill_batch => 1
	};
}

1;
