/*
 * job_args.h
 *	  Unpacks the arguments that describe a job.
 */
#ifndef BROKER_JOB_ARGS_H
#define BROKER_JOB_ARGS_H

#include "api/args.h"
#include "job/job.h"

extern text		  *arg_key(FunctionCallInfo fcinfo, int n);
extern Jsonb	  *arg_json(FunctionCallInfo fcinfo, int n, int most_bytes);
extern Jsonb	  *arg_headers(FunctionCallInfo fcinfo, int n);
extern TimestampTz arg_run_at(FunctionCallInfo fcinfo, int n);
extern JobOptions  arg_job_options(FunctionCallInfo fcinfo, int body, bool is_batch);

#endif
