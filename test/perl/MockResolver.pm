# Host names whose look-up hangs until it is given an answer; see test/mock/resolver.c.
package MockResolver;

use strict;
use warnings;

use Cwd qw(abs_path);
use File::Basename qw(dirname);

my $SOURCE = abs_path(dirname(__FILE__) . '/../mock/resolver.c');

# new(DIRECTORY): builds the library there. The directory must exist.
sub new
{
	my ($class, $directory) = @_;

	$directory = abs_path($directory);
	system('cc', qw(-shared -fPIC -o), "$directory/resolver.so", $SOURCE, '-ldl') == 0
	  or die "could not build $SOURCE\n";
	return bless { directory => $directory }, $class;
}

# with(FUNCTION): calls it. The servers that it starts use this resolver.
sub with
{
	my ($self, $function) = @_;

	local $ENV{MOCK_RESOLVER} = $self->{directory};
	local $ENV{LD_PRELOAD} = join q{ }, $ENV{LD_PRELOAD} // (), "$self->{directory}/resolver.so";
	return $function->();
}

# check(PID): dies unless that process has the library, for it would ask real name servers.
sub check
{
	my ($self, $pid) = @_;

	open my $file, '<', "/proc/$pid/maps" or die "could not read the maps of process $pid: $!\n";
	my $loaded = grep { index($_, "$self->{directory}/resolver.so") >= 0 } <$file>;
	close $file;
	die "process $pid has not loaded the mock resolver\n" if !$loaded;
	return;
}

# answer(NAME, ADDRESSES): without addresses, the name does not exist.
sub answer
{
	my ($self, $name, @addresses) = @_;
	my $path = "$self->{directory}/$name";

	open my $file, '>', "$path.new" or die "could not write $path.new: $!\n";
	print {$file} "@addresses\n";
	close $file or die "could not write $path.new: $!\n";
	rename "$path.new", $path or die "could not rename $path.new: $!\n";
	return;
}

# The path of a file with a line for each look-up that has begun.
sub log_path { my ($self) = @_; return "$self->{directory}/lookups" }

1;
