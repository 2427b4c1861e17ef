# What can happen in the middle of a receive.
#
# A lock on a private relation stops the reader at the point of interest.  It reads the
# endpoints (or the claims, for a key) once it has found a message.  It opens the index of
# lines once it has seen that the group is free, and before it locks the group.

setup
{
	SELECT broker_create_queue('jobs');
	SELECT broker_create_service('initiator', broker_create_queue('initiator_queue'));
	SELECT broker_create_service('target', broker_create_queue('target_queue'), ARRAY['DEFAULT']);

	CREATE TABLE dialog AS
	SELECT name, broker_begin_dialog('initiator', 'target') AS initiator, NULL::uuid AS target
	FROM unnest(ARRAY['a', 'b']) name;
	SELECT broker_send(initiator, name) FROM dialog;
	UPDATE dialog SET target = m.conversation_handle
	FROM broker_receive('target_queue', NULL, max_groups => 9) m WHERE m.message_text = name;
	CREATE FUNCTION initiator(text) RETURNS uuid RETURN (SELECT initiator FROM dialog WHERE name = $1);
	CREATE FUNCTION target(text) RETURNS uuid RETURN (SELECT target FROM dialog WHERE name = $1);
	CREATE FUNCTION group_of(uuid) RETURNS uuid
	RETURN (SELECT group_id FROM broker_internal.endpoint WHERE handle = $1);
}

teardown
{
	DROP FUNCTION group_of;
	DROP TABLE dialog CASCADE;
	DROP VIEW initiator_queue, target_queue, jobs;
	DO $$ BEGIN
		PERFORM broker_drop_queue(name) FROM broker.service_queues WHERE queue IS NULL;
	END $$;
}

session holder
step send_a { SELECT broker_send_batch(initiator('a'), ARRAY['a1', 'a2']); }
step send_b { SELECT broker_send(initiator('b'), 'b1'); }
step enqueue { SELECT FROM broker_enqueue_batch('jobs', ARRAY['k1', 'k2'], key => 'k'); }
step h_begin { BEGIN; }
step h_receive { SELECT message_text FROM broker_receive('target_queue'); }
step h_drain { SELECT message_text FROM broker_receive('target_queue', NULL); }
step h_receive_job { SELECT message_text FROM broker_receive('jobs'); }
step h_end { SELECT broker_end_conversation(target('a')); }
step h_move { SELECT broker_move_conversation(target('a'), group_of(target('b'))); }
step pause_at_endpoint { LOCK broker_internal.endpoint; }
step pause_at_claim { LOCK broker_internal.claim; }
step pause_before_lock { ALTER INDEX broker_internal.message_line SET TABLESPACE pg_default; }
step h_commit { COMMIT; }
step h_rollback { ROLLBACK; }

session reader
setup { BEGIN; }
step receive { SELECT message_text FROM broker_receive('target_queue'); }
step receive_a
{
	SELECT message_text FROM broker_receive('target_queue', conversation_handle => target('a'));
}

# The message of this error names the handle.
step receive_ended
{
	DO $$ BEGIN
		PERFORM broker_receive('target_queue', conversation_handle => target('a'));
	EXCEPTION WHEN SQLSTATE 'SB001' THEN
		RAISE 'no such conversation';
	END $$;
}
step receive_job { SELECT message_text FROM broker_receive('jobs'); }
step commit { COMMIT; }

session other
step o_send { SELECT broker_send(initiator('b'), 'b1'); }
step o_enqueue { SELECT FROM broker_enqueue('jobs', 'k3', key => 'k'); }
step o_receive { SELECT message_text FROM broker_receive('target_queue', NULL); }
step o_begin { BEGIN; }
step o_lock_key
{
	SELECT message_text FROM broker_receive('jobs', 0,
		conversation_group_id => (SELECT conversation_group_id FROM jobs LIMIT 1));
}
step o_commit { COMMIT; }
step o_receive_job { SELECT message_text FROM broker_receive('jobs', NULL); }

# The reader has skipped message 1 and found message 2 when the holder rolls back.
permutation send_a h_begin h_receive pause_at_endpoint receive h_rollback commit
permutation enqueue h_begin h_receive_job pause_at_claim receive_job h_rollback commit

# Between the reader's look and its lock, another takes a message, or drains or ends the dialog.
permutation send_a h_begin pause_before_lock receive h_receive h_commit commit
permutation send_a send_b h_begin pause_before_lock receive h_drain h_commit commit
permutation send_a send_b h_begin pause_before_lock receive h_end h_commit commit
permutation enqueue h_begin pause_before_lock receive_job h_receive_job h_commit commit

# Or it moves the dialog.  The reader must then hold the new group, which leaves the other nothing.
permutation send_a send_b h_begin pause_before_lock receive h_move h_commit o_receive commit o_receive

# Or a third locks the key, and the reader must leave it alone.
permutation enqueue h_begin pause_before_lock receive_job o_begin o_lock_key h_commit o_commit receive_job commit

# The group is also read again by a reader that has waited for it.
permutation send_a h_begin h_receive receive_a h_rollback commit
permutation send_a h_begin h_drain receive_a h_commit commit
permutation send_a h_begin h_end receive_ended h_commit commit
permutation send_a send_b h_begin h_move receive_a h_commit o_receive commit o_receive

# A sender commits after messages that arrived later have been consumed.
permutation h_begin send_a receive o_send o_receive o_receive h_commit receive commit o_receive
permutation h_begin enqueue o_enqueue o_receive_job o_receive_job h_commit o_receive_job commit

# A late commit at the front of a key does not give the key a second reader.
permutation h_begin enqueue o_enqueue receive_job h_commit o_receive_job commit o_receive_job
