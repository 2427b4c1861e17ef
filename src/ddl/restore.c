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
#include "catalog/dependency.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "utils/snapmgr.h"

#include "base/compat.h"
#include "ddl/private_tables.h"
#include "store/definitions.h"
#include "store/queue_names.h"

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

/* The rows of a table of definitions that are not built in. */
static List *
definitions_in(Relation heap)
{
	int		  column = tables_find_column(heap, "id", INT4OID) + 1;
	List	 *tuples = rows_of(heap, INT_MAX);
	ListCell *cell;

	foreach(cell, tuples)
	{
		bool isnull;

		if (DatumGetInt32(heap_getattr(lfirst(cell), column, RelationGetDescr(heap),
									   &isnull)) < FIRST_USER_ID)
			tuples = foreach_delete_current(tuples, cell);
	}
	return tuples;
}

/* The transactions that created or last updated an extension other than ours. */
static List *
script_transactions(void)
{
	Relation  catalog = table_open(ExtensionRelationId, AccessShareLock);
	Oid		  ours = get_extension_oid("broker", false);
	List	 *xids = NIL;
	ListCell *cell;

	foreach(cell, rows_of(catalog, INT_MAX))
	{
		HeapTuple tuple = lfirst(cell);

		if (((Form_pg_extension) GETSTRUCT(tuple))->oid != ours)
			xids = lappend_oid(xids, HeapTupleHeaderGetRawXmin(tuple->t_data));
	}
	table_close(catalog, AccessShareLock);
	return xids;
}

static bool
has_rows(TableId table)
{
	Relation heap = tables_open_any_version(table, AccessShareLock);
	bool	 found = rows_of(heap, 1) != NIL;

	table_close(heap, AccessShareLock);
	return found;
}

/* Does every queue's view belong to an extension? */
static bool
extensions_own_all_queues(void)
{
	ListCell *cell;

	foreach(cell, queue_names_all())
	{
		const QueueNames *queue = lfirst(cell);

		if (queue->id >= FIRST_USER_ID &&
			!OidIsValid(
				getExtensionOfObject(RelationRelationId, queue_names_view(queue))))
			return false;
	}
	return true;
}

/*
 * Removes the definitions that scripts of extensions have made, if they are unused.  Returns
 * false if the database has any other, and the caller must then raise an error.
 */
static bool
clear_definitions(bool *removed)
{
	List *scripts = extensions_own_all_queues() && !has_rows(TABLE_MESSAGE) &&
							!has_rows(TABLE_ENDPOINT) ?
						script_transactions() :
						NIL;

	for (TableId id = TABLE_SCHEMA_COLLECTION; id <= TABLE_BINDING; id++)
	{
		Relation  heap = tables_open_any_version(id, RowExclusiveLock);
		ListCell *cell;

		foreach(cell, definitions_in(heap))
		{
			HeapTuple tuple = lfirst(cell);

			if (!list_member_oid(scripts, HeapTupleHeaderGetRawXmin(tuple->t_data)))
				return false;
			simple_heap_delete(heap, &tuple->t_self);
			*removed = true;
		}
		table_close(heap, NoLock);
	}
	CommandCounterIncrement();
	return true;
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
	LOCKTAG under_way;
	LOCKTAG start;
	bool	removed = false;

	/* A session may stay long after its restore.  A new definition makes its lock void. */
	SET_LOCKTAG_ADVISORY(under_way, MyDatabaseId, RelationGetNamespace(table),
						 tables_installed() ?
							 pg_atomic_read_u32(&tables_database()->definitions_made) :
							 0,
						 RESTORE_LOCK_KIND);
	if (LockHeldByMe(&under_way, RowExclusiveLock, false))
		return;

	/* Sessions that join together must not take each other's test for a restore. */
	SET_LOCKTAG_ADVISORY(start, MyDatabaseId, 0, 0, START_LOCK_KIND);
	(void) LockAcquire(&start, ExclusiveLock, false, false);
	if (!is_locked_by_another(&under_way) && !clear_definitions(&removed))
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
	if (!removed)
		LockRelease(&start, ExclusiveLock, false);
}
