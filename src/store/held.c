/*
 * held.c
 *	  Messages that have been sent but not delivered: the transmission queue.
 *
 * An endpoint's held messages are touched only under the lock of its group, and
 * its row says exactly where they start.  The callers store that row.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "compat.h"
#include "store/definitions.h"
#include "store/held.h"

enum
{
	HELD_HANDLE,
	HELD_SEQUENCE,
	HELD_ENQUEUED_AT,
	HELD_TYPE,
	HELD_BODY
};

void
held_add(Endpoint *sender, int64 sequence, int32 type, bytea **bodies, int count)
{
	Row row = {.values = {UUIDPGetDatum(&sender->handle), 0,
						  TimestampTzGetDatum(GetCurrentTimestamp()),
						  Int32GetDatum(type)}};

	if (sender->first_held == NOT_HOLDING)
		sender->first_held = sequence;
	statistics_add(COUNTER_TRANSMISSION_ENQUEUED, count);
	for (int i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		row.values[HELD_SEQUENCE] = Int64GetDatum(sequence + i);
		row_set(&row, HELD_BODY, PointerGetDatum(bodies[i]),
				bodies[i] != NULL && VARSIZE_ANY_EXHDR(bodies[i]) > 0);
		row_insert(TABLE_TRANSMISSION, &row);
	}
}

void
held_scan_begin(RowScan *scan, const Endpoint *sender)
{
	scan_begin(scan, INDEX_TRANSMISSION, NULL);
	scan_equal(scan, UUIDPGetDatum(&sender->handle));
	(void) scan_key(scan, 1, BTGreaterEqualStrategyNumber,
					Int64GetDatum(sender->first_held));
}

bool
held_scan_next(RowScan *scan, HeldMessage *message)
{
	if (!scan_next(scan, ForwardScanDirection))
		return false;
	message->sequence = DatumGetInt64(scan->row.values[HELD_SEQUENCE]);
	message->type = DatumGetInt32(scan->row.values[HELD_TYPE]);
	message->body = (bytea *) DatumGetPointer(row_get(&scan->row, HELD_BODY));
	return true;
}

void
held_delete_current(RowScan *scan)
{
	(void) row_delete(TABLE_TRANSMISSION, &scan->row.tid, true);
	statistics_add(COUNTER_TRANSMISSION_DEQUEUED, 1);
}

/* Returns how many of the application's messages were lost. */
int64
held_discard(Endpoint *sender)
{
	int64	count = 0;
	RowScan scan;

	if (sender->first_held == NOT_HOLDING)
		return 0;
	held_scan_begin(&scan, sender);
	while (scan_next(&scan, ForwardScanDirection))
	{
		count += !is_system_type(DatumGetInt32(scan.row.values[HELD_TYPE]));
		held_delete_current(&scan);
	}
	scan_end(&scan);
	sender->first_held = NOT_HOLDING;
	return count;
}
