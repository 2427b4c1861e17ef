/*
 * triggers.c
 *	  The triggers that the extension installs for itself.
 */
#include "postgres.h"

#include "commands/event_trigger.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/inval.h"

#include "api/args.h"
#include "ddl/ddl.h"
#include "ddl/private_tables.h"
#include "ddl/references.h"
#include "shmem/outcome.h"

/*
 * Lets only superusers write the private tables with SQL.  Members of pg_write_all_data
 * could otherwise set a queue's execute_as, and so become superusers.
 */
API_FUNCTION(broker_guard_table);
Datum
broker_guard_table(PG_FUNCTION_ARGS)
{
	if (!CALLED_AS_TRIGGER(fcinfo))
		elog(ERROR, "not called as a trigger");
	if (!superuser())
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("permission denied for table %s",
						RelationGetRelationName(
							((TriggerData *) fcinfo->context)->tg_relation)),
				 errhint(
					 "Use the broker's functions.  Only a superuser can write its tables.")));

	private_tables_before_write((TriggerData *) fcinfo->context);

	/* The write makes hints and caches unreliable.  There are none before the update. */
	if (tables_installed())
	{
		CacheInvalidateRelcacheByRelid(tables_oid(TABLE_QUEUE));
		outcome_foreign_write();
	}
	return PointerGetDatum(NULL);
}

static void
before_command(Node *command)
{
	/* A dump of 1.0 grants and revokes by the old argument lists. */
	if (IsA(command, GrantStmt))
	{
		signatures_complete((GrantStmt *) command);
		return;
	}
	if (IsA(command, CreateTrigStmt))
	{
		view_trigger_allow_again((CreateTrigStmt *) command);
		return;
	}
	private_tables_before_command(command);
	queues_before_command(command);
	if (tables_installed())
		references_before_command(command);
}

static void
after_command(Node *command)
{
	if (IsA(command, GrantStmt))
	{
		distribution_after_command(command);
		return;
	}
	if (IsA(command, CreateTrigStmt))
		change_triggers_check_new();
	else if (IsA(command, CreateSchemaStmt) &&
			 ((CreateSchemaStmt *) command)->schemaElts != NIL)
		change_triggers_qualify(); /* it can create triggers too, on its own tables */
	subscriptions_after_command(command);
	queues_after_command(command);
	if (tables_installed())
		references_after_command(command);
	distribution_after_command(command);
}

/*
 * The event trigger for DDL.  Most commands that come here have nothing to do with the
 * broker.  For those on tables, views and routines, we must find that out cheaply, from
 * the parse tree or with one look-up.
 */
API_FUNCTION(broker_follow_ddl);
Datum
broker_follow_ddl(PG_FUNCTION_ARGS)
{
	EventTriggerData *data = (EventTriggerData *) fcinfo->context;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		elog(ERROR, "not called as an event trigger");
	if (IsBinaryUpgrade)
		PG_RETURN_VOID();
	if (strcmp(data->event, "ddl_command_start") == 0)
		before_command(data->parsetree);
	else if (strcmp(data->event, "ddl_command_end") == 0)
		after_command(data->parsetree);
	else
		queues_after_drop(data->parsetree);
	PG_RETURN_VOID();
}

/* Held messages may have been waiting for a server, a mapping or a privilege on one. */
API_FUNCTION(broker_follow_servers);
Datum
broker_follow_servers(PG_FUNCTION_ARGS)
{
	Node *command;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		elog(ERROR, "not called as an event trigger");
	command = ((EventTriggerData *) fcinfo->context)->parsetree;
	if (!IsBinaryUpgrade &&
		(!IsA(command, GrantStmt) ||
		 ((GrantStmt *) command)->objtype == OBJECT_FOREIGN_SERVER) &&
		tables_installed())
		outcome_review();
	PG_RETURN_VOID();
}

/*
 * Discards the database's hints.  This repairs them after a table has been changed by
 * force, and lets tests show that no message depends on them.
 */
API_FUNCTION(broker_forget_hints);
Datum
broker_forget_hints(PG_FUNCTION_ARGS)
{
	registry_forget_hints(tables_database());
	CacheInvalidateRelcacheByRelid(tables_oid(TABLE_QUEUE));
	outcome_review();
	PG_RETURN_VOID();
}
