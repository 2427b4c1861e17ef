/*
 * post.c
 *	  Sends events on their notifications' dialogs.
 *
 * A notification has one dialog, and a lock that its user holds until the end
 * of the transaction.  Whoever raises an event must neither wait nor fail, so an
 * event that cannot go at once joins the notification's backlog, in the same
 * transaction.  The backlog always goes first, sent by the next user of the
 * dialog or by the housekeeper.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "dialog/dialog.h"
#include "events/events.h"
#include "shmem/workers.h"
#include "store/error_log.h"

#define BACKLOG_BATCH 200
#define BUSY_RETRY MILLISECONDS(100)
#define FAILURE_RETRY MILLISECONDS(5000)

/* For locks that are normally free, such as those on the broker's own tables. */
#define PATIENCE_MS 100

typedef struct Posting
{
	int32	id;
	bytea **bodies;
	int		count;
	bool	done;
} Posting;

static bool
lock_notification(int32 id, bool wait)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, tables_oid(TABLE_EVENT_DIALOG), id, 0);
	if (LockAcquire(&tag, ExclusiveLock, false, !wait) == LOCKACQUIRE_NOT_AVAIL)
		return false;
	AcceptInvalidationMessages();
	(void) definitions_refresh();
	return true;
}

static void
end_dialog(const Notification *notification, Dialog *dialog)
{
	const Endpoint *self = &dialog->self;
	EndpointState	state = dialog_state(dialog);
	int64			lost =
		  self->first_held == NOT_HOLDING ? 0 : self->send_sequence - self->first_held;

	if (state == STATE_ERROR || (state == STATE_DISCONNECTED_INBOUND && lost > 0))
		error_log_add(EVENT_QUEUE, &self->handle, ERROR_DIALOG_FAILED,
					  psprintf("The dialog of event notification \"%s\" was broken off.  "
							   "Events not delivered: %lld.",
							   notification->name, (long long) lost));
	dialog_end(dialog, 0, NULL);
}

/* LOCK_GONE means that the notification has no dialog that is open on our side. */
static LockOutcome
lock_dialog(const Notification *notification, bool wait, Dialog *dialog)
{
	int64		endpoint = event_dialog_newest(notification->id);
	LockOutcome outcome = endpoint ? dialog_lock_id(endpoint, wait, dialog) : LOCK_GONE;

	return outcome == LOCK_TAKEN && dialog->self.phase != PHASE_OPEN ? LOCK_GONE :
																	   outcome;
}

/* Locks a dialog that can carry events, in place of one that no longer can. */
static bool
open_dialog(const Notification *notification, bool wait, Dialog *dialog)
{
	LockOutcome outcome = lock_dialog(notification, wait, dialog);
	NewDialog	request;
	pg_uuid_t	handle;

	if (outcome == LOCK_BUSY)
		return false;
	if (outcome == LOCK_TAKEN)
	{
		EndpointState state = dialog_state(dialog);

		if (state == STATE_STARTED_OUTBOUND || state == STATE_CONVERSING)
			return true;
		end_dialog(notification, dialog);
		event_dialogs_sweep();
	}

	request = (NewDialog){.from_service = EVENT_SERVICE_NAME,
						  .to_service = cstring_to_text(notification->service),
						  .contract = contract_by_id(CONTRACT_POST_EVENT)->base.name,
						  .far_broker = uuid_is_nil(&notification->broker) ?
											identity_get()->guid :
											notification->broker,
						  .by_broker = true};
	handle = dialog_begin(&request);
	event_dialog_add(notification, id_of_handle(&handle));
	return dialog_lock_id(id_of_handle(&handle), wait, dialog) == LOCK_TAKEN;
}

static void
transmit(Dialog *dialog, bytea **bodies, int count)
{
	if (count == 0)
		return;
	dialog_transmit(dialog, TYPE_EVENT_NOTIFICATION, bodies, count, BODY_FORM_TEXT);
	endpoint_update(&dialog->self);
}

static bool
has_backlog(int32 id)
{
	return backlog_next_notification(id - 1) == id;
}

/* Sends a batch of the backlog, and returns true if that was all of it. */
static bool
send_backlog(int32 id, Dialog *dialog)
{
	bytea *bodies[BACKLOG_BATCH];
	int	   count = backlog_take(id, bodies, lengthof(bodies));

	transmit(dialog, bodies, count);
	return count == 0 || !has_backlog(id);
}

static void
discard_backlog(int32 id)
{
	bytea *body;

	while (backlog_take(id, &body, 1) > 0)
		pfree(body);
}

/* Sends the backlog and then the new events, unless that would mean waiting. */
static void
send_now(void *arg)
{
	Posting			   *posting = arg;
	const Notification *notification;
	Dialog				dialog;
	bool				done = false;

	if (!lock_notification(posting->id, false))
		return;
	notification = notification_by_id(posting->id);
	if (notification == NULL)
	{
		discard_backlog(posting->id);
		done = true;
	}
	else if (open_dialog(notification, false, &dialog) &&
			 send_backlog(posting->id, &dialog))
	{
		transmit(&dialog, posting->bodies, posting->count);
		done = true;
	}

	/* A lock timeout that came just too late must not reach the user's statement. */
	CHECK_FOR_INTERRUPTS();
	posting->done = done;
}

/* Returns false after an error. */
static bool
try_sending(Posting *posting)
{
	int			  lock_timeout = LockTimeout;
	volatile bool succeeded = false;

	LockTimeout = PATIENCE_MS;
	PG_TRY();
	{
		succeeded = events_try(send_now, posting, LOG_SERVER_ONLY);
	}
	PG_FINALLY();
	{
		LockTimeout = lock_timeout;
	}
	PG_END_TRY();
	(void) definitions_refresh();
	posting->done &= succeeded;
	return succeeded;
}

void
notification_post(int32 id, bytea **bodies, int count)
{
	const Notification *notification = notification_by_id(id);
	Posting				posting = {id, bodies, count};

	if (notification == NULL)
		return;
	workers_wake_database(tables_database());
	if (!notification_is_entitled(notification))
	{
		error_log_add(EVENT_QUEUE, NULL, ERROR_NOT_SENT,
					  psprintf("Event notification \"%s\" sends nothing, because its creator "
							   "\"%s\" is gone or has lost the right to create it.",
							   notification->name, notification->creator));
		return;
	}

	/* Reading the dialog's rows could make a serializable transaction fail later. */
	if (!IsolationIsSerializable())
		(void) try_sending(&posting);
	for (int i = 0; !posting.done && i < count; i++)
		backlog_add(id, bodies[i]);
}

/* Nothing is sent by a restore, a standby or pg_upgrade. */
bool
events_are_held_back(void)
{
	return IsBinaryUpgrade || RecoveryInProgress() || !tables_installed() ||
		   tables_database()->restoring;
}

bool
events_are_watched(Scope scope, int32 queue)
{
	ListCell *cell;

	foreach(cell, notifications_all())
	{
		const Notification *notification = lfirst(cell);

		if (notification->scope == scope && notification->queue == queue)
			return true;
	}
	return false;
}

static bool
wants(const Notification *notification, const Event *event)
{
	/* The server's events are sent some time after they happen. */
	if (notification->scope == SCOPE_SERVER && event->time < notification->created)
		return false;
	return list_member_int(notification->events, event->code) &&
		   (event->code != EVENT_ERRORLOG ||
			event->severity >= notification->min_severity);
}

/* Sends events to each of the scope's notifications that wants them. */
void
events_post(Scope scope, int32 queue, List *events)
{
	bytea	**bodies = palloc(list_length(events) * sizeof(bytea *));
	ListCell *cell;

	PushActiveSnapshot(GetTransactionSnapshot());
	foreach(cell, notifications_all())
	{
		const Notification *notification = lfirst(cell);
		int					count = 0;
		ListCell		   *inner;

		if (notification->scope != scope || notification->queue != queue)
			continue;
		foreach(inner, events)
		{
			if (wants(notification, lfirst(inner)))
				bodies[count++] = ((Event *) lfirst(inner))->body;
		}
		if (count > 0)
			notification_post(notification->id, bodies, count);
	}
	PopActiveSnapshot();
	pfree(bodies);
}

/* For a drop: waits for the dialog, sends what is left, and ends it. */
void
notification_close_dialog(const Notification *notification)
{
	Dialog dialog;

	(void) lock_notification(notification->id, true);
	while (has_backlog(notification->id) && open_dialog(notification, true, &dialog))
		(void) send_backlog(notification->id, &dialog);
	if (lock_dialog(notification, true, &dialog) == LOCK_TAKEN)
		end_dialog(notification, &dialog);
	event_dialogs_sweep();
}

/* The housekeeper's turn.  Returns the time of the next. */
TimestampTz
backlogs_send(void)
{
	TimestampTz next = NEVER;

	for (int32 id = 0; (id = backlog_next_notification(id)) != 0;)
	{
		Posting posting = {id};
		int64	pause = try_sending(&posting) ? BUSY_RETRY : FAILURE_RETRY;

		if (!posting.done)
			next = Min(next, GetCurrentTimestamp() + pause);
	}
	return next;
}
