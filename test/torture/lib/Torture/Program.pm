# A broker-worker that is kept running.  It connects through its site's proxies, which can be cut.
package Torture::Program;

use strict;
use warnings;

use List::Util qw(pairmap);
use Torture::Process;

# new(DATABASE, ARGUMENT...): the program becomes one of the site's.
sub new
{
	my ($class, $database, @arguments) = @_;
	my $self = bless { database => $database, arguments => \@arguments, exits => [] }, $class;

	$database->site->add_program($self);
	$self->supervise;
	return $self;
}

# Starts the program if it is not running.  Only one that has been sent a signal may have exited.
sub supervise
{
	my ($self) = @_;
	my $database = $self->{database};
	local $ENV{no_proxy} = q{*};

	if ($self->{pid})
	{
		my $status = exit_status($self->{pid}) // return;

		push @{ $self->{exits} }, $database->name . " @{ $self->{arguments} }: wait status $status"
		  if !delete $self->{is_struck};
	}
	$self->{pid} = spawn(
		$database->site->log_file . '.programs',
		qw(broker-worker -j 2 --grace 50ms -d),
		join(q{ }, pairmap { "$a=$b" } $database->site->connection_options, user => 'postgres', dbname => $database->dbname),
		@{ $self->{arguments} });
	return;
}

# The signal is for the program alone, which must see to its commands itself.
sub signal
{
	my ($self, $signal) = @_;

	$self->{is_struck} = 1;
	return kill $signal => $self->{pid};
}

sub unprovoked_exits { my ($self) = @_; return @{ $self->{exits} } }

1;
