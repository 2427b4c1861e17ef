/*
 * counters.c
 *	  Numbers from the private sequences.
 *
 * nextval() would change what lastval() tells the application, so a sequence is
 * advanced with setval() instead.  The busy ones advance a block at a time.  The
 * block is shared, so numbers rise across all connections, and its WAL record
 * precedes that of any row numbered from it.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "utils/fmgrprotos.h"

#include "base/compat.h"
#include "store/counters.h"
#include "store/definitions.h"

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

/*
 * Returns the first of the next size numbers, which is not below lowest even if
 * somebody has set the sequence back.  The caller keeps others out.
 */
static int64
advance(SequenceId sequence, int size, int64 lowest)
{
	Datum oid = ObjectIdGetDatum(tables_sequence(sequence));
	LOCAL_FCINFO(call, 1);
	int64 first;
	Oid	  user;
	int	  context;

	GetUserIdAndSecContext(&user, &context);
	SetUserIdAndSecContext(BOOTSTRAP_SUPERUSERID, context | SECURITY_LOCAL_USERID_CHANGE);
	InitFunctionCallInfoData(*call, NULL, 1, InvalidOid, NULL, NULL);
	call->args[0] = (NullableDatum){oid, false};
	first = DatumGetInt64(pg_sequence_last_value(call)) + 1;
	if (call->isnull)
		first = sequences[sequence].start;
	first = Max(first, lowest);
	(void) DirectFunctionCall2(setval_oid, oid, Int64GetDatum(first + size - 1));
	SetUserIdAndSecContext(user, context);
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

		first = advance(sequence, size, spent.epoch == epoch ? spent.end : 0);
		SpinLockAcquire(&database->mutex);
		database->blocks[sequence] = (NumberBlock){epoch, first + count, first + size};
		SpinLockRelease(&database->mutex);
	}
	LockRelease(&tag, ExclusiveLock, false);
	return first;
}
