/*
 * topics.c
 *	  SQL functions for topics.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "api/job_args.h"
#include "ddl/ddl.h"
#include "job/topics.h"

static Datum
change_topic(FunctionCallInfo fcinfo, bool (*function)(const char *, bool))
{
	api_enter();
	PG_RETURN_BOOL(function(arg_string(fcinfo, 0), arg_bool(fcinfo, 1)));
}

API_VARIANT(broker_create_topic, change_topic, topic_create);
API_VARIANT(broker_drop_topic, change_topic, topic_drop);

API_FUNCTION(broker_subscribe);
Datum
broker_subscribe(PG_FUNCTION_ARGS)
{
	api_enter();
	PG_RETURN_BOOL(topic_subscribe(arg_oid(fcinfo, 0), arg_oid(fcinfo, 1),
								   arg_string(fcinfo, 2),
								   PG_ARGISNULL(3) ? NULL : PG_GETARG_VARLENA_P(3)));
}

API_FUNCTION(broker_unsubscribe);
Datum
broker_unsubscribe(PG_FUNCTION_ARGS)
{
	api_enter();
	PG_RETURN_BOOL(topic_unsubscribe(arg_oid(fcinfo, 0), arg_oid(fcinfo, 1),
									 arg_optional_string(fcinfo, 2)));
}

static Datum
publish(FunctionCallInfo fcinfo, Oid type)
{
	char *subject;

	api_enter();
	subject = arg_string(fcinfo, 1);
	subject_check(subject);
	PG_RETURN_INT64(topic_publish(arg_oid(fcinfo, 0), GetUserId(), subject,
								  arg_job_options(fcinfo, 2, false),
								  arg_body(fcinfo, 2, type)));
}

API_BODY_VARIANTS(broker_publish, publish);
