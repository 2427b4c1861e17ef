/*
 * outcome.h
 *	  Signals that wait for the end of the transaction.
 */
#ifndef BROKER_OUTCOME_H
#define BROKER_OUTCOME_H

#include "shmem/hints.h"
#include "shmem/wakeup.h"

extern void outcome_init(void);
extern void outcome_set_database(SharedDatabase *database);
extern void outcome_arrival(SharedQueue *queue, GroupSet group, int count);
extern void outcome_lock(SharedQueue *queue);
extern void outcome_return(SharedQueue *queue);
extern void outcome_removal(SharedQueue *queue, const TrackKey *track, int64 position);
extern void outcome_wake_all(SharedQueue *queue);
extern void outcome_delayed(SharedQueue *queue, TimestampTz due);
extern void outcome_delayed_on_rollback(SharedQueue *queue, TimestampTz due);
extern void outcome_due(TimestampTz due);
extern void outcome_due_on_rollback(TimestampTz due);
extern void outcome_review(void);
extern void outcome_review_queue(SharedQueue *queue);
extern void outcome_transmit(int64 endpoint);
extern void outcome_foreign_write(void);

#endif
