# A throw-away PostgreSQL server that listens only on a socket of its own.
package Bench::Cluster;

use strict;
use warnings FATAL => 'all';

use File::Path qw(remove_tree);

use Bench::Connection;
use Bench::Process;
use Bench::Util qw(read_file write_file wait_until);

my $PORT = 5432;

# With sequential scans off, a peer's plan does not depend on whether its table
# happened to be empty when it was last analyzed.
my %CONFIGURATION = (
	shared_buffers => '512MB',
	max_wal_size => '4GB',
	synchronous_commit => 'off',
	enable_seqscan => 'off',
	jit => 'off',);

sub configuration
{
	my ($settings) = @_;
	return (%CONFIGURATION, autovacuum_naptime => "$settings->{autovacuum_naptime}s");
}

sub start
{
	my ($class, $settings, %overrides) = @_;
	my $directory = Bench::Process::scratch_path('data');
	my %configuration = (
		configuration($settings),
		listen_addresses => q{},
		port => $PORT,
		unix_socket_directories => $directory,
		client_min_messages => 'warning',
		statement_timeout => '5min',
		%overrides);

	Bench::Process->run(qw(initdb --no-sync --auth=trust --username=postgres),
		qw(--encoding=UTF8 --locale=C), $directory);
	write_file("$directory/postgresql.auto.conf",
		join q{}, map { "$_ = '$configuration{$_}'\n" } keys %configuration);

	my $self = bless {
		directory => $directory,
		server => Bench::Process->start([ 'postgres', '-D', $directory ], stop_signal => 'QUIT')
	}, $class;
	wait_until('the server to start', sub { $self->_is_ready });
	$self->admin->query('CREATE ROLE bench LOGIN');
	return $self;
}

sub _is_ready
{
	my ($self) = @_;
	my $lock_file = "$self->{directory}/postmaster.pid";

	die 'the server did not start: ' . $self->server_log
	  if !$self->{server}->is_running;
	return -e $lock_file && read_file($lock_file) =~ /^ready/m;
}

sub session
{
	my ($self, $database, $user) = @_;
	return Bench::Connection->new(
		"$self->{directory}/.s.PGSQL.$PORT",
		database => $database,
		user => $user);
}

sub admin
{
	my ($self) = @_;
	return $self->{admin} //= $self->session('postgres', 'postgres');
}

sub client_options
{
	my ($self) = @_;
	return ("--host=$self->{directory}", "--port=$PORT");
}

sub pid { my ($self) = @_; return $self->{server}->pid }

sub server_log { my ($self) = @_; return $self->{server}->output }

sub wal_position
{
	my ($self) = @_;
	return $self->admin->value(q{SELECT pg_current_wal_insert_lsn() - '0/0'});
}

sub remove
{
	my ($self) = @_;
	$self->{server}->stop;
	remove_tree($self->{directory});
	return;
}

1;
