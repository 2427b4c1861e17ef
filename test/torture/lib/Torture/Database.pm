# A database with a broker, on whichever server is now its site's primary.
package Torture::Database;

use strict;
use warnings;

use File::Temp;
use FindBin;
use Torture::Process;

# The one that has the site's name is "postgres", and has the site's endpoint.
sub new
{
	my ($class, $name, $site) = @_;
	my $self = bless { name => $name, site => $site }, $class;

	$self->{dbname} = $self->is_main ? 'postgres' : $name;
	$site->query("CREATE DATABASE $name") if !$self->is_main;
	$self->query('CREATE EXTENSION broker');
	$site->add_database($self);
	return $self;
}

sub name { my ($self) = @_; return $self->{name} }
sub site { my ($self) = @_; return $self->{site} }
sub is_main { my ($self) = @_; return $self->{name} eq $self->{site}->name }
sub broker_id { my ($self) = @_; return $self->query('SELECT service_broker_guid FROM broker.databases') }
sub dbname { my ($self) = @_; return $self->{dbname} }

sub psql
{
	my ($self, @arguments) = @_;
	return $self->site->server->psql($self->dbname, @arguments);
}

sub query
{
	my ($self, @statements) = @_;
	return $self->site->server->query_in($self->dbname, @statements);
}

# Runs files of test/torture/, in which :'name' is this database's name.
sub load
{
	my ($self, @files) = @_;
	return run_command($self->psql('-v', "name=$self->{name}", map { ('-f', "$FindBin::Bin/$_.sql") } @files));
}

# Its name in PostgreSQL gains "_2", or loses it.  The clients are sent away, but the broker's workers must leave unasked.
sub change_dbname
{
	my ($self) = @_;
	my $old = $self->dbname;
	my $new = $old =~ /^(.*)_2$/ ? $1 : "${old}_2";

	$self->site->query(
		"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '$old' AND backend_type = 'client backend'",
		"ALTER DATABASE $old RENAME TO $new");
	$self->{dbname} = $new;
	return;
}

# Replaces the database with a restored dump of itself.  No client may be connected.
sub dump_and_restore
{
	my ($self) = @_;
	my ($server, $dbname) = ($self->site->server, $self->dbname);
	my $dump = File::Temp->new;

	$self->query('SELECT broker_disable()');
	run_command($server->bindir . '/pg_dump', qw(--format=custom --compress=0 --no-sync),
		'-f', "$dump", $server->connection($dbname));
	$self->site->query("DROP DATABASE $dbname", "CREATE DATABASE $dbname");
	run_command($server->bindir . '/pg_restore', '-d', $server->connection($dbname), "$dump");
	return $self->query('SELECT broker_enable()');
}

1;
