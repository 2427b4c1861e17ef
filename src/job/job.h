/*
 * job.h
 *	  Jobs: one-way messages, which belong to no dialog.
 */
#ifndef BROKER_JOB_H
#define BROKER_JOB_H

#include "body/xml.h"

typedef struct JobOptions
{
	const char *type;
	text	   *key;   /* or NULL */
	int64		delay; /* microseconds */
	int16		priority;
	BodyForm	form;
} JobOptions;

/* enqueue.c */
extern int64 job_enqueue(Oid relation, Oid role, const JobOptions *options,
						 bytea **bodies, int count);

/* purge.c */
extern int64 jobs_purge(Oid relation);

#endif
