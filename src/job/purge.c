/*
 * purge.c
 *	  Removes all the unfinished jobs of a queue, and forgets their unique keys.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "job/job.h"
#include "queue/access.h"
#include "store/windows.h"

/* Like TRUNCATE, this waits for the queue's open transactions. */
int64
jobs_purge(Oid relation)
{
	const Queue *queue = queue_open(relation, GetUserId(), ACL_DELETE, ExclusiveLock);
	int64		 count = 0;
	Message		 message;
	RowScan		 scan;

	queue_scan_begin(&scan, queue->base.id, NULL);
	while (message_scan_next(&scan, &message))
	{
		if (message_is_job(&message) && message.lane != LANE_FINISHED)
			count += message_delete(queue, &message, true);
	}
	scan_end(&scan);
	windows_remove(queue);
	return count;
}
