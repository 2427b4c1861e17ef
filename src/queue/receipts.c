/*
 * receipts.c
 *	  Remembers a transaction's receives, and reports them as failed if it rolls back.
 *
 * One transaction can make several receives, and we cannot prevent that.  If they are
 * rolled back together, we count a failure for each.  But if several would have the
 * same fate in one queue, only the last one gets it, because a loop ends at the message
 * that it cannot handle.
 *
 * A receive is excused, and not counted, if the error was no fault of its message.
 */
#include "postgres.h"

#include "access/xact.h"
#include "mb/pg_wchar.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "queue/receipts.h"
#include "shmem/workers.h"
#include "store/attempt.h"

/* A receive that this transaction has made. */
typedef struct Receipt
{
	SubTransactionId subid;
	TransactionId	 xid;
	bool			 has_limit; /* a failure can lead to a delay or to on_poison */
	bool			 alone;
	bool			 is_excused;

	/* The rest is set only for a message received alone. */
	bool		 is_counted;
	FailureKey	 key;
	SharedQueue *queue;
	uint32		 generation;
	int16		 lane;
	int32		 attempt;
	Fate		 fate;
	int64		 queuing_order;
	pg_uuid_t	 handle;
} Receipt;

/* The newest receipts.  If older ones roll back, the next receiver will report them. */
static Receipt receipts[256];
static int	   nreceipts;

/* The transaction that last received for a handler. */
static TransactionId handler_xid;

static SharedDatabase	 *database;
static char				  last_error[ERROR_TEXT_BYTES];
static uint64			  progress;
static emit_log_hook_type next_log_hook;

static Failure
failure_of(const Receipt *receipt, int32 count)
{
	return (Failure){.key = receipt->key,
					 .queue = receipt->queue->id,
					 .generation = receipt->generation,
					 .lane = receipt->lane,
					 .count = count,
					 .time = GetCurrentTimestamp()};
}

/*
 * Forgets the older half of the receipts, and their entries in shared memory.  After a
 * rollback, the next receiver will take those messages for a failed batch.
 */
static void
drop_older_receipts(void)
{
	nreceipts /= 2;
	for (int i = 0; i < nreceipts; i++)
	{
		if (receipts[i].is_counted)
			failure_forget(&receipts[i].key);
	}
	memmove(receipts, &receipts[nreceipts], nreceipts * sizeof(Receipt));
}

/* Is the error about the transaction's circumstances, and not about what it received? */
static bool
is_excuse(const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_T_R_SERIALIZATION_FAILURE ||
		   error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED ||
		   (MyWorker != NULL && MyWorker->evicted);
}

/*
 * Takes note of an error before it rolls anything back.  It may yet be caught,
 * so the latest error decides whether the receives are excused.
 */
static void
note_error(const ErrorData *error)
{
	bool is_refusal =
		error->message_id != NULL && strcmp(error->message_id, DISCARD_REFUSAL) == 0;
	const char *message = error->message ? error->message : "";

	strlcpy(last_error, message,
			pg_mbcliplen(message, (int) strlen(message), ERROR_TEXT_BYTES - 1) + 1);
	(void) make_storable(last_error);
	for (int i = 0; i < nreceipts; i++)
	{
		Receipt *receipt = &receipts[i];

		/* A query that drops rows is not excused in a handler, where it is a bug. */
		bool excused = is_excuse(error) || (is_refusal && receipt->xid != handler_xid);

		if (receipt->is_excused == excused)
			continue;
		receipt->is_excused = excused;
		if (!excused)
			failure_withdraw_excuse(receipt->xid);
		else if (!failure_is_excused(receipt->xid))
			failure_excuse(receipt->xid);
	}
}

/* Runs as a context callback, and so sees an error even if PL/pgSQL goes on to catch it. */
static void
inspect_report(void *arg)
{
	ErrorData *error = nreceipts > 0 ? error_in_progress() : NULL;

	if (error != NULL)
		note_error(error);
}

/*
 * Adds that callback at the bottom of the error context stack.  It stays there at least
 * until the code that called us returns to the client, and with the extended protocol
 * until the next error.  Once it has gone, errors reach us through the log hook instead.
 */
static void
inspect_reports(void)
{
	static ErrorContextCallback inspector = {.callback = inspect_report};
	ErrorContextCallback	   *last = error_context_stack;

	while (last != NULL && last->previous != NULL)
		last = last->previous;
	if (last != NULL && last != &inspector)
		last->previous = &inspector;
}

/* Notes a receive that has taken something. */
void
receipts_add(const Receiver *receiver)
{
	const Queue	  *queue = receiver->queue;
	const Message *first = &receiver->first;
	const Attempt *attempt = &receiver->first_attempt;
	bool		   alone = receiver->count == 1;
	Receipt		  *receipt;

	/* If a lease is rolled back, no worker ever had the job, so that is not a failure. */
	if (receiver->lease > 0)
	{
		progress++;
		return;
	}
	if (nreceipts == lengthof(receipts))
		drop_older_receipts();
	database = tables_database();
	last_error[0] = '\0';
	inspect_reports();
	receipt = &receipts[nreceipts];
	*receipt = (Receipt){.subid = GetCurrentSubTransactionId(),
						 .xid = GetCurrentTransactionId(),
						 .has_limit =
							 queue->on_poison != POISON_IGNORE || queue->retry_delay > 0,
						 .alone = alone,
						 .is_counted = attempt->is_counted,
						 .key = poison_key(first),
						 .queue = queue->shared,
						 .generation = queue->generation,
						 .lane = first->lane,
						 .attempt = attempt->number,
						 .fate = poison_fate_after(queue, attempt->number,
												   line_is_dialog(first->line)),
						 .queuing_order = first->queuing_order,
						 .handle = receiver->first_handle};
	nreceipts++;
	if (receiver->for_handler)
		handler_xid = receipt->xid;

	/*
	 * If a failure would have consequences, write an entry now.  It tells a receiver
	 * that gets here before our abort callback that the message was alone.
	 */
	if (alone && !attempt->is_counted && receipt->fate != FATE_RETRY)
	{
		Failure failure = failure_of(receipt, attempt->number - 1);

		failure_write(&failure);
		receipt->is_counted = true;
	}
}

/* Does a later receipt, before end, bring the same fate on a message of its queue? */
static bool
is_spared(const Receipt *receipt, const Receipt *end)
{
	for (const Receipt *later = receipt + 1; receipt->fate != FATE_RETRY && later < end;
		 later++)
	{
		if (later->alone && !later->is_excused && later->queue == receipt->queue &&
			later->fate == receipt->fate)
			return true;
	}
	return false;
}

/* Reports the receives of a subtransaction and its children as failed. */
static void
undo_receipts(SubTransactionId subid)
{
	const Receipt *end = &receipts[nreceipts];

	while (nreceipts > 0 && receipts[nreceipts - 1].subid >= subid)
	{
		const Receipt *receipt = &receipts[--nreceipts];
		Failure		   failure;

		statistics_rolled_back(receipt->queue);
		if (receipt->is_excused)
			continue;
		progress += receipt->has_limit;
		if (!receipt->alone)
			continue;
		failure = failure_of(receipt, receipt->attempt);
		failure.alone = !is_spared(receipt, end);
		failure.xid = receipt->xid;
		strlcpy(failure.error, last_error, ERROR_TEXT_BYTES);
		poison_record(database, &failure, failure.alone ? receipt->fate : FATE_RETRY,
					  receipt->queue, receipt->queuing_order, &receipt->handle);
	}
}

static void
at_transaction_end(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_ABORT)
		undo_receipts(InvalidSubTransactionId);
	if (event == XACT_EVENT_COMMIT)
	{
		progress += nreceipts;
		for (int i = 0; i < nreceipts; i++)
		{
			if (receipts[i].is_counted)
				failure_forget(&receipts[i].key);
		}
	}
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_PREPARE)
		nreceipts = 0;
}

static void
at_subtransaction_end(SubXactEvent event, SubTransactionId subid, SubTransactionId parent,
					  void *arg)
{
	if (event == SUBXACT_EVENT_ABORT_SUB)
		undo_receipts(subid);
}

static void
at_log_message(ErrorData *error)
{
	if (error->elevel >= ERROR && nreceipts > 0)
		note_error(error);
	if (next_log_hook != NULL)
		next_log_hook(error);
}

void
receipts_init(void)
{
	RegisterXactCallback(at_transaction_end, NULL);
	RegisterSubXactCallback(at_subtransaction_end, NULL);
	next_log_hook = emit_log_hook;
	emit_log_hook = at_log_message;
}

/*
 * Returns a number that rises whenever this process consumes or leases a message, or
 * has a failure that counts towards a delay or the on_poison policy.
 */
uint64
receipts_progress(void)
{
	return progress;
}
