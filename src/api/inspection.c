/*
 * inspection.c
 *	  Functions behind the views of queues, endpoints and dead letters.
 *
 * They read with the query's snapshot, work on a standby, and wake nothing.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/tuplestore.h"

#include "api/args.h"
#include "compat.h"
#include "dialog/dialog.h"
#include "dialog/receive.h"
#include "operations/census.h"
#include "transport/transport.h"

static Datum
result_record(FunctionCallInfo fcinfo, Row *row)
{
	if (fcinfo->flinfo->fn_extra == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
		TupleDesc	  desc;

		(void) get_call_result_type(fcinfo, NULL, &desc);
		fcinfo->flinfo->fn_extra = BlessTupleDesc(desc);
		MemoryContextSwitchTo(caller);
	}
	return HeapTupleGetDatum(
		heap_form_tuple(fcinfo->flinfo->fn_extra, row->values, row->nulls));
}

API_FUNCTION(broker_queue_facts);
Datum
broker_queue_facts(PG_FUNCTION_ARGS)
{
	const Queue *queue;
	Row			 row = {0};
	int64		 culprit;
	bool		 watch;

	definitions_begin();
	queue = queue_by_id(arg_int32(fcinfo, 0));
	if (queue == NULL)
		PG_RETURN_NULL();
	watch = may_watch_queue(queue);
	row_set(&row, 0, ObjectIdGetDatum(queue->relation), OidIsValid(queue->relation));
	row_set(&row, 1, ObjectIdGetDatum(queue->owner), OidIsValid(queue->owner));
	row_set(&row, 2, BoolGetDatum(queue_is_on(queue)), true);
	row_set_string(&row, 3, queue_disabled_reason(queue, &culprit));
	row.nulls[3] |= !watch;
	row_set(&row, 4, Int64GetDatum(culprit), culprit != 0 && watch);
	row_set(&row, 5,
			BoolGetDatum(
				watch || queue_allows(queue, GetUserId(), ACL_ALL_RIGHTS_RELATION) ||
				object_ownercheck(DatabaseRelationId, MyDatabaseId, GetUserId())),
			true);
	row_set(&row, 6, BoolGetDatum(watch), true);
	row_set(&row, 7, BoolGetDatum(queue_allows(queue, GetUserId(), ACL_SELECT)), true);
	PG_RETURN_DATUM(result_record(fcinfo, &row));
}

API_FUNCTION(broker_identity);
Datum
broker_identity(PG_FUNCTION_ARGS)
{
	const Identity *identity;
	Row				row = {0};

	definitions_begin();
	identity = identity_get();
	row.values[0] = UUIDPGetDatum(&identity->guid);
	row.values[1] = BoolGetDatum(identity->enabled);
	row.values[2] = BoolGetDatum(identity->honor_priority);
	row.values[3] = BoolGetDatum(identity->moved);
	row.values[4] = BoolGetDatum(identity->default_route);
	PG_RETURN_DATUM(result_record(fcinfo, &row));
}

/* Reads a dialog, if the current user may watch it.  A closed side may hold a farewell. */
static bool
read_dialog(const pg_uuid_t *handle, Dialog *dialog)
{
	definitions_begin();
	if (!endpoint_read(id_of_handle(handle), GetActiveSnapshot(), &dialog->self) ||
		!uuid_equal(handle, &dialog->self.handle))
		return false;
	dialog->queue = queue_of_service(dialog->self.service);
	if (dialog->queue == NULL || !may_watch_queue(dialog->queue))
		return false;
	dialog_read_far_side(dialog, GetActiveSnapshot());
	return true;
}

API_FUNCTION(broker_endpoint_facts);
Datum
broker_endpoint_facts(PG_FUNCTION_ARGS)
{
	Dialog			 dialog;
	const Endpoint	*peer = &dialog.peer;
	const pg_uuid_t *far_broker = &dialog.self.far_broker;
	Security		 security = SECURITY_NONE;
	int64			 arrived = 0;
	Row				 row = {0};
	Task			 timer = {0};

	if (!read_dialog(arg_uuid(fcinfo, 0), &dialog))
		PG_RETURN_NULL();
	if (dialog.has_peer)
		arrived =
			peer->first_held != NOT_HOLDING ? peer->first_held : peer->send_sequence;
	(void) task_find(dialog.self.id, TASK_TIMER, GetActiveSnapshot(), &timer);

	row_set_string(&row, 0, state_code(dialog_state(&dialog)));
	row_set_string(&row, 1, state_name(dialog_state(&dialog)));
	row_set(&row, 2, Int64GetDatum(arrived), true);
	row_set(&row, 3,
			Int64GetDatum(
				dialog_state(&dialog) == STATE_DISCONNECTED_INBOUND ? arrived - 1 : -1),
			true);
	row_set(&row, 4, TimestampTzGetDatum(timer.due), timer.endpoint != 0);
	if (dialog.is_remote && remote_is_pinned(&dialog.remote))
		far_broker = &dialog.remote.far_broker;
	else if (dialog.has_peer && !dialog.is_remote)
		far_broker = &identity_get()->guid;
	row_set(&row, 5, UUIDPGetDatum(far_broker), !uuid_is_nil(far_broker));
	if (dialog.is_remote)
		security = dialog.remote.security;
	row_set_string(&row, 6,
				   security == SECURITY_FULL	  ? "full" :
				   security == SECURITY_ANONYMOUS ? "anonymous" :
													"none");
	row_set_string(&row, 7, security != SECURITY_NONE ? dialog.remote.far_role : NULL);
	PG_RETURN_DATUM(result_record(fcinfo, &row));
}

API_FUNCTION(broker_get_transmission_status);
Datum
broker_get_transmission_status(PG_FUNCTION_ARGS)
{
	Dialog dialog;

	PG_RETURN_TEXT_P(cstring_to_text(
		read_dialog(arg_uuid(fcinfo, 0), &dialog) ? transport_status(&dialog) : ""));
}

/* Returns false for a message that crossed with the end of its dialog. */
static bool
show_message(const Queue *queue, const Message *message, Snapshot snapshot,
			 Endpoint *endpoint, MessageRow *row)
{
	bool in_dialog = line_is_dialog(message->line);

	if (in_dialog &&
		(!endpoint_read(endpoint_of_line(message->line), snapshot, endpoint) ||
		 endpoint->phase != PHASE_OPEN))
		return false;
	message_row(queue, message, in_dialog ? endpoint : NULL,
				poison_next_attempt(queue, message), row);
	return true;
}

typedef struct Browser
{
	int32		  queue;
	RowScan		  scan;
	Snapshot	  snapshot;
	ResourceOwner owner;
} Browser;

static void
stop_browsing(Datum arg)
{
	Browser		 *browser = (Browser *) DatumGetPointer(arg);
	ResourceOwner caller = CurrentResourceOwner;

	CurrentResourceOwner = browser->owner;
	scan_end(&browser->scan);
	UnregisterSnapshot(browser->snapshot);
	CurrentResourceOwner = caller;
}

static void
start_browsing(FunctionCallInfo fcinfo)
{
	const pg_uuid_t *uuid = arg_uuid(fcinfo, 0);
	const Queue		*queue = queue_by_uuid(uuid);
	FuncCallContext *call;
	MemoryContext	 caller;
	Browser			*browser;

	if (queue == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT),
						errmsg("the queue behind this view does not exist"),
						errhint("After a schema-only restore, create it again with "
								"broker_create_queue().")));
	queue_check_right(queue, GetUserId(), ACL_SELECT);

	call = SRF_FIRSTCALL_INIT();
	caller = MemoryContextSwitchTo(call->multi_call_memory_ctx);
	(void) get_call_result_type(fcinfo, NULL, &call->tuple_desc);
	message_check_type(call->tuple_desc, 0);
	call->user_fctx = browser = palloc(sizeof(Browser));
	browser->queue = queue->base.id;
	browser->owner = CurrentResourceOwner;
	browser->snapshot = RegisterSnapshot(GetActiveSnapshot());
	queue_scan_begin(&browser->scan, browser->queue, browser->snapshot);
	RegisterExprContextCallback(((ReturnSetInfo *) fcinfo->resultinfo)->econtext,
								stop_browsing, PointerGetDatum(browser));
	MemoryContextSwitchTo(caller);
}

/* A queue's view.  It returns a row at a time, so that LIMIT is quick. */
API_FUNCTION(broker_queue_messages);
Datum
broker_queue_messages(PG_FUNCTION_ARGS)
{
	FuncCallContext *call;
	Browser			*browser;
	const Queue		*queue;

	definitions_begin();
	if (SRF_IS_FIRSTCALL())
		start_browsing(fcinfo);
	call = SRF_PERCALL_SETUP();
	browser = call->user_fctx;
	queue = queue_by_id(browser->queue);

	while (queue != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(call->multi_call_memory_ctx);
		bool		  found = scan_next(&browser->scan, ForwardScanDirection);
		Endpoint	  endpoint;
		Message		  message;
		MessageRow	  row;

		MemoryContextSwitchTo(caller);
		if (!found)
			break;
		message_decode(&browser->scan, &message);
		if (show_message(queue, &message, browser->snapshot, &endpoint, &row))
			SRF_RETURN_NEXT(call,
							HeapTupleGetDatum(heap_form_tuple(call->tuple_desc,
															  row.values, row.nulls)));
	}
	UnregisterExprContextCallback(((ReturnSetInfo *) fcinfo->resultinfo)->econtext,
								  stop_browsing, PointerGetDatum(browser));
	stop_browsing(PointerGetDatum(browser));
	SRF_RETURN_DONE(call);
}

static void
add_dead_letters(ReturnSetInfo *result, const Queue *queue, RowScan *scan,
				 const Failure *failure)
{
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext scratch =
		AllocSetContextCreate(caller, "broker row", ALLOCSET_DEFAULT_SIZES);
	bool	   with_bodies = queue_allows(queue, GetUserId(), ACL_SELECT);
	Endpoint   endpoint;
	Message	   message;
	MessageRow row;

	while (message_scan_next(scan, &message))
	{
		MemoryContextSwitchTo(scratch);
		if (failure != NULL)
			message_park(&message, failure);
		if (!with_bodies)
			message.body = NULL;
		if (show_message(queue, &message, GetActiveSnapshot(), &endpoint, &row))
		{
			row.values[MESSAGE_COLUMNS] = ObjectIdGetDatum(queue->relation);
			row.values[MESSAGE_COLUMNS + 1] =
				Int32GetDatum(failure ? failure->count : message.attempts);
			row.values[MESSAGE_COLUMNS + 2] = PointerGetDatum(message.last_error);
			row.nulls[MESSAGE_COLUMNS] = !OidIsValid(queue->relation);
			row.nulls[MESSAGE_COLUMNS + 1] = false;
			row.nulls[MESSAGE_COLUMNS + 2] = message.last_error == NULL;
			tuplestore_putvalues(result->setResult, result->setDesc, row.values,
								 row.nulls);
		}
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	scan_end(scan);
	MemoryContextDelete(scratch);
}

/* Includes those that the housekeeper has yet to park. */
API_FUNCTION(broker_dead_letters);
Datum
broker_dead_letters(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	ListCell	  *cell;
	RowScan		   scan;

	definitions_begin();
	InitMaterializedSRF(fcinfo, 0);
	message_check_type(result->setDesc, EXTRA_COLUMNS);
	foreach(cell, failures_unsettled(MyDatabaseId, tables_installation()))
	{
		const Failure *failure = lfirst(cell);
		const Queue	  *queue = queue_by_id(failure->queue);

		if (queue == NULL || !may_watch_queue(queue) ||
			poison_fate(queue, failure, false) != FATE_PARK)
			continue;
		lane_scan_begin(&scan, failure->queue, failure->lane, GetActiveSnapshot());
		scan_equal(&scan, Int64GetDatum(failure->key.place));
		add_dead_letters(result, queue, &scan, failure);
	}
	foreach(cell, definitions_all(KIND_QUEUE))
	{
		const Queue *queue = lfirst(cell);

		if (!may_watch_queue(queue))
			continue;
		lane_scan_begin(&scan, queue->base.id, LANE_PARKED, GetActiveSnapshot());
		add_dead_letters(result, queue, &scan, NULL);
	}
	return (Datum) 0;
}
