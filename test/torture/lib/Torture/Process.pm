# Child processes, and waiting for conditions.  Every child is killed when the run ends.
package Torture::Process;

use strict;
use warnings;

use Exporter qw(import);
use POSIX qw(WNOHANG _exit);
use Time::HiRes qw(sleep time);

our @EXPORT = qw(spawn exit_status kill_family run_command read_file empty_file wait_until loopback_address);

my $PATIENCE = $ENV{PG_TEST_TIMEOUT_DEFAULT} // 180;

my $owner = $$;
my %children;

# spawn(LOG, COMMAND...) or spawn(LOG, CODE): returns the process id.
sub spawn
{
	my ($log, @command) = @_;
	my $pid = fork // die "could not fork: $!\n";

	return $children{$pid} = $pid if $pid;
	open STDOUT, '>>', $log or _exit(127);
	open STDERR, '>&', \*STDOUT or _exit(127);
	ref $command[0] ? eval { $command[0]->() } || warn $@ : exec @command;
	return _exit(127);
}

# Undefined while the child runs.  It is given only once.
sub exit_status
{
	my ($pid) = @_;

	return if waitpid($pid, WNOHANG) == 0;
	delete $children{$pid};
	return $?;
}

sub read_file
{
	my ($path) = @_;

	open my $file, '<', $path or return q{};
	local $/ = undef;
	return <$file> // q{};
}

sub empty_file
{
	my ($path) = @_;

	open my $file, '>', $path or die "could not create $path: $!\n";
	close $file;
	return;
}

# Kills a child and its own children at one stroke.  It is stopped first, and so can neither
# start another nor free the id of one.
sub kill_family
{
	my ($pid) = @_;

	return if !delete $children{$pid};
	kill STOP => $pid;
	kill KILL => (map { read_file($_) =~ /^(\d+) .*\) \S $pid /s } glob '/proc/[0-9]*/stat'), $pid;
	waitpid $pid, 0;
	return;
}

# Returns the output, or dies with it.
sub run_command
{
	my (@command) = @_;
	my $pid = open(my $pipe, '-|') // die "could not fork: $!\n";

	if (!$pid)
	{
		open STDERR, '>&', \*STDOUT or _exit(127);
		exec @command or _exit(127);
	}
	my $output = do { local $/ = undef; <$pipe> };
	close $pipe or die "$command[0] failed: $output\n";
	chomp $output;
	return $output;
}

# One of 255 addresses that belong to this run.  The process id keeps two runs apart.
sub loopback_address
{
	my ($number) = @_;
	return join '.', 127, ($owner >> 8) % 254 + 1, $owner % 256, $number;
}

# An error in the condition counts as "not yet".
sub wait_until
{
	my ($what, $condition) = @_;
	my $deadline = time + $PATIENCE;

	until (eval { $condition->() })
	{
		die "timed out waiting until $what\n$@" if time > $deadline;
		sleep 0.1;
	}
	return;
}

END
{
	local $? = $?;
	kill_family($_) for $$ == $owner ? keys %children : ();
}

1;
