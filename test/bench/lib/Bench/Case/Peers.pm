# Delivery to a healthy peer while others are dead, against none being dead. Half of the dead
# have a name whose look-up hangs, and half accept a connection and stay silent.
package Bench::Case::Peers;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Case';

use File::Basename qw(dirname);
use IO::Socket::UNIX;
use Time::HiRes qw(time);

use lib dirname(__FILE__) . '/../../../../perl';
use MockResolver;

use Bench::Process;
use Bench::Rounds qw(alternate);
use Bench::Row qw(rate_ratio);
use Bench::Util qw(expect_count wait_until);

my @DEAD = (10, 100);

sub name { return 'peers' }

sub title { return 'Beside dead peers' }

sub measure
{
	my ($self) = @_;
	my $directory = Bench::Process::scratch_path('peers');
	my @rows;

	mkdir $directory or die "could not create $directory: $!\n";
	my $resolver = MockResolver->new($directory);
	my $silent = IO::Socket::UNIX->new(Local => "$directory/.s.PGSQL.5432", Listen => 4096)
	  or die "could not listen in $directory: $!\n";

	$self->{silent} = $directory;
	$self->{cluster} = $resolver->with(sub { $self->new_cluster(max_worker_processes => 32) });
	$resolver->check($self->{cluster}->pid);
	$self->{to} = $self->_new_peer;
	$self->{to}->query(q{SELECT broker_create_service('healthy', broker_create_queue('queue'), '{DEFAULT}')});

	for my $forwarded (0, 1)
	{
		my @senders = map { $self->_new_sender($_, $forwarded) } 0, @DEAD;
		my ($none, @some) = alternate($self->{settings}, map { $self->_side($_) } @senders);

		push @rows, map {
			rate_ratio("one message at a time, $DEAD[$_] dead peers" . ($forwarded ? ' behind a forwarder' : q{}) . ' / none',
				$some[$_], $none, target => [ 'at least', 0.8 ])
		} 0 .. $#DEAD;
		$_->query('SELECT broker_disable()') for @senders;
	}
	return @rows;
}

sub _new_peer
{
	my ($self) = @_;
	my $peer = $self->new_database($self->{cluster})->admin;

	$peer->query(q{SELECT broker_create_endpoint('endpoint', forwarding => true)});
	return $peer;
}

# A server, and a route to it for the service of that name or, without one, for any.
sub _route
{
	my ($from, $service, $host, $database) = @_;
	my $name = $service // 'any_service';

	$from->query(
		qq{CREATE SERVER $name FOREIGN DATA WRAPPER broker OPTIONS (host '$host', dbname '$database');
		CREATE USER MAPPING FOR PUBLIC SERVER $name OPTIONS (user 'postgres');
		SELECT broker_create_route('$name', '$name', nullif('$name', 'any_service'))});
	return;
}

sub _address_of
{
	my ($peer) = @_;
	return map { $peer->value($_) } 'SHOW unix_socket_directories', 'SELECT current_database()';
}

# A database that has a message for each dead peer.
sub _new_sender
{
	my ($self, $dead, $forwarded) = @_;
	my $from = $self->new_database($self->{cluster})->admin;
	my $last = $forwarded ? $self->_new_peer : $from;

	$_->query(q{SELECT broker_drop_route('AutoCreatedLocal')}) for $from, $forwarded ? $last : ();
	_route($from, undef, _address_of($last)) if $forwarded;
	_route($last, 'healthy', _address_of($self->{to}));
	_route($last, "dead$_", $_ % 2 ? "dead$_.test" : $self->{silent}, 'postgres') for 1 .. $dead;
	$from->query(
		qq{SELECT broker_create_service('sender', broker_create_queue('queue'));
		SELECT broker_send(broker_begin_dialog('sender', 'dead' || i)) FROM generate_series(1, $dead) i});
	wait_until(
		'the dead peers to be tried',
		sub {
			$last->value(
				q{SELECT count(DISTINCT address) FROM broker.dm_broker_connections, pg_database d
				WHERE database_id = d.oid AND datname = current_database() AND address ~ '^dead'}) == $dead;
		});
	return $from;
}

# Each message is sent once the last has been received. The first opens the connections.
sub _side
{
	my ($self, $from) = @_;
	my $handle = $from->value(q{SELECT broker_begin_dialog('sender', 'healthy')});
	my $pass = sub {
		$from->query("SELECT broker_send('$handle', repeat('x', 200))");
		expect_count('messages', $self->{to}->value(q{SELECT count(*) FROM broker_receive('queue', wait => '1 min')}), 1);
	};

	return sub {
		$pass->();
		my ($start, $count) = (time, 0);

		while (time < $start + $self->{settings}{seconds} * 0.7)
		{
			$pass->();
			$count++;
		}
		return $count / (time - $start);
	};
}

1;
