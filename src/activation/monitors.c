/*
 * monitors.c
 *	  Keeps shared memory's copy of the activation settings true.
 *
 * Senders and the launcher act on that copy.  Only the database's housekeeper
 * writes it, from committed definitions, and it looks for work afterwards, so a
 * message that arrived under the old settings is not missed.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "activation/activation.h"
#include "shmem/wakeup.h"

static bool
takes_events(const Queue *queue)
{
	ListCell *cell;

	foreach(cell, service_ids_of_queue(queue->base.id))
	{
		const Service *service = service_by_id(lfirst_int(cell));

		if (service != NULL && list_member_int(service->contracts, CONTRACT_POST_EVENT))
			return true;
	}
	return false;
}

static void
publish(const Queue *queue)
{
	SharedQueue *shared = queue->shared;
	bool		 activated = queue_is_activated(queue);
	bool		 for_events = activated && takes_events(queue);
	Oid			 role = activated ? role_oid(queue->execute_as) : InvalidOid;
	const char	*name = activated ? role_label(queue->execute_as) : "";

	LWLockAcquire(&shared->lock, LW_EXCLUSIVE);
	shared->monitored = queue->activation;
	shared->max_readers = activated ? queue->max_readers : 0;
	shared->relation = queue->relation;
	shared->takes_events = for_events;
	namestrcpy(&shared->role_name, name);

	/* A queue that has been altered deserves a fresh start. */
	if (shared->settings_time != queue->modified || shared->role != role || !activated)
	{
		shared->failures = 0;
		shared->not_before = 0;
		shared->delay = DELAY_NONE;
	}
	shared->settings_time = queue->modified;
	shared->role = role;
	LWLockRelease(&shared->lock);

	if (shared->waiters > 0)
		wakeup_signal(shared, 0, ALL_GROUPS);
	if ((activated || shared->takers > 0) &&
		queue_has_work(queue, queue_has_handler(queue)))
		wakeup_signal(shared, 1, 0);
}

void
monitors_review(SharedDatabase *database)
{
	ListCell *cell;

	foreach(cell, registry_queues(database))
	{
		SharedQueue *shared = lfirst(cell);

		if (shared->id != EVENT_QUEUE &&
			queue_id_of_uuid(&shared->uuid, true) != shared->id)
			registry_remove_queue(database, shared);
	}
	foreach(cell, definitions_all(KIND_QUEUE))
		publish(lfirst(cell));
	workers_wake_launcher();
}

/*
 * For a database without the extension.  The entries stay, as a transaction
 * that is creating it again may already be using some.
 */
void
monitors_forget(SharedDatabase *database)
{
	ListCell *cell;

	foreach(cell, registry_queues(database))
	{
		SharedQueue *shared = lfirst(cell);

		LWLockAcquire(&shared->lock, LW_EXCLUSIVE);
		shared->monitored = false;
		shared->max_readers = 0;
		LWLockRelease(&shared->lock);
	}
}
