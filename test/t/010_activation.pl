# Readers that receive by themselves: when they start, how many, and as whom.
use strict;
use warnings;

use BrokerTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node;

# A queue, and its reader of the same name.  The body may call take(), which records one
# message and returns whether there was one.
sub reader
{
	my ($name, $body, $options, $kind) = @_;
	my $head = $kind ? "FUNCTION $name() RETURNS void" : "PROCEDURE $name()";

	$body =~ s/take\(\)/take('$name')/g;
	query(
		$node, qq{
		CREATE $head LANGUAGE plpgsql AS \$\$ BEGIN $body END \$\$;
		SELECT broker_create_queue('$name', activation_procedure => '$name'
			@{[ $options ? ", $options" : '' ]})});
	return;
}

sub taken
{
	my ($queue) = @_;
	return "SELECT string_agg(body, ' ' ORDER BY id) FROM taken WHERE queue = '$queue'";
}

sub logged
{
	my ($queue, $pattern) = @_;
	return "SELECT count(*) > 0 FROM broker.errors
		WHERE queue = '$queue'::regclass AND description ~ '$pattern'";
}

sub tasks
{
	my ($queue) = @_;
	return
	  "SELECT count(*) FROM broker.dm_broker_activated_tasks WHERE queue_id = '$queue'::regclass";
}

sub monitor
{
	my ($queue) = @_;
	return "SELECT state FROM broker.dm_broker_queue_monitors WHERE queue_id = '$queue'::regclass";
}

# Returns once the broker has acted on everything committed so far.
sub barrier
{
	query($node, q{SELECT broker_enqueue('barrier', '', delay => '50 ms')});
	poll_until($node, 'SELECT count(*) FROM barrier', '0');
	return;
}

sub set_up
{
	query(
		$node, q{
		CREATE TABLE taken (id serial, queue text, body text, who text DEFAULT current_user);
		CREATE TABLE open_gate (name text);
		GRANT ALL ON taken, taken_id_seq, open_gate TO PUBLIC;
		GRANT CREATE ON SCHEMA public TO PUBLIC;
		CREATE FUNCTION take(q text) RETURNS boolean LANGUAGE plpgsql AS $$
		BEGIN
			INSERT INTO taken (queue, body) SELECT q, message_text FROM broker_receive(q::regclass);
			RETURN FOUND;
		END $$;
		CREATE FUNCTION gate(wanted text) RETURNS void LANGUAGE plpgsql AS $$
		BEGIN
			WHILE NOT EXISTS (SELECT FROM open_gate WHERE name = wanted) LOOP
				PERFORM pg_sleep(0.01);
			END LOOP;
		END $$});
	reader('barrier', 'PERFORM take();');
	return;
}

sub test_routines
{
	reader(
		'looping', q{
		INSERT INTO taken (queue, body) VALUES ('looping', 'undone');
		ROLLBACK;
		WHILE take() LOOP COMMIT; END LOOP;
		INSERT INTO taken (queue, body) VALUES ('looping', 'left open');});
	query($node, q{SELECT broker_enqueue_batch('looping', '{1,2,3}')});
	eventually_is($node, taken('looping'), '1 2 3 left open', 'a procedure commits and rolls back');

	reader('single', 'PERFORM take();', undef, 'function');
	query(
		$node, q{
		SELECT broker_create_service('single', 'single', '{DEFAULT}');
		SELECT broker_send_batch(broker_begin_dialog('single', 'single'), '{1,2,3}')});
	eventually_is($node, taken('single'), '1 2 3', 'a function is called while there is work');

	reader('backlog', 'PERFORM take();', 'activation_status => false');
	query($node, q{SELECT broker_enqueue('backlog', '1')});
	for my $change (
		'broker_alter_queue(q, activation_status => true, max_readers => 0)',
		'broker_alter_queue(q, max_readers => 1, status => false)')
	{
		query($node, "SELECT $change FROM CAST('backlog' AS regclass) q");
		barrier();
		is(query($node, taken('backlog')), '', "no reader after $change");
	}
	query($node, q{SELECT broker_alter_queue('backlog', status => true)});
	eventually_is($node, taken('backlog'), '1', 'a queue that is switched on is read');

	query(
		$node, q{
		SELECT broker_alter_queue('backlog', reset => '{activation_procedure}');
		SELECT broker_enqueue('backlog', '2');
		SELECT broker_alter_queue('backlog', activation_procedure => 'backlog')});
	eventually_is($node, taken('backlog'), '1 2', 'naming a procedure activates a backlog');

	query(
		$node, q{
		SELECT broker_alter_queue('backlog', status => false);
		SELECT broker_enqueue('backlog', '3');
		SELECT broker_disable();
		SELECT broker_alter_queue('backlog', status => true)});
	poll_until($node, q{SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'broker reader'},
		'0');
	is(query($node, taken('backlog')), '1 2', 'a disabled broker starts no reader');
	query($node, 'SELECT broker_enable()');
	eventually_is($node, taken('backlog'), '1 2 3', 'until it is enabled');

	reader('waiting', q{PERFORM take(); PERFORM broker_receive('waiting', wait => NULL);});
	query($node, q{SELECT broker_enqueue('waiting')});
	eventually_is(
		$node, q{SELECT tasks_waiting, last_activated_time <= last_empty_rowset_time
		FROM broker.dm_broker_queue_monitors WHERE queue_id = 'waiting'::regclass},
		'1|t', 'the monitor counts a reader that waits');
	query($node, q{SELECT broker_enqueue('waiting')});
	return;
}

sub test_crowds
{
	reader('crowd', q{IF take() THEN PERFORM gate('crowd'); END IF;}, 'max_readers => 2');
	is(query($node, monitor('crowd')), 'INACTIVE', 'an empty queue is inactive');
	query($node, q{SELECT broker_enqueue_batch('crowd', array_fill('x'::text, '{20}'), key => 'a')});
	eventually_is($node, monitor('crowd'), 'RECEIVES_OCCURRING', 'the monitor sees a receive');
	barrier();
	is(query($node, tasks('crowd')), '1', 'one group has one reader');
	is( query(
			$node, q{
			SELECT procedure_name, execute_as = usesysid, database_id = datid, backend_type,
				   application_name, state, query
			FROM broker.dm_broker_activated_tasks JOIN pg_stat_activity ON pid = spid
			WHERE queue_id = 'crowd'::regclass}),
		'public.crowd|t|t|broker reader|broker reader: public.crowd|active|CALL public.crowd()',
		'a reader says what it is');

	query($node, q{SELECT broker_enqueue('crowd', 'x', key => i::text) FROM generate_series(1, 5) i});
	eventually_is($node, tasks('crowd'), '2', 'more groups bring another reader');
	barrier();
	is(query($node, tasks('crowd')), '2', 'but no more than max_readers');
	query($node, q{SELECT broker_alter_queue('crowd', max_readers => 4)});
	eventually_is($node, tasks('crowd'), '4', 'raising it brings more');
	query($node, q{SELECT broker_alter_queue('crowd', max_readers => 1, activation_status => false)});
	barrier();
	is(query($node, tasks('crowd')), '4', 'running readers are left alone');

	query($node, q{INSERT INTO open_gate VALUES ('crowd')});
	poll_until($node, tasks('crowd'), '0');
	is(query($node, 'SELECT count(*) FROM crowd'), '21', 'they finish and are not called again');
	query($node, q{SELECT broker_alter_queue('crowd', activation_status => true)});
	eventually_is($node, 'SELECT count(*) FROM crowd', '0', 'switching on drains the rest');
	eventually_is($node, monitor('crowd'), 'INACTIVE', 'and the monitor comes to rest');
	return;
}

sub test_own_queue
{
	reader('altering',
		q{PERFORM take(); PERFORM broker_alter_queue('altering', activation_status => false);});
	reader('dropping', q{PERFORM take(); PERFORM broker_drop_queue('dropping');});
	query($node,
		q{SELECT broker_enqueue_batch(q, '{1,2}') FROM unnest('{altering,dropping}'::regclass[]) q});
	eventually_is($node, q{SELECT to_regclass('dropping') IS NULL}, 't', 'a reader drops its queue');
	eventually_is($node, taken('altering'), '1', 'a reader alters its queue');
	barrier();
	is(query($node, 'SELECT message_text FROM altering'), '2', 'and the change holds');
	return;
}

sub test_faults
{
	reader('lazy', q{IF EXISTS (SELECT FROM open_gate WHERE name = 'lazy') THEN PERFORM take(); END IF;});
	query($node, q{SELECT broker_enqueue('lazy', '1')});
	eventually_is($node, logged('lazy', 'without receiving'), 't', 'not receiving is reported');
	eventually_is($node, monitor('lazy'), 'NOTIFIED', 'and the monitor shows it');
	query($node, q{INSERT INTO open_gate VALUES ('lazy')});
	eventually_is($node, taken('lazy'), '1', 'the reader is started again unasked');

	reader('raising', q{RAISE 'out of order';});
	query($node, q{SELECT broker_enqueue('raising', '1')});
	eventually_is($node, logged('raising', 'out of order'), 't', 'an error is in broker.errors');
	ok(slurp_file($node->logfile) =~ /ERROR: +out of order/, 'and in the log');
	query($node, 'DROP PROCEDURE raising');
	eventually_is($node, logged('raising', 'public.raising .*does not exist'),
		't', 'so is a missing procedure');
	query($node, q{CREATE PROCEDURE raising() LANGUAGE sql AS $$ SELECT take('raising') $$});
	eventually_is($node, taken('raising'), '1', 'which is used again once it is back');

	reader('killed', q{PERFORM take(); PERFORM gate('killed');});
	query($node, q{SELECT broker_enqueue('killed', '1')});
	poll_until($node, monitor('killed'), 'RECEIVES_OCCURRING');
	query(
		$node, q{
		SELECT pg_terminate_backend(spid, 60000) FROM broker.dm_broker_activated_tasks
		WHERE queue_id = 'killed'::regclass;
		INSERT INTO open_gate VALUES ('killed')});
	eventually_is($node, taken('killed'), '1', 'a terminated reader is replaced');

	reader(
		'untidy', q{
		CREATE TEMP TABLE scratch ();
		PERFORM take();
		PERFORM pg_advisory_lock(1);
		SET search_path = '';});
	query($node, q{SELECT broker_enqueue_batch('untidy', '{1,2}'); SELECT pg_advisory_lock(1)});
	eventually_is($node, taken('untidy'), '1 2', 'each activation has a clean session');
	return;
}

sub test_roles
{
	query(
		$node, q{
		CREATE ROLE regress_runner LOGIN;
		CREATE ROLE regress_owner LOGIN IN ROLE regress_runner;
		CREATE FUNCTION try(statement text) RETURNS text LANGUAGE plpgsql AS $$
		BEGIN
			EXECUTE statement;
			RETURN current_user || '/' || session_user;
		EXCEPTION WHEN insufficient_privilege THEN
			RETURN 'denied';
		END $$});
	my $superuser = query($node, 'SELECT quote_ident(current_user)');
	reader(
		'climbing', qq{
		PERFORM broker_receive('climbing');
		INSERT INTO taken (queue, body) SELECT 'climbing', try(s) FROM unnest(ARRAY[
			'RESET ROLE', 'RESET SESSION AUTHORIZATION', 'SET ROLE regress_owner',
			'SET ROLE $superuser', 'SET SESSION AUTHORIZATION $superuser']) s;},
		q{execute_as => 'regress_runner'});
	query(
		$node, q{
		ALTER VIEW climbing OWNER TO regress_owner;
		GRANT DELETE ON climbing TO regress_runner;
		SELECT broker_enqueue('climbing')});
	eventually_is(
		$node, taken('climbing'),
		'regress_runner/regress_runner regress_runner/regress_runner denied denied denied',
		'a reader has no way up');

	query($node,
		q{CREATE OR REPLACE PROCEDURE climbing() LANGUAGE sql AS $$ SELECT take('climbing') $$});
	for my $case (
		[
			'REVOKE regress_runner FROM regress_owner', 'GRANT regress_runner TO regress_owner',
			'permission denied to activate'
		],
		[
			'REVOKE ALL ON PROCEDURE climbing FROM PUBLIC',
			'GRANT ALL ON PROCEDURE climbing TO PUBLIC',
			'permission denied for (routine|procedure)'
		],
		[
			'DROP OWNED BY regress_runner; DROP ROLE regress_runner',
			q{CREATE ROLE regress_runner LOGIN ROLE regress_owner;
			  GRANT DELETE ON climbing TO regress_runner;
			  SELECT broker_alter_queue('climbing', execute_as => 'regress_runner')},
			'regress_runner.* does not exist'
		])
	{
		my ($break, $mend, $error) = @$case;
		my $since = query($node, 'SELECT now()');

		query($node, "$break; SELECT broker_enqueue('climbing')");
		eventually_is($node, logged('climbing', $error) . " AND logged_at > '$since'",
			't', "reported: $break");
		is(query($node, 'SELECT count(*) FROM climbing'), '1', 'nothing has run');
		query($node, $mend);
		eventually_is($node, 'SELECT count(*) FROM climbing', '0', 'it runs once mended');
	}
	return;
}

for my $preload (0, 1)
{
	$node = new_node(
		$preload ? 'preloaded' : 'plain',
		preload => $preload,
		settings => { max_worker_processes => 16 });
	set_up();
	test_routines();
	test_crowds();
	if (!$preload)
	{
		test_own_queue();
		test_faults();
		test_roles();
	}

	reader('resumed', q{PERFORM take(); PERFORM gate('resumed');});
	query($node, q{SELECT broker_enqueue('resumed', '1')});
	$node->restart;
	query($node, q{INSERT INTO open_gate VALUES ('resumed')});
	query($node, q{SELECT broker_purge('barrier')}) if !$preload;
	eventually_is($node, taken('resumed'), '1',
		'a backlog is read after a restart, ' . ($preload ? 'unasked' : 'at the first call'));
	$node->stop;
}

# The installing role's default privileges must not open the private tables.
$node = new_node('defaults', extension => 0);
is( query(
		$node, q{
		CREATE ROLE regress_anybody;
		ALTER DEFAULT PRIVILEGES GRANT ALL ON SCHEMAS TO PUBLIC, regress_anybody;
		ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO PUBLIC, regress_anybody;
		ALTER DEFAULT PRIVILEGES GRANT ALL ON SEQUENCES TO PUBLIC, regress_anybody;
		CREATE EXTENSION broker;
		SELECT has_schema_privilege('regress_anybody', 'broker_internal', 'USAGE, CREATE'),
			   bool_or(has_table_privilege('regress_anybody', oid, 'SELECT, INSERT, UPDATE, TRIGGER'))
		FROM pg_class WHERE relnamespace = 'broker_internal'::regnamespace}),
	'f|f',
	'default privileges do not open the private schema');
like(
	($node->psql('postgres', 'SET ROLE regress_anybody; DELETE FROM broker.conversation_priorities'))[2],
	qr/cannot delete from view/,
	'nor let it be written through a view');

done_testing();
