# A prepared transaction keeps its messages and its locks, and its rollback is a failure.

setup
{
	SELECT broker_create_queue('jobs');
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
	DO $$ BEGIN PERFORM broker_alter_queue('target_queue', max_attempts => 2); END $$;
}

teardown
{
	DROP TABLE dialog CASCADE;
	DROP VIEW initiator_queue, target_queue, jobs;
	DO $$ BEGIN
		PERFORM broker_drop_queue(name) FROM broker.service_queues WHERE queue IS NULL;
	END $$;
}

session first
step send { SELECT broker_send_batch(initiator('a'), ARRAY['a1', 'a2']); }
step enqueue { SELECT FROM broker_enqueue_batch('jobs', ARRAY['k1', 'k2'], key => 'k'); }
step begin { BEGIN; }
step take { SELECT message_text, attempt FROM broker_receive('target_queue'); }
step take_job { SELECT message_text FROM broker_receive('jobs'); }
step prepare { PREPARE TRANSACTION 'broker'; }
step commit_prepared { COMMIT PREPARED 'broker'; }
step rollback_prepared { ROLLBACK PREPARED 'broker'; }

session second
step receive { SELECT message_text, attempt FROM broker_receive('target_queue'); }
step receive_job { SELECT message_text FROM broker_receive('jobs'); }
step wait { SELECT message_text, attempt FROM broker_receive('target_queue', wait => '2 min'); }
step show_queue { SELECT is_receive_enabled FROM broker.service_queues WHERE name = 'target_queue'; }

permutation begin send prepare receive commit_prepared receive
permutation begin send prepare rollback_prepared receive send receive
permutation send begin take prepare receive commit_prepared receive
permutation enqueue begin take_job prepare receive_job rollback_prepared receive_job

# A waiter learns of the outcome, though nothing of the broker runs then.
permutation begin send prepare wait(*) commit_prepared
permutation send begin take prepare wait(*) rollback_prepared

# The last failure stops the very next receive.
permutation send begin take prepare rollback_prepared begin take prepare rollback_prepared receive show_queue
