/*
 * counters.c
 *	  Numbers from the private sequences.
 *
 * nextval() would change what lastval() tells the application, so a sequence is
 * advanced with setval() instead.  The busy ones advance a block at a time.  The
 * block is shared, so numbers rise across all connections, and its WAL record
 * precedes that of any row numbered from it.
 *
 * The sequences carry the numbers into a dump, but pg_write_all_data can set them.
 * So one is believed only until it has a high-water mark; see high_water.c.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_sequence.h"
#include "utils/fmgrprotos.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "store/counters.h"
#include "store/definitions.h"
#include "store/high_water.h"

static const struct
{
	int64 start;
	int	  block;
} sequences[SEQUENCE_COUNT] = {
	[SEQUENCE_DEFINITION] = {FIRST_USER_ID, 1},
	[SEQUENCE_DIALOG] = {1, 1024},
	[SEQUENCE_ARRIVAL] = {1, 1024},
	[SEQUENCE_ERROR] = {1, 1},
};

/* Returns 0 if it has never been advanced. */
static int64
last_value(Datum sequence)
{
	LOCAL_FCINFO(call, 1);
	Datum last;

	InitFunctionCallInfoData(*call, NULL, 1, InvalidOid, NULL, NULL);
	call->args[0] = (NullableDatum){sequence, false};
	last = pg_sequence_last_value(call);
	return call->isnull ? 0 : DatumGetInt64(last);
}

/* One that has been set near its end would leave too few numbers, and is ignored. */
static int64
plausible_last_value(Datum sequence)
{
	HeapTuple tuple = SearchSysCacheCopy1(SEQRELID, sequence);
	int64	  last = last_value(sequence);

	if (tuple == NULL)
		elog(ERROR, "cache lookup failed for sequence %u", DatumGetObjectId(sequence));
	return last <= ((Form_pg_sequence) GETSTRUCT(tuple))->seqmax / 2 ? last : 0;
}

/* Returns the first of the next size numbers.  The caller keeps others out. */
static int64
advance(SequenceId sequence, int size, NumberBlock spent, uint32 epoch)
{
	Datum oid = ObjectIdGetDatum(tables_sequence(sequence));
	int64 mark = high_water_read(sequence);
	int64 first;
	Oid	  user;
	int	  context;

	GetUserIdAndSecContext(&user, &context);
	SetUserIdAndSecContext(BOOTSTRAP_SUPERUSERID, context | SECURITY_LOCAL_USERID_CHANGE);

	/*
	 * A restore brings rows of which the mark knows nothing.  It shows as a new
	 * epoch or, if the server has restarted since, as a sequence that differs.
	 */
	if (spent.epoch == epoch)
		mark = Max(mark, spent.end - 1);
	else if (mark == 0)
		mark = high_water_measure(sequence, plausible_last_value(oid));
	else if (spent.end != 0 || mark != last_value(oid))
		mark = high_water_measure(sequence, mark);
	first = Max(mark + 1, sequences[sequence].start);

	(void) DirectFunctionCall2(setval_oid, oid, Int64GetDatum(first + size - 1));
	SetUserIdAndSecContext(user, context);
	high_water_write(sequence, first + size - 1);
	return first;
}

/* Returns 0 if the block is spent, or from before a restore, which starts a new epoch. */
static int64
take_from_block(SharedDatabase *database, SequenceId sequence, int count)
{
	NumberBlock *block = &database->blocks[sequence];
	int64		 first = 0;

	SpinLockAcquire(&database->mutex);
	if (block->epoch == pg_atomic_read_u32(&database->epoch) &&
		block->next + count <= block->end)
	{
		first = block->next;
		block->next += count;
	}
	SpinLockRelease(&database->mutex);
	return first;
}

/* Returns the first of count consecutive numbers. */
int64
counter_draw(SequenceId sequence, int count)
{
	SharedDatabase *database = tables_database();
	int64			first = take_from_block(database, sequence, count);
	LOCKTAG			tag;

	StaticAssertStmt(SEQUENCE_COUNT <= lengthof(database->blocks),
					 "too few number blocks");
	if (likely(first != 0))
		return first;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, tables_sequence(sequence), 0, 0);
	(void) LockAcquire(&tag, ExclusiveLock, false, false);
	first = take_from_block(database, sequence, count);
	if (first == 0)
	{
		uint32		epoch = pg_atomic_read_u32(&database->epoch);
		int			size = Max(count, sequences[sequence].block);
		NumberBlock spent = database->blocks[sequence];

		first = advance(sequence, size, spent, epoch);
		SpinLockAcquire(&database->mutex);
		database->blocks[sequence] = (NumberBlock){epoch, first + count, first + size};
		SpinLockRelease(&database->mutex);
	}
	LockRelease(&tag, ExclusiveLock, false);
	return first;
}
