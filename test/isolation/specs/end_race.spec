# SEND and END against the peer's END, the end of the lifetime, DROP SERVICE, ALTER SERVICE
# and a queue going off.  Once both sides have ended, no row is left.

setup
{
	SELECT broker_create_service('initiator', broker_create_queue('initiator_queue'));
	SELECT broker_create_service('target', broker_create_queue('target_queue'), ARRAY['DEFAULT']);
	SELECT broker_create_queue('spare_queue');

	CREATE TABLE dialog AS
	SELECT name, broker_begin_dialog('initiator', 'target') AS initiator, NULL::uuid AS target
	FROM unnest(ARRAY['a']) name;
	SELECT broker_send(initiator, name) FROM dialog;
	UPDATE dialog SET target = m.conversation_handle
	FROM broker_receive('target_queue', NULL, max_groups => 9) m WHERE m.message_text = name;
	CREATE FUNCTION initiator(text) RETURNS uuid RETURN (SELECT initiator FROM dialog WHERE name = $1);
	CREATE FUNCTION target(text) RETURNS uuid RETURN (SELECT target FROM dialog WHERE name = $1);

	CREATE VIEW leftover AS
	SELECT 'endpoint' AS kind FROM broker_internal.endpoint
	UNION ALL SELECT 'group' FROM broker_internal.conversation_group
	UNION ALL SELECT 'message' FROM broker_internal.message
	UNION ALL SELECT 'held message' FROM broker_internal.transmission
	UNION ALL SELECT 'task' FROM broker_internal.task;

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
	DROP VIEW leftover;
	DROP TABLE dialog CASCADE;
	DROP VIEW initiator_queue, target_queue, spare_queue;
	DO $$ BEGIN
		PERFORM broker_drop_queue(name) FROM broker.service_queues WHERE queue IS NULL;
	END $$;
}

session initiator
step i_begin { BEGIN; }
step i_send { SELECT broker_send(initiator('a'), 'request'); }

# The message of this error names the handle.
step i_send_refused
{
	DO $$ BEGIN
		PERFORM broker_send(initiator('a'), 'request');
	EXCEPTION WHEN SQLSTATE 'SB002' THEN
		RAISE 'the state forbids sending';
	END $$;
}
step i_end { SELECT broker_end_conversation(initiator('a')); }
step i_commit { COMMIT; }
step i_rollback { ROLLBACK; }

session target
step t_begin { BEGIN; }
step t_send { SELECT broker_send(target('a'), 'reply'); }
step t_end { SELECT broker_end_conversation(target('a')); }
step t_end_with_error { SELECT broker_end_conversation(target('a'), 1, 'failed'); }
step t_clean_up { SELECT broker_end_conversation(target('a'), cleanup => true); }
step t_commit { COMMIT; }
step t_rollback { ROLLBACK; }

session admin
step begin { BEGIN; }
step drop_target { SELECT broker_drop_service('target'); }
step move_target { SELECT broker_alter_service('target', 'spare_queue'); }
step queue_off { SELECT broker_alter_queue('target_queue', status => false); }
step queue_on { SELECT broker_alter_queue('target_queue', status => true); }
step commit { COMMIT; }
step rollback { ROLLBACK; }

# Replaces the dialog with one that expires soon.
step short_lifetime
{
	DO $$ BEGIN
		PERFORM broker_end_conversation(initiator), broker_end_conversation(target) FROM dialog;
		UPDATE dialog SET initiator = broker_begin_dialog('initiator', 'target', lifetime => '2 s');
		PERFORM broker_send(initiator) FROM dialog;
		UPDATE dialog SET target = conversation_handle FROM broker_receive('target_queue');
	END $$;
}
step expire
{
	CALL await('bool_and(lifetime < clock_timestamp()) FROM broker.conversation_endpoints');
}
step both_told { CALL await('count(*) = 2 FROM broker_internal.message WHERE message_type_id = 1'); }
step nothing_held { CALL await('NOT EXISTS (SELECT FROM broker.transmission_queue)'); }
step show
{
	SELECT CASE WHEN is_initiator THEN 'initiator' ELSE 'target' END AS side, state,
	       (SELECT array_agg(regexp_replace(message_type_name, '.*/', '')
	                         ORDER BY message_sequence_number)
	        FROM (TABLE initiator_queue UNION ALL TABLE target_queue) m
	        WHERE m.conversation_handle = e.conversation_handle) AS messages
	FROM broker.conversation_endpoints e ORDER BY 1;
}
step count_left { SELECT count(*) FROM leftover; }
step nothing_left { CALL await('NOT EXISTS (TABLE leftover)'); }

# SEND against END
permutation i_begin i_send t_end i_commit show i_end nothing_left
permutation t_begin t_end i_send t_commit show i_end nothing_left
permutation t_begin t_end i_send t_rollback show i_end t_end nothing_left
permutation i_begin i_send t_clean_up i_commit i_end nothing_left

# END against END
permutation i_begin t_begin i_end t_end i_commit t_commit nothing_left
permutation i_begin t_begin i_end t_end t_commit i_commit nothing_left
permutation i_begin t_begin i_send t_send i_end t_end_with_error i_commit t_commit nothing_left
permutation i_begin t_begin i_send t_clean_up i_end t_commit i_commit nothing_left
permutation i_begin t_begin i_end t_end i_rollback t_commit show i_end nothing_left

# Against the end of the lifetime
permutation short_lifetime i_begin i_send expire i_commit both_told show i_end t_end nothing_left
permutation short_lifetime i_begin t_begin i_end t_send expire i_commit t_end t_commit nothing_left
permutation short_lifetime queue_off i_send i_end expire nothing_held t_end nothing_left

# Against DROP SERVICE
permutation i_begin i_send drop_target i_commit show i_end nothing_left
permutation begin drop_target i_send_refused commit show i_end nothing_left
permutation i_begin i_end drop_target i_commit nothing_left
permutation begin drop_target i_end commit nothing_left
permutation t_begin t_end drop_target t_commit show i_end nothing_left

# Against ALTER SERVICE, with a message that crossed with the target's end
permutation t_begin t_end i_send t_commit begin move_target i_end commit count_left
permutation t_begin t_end i_send t_commit begin move_target i_end rollback count_left

# Against a queue going off
permutation i_begin i_send queue_off i_commit queue_on show i_end t_end nothing_left
permutation begin queue_off i_send commit i_end queue_on nothing_held show t_end nothing_left
permutation begin queue_off i_end commit t_end nothing_left
permutation queue_off i_send i_begin t_begin i_end t_end i_commit t_commit nothing_left
permutation queue_off i_send i_begin t_begin t_end i_end t_commit i_commit nothing_left
