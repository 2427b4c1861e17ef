/*
 * version.c
 *	  Says whether this database has the version of the extension that the
 *	  library was built for.
 *
 * The library knows the tables and the declarations of one version.  Only the
 * catalog is read here, because until the server is restarted the shared memory
 * may belong to the library of another release.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_extension.h"
#include "commands/dbcommands.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "store/version.h"

static bool
is_current(Relation catalog, HeapTuple tuple)
{
	bool  isnull;
	Datum version = heap_getattr(tuple, Anum_pg_extension_extversion,
								 RelationGetDescr(catalog), &isnull);

	/* The server records the new version before it runs the script. */
	if (creating_extension &&
		CurrentExtensionObject == ((Form_pg_extension) GETSTRUCT(tuple))->oid)
		return false;
	return !isnull && strcmp(TextDatumGetCString(version), EXTENSION_VERSION) == 0;
}

ExtensionState
extension_state(void)
{
	Relation	   catalog = table_open(ExtensionRelationId, AccessShareLock);
	ExtensionState state = EXTENSION_ABSENT;
	ScanKeyData	   key;
	SysScanDesc	   scan;
	HeapTuple	   tuple;

	ScanKeyInit(&key, Anum_pg_extension_extname, BTEqualStrategyNumber, F_NAMEEQ,
				CStringGetDatum("broker"));
	scan = systable_beginscan(catalog, ExtensionNameIndexId, true, NULL, 1, &key);
	tuple = systable_getnext(scan);
	if (HeapTupleIsValid(tuple))
		state = is_current(catalog, tuple) ? EXTENSION_CURRENT : EXTENSION_OUTDATED;
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return state;
}

/* For an extension that is absent or outdated. */
void
extension_report_unusable(int elevel, ExtensionState state)
{
	if (state == EXTENSION_ABSENT)
		ereport(elevel, (errcode(ERRCODE_UNDEFINED_OBJECT),
						 errmsg("extension \"broker\" is not installed in this database"),
						 errhint("Run CREATE EXTENSION broker.")));
	else
		ereport(
			elevel,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("extension \"broker\" is stopped in database \"%s\" until it is updated to version %s",
					get_database_name(MyDatabaseId), EXTENSION_VERSION),
			 errhint(
				 "Run ALTER EXTENSION broker UPDATE in that database.  Restart the server first, if it has not been restarted since the new files were installed.")));
}
