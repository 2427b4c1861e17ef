# No receive hands out a message whose sender's other writes it cannot see, and none gives a
# duplicate or leaves a gap.

setup
{
	SELECT broker_create_service('initiator', broker_create_queue('initiator_queue'));
	SELECT broker_create_service('target', broker_create_queue('target_queue'), ARRAY['DEFAULT']);

	CREATE TABLE dialog AS
	SELECT name, broker_begin_dialog('initiator', 'target') AS initiator, NULL::uuid AS target
	FROM unnest(ARRAY['a']) name;
	SELECT broker_send(initiator, name) FROM dialog;
	UPDATE dialog SET target = m.conversation_handle
	FROM broker_receive('target_queue', NULL, max_groups => 9) m WHERE m.message_text = name;
	CREATE FUNCTION initiator(text) RETURNS uuid RETURN (SELECT initiator FROM dialog WHERE name = $1);
	CREATE FUNCTION target(text) RETURNS uuid RETURN (SELECT target FROM dialog WHERE name = $1);
	SELECT broker_create_queue('jobs');
	CREATE TABLE orders (name text);
	CREATE FUNCTION place_order(name text) RETURNS bigint BEGIN ATOMIC
		INSERT INTO orders VALUES (name);
		SELECT broker_send(initiator('a'), name);
	END;

	CREATE VIEW sleeper AS
	SELECT pid, backend_xid, backend_xmin FROM pg_stat_activity
	WHERE datname = current_database() AND application_name LIKE '%/waiter'
	  AND wait_event_type = 'Extension';

	CREATE PROCEDURE await(condition text) LANGUAGE plpgsql AS $$
	DECLARE
		met boolean;
	BEGIN
		FOR i IN 1 .. 6000 LOOP
			PERFORM pg_stat_clear_snapshot();
			EXECUTE 'SELECT ' || condition INTO met;
			IF met THEN RETURN; END IF;
			PERFORM pg_sleep(0.01);
		END LOOP;
		RAISE 'timed out waiting for %', condition;
	END $$;
}

teardown
{
	DROP PROCEDURE await;
	DROP TABLE dialog, orders CASCADE;
	DROP VIEW sleeper, initiator_queue, target_queue, jobs;
	DO $$ BEGIN
		PERFORM broker_drop_queue(name) FROM broker.service_queues WHERE queue IS NULL;
	END $$;
}

session waiter
step repeatable_read { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM orders; }
step serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT count(*) FROM orders; }
step receive
{
	SELECT message_text, message_text IN (TABLE orders) AS sees_order
	FROM broker_receive('target_queue', NULL);
}
step receive_handle
{
	SELECT message_text FROM broker_receive('target_queue', NULL, conversation_handle => target('a'));
}
step receive_jobs { SELECT message_text FROM broker_receive('jobs', NULL); }
step wait { SELECT message_text FROM broker_receive('target_queue', wait => '2 min'); }
step wait_for_state
{
	DO $$ BEGIN
		PERFORM broker_receive('target_queue', wait => '2 min');
	EXCEPTION WHEN OTHERS THEN
		RAISE 'SQLSTATE %', SQLSTATE;
	END $$;
}
step reply { SELECT broker_send(target('a'), 'reply'); }
step commit { COMMIT; }

session other
step order_1 { SELECT place_order('first'); }
step order_2 { SELECT place_order('second'); }
step order_when_asleep
{
	CALL await('EXISTS (TABLE sleeper)');
	SELECT place_order('first');
}
step o_begin { BEGIN; }
step o_enqueue { SELECT FROM broker_enqueue('jobs', 'k1', key => 'k'); }
step o_receive { SELECT message_text FROM broker_receive('target_queue'); }
step o_reply { SELECT broker_send(target('a'), 'reply'); }
step o_commit { COMMIT; }

# A message committed after the snapshot stays for the next transaction.
permutation order_1 repeatable_read order_2 receive receive receive_handle commit receive
permutation order_1 serializable order_2 receive receive receive_handle commit receive
permutation repeatable_read o_enqueue receive_jobs commit receive_jobs

# So it does under READ COMMITTED, if the statement had to wait for the group.
permutation order_1 o_begin o_reply receive_handle order_2 o_commit receive

# A message that the snapshot still shows, but another has consumed, is not handed out again.
permutation order_1 order_2 repeatable_read o_receive receive commit
permutation order_1 order_2 serializable o_begin o_receive receive_handle o_commit commit

# A sequence number is not used twice.
permutation repeatable_read o_reply reply commit

# A wait that finds only unseen work fails, and consumes nothing.
permutation repeatable_read order_1 wait commit receive
permutation serializable order_1 wait_for_state commit receive
permutation repeatable_read wait_for_state(*) order_when_asleep commit receive
permutation order_1 repeatable_read order_2 wait commit
