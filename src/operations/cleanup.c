/*
 * cleanup.c
 *	  Removes many sides of dialogs at once.
 *
 * Each side is locked and removed as by broker_end_conversation() with cleanup,
 * so the traffic of other groups is never held up.  A side whose group is
 * locked is in use, and is passed over.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "base/compat.h"
#include "operations/census.h"
#include "operations/cleanup.h"
#include "store/messages.h"

typedef struct Sweep
{
	const Cleanup *request;
	int32		   service; /* 0 for any of the users' own */
	uint32		   states;	/* a bit for each */
	TimestampTz	   started_by;
	int64		   count;
} Sweep;

static EndpointState
parse_state(const char *word)
{
	for (EndpointState state = 0; state < STATE_CLOSED; state++)
	{
		if (pg_strcasecmp(word, state_code(state)) == 0 ||
			pg_strcasecmp(word, state_name(state)) == 0)
			return state;
	}

	/* Ported scripts ask for these two, which no side is ever in. */
	if (pg_strcasecmp(word, "CD") != 0 && pg_strcasecmp(word, "CLOSED") != 0 &&
		pg_strcasecmp(word, "SI") != 0 && pg_strcasecmp(word, "STARTED_INBOUND") != 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("unrecognized conversation state \"%s\"", word),
				 errhint("Use SO, CO, DI, DO or ER, or pass NULL for any state.")));
	return STATE_CLOSED;
}

/* An old dialog may have ended just now, and its reader be about to learn why. */
static bool
has_unread_messages(const Sweep *sweep, int64 id)
{
	bool	found = false;
	Message message;
	RowScan scan;

	line_scan_begin(&scan, id);
	while (!found && message_scan_next(&scan, &message))
		found = message_is_pending(&message, sweep->started_by);
	scan_end(&scan);
	return found;
}

static bool
peer_holds_messages(const Dialog *dialog)
{
	return dialog->has_peer && !dialog->is_remote &&
		   dialog->peer.first_held != NOT_HOLDING;
}

/* Would a message be lost that somebody could still receive? */
static bool
would_lose_messages(const Sweep *sweep, const Dialog *dialog, EndpointState state)
{
	if (state != STATE_ERROR && state != STATE_DISCONNECTED_INBOUND &&
		(side_count_held(dialog) > 0 || peer_holds_messages(dialog)))
		return true;
	return has_unread_messages(sweep, dialog->self.id);
}

static bool
is_chosen(const Sweep *sweep, const Dialog *dialog)
{
	const Endpoint *self = &dialog->self;
	EndpointState	state = dialog_state(dialog);
	const Queue	   *queue;

	if ((sweep->service != 0 ? self->service != sweep->service :
							   self->service == EVENT_SERVICE) ||
		(sweep->states & (1U << state)) == 0 || self->start_time > sweep->started_by)
		return false;
	queue = queue_of_service(self->service);
	return queue != NULL && queue_allows(queue, GetUserId(), ACL_DELETE) &&
		   (sweep->request->force || !would_lose_messages(sweep, dialog, state));
}

static bool
remove_side(const Sweep *sweep, int64 id)
{
	Dialog dialog;

	/* It may have changed before it was locked. */
	if (dialog_lock_id(id, false, &dialog) != LOCK_TAKEN || !is_chosen(sweep, &dialog))
		return false;
	dialog_clean_up(&dialog);
	return true;
}

/* A lock cannot be given back, so only a side that seems to be wanted is locked. */
static bool
sweep_side(const Dialog *dialog, void *arg)
{
	Sweep *sweep = arg;

	if (is_chosen(sweep, dialog) &&
		(sweep->request->dry_run || remove_side(sweep, dialog->self.id)))
		sweep->count++;
	return sweep->count < sweep->request->max_count;
}

/* Returns how many sides were removed, or would be. */
int64
cleanup_conversations(const Cleanup *request)
{
	Sweep	  sweep = {.request = request,
					   .states = request->any_state ? PG_UINT32_MAX : 0,
					   .started_by = GetCurrentTimestamp() - request->older_than};
	ListCell *cell;

	foreach(cell, request->states)
		sweep.states |= 1U << parse_state(lfirst(cell));
	if (request->service != NULL)
	{
		const Service *service = definition_use(KIND_SERVICE, request->service);
		const Queue	  *queue = queue_by_id(service->queue);

		if (queue != NULL)
			queue_check_right(queue, GetUserId(), ACL_DELETE);
		sweep.service = service->base.id;
	}
	if (request->max_count > 0)
		sides_visit(NULL, sweep_side, &sweep);
	return sweep.count;
}
