# An activated reader with an empty handler, against a client that loops on the
# bare table. Both commit once for each message.
package Bench::Case::Handler;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Case';

use Time::HiRes qw(time);

use Bench::Queue::Bare;
use Bench::Queue::Dialog;
use Bench::Queue::OneWay;
use Bench::Rounds qw(rates);
use Bench::Row qw(rate_ratio);
use Bench::Util qw(expect_count wait_until);
use Bench::Workload qw(draining);

sub name { return 'handler' }

sub title { return 'Draining with a handler' }

sub measure
{
	my ($self) = @_;
	my $database = $self->new_database;
	my @activated = (arguments => q{activation_procedure => 'do_nothing'});

	$database->owner->query(
		q{CREATE FUNCTION do_nothing(message broker.message) RETURNS void
		  LANGUAGE plpgsql AS 'BEGIN END'});
	my ($one_way, $bare, $dialog) = rates(
		$self->{settings},
		_handling(Bench::Queue::OneWay->new($database, @activated)),
		draining(Bench::Queue::Bare->new($database), $self->pinning),
		_handling(Bench::Queue::Dialog->new($database, @activated)));

	expect_count("rows in broker.$_", $database->admin->value("SELECT count(*) FROM broker.$_"), 0)
	  for qw(errors dead_letters);

	my @target = (target => [ 'at least', 3 ]);
	return (
		rate_ratio(
			'empty handler, one-way messages / client on the bare table',
			$one_way, $bare, @target),
		rate_ratio('empty handler, one dialog / client on the bare table', $dialog, $bare, @target)
	);
}

# Commits all the messages at once, and times until the queue is empty.
sub _handling
{
	my ($queue) = @_;
	my $owner = $queue->owner;
	my $any = 'SELECT 1 FROM ' . $queue->name . ' LIMIT 1';
	my $run = sub {
		my ($count) = @_;

		$owner->query('BEGIN');
		$queue->fill($count);
		expect_count('messages for the handler', $queue->depth, $count);
		$owner->query('COMMIT');

		my $start = time;
		wait_until('the handler to empty the queue', sub { !$owner->query($any) });
		my $seconds = time - $start;

		$queue->vacuum;
		return $count / $seconds;
	};
	return { run => $run, messages_per_step => 1 };
}

1;
