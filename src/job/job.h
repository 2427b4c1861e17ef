/*
 * job.h
 *	  Jobs: one-way messages, which belong to no dialog.
 *
 * A job's id is its queuing order.  These terms of the store (see store/messages.h) are
 * used throughout this folder:
 *
 * - A "lane" holds the messages of a queue that are in one state, such as ready, delayed
 *   or leased.  A message's "place" orders it within its lane, and is often a time.
 * - A "line" holds the jobs that have one key, in the order in which they must run.
 * - A "parked" job is a dead letter: it has failed too often, and is not handed out.
 *
 * The housekeeper is the background worker that does what falls due as time passes.
 */
#ifndef BROKER_JOB_H
#define BROKER_JOB_H

#include "utils/jsonb.h"

#include "queue/send.h"
#include "store/finding.h"

/*
 * The options of an enqueue.  Durations are in microseconds, and an omitted option is 0
 * or NULL.
 */
typedef struct JobOptions
{
	const char *type;
	text	   *key;
	int64		delay;
	int16		priority;
	BodyForm	form;
	JobFields	fields; /* a run_at must be in the future */
	int64		unique_for;
	bool		replace; /* on_duplicate => 'replace' */

	/* The job has come through a distributed queue's inbox, and so stays on this node. */
	bool has_arrived;
} JobOptions;

/* enqueue.c */
extern int32  job_check_bodies(const JobOptions *options, bytea **bodies, int count);
extern int64  job_send(const Queue *queue, int32 type, const JobOptions *options,
					   bytea **bodies, int count);
extern int64  job_enqueue(Oid relation, Oid role, const JobOptions *options,
						  bytea **bodies, int count);
extern Jsonb *headers_add(struct varlena *headers, const char *name, const char *value);

/* unique.c */
extern int64 unique_send(const Queue *queue, const Placement *placement,
						 const JobOptions *options, bytea *body);

/* control.c */
extern bool job_has_started(const Queue *queue, const Message *job);
extern void job_await(RowUse use, TransactionId user);
extern bool job_move(const Queue *queue, const Message *job, Message *changed,
					 TimestampTz run_at);
extern bool job_cancel(Oid relation, int64 id, text *unique_key);
extern bool job_end_lease(Oid relation, int64 id, text *unique_key);
extern bool job_reschedule(Oid relation, TimestampTz run_at, int64 id, text *unique_key);

/* states.c */
typedef struct JobStatus
{
	const char *state;
	int32		attempts;	/* how many have begun */
	const char *last_error; /* or NULL */
} JobStatus;

extern JobStatus job_status(const Queue *queue, const Message *job);

/* upkeep.c */
extern void queue_tend(const Queue *queue, int limit, TimestampTz *next);

/* replay.c */
extern int64 jobs_replay(Oid relation, const int64 *id, TimestampTz since,
						 TimestampTz until);

/* purge.c */
extern int64 jobs_purge(Oid relation);

#endif
