/*
 * leases.c
 *	  What a worker can do with a job that it has leased.
 *
 * A lease is a state of the job's row.  To grant one, queue/line.c moves the row to the
 * lane of leases and to the front of its key's line, and stores a random secret in it.
 * The lease's token repeats that secret.  Whatever ends or changes a lease writes the
 * row, so a lease cannot both be acknowledged and run out.
 *
 * When a lease runs out, its secret stays in the row until the job is handed out again.
 * So a worker that is merely late can still acknowledge the job.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "job/leases.h"
#include "queue/access.h"
#include "queue/endings.h"
#include "queue/limits.h"
#include "queue/settle.h"
#include "shmem/outcome.h"

/* The search for the job that a token names. */
typedef struct Claim
{
	const LeaseToken *token;
	bool			  may_be_late;
	const Queue		 *queue; /* NULL until the first look */
	Message			  job;
} Claim;

static bool
matches(const Claim *claim)
{
	const Message *job = &claim->job;

	return job->job.secret != NULL &&
		   uuid_equal(job->job.secret, &claim->token->secret) &&
		   (job->lane == LANE_LEASED ||
			(claim->may_be_late && !TransactionIdIsNormal(job->undone)));
}

/* Returns false if the queue has been dropped. */
static bool
open_queue(Claim *claim)
{
	do
	{
		claim->queue = queue_by_id(claim->token->queue);
		if (claim->queue == NULL || claim->queue->is_topic)
			return false;
		queue_check_right(claim->queue, GetUserId(), ACL_DELETE);
		(void) queue_lock(claim->queue, RowExclusiveLock, true);
	} while (definitions_refresh());
	tables_intend_to_write();
	return true;
}

/*
 * Finds the job, or returns false if the token is no longer valid for it.  The caller
 * calls this again if it then fails to write the row.
 */
static bool
find_claim(Claim *claim)
{
	const LeaseToken *token = claim->token;

	if (claim->queue == NULL)
	{
		if (!open_queue(claim))
			return false;
		if (message_find_at(claim->queue, token->id, token->tid, &claim->job) &&
			matches(claim))
			return true;
	}
	for (;;)
	{
		TransactionId user;
		RowUse		  use = job_look(claim->queue, token->id, &claim->job, &user);

		CHECK_FOR_INTERRUPTS();
		if (use == ROW_GONE || !matches(claim) ||
			(use == ROW_TAKEN && claim->job.lane != LANE_LEASED))
			return false;
		if (use == ROW_FREE)
			return true;
		job_await(use, user);
	}
}

/* Changes a job that stays leased.  Returns false if another transaction has got there first. */
bool
lease_rewrite(const Queue *queue, const Message *job, Message *changed)
{
	bool done;

	(void) line_lock(queue, job->line, true);
	limits_lock_leases(queue);
	done = message_replace(queue, job, changed, false);
	limits_unlock_leases(queue);
	return done;
}

/* Makes the lease end "length" microseconds from now.  A length of 0 repeats the last one. */
LeaseState
lease_extend(const LeaseToken *token, int64 length, Jsonb *progress)
{
	Claim claim = {token};

	while (find_claim(&claim))
	{
		Message changed = claim.job;

		if (length > 0)
			changed.job.lease_length = length;
		if (progress != NULL)
			changed.job.progress = (struct varlena *) progress;
		changed.place = GetCurrentTimestamp() + changed.job.lease_length;
		if (lease_rewrite(claim.queue, &claim.job, &changed))
			return changed.job.ending == ENDING_CANCELLED ? LEASE_CANCELLED : LEASE_HELD;
	}
	return LEASE_LOST;
}

bool
lease_ack(const LeaseToken *token, Jsonb *result)
{
	Claim claim = {token, .may_be_late = true};

	while (find_claim(&claim))
	{
		/* Count this attempt, unless its lease has run out, which counted it already. */
		claim.job.attempts += claim.job.lane == LANE_LEASED;
		claim.job.job.result = (struct varlena *) result;
		if (job_remove(claim.queue, &claim.job, ENDING_DONE))
			return true;
	}
	return false;
}

static void
turn_off(const Queue *queue, const Message *job, const char *error)
{
	Culprit culprit = {.queuing_order = job->queuing_order, .failures = job->attempts};

	if (!queue_is_on(queue))
		return;
	strlcpy(culprit.error, error,
			pg_mbcliplen(error, (int) strlen(error), ERROR_TEXT_BYTES - 1) + 1);
	queue_turn_off(queue, culprit_describe(&culprit), job->queuing_order);
}

/*
 * Sets the lane and the place of a failed job's copy, so that it is parked, delayed or
 * ready.
 */
static void
place_failed(const Queue *queue, Message *job, Fate fate, const Nack *nack,
			 const char *error)
{
	int64 delay = nack->retry_after;

	if (delay < 0)
		delay = fate == FATE_DELAY ?
					poison_retry_delay(queue, job->queuing_order, job->attempts) :
					0;
	if (fate == FATE_PARK)
		message_park(queue, job, error);
	else if (delay > 0 && fate != FATE_STOP)
	{
		job->lane = LANE_DELAYED;
		job->place = job->job.run_at = GetCurrentTimestamp() + delay;
	}
	else
		message_set_ready(queue, job);
}

/*
 * Ends a lease whose job is not done.  Returns false if another transaction has locked or
 * changed the row.  Unless "wait" is set, it also returns false rather than wait for the
 * lock on the queue or the key.
 */
static bool
end_lease(const Queue *queue, Message *job, const Nack *nack, bool keeps_secret,
		  bool wait)
{
	const char *error = nack->error ? nack->error : "the worker gave no reason";
	bool		counts = nack->counts || nack->gives_up;
	Message		failed = *job;
	Fate		fate = FATE_RETRY;

	failed.attempts += counts;
	if (counts || nack->error != NULL)
		failed.last_error = cstring_to_text(error);
	if (job->job.ending == ENDING_CANCELLED)
		return job_remove(queue, &failed, ENDING_CANCELLED);

	if (counts)
		fate = poison_fate_after(queue, nack->gives_up ? PG_INT32_MAX : failed.attempts,
								 false);
	if ((fate == FATE_STOP &&
		 !queue_lock_by_id(queue->base.id, ShareUpdateExclusiveLock, wait, &queue)) ||
		!line_lock(queue, job->line, wait))
		return false;
	if (!keeps_secret)
		failed.job.secret = NULL;
	place_failed(queue, &failed, fate, nack, error);
	if (!message_replace(queue, job, &failed, false))
		return false;

	job_make_way(queue, job);
	if (lane_is_ready(failed.lane) && failed.line == NO_LINE)
		outcome_arrival(queue->shared, 0, 1);
	if (counts)
		statistics_job(queue->shared, TOTAL_LEASE_FAILURES);
	if (fate == FATE_STOP)
		turn_off(queue, &failed, error);
	return true;
}

bool
lease_nack(const LeaseToken *token, const Nack *nack)
{
	Claim claim = {token};

	while (find_claim(&claim))
	{
		if (end_lease(claim.queue, &claim.job, nack, false, true))
			return true;
	}
	return false;
}

/*
 * Ends a lease early, with the same effects as if it had run out.  Returns false if
 * another transaction has locked or changed the row.
 */
bool
lease_cut_short(const Queue *queue, Message *job)
{
	return end_lease(queue, job, &(Nack){"the lease was ended early", .counts = true},
					 true, true);
}

/*
 * For the housekeeper: ends a lease that has run out.  Returns false if it must be tried
 * again later.  The job has already waited for the whole lease, so it gets no retry
 * delay.
 */
bool
lease_expire(const Queue *queue, Message *job)
{
	return end_lease(queue, job, &(Nack){"the lease ran out", .counts = true}, true,
					 false);
}
