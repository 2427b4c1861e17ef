/*
 * control.c
 *	  Cancels and reschedules jobs, and ends their leases.
 *
 * No operation waits for a transaction that has received, leased or acknowledged the
 * job.  Each waits for one that is changing the job in some other way, and then looks at
 * the job again.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "job/job.h"
#include "job/leases.h"
#include "queue/access.h"
#include "queue/endings.h"
#include "queue/receive.h"
#include "queue/settle.h"
#include "shmem/outcome.h"

/* A row is locked for about this many microseconds before it is rewritten. */
#define MOMENT 100

/*
 * Tries to change a job on whose row no other transaction is working.  Returns false if
 * the caller must look at the job again.  Otherwise *done is the result for the user.
 */
typedef bool (*JobAction)(const Queue *queue, Message *job, TimestampTz time, bool *done);

/*
 * Has the job ever been handed out?  A receive or a lease that another transaction has
 * not yet committed does not count here; job_look() reports that.
 */
bool
job_has_started(const Queue *queue, const Message *job)
{
	return job->job.lease_length > 0 || job->lane == LANE_PARKED ||
		   poison_next_attempt(queue, job) > 1;
}

/*
 * Waits until job_look() is worth calling again.  If the row is only locked, its holder
 * may be about to lease the job.  We must not wait for such a transaction to end, so we
 * sleep briefly instead.
 */
void
job_await(RowUse use, TransactionId user)
{
	if (use == ROW_LOCKED)
		pg_usleep(MOMENT);
	else if (use != ROW_FREE)
		XactLockTableWait(user, NULL, NULL, XLTW_None);
	CHECK_FOR_INTERRUPTS();
}

/*
 * Replaces a job with a changed copy, which becomes ready at run_at.  Returns false if
 * another transaction has locked or changed the row.
 *
 * A job that has started stays at the front of its key's line, and the caller must have
 * locked that line.  Any other job leaves its line and joins it again at the end, as a
 * new job would.  That cannot disturb a reader of the line, so it needs no lock.
 */
bool
job_move(const Queue *queue, const Message *job, Message *changed, TimestampTz run_at)
{
	if (!job_has_started(queue, job))
		changed->line = NO_LINE;
	changed->lane = LANE_DELAYED;
	changed->place = changed->job.run_at = Max(run_at, GetCurrentTimestamp());
	if (changed->place != run_at)
		message_set_ready(queue, changed);
	if (!message_replace(queue, job, changed, false))
		return false;
	job_make_way(queue, job);
	if (lane_is_ready(changed->lane))
		outcome_arrival(queue->shared, groups_of_line(queue, changed->line), 1);
	return true;
}

static bool
cancel(const Queue *queue, Message *job, TimestampTz time, bool *done)
{
	Message asked = *job;

	asked.job.ending = ENDING_CANCELLED;
	*done = job->lane == LANE_LEASED ? lease_rewrite(queue, job, &asked) :
									   job_remove(queue, job, ENDING_CANCELLED);
	return *done;
}

static bool
reschedule(const Queue *queue, Message *job, TimestampTz time, bool *done)
{
	Message changed = *job;
	Failure failure;
	bool has_failed = poison_look(queue, job, &failure) && failure.count > job->attempts;

	if (job->lane == LANE_LEASED || job->lane == LANE_PARKED ||
		(has_failed && poison_fate(queue, &failure, false) == FATE_PARK))
		return true;
	if (lane_is_ready(job->lane) && !has_failed && time <= GetCurrentTimestamp())
		return *done = true;

	/*
	 * Shared memory counts failures by the job's place, which is about to change.  So
	 * copy the count into the row.
	 */
	if (has_failed)
	{
		changed.attempts = failure.count;
		changed.last_error = cstring_to_text(failure_text(&failure));
	}
	if (job_has_started(queue, job))
		(void) line_lock(queue, job->line, true);
	return *done = job_move(queue, job, &changed, time);
}

static bool
end_lease(const Queue *queue, Message *job, TimestampTz time, bool *done)
{
	if (job->lane != LANE_LEASED)
		return true;
	return *done = lease_cut_short(queue, job);
}

static bool
act_on_job(const Queue *queue, int64 id, JobAction action, TimestampTz time)
{
	bool done = false;

	for (;;)
	{
		TransactionId user;
		Message		  job;
		RowUse		  use = job_look(queue, id, &job, &user);

		if (use == ROW_GONE || use == ROW_TAKEN || message_has_expired(&job) ||
			(use == ROW_FREE && action(queue, &job, time, &done)))
			return done;

		job_await(use, user);
	}
}

/*
 * Applies the action to the job with that id, or to every unfinished job with the unique
 * key.
 */
static bool
act(Oid relation, int64 id, text *unique_key, JobAction action, TimestampTz time)
{
	const Queue *queue = queue_open_for_jobs(relation, ACL_DELETE);
	bool		 done = false;

	if (unique_key == NULL)
		return act_on_job(queue, id, action, time);
	for (id = 0; (id = job_next_with_unique_key(queue, unique_key, id)) != 0;)
		done |= act_on_job(queue, id, action, time);
	return done;
}

bool
job_cancel(Oid relation, int64 id, text *unique_key)
{
	return act(relation, id, unique_key, cancel, 0);
}

bool
job_end_lease(Oid relation, int64 id, text *unique_key)
{
	return act(relation, id, unique_key, end_lease, 0);
}

bool
job_reschedule(Oid relation, TimestampTz run_at, int64 id, text *unique_key)
{
	return act(relation, id, unique_key, reschedule, run_at);
}
