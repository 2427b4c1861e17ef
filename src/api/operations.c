/*
 * operations.c
 *	  Functions that an administrator calls: health, diagram and clean-up.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/tuplestore.h"

#include "api/args.h"
#include "operations/cleanup.h"
#include "operations/diagram.h"

/* The defaults of broker_health(), for the faults that a diagram shows. */
#define DIAGRAM_PATIENCE (5 * USECS_PER_MINUTE)
#define DIAGRAM_NOTICE (30 * USECS_PER_DAY)

static const char *
own_schema(FunctionCallInfo fcinfo)
{
	return quote_identifier(
		get_namespace_name(get_func_namespace(fcinfo->flinfo->fn_oid)));
}

API_FUNCTION(broker_health);
Datum
broker_health(PG_FUNCTION_ARGS)
{
	static const char *const severities[] = {[SEVERITY_ERROR] = "error",
											 [SEVERITY_WARNING] = "warning",
											 [SEVERITY_INFO] = "info"};
	ReturnSetInfo			*result = (ReturnSetInfo *) fcinfo->resultinfo;
	Health					 health = {.schema = own_schema(fcinfo)};
	ListCell				*cell;

	health.patience = arg_duration(fcinfo, 0, true);
	health.notice = arg_duration(fcinfo, 1, true);
	InitMaterializedSRF(fcinfo, 0);
	health_check(&health);
	foreach(cell, health.findings)
	{
		const Finding *finding = lfirst(cell);
		Row			   row;

		row_set_string(&row, 0, severities[finding->severity]);
		row_set_string(&row, 1, finding->code);
		row_set_string(&row, 2, finding->subject.name);
		row_set_string(&row, 3, finding->problem);
		row_set_string(&row, 4, finding->remedy);
		tuplestore_putvalues(result->setResult, result->setDesc, row.values, row.nulls);
	}
	return (Datum) 0;
}

API_FUNCTION(broker_diagram);
Datum
broker_diagram(PG_FUNCTION_ARGS)
{
	const char *format = arg_string(fcinfo, 0);
	bool		as_dot = pg_strcasecmp(format, "dot") == 0;
	Health		health = {own_schema(fcinfo), DIAGRAM_PATIENCE, DIAGRAM_NOTICE};
	Diagram		diagram;

	if (!as_dot && pg_strcasecmp(format, "mermaid") != 0)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("unrecognized diagram format \"%s\"", format),
						errhint("Use 'mermaid', or 'dot' for Graphviz.")));
	diagram_build(&diagram, &health);
	PG_RETURN_TEXT_P(cstring_to_text(as_dot ? diagram_as_dot(&diagram) :
											  diagram_as_mermaid(&diagram)));
}

API_FUNCTION(broker_cleanup_conversations);
Datum
broker_cleanup_conversations(PG_FUNCTION_ARGS)
{
	Cleanup request;

	request.service = arg_optional_string(fcinfo, 0);
	request.states = arg_optional_strings(fcinfo, 1);
	request.any_state = PG_ARGISNULL(1);
	request.older_than = arg_duration(fcinfo, 2, true);
	request.max_count = PG_ARGISNULL(3) ? PG_INT64_MAX : PG_GETARG_INT64(3);
	request.force = arg_bool(fcinfo, 4);
	request.dry_run = arg_bool(fcinfo, 5);
	if (request.max_count < 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("max_count is negative"), errhint("For no limit, pass NULL.")));

	if (request.dry_run)
		definitions_begin();
	else
		api_enter();
	PG_RETURN_INT64(cleanup_conversations(&request));
}
