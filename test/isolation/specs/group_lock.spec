# Who waits for a conversation group, and who does not.

setup
{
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
	SELECT broker_send_batch(initiator('a'), ARRAY['a1', 'a2']);
	SELECT broker_send(initiator('b'), 'b1');

	CREATE FUNCTION begin_in_group() RETURNS boolean
	RETURN broker_begin_dialog('initiator', 'target',
		related_conversation_group => '00000000-0000-4000-8000-000000000001') IS NOT NULL;
}

teardown
{
	DROP FUNCTION group_of, begin_in_group;
	DROP TABLE dialog CASCADE;
	DROP VIEW initiator_queue, target_queue;
	DO $$ BEGIN
		PERFORM broker_drop_queue(name) FROM broker.service_queues WHERE queue IS NULL;
	END $$;
}

session holder
setup { BEGIN; }
step h_receive { SELECT message_text FROM broker_receive('target_queue'); }
step h_get_group { SELECT broker_get_conversation_group('target_queue') = group_of(target('a')) AS is_a; }
step h_reply { SELECT broker_send(target('a'), 'reply'); }
step h_request { SELECT broker_send(initiator('a'), 'a3'); }
step h_move { SELECT broker_move_conversation(target('a'), group_of(target('b'))); }
step h_begin_in_group { SELECT begin_in_group(); }
step h_savepoint { SAVEPOINT s; }
step h_rollback_to { ROLLBACK TO s; }
step h_release { RELEASE s; }
step h_commit { COMMIT; }
step h_rollback { ROLLBACK; }

session other
step receive { SELECT message_text FROM broker_receive('target_queue', NULL); }
step get_group { SELECT broker_get_conversation_group('target_queue') = group_of(target('b')) AS is_b; }
step receive_handle
{
	SELECT message_text FROM broker_receive('target_queue', conversation_handle => target('a'));
}
step receive_group
{
	SELECT message_text
	FROM broker_receive('target_queue', NULL, conversation_group_id => group_of(target('a')));
}
step reply { SELECT broker_send(target('a'), 'reply'); }
step reply_b { SELECT broker_send(target('b'), 'reply'); }
step set_timer { SELECT broker_begin_conversation_timer(target('a'), '1 hour'); }
step end_target { SELECT broker_end_conversation(target('a')); }
step move_out { SELECT broker_move_conversation(target('a'), group_of(target('b'))); }
step move_in { SELECT broker_move_conversation(target('b'), group_of(target('a'))); }
step begin_related
{
	SELECT FROM broker_begin_dialog('target', 'initiator', related_conversation => target('a'));
}
step request { SELECT broker_send(initiator('a'), 'a3'); }
step receive_reply
{
	SELECT message_text FROM broker_receive('initiator_queue', conversation_handle => initiator('a'));
}
step end_initiator { SELECT broker_end_conversation(initiator('a')); }
step begin_in_group { SELECT begin_in_group(); }
step show_group
{
	SELECT members, (SELECT count(*) FROM broker.conversation_endpoints
	                 WHERE conversation_group_id = id) AS endpoints
	FROM broker_internal.conversation_group WHERE id = '00000000-0000-4000-8000-000000000001';
}

# Without a filter, a locked group is passed over.
permutation h_receive get_group receive receive h_commit receive
permutation h_get_group receive receive h_commit receive
permutation h_reply receive receive h_commit receive

# Whatever names the group waits.
permutation h_receive receive_handle h_commit
permutation h_receive receive_group h_commit
permutation h_receive h_reply reply h_commit
permutation h_receive set_timer h_commit
permutation h_receive end_target h_commit
permutation h_receive move_out h_commit
permutation h_receive move_in h_commit
permutation h_receive begin_related h_commit

# A rollback to a savepoint frees only what was locked after it.
permutation h_savepoint h_receive receive_handle h_rollback_to h_commit
permutation h_get_group h_savepoint h_receive receive_handle h_rollback_to h_commit
permutation h_savepoint h_receive receive_handle h_release h_commit

# The two sides never wait for each other.
permutation h_receive h_reply request receive_reply end_initiator h_commit
permutation h_request receive reply end_target h_commit

# Two transactions create one group.
permutation h_begin_in_group begin_in_group h_commit show_group
permutation h_begin_in_group begin_in_group h_rollback show_group

# A move locks both groups.  It does not stop the peer, whose message ends up in the new one.
permutation h_move reply_b h_commit
permutation h_move reply h_commit
permutation h_move request receive h_commit receive
permutation h_move request h_rollback receive receive
permutation h_request move_out h_commit receive
