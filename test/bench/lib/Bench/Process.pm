# Child processes, and the scratch directory that holds all their files.
# Whatever still runs when the benchmark exits is ended, and the directory is
# removed after that.
package Bench::Process;

use strict;
use warnings FATAL => 'all';

use File::Path qw(remove_tree);
use File::Temp qw(tempdir);
use POSIX qw(WNOHANG _exit);

use Bench::Util qw(read_file wait_until);

my (%running, $scratch, $serial);

sub scratch_directory
{
	return $scratch //= tempdir('broker-bench-XXXXXX', TMPDIR => 1);
}

sub scratch_path
{
	my ($prefix) = @_;
	return scratch_directory() . "/$prefix-" . ++$serial;
}

sub start
{
	my ($class, $command, %options) = @_;
	my $log = scratch_path('output');
	my $pid = fork // die "could not fork: $!\n";

	if ($pid == 0)
	{
		open STDIN, '<', '/dev/null' or _exit(126);
		open STDOUT, '>', $log or _exit(126);
		open STDERR, '>&', \*STDOUT or _exit(126);
		eval { exec { $command->[0] } @$command } or print {*STDERR} "$!\n";
		_exit(127);
	}
	return $running{$pid} = bless {
		pid => $pid,
		program => $command->[0],
		log => $log,
		stop_signal => $options{stop_signal} // 'TERM'
	}, $class;
}

# Runs a command to its end and returns what it printed.
sub run
{
	my ($class, @command) = @_;
	return $class->start(\@command)->finish;
}

sub pid { my ($self) = @_; return $self->{pid} }

sub output { my ($self) = @_; return read_file($self->{log}) }

sub is_running
{
	my ($self) = @_;
	$self->_reap(WNOHANG);
	return exists $running{ $self->{pid} };
}

# Waits for a successful exit and returns what the process printed.
sub finish
{
	my ($self, $timeout) = @_;

	wait_until("$self->{program} to finish", sub { !$self->is_running }, timeout => $timeout);
	die "$self->{program} failed: " . $self->output if $self->{status};
	return $self->output;
}

sub stop
{
	my ($self) = @_;
	kill $self->{stop_signal}, $self->{pid} if $self->is_running;
	$self->_reap(0);
	return;
}

sub _reap
{
	my ($self, $flags) = @_;

	return if !$running{ $self->{pid} } || !waitpid($self->{pid}, $flags);
	$self->{status} = $?;
	delete $running{ $self->{pid} };
	return;
}

END
{
	local $? = 0;
	local @SIG{qw(HUP INT PIPE TERM)} = ('IGNORE') x 4;
	my @processes = values %running;
	$_->stop for @processes;
	remove_tree($scratch) if $scratch;
}

1;
