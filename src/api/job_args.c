/*
 * job_args.c
 *	  Unpacks the arguments that describe a job.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "utils/timestamp.h"

#include "api/job_args.h"
#include "base/compat.h"
#include "queue/send.h"

/* A jsonb value is never more than this many times as large as its text. */
#define JSONB_GROWTH 16

/* The arguments of broker_enqueue(), counted from the body. */
enum
{
	ARG_TYPE = 1,
	ARG_KEY,
	ARG_DELAY,
	ARG_PRIORITY,
	ARG_HEADERS,
	ARG_RUN_AT,
	ARG_EXPIRES_AT,
	ARG_TENANT,
	ARG_UNIQUE_KEY,
	ARG_UNIQUE_FOR,
	ARG_ON_DUPLICATE
};

/* A key, a unique key or a tenant; or NULL. */
text *
arg_key(FunctionCallInfo fcinfo, int n)
{
	text *key = PG_ARGISNULL(n) ? NULL : PG_GETARG_TEXT_PP(n);

	if (key != NULL && key_is_too_long(key))
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("%s is too long", arg_name(fcinfo, n)),
				 errhint("It has at most %d characters.  Use a hash of a longer one.",
						 BROKER_MAX_KEY_CHARS)));
	return key;
}

/* Reads a jsonb argument, or returns NULL.  Its text may have at most most_bytes. */
Jsonb *
arg_json(FunctionCallInfo fcinfo, int n, int most_bytes)
{
	Jsonb *value;

	if (PG_ARGISNULL(n))
		return NULL;
	if (toast_raw_datum_size(PG_GETARG_DATUM(n)) <= (Size) most_bytes * JSONB_GROWTH)
	{
		value = PG_GETARG_JSONB_P(n);
		if (strlen(JsonbToCString(NULL, &value->root, (int) VARSIZE(value))) <=
			most_bytes)
			return value;
	}
	ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
					errmsg("the value of %s is too large", arg_name(fcinfo, n)),
					errhint("It holds up to %d kB of JSON.  Keep larger data in a table.",
							most_bytes / 1024)));
}

Jsonb *
arg_headers(FunctionCallInfo fcinfo, int n)
{
	Jsonb *headers = arg_json(fcinfo, n, BROKER_MAX_HEADER_BYTES);

	if (headers != NULL && !JB_ROOT_IS_OBJECT(headers))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("headers must be a JSON object"),
						errhint("Write them as '{\"name\": \"value\"}'.")));
	return headers;
}

/* Returns 0 for a time that is not in the future. */
TimestampTz
arg_run_at(FunctionCallInfo fcinfo, int n)
{
	TimestampTz time = DatumGetTimestampTz(arg(fcinfo, n));
	TimestampTz now = GetCurrentTimestamp();

	if (time > now + (int64) LONGEST_DURATION)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("run_at is out of range"),
						errhint("Use a time up to 68 years from now.")));
	return time > now ? time : 0;
}

/*
 * Returns 0 if the job never expires.  So that no real time is 0, we raise earlier
 * times to 1, which is just as far in the past for our purposes.
 */
static TimestampTz
arg_expires_at(FunctionCallInfo fcinfo, int n)
{
	if (PG_ARGISNULL(n) || TIMESTAMP_IS_NOEND(PG_GETARG_TIMESTAMPTZ(n)))
		return 0;
	return Max(PG_GETARG_TIMESTAMPTZ(n), 1);
}

static void
add_uniqueness(FunctionCallInfo fcinfo, int body, JobOptions *options)
{
	static const char *const words[] = {"ignore", "replace", NULL};

	options->fields.unique_key = arg_key(fcinfo, body + ARG_UNIQUE_KEY);
	options->unique_for = arg_duration(fcinfo, body + ARG_UNIQUE_FOR, true);
	options->replace = arg_choice(fcinfo, body + ARG_ON_DUPLICATE, words) == 1;
	if (options->replace && options->unique_for > 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("cannot use unique_for with on_duplicate => 'replace'"),
				 errdetail(
					 "A job that has started cannot be replaced, so the new body would be lost."),
				 errhint("Leave out one of them.")));
	if (options->fields.unique_key == NULL &&
		(options->unique_for > 0 || options->replace))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("cannot use %s without a unique_key",
						options->replace ? "on_duplicate => 'replace'" : "unique_for"),
				 errhint("Give a unique_key, by which duplicates are recognized.")));
}

/* The arguments that follow a body, or for a batch an array of them. */
JobOptions
arg_job_options(FunctionCallInfo fcinfo, int body, bool is_batch)
{
	JobOptions options = {.form = arg_body_form(fcinfo, body)};

	options.type = arg_string(fcinfo, body + ARG_TYPE);
	if (!PG_ARGISNULL(body + ARG_KEY))
		options.key = check_key(PG_GETARG_TEXT_PP(body + ARG_KEY));
	options.delay = arg_duration(fcinfo, body + ARG_DELAY, true);
	options.priority =
		priority_check_level(arg_int32(fcinfo, body + ARG_PRIORITY), false);
	options.fields.headers = (struct varlena *) arg_headers(fcinfo, body + ARG_HEADERS);
	if (!PG_ARGISNULL(body + ARG_RUN_AT))
	{
		if (options.delay > 0)
			ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
							errmsg("cannot use both delay and run_at"),
							errhint("Leave out one of them.")));
		options.fields.run_at = arg_run_at(fcinfo, body + ARG_RUN_AT);
	}
	options.fields.expires_at = arg_expires_at(fcinfo, body + ARG_EXPIRES_AT);
	options.fields.tenant = arg_key(fcinfo, body + ARG_TENANT);
	if (!is_batch)
		add_uniqueness(fcinfo, body, &options);
	return options;
}
