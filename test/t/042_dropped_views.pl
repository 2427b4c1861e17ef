# Migration tools drop every view and create it again.  That must cost a queue nothing.
use strict;
use warnings;

use BrokerFixtures;
use BrokerTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = new_node('main');
my $dump = PostgreSQL::Test::Utils::tempdir . '/dump';

# The output, or the error.
sub outcome
{
	my ($sql, $dbname) = @_;
	my ($status, $output, $error) = $node->psql($dbname // 'postgres', $sql);

	return $status == 0 ? $output : $error;
}

my $queues = q{SELECT string_agg(name, ' ' ORDER BY name) FROM broker.service_queues WHERE schema_name <> 'public'};

create_services($node);
query(
	$node, q{
	CREATE ROLE alice LOGIN; CREATE ROLE bob; CREATE ROLE carol LOGIN;
	CREATE SCHEMA app;
	GRANT ALL ON SCHEMA app TO PUBLIC;
	SELECT broker_begin_dialog('initiator', 'target') AS handle INTO dialog;
	SELECT broker_send(handle, 'before') FROM dialog;
	SET ROLE alice;
	SELECT broker_enqueue(broker_create_queue('app.jobs', max_attempts => 7), 'job')});

my $definition = query($node, q{SELECT pg_get_viewdef('target_queue')});
like(error_of($node, 'DROP VIEW target_queue'), qr/queue public.target_queue stays without its view/,
	'DROP VIEW says that the queue stays');
is(outcome(q{SELECT broker_send(handle, 'meanwhile') FROM dialog}), 1, 'its dialogs can be sent on');
is(outcome(q{SELECT count(*) FROM broker_health() WHERE code = 'queue_view_missing'}), 1, 'and it is reported');
query($node, "CREATE VIEW target_queue AS $definition");
eventually_is($node, 'SELECT message_text FROM target_queue ORDER BY 1', "before\nmeanwhile",
	'the same view brings back what waited and what was held', timeout => 20);

# The queue remains its owner's.
$definition = query($node, q{SELECT pg_get_viewdef('app.jobs')});
query($node, 'DROP VIEW app.jobs');
like(outcome("BEGIN; SET ROLE bob; $_"), qr/must be owner of queue "jobs"/, 'another role cannot ' . substr($_, 0, 26))
  for "CREATE VIEW app.jobs AS $definition",
  "CREATE VIEW app.copy AS $definition ALTER VIEW app.copy RENAME TO jobs",
  "RESET ROLE; DROP SCHEMA app; GRANT CREATE ON DATABASE postgres TO bob; SET ROLE bob;
	CREATE SCHEMA app CREATE VIEW jobs AS $definition",
  q{SELECT broker_create_queue('app.jobs')}, q{SELECT broker_drop_queue('app.jobs')};
like(outcome('BEGIN; DROP ROLE alice'), qr/some objects depend on it/, 'its owner cannot be dropped');

is(outcome(q{SET ROLE alice; SELECT remedy ~ 'CREATE SCHEMA' FROM broker_health() WHERE code = 'queue_view_missing'}),
	'f', 'its owner is told, with a remedy that the owner can run');
like(outcome('SELECT broker_script()'), qr/^-- Queue "app.jobs" has no view/m, 'a script says that it is left out');
is(outcome("BEGIN; CREATE VIEW app.jobs AS $definition SELECT relowner::regrole FROM pg_class WHERE oid = 'app.jobs'::regclass"),
	'alice', 'a view that somebody else creates for it is still the owner\'s');

my $recreate = q{
	SELECT broker_create_queue('app.jobs', retention => true);
	SELECT message_text FROM app.jobs;
	RESET ROLE;
	SELECT relowner::regrole FROM pg_class WHERE oid = 'app.jobs'::regclass;
	SELECT max_attempts, retention FROM broker_internal.queue WHERE name = 'jobs'};
is(outcome("BEGIN; SET ROLE alice; $recreate"), "app.jobs\njob\nalice\n7|t",
	'its owner creates it again, and changes only the options that the call chooses');
is(outcome("BEGIN; $recreate"), "app.jobs\njob\nalice\n7|t", 'a superuser does so for the owner');
is(outcome("BEGIN; REASSIGN OWNED BY alice TO carol; SET ROLE carol; $recreate"),
	"app.jobs\njob\ncarol\n7|t", 'REASSIGN OWNED passes it on');

# Dumps
command_ok([ 'pg_dump', '--no-sync', '-Fc', '-f', $dump, $node->connstr('postgres') ], 'it is dumped');
query($node, 'CREATE DATABASE copy');
for my $options ([], ['--clean'])
{
	command_ok([ 'pg_restore', '--exit-on-error', @$options, '-d', $node->connstr('copy'), $dump ], "pg_restore @$options");
	is(outcome("BEGIN; SET ROLE alice; $recreate; SELECT count(*) FROM target_queue", 'copy'),
		"app.jobs\njob\nalice\n7|t\n2", 'brings it back with its owner');
}
command_ok([ 'pg_restore', '--exit-on-error', '--clean', '--table=target_queue', '-d', $node->connstr('copy'), $dump ],
	'pg_restore --clean of a view alone');
is(outcome('SELECT count(*) FROM target_queue', 'copy'), 2, 'keeps its messages');

# What does drop a queue, with a view and without.
query($node, q{SET ROLE alice; SELECT broker_enqueue(broker_create_queue('app.whole'), 'job')});
is(outcome($queues), 'jobs whole', 'there is one queue of each kind');
for my $drop ('DROP SCHEMA app CASCADE', 'DROP OWNED BY alice',
	q{SET ROLE alice; SET search_path = app, public; SELECT FROM broker_drop_queue('jobs') j, broker_drop_queue('whole') w; RESET ROLE})
{
	is( outcome(
			"BEGIN; $drop; $queues; SELECT count(*) FROM broker_internal.message WHERE body = 'job';
			SELECT count(*) FROM pg_proc WHERE proname LIKE 'queue %'; SELECT * FROM broker_check()"),
		"\n0\n0", "nothing is left by $drop");
}
is(outcome("BEGIN; DROP VIEW app.whole; DROP SCHEMA app; $queues"), 'jobs whole',
	'a schema that only seemed empty takes no queue along');

# A handler's role must not become that of whoever runs the migration.
create_jobs($node);
query($node, q{ALTER VIEW jobs OWNER TO alice; SELECT broker_alter_queue('jobs', execute_as => 'alice')});
$definition = query($node, q{SELECT pg_get_viewdef('jobs')});
query($node, 'REASSIGN OWNED BY alice TO carol');
query($node, "DROP VIEW jobs; CREATE VIEW jobs AS $definition");
is(outcome(q{SELECT execute_as FROM broker_internal.queue WHERE (schema_name, name) = ('public', 'jobs')}),
	'carol', 'execute_as is kept');

# A trigger holds a queue only if it can feed it.
query(
	$node, q{
	SET ROLE carol; SELECT broker_create_queue('app.coveted');
	SET ROLE bob; CREATE TABLE app.lurker ();
	CREATE TRIGGER changes AFTER INSERT ON app.lurker FOR EACH ROW EXECUTE FUNCTION broker_queue_changes('coveted')});
is( outcome(
		q{BEGIN; SET ROLE carol; SELECT FROM broker_drop_queue('app.coveted');
		SELECT count(*) FROM pg_trigger WHERE tgrelid = 'app.lurker'::regclass}),
	0, 'a stranger cannot stop a drop, and no trigger is left for the next queue of that name');
like(outcome(q{BEGIN; SET ROLE carol; DROP VIEW app.coveted; SELECT broker_drop_queue('app.coveted')}),
	qr/trigger changes on table app.lurker depends on it/, 'without the view, nobody can tell who is a stranger');

my $creator = start_query($node,
	q{BEGIN; CREATE TRIGGER late AFTER INSERT ON handled FOR EACH ROW EXECUTE FUNCTION broker_queue_changes('app.coveted')});
$creator->query(q{});
my $renamer = start_query($node, 'ALTER VIEW app.coveted RENAME TO renamed');
poll_until($node, q{SELECT count(*) FROM pg_locks WHERE NOT granted}, 1);
$creator->query('COMMIT');
$renamer->query(q{});
$_->quit for $creator, $renamer;
is(outcome(q{INSERT INTO handled (body) VALUES ('row'); SELECT count(*) FROM app.renamed}),
	1, 'a rename waits for a trigger that is being created, which then follows it');

done_testing();
