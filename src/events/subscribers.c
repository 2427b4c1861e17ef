/*
 * subscribers.c
 *	  Which databases watch the server, and the buffer of their trace events.
 *
 * Every process must know from its start who is watching, so the list is kept in
 * the main shared memory segment, and in a file for the next start.  It is only a
 * copy of what the databases' tables say; see server.c.
 *
 * The buffer is a ring that all subscribers share.  A full one loses its oldest
 * events, so a subscriber that is stuck does not starve the others.
 */
#include "postgres.h"

#include <sys/stat.h>
#include <unistd.h>

#include "access/xlog.h"
#include "common/controldata_utils.h"
#include "storage/fd.h"
#include "storage/ipc.h"
#include "storage/shmem.h"
#include "utils/inval.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "compat.h"
#include "events/server.h"
#include "shmem/workers.h"

#define TRANCHE "BrokerEvents"
#define LIST_FILE EVENT_DIRECTORY "/subscribers"
#define BUFFER_FILE EVENT_DIRECTORY "/buffer"

/* Change this with the layout of either file. */
#define FORMAT 1

typedef struct Subscription
{
	Oid		 database; /* invalid in a free slot */
	Interest interest;
} Subscription;

typedef struct SubscriptionList
{
	uint32		 format;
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

/* Guarded by the lock.  Changing the list also takes the file lock, and that first. */
typedef struct Shared
{
	SubscriptionList list;
	Interest		 combined; /* may be read without the lock, as a hint */
	Latch			*launcher;
	Reader			 readers[MAX_SUBSCRIBERS];
	uint64			 sequence;
	uint64			 oldest;
	uint64			 end;
	char			 ring[FLEXIBLE_ARRAY_MEMBER];
} Shared;

static int buffer_kilobytes = 1024;

static Shared *shared;
static LWLock *lock;
static LWLock *file_lock;

static shmem_request_hook_type next_request_hook;
static shmem_startup_hook_type next_startup_hook;

#define RING_SIZE ((Size) buffer_kilobytes * 1024)
#define SHARED_SIZE (offsetof(Shared, ring) + RING_SIZE)

/* The codes of the trace events differ modulo 29. */
#define trace_bit(code) (1U << ((code) % 29))
#define ddl_bit(code) (UINT64CONST(1) << ((code) % 64))

static void
merge(Interest *interest, const Interest *other)
{
	if ((other->traces & trace_bit(EVENT_ERRORLOG)) &&
		(!(interest->traces & trace_bit(EVENT_ERRORLOG)) ||
		 other->min_severity < interest->min_severity))
		interest->min_severity = other->min_severity;
	interest->ddl |= other->ddl;
	interest->traces |= other->traces;
}

void
interest_add(Interest *interest, const Notification *notification)
{
	Interest  own = {.min_severity = notification->min_severity};
	ListCell *cell;

	foreach(cell, notification->events)
	{
		if (event_is_trace(lfirst_int(cell)))
			own.traces |= trace_bit(lfirst_int(cell));
		else
			own.ddl |= ddl_bit(lfirst_int(cell));
	}
	merge(interest, &own);
}

bool
interest_covers(const Interest *interest, int32 code, int32 severity)
{
	if (!event_is_trace(code))
		return (interest->ddl & ddl_bit(code)) != 0;
	return (interest->traces & trace_bit(code)) &&
		   (code != EVENT_ERRORLOG || severity >= interest->min_severity);
}

static void
combine(void)
{
	Interest combined = {0};

	for (int i = 0; i < MAX_SUBSCRIBERS; i++)
		merge(&combined, &shared->list.all[i].interest);
	shared->combined = combined;
}

/* Returns -1 if there is none. */
static int
slot_of(Oid database)
{
	for (int i = 0; i < MAX_SUBSCRIBERS; i++)
	{
		if (shared->list.all[i].database == database)
			return i;
	}
	return -1;
}

bool
subscribers_possible(void)
{
	return shared != NULL;
}

bool
subscribers_want_ddl(void)
{
	return shared != NULL && shared->combined.ddl != 0 && !RecoveryInProgress();
}

bool
subscribers_want(int32 code, int32 severity)
{
	return shared != NULL && MyProc != NULL &&
		   interest_covers(&shared->combined, code, severity) && !RecoveryInProgress();
}

/* Fills in arrays of MAX_SUBSCRIBERS, and returns the count. */
int
subscribers_list(Oid *databases, Interest *interests)
{
	int count = 0;

	LWLockAcquire(lock, LW_SHARED);
	for (int i = 0; i < MAX_SUBSCRIBERS; i++)
	{
		databases[count] = shared->list.all[i].database;
		interests[count] = shared->list.all[i].interest;
		count += OidIsValid(databases[count]);
	}
	LWLockRelease(lock);
	return count;
}

/* That of this database. */
Interest
subscriber_interest(void)
{
	Interest interest = {0};
	int		 slot;

	LWLockAcquire(lock, LW_SHARED);
	slot = slot_of(MyDatabaseId);
	if (slot >= 0)
		interest = shared->list.all[slot].interest;
	LWLockRelease(lock);
	return interest;
}

static void
save_list(const SubscriptionList *list, int elevel)
{
	if (MakePGDirectory(EVENT_DIRECTORY) == 0)
		fsync_fname(".", true);
	if (event_file_write(LIST_FILE ".tmp", list, sizeof(SubscriptionList), elevel))
		(void) durable_rename(LIST_FILE ".tmp", LIST_FILE, elevel);
}

/* An empty interest gives up the database's slot, and the events that wait for it. */
void
subscriber_set_interest(Oid database, const Interest *interest)
{
	bool			 leaving = interest_is_empty(interest);
	SubscriptionList list;
	int				 slot;

	LWLockAcquire(file_lock, LW_EXCLUSIVE);
	list = shared->list;
	slot = slot_of(database) >= 0 ? slot_of(database) : slot_of(InvalidOid);
	if (slot < 0 && !leaving)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("cannot watch the server from more than %d databases",
						MAX_SUBSCRIBERS),
				 errhint("Create the event notification in one that already has some.")));
	if (slot >= 0)
	{
		list.all[slot] = (Subscription){leaving ? InvalidOid : database, *interest};
		save_list(&list, leaving ? LOG : ERROR);

		LWLockAcquire(lock, LW_EXCLUSIVE);
		if (shared->list.all[slot].database != list.all[slot].database)
			shared->readers[slot] =
				(Reader){.delivered = shared->end, .taken = shared->end};
		shared->list = list;
		combine();
		LWLockRelease(lock);
	}
	if (leaving)
		spool_clear(database, LOG);
	LWLockRelease(file_lock);
}

/* The caller holds the lock.  Calling a housekeeper could fail, so the launcher does it. */
static void
call(Reader *reader)
{
	if (!reader->called && shared->launcher != NULL)
		SetLatch(shared->launcher);
	reader->called = true;
}

/* Says that the spool has changed, or that some events never reached it. */
void
subscriber_call(Oid database, int dropped)
{
	int slot;

	LWLockAcquire(lock, LW_EXCLUSIVE);
	slot = slot_of(database);
	if (slot >= 0)
	{
		shared->readers[slot].dropped += dropped;
		call(&shared->readers[slot]);
	}
	LWLockRelease(lock);
}

/* The launcher's part, given the databases that existed a moment ago. */
void
subscribers_dispatch(List *existing)
{
	for (int i = 0; i < MAX_SUBSCRIBERS; i++)
	{
		Oid	 database;
		bool called;

		LWLockAcquire(lock, LW_EXCLUSIVE);
		shared->launcher = MyLatch;
		database = shared->list.all[i].database;
		called = shared->readers[i].called;
		LWLockRelease(lock);

		if (!OidIsValid(database))
			continue;
		if (list_member_oid(existing, database))
		{
			if (called)
				workers_call_housekeeper(registry_database(database), 0, false);
			continue;
		}
		AcceptInvalidationMessages();
		InvalidateCatalogSnapshot();
		if (!SearchSysCacheExists1(DATABASEOID, ObjectIdGetDatum(database)))
			subscriber_set_interest(database, &(Interest){0});
	}
}

static void
ring_read(uint64 position, void *data, Size size)
{
	Size offset = position % RING_SIZE;
	Size first = Min(size, RING_SIZE - offset);

	memcpy(data, shared->ring + offset, first);
	memcpy((char *) data + first, shared->ring, size - first);
}

static void
ring_append(const void *data, Size size)
{
	Size offset = shared->end % RING_SIZE;
	Size first = Min(size, RING_SIZE - offset);

	memcpy(shared->ring + offset, data, first);
	memcpy(shared->ring, (const char *) data + first, size - first);
	shared->end += size;
}

static void
forget_oldest(void)
{
	Trace header;

	ring_read(shared->oldest, &header, offsetof(Trace, strings));
	for (int i = 0; i < MAX_SUBSCRIBERS; i++)
	{
		Reader *reader = &shared->readers[i];

		if (!(header.audience & (1U << i)) || shared->oldest < reader->delivered)
			continue;
		if (shared->oldest < reader->taken)
			reader->overtaken++;
		else
			reader->dropped++;
	}
	shared->oldest += header.size;
}

/* This runs inside error reports, and so allocates nothing and cannot fail. */
void
traces_put(Trace *trace)
{
	/* A signal handler may report while its process waits for a lock. */
	if (LWLockHeldByMe(lock) || MyProc->lwWaiting)
		return;
	LWLockAcquire(lock, LW_EXCLUSIVE);
	trace->audience = 0;
	for (int i = 0; i < MAX_SUBSCRIBERS; i++)
	{
		if (!interest_covers(&shared->list.all[i].interest, trace->code, trace->severity))
			continue;
		trace->audience |= 1U << i;
		call(&shared->readers[i]);
	}
	while (shared->end + trace->size - shared->oldest > RING_SIZE)
		forget_oldest();
	trace->sequence = ++shared->sequence;
	ring_append(trace, trace->size);
	LWLockRelease(lock);
}

/*
 * Copies this database's next events, and says how many it has lost.  Both are
 * handed out again unless traces_confirm() follows.
 */
List *
traces_take(int most, uint64 *dropped, bool *more)
{
	List   *traces = NIL;
	Reader *reader;
	int		slot;

	*dropped = 0;
	*more = false;
	LWLockAcquire(lock, LW_EXCLUSIVE);
	slot = slot_of(MyDatabaseId);
	if (slot < 0)
	{
		LWLockRelease(lock);
		return NIL;
	}
	reader = &shared->readers[slot];
	reader->called = false;
	reader->dropped += reader->overtaken;
	reader->overtaken = 0;
	*dropped = reader->reporting = reader->dropped;

	reader->taken = Max(reader->delivered, shared->oldest);
	while (reader->taken < shared->end && list_length(traces) < most)
	{
		Trace header;

		ring_read(reader->taken, &header, offsetof(Trace, strings));
		if (header.audience & (1U << slot))
		{
			traces = lappend(traces, palloc(header.size));
			ring_read(reader->taken, llast(traces), header.size);
		}
		reader->taken += header.size;
	}
	*more = reader->taken < shared->end;
	LWLockRelease(lock);
	return traces;
}

void
traces_confirm(void)
{
	int slot;

	LWLockAcquire(lock, LW_EXCLUSIVE);
	slot = slot_of(MyDatabaseId);
	if (slot >= 0)
	{
		Reader *reader = &shared->readers[slot];

		reader->delivered = reader->taken;
		reader->dropped -= reader->reporting;
		reader->reporting = reader->overtaken = 0;
	}
	LWLockRelease(lock);
}

/* An immediate shutdown exits with 0 too, but may have cut a write to the ring short. */
static bool
was_shut_down_cleanly(void)
{
	bool			 intact;
	ControlFileData *control = get_controlfile(DataDir, &intact);

	return intact && control->state == DB_SHUTDOWNED;
}

/* In the postmaster, once all others have left. */
static void
save_buffer(int code, Datum arg)
{
	if (code == 0 && shared->combined.traces != 0 && was_shut_down_cleanly() &&
		event_file_write(BUFFER_FILE ".tmp", shared, SHARED_SIZE, LOG))
		(void) durable_rename(BUFFER_FILE ".tmp", BUFFER_FILE, LOG);
}

/* Both files start with the format. */
static bool
load(const char *path, Size size)
{
	size_t found;
	char  *data = event_file_read(path, &found, LOG);
	bool   right =
		data != NULL && found == size && ((Shared *) data)->list.format == FORMAT;

	if (right)
		memcpy(shared, data, size);
	else if (data != NULL)
		ereport(LOG, (errmsg("ignoring file \"%s\"", path),
					  errdetail("It was written by another version, or with another "
								"\"broker.event_buffer_size\".")));
	if (data != NULL)
		pfree(data);
	return right;
}

static void
restore(void)
{
	memset(shared, 0, offsetof(Shared, ring));

	/* The events in a base backup have been the original server's to deliver. */
	if (access(BACKUP_LABEL_FILE, F_OK) == 0)
		spool_clear(InvalidOid, LOG);
	else
		(void) load(BUFFER_FILE, SHARED_SIZE);
	if (access(BUFFER_FILE, F_OK) == 0)
		(void) durable_unlink(BUFFER_FILE, LOG);

	(void) load(LIST_FILE, sizeof(SubscriptionList));
	shared->list.format = FORMAT;
	shared->launcher = NULL;
	combine();
}

static void
request_memory(void)
{
	if (next_request_hook != NULL)
		next_request_hook();
	RequestAddinShmemSpace(SHARED_SIZE);
	RequestNamedLWLockTranche(TRANCHE, 2);
}

static void
attach_memory(void)
{
	bool found;

	if (next_startup_hook != NULL)
		next_startup_hook();
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	shared = ShmemInitStruct("broker events", SHARED_SIZE, &found);
	lock = &GetNamedLWLockTranche(TRANCHE)[0].lock;
	file_lock = &GetNamedLWLockTranche(TRANCHE)[1].lock;
	LWLockRelease(AddinShmemInitLock);
	if (found)
		return;
	restore();
	on_shmem_exit(save_buffer, 0);
}

void
subscribers_init(void)
{
	DefineCustomIntVariable("broker.event_buffer_size",
							"Memory for the log and login events that wait to be sent.",
							NULL, &buffer_kilobytes, 1024, 64, 512 * 1024, PGC_POSTMASTER,
							GUC_UNIT_KB, NULL, NULL, NULL);
	next_request_hook = shmem_request_hook;
	shmem_request_hook = request_memory;
	next_startup_hook = shmem_startup_hook;
	shmem_startup_hook = attach_memory;
}
