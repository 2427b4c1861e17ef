/*
 * wait.c
 *	  Receives for a user, waiting for a message if asked to.
 *
 * A waiter holds no lock that it did not hold before the call, so it blocks
 * neither DDL nor its own group.  It starts afresh each time it wakes, and so
 * fails as soon as its queue is dropped or turned off.
 */
#include "postgres.h"

#include "access/xact.h"
#include "base/client.h"
#include "storage/ipc.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "queue/access.h"
#include "queue/hooks.h"
#include "queue/receive.h"
#include "shmem/wakeup.h"
#include "shmem/workers.h"

/*
 * An activated reader whose process slot is needed elsewhere gives it up when
 * it comes back for its next message.  It is first told that there is none, so
 * that its loop can end.  If it asks again, or would not expect that answer, it
 * leaves from here, provided that it has nothing to lose.
 */
static bool
should_yield(const Queue *queue, bool expects_message)
{
	if (!workers_is_reader_of(queue->shared) || !MyWorker->asked_to_yield)
		return false;
	if ((MyWorker->told_to_yield || expects_message) &&
		!TransactionIdIsValid(GetTopTransactionIdIfAny()))
		proc_exit(0);
	MyWorker->told_to_yield = !expects_message;
	return MyWorker->told_to_yield;
}

static void
sleep_until(const SharedQueue *queue, bool filtered, TimestampTz deadline,
			TimestampTz retry_time)
{
	bool may_yield =
		workers_is_reader_of(queue) && !filtered &&
		(deadline != NEVER || !TransactionIdIsValid(GetTopTransactionIdIfAny()));

	if (may_yield)
		workers_become_dispensable(WORKER_WAITING);
	wakeup_sleep(Min(deadline, retry_time));
}

static void
stop_waiting(void)
{
	wakeup_unlisten();
	if (MyWorker != NULL)
		MyWorker->activity = WORKER_BUSY;
}

/* Returns false if the caller should give up without having looked. */
static bool
attempt(Receiver *receiver, Oid relation, int64 wait)
{
	receiver->queue = queue_open(relation, GetUserId(), ACL_DELETE, RowExclusiveLock);
	if (!receiver_is_filtered(receiver) &&
		should_yield(receiver->queue, wait == WAIT_FOREVER))
		return false;
	receive_now(receiver);
	return true;
}

/* The same, but if it finds nothing it gives back the locks that it took. */
static bool
attempt_without_trace(Receiver *receiver, Oid relation, int64 wait, bool fresh_snapshot)
{
	ResourceOwner parent = CurrentResourceOwner;
	ResourceOwner owner = ResourceOwnerCreate(parent, "broker receive");
	bool		  looked;

	if (fresh_snapshot)
		PushActiveSnapshot(GetTransactionSnapshot());
	receiver->snapshot = GetActiveSnapshot();
	CurrentResourceOwner = owner;
	looked = attempt(receiver, relation, wait);
	CurrentResourceOwner = parent;
	if (fresh_snapshot)
		PopActiveSnapshot();

	ResourceOwnerRelease(owner, RESOURCE_RELEASE_BEFORE_LOCKS, receiver->found, false);
	ResourceOwnerRelease(owner, RESOURCE_RELEASE_LOCKS, receiver->found, false);
	ResourceOwnerRelease(owner, RESOURCE_RELEASE_AFTER_LOCKS, receiver->found, false);
	ResourceOwnerDelete(owner);
	tables_forget_locks();
	return looked;
}

static void
warn_of_own_request(const Receiver *receiver)
{
	if (dialog_hooks->awaits_own_request(receiver->queue, receiver->handle))
		ereport(WARNING,
				(errmsg("waiting for a reply to a message that has not been committed"),
				 errdetail(
					 "The far side cannot see this transaction's messages until it commits."),
				 errhint("Commit after sending, and then wait.")));
}

static void
wait_loop(Receiver *receiver, Oid relation, int64 wait, MemoryContext scratch)
{
	TimestampTz deadline = wait == WAIT_FOREVER ? NEVER : GetCurrentTimestamp() + wait;
	bool		filtered = receiver_is_filtered(receiver);
	GroupSet	heard = 0;

	while (attempt_without_trace(receiver, relation, wait, heard != 0) &&
		   !receiver->found)
	{
		GroupSet groups = filtered ? group_set(&receiver->last_group) : ALL_GROUPS;

		if (receiver->passed_unseen && IsolationUsesXactSnapshot())
			ereport(ERROR,
					(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					 errmsg(
						 "could not receive a message sent after this transaction's snapshot"),
					 errhint(
						 "Try the transaction again, or call broker_wait() before it.")));
		if (heard == 0)
			warn_of_own_request(receiver);
		if (heard != 0 && GetCurrentTimestamp() >= deadline)
			break;

		if (heard != groups)
			wakeup_listen(receiver->queue->shared,
						  filtered ? WAITER_FILTERED : WAITER_TAKER, heard = groups);
		else if (TransactionIdIsValid(receiver->holder) && deadline == NEVER)
			XactLockTableWait(receiver->holder, NULL, NULL,
							  XLTW_None); /* detects deadlock */
		else if (!receiver->passed_locked ||
				 !wakeup_expect_release(receiver->queue->shared))
			sleep_until(receiver->queue->shared, filtered, deadline,
						receiver->retry_time);

		leave_if_client_is_gone();
		MemoryContextReset(scratch);
		definitions_begin();
	}
}

void
receive_waiting(Receiver *receiver, Oid relation, int64 wait)
{
	if (receiver->mode == RECEIVE_MESSAGES)
		statistics_add(COUNTER_RECEIVES, 1);
	if (wait == 0 || receiver->top == 0)
	{
		receiver->snapshot = GetActiveSnapshot();
		receiver->may_block = true;
		(void) attempt(receiver, relation, 0);
	}
	else
	{
		MemoryContext caller = CurrentMemoryContext;
		MemoryContext scratch =
			AllocSetContextCreate(caller, "broker wait", ALLOCSET_DEFAULT_SIZES);

		MemoryContextSwitchTo(scratch);
		PG_TRY();
		{
			wait_loop(receiver, relation, wait, scratch);
			wakeup_answered();
		}
		PG_FINALLY();
		{
			stop_waiting();
		}
		PG_END_TRY();
		MemoryContextSwitchTo(caller);
		MemoryContextDelete(scratch);
	}
	if (receiver->found && !receiver_is_filtered(receiver))
		receive_share_work(receiver);
}

static void
look_until_work(Oid relation, int64 wait, void (*end_transaction)(void))
{
	TimestampTz	 deadline = wait == WAIT_FOREVER ? NEVER : GetCurrentTimestamp() + wait;
	SharedQueue *shared = NULL;

	for (;;)
	{
		MemoryContext caller = MemoryContextSwitchTo(CurTransactionContext);
		const Queue	 *queue;
		bool		  done;

		definitions_begin();
		queue = queue_open(relation, GetUserId(), ACL_DELETE, AccessShareLock);
		queue_check_on(queue);

		/* The caller may never receive, so it must not keep a reader from starting. */
		if (shared == NULL)
			wakeup_listen(shared = queue->shared,
						  queue->activation && !workers_is_reader_of(queue->shared) ?
							  WAITER_FILTERED :
							  WAITER_TAKER,
						  ALL_GROUPS);
		done = should_yield(queue, wait == WAIT_FOREVER) || queue_has_work(queue, false);
		MemoryContextSwitchTo(caller);
		if (done || GetCurrentTimestamp() >= deadline)
			return;
		end_transaction();
		sleep_until(shared, false, deadline, NEVER);
		leave_if_client_is_gone();
	}
}

/* Waits until the queue may have work, holding no snapshot and no lock. */
void
wait_for_work(Oid relation, int64 wait, void (*end_transaction)(void))
{
	PG_TRY();
	{
		look_until_work(relation, wait, end_transaction);
		wakeup_answered();
	}
	PG_FINALLY();
	{
		stop_waiting();
	}
	PG_END_TRY();
}
