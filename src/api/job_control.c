/*
 * job_control.c
 *	  SQL functions that cancel, reschedule, replay, drain and purge jobs, or end their leases.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "activation/activation.h"
#include "api/job_args.h"

/*
 * Reads argument n, a job's id, and the next, a unique key.  Exactly one must be given.
 * Returns the key, or NULL if it is the id.
 */
static text *
arg_job(FunctionCallInfo fcinfo, int n, int64 *id)
{
	if (PG_ARGISNULL(n) == PG_ARGISNULL(n + 1))
		ereport(ERROR,
				(errcode(PG_ARGISNULL(n) ? ERRCODE_NULL_VALUE_NOT_ALLOWED :
										   ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("exactly one of queuing_order and unique_key is needed"),
				 errhint("Name the job by what broker_enqueue() returned, or by its "
						 "unique_key.")));
	*id = PG_ARGISNULL(n) ? 0 : PG_GETARG_INT64(n);
	return arg_key(fcinfo, n + 1);
}

API_FUNCTION(broker_cancel);
Datum
broker_cancel(PG_FUNCTION_ARGS)
{
	text *unique_key;
	int64 id;

	api_enter();
	unique_key = arg_job(fcinfo, 1, &id);
	PG_RETURN_BOOL(job_cancel(arg_oid(fcinfo, 0), id, unique_key));
}

API_FUNCTION(broker_end_lease);
Datum
broker_end_lease(PG_FUNCTION_ARGS)
{
	text *unique_key;
	int64 id;

	api_enter();
	unique_key = arg_job(fcinfo, 1, &id);
	PG_RETURN_BOOL(job_end_lease(arg_oid(fcinfo, 0), id, unique_key));
}

API_FUNCTION(broker_reschedule);
Datum
broker_reschedule(PG_FUNCTION_ARGS)
{
	text *unique_key;
	int64 id;

	api_enter();
	unique_key = arg_job(fcinfo, 2, &id);
	PG_RETURN_BOOL(
		job_reschedule(arg_oid(fcinfo, 0), arg_run_at(fcinfo, 1), id, unique_key));
}

API_FUNCTION(broker_replay);
Datum
broker_replay(PG_FUNCTION_ARGS)
{
	int64 id = PG_ARGISNULL(1) ? 0 : PG_GETARG_INT64(1);

	api_enter();
	PG_RETURN_INT64(jobs_replay(arg_oid(fcinfo, 0), PG_ARGISNULL(1) ? NULL : &id,
								PG_ARGISNULL(2) ? DT_NOBEGIN : PG_GETARG_TIMESTAMPTZ(2),
								PG_ARGISNULL(3) ? NEVER : PG_GETARG_TIMESTAMPTZ(3)));
}

API_FUNCTION(broker_drain);
Datum
broker_drain(PG_FUNCTION_ARGS)
{
	api_enter();
	PG_RETURN_INT64(queue_drain(arg_oid(fcinfo, 0), arg_duration(fcinfo, 1, true)));
}

API_FUNCTION(broker_purge);
Datum
broker_purge(PG_FUNCTION_ARGS)
{
	api_enter();
	PG_RETURN_INT64(jobs_purge(arg_oid(fcinfo, 0)));
}
