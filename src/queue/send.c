/*
 * send.c
 *	  Puts messages on a queue.
 *
 * Every new message, of a dialog or a job, comes through queue_send().  Its caller
 * has locked the queue, and has checked rights and bodies.
 */
#include "postgres.h"

#include "base/errors.h"
#include "queue/access.h"
#include "queue/send.h"
#include "shmem/outcome.h"
#include "store/messages.h"

/* Only a priority rule has a counterpart in SQL Server, and so an error number. */
int16
priority_check_level(int32 level, bool of_rule)
{
	if (level < PRIORITY_LOWEST || level > PRIORITY_HIGHEST)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("priority level %d is out of range", level),
						of_rule ? errdetail_number(33302) : 0,
						errhint("Levels run from %d (lowest) to %d.", PRIORITY_LOWEST,
								PRIORITY_HIGHEST)));
	return (int16) level;
}

/* Timers and Errors go before the other messages of their line. */
static int64
position_in_dialog(const Placement *placement)
{
	if (placement->type == TYPE_DIALOG_TIMER)
		return FIRST_TIMER_POSITION;
	return placement->type == TYPE_ERROR ? FIRST_ERROR_POSITION : placement->sequence;
}

/*
 * Stores messages, and arranges for readers to be woken at commit.  Returns the
 * queuing order of the first, or 0 if there is none.
 */
int64
queue_send(const Queue *queue, const Placement *placement, bytea **bodies, int count)
{
	const Endpoint *endpoint = placement->endpoint;
	GroupSet		group = 0;
	Message			model = {.lane = ready_lane(placement->priority),
							 .type = placement->type,
							 .priority = placement->priority,
							 .key = placement->key,
							 .job = placement->job};

	Assert(queue_is_locked(queue));
	Assert(endpoint == NULL || (placement->key == NULL && placement->delay == 0));
	if (endpoint != NULL)
	{
		model.line = endpoint->id;
		model.position = position_in_dialog(placement);
		group = group_set(&endpoint->group);
	}
	else if (placement->key != NULL)
	{
		pg_uuid_t id;

		/*
		 * A delayed job gets its line later, but we compute it now too, so that a key
		 * that cannot be converted to UTF-8 is the sender's error.
		 */
		model.line = line_of_key(&queue->uuid, placement->key);
		id = group_of_key_line(&queue->uuid, model.line);
		group = group_set(&id);
	}

	if (placement->is_copy)
	{
		model.lane = LANE_SENT;
		model.line = retained_line(model.line);
	}
	else if (placement->delay > 0 || placement->job.run_at != 0)
	{
		model.lane = LANE_DELAYED;
		model.line = NO_LINE;
	}
	else
		outcome_arrival(queue->shared, group, count);
	return messages_insert(queue, &model, bodies, count, placement->delay);
}
