/*
 * publish.c
 *	  Publishes a job to each queue that has subscribed to its subject.
 *
 * The publisher needs a right only on the topic, so nothing that a subscriber has set up
 * may raise an error here.  A filter that fails does not match, and a subscription whose
 * role has lost its rights is passed over.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "base/compat.h"
#include "body/text.h"
#include "job/topics.h"
#include "queue/access.h"
#include "store/attempt.h"

typedef struct Filtering
{
	Jsonb *headers;
	bytea *body;
	Datum  document; /* 0 until a filter needs it */

	/* Of one filter. */
	struct varlena *filter;
	bool			passes;
} Filtering;

/*
 * The subscriber must still be able to subscribe.  If that role has been dropped, the
 * queue's owner takes its place.  While a queue's view is missing, as in the middle of a
 * migration, it has no privileges to ask, and must not lose messages for that.
 */
bool
subscription_is_entitled(const Queue *topic, const Queue *queue,
						 const StoredRole *subscriber)
{
	Oid role = role_oid(subscriber);

	if (!OidIsValid(role))
		role = queue->owner;
	return queue_allows(topic, role, ACL_SELECT) && !queue->has_services &&
		   (!OidIsValid(queue->relation) || queue_allows(queue, role, ACL_INSERT));
}

static Datum
make_document(Jsonb *headers, const char *body)
{
	return DirectFunctionCall1(jsonb_in,
							   CStringGetDatum(
								   psprintf("{\"headers\": %s, \"body\": %s}",
											JsonbToCString(NULL, &headers->root, 0),
											body)));
}

/* The body is parsed by itself first, so that it cannot add to the document around it. */
static void
parse_body(void *arg)
{
	Filtering *filtering = arg;
	text	  *string = body_to_text(filtering->body);

	if (string == NULL)
		return;
	(void) DirectFunctionCall1(json_in, CStringGetDatum(text_to_cstring(string)));
	filtering->document = make_document(filtering->headers, text_to_cstring(string));
}

static void
apply_filter(void *arg)
{
	Filtering *filtering = arg;

	LOCAL_FCINFO(call, 2);
	InitFunctionCallInfoData(*call, NULL, 2, InvalidOid, NULL, NULL);
	call->args[0] = (NullableDatum){filtering->document, false};
	call->args[1] = (NullableDatum){PointerGetDatum(filtering->filter), false};
	filtering->passes = DatumGetBool(jsonb_path_match_opr(call)) && !call->isnull;
}

static bool
passes_filter(Filtering *filtering, struct varlena *filter)
{
	if (filter == NULL)
		return true;
	if (filtering->document == 0)
		(void) attempt_in_subtransaction(parse_body, filtering);
	if (filtering->document == 0)
		filtering->document = make_document(filtering->headers, "null");
	filtering->filter = filter;
	return attempt_in_subtransaction(apply_filter, filtering) == NULL &&
		   filtering->passes;
}

static int
compare_queues(const ListCell *a, const ListCell *b)
{
	return ((const TopicSubscription *) lfirst(a))->queue -
		   ((const TopicSubscription *) lfirst(b))->queue;
}

/* Returns how many queues got the job.  All publishers lock them in the same order. */
int64
topic_publish(Oid relation, Oid role, const char *subject, JobOptions options,
			  bytea *body)
{
	const Queue *topic = topic_open(relation, role, ACL_INSERT);
	int32		 type = job_check_bodies(&options, &body, 1);
	Filtering	 filtering = {.body = body};
	List		*matching = subscriptions_matching(topic->base.id, subject);
	int32		 last_served = 0;
	int64		 count = 0;
	ListCell	*cell;

	filtering.headers =
		headers_add((struct varlena *) headers_add(options.fields.headers, "topic",
												   topic->base.name),
					"subject", subject);
	options.fields.headers = (struct varlena *) filtering.headers;
	statistics_add(COUNTER_PUBLISHED, 1);

	list_sort(matching, compare_queues);
	foreach(cell, matching)
	{
		const TopicSubscription *subscription = lfirst(cell);
		const Queue				*queue;

		if (subscription->queue == last_served ||
			!passes_filter(&filtering, subscription->filter))
			continue;
		(void) queue_lock_by_id(subscription->queue, RowExclusiveLock, true, &queue);
		if (queue == NULL ||
			!subscription_is_entitled(topic, queue, subscription->subscriber))
			continue;
		(void) job_send(queue, type, &options, &body, 1);
		last_served = subscription->queue;
		count++;
	}
	return count;
}
