/*
 * transmit.c
 *	  Delivers a side's messages, or holds them until it can.
 *
 * Invariant: a message is delivered only when its sender holds no earlier one.
 * Both the sender and the housekeeper work under the lock of the sender's
 * group, so a direct delivery cannot overtake a held message.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "dialog/dialog.h"
#include "dialog/poison.h"
#include "store/error_log.h"
#include "store/held.h"

/* How many held messages one send, or one turn of the housekeeper, delivers. */
#define FLUSH_LIMIT 1000

#define HEAD_START MILLISECONDS(10)

typedef enum Obstacle
{
	OBSTACLE_NONE,

	/* These may go away. */
	OBSTACLE_BROKER_DISABLED,
	OBSTACLE_OTHER_BROKER,
	OBSTACLE_NO_SERVICE,
	OBSTACLE_NO_VIEW,
	OBSTACLE_QUEUE_OFF,

	/* These are final. */
	OBSTACLE_ERROR,
	OBSTACLE_EXPIRED,
	OBSTACLE_PEER_ENDED
} Obstacle;

#define obstacle_is_final(obstacle) ((obstacle) >= OBSTACLE_ERROR)

static Obstacle
find_obstacle(const Dialog *dialog)
{
	const Endpoint *self = &dialog->self;
	const Identity *identity = identity_get();
	bool			names_broker = !uuid_is_nil(&self->far_broker);

	if (endpoint_has_error(self, dialog_peer(dialog)))
		return OBSTACLE_ERROR;
	if (endpoint_has_expired(self))
		return OBSTACLE_EXPIRED;
	if (dialog->has_peer && dialog->peer.phase == PHASE_ENDED)
		return OBSTACLE_PEER_ENDED;
	if (!identity->enabled)
		return OBSTACLE_BROKER_DISABLED;
	if (names_broker && !uuid_equal(&self->far_broker, &identity->guid))
		return OBSTACLE_OTHER_BROKER;

	/* In these two cases the arrival is refused. */
	if (dialog->has_peer ? dialog->peer.phase == PHASE_CLEANED_UP :
						   names_broker && dialog->far_service == NULL)
		return OBSTACLE_NONE;

	if (dialog->far_queue == NULL)
		return OBSTACLE_NO_SERVICE;
	if (!OidIsValid(dialog->far_queue->relation) &&
		dialog->far_queue->base.id != EVENT_QUEUE)
		return OBSTACLE_NO_VIEW;
	return queue_is_on(dialog->far_queue) ? OBSTACLE_NONE : OBSTACLE_QUEUE_OFF;
}

/* Why the side's held messages wait; empty if it has none. */
const char *
dialog_transmission_status(const Dialog *dialog)
{
	const char *target = text_to_cstring(dialog->self.far_service);
	const char *near;

	if (dialog->self.first_held == NOT_HOLDING)
		return "";
	switch (find_obstacle(dialog))
	{
		case OBSTACLE_NONE:
			return "The message is about to be delivered.";
		case OBSTACLE_BROKER_DISABLED:
			return "The broker is disabled in this database (9791).";
		case OBSTACLE_OTHER_BROKER:
			return psprintf("There is no route to the broker instance %s (9795).",
							uuid_string(&dialog->self.far_broker));
		case OBSTACLE_NO_SERVICE:
			near = definition_near_miss(KIND_SERVICE, target);
			return psprintf("The target service \"%s\" does not exist (9796).%s", target,
							near ? psprintf("  Perhaps \"%s\" was meant.", near) : "");
		case OBSTACLE_NO_VIEW:
			return psprintf("The view of the target queue %s is missing (28021).",
							queue_label(dialog->far_queue));
		case OBSTACLE_QUEUE_OFF:
			return psprintf("The target queue %s is disabled (28021).",
							queue_label(dialog->far_queue));
		case OBSTACLE_ERROR:
			return "The dialog has had an error, so the message will not be sent (9784).";
		case OBSTACLE_EXPIRED:
			return "The dialog's lifetime has expired, so the message will not be sent (9784).";
		case OBSTACLE_PEER_ENDED:
			return "The far side has ended the dialog, so the message will not be sent (9779).";
	}
	pg_unreachable();
}

/* When a side's turn to deliver is due.  Where priorities count, they give a head start. */
static TimestampTz
next_turn(const Endpoint *self)
{
	return GetCurrentTimestamp() -
		   (identity_get()->honor_priority ? self->priority * HEAD_START : 0);
}

/* The refusal is logged too, as the sender may end without ever receiving. */
static void
refuse(Dialog *dialog, const Refusal *refusal, bool warn)
{
	dialog_fail(dialog, refusal);
	error_log_add(dialog->queue->base.id, &dialog->self.handle, refusal->code,
				  refusal->text);
	if (warn)
		ereport(WARNING,
				(errmsg("message to service \"%s\" was refused with error %d",
						text_to_cstring(dialog->self.far_service), refusal->code),
				 errdetail_internal("%s", refusal->text),
				 errhint("The dialog has failed.  Its Error message is in queue %s, and in "
						 "broker.errors.",
						 queue_label(dialog->queue))));
}

/* Delivers up to limit held messages, and returns the type of the last. */
static int32
flush(Dialog *dialog, int limit, bool warn)
{
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext scratch =
		AllocSetContextCreate(caller, "broker flush", ALLOCSET_DEFAULT_SIZES);
	Endpoint   *self = &dialog->self;
	int64		next = NOT_HOLDING;
	int32		last_type = 0;
	HeldMessage message;
	Refusal		refusal;
	RowScan		scan;

	held_scan_begin(&scan, self);
	for (int i = 0; next == NOT_HOLDING && held_scan_next(&scan, &message); i++)
	{
		MemoryContextSwitchTo(scratch);
		if (message.body != NULL)
			message.body = pg_detoast_datum_packed(message.body);
		if (i == limit)
			next = message.sequence;
		else if (dialog_arrive(dialog, message.sequence, message.type, &message.body, 1,
							   &refusal))
		{
			held_delete_current(&scan);
			last_type = message.type;
		}
		else
		{
			refuse(dialog, &refusal, warn);
			next = message.sequence;
		}
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	scan_end(&scan);
	MemoryContextDelete(scratch);
	self->first_held = next;
	return last_type;
}

/*
 * Numbers messages, and delivers or holds them.  The caller stores the
 * endpoint's row.
 */
void
dialog_transmit(Dialog *dialog, int32 type, bytea **bodies, int count)
{
	Endpoint *self = &dialog->self;
	int64	  sequence = self->send_sequence;
	int		  delivered = 0;

	self->send_sequence += count;
	if (find_obstacle(dialog) == OBSTACLE_NONE)
	{
		Refusal refusal;

		/* A busy sender would never let the housekeeper have the lock. */
		if (self->first_held != NOT_HOLDING)
			(void) flush(dialog, Min(count, INT_MAX - FLUSH_LIMIT) + FLUSH_LIMIT, true);
		if (self->first_held == NOT_HOLDING)
		{
			delivered = dialog_arrive(dialog, sequence, type, bodies, count, &refusal);
			if (delivered == count)
				return;
			refuse(dialog, &refusal, true);
		}
	}

	/* The obstacle may be gone by the time this commits, so look again then. */
	if (self->first_held == NOT_HOLDING && !self->failed)
		task_set(self->id, TASK_HELD, next_turn(self));
	held_add(self, sequence + delivered, type, bodies + delivered, count - delivered);
}

/* A side that has ended, and whose last messages can never be delivered. */
static void
give_up(Dialog *dialog, Obstacle obstacle)
{
	const char *status = dialog_transmission_status(dialog);
	int64		lost = held_discard(&dialog->self);

	if (lost > 0)
		error_log_add(dialog->queue->base.id, &dialog->self.handle,
					  obstacle == OBSTACLE_EXPIRED ? -8489 : 0,
					  psprintf("Held messages of an ended dialog were discarded: %lld.  %s",
							   (long long) lost, status));
	dialog_close(dialog, PHASE_ENDED);
}

/* Is there nothing to do, not even to put the task aside? */
static bool
is_resting(int64 id)
{
	Dialog	 dialog;
	Obstacle obstacle;
	Task	 task;

	if (!endpoint_read(id, NULL, &dialog.self) || dialog.self.first_held == NOT_HOLDING)
		return false;
	dialog_read_far_side(&dialog, NULL);
	obstacle = find_obstacle(&dialog);
	return obstacle != OBSTACLE_NONE && !obstacle_is_final(obstacle) &&
		   task_find(id, TASK_HELD, NULL, &task) && task.due == TASK_UNSCHEDULED;
}

/*
 * The housekeeper's turn at an endpoint's held messages.  Returns false if the
 * endpoint is busy.
 */
bool
dialog_deliver_held(int64 id)
{
	Dialog		dialog;
	Endpoint   *self = &dialog.self;
	LockOutcome outcome;
	Obstacle	obstacle;
	int32		last_type = 0;

	if (is_resting(id))
		return true;
	outcome = dialog_lock_id(id, false, &dialog);
	if (outcome == LOCK_GONE)
		task_cancel(id, TASK_HELD);
	if (outcome != LOCK_TAKEN)
		return outcome == LOCK_GONE;

	if (self->first_held != NOT_HOLDING && find_obstacle(&dialog) == OBSTACLE_NONE)
	{
		last_type = flush(&dialog, FLUSH_LIMIT, false);
		endpoint_update(self);
	}
	obstacle = find_obstacle(&dialog);

	if (self->phase == PHASE_ENDING && self->first_held == NOT_HOLDING)
		dialog_close(&dialog,
					 last_type == TYPE_ERROR ? PHASE_ENDED_WITH_ERROR : PHASE_ENDED);
	else if (self->phase == PHASE_ENDING && obstacle_is_final(obstacle))
		give_up(&dialog, obstacle);
	else if (self->first_held == NOT_HOLDING || obstacle_is_final(obstacle))
		task_cancel(id, TASK_HELD);
	else
		task_set(id, TASK_HELD,
				 obstacle == OBSTACLE_NONE ? next_turn(self) : TASK_UNSCHEDULED);
	return true;
}
