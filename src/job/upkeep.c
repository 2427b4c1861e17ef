/*
 * upkeep.c
 *	  What the housekeeper does to a queue's jobs as time passes.
 *
 * Leases run out, jobs expire, and finished jobs and the windows of unique keys are
 * forgotten.  Each of these has an index in order of time.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "base/compat.h"
#include "job/leases.h"
#include "queue/access.h"
#include "queue/endings.h"
#include "queue/settle.h"
#include "store/windows.h"

/*
 * Most leases end early, and leave their dead entries ahead of the present time.  A walk
 * that passed them all at once would make the leases that it has just ended late.
 */
#define DEAD_ENTRIES_A_PASS 4000

typedef struct Chore
{
	int16 track;
	bool (*run)(const Queue *queue, Message *job); /* returns false to be asked again */
} Chore;

static bool
expire(const Queue *queue, Message *job)
{
	return job_remove(queue, job, ENDING_EXPIRED);
}

static bool
forget(const Queue *queue, Message *job)
{
	return message_delete(queue, job, false);
}

static const Chore chores[] = {
	{LANE_LEASED, lease_expire},
	{TRACK_EXPIRY, expire},
	{LANE_FINISHED, forget},
};

/* Copies up to limit jobs that are due, and lowers *next to the time when more will be. */
static List *
collect_due(const Queue *queue, int16 track, int limit, TimestampTz *next)
{
	TimestampTz now = GetCurrentTimestamp();
	int64		lag = track == LANE_FINISHED ? queue->keep_finished : 0;
	List	   *due = NIL;
	bool		more;
	Walk		walk;

	lane_walk_begin(&walk, queue, track, NULL);
	walk_pause_after(&walk, DEAD_ENTRIES_A_PASS);
	while ((more = walk_next(&walk)) && walk.position + lag <= now &&
		   list_length(due) < limit)
	{
		Message *job = palloc(sizeof(Message));
		Row		 row;

		message_decode_row(&row, scan_copy(&walk.scan, &row), job);
		due = lappend(due, job);
	}
	if (more || walk_is_paused(&walk))
		*next = Min(*next, track == LANE_FINISHED ? time_to_trim(walk.position + lag) :
													walk.position);
	walk_end(&walk);
	return due;
}

/* Does up to limit of each kind of work, and lowers *next to the time when there will be more. */
void
jobs_tend(int32 id, int limit, TimestampTz *next)
{
	TimestampTz	 soon = GetCurrentTimestamp() + LOCKED_RETRY;
	const Queue *queue = queue_by_id(id);
	uint32		 tracks =
		  queue ? lanes_in_use(queue) & TIMED_TRACKS & ~lane_bit(LANE_DELAYED) : 0;
	ListCell *cell;

	if (tracks == 0)
		return;
	if (!queue_lock_by_id(id, RowExclusiveLock, false, &queue))
	{
		*next = Min(*next, soon);
		return;
	}
	if (queue == NULL)
		return;
	for (int i = 0; i < lengthof(chores); i++)
	{
		if ((tracks & lane_bit(chores[i].track)) == 0)
			continue;
		foreach(cell, collect_due(queue, chores[i].track, limit, next))
		{
			if (!chores[i].run(queue, lfirst(cell)))
				*next = Min(*next, soon);

			/* A lease's end may have turned the queue off, and raised an event. */
			queue = queue_by_id(id);
		}
	}
	if (tracks & lane_bit(TRACK_WINDOWS))
		windows_trim(queue, limit, next);
}
