/*
 * blockers.h
 *	  Which ready messages wait behind a leased, delayed or parked one of their line.
 */
#ifndef BROKER_BLOCKERS_H
#define BROKER_BLOCKERS_H

#include "utils/hsearch.h"

#include "store/messages.h"

/* Set the first three, and the rest to zero. */
typedef struct Blockers
{
	int32		  queue;
	Snapshot	  snapshot;
	MemoryContext context;

	bool  known;
	HTAB *lines; /* NULL if no line is blocked */
} Blockers;

extern bool message_is_behind(Blockers *blockers, const Message *message);

#endif
