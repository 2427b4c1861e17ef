/*
 * blockers.h
 *	  Finds the ready messages that wait behind a leased, delayed or parked one.
 */
#ifndef BROKER_BLOCKERS_H
#define BROKER_BLOCKERS_H

#include "utils/hsearch.h"

#include "store/messages.h"

/* The first message of a line that is leased, delayed or parked. */
typedef struct Blocker
{
	int64 line;
	int64 position;
	int64 queuing_order;
	int16 lane;
} Blocker;

/* The caller sets the first three fields, and zeroes the rest. */
typedef struct Blockers
{
	int32		  queue;
	Snapshot	  snapshot;
	MemoryContext context;

	bool  known;
	HTAB *lines; /* NULL if no line is blocked */
} Blockers;

extern const Blocker *message_blocker(Blockers *blockers, const Message *message);

#endif
