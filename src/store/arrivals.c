/*
 * arrivals.c
 *	  Numbers messages in their order of arrival.
 *
 * The sequence steps by a whole block, and the block in use is shared, so the
 * numbers rise across all connections and a batch gets consecutive ones.  The
 * sequence's WAL record precedes that of any message numbered from its block.
 */
#include "postgres.h"

#include "store/messages.h"

/* The sequence's increment. */
#define BLOCK 1024

/* Returns the first of count consecutive numbers. */
int64
arrivals_draw(int count)
{
	SharedDatabase *database = tables_database();
	uint32			block_epoch = 0;
	int64			block = 0;

	Assert(count <= BLOCK);
	for (;;)
	{
		int64  first = 0;
		uint32 epoch;

		/* A restore, which starts a new epoch, may have moved the sequence. */
		SpinLockAcquire(&database->mutex);
		epoch = pg_atomic_read_u32(&database->epoch);
		if (block_epoch == epoch &&
			(database->arrival_epoch != epoch || block >= database->arrival_end))
		{
			database->arrival_epoch = epoch;
			database->next_arrival = block;
			database->arrival_end = block + BLOCK;
		}
		if (database->arrival_epoch == epoch &&
			database->next_arrival + count <= database->arrival_end)
		{
			first = database->next_arrival;
			database->next_arrival += count;
		}
		SpinLockRelease(&database->mutex);
		if (first != 0)
			return first;

		block_epoch = epoch;
		block = tables_nextval(SEQUENCE_ARRIVAL);
	}
}
