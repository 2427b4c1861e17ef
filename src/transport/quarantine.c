/*
 * quarantine.c
 *	  Keeps a side that raises errors from holding up the others.
 *
 * An error rolls back the transmitter's whole turn.  The side that it was working
 * on is then left alone for a while, and the error becomes that side's status.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "transport/dispatch.h"

#define QUARANTINE MILLISECONDS(10000)

typedef struct FaultySide
{
	int64 endpoint;
	bool  reported;
	char  error[ERROR_TEXT_BYTES];
} FaultySide;

static int64	   suspect;
static List		  *faulty_sides;
static TimestampTz release_time = NEVER;

/* Names the side that is being worked on, or 0. */
void
quarantine_suspect(int64 endpoint)
{
	suspect = endpoint;
}

/* After an error.  Returns false if there is no side to blame. */
bool
quarantine_blame(const char *error)
{
	MemoryContext caller;
	FaultySide	 *side;

	if (suspect == 0)
		return false;
	caller = MemoryContextSwitchTo(TopMemoryContext);
	side = palloc0(sizeof(FaultySide));
	side->endpoint = suspect;
	strlcpy(side->error, error, sizeof(side->error));
	faulty_sides = lappend(faulty_sides, side);
	MemoryContextSwitchTo(caller);
	release_time = GetCurrentTimestamp() + QUARANTINE;
	suspect = 0;
	return true;
}

bool
quarantine_holds(int64 endpoint)
{
	ListCell *cell;

	foreach(cell, faulty_sides)
	{
		if (((FaultySide *) lfirst(cell))->endpoint == endpoint)
			return true;
	}
	return false;
}

/* At the start of a turn. */
void
quarantine_release_due(void)
{
	if (faulty_sides == NIL || GetCurrentTimestamp() < release_time)
		return;
	list_free_deep(faulty_sides);
	faulty_sides = NIL;
	release_time = NEVER;
}

/*
 * At the end of a turn, when no other side's error can undo it, stores the new
 * statuses.  Returns when the sides are to be tried again.
 */
TimestampTz
quarantine_report(void)
{
	ListCell *cell;
	Remote	  remote;

	suspect = 0;
	foreach(cell, faulty_sides)
	{
		FaultySide *side = lfirst(cell);

		if (side->reported)
			continue;
		side->reported = true;
		if (remote_lock(side->endpoint, false, &remote) == LOCK_TAKEN)
		{
			remote.status = psprintf("The message could not be sent: %s.",
									 text_from_anywhere(side->error));
			remote_update(&remote);
		}
	}
	return release_time;
}
