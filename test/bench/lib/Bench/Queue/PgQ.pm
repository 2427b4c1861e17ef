# PgQ. A consumer reads a whole queue, in the batches that a ticker has cut, so
# each line is a queue. The ticks are made while filling and are not timed, and
# a function takes a batch in one round trip instead of three.
package Bench::Queue::PgQ;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Queue';

use List::Util qw(sum0);
use POSIX qw(ceil);

my $BATCH = 100;

sub label { return 'PgQ' }

# The version that CREATE EXTENSION would install, or undef.
sub available_version
{
	my ($cluster) = @_;
	my ($version) = $cluster->admin->column(
		q{SELECT default_version FROM pg_available_extensions WHERE name = 'pgq'});
	return $version;
}

sub create
{
	my ($self) = @_;

	$self->database->admin->query(<<'END');
CREATE EXTENSION IF NOT EXISTS pgq;
GRANT pgq_reader, pgq_writer, pgq_admin TO bench;
CREATE OR REPLACE FUNCTION pgq_take_batch(queue text)
RETURNS TABLE (id bigint, body text) LANGUAGE plpgsql AS $$
DECLARE
  batch bigint := pgq.next_batch(queue, 'reader');
BEGIN
  RETURN QUERY SELECT ev_id, ev_data FROM pgq.get_batch_events(batch);
  PERFORM pgq.finish_batch(batch);
END $$;
END
	$self->_create_queues;
	return;
}

sub _queues
{
	my ($self) = @_;
	return map { $self->line($_) } 0 .. $self->{lines} - 1;
}

sub _create_queues
{
	my ($self) = @_;
	$self->database->admin->query(
		"SELECT pgq.create_queue('$_');
		 SELECT pgq.set_queue_config('$_', 'ticker_max_count', '1');
		 SELECT pgq.register_consumer('$_', 'reader')") for $self->_queues;
	return;
}

sub tables
{
	my ($self) = @_;
	return 'pgq.tick', 'pgq.subscription', map { $self->_event_table($_) } $self->_queues;
}

sub _event_table
{
	my ($self, $queue) = @_;
	return $self->database->admin->value(
		"SELECT queue_data_pfx || '_' || queue_cur_table
		 FROM pgq.queue WHERE queue_name = '$queue'");
}

# The form with seven arguments is the one that the shorter form calls.
sub send_sql
{
	my ($self, $count, $line) = @_;
	my $insert = sub {
		my ($body) = @_;
		return sprintf q{pgq.insert_event(%s, 'job', %s, NULL, NULL, NULL, NULL)},
		  $line // ':line', $body;
	};

	return 'SELECT ' . $insert->(':body') if $count eq '1';
	return sprintf 'SELECT min(%s) FROM unnest(%s) AS body', $insert->('body'),
	  $self->bodies_sql($count, 'text');
}

sub receive_sql
{
	my ($self, $count) = @_;
	return $count == $BATCH ? 'SELECT id, body FROM pgq_take_batch(:line)' : undef;
}

sub fill
{
	my ($self, $count) = @_;
	my $line = $self->line_sql("part % $self->{lines}");
	my $send = $self->inline($self->send_sql($BATCH, $line));
	my $last = ceil($count / $BATCH) - 1;

	$self->owner->query("DO \$\$ BEGIN FOR part IN 0 .. $last LOOP "
		  . ($send =~ s/^SELECT/PERFORM/r)
		  . "; COMMIT; PERFORM pgq.ticker($line); COMMIT; END LOOP; END \$\$");
	return;
}

# Events stay in their table; those after the consumer's last tick are unread.
sub depth
{
	my ($self) = @_;
	return sum0 map { $self->_unread($_) } $self->_queues;
}

sub _unread
{
	my ($self, $queue) = @_;
	my $events = $self->_event_table($queue);

	return $self->database->admin->value(
		"SELECT count(*) FROM $events
		 WHERE NOT txid_visible_in_snapshot(ev_txid, (
		   SELECT tick_snapshot FROM pgq.queue
		   JOIN pgq.subscription ON sub_queue = queue_id
		   JOIN pgq.tick ON tick_queue = queue_id AND tick_id = sub_last_tick
		   WHERE queue_name = '$queue'))");
}

sub clear
{
	my ($self) = @_;
	my $depth = $self->depth;

	$self->database->admin->query("SELECT pgq.drop_queue('$_', true)") for $self->_queues;
	$self->_create_queues;
	return $depth;
}

1;
