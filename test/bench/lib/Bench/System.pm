# What Linux says about the machine and about a server's processes.
package Bench::System;

use strict;
use warnings FATAL => 'all';

use List::Util qw(max sum0);
use POSIX qw(sysconf uname _SC_CLK_TCK);

use Bench::Process;
use Bench::Util qw(figure plural read_file);

sub hardware
{
	my $processors = read_file('/proc/cpuinfo');
	my ($model) = $processors =~ /^model name\s*:\s*(.*)/m;
	my $cores = () = $processors =~ /^processor\s*:/mg;
	my ($kilobytes) = read_file('/proc/meminfo') =~ /^MemTotal:\s*(\d+)/m;
	my ($file_system) =
	  Bench::Process->run(qw(df --output=fstype), Bench::Process::scratch_directory()) =~
	  /(\S+)\s*\z/;
	my ($kernel, undef, $release, undef, $architecture) = uname;

	return join ', ', $model // $architecture, plural($cores, 'core'),
	  figure(int(0.5 + $kilobytes / 1024**2)) . ' GB of memory',
	  "$kernel " . ($release =~ s/^(\d+\.\d+).*/$1/r), "data on $file_system";
}

# The highest-numbered CPU that this process may use.
sub last_cpu
{
	my ($cpu) = read_file('/proc/self/status') =~ /^Cpus_allowed_list:.*?(\d+)$/m;
	return $cpu;
}

# Bytes of private memory; the shared buffers that it has touched are left out.
sub private_memory
{
	my ($pid) = @_;
	my ($kilobytes) = read_file("/proc/$pid/status") =~ /^RssAnon:\s*(\d+)/m
	  or die "process $pid has exited\n";
	return 1024 * $kilobytes;
}

# Samples a backend's private memory until the statement it runs has an answer.
sub peak_memory
{
	my ($session) = @_;
	my $peak = 0;

	$peak = max($peak, private_memory($session->pid)) until $session->has_input(0.001);
	return max($peak, private_memory($session->pid));
}

# CPU time of a process and of its children, living or not.
sub cpu_seconds
{
	my ($pid) = @_;
	my $ticks = 0;

	for my $path (glob '/proc/[0-9]*/stat')
	{
		my $status = eval { read_file($path) } or next;
		my ($process, $rest) = $status =~ /^(\d+) .*\) (.*)/s;
		my ($parent, @times) = (split q{ }, $rest)[ 1, 11 .. 14 ];
		$ticks += sum0(@times) if $process == $pid || $parent == $pid;
	}
	return $ticks / sysconf(_SC_CLK_TCK);
}

1;
