# Runs the examples of event notifications.

use strict;
use warnings;

use BrokerFixtures;
use BrokerTest;
use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = new_node('main', preload => 1, extension => 0);

# Each gets a database of its own name.
sub install
{
	my ($example) = @_;

	query($node, "CREATE DATABASE $example");
	query($node, slurp_file("examples/events/$example.sql"), dbname => $example);
	return (dbname => $example);
}

my %in = install('schema_log');
query($node, 'CREATE ROLE developer; GRANT CREATE ON SCHEMA public TO developer', %in);
query($node, 'SET SESSION AUTHORIZATION developer; CREATE VIEW v AS SELECT 1', %in);
eventually_is(
	$node,
	q{SELECT event_type, object, login = 'developer' FROM schema_log ORDER BY id},
	join("\n",
		'CREATE_TABLE|public.products|f', 'ALTER_TABLE|public.products|f', 'DROP_TABLE|public.products|f',
		'GRANT_DATABASE|public.public|f', 'CREATE_VIEW|public.v|t'),
	'the schema log has every change',
	%in);

%in = install('outside_worker');
my $printed = q{};
my $worker = do
{
	local @ENV{qw(PGHOST PGPORT PGDATABASE)} = ($node->host, $node->port, 'outside_worker');
	IPC::Run::start([ 'sh', 'examples/events/outside_worker.sh' ], '>&', \$printed);
};
for my $round (1, 2)
{
	query($node, q{SELECT broker_enqueue_batch('reports', '{sales,stock}')}, %in);
	eventually_is($node, 'SELECT count(*) FROM finished_reports', 2 * $round, "the outside worker is woken, time $round", %in);
}

%in = install('error_alerts');
error_of($node, 'SELECT 1 / 0');
error_of($node, q{DO $$ BEGIN RAISE 'the disk is full' USING ERRCODE = 'disk_full'; END $$});
eventually_is($node, 'SELECT severity, sqlstate, database_name, message FROM alerts',
	'17|53100|postgres|the disk is full', 'only a serious error raises an alert', %in);

%in = install('table_audit');
query($node, 'CREATE TABLE elsewhere (id int)');
eventually_is(
	$node,
	'SELECT database_name, schema_name, table_name, command FROM created_tables',
	'postgres|public|elsewhere|CREATE TABLE elsewhere (id int)',
	'a table in a database without the extension is audited', %in);

# The worker leaves when its connection is lost.
$node->stop;
$worker->finish;
done_testing();
