/*
 * outcome.c
 *	  Signals that wait for the end of the transaction.
 *
 * A signal too many costs somebody a look at an empty queue, and one too few
 * leaves work lying.  So nothing here is forgotten when a subtransaction rolls
 * back.  All that can fail is done beforehand; the callbacks only signal.
 */
#include "postgres.h"

#include "access/xact.h"
#include "lib/ilist.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "shmem/arrays.h"
#include "shmem/outcome.h"
#include "shmem/prepared.h"
#include "shmem/workers.h"

/* What this transaction has done to one queue. */
typedef struct Touch
{
	dlist_node		 node;
	SubTransactionId subid;		/* the newest to have touched it */
	SharedQueue		*queue;		/* NULL while it is untouched */
	GroupSet		 groups;	/* that it gave messages */
	int				 ungrouped; /* messages that it gave and that have no group */
	bool			 removed;	/* a rollback would put messages back */
	bool			 wake_all;
	bool			 redefined;
	TimestampTz		 due;	   /* of the first delayed message that it gave */
	TimestampTz		 restored; /* and of the first that a rollback would put back */
} Touch;

/* The queues that have been touched, the latest last. */
static dlist_head touches = DLIST_STATIC_INIT(touches);

/* By the queue's number.  Each is made at its first use, and kept. */
static Touch **touch_of;
static int	   touch_of_length;

static int ntouches;

static SharedDatabase *my_database;

static bool		   pending;
static TimestampTz earliest_due = NEVER;
static TimestampTz earliest_restored = NEVER;
static bool		   review;
static bool		   any_redefined;
static bool		   foreign_write;
static bool		   was_awake; /* before the foreign write */
static bool		   committed;

/* What the launcher will know of this transaction once it is prepared. */
static Prepared *preparing;
static int		 preparing_room;

static TransmitRequests to_transmit;

/* The newest subtransaction to have removed a row. */
static SubTransactionId last_remover;

/* And the newest to have done that or locked a group. */
static SubTransactionId last_holder;

/* Entries that the rollback of a subtransaction would bring back to life. */
typedef struct Removal
{
	SubTransactionId subid;
	TrackKey		 track;
	int64			 first;
	int64			 last;
} Removal;

static Removal removals[64];
static int	   nremovals;

/* The newest subtransaction to have removed a row that is not listed there. */
static SubTransactionId last_unlisted;

void
outcome_set_database(SharedDatabase *database)
{
	wakeup_attach();
	holders_attach();
	(void) hint_undo_count(InvalidTransactionId);
	my_database = database;
}

static Touch *
touch(SharedQueue *queue)
{
	Touch *entry;

	if (unlikely(queue->number >= touch_of_length))
		touch_of =
			lengthen_array(touch_of, &touch_of_length, sizeof(Touch *), queue->number);
	if (unlikely(touch_of[queue->number] == NULL))
		touch_of[queue->number] = MemoryContextAllocZero(TopMemoryContext, sizeof(Touch));

	entry = touch_of[queue->number];
	if (entry->queue == NULL)
	{
		*entry = (Touch){.queue = queue, .due = NEVER, .restored = NEVER};
		ntouches++;
	}
	else
		dlist_delete(&entry->node);
	dlist_push_tail(&touches, &entry->node);
	entry->subid = Max(entry->subid, GetCurrentSubTransactionId());
	pending = true;
	return entry;
}

/* Messages were added for a group, or for no group if the set is empty. */
void
outcome_arrival(SharedQueue *queue, GroupSet group, int count)
{
	Touch *entry = touch(queue);

	entry->groups |= group;
	if (group == 0)
		entry->ungrouped = Min(entry->ungrouped + count, BROKER_MAX_READERS);
}

/* A group of the queue was locked. */
void
outcome_lock(SharedQueue *queue)
{
	(void) touch(queue);
	last_holder = Max(last_holder, GetCurrentSubTransactionId());
}

static bool
list_removal(SubTransactionId subid, const TrackKey *track, int64 position)
{
	for (int i = nremovals - 1; i >= 0 && removals[i].subid == subid; i--)
	{
		Removal *removal = &removals[i];

		if (removal->track.id == track->id && removal->track.is_line == track->is_line &&
			removal->track.queue == track->queue)
		{
			removal->first = Min(removal->first, position);
			removal->last = Max(removal->last, position);
			return true;
		}
	}
	if (nremovals == lengthof(removals))
		return false;
	removals[nremovals++] = (Removal){subid, *track, position, position};
	return true;
}

/* A message of the queue or, given NULL, a task is about to be deleted. */
void
outcome_return(SharedQueue *queue)
{
	SubTransactionId subid = GetCurrentSubTransactionId();

	if (queue != NULL)
		touch(queue)->removed = true;
	pending = true;
	last_remover = Max(last_remover, subid);
	last_holder = Max(last_holder, subid);
}

/* The same for one that is in a track.  The track is NULL if the caller does not know it. */
void
outcome_removal(SharedQueue *queue, const TrackKey *track, int64 position)
{
	SubTransactionId subid = GetCurrentSubTransactionId();

	outcome_return(queue);
	if (subid != TopSubTransactionId &&
		(track == NULL || !list_removal(subid, track, position)))
		last_unlisted = Max(last_unlisted, subid);
}

/* Every waiter must look again: the queue or its services have changed. */
void
outcome_wake_all(SharedQueue *queue)
{
	touch(queue)->wake_all = true;
}

/* A message that falls due then was added to the queue. */
void
outcome_delayed(SharedQueue *queue, TimestampTz due)
{
	Touch *entry = touch(queue);

	entry->due = Min(entry->due, due);
	outcome_due(due);
}

/* One is about to be removed from it. */
void
outcome_delayed_on_rollback(SharedQueue *queue, TimestampTz due)
{
	Touch *entry = touch(queue);

	entry->restored = Min(entry->restored, due);
	outcome_due_on_rollback(due);
}

/* Something that falls due then was added. */
void
outcome_due(TimestampTz due)
{
	pending = true;
	earliest_due = Min(earliest_due, due);
}

/* Something that falls due then is about to be removed. */
void
outcome_due_on_rollback(TimestampTz due)
{
	pending = true;
	earliest_restored = Min(earliest_restored, due);
}

/* An endpoint was given a message for another database. */
void
outcome_transmit(int64 endpoint)
{
	pending = true;
	transmit_requests_add(&to_transmit, endpoint);
}

/* The housekeeper must read the definitions again. */
void
outcome_review(void)
{
	outcome_due(0);
	review = true;
}

/* The same for one queue, which has been created, altered or dropped. */
void
outcome_review_queue(SharedQueue *queue)
{
	touch(queue)->redefined = any_redefined = true;
	outcome_due(0);
}

static void
put_to_sleep(void)
{
	registry_forget_hints(my_database);
	SpinLockAcquire(&my_database->mutex);
	was_awake |= my_database->awake;
	my_database->awake = false;
	my_database->restoring = true;
	SpinLockRelease(&my_database->mutex);
}

/*
 * Rows are being written by SQL, as in a restore, and nobody announces them.
 * The database forgets its hints and sleeps until its next broker call.
 */
void
outcome_foreign_write(void)
{
	pending = foreign_write = true;
	put_to_sleep();
}

static void
signal_commit(void)
{
	dlist_iter iter;

	dlist_foreach(iter, &touches)
	{
		Touch *entry = dlist_container(Touch, node, iter.cur);
		int	   takers = pg_popcount64(entry->groups) + entry->ungrouped;

		if (entry->wake_all)
			wakeup_signal(entry->queue, entry->queue->takers, ALL_GROUPS);
		if (takers > 0)
			wakeup_signal(entry->queue, takers, entry->groups);
		wakeup_released(entry->queue);
		agenda_note(entry->queue, NEED_UPKEEP, entry->due);
		if (entry->redefined)
			agenda_note(entry->queue, NEED_REVIEW, 0);
	}
	if (review || any_redefined)
		pg_atomic_fetch_add_u32(&my_database->definitions_version, 1);
	if (to_transmit.count > 0)
		workers_request_transmission(my_database, &to_transmit);
	if (earliest_due != NEVER)
		workers_call_housekeeper(my_database, earliest_due, review);
}

/* For the queues that a subtransaction and its children have touched, which come last. */
static void
signal_rollback(SubTransactionId subid, bool rows_return)
{
	dlist_iter iter;

	dlist_reverse_foreach(iter, &touches)
	{
		Touch *entry = dlist_container(Touch, node, iter.cur);

		if (entry->subid < subid)
			break;
		if (rows_return && entry->removed)
			wakeup_signal(entry->queue, 1, ALL_GROUPS);
		if (rows_return)
			agenda_note(entry->queue, NEED_UPKEEP, entry->restored);
		wakeup_released(entry->queue);
	}
	if (rows_return && earliest_restored != NEVER)
		workers_call_housekeeper(my_database, earliest_restored, false);
}

/* Another callback may have touched more queues since room was made for them. */
static void
describe_prepared(void)
{
	dlist_iter iter;

	if (preparing == NULL || ntouches > preparing_room)
		return;
	dlist_foreach(iter, &touches)
		preparing->queues[preparing->nqueues++] =
			dlist_container(Touch, node, iter.cur)->queue->self;
	preparing->transmit = to_transmit.count > 0;
	preparing->review = review || any_redefined || foreign_write;
}

static void
forget_transaction(void)
{
	pending = review = any_redefined = foreign_write = was_awake = committed = false;
	while (!dlist_is_empty(&touches))
		dlist_container(Touch, node, dlist_pop_head_node(&touches))->queue = NULL;
	preparing = NULL;
	ntouches = nremovals = 0;
	to_transmit.from = to_transmit.count = 0;
	earliest_due = earliest_restored = NEVER;
	last_remover = last_holder = last_unlisted = InvalidSubTransactionId;
}

static void
at_transaction_end(XactEvent event, void *arg)
{
	if (!pending)
		return;

	switch (event)
	{
		case XACT_EVENT_COMMIT:
			committed = true;
			break;
		case XACT_EVENT_ABORT:
			signal_rollback(InvalidSubTransactionId,
							last_remover != InvalidSubTransactionId);
			break;
		case XACT_EVENT_PRE_PREPARE:
			preparing = prepared_watch(my_database, GetTopTransactionId(), ntouches);
			preparing_room = ntouches;
			return;
		case XACT_EVENT_PREPARE:
			describe_prepared();
			break;
		default:
			return;
	}
	if (foreign_write)
		put_to_sleep();
	if (event == XACT_EVENT_ABORT && was_awake)
		workers_resume_database(my_database);
	if (!committed)
		forget_transaction();
}

/*
 * The commit callback runs before invalidations are sent and locks released.
 * Whoever it woke could still act on the old definitions, so signal from here.
 */
static void
after_commit(ResourceReleasePhase phase, bool is_commit, bool is_top_level, void *arg)
{
	if (!committed || phase != RESOURCE_RELEASE_AFTER_LOCKS)
		return;
	signal_commit();
	forget_transaction();
}

static void
at_subtransaction_end(SubXactEvent event, SubTransactionId subid, SubTransactionId parent,
					  void *arg)
{
	bool rows_return = last_remover >= subid;

	if (event == SUBXACT_EVENT_COMMIT_SUB && parent == TopSubTransactionId)
		nremovals = 0;
	if (!pending || event != SUBXACT_EVENT_ABORT_SUB)
		return;

	/* Announcing what has come back spares the spans of all the other deletes. */
	for (; nremovals > 0 && removals[nremovals - 1].subid >= subid; nremovals--)
	{
		Removal *removal = &removals[nremovals - 1];

		removal->track.epoch = pg_atomic_read_u32(&my_database->epoch);
		hint_announce(&removal->track, removal->first, removal->last);
	}
	if (last_unlisted >= subid)
	{
		hint_count_undo(GetTopTransactionIdIfAny());
		last_unlisted = parent;
	}
	if (last_holder >= subid)
	{
		holders_count_undo();
		last_holder = parent;
	}
	if (rows_return)
		last_remover = parent;
	signal_rollback(subid, rows_return);
}

void
outcome_init(void)
{
	RegisterXactCallback(at_transaction_end, NULL);
	RegisterSubXactCallback(at_subtransaction_end, NULL);
	RegisterResourceReleaseCallback(after_commit, NULL);
}
