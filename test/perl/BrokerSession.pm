# A connection that stays open between queries.  It is quick enough for tens of thousands
# of them, and dies on the first error.
package BrokerSession;

use strict;
use warnings;

use Carp qw(croak);
use IPC::Open3 qw(open3);
use PostgreSQL::Test::Utils;

my $END_OF_OUTPUT = '(end of output)';

sub new
{
	my ($class, $node) = @_;
	my $self = bless {}, $class;

	$self->{pid} = open3($self->{input}, $self->{output}, undef,
		$node->installed_command('psql'),
		qw(-XAtq -v ON_ERROR_STOP=1 -d), $node->connstr('postgres'));
	$self->query("SET statement_timeout = '${PostgreSQL::Test::Utils::timeout_default}s'");
	return $self;
}

# Returns the lines of output, warnings included.
sub query
{
	my ($self, $sql) = @_;
	my @lines;

	print { $self->{input} } "$sql;\n\\echo $END_OF_OUTPUT\n";
	while (defined(my $line = readline $self->{output}))
	{
		chomp $line;
		return @lines if $line eq $END_OF_OUTPUT;
		push @lines, $line;
	}
	croak join "\n", "failed: $sql", @lines;
}

sub quit
{
	my ($self) = @_;

	close $self->{input};
	waitpid $self->{pid}, 0;
	return;
}

1;
