/*
 * messages.c
 *	  Writes messages.
 *
 * A message is normally inserted once and deleted once.  It is rewritten only
 * to change lanes: when it falls due, fails, or follows its service to another
 * queue.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "shmem/outcome.h"
#include "store/counters.h"
#include "store/messages.h"

enum
{
	MESSAGE_PLACE,
	MESSAGE_QUEUING_ORDER,
	MESSAGE_ENQUEUED_AT,
	MESSAGE_QUEUE,
	MESSAGE_TYPE,
	MESSAGE_LANE,
	MESSAGE_PRIORITY,
	MESSAGE_ATTEMPTS,
	MESSAGE_LINE,
	MESSAGE_POSITION,
	MESSAGE_BODY,
	MESSAGE_KEY,
	MESSAGE_LAST_ERROR,
	MESSAGE_HANDLE,
	MESSAGE_CONVERSATION_ID,
	MESSAGE_GROUP,
	MESSAGE_SERVICE,
	MESSAGE_CONTRACT,
	MESSAGE_FAR_SERVICE
};

void
message_decode(RowScan *scan, Message *message)
{
	const Row *row = &scan->row;

	message->place = DatumGetInt64(row->values[MESSAGE_PLACE]);
	message->queuing_order = DatumGetInt64(row->values[MESSAGE_QUEUING_ORDER]);
	message->enqueued_at = DatumGetTimestampTz(row->values[MESSAGE_ENQUEUED_AT]);
	message->queue = DatumGetInt32(row->values[MESSAGE_QUEUE]);
	message->type = DatumGetInt32(row->values[MESSAGE_TYPE]);
	message->lane = DatumGetInt16(row->values[MESSAGE_LANE]);
	message->priority = DatumGetInt16(row->values[MESSAGE_PRIORITY]);
	message->attempts = DatumGetInt32(row->values[MESSAGE_ATTEMPTS]);
	message->line = DatumGetInt64(row_get(row, MESSAGE_LINE));
	message->position = DatumGetInt64(row_get(row, MESSAGE_POSITION));
	message->body = (struct varlena *) DatumGetPointer(row_get(row, MESSAGE_BODY));
	message->key = (struct varlena *) DatumGetPointer(row_get(row, MESSAGE_KEY));
	message->last_error =
		(struct varlena *) DatumGetPointer(row_get(row, MESSAGE_LAST_ERROR));
	message->has_origin = !row->nulls[MESSAGE_HANDLE];
	if (message->has_origin)
		message->origin =
			(Origin){.handle = *DatumGetUUIDP(row->values[MESSAGE_HANDLE]),
					 .conversation_id =
						 *DatumGetUUIDP(row->values[MESSAGE_CONVERSATION_ID]),
					 .group = *DatumGetUUIDP(row->values[MESSAGE_GROUP]),
					 .service = DatumGetInt32(row->values[MESSAGE_SERVICE]),
					 .contract = DatumGetInt32(row->values[MESSAGE_CONTRACT]),
					 .far_service = DatumGetTextPP(row->values[MESSAGE_FAR_SERVICE])};
	message->tid = row->tid;
	message->undone = row_undone_receive(&scan->tuple);
}

static void
encode(const Message *message, Row *row)
{
	const Origin *origin = &message->origin;
	bool		  has_origin = message->has_origin;

	row->tid = message->tid;
	row_set(row, MESSAGE_PLACE, Int64GetDatum(message->place), true);
	row_set(row, MESSAGE_QUEUING_ORDER, Int64GetDatum(message->queuing_order), true);
	row_set(row, MESSAGE_ENQUEUED_AT, TimestampTzGetDatum(message->enqueued_at), true);
	row_set(row, MESSAGE_QUEUE, Int32GetDatum(message->queue), true);
	row_set(row, MESSAGE_TYPE, Int32GetDatum(message->type), true);
	row_set(row, MESSAGE_LANE, Int16GetDatum(message->lane), true);
	row_set(row, MESSAGE_PRIORITY, Int16GetDatum(message->priority), true);
	row_set(row, MESSAGE_ATTEMPTS, Int32GetDatum(message->attempts), true);
	row_set(row, MESSAGE_LINE, Int64GetDatum(message->line), message->line != NO_LINE);
	row_set(row, MESSAGE_POSITION, Int64GetDatum(message->position),
			message->line != NO_LINE);
	row_set(row, MESSAGE_BODY, PointerGetDatum(message->body), message->body != NULL);
	row_set(row, MESSAGE_KEY, PointerGetDatum(message->key), message->key != NULL);
	row_set(row, MESSAGE_LAST_ERROR, PointerGetDatum(message->last_error),
			message->last_error != NULL);
	row_set(row, MESSAGE_HANDLE, UUIDPGetDatum(&origin->handle), has_origin);
	row_set(row, MESSAGE_CONVERSATION_ID, UUIDPGetDatum(&origin->conversation_id),
			has_origin);
	row_set(row, MESSAGE_GROUP, UUIDPGetDatum(&origin->group), has_origin);
	row_set(row, MESSAGE_SERVICE, Int32GetDatum(origin->service), has_origin);
	row_set(row, MESSAGE_CONTRACT, Int32GetDatum(origin->contract), has_origin);
	row_set(row, MESSAGE_FAR_SERVICE, PointerGetDatum(origin->far_service), has_origin);
}

/* Gives the index'th message of a batch its numbers. */
static void
number(Message *message, const Message *model, int index, int64 arrival, int64 delay)
{
	message->queuing_order = arrival;
	message->place =
		message->lane == LANE_DELAYED ? message->enqueued_at + delay : arrival;
	if (!line_is_dialog(message->line))
		message->position = arrival;
	else if (model->position < 0)
		message->position = model->position + arrival;
	else
		message->position = model->position + index;
}

/*
 * Inserts messages that are like the model but for their bodies, and returns
 * the queuing order of the first.  In a dialog's line they take consecutive
 * positions.  The caller arranges the wake-up.
 */
int64
messages_insert(const Queue *queue, const Message *model, bytea **bodies, int count,
				int64 delay)
{
	Relation heap = tables_open(TABLE_MESSAGE, RowExclusiveLock);
	Message	 message = *model;
	int64	 first_order = 0;
	int		 done = 0;

	message.queue = queue->base.id;
	while (done < count)
	{
		HeapTuple tuples[CHUNK_MESSAGES];
		Message	  first;
		Size	  bytes = 0;
		int		  filled = 0;
		int		  room = Min(count - done, CHUNK_MESSAGES);
		int64	  arrival = counter_draw(SEQUENCE_ARRIVAL, room);

		CHECK_FOR_INTERRUPTS();
		message.enqueued_at = GetCurrentTimestamp();
		do
		{
			bytea *body = bodies[done];
			Row	   row;

			number(&message, model, done, arrival + filled, delay);
			message.body = body != NULL && VARSIZE_ANY_EXHDR(body) > 0 ? body : NULL;
			if (filled == 0)
				first = message;
			encode(&message, &row);
			tuples[filled] =
				heap_form_tuple(RelationGetDescr(heap), row.values, row.nulls);
			bytes += tuples[filled++]->t_len;
		} while (++done < count && filled < room && bytes < CHUNK_BYTES);

		row_insert_tuples(heap, tuples, filled);
		lanes_announce(queue, &first, &message);
		if (first_order == 0)
			first_order = first.queuing_order;
	}
	table_close(heap, NoLock);
	if (model->lane != LANE_SENT)
		statistics_enqueued(queue->shared, model->priority, count);
	return first_order;
}

/* Stores a retained copy, which no walk of a lane will visit. */
void
message_insert_copy(const Message *message)
{
	Row row;

	Assert(message->lane >= LANE_RECEIVED);
	encode(message, &row);
	row_insert(TABLE_MESSAGE, &row);
}

/*
 * Deletes the walk's current message because it is being received.  Returns
 * false if another transaction got there first.  The caller has locked the
 * table for writing.
 */
bool
message_consume(Walk *walk, const Queue *queue, const Message *message)
{
	lanes_expect_return(queue, message);
	if (!row_delete_in(walk->scan.heap, unconstify(ItemPointerData *, &message->tid),
					   false, true))
		return false;

	/* A rollback would bring it back, so no hint may have left it behind. */
	Assert(!lane_hides(queue, message) && !line_hides(queue, message));
	walk_deleted(walk, walk->position);
	return true;
}

/* Call after a message has been taken out of its lane. */
static void
report_unblocked(const Queue *queue, const Message *message)
{
	if (lane_blocks_line(message->lane) && message->line != NO_LINE)
		watchlist_line_changed(&queue->shared->watch_list, message->line);
}

/* Deletes a message for any other reason. */
bool
message_delete(const Queue *queue, Message *message, bool wait)
{
	lanes_expect_return(queue, message);
	if (!row_delete(TABLE_MESSAGE, &message->tid, wait))
		return false;
	report_unblocked(queue, message);
	return true;
}

/* Stores a message whose lane or place has been changed, in that queue. */
bool
message_rewrite(const Queue *queue, Message *message, bool wait)
{
	Row row;

	outcome_removal(queue->shared, NULL, 0);
	message->queue = queue->base.id;
	encode(message, &row);
	if (!row_try_update(TABLE_MESSAGE, &row, wait))
		return false;
	message->tid = row.tid;
	lanes_announce(queue, message, message);
	return true;
}

/* Moves a message to the end of its ready lane.  The caller arranges the wake-up. */
bool
message_make_ready(const Queue *queue, Message *message, bool wait)
{
	Message before = *message;

	lanes_expect_return(queue, message);
	message->lane = ready_lane(message->priority);
	message->place = counter_draw(SEQUENCE_ARRIVAL, 1);

	/* A delayed message joins its key's line only now. */
	if (message->line == NO_LINE && message->key != NULL)
	{
		message->line = line_of_key(&queue->uuid, message->key);
		message->position = message->place;
	}
	if (!message_rewrite(queue, message, wait))
		return false;
	report_unblocked(queue, &before);
	return true;
}
