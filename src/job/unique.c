/*
 * unique.c
 *	  Makes one job of several enqueues with the same unique key.
 *
 * Producers of a key take turns: each locks the key until it commits, and reads the latest
 * state at any isolation level.  A new job is made only when all the older ones have
 * started, so only the newest can be a duplicate.
 *
 * A producer that finds a duplicate keeps it from consumers until it commits.  The job
 * would otherwise run without seeing the change that it was enqueued again for.  If a
 * consumer was first, the job has started, and the producer makes another without waiting.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "base/compat.h"
#include "job/job.h"
#include "queue/settle.h"
#include "shmem/outcome.h"
#include "store/groups.h"
#include "store/windows.h"

static bool
replace(const Queue *queue, const Message *job, int32 type, const JobOptions *options,
		bytea *body)
{
	Message changed = *job;

	changed.type = type;
	changed.body = VARSIZE_ANY_EXHDR(body) > 0 ? body : NULL;
	changed.job.headers = options->fields.headers;
	changed.job.expires_at = options->fields.expires_at;
	return job_move(queue, job, &changed,
					options->delay > 0 ? GetCurrentTimestamp() + options->delay :
										 options->fields.run_at);
}

static bool
hold(const Queue *queue, Message *job)
{
	if (!message_hold(queue, job))
		return false;
	outcome_arrival(queue->shared, groups_of_line(queue, job->line), 1);
	return true;
}

/* Holds or replaces the job, unless it has started or is gone. */
static bool
absorb(const Queue *queue, int64 id, int32 type, const JobOptions *options, bytea *body)
{
	for (;;)
	{
		TransactionId user;
		Message		  job;
		RowUse		  use = job_look(queue, id, &job, &user);

		if (use == ROW_GONE || use == ROW_TAKEN || job_has_started(queue, &job) ||
			message_has_expired(&job))
			return false;
		if (use == ROW_FREE &&
			(options->replace ? replace(queue, &job, type, options, body) :
								hold(queue, &job)))
			return true;
		job_await(use, user);
	}
}

/* Locks the unique key.  Returns the id of the job that takes the new one's place, or 0. */
int64
unique_find_duplicate(const Queue *queue, int32 type, const JobOptions *options,
					  bytea *body)
{
	text *key = options->fields.unique_key;
	int64 id;

	tables_intend_to_write();
	name_lock(&queue->uuid, NAME_UNIQUE_KEY, key);
	id = job_newest_with_unique_key(queue, key);
	if (id == 0 || !absorb(queue, id, type, options, body))
		id = options->unique_for > 0 ? window_find(queue, key, options->unique_for) : 0;
	if (id != 0)
		statistics_job(queue->shared, TOTAL_DUPLICATES);
	return id;
}
