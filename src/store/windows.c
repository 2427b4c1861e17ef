/*
 * windows.c
 *	  Remembers a unique key for a while after its job was enqueued.
 *
 * A window is a row for a job that was enqueued with unique_for.  It is never changed, and
 * outlives its job.  A key can have several, of which the newest counts.  The caller keeps
 * out other producers of the key, and the housekeeper removes the windows that have closed.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "shmem/outcome.h"
#include "store/windows.h"

enum
{
	WINDOW_JOB,
	WINDOW_OPENED,
	WINDOW_CLOSES,
	WINDOW_QUEUE,
	WINDOW_KEY
};

static TrackKey
track(const Queue *queue)
{
	return registry_lane_track(tables_database(), queue->shared, TRACK_WINDOWS);
}

/* The job of the key's open window, if that is younger than length; or else 0. */
int64
window_find(const Queue *queue, text *key, int64 length)
{
	TimestampTz now = GetCurrentTimestamp();
	int64		job = 0;
	RowScan		scan;

	scan_begin(&scan, INDEX_WINDOW, NULL);
	scan_equal(&scan, Int32GetDatum(queue->base.id));
	scan_equal(&scan, PointerGetDatum(key));
	if (scan_next(&scan, BackwardScanDirection) &&
		now < Min(DatumGetTimestampTz(scan.row.values[WINDOW_CLOSES]),
				  DatumGetTimestampTz(scan.row.values[WINDOW_OPENED]) + length))
		job = DatumGetInt64(scan.row.values[WINDOW_JOB]);
	scan_end(&scan);
	return job;
}

void
window_open(const Queue *queue, text *key, int64 job, int64 length)
{
	TimestampTz now = GetCurrentTimestamp();
	TrackKey	hint = track(queue);
	Row			row = {.values = {Int64GetDatum(job), TimestampTzGetDatum(now),
								  TimestampTzGetDatum(now + length),
								  Int32GetDatum(queue->base.id), PointerGetDatum(key)}};

	row_insert(TABLE_WINDOW, &row);
	lanes_note_use(queue, lane_bit(TRACK_WINDOWS));
	hint_announce(&hint, now + length, now + length);
	outcome_delayed(queue->shared, time_to_trim(now + length));
}

/* The caller has locked the queue.  Lowers *next to the time when there will be more to do. */
void
windows_trim(const Queue *queue, int limit, TimestampTz *next)
{
	TimestampTz now = GetCurrentTimestamp();
	TrackKey	hint = track(queue);
	Datum		prefix = Int32GetDatum(queue->base.id);
	Walk		walk;

	walk_begin(&walk, INDEX_WINDOW_CLOSES, &hint, &prefix, 1, NULL);
	while (walk_next(&walk))
	{
		if (walk.position > now || limit-- == 0)
		{
			*next = Min(*next, walk.position > now ? time_to_trim(walk.position) : now);
			break;
		}
		(void) row_delete(TABLE_WINDOW, &walk.scan.row.tid, false);
	}
	walk_end(&walk);
}

/* The caller keeps everybody else out of the queue. */
void
windows_remove(const Queue *queue)
{
	TrackKey hint = track(queue);
	RowScan	 scan;

	scan_begin(&scan, INDEX_WINDOW_CLOSES, NULL);
	scan_equal(&scan, Int32GetDatum(queue->base.id));
	while (scan_next(&scan, ForwardScanDirection))
	{
		TimestampTz closes = DatumGetTimestampTz(scan.row.values[WINDOW_CLOSES]);

		outcome_removal(queue->shared, &hint, closes);
		outcome_delayed_on_rollback(queue->shared, closes);
		(void) row_delete(TABLE_WINDOW, &scan.row.tid, true);
	}
	scan_end(&scan);
}
