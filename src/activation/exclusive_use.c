/*
 * exclusive_use.c
 *	  Notices a command that needs a database to itself.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_authid.h"
#include "utils/fmgroids.h"

#include "activation/activation.h"
#include "base/compat.h"

static bool
can_become_superuser(Oid role)
{
	Relation	  catalog = table_open(AuthIdRelationId, AccessShareLock);
	TableScanDesc scan = table_beginscan_catalog(catalog, 0, NULL);
	bool		  can = false;
	HeapTuple	  tuple;

	while (!can && (tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_authid form = (Form_pg_authid) GETSTRUCT(tuple);

		can = form->rolsuper && is_member_of_role_nosuper(role, form->oid);
	}
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
	return can;
}

/*
 * Could a connection of that role be about to drop, rename or copy the database?  The
 * system cache would fetch the row's TOAST data, which takes a connection to a database.
 */
static bool
may_claim(Oid role, Oid database)
{
	Relation	  catalog = table_open(DatabaseRelationId, AccessShareLock);
	bool		  may = true;
	ScanKeyData	  key;
	TableScanDesc scan;
	HeapTuple	  tuple;

	ScanKeyInit(&key, Anum_pg_database_oid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(database));
	scan = table_beginscan_catalog(catalog, 1, &key);
	tuple = heap_getnext(scan, ForwardScanDirection);
	if (tuple != NULL)
	{
		Form_pg_database form = (Form_pg_database) GETSTRUCT(tuple);

		may = !OidIsValid(role) || form->datistemplate ||
			  is_member_of_role_nosuper(role, form->datdba) || can_become_superuser(role);
	}
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
	return may;
}

/*
 * DROP DATABASE, a rename and a template copy take a lock, then wait for
 * connections.  They take it before they check rights, so we check too.
 */
bool
database_is_wanted_alone(Oid database)
{
	VirtualTransactionId *holders;
	LOCKTAG				  tag;
	int					  count;

	SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, database, 0);
	if (LockAcquire(&tag, RowExclusiveLock, false, true) != LOCKACQUIRE_NOT_AVAIL)
	{
		LockRelease(&tag, RowExclusiveLock, false);
		return false;
	}
	holders = GetLockConflicts(&tag, RowExclusiveLock, &count);
	for (int i = 0; i < count; i++)
	{
		const PGPROC *holder = proc_of_transaction(holders[i]);

		if (holder != NULL && may_claim(holder->roleId, database))
			return true;
	}
	return false;
}
