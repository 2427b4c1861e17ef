/*
 * tsql_batches.c
 *	  SQL procedures that run T-SQL batch by batch, each as a DO block with the caller's rights.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "activation/activation.h"
#include "api/args.h"
#include "api/migration.h"
#include "api/tsql_session.h"
#include "convert/convert.h"
#include "runtime/runtime.h"
#include "store/attempt.h"

/* A script that is run batch by batch */
typedef struct Running
{
	const ScriptFile *file;
	NameMap			 *variables;
	const char		 *parameters; /* this and the next two fields are for sp_executesql */
	List			 *names;
	List			 *values;
	Script			 *script;
	List			 *places; /* the position of each value among the parameters */
	BatchOptions	  options;
} Running;

static void
match_arguments(Running *run)
{
	List *parameters = run->script->parameters;

	for (int i = 0; i < list_length(parameters); i++)
		run->options.arguments = lappend(run->options.arguments, NULL);
	for (int i = 0; i < list_length(run->values); i++)
	{
		const char *name = i < list_length(run->names) ? list_nth(run->names, i) : NULL;
		int			place = name ? 0 : i;

		while (name != NULL && place < list_length(parameters) &&
			   pg_strcasecmp(name, ((Declaration *) list_nth(parameters, place))->name) !=
				   0)
			place++;
		if (place >= list_length(parameters))
			ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
							errmsg("argument %d has no parameter", i + 1),
							errhint("Declare it in the list of parameters.")));
		lfirst(list_nth_cell(run->options.arguments, place)) = list_nth(run->values, i);
		run->places = lappend_int(run->places, place);
	}
}

/*
 * Returns the SQL for a batch, or NULL after the last.  The first call parses the
 * whole script, but each batch is converted only when its turn comes.
 */
static char *
batch_sql(Running *run, int number)
{
	SqlStyle style;

	if (run->script == NULL)
	{
		ScriptOptions options = tsql_script_options(run->variables, true);

		run->script = tsql_parse_batches(run->file, run->parameters, &options);
		match_arguments(run);
	}
	if (number == list_length(run->script->batches))
		return NULL;
	style = tsql_style(run->script, schema_of_extension(), true);
	MemoryContextSwitchTo(run->script->context);
	return convert_batch(run->script, &style, list_nth(run->script->batches, number),
						 &run->options);
}

typedef struct Conversion
{
	Running *run;
	int		 number;
	char	*sql;
} Conversion;

static void
run_conversion(void *arg)
{
	Conversion *conversion = arg;

	conversion->sql = batch_sql(conversion->run, conversion->number);
}

/* As batch_sql(), but a mistake in the script becomes a command that hands it to the caller's CATCH. */
static char *
batch_sql_or_error(Running *run, int number)
{
	Conversion conversion = {run, number};
	ErrorData *error = attempt_in_subtransaction(run_conversion, &conversion);

	if (error == NULL)
		return conversion.sql;
	return psprintf("SELECT broker.leave(0, broker.caught('%s', %s, NULL, NULL, 1, NULL), true)",
					unpack_sql_state(error->sqlerrcode),
					quote_literal_cstr(psprintf("%s%s%s", error->message,
												error->detail ? ": " : "",
												error->detail ? error->detail : "")));
}

/*
 * Puts the output values in the order of the arguments.  The batch has listed them
 * in that of its parameters.
 */
static void
order_outputs(const Running *run)
{
	ArrayBuildState *ordered = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	ListCell		*cell;

	foreach(cell, tsql_call.outputs ? run->places : NIL)
	{
		bool  is_null;
		Datum value = array_get_element(PointerGetDatum(tsql_call.outputs), 1,
										&(int){lfirst_int(cell) + 1}, -1, -1, false,
										TYPALIGN_INT, &is_null);

		accumArrayResult(ordered, value, is_null, TEXTOID, CurrentMemoryContext);
	}
	tsql_set_outputs(makeArrayResult(ordered, CurrentMemoryContext));
}

/* Result sets are shown only to a client that has made the call itself. */
static Datum
run_batches(FunctionCallInfo fcinfo, Running *run)
{
	bool		  may_commit = api_may_commit(fcinfo);
	bool		  shows = tsql_called_by_client();
	int			  settings = session_xact_abort_depth();
	bool		  in_try = tsql_call.in_try;
	MemoryContext context;

	run->options.caller_catches = tsql_caller_catches();
	SPI_connect_ext(may_commit ? SPI_OPT_NONATOMIC : 0);
	context = CurrentMemoryContext;
	results_begin();
	for (int number = 0;; number++)
	{
		int	  results = list_length(results_list());
		char *sql;

		PushActiveSnapshot(GetTransactionSnapshot());
		sql = run->options.caller_catches ? batch_sql_or_error(run, number) :
											batch_sql(run, number);
		PopActiveSnapshot();
		MemoryContextSwitchTo(context);
		if (sql == NULL)
			break;
		if (run->options.caller_catches)
			tsql_expect_error(in_try);
		if (SPI_execute_extended(sql,
								 &(SPIExecuteOptions){.allow_nonatomic = may_commit}) < 0)
			elog(ERROR, "could not run converted T-SQL");
		MemoryContextSwitchTo(context);
		if (shows)
			results_show(results + 1);
		if (run->options.caller_catches && tsql_call.error != NULL)
			break;
		if (may_commit && session_autocommits())
			SPI_commit();
		MemoryContextSwitchTo(context);
	}

	/* A batch's SET XACT_ABORT holds for the batches after it, and ends here. */
	session_pop_xact_abort(settings);
	order_outputs(run);
	SPI_finish();
	PG_RETURN_VOID();
}

static Datum
run_tsql(FunctionCallInfo fcinfo, Oid type)
{
	return run_batches(fcinfo, &(Running){tsql_file(arg(fcinfo, 0), type, NULL),
										  tsql_arg_variables(fcinfo, 1)});
}

API_VARIANT(broker_run_tsql_text, run_tsql, TEXTOID);
API_VARIANT(broker_run_tsql_bytea, run_tsql, BYTEAOID);

API_FUNCTION(broker_execute_sql);
Datum
broker_execute_sql(PG_FUNCTION_ARGS)
{
	char *parameters = PG_ARGISNULL(1) ? "" : arg_string(fcinfo, 1);

	return run_batches(fcinfo,
					   &(Running){tsql_file(PG_ARGISNULL(0) ? CStringGetTextDatum("") :
															  arg(fcinfo, 0),
											TEXTOID, NULL),
								  name_map_create(),
								  tsql_to_utf8(parameters, (int) strlen(parameters)),
								  tsql_arg_texts(fcinfo, 2), tsql_arg_texts(fcinfo, 3)});
}
