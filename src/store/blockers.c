/*
 * blockers.c
 *	  Finds the ready messages that wait behind a leased, delayed or parked one.
 *
 * We do not rewrite a message when an earlier one blocks its line, so its row does not
 * show that it is waiting.  The views need to know, so they collect the blocked lines
 * once for each scan of a queue.
 */
#include "postgres.h"

#include "base/hash_table.h"
#include "store/blockers.h"

static void
read_lane(Blockers *blockers, int16 lane)
{
	Message message;
	RowScan scan;

	lane_scan_begin(&scan, blockers->queue, lane, blockers->snapshot);
	while (message_scan_next(&scan, &message))
	{
		Blocker *blocker;
		bool	 found;

		if (message.line == NO_LINE)
			continue;
		if (blockers->lines == NULL)
			blockers->lines = hash_table_create("broker blockers", sizeof(int64),
												sizeof(Blocker), blockers->context);
		blocker = hash_search(blockers->lines, &message.line, HASH_ENTER, &found);
		if (!found || message.position < blocker->position)
			*blocker =
				(Blocker){message.line, message.position, message.queuing_order, lane};
	}
	scan_end(&scan);
}

/* Returns NULL unless the message is ready but for an earlier one. */
const Blocker *
message_blocker(Blockers *blockers, const Message *message)
{
	const Blocker *blocker;

	if (message->line == NO_LINE || message->lane >= LANE_RECEIVED ||
		lane_blocks_line(message->lane))
		return NULL;
	if (!blockers->known)
	{
		read_lane(blockers, LANE_LEASED);
		read_lane(blockers, LANE_DELAYED);
		read_lane(blockers, LANE_PARKED);
		blockers->known = true;
	}
	blocker = blockers->lines ?
				  hash_search(blockers->lines, &message->line, HASH_FIND, NULL) :
				  NULL;
	return blocker != NULL && blocker->position < message->position ? blocker : NULL;
}
