# The kinds of timed work that pgbench does on a queue.
#
# A workload is a hash. Its function "run" takes a number of steps, checks that
# the messages really moved, and returns messages a second. In one step, every
# client runs the script once, which moves "messages_per_step" messages.
#
# The options are "batch", the messages in one call, and those of
# Bench::Pgbench.
package Bench::Workload;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);

use Bench::Pgbench;
use Bench::Util qw(expect_count);

our @EXPORT_OK = qw(
  sending draining receiving_from_backlog repeating
  one_row_each round_trip_script whole_dialog_script
);

# A client can come back empty while the others hold all the groups. Only what
# was moved counts, and more misses than this mean that something is wrong.
my $TOLERATED_MISSES = 0.05;

# A script of statements that must each return one row, or pgbench fails.
sub one_row_each
{
	my @statements = @_;
	return join "\n", map { "$_ \\gset got_" } @statements;
}

sub round_trip_script
{
	my ($queue) = @_;
	return one_row_each($queue->send_sql(1), $queue->receive_sql(1));
}

# Three transactions: begin and send; receive and end; take the EndDialog
# message and end.
sub whole_dialog_script
{
	my ($queue) = @_;
	my $end = 'broker_end_conversation(conversation_handle) FROM broker_receive';

	return one_row_each(
		$queue->send_sql(1, $queue->begin_sql),
		"SELECT queuing_order, message_text, $end('" . $queue->name . q{')},
		"SELECT $end('" . $queue->replies . q{')});
}

sub _messages_per_step
{
	my (%options) = @_;
	return ($options{batch} // 1) * ($options{clients} // 1);
}

sub _seconds
{
	my ($queue, $script, $steps, %options) = @_;
	return Bench::Pgbench->start($queue, $script, %options, transactions => $steps)->seconds;
}

# Sends to an empty, vacuumed queue.
sub sending
{
	my ($queue, %options) = @_;
	my $per_step = _messages_per_step(%options);
	my $script = $queue->send_sql($options{batch} // 1);
	my $run = sub {
		my ($steps) = @_;
		my $seconds = _seconds($queue, $script, $steps, %options);

		expect_count('messages sent to ' . $queue->label, $queue->clear, $steps * $per_step);
		$queue->vacuum;
		return $steps * $per_step / $seconds;
	};
	return { run => $run, messages_per_step => $per_step };
}

# Receives from a queue that was filled and vacuumed just before. A few batches
# to spare keep every line busy to the end.
sub draining
{
	my ($queue, %options) = @_;
	my $per_step = _messages_per_step(%options);
	my $spare = 300 * ($options{clients} // 1);
	my $script = $queue->receive_sql($options{batch} // 1);
	my $run = sub {
		my ($steps) = @_;
		my $asked = $steps * $per_step;

		$queue->fill($asked + $spare);
		$queue->vacuum;
		my $depth = $queue->depth;
		my $seconds = _seconds($queue, $script, $steps, %options);
		my $moved = $depth - $queue->clear;
		$queue->vacuum;

		_check_received($queue, $moved, $asked, $options{clients} // 1);
		return $moved / $seconds;
	};
	return { run => $run, messages_per_step => $per_step };
}

sub _check_received
{
	my ($queue, $moved, $asked, $clients) = @_;

	return
		 if $clients > 1
	  && $moved < $asked
	  && $moved >= int($asked * (1 - $TOLERATED_MISSES));
	expect_count('messages received from ' . $queue->label, $moved, $asked);
	return;
}

# Receives one message at a time from a standing backlog, and afterwards puts
# back as many, "fill_batch" to a line. A turn takes at most "message_limit".
sub receiving_from_backlog
{
	my ($queue, %options) = @_;
	my $script = one_row_each($queue->receive_sql(1));
	my $run = sub {
		my ($steps) = @_;
		my $seconds = _seconds($queue, $script, $steps, %options);

		$queue->fill($steps, $options{fill_batch});
		return $steps / $seconds;
	};
	return {
		run => $run,
		messages_per_step => 1,
		message_limit => $options{message_limit}
	};
}

# Repeats a script from one_row_each that sends a message and receives it. With
# "vacuum", every turn starts on vacuumed tables.
sub repeating
{
	my ($queue, $script, %options) = @_;
	my $run = sub {
		my ($steps) = @_;
		my $seconds = _seconds($queue, $script, $steps, %options);

		$queue->vacuum if $options{vacuum};
		return $steps / $seconds;
	};
	return { run => $run, messages_per_step => 1 };
}

1;
