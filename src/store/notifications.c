/*
 * notifications.c
 *	  Event notifications, their dialogs, and the events that wait for one.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "shmem/outcome.h"
#include "store/counters.h"
#include "store/endpoints.h"
#include "store/notifications.h"

/* How many bytes of bodies backlog_take() returns, beyond the first. */
#define TAKE_BYTES ((Size) 16 * 1024 * 1024)

enum
{
	NOTIFICATION_ID,
	NOTIFICATION_SCOPE,
	NOTIFICATION_QUEUE,
	NOTIFICATION_NAME,
	NOTIFICATION_EVENTS,
	NOTIFICATION_GROUPS,
	NOTIFICATION_SERVICE,
	NOTIFICATION_BROKER,
	NOTIFICATION_MIN_SEVERITY,
	NOTIFICATION_CREATOR,
	NOTIFICATION_CREATED
};

enum
{
	DIALOG_ENDPOINT,
	DIALOG_NOTIFICATION,
	DIALOG_PRINCIPAL
};

enum
{
	BACKLOG_NOTIFICATION,
	BACKLOG_NUMBER,
	BACKLOG_BODY
};

static Notification *
decode(const Row *row)
{
	Notification *notification = palloc0(sizeof(Notification));

	notification->id = DatumGetInt32(row->values[NOTIFICATION_ID]);
	notification->scope = DatumGetChar(row->values[NOTIFICATION_SCOPE]);
	notification->queue = DatumGetInt32(row->values[NOTIFICATION_QUEUE]);
	notification->name = row_get_string(row, NOTIFICATION_NAME);
	notification->events = decode_list(row->values[NOTIFICATION_EVENTS]);
	notification->groups = decode_list(row->values[NOTIFICATION_GROUPS]);
	notification->service = row_get_string(row, NOTIFICATION_SERVICE);
	if (!row->nulls[NOTIFICATION_BROKER])
		notification->broker = *DatumGetUUIDP(row->values[NOTIFICATION_BROKER]);
	notification->min_severity = DatumGetInt32(row_get(row, NOTIFICATION_MIN_SEVERITY));
	notification->creator = row_get_role(row, NOTIFICATION_CREATOR);
	notification->created = DatumGetTimestampTz(row->values[NOTIFICATION_CREATED]);
	return notification;
}

List *
notifications_all(void)
{
	static List	 *cached;
	static uint64 cached_version;
	List		 *all = NIL;
	RowScan		  scan;

	if (cached_version == definitions_version())
		return cached;
	scan_begin(&scan, INDEX_NOTIFICATION, NULL);
	while (scan_next(&scan, ForwardScanDirection))
	{
		MemoryContext caller = MemoryContextSwitchTo(definitions_context());

		all = lappend(all, decode(&scan.row));
		MemoryContextSwitchTo(caller);
	}
	scan_end(&scan);
	cached = all;
	cached_version = definitions_version();
	return all;
}

const Notification *
notification_by_id(int32 id)
{
	ListCell *cell;

	foreach(cell, notifications_all())
	{
		if (((Notification *) lfirst(cell))->id == id)
			return lfirst(cell);
	}
	return NULL;
}

const Notification *
notification_by_name(Scope scope, int32 queue, const char *name)
{
	ListCell *cell;

	foreach(cell, notifications_all())
	{
		const Notification *notification = lfirst(cell);

		if (notification->scope == scope && notification->queue == queue &&
			strcmp(notification->name, name) == 0)
			return notification;
	}
	return NULL;
}

/* Is the queue watched for QUEUE_ACTIVATION? */
bool
notification_calls_workers(int32 queue)
{
	ListCell *cell;

	foreach(cell, notifications_all())
	{
		const Notification *notification = lfirst(cell);

		if (notification->queue == queue &&
			list_member_int(notification->events, EVENT_QUEUE_ACTIVATION))
			return true;
	}
	return false;
}

void
notification_insert(Notification *notification)
{
	Row row = {0};

	notification->id = (int32) counter_draw(SEQUENCE_DEFINITION, 1);
	row.values[NOTIFICATION_ID] = Int32GetDatum(notification->id);
	row.values[NOTIFICATION_SCOPE] = CharGetDatum((char) notification->scope);
	row.values[NOTIFICATION_QUEUE] = Int32GetDatum(notification->queue);
	row_set_string(&row, NOTIFICATION_NAME, notification->name);
	row.values[NOTIFICATION_EVENTS] = encode_list(notification->events, INT4OID);
	row.values[NOTIFICATION_GROUPS] = encode_list(notification->groups, INT4OID);
	row_set_string(&row, NOTIFICATION_SERVICE, notification->service);
	row_set(&row, NOTIFICATION_BROKER, UUIDPGetDatum(&notification->broker),
			!uuid_is_nil(&notification->broker));
	row_set(&row, NOTIFICATION_MIN_SEVERITY, Int32GetDatum(notification->min_severity),
			notification->min_severity != 0);
	row_set_role(&row, NOTIFICATION_CREATOR, notification->creator);
	row.values[NOTIFICATION_CREATED] = TimestampTzGetDatum(notification->created);
	row_insert(TABLE_NOTIFICATION, &row);
	definitions_changed();
	outcome_review();
}

void
notification_delete(int32 id)
{
	RowScan scan;

	scan_begin(&scan, INDEX_NOTIFICATION, NULL);
	scan_equal(&scan, Int32GetDatum(id));
	if (scan_next(&scan, ForwardScanDirection))
		(void) row_delete(TABLE_NOTIFICATION, &scan.row.tid, true);
	scan_end(&scan);
	definitions_changed();
	outcome_review();
}

/* Makes a role the creator of others' notifications, and the sender on their dialogs. */
void
notifications_reassign(List *old_roles, Oid heir)
{
	if (rows_reassign(TABLE_EVENT_DIALOG, INDEX_EVENT_DIALOG, DIALOG_PRINCIPAL, old_roles,
					  heir))
		outcome_review();
	if (rows_reassign(TABLE_NOTIFICATION, INDEX_NOTIFICATION, NOTIFICATION_CREATOR,
					  old_roles, heir))
		definitions_changed();
}

void
event_dialog_add(const Notification *notification, int64 endpoint)
{
	Row row = {.values = {Int64GetDatum(endpoint), Int32GetDatum(notification->id),
						  PointerGetDatum(notification->creator)}};

	row_insert(TABLE_EVENT_DIALOG, &row);
}

/* The endpoint that the notification last began, which may be gone; 0 if none. */
int64
event_dialog_newest(int32 notification)
{
	int64	endpoint = 0;
	RowScan scan;

	scan_begin(&scan, INDEX_EVENT_DIALOG_NOTIFICATION, NULL);
	scan_equal(&scan, Int32GetDatum(notification));
	if (scan_next(&scan, BackwardScanDirection))
		endpoint = DatumGetInt64(scan.row.values[DIALOG_ENDPOINT]);
	scan_end(&scan);
	return endpoint;
}

/* Reads a copy of an endpoint's row, if it has one. */
static bool
read_event_dialog(int64 endpoint, Row *row)
{
	RowScan scan;
	bool	found;

	scan_begin(&scan, INDEX_EVENT_DIALOG, NULL);
	scan_equal(&scan, Int64GetDatum(endpoint));
	found = scan_next(&scan, ForwardScanDirection);
	if (found)
		(void) scan_copy(&scan, row);
	scan_end(&scan);
	return found;
}

/* The role that a notification's endpoint sends as; invalid if there is none. */
Oid
event_dialog_principal(int64 endpoint)
{
	Row row;

	return read_event_dialog(endpoint, &row) ?
			   role_oid(row_get_role(&row, DIALOG_PRINCIPAL)) :
			   InvalidOid;
}

/* Returns NULL if the endpoint's notification has been dropped, or is in another database. */
const Notification *
event_dialog_notification(int64 endpoint)
{
	Row row;

	return read_event_dialog(endpoint, &row) ?
			   notification_by_id(DatumGetInt32(row.values[DIALOG_NOTIFICATION])) :
			   NULL;
}

/* Removes the rows whose endpoints are gone. */
void
event_dialogs_sweep(void)
{
	Endpoint endpoint;
	RowScan	 scan;

	scan_begin(&scan, INDEX_EVENT_DIALOG, NULL);
	while (scan_next(&scan, ForwardScanDirection))
	{
		if (!endpoint_read(DatumGetInt64(scan.row.values[DIALOG_ENDPOINT]), scan.snapshot,
						   &endpoint))
			(void) row_delete(TABLE_EVENT_DIALOG, &scan.row.tid, false);
	}
	scan_end(&scan);
}

void
backlog_add(int32 notification, bytea *body)
{
	Row row = {.values = {Int32GetDatum(notification),
						  Int64GetDatum(counter_draw(SEQUENCE_ARRIVAL, 1)),
						  PointerGetDatum(body)}};

	row_insert(TABLE_EVENT_BACKLOG, &row);
	outcome_due(0);
}

/* The lowest id above the given one that has a backlog, or 0. */
int32
backlog_next_notification(int32 after)
{
	int32	id = 0;
	RowScan scan;

	scan_begin(&scan, INDEX_EVENT_BACKLOG, NULL);
	(void) scan_key(&scan, 0, BTGreaterStrategyNumber, Int32GetDatum(after));
	if (scan_next(&scan, ForwardScanDirection))
		id = DatumGetInt32(scan.row.values[BACKLOG_NOTIFICATION]);
	scan_end(&scan);
	return id;
}

/* Removes and returns the oldest events.  The caller must keep others from doing so. */
int
backlog_take(int32 notification, bytea **bodies, int most)
{
	Size	bytes = 0;
	int		count = 0;
	RowScan scan;

	scan_begin(&scan, INDEX_EVENT_BACKLOG, NULL);
	scan_equal(&scan, Int32GetDatum(notification));
	while (count < most && bytes < TAKE_BYTES && scan_next(&scan, ForwardScanDirection))
	{
		bodies[count] = DatumGetByteaPCopy(scan.row.values[BACKLOG_BODY]);
		bytes += VARSIZE(bodies[count++]);
		(void) row_delete(TABLE_EVENT_BACKLOG, &scan.row.tid, true);
	}
	scan_end(&scan);
	return count;
}

/*
 * Returns the endpoints, as pointers to int64, of the event dialogs whose notification
 * id is below the given one.
 */
List *
event_dialogs_below(int32 notification)
{
	List   *endpoints = NIL;
	RowScan scan;

	scan_begin(&scan, INDEX_EVENT_DIALOG_NOTIFICATION, NULL);
	(void) scan_key(&scan, 0, BTLessStrategyNumber, Int32GetDatum(notification));
	while (scan_next(&scan, ForwardScanDirection))
	{
		int64 *endpoint = palloc(sizeof(int64));

		*endpoint = DatumGetInt64(scan.row.values[DIALOG_ENDPOINT]);
		endpoints = lappend(endpoints, endpoint);
	}
	scan_end(&scan);
	return endpoints;
}
