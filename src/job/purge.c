/*
 * purge.c
 *	  Removes all the jobs of a queue.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "job/job.h"
#include "queue/access.h"
#include "store/messages.h"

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
		if (!line_is_dialog(message.line) && !message.has_origin)
			count += message_delete(queue, &message, true);
	}
	scan_end(&scan);
	return count;
}
