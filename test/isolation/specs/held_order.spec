# A direct delivery does not overtake a held message of the same dialog, and a held message
# is not forgotten when its obstacle goes away unseen.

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
	SELECT broker_alter_queue('target_queue', status => false);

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
	DROP TABLE dialog CASCADE;
	DROP VIEW initiator_queue, target_queue;
	DO $$ BEGIN
		PERFORM broker_drop_queue(name) FROM broker.service_queues WHERE queue IS NULL;
	END $$;
}

session sender
step begin { BEGIN; }
step lock_group { SELECT broker_begin_conversation_timer(initiator('a'), '1 hour'); }
step send_1 { SELECT broker_send(initiator('a'), 'first'); }
step send_2 { SELECT broker_send(initiator('a'), 'second'); }
step send_many { SELECT broker_send_batch(initiator('a'), array_fill('held'::text, ARRAY[2500])); }
step end_dialog { SELECT broker_end_conversation(initiator('a')); }
step commit { COMMIT; }
step rollback { ROLLBACK; }

session reader
step queue_on { SELECT broker_alter_queue('target_queue', status => true); }
step delivered { CALL await('NOT EXISTS (SELECT FROM broker.transmission_queue)'); }
step show_arrivals
{
	SELECT message_sequence_number, message_text FROM target_queue ORDER BY queuing_order;
}
step count_arrivals
{
	SELECT count(*), bool_and(message_sequence_number = n) AS in_order
	FROM (SELECT *, row_number() OVER (ORDER BY queuing_order) AS n FROM target_queue) m;
}

# The sender's lock keeps the housekeeper away, so the first message is still held.
permutation send_1 begin lock_group queue_on send_2 commit delivered show_arrivals
permutation send_1 begin lock_group queue_on end_dialog commit delivered show_arrivals
permutation send_1 begin lock_group queue_on send_2 rollback delivered show_arrivals

# More is held than one send delivers.
permutation send_many begin lock_group queue_on send_2 commit delivered count_arrivals

# The queue comes on before the held message commits.
permutation begin send_1 queue_on commit delivered show_arrivals
