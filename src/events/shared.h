/*
 * shared.h
 *	  The subscribers and the ring, in shared memory.  Private to this directory.
 *
 * These structs are saved in files as they are, so a change needs a new format.
 */
#ifndef BROKER_EVENT_SHARED_H
#define BROKER_EVENT_SHARED_H

#include "storage/latch.h"
#include "storage/lwlock.h"

#include "events/server.h"

typedef struct Subscription
{
	Oid		 database; /* invalid in a free slot */
	Interest interest;
} Subscription;

typedef struct SubscriptionList
{
	Subscription all[MAX_SUBSCRIBERS];
} SubscriptionList;

/* Positions count the bytes that have ever been put in the ring. */
typedef struct Reader
{
	bool   called;	  /* its housekeeper has something to do */
	uint64 delivered; /* all before this position has been */
	uint64 taken;	  /* and all before this one is being */
	uint64 overtaken; /* events being delivered that have left the ring */
	uint64 dropped;	  /* events lost, and not yet reported */
	uint64 reporting; /* those of them that are being reported */
} Reader;

/* Guarded by events_lock.  Changing the list takes events_file_lock before it. */
typedef struct SharedEvents
{
	SubscriptionList list;
	Interest		 combined; /* may be read without the lock, as a hint */
	Latch			*launcher;
	Reader			 readers[MAX_SUBSCRIBERS];
	uint64			 sequence;
	uint64			 oldest;
	uint64			 end;
	char			 ring[FLEXIBLE_ARRAY_MEMBER];
} SharedEvents;

#define RING_SIZE ((Size) broker_event_buffer_size * 1024)

/* shared.c */
extern int			 broker_event_buffer_size;
extern SharedEvents *shared_events; /* NULL unless the library is preloaded */
extern LWLock		*events_lock;
extern LWLock		*events_file_lock;
extern void			 subscribers_save(const SubscriptionList *list, int elevel);

/* subscribers.c */
extern int	subscriber_slot(Oid database);
extern void subscriber_wake(Reader *reader);
extern void subscribers_combine(void);

#endif
