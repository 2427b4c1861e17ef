/*
 * topics.h
 *	  Publishes a job to each queue that has subscribed to its subject.
 */
#ifndef BROKER_TOPICS_H
#define BROKER_TOPICS_H

#include "job/job.h"
#include "store/subscription_rows.h"

/* A job that filters are to judge.  Set the first two, and the rest to zero. */
typedef struct Filtering
{
	Jsonb *headers;
	bytea *body;
	Datum  document; /* 0 until a filter needs it */

	/* Of one filter. */
	struct varlena *filter;
	bool			passes;
} Filtering;

/* filters.c */
extern bool filter_passes(Filtering *filtering, struct varlena *filter);

/* subjects.c */
extern char *pattern_to_path(const char *pattern);
extern void	 subject_check(const char *subject);
extern List *subscriptions_matching(int32 topic, const char *subject);

/* publish.c */
extern bool	 subscription_is_entitled(const Queue *topic, const Queue *queue,
									  const StoredRole *subscriber);
extern int64 topic_publish(Oid relation, Oid role, const char *subject,
						   JobOptions options, bytea *body);

#endif
