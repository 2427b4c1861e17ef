/*
 * tsql_session.c
 *	  SQL functions that converted T-SQL calls for its transactions, errors, calls and results.
 *
 * They keep state of the session's only, and lend no right.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "nodes/params.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/tuplestore.h"
#include "utils/typcache.h"

#include "api/args.h"
#include "api/tsql_session.h"
#include "base/compat.h"
#include "queue/receive.h"
#include "runtime/runtime.h"

#define ERROR_FIELDS 7

/* Defines a function whose body is one statement. */
#define API_RETURNING(name, result) \
	API_FUNCTION(name); \
	Datum name(PG_FUNCTION_ARGS) \
	{ \
		return result; \
	} \
	extern int no_such_variable

#define API_DOING(name, action) API_RETURNING(name, ((action), (Datum) 0))

CallState tsql_call;

static void
keep(struct varlena **place, Datum value, bool is_null)
{
	struct varlena *plain = is_null ? NULL : PG_DETOAST_DATUM(value);
	struct varlena *old = *place;

	*place = plain ? memcpy(MemoryContextAlloc(TopMemoryContext, VARSIZE(plain)), plain,
							VARSIZE(plain)) :
					 NULL;
	if (old != NULL)
		pfree(old);
}

static Datum
kept(FunctionCallInfo fcinfo, const struct varlena *value)
{
	if (value == NULL)
		PG_RETURN_NULL();
	PG_RETURN_POINTER(memcpy(palloc(VARSIZE(value)), value, VARSIZE(value)));
}

/* Returns an argument of type broker.tsql_error, or NULL if it holds no error. */
static TsqlError *
arg_tsql_error(FunctionCallInfo fcinfo, int n)
{
	TsqlError	   *error = palloc0(sizeof(TsqlError));
	HeapTupleHeader row = PG_ARGISNULL(n) ? NULL : PG_GETARG_HEAPTUPLEHEADER(n);
	int32 *numbers[ERROR_FIELDS] = {&error->number, NULL, &error->severity, &error->state,
									&error->line};
	char **strings[ERROR_FIELDS] =
		{NULL, &error->message, NULL, NULL, NULL, &error->procedure, &error->sqlstate};

	for (int i = 0; row != NULL && i < ERROR_FIELDS; i++)
	{
		bool  is_null;
		Datum value = GetAttributeByNum(row, (AttrNumber) (i + 1), &is_null);

		if (!is_null && numbers[i] != NULL)
			*numbers[i] = DatumGetInt32(value);
		else if (!is_null && strings[i] != NULL)
			*strings[i] = TextDatumGetCString(value);
	}
	return error->number != 0 ? error : NULL;
}

static Datum
error_datum(Oid type, const TsqlError *error)
{
	Datum values[ERROR_FIELDS] = {Int32GetDatum(error->number),
								  CStringGetTextDatum(error->message ? error->message :
																	   ""),
								  Int32GetDatum(error->severity),
								  Int32GetDatum(error->state),
								  Int32GetDatum(error->line),
								  error->procedure ?
									  CStringGetTextDatum(error->procedure) :
									  (Datum) 0,
								  CStringGetTextDatum(error->sqlstate)};
	bool  nulls[ERROR_FIELDS] = {[5] = error->procedure == NULL};

	return HeapTupleGetDatum(
		heap_form_tuple(lookup_rowtype_tupdesc_copy(type, -1), values, nulls));
}

#define result_type(fcinfo) get_func_rettype((fcinfo)->flinfo->fn_oid)
#define arg_int32_or(fcinfo, n, otherwise) \
	(PG_ARGISNULL(n) ? (otherwise) : PG_GETARG_INT32(n))
#define arg_flag(fcinfo, n) (!PG_ARGISNULL(n) && PG_GETARG_BOOL(n))

/* NULL means that the routine has not set XACT_ABORT, and so inherits it. */
#define arg_xact_abort(fcinfo, n) \
	(PG_ARGISNULL(n) ? session_xact_abort() : PG_GETARG_BOOL(n))

API_RETURNING(broker_xact_abort, BoolGetDatum(session_xact_abort()));
API_DOING(broker_pass_xact_abort,
		  PG_ARGISNULL(0) ? session_pop_xact_abort(session_xact_abort_depth() - 1) :
							session_push_xact_abort(PG_GETARG_BOOL(0)));
API_RETURNING(broker_trancount, Int32GetDatum(session_count()));
API_RETURNING(broker_xact_state, Int32GetDatum(session_state()));
API_RETURNING(broker_autocommit, BoolGetDatum(session_autocommits()));
API_DOING(broker_begin_tran, session_begin_tran(arg_optional_string(fcinfo, 0)));
API_DOING(broker_check_write, session_check_write());
API_RETURNING(broker_commit_tran, BoolGetDatum(session_commit()));
API_RETURNING(broker_rollback_tran,
			  BoolGetDatum(session_rollback(arg_tsql_error(fcinfo, 0))));
API_RETURNING(broker_save_tran, BoolGetDatum(session_save()));
API_RETURNING(broker_rollback_to_save,
			  BoolGetDatum(session_rollback_to_save(arg_flag(fcinfo, 0))));
API_RETURNING(broker_enter_trigger,
			  BoolGetDatum(session_enter_trigger(arg_string(fcinfo, 0))));
API_DOING(broker_leave_trigger, session_leave_trigger());
API_RETURNING(broker_get_applock,
			  Int32GetDatum(applock_get(arg_string(fcinfo, 0), arg_string(fcinfo, 1),
										arg_string(fcinfo, 2),
										arg_int32_or(fcinfo, 3, -1))));
API_RETURNING(broker_release_applock,
			  Int32GetDatum(applock_release(arg_string(fcinfo, 0),
											arg_string(fcinfo, 1))));
API_DOING(broker_begin_results, results_begin());
API_RETURNING(broker_return_rows,
			  Int64GetDatum((int64) results_keep(arg_string(fcinfo, 0),
												 arg_flag(fcinfo, 1))));
API_RETURNING(broker_return_code, Int32GetDatum(tsql_call.return_code));
API_RETURNING(broker_call_outputs, kept(fcinfo, tsql_call.outputs));

API_FUNCTION(broker_result_sets);
Datum
broker_result_sets(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	bool		   is_null = false;
	ListCell	  *cell;

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	foreach(cell, results_list())
	{
		Datum name = CStringGetTextDatum(lfirst(cell));

		tuplestore_putvalues(result->setResult, result->setDesc, &name, &is_null);
	}
	return (Datum) 0;
}

/*
 * Waits for a message without holding a snapshot, which it can do only where it may
 * commit.  Elsewhere it returns at once, and the receive after it does the waiting.
 */
API_FUNCTION(broker_await_message);
Datum
broker_await_message(PG_FUNCTION_ARGS)
{
	QueueSet queues;

	api_enter();
	queue_set_of_one(&queues, arg_oid(fcinfo, 0), false);
	if (!api_may_commit(fcinfo) || !session_may_idle())
		PG_RETURN_VOID();
	SPI_connect_ext(SPI_OPT_NONATOMIC);
	wait_for_work(&queues, WAIT_FOREVER, session_idle_commit);
	session_idle_commit();
	SPI_finish();
	PG_RETURN_VOID();
}

/* Returns the text that this entry would add to an error's context, or NULL. */
static const char *
text_of_entry(const ErrorContextCallback *entry)
{
	ErrorContextCallback *stack = error_context_stack;
	ErrorContextCallback  alone = {NULL, entry->callback, entry->arg};
	const char			 *text;

	error_context_stack = &alone;
	text = GetErrorContextStack();
	error_context_stack = stack;
	return text;
}

/*
 * Has the client itself called the running procedure?  Any routine in between has an entry
 * in the error context.  So do the parameters of the extended protocol, and the broker has
 * entries that only watch for errors.
 */
bool
tsql_called_by_client(void)
{
	for (const ErrorContextCallback *entry = error_context_stack; entry != NULL;
		 entry = entry->previous)
	{
		if (entry->callback != ParamsErrorCallback && text_of_entry(entry) != NULL)
			return false;
	}
	return true;
}

/*
 * Is this entry of an error's context that of a routine in PL/pgSQL?  The entry of a
 * query may name the language too, but ends with the query in quotes.
 */
static bool
is_routine_entry(const ErrorContextCallback *entry)
{
	const char *text = text_of_entry(entry);

	return text != NULL && strstr(text, "PL/pgSQL") != NULL &&
		   strstr(text, "inline_code_block") == NULL && text[strlen(text) - 1] != '"';
}

API_FUNCTION(broker_nestlevel);
Datum
broker_nestlevel(PG_FUNCTION_ARGS)
{
	int level = 0;

	for (const ErrorContextCallback *entry = error_context_stack; entry != NULL;
		 entry = entry->previous)
		level += is_routine_entry(entry);
	PG_RETURN_INT32(level);
}

API_FUNCTION(broker_caught);
Datum
broker_caught(PG_FUNCTION_ARGS)
{
	TsqlError error = {.sqlstate = arg_string(fcinfo, 0),
					   .message = arg_optional_string(fcinfo, 1),
					   .line = arg_int32_or(fcinfo, 4, 0),
					   .procedure = arg_optional_string(fcinfo, 5)};
	bool	  dooms;

	error_classify(&error, arg_optional_string(fcinfo, 2), &dooms);

	/* PostgreSQL's transaction cannot go on after a conflict either. */
	session_note_error(arg_xact_abort(fcinfo, 6) || session_error_aborts() ||
						   error_left_trigger(arg_optional_string(fcinfo, 3)) ||
						   strcmp(error.sqlstate, "40001") == 0 ||
						   strcmp(error.sqlstate, "40P01") == 0,
					   dooms, arg_flag(fcinfo, 7));
	tsql_call.expected = false;
	return error_datum(result_type(fcinfo), &error);
}

API_FUNCTION(broker_new_error);
Datum
broker_new_error(PG_FUNCTION_ARGS)
{
	TsqlError error = {Max(arg_int32_or(fcinfo, 0, 50000), 1),
					   arg_optional_string(fcinfo, 1),
					   arg_int32_or(fcinfo, 2, 16),
					   arg_int32_or(fcinfo, 3, 1),
					   arg_int32_or(fcinfo, 4, 0),
					   arg_optional_string(fcinfo, 5),
					   "P0001"};

	error.state = error.state < 0 ? 1 : error.state;
	error.severity = Min(error.severity, 25);
	session_note_error(arg_xact_abort(fcinfo, 6), false, false);
	return error_datum(result_type(fcinfo), &error);
}

API_FUNCTION(broker_throw);
Datum
broker_throw(PG_FUNCTION_ARGS)
{
	if (arg_tsql_error(fcinfo, 0) != NULL)
		error_throw(arg_tsql_error(fcinfo, 0));
	PG_RETURN_VOID();
}

/* Inside a caller's transaction nothing that the routine went on to do could be kept. */
API_FUNCTION(broker_defer_error);
Datum
broker_defer_error(PG_FUNCTION_ARGS)
{
	const TsqlError *error = arg_tsql_error(fcinfo, 0);

	if (error != NULL && (!SPI_inside_nonatomic_context() || IsSubTransaction()))
		error_throw(error);
	if (error != NULL)
		ereport(WARNING, (errmsg_internal("%s", error->message ? error->message : "")));
	PG_RETURN_VOID();
}

void
tsql_expect_error(bool in_try)
{
	tsql_call.in_try = in_try;
	tsql_call.expected = true;
	tsql_call.expected_in = GetCurrentStatementStartTimestamp();
	keep(&tsql_call.error, (Datum) 0, true);
}

API_FUNCTION(broker_expect_error);
Datum
broker_expect_error(PG_FUNCTION_ARGS)
{
	tsql_expect_error(arg_flag(fcinfo, 0));
	PG_RETURN_INT32(session_count());
}

/*
 * Has the caller asked to be handed this routine's error?  Only the first routine
 * that asks gets true.
 */
bool
tsql_caller_catches(void)
{
	bool expected = tsql_call.expected &&
					tsql_call.expected_in == GetCurrentStatementStartTimestamp();

	tsql_call.expected = false;
	return expected;
}

API_RETURNING(broker_caller_catches, BoolGetDatum(tsql_caller_catches()));

API_RETURNING(broker_caller_tries, BoolGetDatum(tsql_call.in_try));

API_FUNCTION(broker_leave);
Datum
broker_leave(PG_FUNCTION_ARGS)
{
	const TsqlError *error = arg_tsql_error(fcinfo, 1);

	if (error != NULL && !arg_flag(fcinfo, 2))
		error_throw(error);
	tsql_call.return_code = arg_int32_or(fcinfo, 0, 0);
	keep(&tsql_call.error, PG_GETARG_DATUM(1), error == NULL);
	keep(&tsql_call.outputs, PG_GETARG_DATUM(3), PG_ARGISNULL(3));
	PG_RETURN_VOID();
}

void
tsql_set_outputs(Datum outputs)
{
	keep(&tsql_call.outputs, outputs, false);
}

/* A call that changes @@TRANCOUNT is an error too, if the count from before it is given. */
API_FUNCTION(broker_call_error);
Datum
broker_call_error(PG_FUNCTION_ARGS)
{
	TsqlError error = {266, NULL, 16, 2, .sqlstate = "25000"};

	if (tsql_call.error != NULL || PG_ARGISNULL(0) ||
		PG_GETARG_INT32(0) == session_count())
		return kept(fcinfo, tsql_call.error);
	error.message =
		psprintf("the transaction count was %d before EXECUTE, and is %d after it",
				 PG_GETARG_INT32(0), session_count());
	return error_datum(result_type(fcinfo), &error);
}

API_FUNCTION(broker_set_handled_error);
Datum
broker_set_handled_error(PG_FUNCTION_ARGS)
{
	keep(&tsql_call.handled, PG_GETARG_DATUM(0), PG_ARGISNULL(0));
	tsql_call.handled_in = GetCurrentStatementStartTimestamp();
	PG_RETURN_VOID();
}

API_RETURNING(broker_handled_error,
			  kept(fcinfo, tsql_call.handled_in == GetCurrentStatementStartTimestamp() ?
							   tsql_call.handled :
							   NULL));
