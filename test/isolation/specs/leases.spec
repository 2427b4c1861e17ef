# Leases, cancels and receives that meet on one job.

setup
{
	CREATE TABLE lease (owner text, token text);
	CREATE TABLE handled (body text);
	CREATE PROCEDURE handle(m broker.message) LANGUAGE sql AS 'INSERT INTO handled VALUES (m.message_text)';
	SELECT broker_declare_queue('jobs', retry_delay => '0', activation_procedure => 'handle', activation_status => false);
	SELECT broker_declare_queue('clock');

	CREATE FUNCTION lease(owner text, length interval DEFAULT '1 hour', wait interval DEFAULT '0') RETURNS text
	LANGUAGE plpgsql AS $$
	DECLARE
		job broker.lease;
	BEGIN
		SELECT * INTO job FROM broker_lease('jobs', 1, length, wait);
		INSERT INTO lease SELECT owner, job.token WHERE FOUND;
		RETURN coalesce(job.message_text, 'nothing');
	END $$;
	CREATE FUNCTION token(text) RETURNS text RETURN (SELECT token FROM lease WHERE owner = $1);
	CREATE FUNCTION first() RETURNS bigint RETURN (SELECT min(queuing_order) FROM broker.jobs WHERE queue = 'jobs');

	CREATE PROCEDURE await_waiter() LANGUAGE plpgsql AS $$
	BEGIN
		WHILE NOT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database()
						  AND backend_type = 'client backend' AND wait_event_type = 'Extension') LOOP
			PERFORM pg_sleep(0.005), pg_stat_clear_snapshot();
		END LOOP;
	END $$;
}

teardown
{
	DROP FUNCTION lease, token, first;
	SELECT broker_drop_queue('jobs'), broker_drop_queue('clock');
	DROP PROCEDURE handle, await_waiter;
	DROP TABLE lease, handled;
}

session one
step enqueue { SELECT FROM broker_enqueue_batch('jobs', ARRAY['j1', 'j2'], key => 'k'); }
step enqueue_keyless { SELECT FROM broker_enqueue_batch('jobs', ARRAY['j1', 'j2']); }
step limit_leases { SELECT broker_alter_queue('jobs', max_leases => 1); }
step begin1 { BEGIN; }
step lease1 { SELECT lease('one'); }
step lease1_briefly { SELECT lease('one', '200 ms'); }
step ack1 { SELECT broker_ack(token('one')); }
step extend1 { SELECT broker_extend(token('one')); }
step receive1 { SELECT message_text FROM broker_receive('jobs'); }
step handle1 { SELECT broker_drain('jobs'); }
step commit1 { COMMIT; }
step rollback1 { ROLLBACK; }

# A rollback in the middle of the waiter's first look could come after it has passed the first job without a key.
step rollback1_when_awaited { CALL await_waiter(); ROLLBACK; }

session two
step begin2 { BEGIN; }
step enqueue2 { SELECT FROM broker_enqueue('jobs', 'early', key => 'k'); }
step lease2 { SELECT lease('two'); }
step await2 { SELECT lease('two', wait => '1 min'); }
step nack_for_one { SELECT broker_nack(token('one')); }
step cancel2 { SELECT broker_cancel('jobs', first()); }
step receive2 { SELECT message_text FROM broker_receive('jobs'); }
step receive_key2 { SELECT message_text FROM broker_receive('jobs', key => 'k'); }
step handle2 { SELECT broker_drain('jobs'); }
step commit2 { COMMIT; }
step rollback2 { ROLLBACK; }

# It returns once the housekeeper has been at work after a brief lease's end.
step wind_clock { SELECT FROM broker_enqueue('clock', delay => '250 ms'); }
step time_passes { SELECT count(*) FROM broker_receive('clock', wait => '1 min'); }
step jobs { SELECT message_text, state FROM broker.jobs WHERE queue = 'jobs' ORDER BY queuing_order; }

# A stale token changes nothing, and does not wait for the job's new worker.
permutation enqueue lease1_briefly begin2 await2 ack1 extend1 commit2 ack1 jobs

# An open acknowledgement keeps the job from going out again, and its key too.
permutation enqueue lease1_briefly begin1 ack1 wind_clock time_passes lease2 await2(*) commit1 jobs
permutation enqueue lease1_briefly begin1 ack1 wind_clock time_passes lease2 await2(*) rollback1 jobs

# An acknowledgement waits for the end of the lease that is under way.
permutation enqueue lease1 begin2 nack_for_one ack1 commit2 jobs
permutation enqueue lease1 begin2 nack_for_one ack1 rollback2 jobs

# A cancel waits for no consumer, and a consumer for no cancel.
permutation enqueue begin1 receive1 jobs cancel2 rollback1 cancel2 jobs
permutation enqueue begin1 lease1 cancel2 commit1 cancel2 extend1
permutation enqueue lease1 begin1 ack1 cancel2 commit1 jobs
permutation enqueue begin2 cancel2 receive1 commit2 receive1
permutation enqueue begin2 cancel2 receive1 rollback2 receive1

# It does wait for an extension, and so is not lost.
permutation enqueue lease1 begin1 extend1 cancel2 commit1 extend1

# A lease holds its key against handlers and receives, and they hold it against a lease.
permutation enqueue begin1 lease1 handle2 commit1 handle2 receive2 ack1 handle2
permutation enqueue begin1 handle1 lease2 await2(*) rollback1

# A receive that names a leased key does not get in its worker's way.
permutation enqueue lease1 begin2 receive_key2 extend1 commit2

# A job whose sender commits late does not pass a leased one.
permutation begin2 enqueue2 enqueue lease1 commit2 lease2 receive2 ack1 lease2

# max_leases counts what has not committed, and a waiter goes on when there is room.
permutation limit_leases enqueue_keyless begin1 lease1 lease2 await2(*) rollback1_when_awaited
permutation limit_leases enqueue_keyless lease1 begin1 ack1 lease2 await2(*) commit1
