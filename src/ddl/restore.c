/*
 * restore.c
 *	  Decides whether rows may be loaded into the private tables.
 *
 * Dumped rows refer to definitions by number, so they mean the same only among the
 * definitions that were dumped with them.  A restore may therefore begin only where there
 * are none.  It takes many transactions and perhaps many sessions, each of which shows
 * that it is under way by holding a lock until it ends.
 *
 * A dump also creates its extensions, whose scripts may make definitions.  The dump has
 * those too, under other numbers, so the ones that were just made give way.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "utils/snapmgr.h"

#include "base/compat.h"
#include "ddl/private_tables.h"
#include "store/definitions.h"

/* The kinds of advisory lock that SQL can take are 1 and 2. */
#define RESTORE_LOCK_KIND 0x6272
#define START_LOCK_KIND 0x6273

/* Copies of a table's rows, as they are now. */
static List *
rows_of(Relation heap, int limit)
{
	Snapshot	  snapshot = RegisterSnapshot(GetLatestSnapshot());
	TableScanDesc scan = table_beginscan(heap, snapshot, 0, NULL);
	List		 *tuples = NIL;
	HeapTuple	  tuple;

	while (list_length(tuples) < limit &&
		   (tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
		tuples = lappend(tuples, heap_copytuple(tuple));
	table_endscan(scan);
	UnregisterSnapshot(snapshot);
	return tuples;
}

static bool
has_rows(TableId table)
{
	Relation heap = tables_open_any_version(table, AccessShareLock);
	bool	 found = rows_of(heap, 1) != NIL;

	table_close(heap, AccessShareLock);
	return found;
}

/* For the rows that belong to queues, once all the queues have been removed. */
static void
clear_table(TableId table)
{
	Relation  heap = tables_open_any_version(table, RowExclusiveLock);
	ListCell *cell;

	foreach(cell, rows_of(heap, INT_MAX))
		simple_heap_delete(heap, &((HeapTuple) lfirst(cell))->t_self);
	table_close(heap, NoLock);
}

/*
 * Removes the definitions from that id on, unless it is 0.  Returns false if the database
 * has any other that is not built in, and the caller must then raise an error.
 */
static bool
clear_definitions(uint32 first, int *removed)
{
	for (TableId table = TABLE_SCHEMA_COLLECTION; table <= TABLE_BINDING; table++)
	{
		Relation  heap = tables_open_any_version(table, RowExclusiveLock);
		int		  column = tables_find_column(heap, "id", INT4OID) + 1;
		ListCell *cell;

		foreach(cell, rows_of(heap, INT_MAX))
		{
			HeapTuple tuple = lfirst(cell);
			bool	  isnull;
			int32	  id = DatumGetInt32(
					heap_getattr(tuple, column, RelationGetDescr(heap), &isnull));

			if (id < FIRST_USER_ID)
				continue;
			if (first == 0 || (uint32) id < first)
				return false;
			simple_heap_delete(heap, &tuple->t_self);
			(*removed)++;
		}
		table_close(heap, NoLock);
	}
	if (*removed > 0)
	{
		clear_table(TABLE_SUBSCRIPTION);
		clear_table(TABLE_SCHEDULE);
	}
	CommandCounterIncrement();
	return true;
}

/* The id from which on scripts have made the definitions, if nothing uses them; else 0. */
static uint32
take_scripted(SharedDatabase *database)
{
	if (database == NULL || has_rows(TABLE_MESSAGE) || has_rows(TABLE_ENDPOINT))
		return 0;
	return pg_atomic_exchange_u32(&database->first_scripted, 0);
}

/* If the removal is undone, the restore must not go on among those definitions. */
static SharedDatabase *cleared;

static void
at_subtransaction_end(SubXactEvent event, SubTransactionId subid, SubTransactionId parent,
					  void *arg)
{
	if (cleared != NULL && event == SUBXACT_EVENT_ABORT_SUB)
		(void) pg_atomic_fetch_add_u32(&cleared->restore_round, 1);
}

static void
at_transaction_end(XactEvent event, void *arg)
{
	if (cleared != NULL && (event == XACT_EVENT_ABORT || event == XACT_EVENT_PREPARE))
		(void) pg_atomic_fetch_add_u32(&cleared->restore_round, 1);
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT ||
		event == XACT_EVENT_PREPARE)
		cleared = NULL;
}

void
restore_init(void)
{
	RegisterXactCallback(at_transaction_end, NULL);
	RegisterSubXactCallback(at_subtransaction_end, NULL);
}

/* A session may stay long after its restore, so its lock counts for one round only. */
static LOCKTAG
under_way_lock(SharedDatabase *database, Relation table)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, RelationGetNamespace(table),
						 database ? pg_atomic_read_u32(&database->restore_round) : 0,
						 RESTORE_LOCK_KIND);
	return tag;
}

static bool
is_locked_by_another(const LOCKTAG *tag)
{
	if (LockAcquire(tag, ShareLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return true;
	LockRelease(tag, ShareLock, false);
	return false;
}

/* Call this before SQL inserts into a private table. */
void
restore_join(Relation table)
{
	SharedDatabase *database = tables_installed() ? tables_database() : NULL;
	LOCKTAG			under_way = under_way_lock(database, table);
	LOCKTAG			start;
	int				removed = 0;

	if (LockHeldByMe(&under_way, RowExclusiveLock, false))
		return;

	/* Sessions that join together must not take each other's test for a restore. */
	SET_LOCKTAG_ADVISORY(start, MyDatabaseId, 0, 0, START_LOCK_KIND);
	(void) LockAcquire(&start, ExclusiveLock, false, false);
	under_way = under_way_lock(database, table);
	if (!is_locked_by_another(&under_way) &&
		!clear_definitions(take_scripted(database), &removed))
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("cannot load rows into \"broker_internal.%s\"",
						RelationGetRelationName(table)),
				 errdetail(
					 "This database has queues or other broker definitions of its own, "
					 "and the rows would be attached to the wrong ones."),
				 errhint(
					 "Restore into a database that has none, such as one restored with "
					 "--schema-only.  To leave out the broker's data, dump with "
					 "--exclude-table-data='broker_internal.*'.")));
	(void) LockAcquire(&under_way, RowExclusiveLock, true, false);

	/* The others must not go on until they see what has been removed. */
	if (removed == 0)
	{
		LockRelease(&start, ExclusiveLock, false);
		return;
	}
	cleared = database;
	ereport(WARNING,
			(errmsg(
				 "the restore replaces the broker definitions that scripts of extensions have made"),
			 errhint("Create again any that the dump does not have.")));
}
