/*
 * events.c
 *	  SQL functions for event notifications.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/tuplestore.h"

#include "api/args.h"
#include "base/compat.h"
#include "body/encoding.h"
#include "events/events.h"

/* The scope is argument n, and the queue the next. */
static NotificationName
arg_notification(FunctionCallInfo fcinfo, int n, Oid *queue)
{
	*queue = PG_ARGISNULL(n + 1) ? InvalidOid : arg_oid(fcinfo, n + 1);
	return (NotificationName){arg_string(fcinfo, 0), arg_string(fcinfo, n),
							  PG_ARGISNULL(n + 1) ? NULL : queue};
}

API_FUNCTION(broker_create_event_notification);
Datum
broker_create_event_notification(PG_FUNCTION_ARGS)
{
	Oid					queue;
	NotificationName	name = arg_notification(fcinfo, 3, &queue);
	NotificationOptions options = {.events = arg_strings(fcinfo, 1),
								   .service = arg_string(fcinfo, 2),
								   .min_severity = arg_optional_int32(fcinfo, 6)};

	api_enter();
	if (pg_strcasecmp(arg_string(fcinfo, 5), CURRENT_DATABASE) != 0)
		options.broker = arg_broker_instance(fcinfo, 5);
	notification_create(&name, &options, arg_bool(fcinfo, 7));
	PG_RETURN_VOID();
}

API_FUNCTION(broker_drop_event_notification);
Datum
broker_drop_event_notification(PG_FUNCTION_ARGS)
{
	Oid				 queue;
	NotificationName name = arg_notification(fcinfo, 2, &queue);

	api_enter();
	notification_drop(&name, arg_bool(fcinfo, 1));
	PG_RETURN_VOID();
}

API_FUNCTION(broker_report_ddl);
Datum
broker_report_ddl(PG_FUNCTION_ARGS)
{
	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		elog(ERROR, "not called as an event trigger");
	command_on_trigger((EventTriggerData *) fcinfo->context);
	PG_RETURN_VOID();
}

API_FUNCTION(broker_eventdata);
Datum
broker_eventdata(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	ListCell	  *cell;

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	foreach(cell, command_events())
	{
		const bytea	  *body = ((Event *) lfirst(cell))->body;
		StringInfoData xml;
		Row			   row = {0};

		initStringInfo(&xml);
		(void) body_append_utf8(&xml, VARDATA(body), (int) VARSIZE(body) - VARHDRSZ,
								true);
		row_set_string(&row, 0, xml.data);
		tuplestore_putvalues(result->setResult, result->setDesc, row.values, row.nulls);
	}
	return (Datum) 0;
}

API_FUNCTION(broker_event_types);
Datum
broker_event_types(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	ListCell	  *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, event_types())
	{
		const EventType *type = lfirst(cell);
		Row				 row = {.values = {Int32GetDatum(type->code)}};

		row_set_string(&row, 1, type->name);
		row_set(&row, 2, Int32GetDatum(type->parent), type->parent != 0);
		row_set_string(&row, 3,
					   type->level == SCOPE_QUEUE  ? "queue" :
					   type->level == SCOPE_SERVER ? "server" :
													 "database");
		tuplestore_putvalues(result->setResult, result->setDesc, row.values, row.nulls);
	}
	return (Datum) 0;
}
