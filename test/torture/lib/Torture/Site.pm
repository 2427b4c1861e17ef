# A place in the network: a small disk, the server that is now the primary, and two ports.  Each failover moves the
# primary to the other port.
package Torture::Site;

use strict;
use warnings;

use File::Temp qw(tempdir);
use Time::HiRes qw(sleep);
use Torture::Process;
use Torture::Proxy;
use Torture::Server;

my $CURRENT_BINDIR = run_command(qw(pg_config --bindir));

# It starts on the released version, if there is one.  With a size in megabytes, it gets a file system of its own, in memory.
sub new
{
	my ($class, $name, $log_directory, $disk_size) = @_;
	my $self = bless { name => $name, disk => tempdir(), log => "$log_directory/$name.log" }, $class;

	run_command(qw(mount -t tmpfs -o), "size=${disk_size}m", 'torture', $self->{disk}) if $disk_size;
	$self->{disk_size} = $disk_size;
	$self->{is_updated} = !$ENV{BROKER_RELEASED_BINDIR};
	$self->{proxies} = [ map { Torture::Proxy->new($self->{log}) } 0, 1 ];
	$self->{primary} = 0;
	$self->_take_over($self->_new_server($ENV{BROKER_RELEASED_BINDIR} // $CURRENT_BINDIR));
	return $self;
}

sub name { my ($self) = @_; return $self->{name} }
sub log_file { my ($self) = @_; return $self->{log} }
sub server { my ($self) = @_; return $self->{server} }
sub proxy { my ($self) = @_; return $self->{proxies}[ $self->{primary} ] }
sub ports { my ($self) = @_; return map { $_->port } @{ $self->{proxies} } }
sub query { my ($self, @statements) = @_; return $self->{server}->query(@statements) }
sub is_updated { my ($self) = @_; return $self->{is_updated} }
sub databases { my ($self) = @_; return @{ $self->{databases} } }
sub programs { my ($self) = @_; return @{ $self->{programs} // [] } }
sub add_database { my ($self, $database) = @_; return push @{ $self->{databases} }, $database }
sub add_program { my ($self, $program) = @_; return push @{ $self->{programs} }, $program }

# libpq's options that list both ports.
sub addresses
{
	my ($self) = @_;
	return (host => join(q{,}, (Torture::Proxy::host()) x 2), port => join q{,}, $self->ports);
}

# libpq's options for reaching whichever server is the primary.
sub connection_options
{
	my ($self) = @_;
	return ($self->addresses, target_session_attrs => 'primary');
}

# The size of the files.  du complains of one that is removed meanwhile.
sub megabytes
{
	my ($self) = @_;
	return run_command('sh', '-c', 'du -sm "$0" 2>/dev/null | cut -f 1', $self->{disk});
}

sub _new_server
{
	my ($self, $bindir, $primary) = @_;
	return Torture::Server->new($bindir, "$self->{disk}/" . ++$self->{servers}, $self->{log}, $primary);
}

sub _take_over
{
	my ($self, $server) = @_;

	$self->proxy->lead_to($server);
	$self->{server} = $server;
	return $server->await_ready;
}

# Restarts the server with the working tree's files.  Its databases are left to update_databases.
sub install_new_files
{
	my ($self) = @_;

	$self->{server}->stop('INT');
	$self->{server}->install($CURRENT_BINDIR);
	return $self->{server}->await_ready;
}

sub update_databases
{
	my ($self) = @_;

	$_->query('ALTER EXTENSION broker UPDATE') for $self->databases;
	$self->{is_updated} = 1;
	return;
}

# Returns an empty server for pg_upgrade to fill.
sub prepare_upgrade
{
	my ($self, $bindir) = @_;

	# PostgreSQL 15.20 gives every column an option that 18.6 rejects.
	$_->query(q{UPDATE pg_attribute SET attoptions = NULL WHERE cardinality(attoptions) = 1 AND attoptions[1] LIKE 'pg_attver=%'})
	  for $bindir eq $self->{server}->bindir ? () : $self->databases;
	return $self->_new_server($bindir);
}

# The server that prepare_upgrade has made takes the primary's data and its place.
sub upgrade
{
	my ($self, $successor) = @_;

	$self->{server}->stop('INT');
	$successor->upgrade_from($self->{server});
	return $self->_take_over($successor);
}

# Returns a standby that has everything whose commit has been, or will be, confirmed.
sub add_standby
{
	my ($self) = @_;
	my $standby = $self->_new_server($self->{server}->bindir, $self->{server});

	$standby->await_ready;
	$self->{proxies}[ 1 - $self->{primary} ]->lead_to($standby);
	$self->query(q{ALTER SYSTEM SET synchronous_standby_names = '*'}, 'SELECT pg_reload_conf()');
	wait_until('the standby is synchronous',
		sub { $self->query('SELECT sync_state FROM pg_stat_replication') eq 'sync' });

	# Every process reads the new setting when it is next idle, or else when it starts.
	$self->{server}->stop('INT');
	$self->{server}->await_ready;
	$self->query('SELECT pg_catalog.pg_logical_emit_message(true, $$torture$$, $$$$)');
	return $standby;
}

# The standby is cut off first, so that the primary dies with commits that it alone has.
sub fail_over
{
	my ($self, $standby) = @_;

	$standby->query(q{ALTER SYSTEM SET primary_conninfo = ''}, 'SELECT pg_reload_conf()');
	sleep rand 0.5;
	$self->{server}->destroy;
	$self->proxy->stop;
	$self->{primary} = 1 - $self->{primary};
	$standby->query('SELECT pg_promote()');
	return $self->_take_over($standby);
}

# Leaves no room on the disk while the function runs.
sub while_disk_is_full
{
	my ($self, $function) = @_;
	my $ballast = "$self->{disk}/ballast";

	die "$self->{name} has no disk of its own\n" if !$self->{disk_size};
	open my $file, '>', $ballast or die "could not create $ballast: $!\n";
	my $filler = spawn(
		$self->{log},
		sub {
			# Whatever the server frees is taken too.
			syswrite($file, "\0" x 2**20) or sleep 0.01 while getppid != 1;
			return 1;
		});
	wait_until('the disk is full', sub { run_command(qw(stat -f -c %a), $self->{disk}) == 0 });
	$function->();
	kill_family($filler);
	close $file;
	unlink $ballast;
	return;
}

1;
