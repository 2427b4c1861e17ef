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

# Returns the program's output, and then its errors.
sub run_client
{
	my ($name, @command) = @_;
	local @ENV{qw(PGHOST PGPORT PGUSER PGDATABASE)} = ($node->host, $port, $user, $name);

	query($node, "CREATE DATABASE $name");
	query($node, 'CREATE EXTENSION broker', dbname => $name);
	return join "\n", run_command(\@command);
}

for my $client (@clients)
{
	my ($name, $bytes, $nothing, @command) = @$client;

	is(run_client($name, @command), <<~"END", "$name prints what it should");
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

is(run_client('prisma', 'node', 'examples/clients/prisma.mjs'), <<~'END', 'prisma prints what it should');
	rolled back: cat.png
	bytes: [ 0, 255 ]
	JSON: { id: 7 }
	parked: jobs cat.png
	retried: 1n
	done: { source: 'cat.png' }
	waited for: later
	target got: hello
	initiator got: http://schemas.microsoft.com/SQL/ServiceBroker/EndDialog
	error: SB001
	queue: jobs dead_letter 1
	END
is( query(
		$node, q{SELECT depth, received, rollbacks, (TABLE thumbnails), (SELECT count(*) FROM broker.conversation_endpoints)
			FROM broker.queue_stats WHERE name = 'public.jobs'},
		dbname => 'prisma'),
	'0|4|1|cat.png|0', 'prisma committed four receives and undid one, and ended its dialog');

done_testing();
