# Tools that treat all tables alike also reach the private ones.
use strict;
use warnings;

use BrokerFixtures;
use BrokerTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = new_node('main', settings => { autovacuum => 'off' });
my $dump = PostgreSQL::Test::Utils::tempdir . '/dump';
my $contents = q{SELECT 'a', message_text FROM a UNION ALL SELECT 'b', message_text FROM b};

sub new_database
{
	my ($name, $sql) = @_;

	query($node, "CREATE DATABASE $name");
	query($node, "CREATE EXTENSION broker; $sql", dbname => $name) if defined $sql;
	return;
}

# Returns the errors.
sub restore
{
	my ($dbname, @options) = @_;

	return (run_command([ 'pg_restore', @options, '-d', $node->connstr($dbname), $dump ]))[1];
}

# Restoring the data alone
query($node, q{SELECT broker_enqueue(broker_create_queue(q), 'for ' || q) FROM unnest('{a,b}'::text[]) q});
command_ok([ 'pg_dump', '--no-sync', '-Fc', '-f', $dump, $node->connstr('postgres') ], 'pg_dump');

new_database('reversed', q{SELECT broker_create_queue('b'); SELECT broker_create_queue('a')});
for my $options ([], ['--disable-triggers'], ['--jobs=2'])
{
	like(restore('reversed', '--data-only', @$options), qr/cannot load rows into "broker_internal.message"/,
		"a restore among other queues is refused: @$options");
	is(query($node, $contents, dbname => 'reversed'), q{}, 'and no message reaches the wrong one');
}

new_database('hollow');
is(restore('hollow', '--schema-only') . restore('hollow', '--data-only', '--disable-triggers', '--jobs=2'),
	q{}, 'the data can follow its own schema, with --disable-triggers too');
is( query(
		$node, qq{
		SELECT count(*) FROM pg_trigger WHERE tgrelid::regclass::text LIKE 'broker_internal.%' AND tgenabled <> 'A';
		$contents}, dbname => 'hollow'),
	"0\na|for a\nb|for b", 'which leaves our triggers as they were');

like(
	error_of(
		$node, q{
		DROP EXTENSION broker CASCADE; CREATE EXTENSION broker;
		INSERT INTO broker_internal.route SELECT * FROM broker_internal.route LIMIT 0;
		SELECT broker_create_queue('c');
		INSERT INTO broker_internal.route SELECT * FROM broker_internal.route LIMIT 0}, dbname => 'hollow'),
	qr/:6: ERROR: .*cannot load rows/, 'a session that has restored is refused once there are new definitions');

# The trigger runs within the script of tcn, and so makes queues as that script would.
my $script = q{
	CREATE FUNCTION make_queues() RETURNS event_trigger LANGUAGE plpgsql AS $$
	BEGIN
		PERFORM public.broker_create_service('of_script', public.broker_create_queue('public.of_script'));
		PERFORM public.broker_create_queue('public.a');
	END $$;
	CREATE EVENT TRIGGER make_queues ON ddl_command_end WHEN TAG IN ('CREATE FUNCTION') EXECUTE FUNCTION make_queues();
	CREATE EXTENSION tcn;
	DROP EVENT TRIGGER make_queues;
	DROP FUNCTION make_queues};
new_database('scripted', qq{SELECT broker_enqueue(broker_create_queue('b'), 'for b'); $script;
	SELECT broker_enqueue('a', 'for a', key => 'k')});
command_ok([ 'pg_dump', '--no-sync', '-Fc', '-f', $dump, $node->connstr('scripted') ], 'pg_dump');
for my $jobs (1, 3)
{
	new_database("scripted$jobs", $script);
	is(restore("scripted$jobs", "--jobs=$jobs"), q{}, "an extension's queues give way to the dump's, with $jobs jobs");
	is( query(
			$node, "$contents; SELECT message_text FROM broker_receive('a', key => 'k'); SELECT * FROM broker_check()",
			dbname => "scripted$jobs"),
		"a|for a\nb|for b\nfor a", 'and every message is on its own queue');
}

my $load = 'INSERT INTO broker_internal.route SELECT * FROM broker_internal.route LIMIT 0';
new_database('undone', $script);
like(error_of($node, "BEGIN; $load; ROLLBACK; $load", dbname => 'undone'),
	qr/WARNING.*cannot load rows/s, 'a restore does not go on among them if its start is undone');
new_database('migrated', q{BEGIN; CREATE EXTENSION tcn; SELECT broker_create_message_type('mine'); COMMIT});
like(error_of($node, $load, dbname => 'migrated'), qr/cannot load rows/, 'nothing else gives way');

# Numbers and binary copies
new_database('exhausted', q{SELECT setval('broker_internal.definition_id', 2147483647)});
is(error_of($node, q{SELECT broker_create_queue('a')}, dbname => 'exhausted'), q{}, 'a sequence at its end is ignored');
is( query(
		$node, qq{
		CREATE TABLE roles AS SELECT current_user::text::broker_internal.role;
		COPY roles TO '$dump' (FORMAT binary); COPY roles FROM '$dump' (FORMAT binary);
		SELECT count(*) FROM roles r WHERE r::text = ROW(current_user)::text}, dbname => 'exhausted'),
	2, 'a stored role has a binary form');

# Emptying every table
new_database('tested', q{SELECT broker_enqueue(broker_create_queue('a'), 'kept')});
my $tables = q{FROM pg_tables WHERE schemaname NOT IN ('pg_catalog', 'information_schema')};
for my $tool (
	"SELECT 'TRUNCATE ' || string_agg(format('%I.%I', schemaname, tablename), ', ') || ' RESTART IDENTITY CASCADE' $tables",
	"SELECT format('TRUNCATE %I.%I CASCADE', schemaname, tablename) $tables",
	"SET session_replication_role = replica; SELECT format('DELETE FROM %I.%I', schemaname, tablename) $tables",
	"SELECT format('ALTER TABLE %I.%I DISABLE TRIGGER ALL', schemaname, tablename),
		format('DELETE FROM %I.%I', schemaname, tablename) $tables")
{
	my (undef, undef, $errors) = $node->psql('tested', "$tool \\gexec", on_error_stop => 0);
	my (undef, $output) = $node->psql('tested',
		q{BEGIN; SELECT FROM broker_enqueue('a', 'new'); SELECT message_text FROM a; SELECT * FROM broker_check()});

	like($errors, qr/cannot remove rows from/, 'emptying every table is refused');
	is($output, "kept\nnew", 'whole');
}

# Additions that the store would ignore
query($node, q{CREATE FUNCTION copy_row() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'});
my $trigger = 'CREATE TRIGGER copy AFTER INSERT ON broker_internal.queue FOR EACH ROW EXECUTE FUNCTION copy_row()';
for my $addition (
	$trigger,
	'CREATE TRIGGER copy AFTER INSERT ON broker_internal.message EXECUTE FUNCTION copy_row()',
	'CREATE TABLE child (queue integer REFERENCES broker_internal.queue)',
	'CREATE RULE copy AS ON INSERT TO broker_internal.message DO ALSO NOTIFY copy',
	'ALTER TABLE broker_internal.message ADD CHECK (queue_id > 0)',
	'CREATE UNIQUE INDEX ON broker_internal.message (body)')
{
	like(error_of($node, "BEGIN; $addition"), qr/0A000: cannot add/, "refused: $addition");
}

# 1.0 allowed them.  So does a session in which no event trigger has loaded the library.
query($node, 'CREATE DATABASE old');
query($node, q{CREATE EXTENSION broker VERSION '1.0';
	CREATE FUNCTION copy_row() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
	ALTER EVENT TRIGGER broker_before_ddl DISABLE; ALTER EVENT TRIGGER broker_after_ddl DISABLE;
	ALTER EVENT TRIGGER broker_events_start DISABLE; ALTER EVENT TRIGGER broker_events_end DISABLE}, dbname => 'old');
query($node, "$trigger; ALTER TABLE broker_internal.message DISABLE TRIGGER ALL", dbname => 'old');
query($node, 'ALTER EXTENSION broker UPDATE', dbname => 'old');
like(error_of($node, q{SELECT broker_create_queue('q')}, dbname => 'old'),
	qr/0A000: cannot write to "broker_internal.queue" while it has trigger "copy"/, 'no write passes an older trigger');
like(error_of($node, 'TRUNCATE broker_internal.message', dbname => 'old'), qr/cannot remove rows/,
	'the update enables a guard that was off');
is(error_of($node, q{DROP TRIGGER copy ON broker_internal.queue; SELECT broker_create_queue('r')}, dbname => 'old'),
	q{}, 'dropping the trigger is enough');

# REINDEX CONCURRENTLY swaps two indexes after a new connection has looked up the name, and
# before it has opened the index.  A queued lock holds the connection at that point.
my $waiting = q{SELECT count(*) FROM pg_locks WHERE NOT granted AND locktype = 'relation'};
my $snapshot = start_query($node, 'BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
$snapshot->query(q{});
my $reindex = start_query($node, 'REINDEX INDEX CONCURRENTLY broker_internal.message_line');
poll_until($node, q{SELECT phase = 'waiting for old snapshots' AND current_locker_pid <> 0 FROM pg_stat_progress_create_index});
my $blocker = start_query($node,
	q{SET deadlock_timeout = '1h'; ALTER INDEX broker_internal.message_line SET TABLESPACE pg_default});
poll_until($node, $waiting, 1);
my $newcomer = start_query($node, q{SET deadlock_timeout = '1h'; SELECT FROM broker_enqueue('a', 'first call', key => 'k')});
poll_until($node, $waiting, 2);
$snapshot->query('COMMIT');
poll_until($node, q{SELECT to_regclass('broker_internal.message_line_ccold') IS NOT NULL});
query($node, q{SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE query LIKE 'ALTER INDEX%'});
is(($newcomer->query(q{}))[1], 0, 'a first call works across the swap of an index');
is(($reindex->query(q{}))[1], 0, 'and so does REINDEX');
$_->quit for $snapshot, $reindex, $blocker, $newcomer;
is(query($node, q{SELECT message_text FROM broker_receive('a', key => 'k')}), 'first call', 'the new index has its row');

done_testing();
