/*
 * wakeup.h
 *	  Waiting for a queue, and waking those who wait.
 */
#ifndef BROKER_WAKEUP_H
#define BROKER_WAKEUP_H

#include "shmem/registry.h"

/* A set of groups, as a 64-bit Bloom filter. */
typedef uint64 GroupSet;

#define ALL_GROUPS PG_UINT64_MAX

/* The last bytes of a group's id are random, or a hash. */
static inline GroupSet
group_set(const pg_uuid_t *group)
{
	return UINT64CONST(1) << (group->data[UUID_LEN - 1] % 64);
}

typedef enum WaiterKind
{
	WAITER_FILTERED,   /* wants one group */
	WAITER_TAKER,	   /* wants any message */
	WAITER_IDLE_READER /* a taker that is not inside user code */
} WaiterKind;

extern void wakeup_attach(void);
extern void wakeup_listen(SharedQueue *queue, WaiterKind kind, GroupSet groups);
extern void wakeup_sleep(TimestampTz deadline);
extern void wakeup_answered(void);
extern void wakeup_unlisten(void);
extern void wakeup_signal(SharedQueue *queue, int takers, GroupSet groups);
extern void wakeup_note_receive(SharedQueue *queue, bool drained);
extern bool wakeup_has_takers(const SharedQueue *queue);
extern bool wakeup_expect_release(SharedQueue *queue);
extern void wakeup_released(SharedQueue *queue);
extern int	wakeup_count_waiting(SharedQueue *queue);

#endif
