# What ends a wait.
#
# The tester does not see a wait on a latch, so such a step is marked (*).  The step after it
# must end the wait, and first makes sure that the waiter is asleep.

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
	CREATE FUNCTION group_of(uuid) RETURNS uuid
	RETURN (SELECT group_id FROM broker_internal.endpoint WHERE handle = $1);
	SELECT broker_create_queue('jobs');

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
	DROP ROUTINE await, group_of;
	DROP TABLE dialog CASCADE;
	DROP VIEW IF EXISTS sleeper, initiator_queue, target_queue, jobs;
	DO $$ BEGIN
		PERFORM broker_drop_queue(name) FROM broker.service_queues WHERE queue IS NULL;
	END $$;
}

session waiter
step wait { SELECT message_text FROM broker_receive('target_queue', wait => '2 min'); }
step wait_handle
{
	SELECT message_text
	FROM broker_receive('target_queue', wait => '2 min', conversation_handle => target('a'));
}
step wait_group
{
	SELECT message_text FROM broker_receive('target_queue', wait => '2 min',
	                                        conversation_group_id => group_of(target('a')));
}
step wait_get_group
{
	SELECT broker_get_conversation_group('target_queue', '2 min') = group_of(target('a')) AS is_a;
}
step wait_job { SELECT message_text FROM broker_receive('jobs', wait => '2 min'); }
step wait_only { CALL broker_wait('jobs'); }

# The messages of these errors name an OID or a handle.
step wait_job_for_error
{
	DO $$ BEGIN
		PERFORM broker_receive('jobs', wait => '2 min');
	EXCEPTION WHEN undefined_object OR undefined_table THEN
		RAISE 'no such queue';
	END $$;
}
step wait_handle_for_error
{
	DO $$ BEGIN
		PERFORM broker_receive('target_queue', wait => '2 min', conversation_handle => target('a'));
	EXCEPTION WHEN SQLSTATE 'SB001' THEN
		RAISE 'no such conversation in this queue';
	END $$;
}

session other
step send_two { SELECT broker_send_batch(initiator('a'), ARRAY['a1', 'a2']); }
step hold { BEGIN; SAVEPOINT s; SELECT message_text FROM broker_receive('target_queue'); }
step finish { COMMIT; }
step send
{
	CALL await('EXISTS (TABLE sleeper)');
	SELECT broker_send(initiator('a'), 'a1');
}
step enqueue
{
	CALL await('EXISTS (TABLE sleeper)');
	SELECT FROM broker_enqueue('jobs', 'job');
}
step commit
{
	CALL await('EXISTS (TABLE sleeper)');
	COMMIT;
}
step rollback
{
	CALL await('EXISTS (TABLE sleeper)');
	ROLLBACK;
}
step rollback_to
{
	CALL await('EXISTS (TABLE sleeper)');
	ROLLBACK TO s;
}
step drop_queue
{
	CALL await('EXISTS (TABLE sleeper)');
	SELECT broker_drop_queue('jobs');
}
step drop_view
{
	CALL await('EXISTS (TABLE sleeper)');
	DROP VIEW jobs;
}
step queue_off
{
	CALL await('EXISTS (TABLE sleeper)');
	SELECT broker_alter_queue('jobs', status => false);
}
step drop_service
{
	CALL await('EXISTS (TABLE sleeper)');
	SELECT broker_drop_service('target');
}
step move_service
{
	CALL await('EXISTS (TABLE sleeper)');
	SELECT broker_alter_service('target', queue => 'jobs');
}
step end_dialog
{
	CALL await('EXISTS (TABLE sleeper)');
	SELECT broker_end_conversation(target('a'));
}
step cancel
{
	CALL await('EXISTS (TABLE sleeper)');
	SELECT pg_cancel_backend(pid) FROM sleeper;
}
step use_group
{
	CALL await('EXISTS (TABLE sleeper)');
	SELECT broker_send(target('a'), 'reply');
	SELECT broker_send(initiator('a'), 'a1');
}
step enqueue_if_no_lock
{
	CALL await($$EXISTS (SELECT FROM sleeper s WHERE backend_xid IS NULL AND NOT EXISTS (
		SELECT FROM pg_locks l WHERE l.pid = s.pid AND locktype <> 'virtualxid'))$$);
	SELECT FROM broker_enqueue('jobs', 'job');
}
step enqueue_if_no_snapshot
{
	CALL await('EXISTS (SELECT FROM sleeper WHERE backend_xmin IS NULL)');
	SELECT FROM broker_enqueue('jobs', 'job');
}

# A commit wakes each kind of waiter.
permutation wait(*) send
permutation wait_handle(*) send
permutation wait_group(*) send
permutation wait_get_group(*) send
permutation wait_job(*) enqueue
permutation wait_only(*) enqueue

# So does the release of a group that has messages.
permutation send_two hold wait(*) commit
permutation send_two hold wait(*) rollback
permutation send_two hold wait(*) rollback_to finish
permutation send_two hold wait_handle(*) commit

# A waiter fails when what it waits for is gone.
permutation wait_job_for_error(*) drop_queue
permutation wait_job_for_error(*) drop_view
permutation wait_job(*) queue_off
permutation wait_only(*) queue_off
permutation wait_handle_for_error(*) drop_service
permutation wait_handle_for_error(*) move_service
permutation wait_handle_for_error(*) end_dialog
permutation wait(*) cancel

# A sleeper holds no lock, not even on the group that it waits for.
permutation wait_job(*) enqueue_if_no_lock
permutation wait_only(*) enqueue_if_no_snapshot
permutation wait_handle(*) use_group
