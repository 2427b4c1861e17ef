/*
 * schedules.h
 *	  Enqueues the jobs of schedules whose time has come.
 */
#ifndef BROKER_SCHEDULES_H
#define BROKER_SCHEDULES_H

#include "job/job.h"
#include "store/schedule_rows.h"

extern JobOptions  schedule_job_options(const Schedule *schedule);
extern TimestampTz schedules_fire(void);

#endif
