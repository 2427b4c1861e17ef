/*
 * schedules.c
 *	  SQL functions for schedules.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/timestamp.h"
#include "utils/tuplestore.h"

#include "api/job_args.h"
#include "base/compat.h"
#include "ddl/ddl.h"
#include "job/cron.h"
#include "job/schedules.h"
#include "queue/send.h"

#define MOST_CRON_TIMES 100000

static Datum
schedule(FunctionCallInfo fcinfo, Oid type)
{
	static const char *const  missed[] = {"once", "skip", "all", NULL};
	static const MissedPolicy policies[] = {MISSED_ONCE, MISSED_SKIP, MISSED_ALL};
	static const char *const  overlap[] = {"skip", "allow", NULL};
	Schedule				  wanted = {0};

	api_enter();
	wanted.name = arg_string(fcinfo, 0);
	wanted.cron = arg_string(fcinfo, 1);
	wanted.body = PG_ARGISNULL(3) ? NULL : arg_body(fcinfo, 3, type);
	wanted.body_is_text = type != BYTEAOID;
	wanted.time_zone = arg_string(fcinfo, 4);
	wanted.missed = policies[arg_choice(fcinfo, 5, missed)];
	wanted.may_overlap = arg_choice(fcinfo, 6, overlap) == 1;
	wanted.message_type = arg_string(fcinfo, 7);
	wanted.key = arg_key(fcinfo, 8);
	wanted.priority = priority_check_level(arg_int32(fcinfo, 9), false);
	wanted.headers = (struct varlena *) arg_headers(fcinfo, 10);
	return declared_text(schedule_declare(&wanted, arg_oid(fcinfo, 2)));
}

API_BODY_VARIANTS(broker_schedule, schedule);

API_FUNCTION(broker_unschedule);
Datum
broker_unschedule(PG_FUNCTION_ARGS)
{
	api_enter();
	PG_RETURN_BOOL(schedule_drop(arg_string(fcinfo, 0), arg_bool(fcinfo, 1)));
}

API_FUNCTION(broker_cron_times);
Datum
broker_cron_times(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Cron		   cron = cron_parse(arg_string(fcinfo, 0), arg_string(fcinfo, 1));
	TimestampTz	   time = DatumGetTimestampTz(arg(fcinfo, 2));
	int32		   count = arg_int32(fcinfo, 3);

	if (count < 0 || count > MOST_CRON_TIMES)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("count %d is out of range", count),
						errhint("Use a number from 0 to %d.", MOST_CRON_TIMES)));
	if (TIMESTAMP_NOT_FINITE(time) || time < MIN_TIMESTAMP + USECS_PER_DAY * 365)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("after is out of range"),
						errhint("Give a finite time, such as now().")));

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	while (count-- > 0 && (time = cron_next(&cron, time)) != NEVER)
		tuplestore_putvalues(result->setResult, result->setDesc,
							 (Datum[]){TimestampTzGetDatum(time)}, (bool[]){false});
	return (Datum) 0;
}
