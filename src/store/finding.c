/*
 * finding.c
 *	  Finds one job by its id or its unique key, and tells who is working on its row.
 *
 * A job's id is its queuing order.  Most jobs never move, so their place in their lane
 * equals their id, and the index of the lanes finds them.  The other jobs have an entry
 * in a partial index by id.  So do jobs with headers, because broker_headers() is not
 * told the queue.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "storage/procarray.h"
#include "utils/snapmgr.h"

#include "base/compat.h"
#include "store/finding.h"
#include "store/message_columns.h"

/* A copy of the scan's next row, or NULL.  Ends the scan. */
static HeapTuple
take_row(RowScan *scan, Message *message)
{
	HeapTuple copy = NULL;

	if (scan_next(scan, BackwardScanDirection))
	{
		copy = scan_copy(scan, &scan->row);
		message_decode_row(&scan->row, copy, message);
	}
	scan_end(scan);
	return copy;
}

static HeapTuple
find_indexed(int64 id, Snapshot snapshot, Message *message)
{
	RowScan scan;

	scan_begin(&scan, INDEX_MESSAGE_ID, snapshot);
	scan_equal(&scan, Int64GetDatum(id));
	return take_row(&scan, message);
}

static HeapTuple
find_in_place(const Queue *queue, int16 lane, int64 id, Snapshot snapshot,
			  Message *message)
{
	RowScan scan;

	lane_scan_begin(&scan, queue->base.id, lane, snapshot);
	scan_equal(&scan, Int64GetDatum(id));
	scan_equal(&scan, Int64GetDatum(id));
	return take_row(&scan, message);
}

/* One snapshot serves all the indexes, so a row that is moving is seen exactly once. */
static HeapTuple
find(const Queue *queue, int64 id, Snapshot given, Message *message)
{
	Snapshot  snapshot = RegisterSnapshot(given ? given : GetLatestSnapshot());
	HeapTuple tuple = find_indexed(id, snapshot, message);
	uint32	  lanes = lanes_in_use(queue);

	for (int16 lane = ready_lane(PRIORITY_HIGHEST); tuple == NULL && lane_is_ready(lane);
		 lane++)
	{
		if (lanes & lane_bit(lane))
			tuple = find_in_place(queue, lane, id, snapshot, message);
	}
	if (tuple == NULL)
		tuple = find_in_place(queue, LANE_PARKED, id, snapshot, message);
	UnregisterSnapshot(snapshot);
	return tuple != NULL && message->queue == queue->base.id ? tuple : NULL;
}

/* A copy of the queue's message with that queuing order.  It may be a finished job.  The snapshot may be NULL. */
bool
message_find(const Queue *queue, int64 id, Snapshot snapshot, Message *message)
{
	return find(queue, id, snapshot, message) != NULL;
}

/* The same for a job of any queue, as the snapshot sees it, if it has headers. */
bool
message_find_with_headers(int64 id, Snapshot snapshot, Message *message)
{
	return find_indexed(id, snapshot, message) != NULL && message->job.headers != NULL;
}

/* Like message_find(), given the TID that the row once had.  Fails if it is not there. */
bool
message_find_at(const Queue *queue, int64 id, ItemPointerData tid, Message *message)
{
	Row		  row;
	HeapTuple tuple = scan_remembered(TABLE_MESSAGE, &tid, &row);

	if (tuple == NULL)
		return false;
	message_decode_row(&row, tuple, message);
	return message->queuing_order == id && message->queue == queue->base.id;
}

/* Has anybody, committed or not, put the job in the lane of leases? */
static bool
is_being_leased(int64 id)
{
	SnapshotData dirty;
	RowScan		 scan;
	bool		 found = false;

	InitDirtySnapshot(dirty);
	scan_begin(&scan, INDEX_MESSAGE_ID, &dirty);
	scan_equal(&scan, Int64GetDatum(id));
	while (!found && scan_next(&scan, BackwardScanDirection))
		found = DatumGetInt16(scan.row.values[MESSAGE_LANE]) == LANE_LEASED;
	scan_end(&scan);
	return found;
}

/*
 * Copies an unfinished job, and says whether another transaction is working on its row.
 * That may change at any moment, so write to the row without waiting, and look again if
 * that fails.
 */
RowUse
job_look(const Queue *queue, int64 id, Message *message, TransactionId *user)
{
	HeapTuple tuple = find(queue, id, NULL, message);

	if (tuple == NULL || !message_is_job(message) || message->lane == LANE_FINISHED)
		return ROW_GONE;
	*user = row_holder(tuple->t_data, NULL);
	if (!TransactionIdIsValid(*user))
		return ROW_FREE;
	if (HEAP_XMAX_IS_LOCKED_ONLY(tuple->t_data->t_infomask))
		return row_was_held(tuple->t_data) ||
					   (tuple->t_data->t_infomask & HEAP_XMAX_IS_MULTI) ?
				   ROW_WRITTEN :
				   ROW_LOCKED;
	return TransactionIdIsNormal(message->undone) ||
				   (message->lane != LANE_LEASED && is_being_leased(id)) ?
			   ROW_TAKEN :
			   ROW_WRITTEN;
}

static void
unique_scan_begin(RowScan *scan, const Queue *queue, text *key, Snapshot snapshot)
{
	scan_begin(scan, INDEX_MESSAGE_UNIQUE, snapshot);
	scan_equal(scan, Int32GetDatum(queue->base.id));
	scan_equal(scan, PointerGetDatum(key));
}

/*
 * Returns the id of the newest job that was enqueued with the unique key, or 0.  That
 * job may have finished.  If another transaction wrote its row and has not committed,
 * *writer is set to that transaction.
 *
 * We also accept a deleted row that an old snapshot keeps from being vacuumed.  The
 * scan can then stop at the first such row, instead of stepping over them all.
 */
int64
job_newest_with_unique_key(const Queue *queue, text *key, TransactionId *writer)
{
	SnapshotData recent;
	RowScan		 scan;
	int64		 id = 0;

	unique_scan_begin(&scan, queue, key, &recent);
	InitNonVacuumableSnapshot(recent, GlobalVisTestFor(scan.heap));
	*writer = InvalidTransactionId;
	if (scan_next(&scan, BackwardScanDirection))
	{
		HeapTupleHeader header = scan.tuple.t_data;
		TransactionId	xmin = HeapTupleHeaderGetRawXmin(header);

		id = DatumGetInt64(scan.row.values[MESSAGE_QUEUING_ORDER]);

		/* An asynchronous commit gets no hint bit until its WAL has been flushed. */
		if (!HeapTupleHeaderXminCommitted(header) &&
			!TransactionIdIsCurrentTransactionId(xmin) &&
			(TransactionIdIsInProgress(xmin) || !TransactionIdDidCommit(xmin)))
			*writer = xmin;
	}
	scan_end(&scan);
	return id;
}

/* The lowest id above the given one of an unfinished job with the unique key, or 0. */
int64
job_next_with_unique_key(const Queue *queue, text *key, int64 after)
{
	RowScan scan;
	int64	id = 0;

	unique_scan_begin(&scan, queue, key, NULL);
	(void) scan_key(&scan, 2, BTGreaterStrategyNumber, Int64GetDatum(after));
	if (scan_next(&scan, ForwardScanDirection))
		id = DatumGetInt64(scan.row.values[MESSAGE_QUEUING_ORDER]);
	scan_end(&scan);
	return id;
}
