# DDL waits for what it conflicts with, and acts on what it finds afterwards.

setup
{
	SELECT broker_create_queue('jobs');
	CREATE SCHEMA mall;
	SELECT broker_create_service('shop', broker_create_queue('mall.shop'));
	SELECT broker_create_priority('old', local_service => 'shop');
	SELECT broker_create_message_type('job');
	CREATE SCHEMA here;
	SELECT broker_create_queue('here.inner_queue');
}

teardown
{
	SET client_min_messages = warning;
	DROP SCHEMA IF EXISTS here, there, mall CASCADE;
	DROP VIEW IF EXISTS jobs, old_jobs;
	DO $$ BEGIN
		PERFORM broker_drop_queue(name) FROM broker.service_queues WHERE queue IS NULL;
	END $$;
	DO $$
	BEGIN
		PERFORM broker_drop_priority(name) FROM broker.conversation_priorities;
		PERFORM broker_drop_message_type('job', if_exists => true);
	END $$;
	RESET client_min_messages;
}

session a
setup { BEGIN; }
step a_drop_jobs { DROP VIEW jobs; }
step a_swap_jobs { ALTER VIEW jobs RENAME TO old_jobs; SELECT broker_create_queue('jobs'); }
step a_drop_shop { DROP SCHEMA mall CASCADE; }
step a_drop_queue { SELECT broker_drop_queue('mall.shop'); }
step a_create_rule { SELECT broker_create_priority('new', contract => 'DEFAULT', local_service => 'shop'); }
step a_rename_view { ALTER VIEW here.inner_queue RENAME TO renamed; }
step a_rename_schema { ALTER SCHEMA here RENAME TO there; }
step a_swap_spare { DROP TABLE here.spare; ALTER VIEW here.copy RENAME TO spare; }
step a_rename_copy { ALTER VIEW there.copy RENAME TO inner_queue; }
step a_enqueue { SELECT broker_enqueue('jobs', message_type => 'job') > 0 AS done; }
step a_drop_type { SELECT broker_drop_message_type('job'); }
step a_commit { COMMIT; }

session b
step b_drop_jobs { SELECT broker_drop_queue('jobs', if_exists => true); }
step b_drop_shop { DROP SCHEMA mall CASCADE; }
step b_drop_view { DROP VIEW mall.shop; }
step b_drop_service { SELECT broker_drop_service('shop', if_exists => true); }
step b_create_rule { SELECT broker_create_priority('new', contract => 'DEFAULT', local_service => 'shop'); }
step b_alter_rule { SELECT broker_alter_priority('old', 9); }
step b_drop_rule { SELECT broker_drop_priority('old', if_exists => true); }
step b_rename_view { ALTER VIEW here.inner_queue RENAME TO renamed; }
step b_rename_schema { ALTER SCHEMA here RENAME TO there; }
step b_alter_queue { SELECT broker_alter_queue('here.inner_queue', max_attempts => 1); }
step b_copy_view
{
	CREATE SCHEMA there CREATE TABLE spare ();
	DO $$ BEGIN EXECUTE 'CREATE VIEW there.copy AS ' || pg_get_viewdef('here.inner_queue'); END $$;
	SET client_min_messages = warning;
	DROP VIEW here.inner_queue;
	DROP SCHEMA here;
	RESET client_min_messages;
}
step b_rename_there { ALTER SCHEMA there RENAME TO here; }
step b_rename_spare { ALTER TABLE here.spare RENAME TO inner_queue; }
step b_enqueue { SELECT broker_enqueue('jobs', message_type => 'job') > 0 AS done; }
step b_drop_type { SELECT broker_drop_message_type('job'); }
step queues { SELECT schema_name, name, queue FROM broker.service_queues ORDER BY name; }
step rules { SELECT name FROM broker.conversation_priorities; }

# A queue is dropped by the name that it has once it is locked.
permutation a_drop_jobs b_drop_jobs a_commit queues
permutation a_swap_jobs b_drop_jobs a_commit queues

# A service goes with its queue.
permutation a_drop_shop b_drop_service a_commit

# No priority rule outlives its service.
permutation a_drop_shop b_create_rule a_commit rules
permutation a_create_rule b_drop_shop a_commit rules
permutation a_drop_shop b_alter_rule a_commit rules
permutation a_drop_shop b_drop_rule a_commit rules

# A queue that has no view can still be locked.
permutation b_drop_view a_drop_queue b_create_rule a_commit rules

# No change to a queue's row undoes a rename of its view or its schema.
permutation a_rename_view b_rename_schema a_commit queues
permutation a_rename_schema b_rename_view a_commit queues
permutation a_rename_schema b_alter_queue a_commit queues

# A view that gets a queue's name is noticed, whatever the command found before it waited.
permutation b_copy_view a_rename_copy b_rename_there a_commit queues
permutation b_copy_view b_rename_there a_swap_spare b_rename_spare a_commit queues

# No one-way message outlives its type.
permutation a_enqueue b_drop_type a_commit
permutation a_drop_type b_enqueue a_commit
