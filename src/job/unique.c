/*
 * unique.c
 *	  Makes one job of several enqueues with the same unique key.
 *
 * A producer looks for a duplicate and stores its job under one short lock.  If it meets the
 * uncommitted work of another, it waits for that and looks again.  It reads the latest state
 * at any isolation level.  A new job is made only when all the older ones have
 * started, so only the newest can be a duplicate.
 *
 * A producer that finds a duplicate keeps it from consumers until it commits.  The job
 * would otherwise run without seeing the change that it was enqueued again for.  If a
 * consumer was first, the job has started, and the producer makes another without waiting.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "job/job.h"
#include "queue/settle.h"
#include "shmem/outcome.h"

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

static LOCKTAG
key_lock(const Queue *queue, text *key)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, tables_oid(TABLE_WINDOW),
					   hash_bytes((unsigned char *) VARDATA_ANY(key),
								  (int) VARSIZE_ANY_EXHDR(key)),
					   queue->base.id);
	return tag;
}

/*
 * One look, under the key's lock.  Returns ROW_FREE once a duplicate has been held or
 * replaced, and ROW_GONE if there is none.  Anything else says what to wait for.
 */
static RowUse
absorb(const Queue *queue, int32 type, const JobOptions *options, bytea *body, int64 *id,
	   TransactionId *user)
{
	TransactionId writer;
	Message		  job;
	RowUse		  use;

	*id = job_newest_with_unique_key(queue, options->fields.unique_key, &writer);
	use = *id != 0 ? job_look(queue, *id, &job, user) : ROW_GONE;
	if (use == ROW_GONE)
	{
		*user = writer;
		return TransactionIdIsValid(writer) ? ROW_WRITTEN : ROW_GONE;
	}
	if (use == ROW_TAKEN || job_has_started(queue, &job) || message_has_expired(&job))
		return ROW_GONE;
	if (use == ROW_FREE &&
		!(options->replace ? replace(queue, &job, type, options, body) :
							 hold(queue, &job)))
		return ROW_LOCKED;
	return use;
}

/* Returns the id of the new job, or of the one that takes its place. */
int64
unique_send(const Queue *queue, const Placement *placement, const JobOptions *options,
			bytea *body)
{
	text   *key = options->fields.unique_key;
	LOCKTAG tag = key_lock(queue, key);
	int64	id;
	RowUse	use;

	tables_intend_to_write();
	for (;;)
	{
		TransactionId user;

		(void) LockAcquire(&tag, ExclusiveLock, false, false);
		use = absorb(queue, placement->type, options, body, &id, &user);
		if (use == ROW_FREE || use == ROW_GONE)
			break;
		LockRelease(&tag, ExclusiveLock, false);
		job_await(use, user);
	}
	if (use == ROW_GONE)
		id = options->unique_for > 0 ? window_find(queue, key, options->unique_for) : 0;
	if (id != 0)
		statistics_job(queue->shared, TOTAL_DUPLICATES);
	else
	{
		id = queue_send(queue, placement, &body, 1);
		if (options->unique_for > 0)
			window_open(queue, key, id, options->unique_for);
	}
	LockRelease(&tag, ExclusiveLock, false);
	return id;
}
