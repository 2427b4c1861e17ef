# PgBouncer in transaction mode, which gives each transaction any connection.
package BrokerPooler;

use strict;
use warnings;

use BrokerTest;
use Exporter qw(import);
use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes ();

our @EXPORT = qw(require_pooler start_pooler stop_pooler);

my $pooler;

END
{
	local $? = $?;
	stop_pooler();
}

sub require_pooler
{
	plan skip_all => 'PgBouncer is not installed' unless grep { -x "$_/pgbouncer" } split /:/, $ENV{PATH};
	plan skip_all => 'needs unix sockets' unless $use_unix_sockets;
	return;
}

# start_pooler(NODE, ADDRESS): returns the port of a pool of three connections to each database
# of the node. It listens in the node's socket directory, and on ADDRESS if that is given.
sub start_pooler
{
	my ($node, $address) = @_;
	my ($directory, $host, $port) = ($node->basedir, $node->host, $node->port);
	my $pool_port = PostgreSQL::Test::Cluster::get_free_port();
	my $user = query($node, 'SELECT current_user');

	$address //= q{};
	append_to_file("$directory/pgbouncer.ini", <<~"END");
		[databases]
		* = host=$host port=$port user=$user

		[pgbouncer]
		listen_addr = $address
		listen_port = $pool_port
		unix_socket_dir = $host
		auth_type = any
		pool_mode = transaction
		default_pool_size = 3
		server_round_robin = 1
		server_login_retry = 1
		ignore_startup_parameters = extra_float_digits
		END
	$pooler = IPC::Run::start([ 'pgbouncer', "$directory/pgbouncer.ini" ], '&>', "$directory/pgbouncer.log");

	for (1 .. 10 * $PostgreSQL::Test::Utils::timeout_default)
	{
		last if run_log([ 'pg_isready', '-d', "host=$host port=$pool_port dbname=postgres" ]);
		Time::HiRes::sleep(0.1);
	}
	return $pool_port;
}

sub stop_pooler
{
	$pooler->kill_kill if $pooler;
	undef $pooler;
	return;
}

1;
