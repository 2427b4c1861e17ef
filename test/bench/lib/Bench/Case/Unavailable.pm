# What keys and dialogs that have nothing to give cost the others, at the usual
# size and at ten times that.
package Bench::Case::Unavailable;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Case';

use Bench::Backlog;
use Bench::Queue::Dialog;
use Bench::Queue::OneWay;
use Bench::Rounds qw(rates);
use Bench::Row qw(cost_ratio worst_cost);
use Bench::Util qw(expect_count figure wait_until);
use Bench::Workload qw(receiving_from_backlog);

my $MESSAGES_PER_KEY = 1000;

# Each holds an equal share of the locked keys.
my $HOLDERS = 100;

# The dialogs of a large group that have messages.
my $BUSY_DIALOGS = 100;

sub name { return 'unavailable' }

sub title { return 'Locked keys, bad messages and large groups' }

sub measure
{
	my ($self) = @_;
	my @rows;

	$self->new_cluster(max_connections => 2 * $HOLDERS);
	for my $part (\&_locked_keys, \&_bad_message, \&_large_group)
	{
		push @rows, map { $part->($self, $_ * $self->{settings}{locked_group}) } 1, 10;
	}
	return @rows;
}

sub _locked_keys
{
	my ($self, $messages) = @_;
	my $keys = $messages / $MESSAGES_PER_KEY;
	my ($queue, $control) =
	  map { Bench::Queue::OneWay->new($self->new_database, keyed => 1, lines => $keys) } 1, 2;
	my $name = $queue->name;
	my @holders = map { $queue->database->session } 1 .. ($keys < $HOLDERS ? $keys : $HOLDERS);

	$_->fill($messages, 10) for $queue, $control;
	$_->query('BEGIN') for @holders;
	$holders[ $_ % @holders ]->value("SELECT 1 FROM broker_receive('$name', key => '${name}_$_')")
	  for 0 .. $keys - 1;

	# What is received, and put back, from here on has other keys.
	$queue->{name_of_lines} = 'free';
	$queue->fill($self->{settings}{small_backlog}, 10);
	$_->database->settle for $queue, $control;

	my $row = Bench::Backlog::compare(
		$self->{settings}->with_fewer_rounds,
		{
			work => sprintf('receive behind %s locked keys of 1,000 messages / none locked', figure($keys)),
			queue => $queue,
			control => $control,
			fill_batch => 10,
			target => [ 'at least', 0.8 ]
		});
	$_->query('COMMIT') for @holders;
	return $row;
}

sub _bad_message
{
	my ($self, $behind) = @_;
	my $queue = Bench::Queue::OneWay->new(
		$self->new_database,
		keyed => 1,
		arguments => q{on_poison => 'dead_letter', max_attempts => 1});
	my ($owner, $admin, $name) = ($queue->owner, $queue->database->admin, $queue->name);
	my $parked = 'SELECT count(*) FROM broker_internal.message WHERE queue_id = '
	  . $admin->value("SELECT id FROM broker_internal.queue WHERE name = '$name'")
	  . ' AND lane = 3';

	$queue->fill($behind + 1);
	$queue->database->settle;

	my $start = $queue->database->cluster->wal_position;
	$owner->query("BEGIN; SELECT FROM broker_receive('$name'); ROLLBACK");
	wait_until('the message to be parked', sub { $admin->value($parked) });
	$owner->query('SELECT broker_discard(queue, queuing_order) FROM broker.dead_letters');
	my $kilobytes = ($queue->database->cluster->wal_position - $start) / 1024;

	expect_count('messages behind it', $queue->depth, $behind);
	return worst_cost(sprintf('WAL to park and discard a message with %s behind it', figure($behind)),
		[$kilobytes], 'kB', target => [ 'under', 100 ]);
}

# The far sides of some of the group's dialogs send; the group's own queue is read.
sub _group_of
{
	my ($self, $dialogs) = @_;
	my $queue = Bench::Queue::Dialog->new($self->new_database, lines => $dialogs < $BUSY_DIALOGS ? 1 : $BUSY_DIALOGS);
	my ($owner, $name, $replies) = ($queue->owner, $queue->name, $queue->replies);
	my $group = $owner->value('SELECT gen_random_uuid()');
	my $begin = $queue->begin_sql("related_conversation_group => '$group'");

	$owner->query(
		"SELECT count($begin) FROM generate_series($queue->{lines} + 1, $dialogs);
		 SELECT broker_send($begin) FROM ${name}_lines;
		 TRUNCATE ${name}_lines;
		 INSERT INTO ${name}_lines SELECT row_number() OVER () - 1, conversation_handle
		 FROM broker_receive('$name', NULL, max_groups => $BUSY_DIALOGS)");
	@{$queue}{qw(reads filter filter_value known_lines)} = ($replies, 'conversation_group_id', $group, []);
	$queue->fill($self->{settings}{small_backlog});
	$queue->database->settle;
	return $queue;
}

sub _large_group
{
	my ($self, $size) = @_;
	my $dialogs = $size / 10;
	my @microseconds = map {
		[ map { 1e6 / $_ } @$_ ]
	} rates(
		$self->{settings},
		map { receiving_from_backlog($self->_group_of($_), $self->pinning, message_limit => $self->{settings}{small_backlog} / 2) }
		  $dialogs, 1);

	return cost_ratio(sprintf('time for a receive from a group of %s dialogs / of one', figure($dialogs)),
		@microseconds, 'microseconds', target => [ 'at most', 1.5 ]);
}

1;
