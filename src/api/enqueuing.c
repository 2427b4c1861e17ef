/*
 * enqueuing.c
 *	  SQL functions for one-way messages.
 */
#include "postgres.h"

#include "api/args.h"
#include "base/compat.h"
#include "job/job.h"
#include "queue/send.h"

static Datum
enqueue(FunctionCallInfo fcinfo, bytea **bodies, int count)
{
	JobOptions options;
	int64	   first;

	options.type = arg_string(fcinfo, 2);
	options.key = PG_ARGISNULL(3) ? NULL : check_key(PG_GETARG_TEXT_PP(3));
	options.delay = arg_duration(fcinfo, 4, true);
	options.priority = priority_check_level(arg_int32(fcinfo, 5));
	options.form = arg_body_form(fcinfo, 1);
	first = job_enqueue(arg_oid(fcinfo, 0), GetUserId(), &options, bodies, count);
	if (count == 0)
		PG_RETURN_NULL();
	PG_RETURN_INT64(first);
}

static Datum
enqueue_one(FunctionCallInfo fcinfo, Oid type)
{
	bytea *body;

	api_enter();
	body = arg_body(fcinfo, 1, type);
	return enqueue(fcinfo, &body, 1);
}

API_BODY_VARIANTS(broker_enqueue, enqueue_one);

static Datum
enqueue_batch(FunctionCallInfo fcinfo, bool literal)
{
	bytea **bodies;
	int		count;

	api_enter();
	count = arg_bodies(fcinfo, 1, literal, &bodies);
	return enqueue(fcinfo, bodies, count);
}

API_VARIANT(broker_enqueue_batch, enqueue_batch, false);
API_VARIANT(broker_enqueue_batch_literal, enqueue_batch, true);

API_FUNCTION(broker_purge);
Datum
broker_purge(PG_FUNCTION_ARGS)
{
	api_enter();
	PG_RETURN_INT64(jobs_purge(arg_oid(fcinfo, 0)));
}
