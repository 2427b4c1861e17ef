# Clients do everything at once, DDL and failures included, with old and new snapshots.  Nobody
# gets an internal error, broker_check() finds nothing at any moment, and nothing is left.
#
# BROKER_TEST_STEPS is the number of transactions for each client.
use strict;
use warnings;

use BrokerLoad;
use BrokerTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $steps = $ENV{BROKER_TEST_STEPS} // 400;
my $node = new_node('main', settings => { deadlock_timeout => '20ms', log_statement => 'none' });

query(
	$node, <<'END_OF_SQL');
	CREATE TABLE finished ();
	CREATE TABLE findings (what text);

	CREATE FUNCTION pick(VARIADIC choices text[]) RETURNS text LANGUAGE sql
	RETURN choices[1 + floor(random() * cardinality(choices))];
	CREATE FUNCTION a_queue() RETURNS regclass LANGUAGE sql RETURN pick('q1', 'q2', 'jobs');
	CREATE FUNCTION a_service() RETURNS text LANGUAGE sql RETURN pick('s1', 's2', 's3');
	CREATE FUNCTION a_side() RETURNS uuid LANGUAGE sql
	RETURN (SELECT handle FROM broker_internal.endpoint WHERE phase IN ('o', 'd') ORDER BY random() LIMIT 1);
	CREATE FUNCTION a_group() RETURNS uuid LANGUAGE sql
	RETURN (SELECT id FROM broker_internal.conversation_group ORDER BY random() LIMIT 1);
	CREATE FUNCTION a_moment() RETURNS interval LANGUAGE sql RETURN (1 + random() * 20) * interval '1 ms';

	CREATE FUNCTION handle(m broker.message) RETURNS void LANGUAGE plpgsql AS $$
	BEGIN
		PERFORM 1 / floor(random() * 3);
	END $$;

	CREATE TABLE action (weight int, sql text);
	INSERT INTO action VALUES
		(30, $$SELECT broker_send(broker_begin_dialog(a_service(), a_service(),
			lifetime => CASE WHEN random() < 0.2 THEN 3 * a_moment() END), 'first')$$),
		(8, $$SELECT broker_begin_dialog(a_service(), a_service(), related_conversation_group => a_group())$$),
		(40, $$SELECT broker_send_batch(a_side(), '{1,2,3}')$$),
		(30, $$SELECT broker_end_conversation(a_side())$$),
		(10, $$SELECT broker_end_conversation(a_side(), 1, 'failed')$$),
		(6, $$SELECT broker_end_conversation(a_side(), cleanup => true)$$),
		(10, $$SELECT broker_move_conversation(a_side(), a_group())$$),
		(10, $$SELECT broker_begin_conversation_timer(a_side(), a_moment())$$),
		(15, $$SELECT broker_enqueue_batch('jobs', '{1,2,3}', key => pick('a', 'b', NULL),
			delay => a_moment() * floor(random() * 2), priority => pick('2', '5')::int)$$),
		(50, $$SELECT broker_receive(a_queue(), pick('1', '1', '5')::int)$$),
		(20, $$SELECT 1 / (0 * attempt) FROM broker_receive(a_queue())$$),
		(10, $$SELECT broker_receive(a_queue(), NULL, conversation_group_id => a_group())$$),
		(5, $$SELECT broker_get_conversation_group(a_queue(), '2 ms')$$),
		(6, $$SELECT broker_retry(a_queue())$$),
		-- Only the first of a line, since broker_check() reports the gap that another would leave.
		(6, $$SELECT broker_discard(queue, queuing_order, e, e::text)
			FROM broker.dead_letters d, CAST(pick('1', NULL) AS int) e
			WHERE NOT EXISTS (SELECT FROM broker_internal.message m JOIN broker_internal.message earlier USING (line)
				WHERE m.queuing_order = d.queuing_order AND earlier.position < m.position) LIMIT 1$$),
		(8, $$SELECT broker_alter_queue(a_queue(), status => random() < 0.8, retention => random() < 0.3,
			on_poison => pick('disable', 'ignore', 'dead_letter', 'dead_letter', 'end_with_error'),
			max_attempts => pick('1', '2')::int, retry_delay => a_moment() * floor(random() * 2))$$),
		(2, $$SELECT broker_alter_queue(a_queue(), activation_procedure => 'handle', max_readers => 2,
			activation_status => random() < 0.3)$$),
		(3, $$SELECT broker_alter_service(a_service(), pick('q1', 'q2'))$$),
		(1, $$SELECT broker_alter_service(a_service(), drop_contracts => '{DEFAULT}')$$),
		(8, $$SELECT broker_alter_service(a_service(), add_contracts => '{DEFAULT}')$$),
		(1, $$SELECT broker_drop_service(a_service())$$),
		(12, $$SELECT broker_create_service(a_service(), pick('q1', 'q2'), '{DEFAULT}')$$),
		(1, $$SELECT broker_purge('jobs')$$),
		(1, $$SELECT broker_disable()$$),
		(10, $$SELECT broker_enable() FROM broker.databases WHERE NOT is_broker_enabled$$),
		(1, $$SELECT broker_error_conversations() WHERE random() < 0.3$$),
		(1, $$SELECT broker_new_identity() WHERE random() < 0.2$$),
		(1, $$DO 'BEGIN IF random() < 0.2 THEN DROP VIEW q2; END IF; END'$$),
		(1, $$SELECT broker_drop_queue('q2') WHERE to_regclass('q2') IS NULL$$),
		(8, $$SELECT broker_create_queue('q2') WHERE to_regclass('q2') IS NULL$$),
		(3, $$SELECT count(t) FROM broker.conversation_endpoints t UNION ALL
			SELECT count(t) FROM broker.transmission_queue t UNION ALL SELECT count(t) FROM q1 t$$);

	CREATE PROCEDURE act(actions text[]) LANGUAGE plpgsql AS $$
	DECLARE
		sql text := pick(VARIADIC actions);
	BEGIN
		EXECUTE sql;
	EXCEPTION WHEN OTHERS THEN
		IF SQLSTATE !~ '^(SB00[124]|22004|22012|22023|2BP01|40001|40P01|42704|42710|42P01)$' THEN
			RAISE LOG 'unexpected % % from %', SQLSTATE, SQLERRM, sql;
		END IF;
	END $$;

	CREATE PROCEDURE work(client int, steps int) LANGUAGE plpgsql AS $$
	DECLARE
		actions text[] := ARRAY(SELECT sql FROM action, generate_series(1, weight));
	BEGIN
		IF client % 3 = 0 THEN
			SET default_transaction_isolation = 'repeatable read';
		END IF;
		COMMIT;
		IF client >= 2 THEN
			FOR i IN 1 .. steps LOOP
				FOR j IN 0 .. random() * 2 LOOP
					CALL act(actions);
				END LOOP;
				IF random() < 0.1 THEN ROLLBACK; ELSE COMMIT; END IF;
			END LOOP;
			INSERT INTO finished DEFAULT VALUES;
		END IF;
		WHILE client < 2 AND (SELECT count(*) FROM finished) < 5 LOOP
			PERFORM pg_sleep(0.03);
			INSERT INTO findings SELECT c::text FROM broker_check() c;
			COMMIT;
		END LOOP;
	END $$;

	SELECT broker_create_queue(name, on_poison => 'dead_letter') FROM unnest('{q1,q2,jobs}'::text[]) name;
END_OF_SQL

run_clients($node, 7, "CALL work(:client_id, $steps)", 'the load runs');
is(query($node, 'SELECT DISTINCT * FROM findings LIMIT 20'), q{}, 'no check found anything meanwhile');

my @surprises = slurp_file($node->logfile) =~ /^.*(?:LOG:  unexpected|broker housekeeper ERROR|WARNING:  .*leak).*$/mg;
is(join("\n", splice @surprises, 0, 10), q{}, 'there was no unexpected error');

# The load may have ended with this queue's view dropped.
query($node, q{SELECT broker_create_queue('q2') WHERE to_regclass('q2') IS NULL});
query(
	$node, q{
	SELECT broker_alter_queue(queue, activation_status => false, on_poison => 'ignore') FROM broker.service_queues});
poll_until($node, 'SELECT count(*) FROM broker.dm_broker_activated_tasks', 0);
query($node, q{SELECT broker_new_identity(); SELECT broker_purge('jobs')});
is(query($node, 'SELECT * FROM broker_check()'), q{}, 'nor does a check find anything afterwards');
eventually_is(
	$node,
	'SELECT * FROM (' . rows_left() . q{) r (name, row)
	WHERE name <> 'message' OR EXISTS (SELECT FROM broker_internal.message WHERE handle IS NULL)},
	q{}, 'nothing is left but the dead letters of ended dialogs');

done_testing();
