/*
 * statistics.h
 *	  Running totals for each database and each queue.
 */
#ifndef BROKER_STATISTICS_H
#define BROKER_STATISTICS_H

#include "port/atomics.h"

#include "base/limits.h"

/* The view broker.counters gives the name and the meaning of each. */
typedef enum Counter
{
	/* Work that a rollback undoes.  It counts when its transaction commits. */
	COUNTER_SENDS,
	COUNTER_RECEIVES,
	COUNTER_RECEIVED,
	COUNTER_ENQUEUED_P1,
	COUNTER_ENQUEUED_P10 = COUNTER_ENQUEUED_P1 + PRIORITY_HIGHEST - PRIORITY_LOWEST,
	COUNTER_ENQUEUED_TRANSPORT, /* those of the above that came from another database */
	COUNTER_TRANSMISSION_ENQUEUED,
	COUNTER_TRANSMISSION_DEQUEUED,
	COUNTER_PUBLISHED,
	COUNTER_SCHEDULED,
	COUNTER_ACKNOWLEDGED, /* from here on, the sums of the queues' totals */
	COUNTER_LEASE_FAILURES,
	COUNTER_EXPIRED,
	COUNTER_CANCELLED,
	COUNTER_DUPLICATES,

	/* Events, which count at once. */
	COUNTER_ROLLBACKS,
	COUNTER_ROUTINES_INVOKED,
	COUNTER_ACTIVATION_ERRORS,
	COUNTER_TASKS_STARTED,
	COUNTER_TASKS_ABORTED,
	COUNTER_TASK_LIMIT_REACHED,
	COUNTER_CONNECTIONS_OPENED,
	COUNTER_CONNECTION_FAILURES,
	COUNTER_TRANSPORT_BATCHES_SENT,
	COUNTER_TRANSPORT_MESSAGES_SENT,
	COUNTER_TRANSPORT_BYTES_SENT,
	COUNTER_TRANSPORT_BATCHES_RECEIVED,
	COUNTER_TRANSPORT_MESSAGES_RECEIVED,
	COUNTER_TRANSPORT_BYTES_RECEIVED,
	COUNTER_FORWARDED_MESSAGES,
	COUNTER_FORWARDED_BYTES,
	COUNTER_FORWARDED_DISCARDED,
	COUNTER_CORRUPTED_MESSAGES,
	COUNTER_DROPPED_MESSAGES,
	COUNTER_COUNT
} Counter;

#define FIRST_EVENT_COUNTER COUNTER_ROLLBACKS

typedef enum QueueTotal
{
	TOTAL_ENQUEUED,
	TOTAL_RECEIVED,
	TOTAL_ROLLBACKS,
	TOTAL_ACKNOWLEDGED,
	TOTAL_LEASE_FAILURES,
	TOTAL_EXPIRED,
	TOTAL_CANCELLED,
	TOTAL_DUPLICATES,
	TOTAL_COUNT
} QueueTotal;

struct SharedDatabase;
struct SharedQueue;

extern void statistics_init(void);
extern void statistics_clear(pg_atomic_uint64 *totals, int count);
extern void statistics_add(Counter counter, int64 n);
extern void statistics_add_in(struct SharedDatabase *database, Counter counter, int64 n);
extern void statistics_enqueued(struct SharedQueue *queue, int16 priority, int64 count);
extern void statistics_received(struct SharedQueue *queue, int64 count);
extern void statistics_job(struct SharedQueue *queue, QueueTotal total);
extern void statistics_rolled_back(struct SharedQueue *queue);

#endif
