# Runs each worker of examples/clients, directly and through PgBouncer, across a restart.

use strict;
use warnings;

use BrokerPooler;
use BrokerTest;
use BrokerWorker;
use Cwd qw(abs_path);
use Test::More;

require_pooler();

# JDBC has no unix sockets.
my $node = new_node('workers', settings => { listen_addresses => '127.0.0.1', max_connections => 50 });
my %ports = (direct => $node->port, pooled => start_pooler($node, '127.0.0.1'));
my $user = query($node, 'SELECT current_user');
my $examples = abs_path('examples/clients');
my %workers;

# The table refuses two pages, so that a job can fail after its acknowledgement.
query($node, 'CREATE DATABASE reports');
query(
	$node, qq{
	CREATE EXTENSION broker;
	\\i $examples/worker.sql
	SELECT broker_alter_queue('reports', retry_delay => '1 hour', keep_finished => '1 day');
	ALTER TABLE finished_reports ADD CHECK (pages <> 2)},
	dbname => 'reports');

for my $way (sort keys %ports)
{
	my %commands = (
		python => [ '/usr/bin/python3', "$examples/worker.py" ],
		node => [ 'node', "$examples/worker.mjs" ],
		java => [
			qw(java -XX:TieredStopAtLevel=1 -cp /usr/share/java/postgresql.jar), "$examples/Worker.java",
			"jdbc:postgresql://127.0.0.1:$ports{$way}/java_$way?user=$user"
		],
		shell => [ qw(broker-worker -q reports --), "$examples/worker.sh" ]);

	for my $language (sort keys %commands)
	{
		my $name = "${language}_$way";
		local @ENV{qw(PGHOST PGPORT PGUSER PGDATABASE)} = ($node->host, $ports{$way}, $user, $name);

		query($node, "CREATE DATABASE $name TEMPLATE reports");
		query($node, 'SELECT broker_new_identity()', dbname => $name);
		$workers{$name} = start_program(@{ $commands{$language} });
	}
}

my @names = sort keys %workers;
my $states = q{SELECT string_agg(state || (last_error IS NOT NULL)::integer, ' ' ORDER BY queuing_order) FROM broker.jobs};

# Drivers prepare a statement after five uses, unless they are told not to.
query($node, q{SELECT broker_enqueue_batch('reports', '{0,0,0,0,0,many,2,1}')}, dbname => $_) for @names;
eventually_is($node, $states, 'done0 ' x 5 . 'retrying1 retrying1 done0',
	"$_ finishes jobs, and reports those that fail", dbname => $_)
  for @names;

query($node, q{SELECT broker_enqueue('reports', '20')}, dbname => $_) for @names;
poll_until($node, q{SELECT state IN ('running', 'done') FROM broker.jobs WHERE message_text = '20'}, 't', dbname => $_)
  for @names;
$node->restart;
query($node, q{SELECT broker_enqueue('reports', '3')}, dbname => $_) for @names;

# The script's psql may meet the restart, which is a failure like any other.
for my $name (@names)
{
	eventually_is(
		$node, q{
		SELECT broker_reschedule('reports', now(), queuing_order) FROM broker.jobs
		WHERE message_text = '20' AND state = 'retrying' \g /dev/null
		SELECT string_agg(pages::text, ' ' ORDER BY job) FROM finished_reports},
		'0 0 0 0 0 1 20 3', "$name survives a restart in the middle of a job, and writes each row once",
		dbname => $name);
}
$_->finish('TERM') for values %workers;

done_testing();
