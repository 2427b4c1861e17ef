/*
 * event_losses.c
 *	  Tells a notification's owner, in broker.errors, of events that were lost.
 *
 * Whenever the store discards an event, whether it was waiting to be received or to be
 * delivered, it reports the loss here.  So however a dialog is ended, no event is lost
 * without a trace.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "store/error_log.h"
#include "store/event_losses.h"
#include "store/held.h"

static bool
endpoint_sends_events(const Endpoint *endpoint)
{
	return endpoint->service == EVENT_SERVICE &&
		   endpoint->contract == CONTRACT_POST_EVENT;
}

/* An application may use the contract for its own dialogs, so we check the sender too. */
bool
endpoint_receives_events(const Endpoint *endpoint)
{
	return endpoint->contract == CONTRACT_POST_EVENT && !id_is_initiator(endpoint->id) &&
		   strcmp(text_to_cstring(endpoint->far_service), EVENT_SERVICE_NAME) == 0;
}

static const char *
label(const Notification *notification)
{
	return notification ? psprintf("event notification \"%s\"", notification->name) :
						  "an event notification";
}

/*
 * Logs a loss.  Only the database's owner sees the errors of EVENT_QUEUE, so if the
 * notification is on a queue, we log the loss under that queue instead.  The
 * notification and the handle may be NULL.
 */
void
event_loss_log(const Notification *notification, const pg_uuid_t *handle, int32 code,
			   const char *description)
{
	error_log_add(notification && notification->scope == SCOPE_QUEUE ?
					  notification->queue :
					  EVENT_QUEUE,
				  handle, code, description);
}

void
event_loss_broken_off(const Endpoint *sender, int64 count)
{
	const Notification *notification = event_dialog_notification(sender->id);

	event_loss_log(notification, &sender->handle, ERROR_DIALOG_FAILED,
				   psprintf("The dialog of %s was broken off.  Events not delivered: %lld.",
							label(notification), (long long) count));
}

/* Call this before discarding an endpoint's held messages.  It reports any events. */
void
event_loss_held(const Endpoint *sender)
{
	int64		count = 0;
	HeldMessage message;
	RowScan		scan;

	if (!endpoint_sends_events(sender) || sender->first_held == NOT_HOLDING)
		return;
	held_scan_begin(&scan, sender, sender->first_held);
	while (held_scan_next(&scan, &message))
		count += message.type == TYPE_EVENT_NOTIFICATION;
	scan_end(&scan);
	if (count > 0)
		event_loss_broken_off(sender, count);
}

/* Call this after purging a line.  "count" is the number of events that it had. */
void
event_loss_unread(int64 line, int64 count)
{
	const Notification *notification;
	Endpoint			receiver;

	if (count == 0 || !endpoint_read(line, NULL, &receiver) ||
		!endpoint_receives_events(&receiver))
		return;
	notification = event_dialog_notification(id_of_peer(line));
	event_loss_log(
		notification, &receiver.handle, ERROR_DIALOG_FAILED,
		psprintf("Events of %s were discarded unread, as the receiver's side was closed: %lld.",
				 label(notification), (long long) count));
}
