# A database that spreads jobs over two banks with postgres_fdw, and its client.  See coordinator.sql.
package Torture::Coordinator;

use strict;
use warnings;

use List::Util qw(none pairmap);
use Torture::Process;

# new(DATABASE, NODE, NODE)
sub new
{
	my ($class, $database, @nodes) = @_;

	$database->load('coordinator');
	for my $number (0 .. $#nodes)
	{
		my $options = join ', ', pairmap { "$a '$b'" } $nodes[$number]->site->connection_options;

		$database->query(
			"CREATE SERVER node$number FOREIGN DATA WRAPPER postgres_fdw OPTIONS ($options, application_name 'coordinator')",
			"CALL add_node($number)");
	}
	return bless { database => $database, nodes => \@nodes }, $class;
}

sub _kill_client
{
	my ($self) = @_;

	kill_family($_) for delete $self->{client} // ();
	return;
}

sub replace_client
{
	my ($self) = @_;
	my $database = $self->{database};

	$self->_kill_client;
	$self->{client} =
	  spawn($database->site->log_file . '.clerks', 'env', 'PGAPPNAME=coordinator', $database->psql('-c', 'CALL spread_jobs()'));
	return;
}

# Waits until no job can be on its way to a node.
sub close_down
{
	my ($self) = @_;

	$self->_kill_client;
	return wait_until(
		'the sessions of the coordinator have gone',
		sub {
			none {
				$_->site->server->await_ready;
				$_->query(q{SELECT 1 FROM pg_stat_activity WHERE application_name = 'coordinator'});
			} $self->{database}, @{ $self->{nodes} };
		});
}

1;
