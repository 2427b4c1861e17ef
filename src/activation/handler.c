/*
 * handler.c
 *	  Receives for a handler, and calls it.
 *
 * The receive, the handler's work and the answer to a system message are one
 * transaction, which the caller commits.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/objectaccess.h"
#include "funcapi.h"
#include "pgstat.h"
#include "tcop/utility.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/timeout.h"
#include "utils/typcache.h"

#include "activation/activation.h"
#include "base/compat.h"
#include "body/error.h"
#include "dialog/dialog.h"
#include "store/error_log.h"

/* A batch is closed once its messages take this much memory. */
#define BATCH_BYTES ((Size) 16 * 1024 * 1024)

static int broker_handler_batch_size = 100;

/* A dialog whose EndDialog or Error has been received. */
typedef struct Ending
{
	pg_uuid_t handle;
	bytea	 *error;
} Ending;

typedef struct Batch
{
	MemoryContext	 context;
	TupleDesc		 desc;
	ArrayBuildState *messages;
	Size			 bytes;
	List			*endings;
} Batch;

void
handler_init(void)
{
	DefineCustomIntVariable("broker.handler_batch_size",
							"Most messages that a batch handler is given at once.", NULL,
							&broker_handler_batch_size, 100, 1, 100000, PGC_USERSET, 0,
							NULL, NULL, NULL);
}

static void
collect(Receiver *receiver, MessageRow *row)
{
	Batch *batch = receiver->arg;
	int32  type = DatumGetInt32(row->values[COLUMN_MESSAGE_TYPE_ID]);
	bool   ends = type == TYPE_END_DIALOG || type == TYPE_ERROR;

	if (ends)
	{
		MemoryContext caller = MemoryContextSwitchTo(batch->context);
		Ending		 *ending = palloc0(sizeof(Ending));

		ending->handle = *DatumGetUUIDP(row->values[COLUMN_CONVERSATION_HANDLE]);
		if (type == TYPE_ERROR)
			ending->error = DatumGetByteaPCopy(row->values[COLUMN_MESSAGE_BODY]);
		batch->endings = lappend(batch->endings, ending);
		MemoryContextSwitchTo(caller);
	}
	if (!ends || receiver->queue->handle_system_messages)
	{
		Datum message =
			HeapTupleGetDatum(heap_form_tuple(batch->desc, row->values, row->nulls));

		accumArrayResult(batch->messages, message, false, batch->desc->tdtypeid,
						 batch->context);
		batch->bytes += VARSIZE(DatumGetPointer(message));
		receiver->full |= batch->bytes >= BATCH_BYTES;
	}
}

static void
call_routine(Oid routine, Datum argument, bool is_reader)
{
	LOCAL_FCINFO(call, 1);
	PgStat_FunctionCallUsage usage;
	FmgrInfo				 function;

	InvokeFunctionExecuteHook(routine);
	fmgr_info(routine, &function);
	InitFunctionCallInfoData(*call, &function, 1, InvalidOid, NULL, NULL);
	call->args[0] = (NullableDatum){argument, false};

	PushActiveSnapshot(GetTransactionSnapshot());
	if (is_reader && StatementTimeout > 0)
		enable_timeout_after(STATEMENT_TIMEOUT, StatementTimeout);

	/*
	 * No statement encloses a reader's call.  Without a transaction block, Citus would take
	 * each of the handler's statements for a whole transaction, and commit it at once.
	 */
	if (is_reader)
		BeginImplicitTransactionBlock();
	pgstat_init_function_usage(call, &usage);
	(void) FunctionCallInvoke(call);
	pgstat_end_function_usage(&usage, true);
	if (is_reader)
		EndImplicitTransactionBlock();
	if (is_reader && get_timeout_active(STATEMENT_TIMEOUT))
		disable_timeout(STATEMENT_TIMEOUT, false);
	PopActiveSnapshot();
	CommandCounterIncrement();
}

/* The refusal of a side's own message was logged when it happened. */
static void
answer(int32 queue, const Ending *ending)
{
	Dialog dialog;
	bool   open =
		dialog_lock_id(id_of_handle(&ending->handle), true, &dialog) == LOCK_TAKEN &&
		dialog.self.phase == PHASE_OPEN;

	if (ending->error != NULL &&
		!(open && dialog.self.failed && dialog.self.first_held != NOT_HOLDING))
	{
		int32 code;
		text *description;

		body_parse_error(ending->error, &code, &description);
		error_log_add(queue, &ending->handle, code, text_to_cstring(description));
	}
	if (open)
		dialog_end(&dialog, 0, NULL);
}

/* Returns how many messages it has handled.  Only a reader has on_start and handle. */
static int64
handle_next(const Queue *queue, void (*on_start)(void), pg_uuid_t *handle)
{
	bool	  is_reader = on_start != NULL;
	bool	  batched = queue->routine_kind == ROUTINE_BATCH_HANDLER;
	int32	  queue_id = queue->base.id;
	Oid		  routine = routine_find(queue);
	Batch	  batch = {.context = CurrentMemoryContext,
					   .desc = lookup_rowtype_tupdesc(tables_message_type(), -1),
					   .messages = initArrayResult(tables_message_type(),
												   CurrentMemoryContext, false)};
	Receiver  receiver = {.mode = RECEIVE_MESSAGES,
						  .top = batched ? broker_handler_batch_size : 1,
						  .max_groups = 1,
						  .for_handler = true,
						  .ignores_limits = !is_reader,
						  .emit = collect,
						  .arg = &batch,
						  .queue = queue,
						  .snapshot = GetActiveSnapshot()};
	ListCell *cell;

	/* The handler would fail too, and its message be blamed. */
	PreventCommandIfReadOnly("a broker handler");
	message_check_type(batch.desc, 0);
	receive_now(&receiver);
	ReleaseTupleDesc(batch.desc);
	if (receiver.count == 0)
		return 0;
	if (is_reader)
	{
		*handle = receiver.first_handle;
		on_start();
		receive_share_work(&receiver);
	}

	if (batch.messages->nelems > 0)
		call_routine(routine,
					 batched ?
						 makeMdArrayResult(batch.messages, 1, &batch.messages->nelems,
										   (int[]){1}, batch.context, false) :
						 batch.messages->dvalues[0],
					 is_reader);
	definitions_begin();
	foreach(cell, batch.endings)
		answer(queue_id, lfirst(cell));
	return receiver.count;
}

/*
 * For a reader: handles one message or one batch, and returns false if there is none.
 * Before any user code runs, sets *handle to the first message's and calls on_start.
 */
bool
handler_run(const Queue *queue, void (*on_start)(void), pg_uuid_t *handle)
{
	return handle_next(queue, on_start, handle) > 0;
}

/* The same within a user's statement, whatever the rate_limit.  Returns how many. */
int64
handler_run_here(const Queue *queue)
{
	return handle_next(queue, NULL, NULL);
}
