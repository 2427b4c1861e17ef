# Handlers, and what becomes of the messages that they fail on.
use strict;
use warnings;

use BrokerTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = new_node('main', settings => { max_worker_processes => 16 });

query(
	$node, q{
	CREATE TABLE seen (id serial, queue text, line text, body text);
	CREATE TABLE broken (body text);
	CREATE FUNCTION label(m broker.message) RETURNS text LANGUAGE sql AS $$
		SELECT CASE m.message_type_name WHEN 'DEFAULT' THEN m.message_text
			   ELSE regexp_replace(m.message_type_name, '.*/', '') END $$;
	CREATE FUNCTION see(queue text, m broker.message) RETURNS void LANGUAGE plpgsql AS $$
	BEGIN
		INSERT INTO seen (queue, line, body) VALUES (queue, m.conversation_group_id, label(m));
		IF label(m) IN (SELECT body FROM broken) THEN
			RAISE 'cannot handle %', label(m);
		END IF;
	END $$;
	SELECT broker_create_queue('client', activation_procedure => 'broker_end_dialogs');
	SELECT broker_create_service('client', 'client')});

# A queue and its handler of the same name.  The body has "m", or "batch" if it says so.
sub handler
{
	my ($name, $body, $options) = @_;
	my $argument = $body =~ /\bbatch\b/ ? 'batch broker.message[]' : 'm broker.message';

	query(
		$node, qq{
		CREATE PROCEDURE $name($argument) LANGUAGE plpgsql AS \$\$ BEGIN $body END \$\$;
		SELECT broker_create_queue('$name', activation_procedure => '$name'
			@{[ $options ? ", $options" : '' ]})});
	return;
}

sub service
{
	my ($name) = @_;
	query($node, "SELECT broker_create_service('$name', '$name', '{DEFAULT}')");
	return;
}

sub seen
{
	my ($queue) = @_;
	return "SELECT string_agg(body, ' ' ORDER BY id) FROM seen WHERE queue = '$queue'";
}

sub dead
{
	my ($queue) = @_;
	return "SELECT message_text, attempts, last_error FROM broker.dead_letters
		WHERE queue = '$queue'::regclass ORDER BY queuing_order";
}

my $endpoints = 'SELECT count(*) FROM broker.conversation_endpoints';

# System messages
for my $system (0, 1)
{
	for my $batch (0, 1)
	{
		my $name = ($batch ? 'many' : 'one') . ($system ? '_told' : '');
		my ($end, $error) = $system ? (' EndDialog', ' Error') : ('', '');
		my $begin = "SELECT broker_begin_dialog('client', '$name') AS h \\gset";

		handler(
			$name,
			"PERFORM see('$name', m)" . ($batch ? ' FROM unnest(batch) m;' : ';'),
			"handle_system_messages => '$system'");
		service($name);
		query(
			$node, qq{BEGIN; $begin
			SELECT broker_send_batch(:'h', '{1,2}'), broker_end_conversation(:'h'); COMMIT});
		eventually_is($node, $endpoints, '0', "$name: EndDialog is answered");
		query(
			$node, qq{BEGIN; $begin
			SELECT broker_send_batch(:'h', '{3,4}'), broker_end_conversation(:'h', 7, 'sorry');
			COMMIT});
		eventually_is($node, $endpoints, '0', "$name: Error is answered");
		is(query($node, seen($name)), "1 2$end 3 4$error", "$name: each after the other messages");
		is( query(
				$node,
				"SELECT code, description FROM broker.errors WHERE queue = '$name'::regclass"),
			'7|sorry',
			"$name: the Error is kept");
	}
}

handler(
	'timed', q{
	PERFORM see('timed', m);
	IF label(m) = 'DialogTimer' THEN
		PERFORM broker_send(m.conversation_handle, 'unwanted');
		PERFORM broker_end_conversation(m.conversation_handle, 9, 'too late');
	ELSE
		PERFORM broker_begin_conversation_timer(m.conversation_handle, '10 ms');
	END IF;});
service('timed');
query($node, q{SELECT broker_send(broker_begin_dialog('client', 'timed'), '1')});
eventually_is($node, $endpoints, '0', 'broker_end_dialogs ends the side of the initiator');
is(query($node, seen('timed')), '1 DialogTimer', 'a handler always sees DialogTimer');
is( query(
		$node, q{SELECT code, description FROM broker.errors WHERE queue = 'client'::regclass
		ORDER BY code}),
	qq{9|too late\n|An unexpected reply from service "timed" was discarded.},
	'and loses neither an Error nor a reply unseen');

# Batches
handler(
	'batches', q{
	INSERT INTO seen (queue, body) SELECT 'batches', string_agg(label(m), '+') FROM unnest(batch) m;
	PERFORM see('', m) FROM unnest(batch) m;}, q{on_poison => 'dead_letter'});
query(
	$node, q{
	INSERT INTO broken VALUES ('b3');
	BEGIN;
	SELECT broker_enqueue_batch('batches', '{a1,a2}', key => 'a');
	SELECT broker_enqueue_batch('batches', '{b1,b2,b3,b4}', key => 'b');
	SELECT broker_enqueue('batches', 'a3', key => 'a');
	COMMIT});
eventually_is($node, dead('batches'), 'b3|5|cannot handle b3', 'the culprit of a batch is found');
is(query($node, seen('batches')), 'a1+a2+a3 b1 b2', 'one message at a time');

# What counts as a failure
handler('stopping', q{PERFORM see('stopping', m);});
query($node, q{SELECT broker_enqueue_batch('stopping', '{b3,next}')});
eventually_is(
	$node, q{SELECT disabled_reason ~ 'failed 5 times: cannot handle b3', is_receive_enabled
	FROM broker.service_queues WHERE name = 'stopping'}, 't|f', 'the fifth error stops the queue');

handler(
	'unlucky', q{
	IF nextval('luck') <= 4 THEN
		RAISE 'collision' USING ERRCODE = (ARRAY['40001', '40P01'])[currval('luck') % 2 + 1];
	END IF;
	INSERT INTO seen (queue, body) VALUES ('unlucky', m.attempt);}, 'max_attempts => 1');
query($node, q{CREATE SEQUENCE luck; SELECT broker_enqueue('unlucky')});
eventually_is($node, seen('unlucky'), '1', 'serialization failures and deadlocks do not count');

my $park = q{on_poison => 'dead_letter', max_attempts => 2};
query($node, 'CREATE TABLE once (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)');
for my $case (
	[
		'deferred',
		'INSERT INTO once VALUES (1), (1);',
		'duplicate key value violates unique constraint "once_n_key"'
	],
	[ 'committing', 'COMMIT;', 'invalid transaction termination' ],
	[
		'recovering',
		q{BEGIN RAISE SQLSTATE '40P01'; EXCEPTION WHEN deadlock_detected THEN END; RAISE 'real';},
		'real'
	],
	[
		'cancelled',
		'PERFORM pg_cancel_backend(pg_backend_pid()), pg_sleep(60);',
		'canceling statement due to user request'
	],
	[
		'terminated',
		'PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(60);',
		'terminating background worker "broker reader" due to administrator command'
	])
{
	my ($name, $body, $error) = @$case;

	handler($name, $body, $park);
	query($node, "SELECT broker_enqueue('$name', 'x')");
	eventually_is($node, dead($name), "x|2|$error", "$name: it counts");
}

query(
	$node, qq{
	CREATE FUNCTION draining() RETURNS void LANGUAGE plpgsql AS \$\$
	BEGIN
		LOOP
			PERFORM see('draining', m) FROM broker_receive('draining') m;
			EXIT WHEN NOT FOUND;
		END LOOP;
	END \$\$;
	SELECT broker_create_queue('draining', activation_procedure => 'draining', $park);
	SELECT broker_enqueue_batch('draining', '{1,2,b3,4}')});
eventually_is($node, seen('draining'), '1 2 4', 'a loop in one transaction parks only its culprit');

handler('leaving', q{PERFORM broker_drop_queue('leaving');});
query($node, q{SELECT broker_enqueue_batch('leaving', '{1,2}')});
eventually_is($node, q{SELECT to_regclass('leaving') IS NULL}, 't', 'a handler drops its queue');

# Delays
handler(
	'patient', q{
	IF label(m) = 'slow' AND m.attempt < 4 THEN RAISE 'not yet'; END IF;
	INSERT INTO seen (queue, body)
	VALUES ('patient', label(m) || '#' || m.attempt || '/' ||
			(clock_timestamp() >= m.message_enqueue_time + '350 ms'));},
	q{retry_delay => '50 ms', max_readers => 2});
query($node, q{SELECT broker_enqueue_batch('patient', '{slow,behind}', key => 'k')});
eventually_is($node, seen('patient'), 'slow#4/true behind#1/true', 'retries wait, and so does the line');

handler('ending', q{PERFORM see('ending', m);}, q{on_poison => 'end_with_error'});
service('ending');
query($node, q{SELECT broker_send_batch(broker_begin_dialog('client', 'ending'), '{1,b3,3}')});
eventually_is($node, $endpoints, '0', 'end_with_error ends the dialog');
is(query($node, 'SELECT description FROM broker.errors WHERE code = 500'),
	'cannot handle b3', 'with the last error');
is( query($node, dead('ending')),
	"b3|5|cannot handle b3\n3|0|cannot handle b3",
	'and keeps the unread messages');

# One failing message among 100 lines
my @queues = qw(keys dialogs);
handler($_, "PERFORM see('$_', m);", q{on_poison => 'dead_letter', max_readers => 3}) for @queues;
service('dialogs');
query(
	$node, q{
	INSERT INTO broken VALUES ('37.2');
	SELECT broker_enqueue_batch('keys', bodies, key => i::text),
		   broker_send_batch(broker_begin_dialog('client', 'dialogs'), bodies)
	FROM generate_series(1, 100) i,
		 LATERAL (SELECT array_agg(i || '.' || n ORDER BY n) FROM generate_series(1, 4) n) b (bodies)});
for my $queue (@queues)
{
	eventually_is($node, "SELECT count(*) FROM seen WHERE queue = '$queue'",
		'397', "the other $queue flow");
	eventually_is($node, dead($queue), '37.2|5|cannot handle 37.2', 'one message is parked');
}

# Verdicts are durable.  The last commit flushes those before it.
poll_until(
	$node, q{SELECT count(*) FROM broker_internal.message WHERE last_error = 'cannot handle 37.2'},
	'2');
poll_until($node, q{SELECT NOT enabled FROM broker_internal.queue WHERE name = 'stopping'});
query($node, 'DELETE FROM broken');
$node->stop('immediate');
$node->start;

my $dump = $node->basedir . '/dump.sql';
query($node, 'CREATE DATABASE restored');
command_ok([ 'pg_dump', '-f', $dump, $node->connstr('postgres') ], 'dump');
command_ok([ 'psql', '-Xq', '-v', 'ON_ERROR_STOP=1', '-f', $dump, $node->connstr('restored') ],
	'restore');

for my $database (qw(postgres restored))
{
	my @in = (dbname => $database);

	is( query(
			$node, q{SELECT broker_retry(queue, poison_queuing_order) FROM broker.service_queues
			WHERE disabled_reason ~ 'cannot handle b3'}, @in),
		'1',
		"$database: the queue knows what stopped it");
	eventually_is($node, seen('stopping'), 'b3 next', "$database: and goes on after a retry", @in);

	query($node, q{SELECT broker_retry('ending')}, @in);
	eventually_is($node, seen('ending'), '1 b3 3', "$database: so do an ended dialog's messages",
		@in);

	for my $queue (@queues)
	{
		is( query($node, dead($queue), @in),
			'37.2|5|cannot handle 37.2',
			"$database: the dead letter of $queue is there");
		query($node, "SELECT broker_retry('$queue')", @in);
		eventually_is(
			$node, qq{
			SELECT numbers, count(*)
			FROM (SELECT string_agg(right(body, 1), '' ORDER BY id) FROM seen
				  WHERE queue = '$queue' GROUP BY line) l (numbers) GROUP BY 1},
			'1234|100', "$database: all $queue complete in order", @in);
	}
}

query($node, 'CREATE ROLE hasty LOGIN; ALTER ROLE hasty SET statement_timeout = 100');
handler('slow', 'PERFORM pg_sleep(m.message_text::integer);', q{on_poison => 'dead_letter', max_attempts => 1});
query(
	$node, q{
	GRANT DELETE ON slow TO hasty;
	SELECT broker_alter_queue('slow', execute_as => 'hasty');
	SELECT broker_enqueue('slow', '600')});
eventually_is($node, dead('slow'), '600|1|canceling statement due to statement timeout',
	'a handler is subject to statement_timeout');

# A query that would drop a row is a failure of the handler that runs it.
query(
	$node, q{
	SELECT broker_enqueue_batch(broker_create_queue('pool', on_poison => 'ignore'), '{a,b}');
	CREATE PROCEDURE careless(m broker.message) LANGUAGE plpgsql
		AS 'BEGIN PERFORM FROM broker_receive(''pool'') WHERE message_text = ''other''; END';
	SELECT broker_enqueue(broker_create_queue('careless', activation_procedure => 'careless',
		on_poison => 'dead_letter', max_attempts => 2))});
eventually_is($node, q{SELECT attempts, last_error FROM broker.dead_letters WHERE queue = 'careless'::regclass},
	'2|query would discard a message that it has received', 'a careless handler does not stall its queue');

# A read-only database is no fault of the messages.
query($node, 'CREATE DATABASE frozen');
query(
	$node, q{
	CREATE EXTENSION broker;
	CREATE PROCEDURE ignore(m broker.message) LANGUAGE sql AS '';
	ALTER DATABASE frozen SET default_transaction_read_only = on;
	SELECT broker_enqueue(broker_create_queue('thawing', activation_procedure => 'ignore'));
}, dbname => 'frozen');
poll_until($node, q{SELECT count(*) > 5 FROM broker.errors WHERE description ~ '25006'},
	't', dbname => 'frozen');
is(query($node, 'SELECT attempt FROM thawing', dbname => 'frozen'),
	'1', 'a handler receives nothing in a read-only database');

done_testing();
