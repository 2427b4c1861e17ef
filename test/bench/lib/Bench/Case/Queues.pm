# Messages spread over many activated queues, against as many in one queue.
package Bench::Case::Queues;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Case';

use Time::HiRes qw(time);

use Bench::Rounds qw(alternate);
use Bench::Row qw(cost_ratio);
use Bench::Util qw(expect_count figure wait_until);

my $MESSAGES_PER_QUEUE = 5;
my $QUEUES_PER_TRANSACTION = 100;

sub name { return 'queues' }

sub title { return 'Many activated queues' }

sub measure
{
	my ($self) = @_;
	my $most = $self->{settings}{activated_queues};

	return map { $self->_compare($_) } $most / 10, $most;
}

# Each side has a server, so that neither takes the other's readers away.
sub _compare
{
	my ($self, $queues) = @_;
	my $messages = $queues * $MESSAGES_PER_QUEUE;
	my @sides = map { $self->_new_side($_, $messages) } $queues, 1;

	$_->() for @sides;
	my @times = alternate($self->{settings}, @sides);
	$self->clean_up;
	return cost_ratio(figure($messages) . ' handled messages, over ' . figure($queues) . ' queues / in one',
		@times, 'ms', target => [ 'at most', 2 ]);
}

sub _new_side
{
	my ($self, $queues, $messages) = @_;

	# One transaction sends to every queue, and so locks each.
	my $database = $self->new_database($self->new_cluster(max_locks_per_transaction => 256));

	$database->owner->query(
		q{CREATE FUNCTION do_nothing(message broker.message) RETURNS void
		  LANGUAGE plpgsql AS 'BEGIN END'});
	for (my $first = 1; $first <= $queues; $first += $QUEUES_PER_TRANSACTION)
	{
		$database->owner->query(
			"SELECT broker_create_queue('q' || i, activation_procedure => 'do_nothing')
			 FROM generate_series($first, least($first + $QUEUES_PER_TRANSACTION - 1, $queues)) i");
	}
	return sub { _handle($database, $queues, $messages) };
}

# Milliseconds from the start of the sender's commit until the last message is handled.
sub _handle
{
	my ($database, $queues, $messages) = @_;
	my ($owner, $admin) = ($database->owner, $database->admin);
	my $handled = q{SELECT value FROM broker.counters WHERE name = 'received_messages'};
	my $goal = $admin->value($handled) + $messages;

	$owner->query('BEGIN');
	$owner->query(
		"SELECT count(broker_enqueue(('q' || 1 + i % $queues)::regclass, repeat('x', 200)))
		 FROM generate_series(1, $messages) i");

	my $start = time;
	$owner->query('COMMIT');
	wait_until('the handlers', sub { $admin->value($handled) >= $goal }, interval => 0.005);
	my $seconds = time - $start;

	expect_count("rows in $_", $admin->value("SELECT count(*) FROM $_"), 0)
	  for qw(broker_internal.message broker.errors);
	$admin->query('VACUUM broker_internal.message');
	return 1000 * $seconds;
}

1;
