/*
 * finding.h
 *	  Finds one job by its id or its unique key, and tells who is working on its row.
 */
#ifndef BROKER_FINDING_H
#define BROKER_FINDING_H

#include "store/messages.h"

/* What another transaction is doing with a job's row. */
typedef enum RowUse
{
	ROW_GONE,
	ROW_FREE,
	ROW_TAKEN,	 /* it has received, leased or acknowledged the job */
	ROW_WRITTEN, /* it has changed or removed the job in some other way */
	ROW_LOCKED /* it has enqueued a duplicate, or is just about to do one of the above */
} RowUse;

extern bool message_find(const Queue *queue, int64 id, Snapshot snapshot,
						 Message *message);
extern bool message_find_with_headers(int64 id, Snapshot snapshot, Message *message);
extern bool message_find_at(const Queue *queue, int64 id, ItemPointerData tid,
							Message *message);

extern RowUse job_look(const Queue *queue, int64 id, Message *message,
					   TransactionId *user);
extern int64  job_newest_with_unique_key(const Queue *queue, text *key);
extern int64  job_next_with_unique_key(const Queue *queue, text *key, int64 after);

#endif
