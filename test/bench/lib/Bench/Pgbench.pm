# One run of pgbench, with prepared statements, against a queue's database.
package Bench::Pgbench;

use strict;
use warnings FATAL => 'all';

use List::Util qw(max min);

use Bench::Process;
use Bench::System;
use Bench::Util qw(expect_count literal write_file);

# pgbench's own rate includes the first transaction, in which a new backend
# loads libraries and fills its caches. That would distort a short run, so each
# client prints the time after its first and its last transaction instead.
my $PRINT_TIME = <<'END';
SELECT (extract(epoch FROM clock_timestamp()) * 1e6)::bigint AS clock \gset
\set clock debug(:clock)
END

# Options:
#   clients       how many; each has a line of the queue in :line
#   durable       commit synchronously
#   pin           put a single client and its backend on one CPU
#   transactions  how many each client runs, at least 2; or
#   seconds       for how long, at "rate" transactions a second if given
sub start
{
	my ($class, $queue, $script, %options) = @_;
	my $self = bless { clients => 1, %options }, $class;
	my $path = Bench::Process::scratch_path('script');
	my %variables = (done => 0, $queue->variables);

	$self->{cpu} = Bench::System::last_cpu() if $self->{pin} && $self->{clients} == 1;
	write_file($path, $self->_prologue($queue) . "$script\n" . $self->_epilogue);

	local $ENV{PGOPTIONS} = '-c synchronous_commit=' . ($self->{durable} ? 'on' : 'off');
	$self->{process} = Bench::Process->start(
		[
			(defined $self->{cpu} ? ('taskset', '-c', $self->{cpu}) : ()),
			qw(pgbench --no-vacuum --protocol=prepared),
			"--file=$path",
			"--client=$self->{clients}",
			"--jobs=$self->{clients}",
			(map { "--define=$_=$variables{$_}" } sort keys %variables),
			($self->{seconds} ? "--time=$self->{seconds}" : "--transactions=$self->{transactions}"),
			($self->{rate} ? "--rate=$self->{rate}" : ()),
			$queue->database->client_options
		]);
	return $self;
}

# What each client does once, before its first transaction.
sub _prologue
{
	my ($self, $queue) = @_;
	my $lines = join ', ', map { literal($queue->line($_)) } 0 .. $self->{clients} - 1;

	return join "\n", '\if :done = 0',
	  "SELECT (ARRAY[$lines])[:client_id + 1] AS line, pg_backend_pid() AS backend \\gset",
	  (defined $self->{cpu} ? "\\shell taskset -pc $self->{cpu} :backend > /dev/null" : ()),
	  "\\endif\n";
}

sub _epilogue
{
	my ($self) = @_;
	my $count = "\\set done :done + 1\n";

	return $count if $self->{seconds};
	return "$count\\if :done = 1 OR :done = $self->{transactions}\n$PRINT_TIME\\endif\n";
}

sub is_running { my ($self) = @_; return $self->{process}->is_running }

# Waits for the end, and returns the number of transactions of all clients.
sub finish
{
	my ($self) = @_;
	my $output = $self->{process}->finish(300 + ($self->{seconds} // 0));
	my ($transactions) = $output =~ /actually processed: (\d+)/;

	die "pgbench ran no transactions: $output" if !$transactions;
	expect_count('transactions', $transactions, $self->{clients} * $self->{transactions})
	  if !$self->{seconds};
	return $transactions;
}

# The time for all of a fixed number of transactions, at the pace of those after
# each client's first.
sub seconds
{
	my ($self) = @_;
	$self->finish;
	my @clocks = $self->{process}->output =~ /\bint (\d+)/g;

	expect_count('readings of the clock', scalar @clocks, 2 * $self->{clients});
	return (max(@clocks) - min(@clocks)) / 1e6 *
	  $self->{transactions} /
	  ($self->{transactions} - 1);
}

1;
