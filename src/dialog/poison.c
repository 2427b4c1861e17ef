/*
 * poison.c
 *	  Counts the failures of each message, and decides what follows.
 *
 * A failure is reported twice, and counted once.  The transaction that rolls
 * back reports it, with its error text.  But the next reader may get the
 * message first, and neither a crash nor ROLLBACK PREPARED runs any code of
 * ours, so that reader also takes an aborted xid on the row as a report.
 *
 * When a batch fails, nobody knows which message was to blame.  Each is counted
 * and from then on handed out alone; only a failure alone has consequences.
 * They take effect at once, through shared memory, and settle.c makes them
 * durable.
 *
 * Separate receives cannot be kept out of one transaction.  When several are
 * undone together, each is counted, but a consequence falls only on the last
 * that has earned it: a loop ends at the message that it cannot handle.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "mb/pg_wchar.h"
#include "storage/procarray.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "dialog/access.h"
#include "dialog/poison.h"
#include "shmem/outcome.h"
#include "shmem/workers.h"
#include "store/endpoints.h"

#define MAX_RETRY_DELAY USECS_PER_HOUR

/* A receive that this transaction has made. */
typedef struct Receipt
{
	SubTransactionId subid;
	TransactionId	 xid;
	bool			 has_limit; /* failing brings the message nearer to a verdict */
	bool			 alone;
	bool			 is_excused;

	/* The rest is set only for a message received alone. */
	bool		 is_counted;
	FailureKey	 key;
	SharedQueue *queue;
	uint32		 generation;
	int16		 lane;
	int32		 attempt;
	Fate		 fate;
	int64		 queuing_order;
	pg_uuid_t	 handle;
} Receipt;

/* The newest receipts.  Older ones are left to the next reader to report. */
static Receipt receipts[256];
static int	   nreceipts;

static SharedDatabase	 *database;
static char				  last_error[ERROR_TEXT_BYTES];
static uint64			  progress;
static emit_log_hook_type next_log_hook;

static FailureKey
key_of(const Message *message)
{
	return (FailureKey){MyDatabaseId, tables_installation(), message->place};
}

static Fate
fate_after(const Queue *queue, int32 failures, bool in_dialog)
{
	if (failures >= queue->max_attempts && queue->on_poison != POISON_IGNORE)
	{
		if (queue->on_poison == POISON_DISABLE)
			return FATE_STOP;
		return queue->on_poison == POISON_END_WITH_ERROR && in_dialog ? FATE_END :
																		FATE_PARK;
	}
	return queue->retry_delay > 0 ? FATE_DELAY : FATE_RETRY;
}

Fate
poison_fate(const Queue *queue, const Failure *failure, bool in_dialog)
{
	if (!failure->alone || failure->generation != queue->generation)
		return FATE_RETRY;
	return fate_after(queue, failure->count, in_dialog);
}

TimestampTz
poison_retry_time(const Queue *queue, const Failure *failure)
{
	int64 delay = queue->retry_delay;

	for (int i = 1; i < failure->count && delay < MAX_RETRY_DELAY; i++)
		delay *= 2;
	return failure->time + Min(delay, MAX_RETRY_DELAY);
}

static const char *
or_rollback(const char *error)
{
	return error[0] != '\0' ? error : "the receive was rolled back";
}

const char *
poison_error_text(const Failure *failure)
{
	return or_rollback(failure->error);
}

/* Stores a failure and sets its consequences going.  This cannot fail. */
static void
record(Failure *failure, Fate fate, SharedQueue *queue, int64 queuing_order,
	   const pg_uuid_t *handle)
{
	failure->unsettled = fate != FATE_RETRY && fate != FATE_STOP;
	failure_write(failure);
	if (fate == FATE_STOP)
	{
		LWLockAcquire(&queue->lock, LW_EXCLUSIVE);
		if (pg_atomic_read_u32(&queue->stopped) != failure->generation ||
			queue->culprit.queuing_order == queuing_order)
		{
			queue->culprit = (Culprit){queuing_order, *handle, failure->count};
			strlcpy(queue->culprit.error, failure->error, ERROR_TEXT_BYTES);
			pg_atomic_write_u32(&queue->stopped, failure->generation);
		}
		LWLockRelease(&queue->lock);
		wakeup_signal(queue, queue->takers, ALL_GROUPS);
	}
	if (fate != FATE_RETRY)
		workers_call_housekeeper(database, 0, false);
}

/* A vacuum may have wiped the last receive from the row, but not from the table. */
static inline bool
may_have_failed(const Message *message)
{
	FailureKey key = key_of(message);

	return TransactionIdIsValid(message->undone) || failure_may_exist(&key);
}

/* Reads a message's history, and returns true if its row shows one more failure. */
static bool
read_history(const Queue *queue, const Message *message, Failure *failure,
			 bool *is_counted)
{
	FailureKey	  key = key_of(message);
	TransactionId xid = message->undone;

	*is_counted = failure_read(&key, failure);
	if (!*is_counted)
		*failure = (Failure){.key = key, .count = message->attempts};
	else if (failure->generation != queue->generation)
		*failure = (Failure){.key = key, .xid = failure->xid};
	failure->queue = queue->base.id;
	failure->generation = queue->generation;
	failure->lane = message->lane;

	if (!TransactionIdIsNormal(xid) || xid == failure->xid ||
		TransactionIdIsInProgress(xid) || TransactionIdDidCommit(xid) ||
		failure_is_excused(xid))
		return false;
	failure->alone = *is_counted || message->attempts > 0;
	failure->count++;
	failure->xid = xid;
	failure->time = GetCurrentTimestamp();
	failure->error[0] = '\0';
	return true;
}

/* Decides whether a ready message may be handed out, which is FATE_RETRY. */
Fate
poison_examine(const Queue *queue, const Message *message, Attempt *attempt)
{
	Failure	 failure;
	Endpoint endpoint = {0};
	bool	 is_new;
	Fate	 fate;

	*attempt = (Attempt){.number = message->attempts + 1, .alone = message->attempts > 0};
	if (likely(!may_have_failed(message)))
		return FATE_RETRY;

	is_new = read_history(queue, message, &failure, &attempt->is_counted);
	fate = poison_fate(queue, &failure, line_is_dialog(message->line));
	if (fate == FATE_DELAY)
	{
		attempt->not_before = poison_retry_time(queue, &failure);
		if (attempt->not_before <= GetCurrentTimestamp())
			fate = FATE_RETRY;
	}

	/* An ALTER can give an old count new consequences. */
	if (is_new || (fate != FATE_RETRY && !failure.unsettled))
	{
		if (fate == FATE_STOP && line_is_dialog(message->line))
			(void) endpoint_read(message->line, NULL, &endpoint);
		database = tables_database();
		record(&failure, fate, queue->shared, message->queuing_order, &endpoint.handle);
		attempt->is_counted = true;
	}
	attempt->number = failure.count + 1;
	attempt->alone |= attempt->is_counted;
	return fate;
}

/* The attempt that a message is shown with, by somebody who only looks. */
int32
poison_next_attempt(const Queue *queue, const Message *message)
{
	Failure failure;
	bool	is_counted;

	if (!lane_is_ready(message->lane) || RecoveryInProgress() ||
		!may_have_failed(message))
		return message->attempts + 1;
	(void) read_history(queue, message, &failure, &is_counted);
	return failure.count + 1;
}

static Failure
failure_of(const Receipt *receipt, int32 count)
{
	return (Failure){.key = receipt->key,
					 .queue = receipt->queue->id,
					 .generation = receipt->generation,
					 .lane = receipt->lane,
					 .count = count,
					 .time = GetCurrentTimestamp()};
}

/* Without their entries, the next reader takes these messages for a failed batch. */
static void
drop_older_receipts(void)
{
	nreceipts /= 2;
	for (int i = 0; i < nreceipts; i++)
	{
		if (receipts[i].is_counted)
			failure_forget(&receipts[i].key);
	}
	memmove(receipts, &receipts[nreceipts], nreceipts * sizeof(Receipt));
}

/* Notes a receive that began with this message. */
void
poison_note_receive(const Queue *queue, const Message *first, const pg_uuid_t *handle,
					const Attempt *attempt, bool alone)
{
	Receipt *receipt;

	if (nreceipts == lengthof(receipts))
		drop_older_receipts();
	database = tables_database();
	last_error[0] = '\0';
	receipt = &receipts[nreceipts];
	*receipt =
		(Receipt){.subid = GetCurrentSubTransactionId(),
				  .xid = GetCurrentTransactionId(),
				  .has_limit =
					  queue->on_poison != POISON_IGNORE || queue->retry_delay > 0,
				  .alone = alone,
				  .is_counted = attempt->is_counted,
				  .key = key_of(first),
				  .queue = queue->shared,
				  .generation = queue->generation,
				  .lane = first->lane,
				  .attempt = attempt->number,
				  .fate = fate_after(queue, attempt->number, line_is_dialog(first->line)),
				  .queuing_order = first->queuing_order,
				  .handle = *handle};
	nreceipts++;

	/* An entry tells the next reader that the message was alone. */
	if (alone && !attempt->is_counted && receipt->fate != FATE_RETRY)
	{
		Failure failure = failure_of(receipt, attempt->number - 1);

		failure_write(&failure);
		receipt->is_counted = true;
	}
}

/* Does a later receipt, before end, bring the same fate on a message of its queue? */
static bool
is_spared(const Receipt *receipt, const Receipt *end)
{
	for (const Receipt *later = receipt + 1; receipt->fate != FATE_RETRY && later < end;
		 later++)
	{
		if (later->alone && !later->is_excused && later->queue == receipt->queue &&
			later->fate == receipt->fate)
			return true;
	}
	return false;
}

/* Reports the receives of a subtransaction and its children as failed. */
static void
undo_receipts(SubTransactionId subid)
{
	const Receipt *end = &receipts[nreceipts];

	while (nreceipts > 0 && receipts[nreceipts - 1].subid >= subid)
	{
		const Receipt *receipt = &receipts[--nreceipts];
		Failure		   failure;

		statistics_rolled_back(receipt->queue);
		if (receipt->is_excused)
			continue;
		progress += receipt->has_limit;
		if (!receipt->alone)
			continue;
		failure = failure_of(receipt, receipt->attempt);
		failure.alone = !is_spared(receipt, end);
		failure.xid = receipt->xid;
		strlcpy(failure.error, last_error, ERROR_TEXT_BYTES);
		record(&failure, failure.alone ? receipt->fate : FATE_RETRY, receipt->queue,
			   receipt->queuing_order, &receipt->handle);
	}
}

static void
at_transaction_end(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_ABORT)
		undo_receipts(InvalidSubTransactionId);
	if (event == XACT_EVENT_COMMIT)
	{
		progress += nreceipts;
		for (int i = 0; i < nreceipts; i++)
		{
			if (receipts[i].is_counted)
				failure_forget(&receipts[i].key);
		}
	}
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_PREPARE)
		nreceipts = 0;
}

static void
at_subtransaction_end(SubXactEvent event, SubTransactionId subid, SubTransactionId parent,
					  void *arg)
{
	if (event == SUBXACT_EVENT_ABORT_SUB)
		undo_receipts(subid);
}

/*
 * Takes note of an error before it rolls anything back.  It may yet be caught,
 * so the latest error decides whether the receives are excused.
 */
void
poison_note_error(const ErrorData *error, bool excused)
{
	const char *message = error->message ? error->message : "";

	strlcpy(last_error, message,
			pg_mbcliplen(message, (int) strlen(message), ERROR_TEXT_BYTES - 1) + 1);
	(void) make_storable(last_error);
	for (int i = 0; i < nreceipts; i++)
	{
		Receipt *receipt = &receipts[i];

		if (receipt->is_excused == excused)
			continue;
		receipt->is_excused = excused;
		if (!excused)
			failure_withdraw_excuse(receipt->xid);
		else if (!failure_is_excused(receipt->xid))
			failure_excuse(receipt->xid);
	}
}

static void
at_log_message(ErrorData *error)
{
	/* A worker has noted it already, and may have excused it. */
	if (error->elevel >= ERROR && nreceipts > 0 && MyWorker == NULL)
		poison_note_error(error, false);
	if (next_log_hook != NULL)
		next_log_hook(error);
}

void
poison_init(void)
{
	RegisterXactCallback(at_transaction_end, NULL);
	RegisterSubXactCallback(at_subtransaction_end, NULL);
	next_log_hook = emit_log_hook;
	emit_log_hook = at_log_message;
}

/* Rises whenever this process consumes a message, or brings one nearer to a verdict. */
uint64
poison_progress(void)
{
	return progress;
}

/* NULL unless a message stopped the queue; *culprit is then its queuing order. */
const char *
queue_disabled_reason(const Queue *queue, int64 *culprit)
{
	Culprit copy;

	*culprit = queue->poison_message;
	if (!queue->enabled || queue_is_on(queue))
		return queue->disabled_reason;

	LWLockAcquire(&queue->shared->lock, LW_SHARED);
	copy = queue->shared->culprit;
	LWLockRelease(&queue->shared->lock);
	*culprit = copy.queuing_order;
	return psprintf("poison message with queuing_order %lld%s failed %d time%s: %s",
					(long long) copy.queuing_order,
					uuid_is_nil(&copy.handle) ?
						"" :
						psprintf(" on conversation %s", uuid_string(&copy.handle)),
					copy.failures, copy.failures == 1 ? "" : "s",
					or_rollback(copy.error));
}

/* Changes a copy of a queue's definition.  Switching it on starts all counts again. */
void
queue_switch(Queue *queue, bool on)
{
	if (on)
	{
		queue->generation = queue_new_generation();
		queue->disabled_reason = NULL;
	}
	else
		queue->disabled_reason =
			unconstify(char *, queue_disabled_reason(queue, &queue->poison_message));

	/* Dealing with a poison message must not undo the owner's decision. */
	queue->poison_message = 0;
	queue->enabled = on;
	outcome_wake_all(queue->shared);
}

void
queue_check_on(const Queue *queue)
{
	const char *reason;
	int64		culprit;

	if (likely(queue_is_on(queue)))
		return;
	reason = queue_disabled_reason(queue, &culprit);
	ereport(ERROR,
			(errcode(ERRCODE_BROKER_QUEUE_OFF),
			 errmsg("cannot receive from disabled queue \"%s\"", queue->base.name),
			 reason ? errdetail("SQL Server error 9617.  The %s", reason) :
					  errdetail_number(9617),
			 reason ?
				 errhint(
					 "Deal with the message, then call broker_retry() or broker_discard().") :
				 errhint("Enable it with broker_alter_queue(queue, status => true).")));
}
