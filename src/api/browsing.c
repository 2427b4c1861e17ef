/*
 * browsing.c
 *	  Functions behind the views that list messages: a queue's, and broker.dead_letters.
 *
 * They read with the query's snapshot, work on a standby, and start no worker.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/tuplestore.h"

#include "api/args.h"
#include "base/compat.h"
#include "operations/census.h"
#include "queue/access.h"
#include "queue/message_row.h"
#include "queue/settle.h"
#include "store/blockers.h"

/*
 * Fills in a message's row for a view.  Returns false if the message is to be hidden,
 * because its side of the dialog has ended.
 */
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
				poison_next_attempt(queue, message), 0, row);
	return true;
}

typedef struct Browser
{
	int32		  queue;
	RowScan		  scan;
	Snapshot	  snapshot;
	ResourceOwner owner;
	Blockers	  blockers;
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
	browser->blockers =
		(Blockers){browser->queue, browser->snapshot, CurrentMemoryContext};
	queue_scan_begin(&browser->scan, browser->queue, browser->snapshot);
	(void) scan_key(&browser->scan, 1, BTLessStrategyNumber,
					Int16GetDatum(LANE_FINISHED));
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
		if (!show_message(queue, &message, browser->snapshot, &endpoint, &row))
			continue;
		if (message_blocker(&browser->blockers, &message) != NULL)
			message_row_put(&row, COLUMN_STATUS, Int16GetDatum(STATUS_WAITING));
		SRF_RETURN_NEXT(call, HeapTupleGetDatum(heap_form_tuple(call->tuple_desc,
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
	bool	   with_keys = may_read_queue(queue);
	Endpoint   endpoint;
	Message	   message;
	MessageRow row;

	while (message_scan_next(scan, &message))
	{
		MemoryContextSwitchTo(scratch);
		if (failure != NULL)
			message_park(queue, &message, failure_text(failure));
		if (!with_bodies)
			message.body = NULL;
		if (show_message(queue, &message, GetActiveSnapshot(), &endpoint, &row))
		{
			/*
			 * Hide the group id too.  It has a hash of the key, which could confirm a
			 * guess.
			 */
			if (!with_keys && message.key != NULL)
				row.nulls[COLUMN_MESSAGE_KEY] = row.nulls[COLUMN_CONVERSATION_GROUP_ID] =
					true;
			if (message.last_error != NULL)
				message.last_error = cstring_to_text(
					visible_error(queue, text_to_cstring(message.last_error)));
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

/* Lists the dead letters, including those that the housekeeper has yet to park. */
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
		scan_equal(&scan, Int64GetDatum(failure->key.queuing_order));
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
