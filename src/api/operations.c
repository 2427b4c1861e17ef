/*
 * operations.c
 *	  Functions that an administrator calls: health, diagnosis, diagram and clean-up.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/tuplestore.h"

#include "api/args.h"
#include "operations/cleanup.h"
#include "operations/diagnose.h"
#include "operations/diagram.h"

/* The defaults of broker_health(), for the others that use it. */
#define DEFAULT_PATIENCE (5 * USECS_PER_MINUTE)
#define DEFAULT_NOTICE (30 * USECS_PER_DAY)

static const char *
quoted_schema(FunctionCallInfo fcinfo)
{
	return quote_identifier(get_namespace_name(api_schema(fcinfo)));
}

static Datum
return_findings(FunctionCallInfo fcinfo, const Health *health)
{
	static const char *const severities[] = {[SEVERITY_ERROR] = "error",
											 [SEVERITY_WARNING] = "warning",
											 [SEVERITY_INFO] = "info"};
	ReturnSetInfo			*result = (ReturnSetInfo *) fcinfo->resultinfo;
	ListCell				*cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, health->findings)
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

API_FUNCTION(broker_health);
Datum
broker_health(PG_FUNCTION_ARGS)
{
	Health health = {.schema = quoted_schema(fcinfo)};

	health.patience = arg_age(fcinfo, 0);
	health.notice = arg_duration(fcinfo, 1, true);
	health_check(&health, CENSUS_FAULTS);
	return return_findings(fcinfo, &health);
}

API_FUNCTION(broker_diagnose);
Datum
broker_diagnose(PG_FUNCTION_ARGS)
{
	Health	  health = {quoted_schema(fcinfo), DEFAULT_PATIENCE, DEFAULT_NOTICE};
	NewDialog request = {0};

	api_enter();
	arg_parties(fcinfo, &request);
	if (!PG_ARGISNULL(3))
		request.far_broker = arg_broker_instance(fcinfo, 3);
	request.encryption = arg_bool(fcinfo, 4);
	diagnose(&health, &request);
	return return_findings(fcinfo, &health);
}

API_FUNCTION(broker_diagram);
Datum
broker_diagram(PG_FUNCTION_ARGS)
{
	const char *format = arg_string(fcinfo, 0);
	bool		as_dot = pg_strcasecmp(format, "dot") == 0;
	Health		health = {quoted_schema(fcinfo), DEFAULT_PATIENCE, DEFAULT_NOTICE};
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
	request.older_than = arg_age(fcinfo, 2);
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
