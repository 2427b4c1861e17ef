/*
 * poison.c
 *	  Counts the failures of each message, and decides what follows.
 *
 * A failure is reported twice, and counted once.  The transaction that rolls
 * back reports it, with its error text (see receipts.c).  But the next reader may get the
 * message first, and neither a crash nor ROLLBACK PREPARED runs any code of
 * ours, so that reader also takes an aborted xid on the row as a report.
 *
 * When a batch fails, nobody knows which message was to blame.  Each is counted
 * and from then on handed out alone; only a failure alone has consequences.
 * They take effect at once, through shared memory, and settle.c makes them
 * durable.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "common/hashfn.h"
#include "storage/procarray.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "queue/poison.h"
#include "queue/status.h"
#include "shmem/workers.h"
#include "store/endpoints.h"

FailureKey
poison_key(const Message *message)
{
	return (FailureKey){MyDatabaseId, tables_installation(), message->place,
						message->queuing_order};
}

/* What follows when a message that was handed out alone has failed that often. */
Fate
poison_fate_after(const Queue *queue, int32 failures, bool in_dialog)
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

	/* No policy lets a message crash the server for ever, or stop its queue by doing so. */
	if (failure->crashed && failure->count >= queue->max_attempts &&
		queue->on_poison != POISON_END_WITH_ERROR)
		return FATE_PARK;
	return poison_fate_after(queue, failure->count, in_dialog);
}

/*
 * How long a message waits after that many failures.  Everybody who asks must get the same
 * answer, so the jitter comes from a hash.
 */
int64
poison_retry_delay(const Queue *queue, int64 queuing_order, int32 failures)
{
	int64  delay = queue->retry_delay;
	double chance =
		(double) murmurhash32((uint32) queuing_order * 31 + failures) / PG_UINT32_MAX;
	int64 spread;
	int64 longest;

	for (int i = 1; i < failures && delay > 0 && delay < queue->max_retry_delay; i++)
		delay *= 2;
	delay = Min(delay, queue->max_retry_delay);
	spread = (int64) ((double) delay * queue->retry_jitter);
	longest = Min(delay + spread, queue->max_retry_delay);
	return longest - (int64) (chance * (double) (longest - (delay - spread)));
}

TimestampTz
poison_retry_time(const Queue *queue, const Failure *failure)
{
	return failure->time +
		   poison_retry_delay(queue, failure->key.queuing_order, failure->count);
}

/* Stores a failure and sets its consequences going.  This cannot fail. */
void
poison_record(SharedDatabase *database, Failure *failure, Fate fate, SharedQueue *queue,
			  int64 queuing_order, const pg_uuid_t *handle)
{
	failure->unsettled = fate != FATE_RETRY && fate != FATE_STOP;
	failure_write(failure);
	if (fate == FATE_STOP)
		queue_stop(queue, failure, queuing_order, handle);
	if (fate != FATE_RETRY)
		workers_call_housekeeper(database, 0, false);
}

/* A vacuum may have wiped the last receive from the row, but not from the table. */
static inline bool
may_have_failed(const Message *message)
{
	FailureKey key = poison_key(message);

	return TransactionIdIsValid(message->undone) || failure_may_exist(&key);
}

/* Reads a message's history, and returns true if its row shows one more failure. */
static bool
read_history(const Queue *queue, const Message *message, Failure *failure,
			 bool *is_counted)
{
	FailureKey	  key = poison_key(message);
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
	failure->crashed = false;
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

	*attempt = (Attempt){.number = message->attempts + 1,
						 .alone = message->attempts > 0 ||
								  (uint64) message->place <=
									  pg_atomic_read_u64(&queue->shared->alone_through)};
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
		poison_record(tables_database(), &failure, fate, queue->shared,
					  message->queuing_order, &endpoint.handle);
		attempt->is_counted = true;
	}
	attempt->number = failure.count + 1;
	attempt->alone |= attempt->is_counted;
	return fate;
}

/* For somebody who only looks.  Returns false if the row's count and error are all there is. */
bool
poison_look(const Queue *queue, const Message *message, Failure *failure)
{
	bool is_counted;

	if (!lane_is_ready(message->lane) || RecoveryInProgress() ||
		!may_have_failed(message))
		return false;
	(void) read_history(queue, message, failure, &is_counted);
	return true;
}

/* The attempt that a message is shown with. */
int32
poison_next_attempt(const Queue *queue, const Message *message)
{
	Failure failure;

	return (poison_look(queue, message, &failure) ? failure.count : message->attempts) +
		   1;
}
