/*
 * census.c
 *	  Counts the messages and dialogs that the current user may watch.
 *
 * It takes one pass over the messages and one over the endpoints, with the
 * statement's snapshot.  It reads no body, locks no row and wakes nothing.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "common/hashfn.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "operations/census.h"
#include "store/blockers.h"
#include "store/held.h"
#include "store/messages.h"
#include "store/notifications.h"

/* What is queued for one side of a dialog. */
typedef struct Unread
{
	int64 line;
	bool  is_pending;
	bool  has_end_dialog;
} Unread;

typedef struct TrafficKey
{
	int32	  service;
	int32	  contract;
	uint64	  far_service; /* a hash of the name */
	pg_uuid_t far_broker;
} TrafficKey;

typedef struct TrafficEntry
{
	TrafficKey key;
	Traffic	   traffic;
} TrafficEntry;

typedef struct Counting
{
	Census		 *census;
	MemoryContext context;
	HTAB		 *unread;
	HTAB		 *services;
	HTAB		 *traffic;
} Counting;

static HTAB *
create_table(const char *name, Size key_size, Size entry_size)
{
	HASHCTL control = {.keysize = key_size,
					   .entrysize = entry_size,
					   .hcxt = CurrentMemoryContext};

	return hash_create(name, 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
}

static bool
ends_dialog(const Message *message)
{
	return message->type == TYPE_END_DIALOG || message->type == TYPE_ERROR;
}

/* Is it an application's, or one of the broker's that its reader may yet come for? */
bool
message_is_pending(const Message *message, TimestampTz overdue)
{
	return !is_system_type(message->type) || message->enqueued_at > overdue;
}

static void
note_unread(Counting *counting, const Message *message)
{
	bool	found;
	Unread *unread = hash_search(counting->unread, &message->line, HASH_ENTER, &found);

	if (!found)
		*unread = (Unread){.line = message->line};
	unread->has_end_dialog |= message->type == TYPE_END_DIALOG;
	unread->is_pending |= message_is_pending(message, counting->census->overdue);
}

static void
count_message(QueueCensus *counts, Blockers *blockers, const Message *message)
{
	bool behind = message_is_behind(blockers, message);

	counts->delayed += message->lane == LANE_DELAYED;
	counts->behind += behind;
	counts->parked += message->lane == LANE_PARKED;
	if (behind || lane_blocks_line(message->lane))
		return;

	counts->ready++;
	counts->oldest = Min(counts->oldest, message->enqueued_at);
	if (ends_dialog(message))
		return;
	counts->work++;
	if (message->place == message->queuing_order)
		counts->oldest_work = Min(counts->oldest_work, message->enqueued_at);
	else
		counts->oldest_returned = Min(counts->oldest_returned, message->enqueued_at);
}

/* Without a Counting, it takes no note of dialogs. */
static List *
count_queues(Counting *counting)
{
	List	 *all = NIL;
	ListCell *cell;

	foreach(cell, definitions_all(KIND_QUEUE))
	{
		const Queue *queue = lfirst(cell);
		Blockers blockers = {queue->base.id, GetActiveSnapshot(), CurrentMemoryContext};
		QueueCensus *counts;
		Message		 message;
		RowScan		 scan;

		if (!may_watch_queue(queue))
			continue;
		counts = palloc(sizeof(QueueCensus));
		*counts = (QueueCensus){.queue = queue,
								.oldest = NEVER,
								.oldest_work = NEVER,
								.oldest_returned = NEVER};
		all = lappend(all, counts);

		queue_scan_begin(&scan, queue->base.id, GetActiveSnapshot());
		(void) scan_key(&scan, 1, BTLessStrategyNumber, Int16GetDatum(LANE_RECEIVED));
		while (message_scan_next(&scan, &message))
		{
			count_message(counts, &blockers, &message);
			if (counting != NULL && line_is_dialog(message.line))
				note_unread(counting, &message);
		}
		scan_end(&scan);
	}
	return all;
}

/* A list of QueueCensus. */
List *
census_of_queues(void)
{
	return count_queues(NULL);
}

static Traffic *
traffic_of(Counting *counting, const ServiceCensus *from, const Endpoint *self)
{
	TrafficKey	  key = {self->service, self->contract,
						 hash_bytes_extended((unsigned char *) VARDATA_ANY(self->far_service),
											 (int) VARSIZE_ANY_EXHDR(self->far_service), 0),
						 self->far_broker};
	bool		  found;
	TrafficEntry *entry = hash_search(counting->traffic, &key, HASH_ENTER, &found);

	if (!found)
	{
		MemoryContext caller = MemoryContextSwitchTo(counting->context);

		entry->traffic =
			(Traffic){from, self->contract, text_to_cstring(self->far_service)};
		counting->census->traffic = lappend(counting->census->traffic, &entry->traffic);
		MemoryContextSwitchTo(caller);
	}
	return &entry->traffic;
}

static void
count_held(HeldCensus *held, const Endpoint *self, int64 count)
{
	HeldMessage first;

	/* A side that began after the oldest message was sent has none older. */
	if (held->dialogs == 0 || self->start_time < held->oldest)
	{
		/* It may have been delivered since the snapshot. */
		if (!held_read(self, self->send_sequence - count, &first, false))
			return;
		if (held->dialogs == 0 || first.stamp < held->oldest)
		{
			held->oldest = first.stamp;
			held->oldest_dialog = self->id;
		}
	}
	held->dialogs++;
	held->messages += count;
}

static void
count_half_ended(ServiceCensus *counts, EndpointState state, const Unread *unread)
{
	if (state == STATE_ERROR)
		counts->failed++;
	else
	{
		counts->peer_ended++;
		counts->unread_ends += unread != NULL && unread->has_end_dialog;
	}
}

static bool
count_side(const Dialog *dialog, void *arg)
{
	const Endpoint *self = &dialog->self;
	int64			held = side_count_held(dialog);
	Counting	   *counting = arg;
	ServiceCensus  *counts =
		hash_search(counting->services, &self->service, HASH_FIND, NULL);
	EndpointState state;
	const Unread *unread;
	bool		  is_over;
	bool		  is_abandoned;

	if (counts == NULL)
		return true;
	state = dialog_state(dialog);
	is_over = state == STATE_DISCONNECTED_INBOUND || state == STATE_ERROR;
	unread = is_over ? hash_search(counting->unread, &self->id, HASH_FIND, NULL) : NULL;
	counts->open++;

	/* These are the sides that a clean-up with the same patience removes. */
	is_abandoned = is_over && self->start_time <= counting->census->overdue &&
				   (unread == NULL || !unread->is_pending);

	/* A notification ends such a dialog itself, at its next event. */
	if (is_abandoned && self->service != EVENT_SERVICE)
		count_half_ended(counts, state, unread);

	if (id_is_initiator(self->id) || held > 0)
	{
		Traffic *traffic = traffic_of(counting, counts, self);

		traffic->initiated += id_is_initiator(self->id);
		traffic->held += held;
		if (held > 0 && (is_abandoned || !is_over))
			count_held(is_over ? &traffic->doomed : &traffic->waiting, self, held);
	}
	return true;
}

static List *
list_notifications(void)
{
	List	 *watched = NIL;
	ListCell *cell;

	foreach(cell, notifications_all())
	{
		Notification *notification = lfirst(cell);
		const Queue	 *queue = queue_by_id(
			 notification->scope == SCOPE_QUEUE ? notification->queue : EVENT_QUEUE);

		if (notification->scope == SCOPE_SERVER ?
				has_privs_of_role(GetUserId(), ROLE_PG_MONITOR) :
				queue != NULL && may_watch_queue(queue))
			watched = lappend(watched, notification);
	}
	return watched;
}

static void
list_services(Counting *counting)
{
	List	 *services = list_copy(definitions_all(KIND_SERVICE));
	ListCell *cell;

	foreach(cell, lappend(services, service_by_id(EVENT_SERVICE)))
	{
		const Service *service = lfirst(cell);
		const Queue	  *queue = queue_by_id(service->queue);
		ServiceCensus *counts;

		if (queue == NULL || !may_watch_queue(queue))
			continue;
		counts = hash_search(counting->services, &service->base.id, HASH_ENTER, NULL);
		*counts = (ServiceCensus){service->base.id, service, queue};
		counting->census->services = lappend(counting->census->services, counts);
	}
}

/*
 * Patience is how many microseconds anything may wait before it is overdue.
 * Without dialogs, the services' counts stay zero and there is no traffic.
 */
void
census_take(Census *census, int64 patience, bool with_dialogs)
{
	Counting counting = {census, CurrentMemoryContext,
						 create_table("broker unread", sizeof(int64), sizeof(Unread)),
						 create_table("broker services", sizeof(int32),
									  sizeof(ServiceCensus)),
						 create_table("broker traffic", sizeof(TrafficKey),
									  sizeof(TrafficEntry))};

	*census = (Census){.now = GetCurrentTimestamp()};
	census->overdue = census->now - patience;
	census->queues = count_queues(with_dialogs ? &counting : NULL);
	census->notifications = list_notifications();
	list_services(&counting);
	if (with_dialogs && census->services != NIL)
		sides_visit(GetActiveSnapshot(), count_side, &counting);
	hash_destroy(counting.unread);
}
