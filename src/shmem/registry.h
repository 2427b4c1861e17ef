/*
 * registry.h
 *	  Shared state of each database and each queue in use.
 *
 * Three kinds of background worker use this state; workers.h describes them.
 *
 * Locks are taken in this order: the workers' lock, the registry's lock, the agendas'
 * lock, a queue's lock or that of its watch list or its clocks, and last a database's
 * mutex.
 */
#ifndef BROKER_REGISTRY_H
#define BROKER_REGISTRY_H

#include "nodes/pg_list.h"
#include "port/atomics.h"
#include "shmem/watchlist.h"
#include "storage/spin.h"
#include "utils/uuid.h"

#include "base/times.h"
#include "shmem/agenda.h"
#include "shmem/area.h"
#include "shmem/clocks.h"
#include "shmem/statistics.h"

#define MAX_TIDY_REQUESTS 256
#define MAX_TRANSMIT_REQUESTS 512
#define ERROR_TEXT_BYTES 512

/* Asks the housekeeper to remove the messages that are left for an ended side of a dialog. */
typedef struct TidyRequest
{
	int32 queue;
	int64 line;
} TidyRequest;

/* The unused part of a range of a sequence; see store/counters.c. */
typedef struct NumberBlock
{
	uint32 epoch;
	int64  next;
	int64  end;
} NumberBlock;

/* What a database's transmitter has been asked to look at. */
typedef struct TransmitRequests
{
	bool  review; /* all endpoints, without delay */
	int64 from;	  /* the first of a range of endpoints, or 0 */
	int64 to;	  /* the last of that range */
	int	  count;
	int64 endpoints[MAX_TRANSMIT_REQUESTS];
} TransmitRequests;

/* What other databases may know of one; see directory.c. */
typedef struct Listing
{
	uint32		version; /* of the definitions that it was made from; 0 if none */
	bool		open;	 /* the broker is enabled, and has not moved */
	pg_uuid_t	guid;
	dsa_pointer services; /* sorted hashes of their names */
	int			nservices;
} Listing;

typedef struct SharedDatabase
{
	/* Guarded by the registry's lock. */
	dsa_pointer	  self;
	dsa_pointer	  next;
	dsa_pointer	  buckets; /* a hash table of its queues, by id */
	uint32		  nbuckets;
	uint32		  nqueues;
	Oid			  oid;
	Oid			  installation;	   /* tells one CREATE EXTENSION from the next */
	TransactionId catalog_version; /* xmin of its row in pg_database */

	pg_atomic_uint32 epoch; /* part of the key of every hint */

	pg_atomic_uint64 task_hint; /* see TrackKey.home */
	pg_atomic_uint64 schedule_hint;
	pg_atomic_uint32 definitions_version;
	Listing			 listing; /* guarded by the directory's lock */
	Agenda			 agenda;

	/* Guarded by mutex. */
	slock_t			 mutex;
	bool			 awake;				/* workers may run; false during a restore */
	bool			 restoring;			/* a restore is why it is not awake */
	bool			 wake_on_sight;		/* become awake if the extension is installed */
	bool			 outdated_reported; /* the need for an update has been logged */
	bool			 review;			/* the housekeeper must check all queues */
	TimestampTz		 due;				/* when the housekeeper is next needed */
	NumberBlock		 blocks[4];
	int				 ntidy;
	TidyRequest		 tidy[MAX_TIDY_REQUESTS];
	bool			 watches_directory;
	bool			 has_visitors; /* another database needs the transmitter */
	TimestampTz		 transmit_due;
	TransmitRequests transmit;

	pg_atomic_uint64 counters[COUNTER_COUNT];

	/* For ddl/restore.c. */
	pg_atomic_uint32 restore_round; /* a change ends any restore in progress */
	pg_atomic_uint32
		first_scripted; /* ids from this one are from extensions' scripts; or 0 */

	/* The housekeeper sets this before it lets readers start; see queue/crashes.c. */
	TimestampTz cautious_until;

	/* Only the housekeeper uses these. */
	bool crashes_counted; /* see queue/crashes.c */
	bool prepared_listed; /* prepared transactions from before the start are watched */
	TimestampTz firing_since; /* when schedules became able to fire; 0 while they cannot */

	/* When the launcher last found no slot for a reader here. */
	pg_atomic_uint64 reader_refused;

	/* Guarded by the workers' lock. */
	struct Latch *housekeeper;
	bool		  has_housekeeper; /* running or starting */
	TimestampTz	  not_before;
	struct Latch *transmitter;
	bool		  has_transmitter;
	TimestampTz	  transmitter_not_before;
	dsa_pointer	  prepared; /* see prepared.c */
} SharedDatabase;

/*
 * How far the housekeeper has got among many messages that are due at the same time; see
 * store/due.c.
 */
typedef struct Crowd
{
	TimestampTz time;
	int64		last_id; /* or 0 */
} Crowd;

/* The message that stopped a queue. */
typedef struct Culprit
{
	int64	  queuing_order;
	pg_uuid_t handle; /* nil for a one-way message */
	int32	  failures;
	char	  error[ERROR_TEXT_BYTES];
} Culprit;

/*
 * The state from which the time of a queue's next QUEUE_ACTIVATION event follows.  That
 * event asks a program outside the server to receive from the queue; see events/queues.c.
 */
typedef struct OutsideWorkers
{
	dsa_pointer database;	   /* invalid unless the queue is watched for that */
	bool		look_promised; /* the housekeeper will look at it without being called */
	TimestampTz notified;	   /* when the last event was raised, or 0 */
	bool		received;	   /* there has been a receive since */
	bool		drained;	   /* the last receive found nothing */
} OutsideWorkers;

#define queue_has_outside_workers(queue) DsaPointerIsValid((queue)->outside.database)

typedef struct SharedQueue
{
	/* Guarded by the registry's lock. */
	dsa_pointer self;
	dsa_pointer next;
	int			number;	  /* counts the server's entries from 0, and never changes */
	dsa_pointer database; /* invalid while the entry is free */
	pg_uuid_t	uuid;
	int32		id;

	AgendaEntry agenda;

	/* One bit for each lane that may have messages; see store/lanes.c. */
	pg_atomic_uint64 lanes;

	/* For each of those lanes, by the number of its bit; see TrackKey.home. */
	pg_atomic_uint64 lane_hints[PRIORITY_HIGHEST + 9];

	WatchList watch_list;
	Clocks	  clocks;

	/* When it last had its turn in a lease from several queues. */
	pg_atomic_uint64 last_turn;

	/*
	 * If a poison message has stopped the queue, its generation at the time; otherwise 0.
	 * A queue gets a new generation when it is turned on.
	 */
	pg_atomic_uint32 stopped;

	/* Messages up to this place were in a batch that crashed, and are handed out singly. */
	pg_atomic_uint64 alone_through;

	/* Somebody has passed over a locked group, and wants to hear of its release. */
	pg_atomic_uint32 contended;

	/* Guarded by lock.  The counts may be read without it, as hints. */
	LWLock		lock;
	int			first_waiter; /* -1 if none */
	int			waiters;
	int			takers;	 /* the waiters that have no filter */
	int			readers; /* running or starting */
	Culprit		culprit;
	dsa_pointer rate_log; /* see rates.c */

	/* Only the housekeeper uses these. */
	Crowd delayed_crowd;
	Crowd expiring_crowd;

	/* Guarded by the lock on new leases; see queue/limits.c. */
	TimestampTz leases_counted_for; /* the version of the queue that was counted; or 0 */
	int64		most_leases_out;

	/* Activation settings, as the housekeeper last read them. */
	bool		monitored;
	int			max_readers; /* 0 while nothing may be activated */
	Oid			relation;
	Oid			role; /* invalid if it is gone */
	NameData	role_name;
	TimestampTz settings_time;
	bool		takes_events; /* one of its services accepts event notifications */

	OutsideWorkers outside;

	TimestampTz wanted_since; /* 0 unless another reader is wanted; see agenda_refile() */
	TimestampTz not_before;
	int			failures; /* how many readers have failed in a row */
	bool		failing;  /* no reader has succeeded or waited since */
	TimestampTz last_activated;
	TimestampTz last_empty;
	bool		error_unlogged; /* error is not yet in broker.errors */
	char		error[ERROR_TEXT_BYTES];

	pg_atomic_uint64 totals[TOTAL_COUNT];
} SharedQueue;

/* The track of one of a queue's lanes; see store/messages.h. */
static inline TrackKey
registry_lane_track(SharedDatabase *database, SharedQueue *queue, int16 lane)
{
	Assert(lane + PRIORITY_HIGHEST >= 0 &&
		   lane + PRIORITY_HIGHEST < lengthof(queue->lane_hints));
	return (TrackKey){pg_atomic_read_u32(&database->epoch), queue->id, lane, false,
					  &queue->lane_hints[lane + PRIORITY_HIGHEST]};
}

extern void			   registry_init(void);
extern SharedDatabase *registry_database(Oid oid);
extern void			registry_set_installation(SharedDatabase *database, Oid installation);
extern void			registry_forget_hints(SharedDatabase *database);
extern SharedQueue *registry_queue(SharedDatabase *database, const pg_uuid_t *uuid,
								   int32 id);
extern void	 registry_note_new_queue(SharedDatabase *database, const pg_uuid_t *uuid,
									 int32 id);
extern List *registry_databases(void);
extern List *registry_queues(SharedDatabase *database);
extern void	 registry_remove_queue(SharedDatabase *database, SharedQueue *queue);
extern void	 registry_remove_database(SharedDatabase *database);

#endif
