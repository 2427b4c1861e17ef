/*
 * change_triggers.c
 *	  Restricts who may attach broker_queue_changes() to a table.
 *
 * That trigger enqueues with the rights of the table's owner, and CREATE TRIGGER
 * by itself needs only the TRIGGER privilege.
 */
#include "postgres.h"

#include "executor/spi.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "ddl/ddl.h"

/* Runs as an event trigger, after CREATE TRIGGER. */
void
change_triggers_check_new(void)
{
	SPI_connect();
	if (SPI_execute("SELECT t.tgrelid FROM pg_catalog.pg_event_trigger_ddl_commands() c "
					"JOIN pg_catalog.pg_trigger t ON t.oid OPERATOR(pg_catalog.=) c.objid "
					"JOIN pg_catalog.pg_proc p ON p.oid OPERATOR(pg_catalog.=) t.tgfoid "
					"WHERE p.prosrc OPERATOR(pg_catalog.=) 'broker_queue_changes'",
					false, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not list new triggers");
	for (uint64 i = 0; i < SPI_processed; i++)
	{
		bool isnull;
		Oid	 table = DatumGetObjectId(
			 SPI_getbinval(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 1, &isnull));

		if (!object_ownercheck(RelationRelationId, table, GetUserId()))
			ereport(ERROR,
					(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
					 errmsg("must be owner of table %s", get_rel_name(table)),
					 errhint("broker_queue_changes() enqueues with the owner's rights.")));
	}
	SPI_finish();
}
