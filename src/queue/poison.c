/*
 * poison.c
 *	  Counts the failures of each message, and decides what follows.
 *
 * A failure is a receive that is rolled back.  It can be reported in two ways, and is
 * counted only once.  The transaction that rolls back reports it, with its error text
 * (see receipts.c).  But the next receiver may get the message before that happens, and
 * neither a crash nor ROLLBACK PREPARED runs any of our code.  So a receiver that finds
 * an aborted transaction's id on the row also takes that as a report.
 *
 * When a batch fails, we cannot know which message was to blame.  We count a failure
 * for each, and from then on hand each out alone.  Only the failure of a message that
 * was alone can delay or park it, or stop its queue.  Such a fate takes effect at once,
 * through shared memory, and settle.c later writes it to the tables.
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

	/*
	 * Whatever the policy, a message that keeps crashing the server must be taken out
	 * of the way.  It must neither be retried for ever nor stop its queue.  Where
	 * ordinary failures have no limit, they do not count towards this one.
	 */
	if (failure->crashes > 0 && queue->on_poison != POISON_END_WITH_ERROR &&
		(queue->on_poison == POISON_IGNORE ? failure->crashes : failure->count) >=
			queue->max_attempts)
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

/* Stores a failure in shared memory, and puts its fate into effect.  This cannot fail. */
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

/* Vacuum may have cleared the aborted xid from the row, so we ask shared memory too. */
static inline bool
may_have_failed(const Message *message)
{
	FailureKey key = poison_key(message);

	return TransactionIdIsValid(message->undone) || failure_may_exist(&key);
}

/*
 * Reads what is known of a message's failures.  Returns true if its row shows a failure
 * that has not been counted yet, which *failure then includes.
 */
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
	failure->crashes = 0;
	failure->count++;
	failure->xid = xid;
	failure->time = GetCurrentTimestamp();
	failure->error[0] = '\0';
	return true;
}

/*
 * Returns the fate of a ready message.  It may be handed out only if that is
 * FATE_RETRY.
 */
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

	/*
	 * Even an old failure can get a new fate, if the queue's options have been altered.
	 */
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

/*
 * Reads a message's failures for display, without recording any.  Returns false if
 * there is nothing to add to the count and the error text in its row.
 */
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

/* Returns the number of the message's next attempt, for display. */
int32
poison_next_attempt(const Queue *queue, const Message *message)
{
	Failure failure;

	return (poison_look(queue, message, &failure) ? failure.count : message->attempts) +
		   1;
}
