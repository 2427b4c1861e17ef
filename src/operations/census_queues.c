/*
 * census_queues.c
 *	  Counts the messages of the queues that the current user may watch.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "base/compat.h"
#include "base/hash_table.h"
#include "operations/census.h"
#include "store/blockers.h"
#include "store/surveyed_rows.h"

typedef struct Tally
{
	int32		queue;
	QueueCensus counts;
	Blockers	blockers;
} Tally;

static void
count_message(QueueCensus *counts, Blockers *blockers, const Message *message)
{
	const Blocker *blocker = message_blocker(blockers, message);
	bool		   behind = blocker != NULL;
	TimestampTz	   since = Max(message->enqueued_at, message->job.run_at);

	counts->delayed += message->lane == LANE_DELAYED;
	counts->behind += behind;
	counts->leased += message->lane == LANE_LEASED;
	counts->parked += message->lane == LANE_PARKED;
	if (behind && blocker->lane != LANE_PARKED && since < counts->oldest_blocked)
	{
		counts->oldest_blocked = since;
		counts->blocker = blocker->queuing_order;
	}
	if (behind || lane_blocks_line(message->lane))
		return;

	counts->ready++;
	counts->oldest = Min(counts->oldest, message->enqueued_at);
	if (message->type == TYPE_END_DIALOG || message->type == TYPE_ERROR)
		return;
	counts->work++;
	counts->oldest_work = Min(counts->oldest_work, since);
}

/* A list of QueueCensus. */
List *
census_of_queues(void)
{
	HTAB	 *tallies = hash_table_create("broker queues", sizeof(int32), sizeof(Tally),
										  CurrentMemoryContext);
	Tally	 *tally = NULL;
	List	 *all = NIL;
	Message	  message;
	Survey	  survey;
	ListCell *cell;

	message_survey_begin(&survey, GetActiveSnapshot());
	foreach(cell, definitions_all(KIND_QUEUE))
	{
		const Queue *queue = lfirst(cell);

		if (queue->is_topic || !may_watch_queue(queue))
			continue;
		tally = hash_search(tallies, &queue->base.id, HASH_ENTER, NULL);
		*tally = (Tally){queue->base.id,
						 {.queue = queue,
						  .oldest = NEVER,
						  .oldest_work = NEVER,
						  .oldest_blocked = NEVER},
						 {queue->base.id, GetActiveSnapshot(), CurrentMemoryContext}};
		all = lappend(all, &tally->counts);
		message_survey_choose_queue(&survey, queue->base.id);
	}
	while (message_survey_next(&survey, &message))
	{
		if (tally == NULL || tally->queue != message.queue)
			tally = hash_search(tallies, &message.queue, HASH_FIND, NULL);
		if (tally != NULL && message.lane < LANE_RECEIVED)
			count_message(&tally->counts, &tally->blockers, &message);
	}
	survey_end(&survey);
	return all;
}
