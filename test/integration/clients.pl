# Runs each program of examples/clients in a database of its own.

use strict;
use warnings;

use BrokerTest;
use PostgreSQL::Test::Utils;
use Test::More;

# JDBC has no unix sockets.
my $node = new_node('clients', settings => { listen_addresses => '127.0.0.1' });
my ($port, $user) = ($node->port, query($node, 'SELECT current_user'));

my @clients = (
	[ 'psycopg', q{b'\x00\xff'}, 'None', '/usr/bin/python3', 'examples/clients/client.py' ],
	[
		'jdbc', '00ff', 'null', 'java', '-cp', '/usr/share/java/postgresql.jar',
		'examples/clients/Client.java', "jdbc:postgresql://127.0.0.1:$port/jdbc?user=$user"
	],
	[ 'node', '<Buffer 00 ff>', 'null', 'node', 'examples/clients/client.mjs' ]);

for my $client (@clients)
{
	my ($name, $bytes, $nothing, @command) = @$client;
	local @ENV{qw(PGHOST PGPORT PGUSER PGDATABASE)} = ($node->host, $port, $user, $name);

	query($node, "CREATE DATABASE $name");
	query($node, 'CREATE EXTENSION broker', dbname => $name);
	my ($output, $errors) = run_command(\@command);
	is("$output\n$errors", <<~"END", "$name prints what it should");
		rolled back: resize cat.png
		done: resize cat.png
		done: $bytes
		done: {"id": 7}
		at most once: fragile
		left: $nothing
		error: SB001
		END
	is( query(
			$node, q{SELECT depth, received, rollbacks FROM broker.queue_stats WHERE name = 'public.jobs'},
			dbname => $name),
		'0|4|1', "$name committed four receives and undid one");
}

done_testing();
