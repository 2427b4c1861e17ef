/*
 * queues.c
 *	  The events of a queue.  The housekeeper raises both.
 *
 * For QUEUE_ACTIVATION, a signal that finds no taker calls the housekeeper,
 * unless a look is already on its way.  The housekeeper withdraws that promise
 * before it looks, and renews it only with a time for the next look.  So work
 * that arrives at any moment is seen by one look or another.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "events/events.h"
#include "queue/receive.h"

/* How long a worker that is receiving has the queue to itself. */
#define HELP_INTERVAL MILLISECONDS(5000)

/* How many queues one transaction looks at. */
#define QUEUE_BATCH 50

int broker_queue_activation_timeout = 60000;

static void
report(const Queue *queue, int32 code)
{
	Subject subject = {.schema = queue->schema,
					   .name = queue->base.name,
					   .type = "QUEUE"};

	events_post(SCOPE_QUEUE, queue->base.id,
				list_make1(document_of_object(event_type_by_code(code),
											  GetCurrentTimestamp(), &subject, NULL)));
}

void
queue_report_disabled(const Queue *queue)
{
	if (events_are_watched(SCOPE_QUEUE, queue->base.id))
		report(queue, EVENT_QUEUE_DISABLED);
}

/* The earliest time for the next event. */
static TimestampTz
silent_until(const OutsideWorkers *outside)
{
	if (outside->notified == 0 || outside->drained)
		return 0;
	return outside->notified + (outside->received ?
									HELP_INTERVAL :
									MILLISECONDS(broker_queue_activation_timeout));
}

/* Returns the time of the next look. */
static TimestampTz
look_at(const Queue *queue)
{
	SharedQueue	   *shared = queue->shared;
	OutsideWorkers *outside = &shared->outside;
	TimestampTz		now = GetCurrentTimestamp();
	TimestampTz		next;
	bool			fire;

	LWLockAcquire(&shared->lock, LW_EXCLUSIVE);
	outside->look_promised = false;
	LWLockRelease(&shared->lock);
	if (!identity_get()->enabled || !OidIsValid(queue->relation) ||
		!queue_has_work(queue, false))
		return NEVER;

	LWLockAcquire(&shared->lock, LW_EXCLUSIVE);
	fire = shared->takers == 0 && silent_until(outside) <= now;
	if (fire)
	{
		outside->notified = shared->last_activated = now;
		outside->received = outside->drained = false;
	}
	outside->look_promised = true;
	next = silent_until(outside) > now ? silent_until(outside) : now + HELP_INTERVAL;
	LWLockRelease(&shared->lock);

	if (fire)
		report(queue, EVENT_QUEUE_ACTIVATION);
	return next;
}

/* After a change of definitions: looks at each watched queue, and forgets the others. */
void
queues_review(void)
{
	Bitmapset *watched = NULL;
	ListCell  *cell;

	foreach(cell, notifications_all())
	{
		const Notification *notification = lfirst(cell);
		const Queue		   *queue =
			   list_member_int(notification->events, EVENT_QUEUE_ACTIVATION) ?
					   queue_by_id(notification->queue) :
					   NULL;

		if (queue != NULL)
			watched = bms_add_member(watched, queue->shared->number);
	}
	foreach(cell, registry_queues(tables_database()))
	{
		SharedQueue *shared = lfirst(cell);

		LWLockAcquire(&shared->lock, LW_EXCLUSIVE);
		if (bms_is_member(shared->number, watched))
			shared->outside.database = shared->database;
		else
			shared->outside = (OutsideWorkers){0};
		LWLockRelease(&shared->lock);
		if (queue_has_outside_workers(shared))
			agenda_note(shared, NEED_EVENT, 0);
	}
}

/* Raises QUEUE_ACTIVATION where it is due, and returns the time of the next look. */
TimestampTz
queues_call_for_workers(void)
{
	ListCell *cell;

	foreach(cell, agenda_take_due(tables_database(), NEED_EVENT, QUEUE_BATCH))
	{
		SharedQueue *shared = lfirst(cell);

		if (queue_has_outside_workers(shared) && queue_by_id(shared->id) != NULL)
			agenda_note(shared, NEED_EVENT, look_at(queue_by_id(shared->id)));
	}
	return agenda_next_due(tables_database(), NEED_EVENT);
}
