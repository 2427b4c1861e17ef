# One PostgreSQL server, run as a child.  It has a unix socket in its directory, and a loopback address of its own.
package Torture::Server;

use strict;
use warnings;

use File::Path qw(remove_tree);
use File::Temp qw(tempdir);
use Torture::Process;
use Torture::Proxy;

my $PORT = 25_432;
my $KEYS = tempdir();
my $servers = 0;

run_command(qw(openssl req -x509 -newkey rsa:2048 -nodes -subj), '/CN=' . Torture::Proxy::host(),
	'-keyout', "$KEYS/key", '-out', certificate_file());

my $SETTINGS = <<"END_OF_SETTINGS";
port = $PORT
ssl = on
ssl_cert_file = '${\ certificate_file()}'
ssl_key_file = '$KEYS/key'
shared_preload_libraries = broker
max_worker_processes = 20
max_prepared_transactions = 2
shared_buffers = 64MB
max_wal_size = 96MB
min_wal_size = 32MB
wal_keep_size = 64MB
broker.replay_window = 20s
wal_retrieve_retry_interval = 100ms
autovacuum_naptime = 5s
fsync = off                     # the operating system survives every fault
log_checkpoints = off
log_line_prefix = '%m [%p] %b %e '
END_OF_SETTINGS

# All servers have the same certificate for TLS, which names the proxies' host.
sub certificate_file { return "$KEYS/certificate" }

sub _initialize
{
	my ($self) = @_;
	my $initdb = "$self->{bindir}/initdb";

	# pg_upgrade needs both sides to agree on checksums, which PostgreSQL 18 switches on.
	run_command($initdb, qw(--username=postgres --auth=trust --encoding=UTF8 --no-locale --no-sync --wal-segsize=4),
		run_command($initdb, '--help') =~ /(--no-data-checksums)/, '-D', $self->{directory});
	open my $conf, '>>', "$self->{directory}/postgresql.conf" or die "could not configure: $!\n";
	print {$conf} $SETTINGS;
	close $conf or die "could not configure: $!\n";
	return;
}

# new(BINDIR, DIRECTORY, LOG [, PRIMARY]): an empty server or a standby of that one, not yet started.
sub new
{
	my ($class, $bindir, $directory, $log, $primary) = @_;
	my $self = bless { bindir => $bindir, directory => $directory, log => $log }, $class;

	$self->{host} = loopback_address($servers++ % 254 + 1);
	if ($primary)
	{
		run_command("$bindir/pg_basebackup", qw(--no-sync --checkpoint=fast --write-recovery-conf --no-manifest),
			'-D', $directory, '-d', $primary->connection('postgres'));
		unlink "$directory/.s.PGSQL.$PORT.lock";
	}
	else
	{
		$self->_initialize;
	}
	return $self;
}

sub bindir { my ($self) = @_; return $self->{bindir} }
sub address { my ($self) = @_; return "$self->{host}:$PORT" }

sub connection
{
	my ($self, $dbname) = @_;
	return "host=$self->{directory} port=$PORT user=postgres dbname=$dbname connect_timeout=30";
}

sub psql
{
	my ($self, $dbname, @arguments) = @_;
	return (qw(psql -XAtq -v ON_ERROR_STOP=1 -d), $self->connection($dbname), @arguments);
}

sub query_in
{
	my ($self, $dbname, @statements) = @_;
	return run_command($self->psql($dbname, map { ('-c', $_) } q{SET statement_timeout = '10min'}, @statements));
}

sub query { my ($self, @statements) = @_; return $self->query_in('postgres', @statements) }

# Starts the server as often as it takes.
sub await_ready
{
	my ($self) = @_;

	return wait_until(
		"the server in $self->{directory} is ready",
		sub {
			$self->{pid} = spawn($self->{log}, "$self->{bindir}/postgres", '-h', $self->{host}, map { $_ => $self->{directory} } qw(-D -k))
			  if !$self->{pid} || defined exit_status($self->{pid});
			return $self->query('SELECT 1');
		});
}

# INT is a fast shutdown, and QUIT an immediate one.
sub stop
{
	my ($self, $signal) = @_;
	my $pid = delete $self->{pid};

	return kill_family($pid) if $signal eq 'KILL';
	kill $signal => $pid;
	return wait_until("the server in $self->{directory} has stopped", sub { defined exit_status($pid) });
}

# From its next start the server runs another installation of the same PostgreSQL.
sub install
{
	my ($self, $bindir) = @_;

	$self->{bindir} = $bindir;
	return;
}

# Moves the data of a server that has been shut down into this one, and removes what is left of that.
sub upgrade_from
{
	my ($self, $old) = @_;

	run_command(
		'env', '-C', $old->{directory}, "$self->{bindir}/pg_upgrade", qw(--link --no-sync --username=postgres),
		'--old-bindir' => $old->{bindir},
		'--new-bindir' => $self->{bindir},
		'--old-datadir' => $old->{directory},
		'--new-datadir' => $self->{directory});
	remove_tree($old->{directory});
	return;
}

# Returns false if the process is no longer one of this server's.
sub signal_process
{
	my ($self, $signal, $pid) = @_;
	return read_file("/proc/$pid/stat") =~ /.*\) \S $self->{pid} /s && kill $signal => $pid;
}

sub destroy
{
	my ($self) = @_;

	$self->stop('KILL');
	remove_tree($self->{directory});
	return;
}

1;
