/*
 * several.c
 *	  Receives from several queues in turn.
 *
 * The queue whose last turn is longest ago goes first.  That is kept in shared memory, so
 * that callers on short or pooled connections share their work out as well.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "base/compat.h"
#include "queue/access.h"
#include "queue/receive.h"

typedef struct Turn
{
	const Queue *queue;
	uint64		 last;
} Turn;

/* Opens the queues that are on.  One that is off is an error only if all of them are. */
List *
queues_open(QueueSet *set, LOCKMODE mode)
{
	List		*queues = NIL;
	const Queue *queue = NULL;

	for (int i = 0; i < set->count; i++)
	{
		queue = queue_open(set->relations[i], GetUserId(), ACL_DELETE, mode);
		if (set->for_leases)
			queue_check_for_jobs(queue);
		set->shared[i] = queue->shared;
		if (queue_is_on(queue))
			queues = lappend(queues, unconstify(Queue *, queue));
	}
	if (queues == NIL && queue != NULL)
	{
		queue_check_on(queue);
		queues = list_make1(unconstify(Queue *, queue));
	}
	return queues;
}

static int
compare_turns(const void *a, const void *b)
{
	const Turn *first = a;
	const Turn *second = b;

	if (first->last != second->last)
		return first->last < second->last ? -1 : 1;
	return first->queue->base.id - second->queue->base.id;
}

/* Adds up to that many messages to the whole.  Returns true if the queue may have more. */
static bool
take_share(Receiver *whole, const Queue *queue, int64 share)
{
	Receiver part = *whole;

	part.queue = queue;
	part.top = share;
	receive_now(&part);
	whole->count += part.count;
	whole->found |= part.found;
	whole->passed_locked |= part.passed_locked;
	whole->passed_unseen |= part.passed_unseen;
	whole->retry_time = Min(whole->retry_time, part.retry_time);
	if (part.found)
	{
		pg_atomic_write_u64(&queue->shared->last_turn, GetCurrentTimestamp());
		receive_share_work(&part);
	}
	return part.count == share;
}

/* One attempt, in rounds that give each queue that has more an equal share of the rest. */
void
receive_in_turns(Receiver *whole, List *queues)
{
	Turn	  turns[BROKER_MAX_WAITED_QUEUES];
	int		  count = 0;
	ListCell *cell;

	foreach(cell, queues)
	{
		const Queue *queue = lfirst(cell);

		turns[count++] = (Turn){queue, pg_atomic_read_u64(&queue->shared->last_turn)};
	}
	qsort(turns, count, sizeof(Turn), compare_turns);

	receiver_start(whole);
	while (count > 0 && whole->count < whole->top)
	{
		int64 share = Max((whole->top - whole->count) / count, 1);
		int	  with_more = 0;

		for (int i = 0; i < count && whole->count < whole->top; i++)
		{
			if (take_share(whole, turns[i].queue, share))
				turns[with_more++] = turns[i];
		}
		count = with_more;
	}
}
