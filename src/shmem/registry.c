/*
 * registry.c
 *	  Shared state of each database and each queue in use.
 *
 * Entries are reused but never freed, so a pointer to one always points to an
 * entry of that type.  A queue's entry is removed only once its definition is
 * gone, and a database's once the database is.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "common/hashfn.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "shmem/registry.h"

#define FIRST_BUCKETS 16

typedef struct Registry
{
	LWLock			 lock;
	dsa_pointer		 databases;
	dsa_pointer		 free_databases;
	dsa_pointer		 free_queues;
	int				 queue_entries; /* in use or free */
	pg_atomic_uint32 last_epoch;
} Registry;

/* A queue that this transaction has created. */
typedef struct NewQueue
{
	SharedDatabase *database;
	pg_uuid_t		uuid;
	int32			id;
} NewQueue;

static Registry *registry;
static List		*new_queues;

static void
initialize(void *address)
{
	Registry *new = address;

	area_init_lock(&new->lock);
	pg_atomic_init_u32(&new->last_epoch, 0);
}

static void
lock_registry(LWLockMode mode)
{
	if (registry == NULL)
	{
		agenda_attach();
		registry = area_part(AREA_REGISTRY, sizeof(Registry), initialize);
	}
	LWLockAcquire(&registry->lock, mode);
}

/* The caller holds the lock, and the database has buckets. */
static dsa_pointer *
bucket_of(const SharedDatabase *database, int32 id)
{
	dsa_pointer *buckets = area_address(database->buckets);

	return &buckets[murmurhash32(id) & (database->nbuckets - 1)];
}

/* The caller holds the lock. */
static List *
list_queues(const SharedDatabase *database)
{
	const dsa_pointer *buckets = area_address(database->buckets);
	List			  *queues = NIL;

	for (uint32 i = 0; i < database->nbuckets; i++)
	{
		for (SharedQueue *queue = area_address(buckets[i]); queue != NULL;
			 queue = area_address(queue->next))
			queues = lappend(queues, queue);
	}
	return queues;
}

static void
link_queue(SharedDatabase *database, SharedQueue *queue)
{
	dsa_pointer *bucket = bucket_of(database, queue->id);

	queue->next = *bucket;
	*bucket = queue->self;
}

static void
double_buckets(SharedDatabase *database)
{
	uint32		count = Max(FIRST_BUCKETS, 2 * database->nbuckets);
	List	   *queues = list_queues(database);
	dsa_pointer buckets = area_allocate(count * sizeof(dsa_pointer));
	ListCell   *cell;

	area_free(database->buckets);
	database->buckets = buckets;
	database->nbuckets = count;
	foreach(cell, queues)
		link_queue(database, lfirst(cell));
	list_free(queues);
}

static SharedDatabase *
add_database(Oid oid)
{
	SharedDatabase *database = area_address(registry->free_databases);

	if (database != NULL)
		registry->free_databases = database->next;
	else
	{
		dsa_pointer pointer = area_allocate(sizeof(SharedDatabase));

		database = area_address(pointer);
		database->self = pointer;
		pg_atomic_init_u32(&database->epoch, 0);
		pg_atomic_init_u64(&database->task_hint, InvalidDsaPointer);
		pg_atomic_init_u64(&database->schedule_hint, InvalidDsaPointer);
		pg_atomic_init_u32(&database->definitions_version, 1);
		pg_atomic_init_u32(&database->restore_round, 0);
		pg_atomic_init_u32(&database->first_scripted, 0);
		pg_atomic_init_u64(&database->reader_refused, 0);
		SpinLockInit(&database->mutex);
	}
	database->oid = oid;
	database->installation = InvalidOid;
	database->catalog_version = InvalidTransactionId;
	database->awake = database->wake_on_sight = database->review = false;
	database->restoring = database->crashes_counted = database->prepared_listed = false;
	database->outdated_reported = false;
	database->cautious_until = 0;
	database->due = NEVER;
	database->ntidy = 0;
	database->firing_since = 0;
	database->not_before = 0;
	database->watches_directory = database->has_visitors = false;
	database->transmit_due = NEVER;
	database->transmit = (TransmitRequests){0};
	database->transmitter_not_before = 0;
	database->listing.version = 0;
	statistics_clear(database->counters, COUNTER_COUNT);
	registry_forget_hints(database);
	database->next = registry->databases;
	registry->databases = database->self;
	return database;
}

SharedDatabase *
registry_database(Oid oid)
{
	SharedDatabase *database;

	lock_registry(LW_EXCLUSIVE);
	database = area_address(registry->databases);
	while (database != NULL && database->oid != oid)
		database = area_address(database->next);
	if (database == NULL)
		database = add_database(oid);
	LWLockRelease(&registry->lock);
	return database;
}

/* Returns the id of the transaction that created or last altered the database. */
static TransactionId
catalog_version(Oid database)
{
	HeapTuple	  tuple = SearchSysCache1(DATABASEOID, ObjectIdGetDatum(database));
	TransactionId version;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for database %u", database);
	version = HeapTupleHeaderGetRawXmin(tuple->t_data);
	ReleaseSysCache(tuple);
	return version;
}

/*
 * Records which installation of the extension the database has; each CREATE EXTENSION
 * makes a new one.  A new installation must not use the old one's hints, nor find its
 * queues stopped by the old one's poison messages.
 *
 * The database's workers are not stopped here, because the CREATE EXTENSION may still
 * roll back.  If it is part of a restore, the first restored row stops them.
 */
void
registry_set_installation(SharedDatabase *database, Oid installation)
{
	TransactionId version = catalog_version(database->oid);
	ListCell	 *cell;

	lock_registry(LW_EXCLUSIVE);

	/* A database can take the OID of a dropped one before the launcher has noticed. */
	if (database->catalog_version != version)
	{
		database->catalog_version = version;
		pg_atomic_fetch_add_u32(&database->definitions_version, 1);
		registry_forget_hints(database);
		SpinLockAcquire(&database->mutex);
		database->review = true;
		SpinLockRelease(&database->mutex);
	}
	if (database->installation != installation)
	{
		database->installation = installation;
		registry_forget_hints(database);
		SpinLockAcquire(&database->mutex);
		database->ntidy = 0;
		SpinLockRelease(&database->mutex);
		foreach(cell, list_queues(database))
			pg_atomic_write_u32(&((SharedQueue *) lfirst(cell))->stopped, 0);
	}
	LWLockRelease(&registry->lock);
}

void
registry_forget_hints(SharedDatabase *database)
{
	uint32 epoch;

	do
		epoch = pg_atomic_add_fetch_u32(&registry->last_epoch, 1);
	while (epoch == 0);
	pg_atomic_write_u32(&database->epoch, epoch);
}

static SharedQueue *
add_queue(SharedDatabase *database, const pg_uuid_t *uuid, int32 id)
{
	SharedQueue *queue = area_address(registry->free_queues);

	if (database->nqueues == database->nbuckets)
		double_buckets(database);
	if (queue != NULL)
		registry->free_queues = queue->next;
	else
	{
		dsa_pointer pointer = area_allocate(sizeof(SharedQueue));

		queue = area_address(pointer);
		queue->self = pointer;
		queue->number = registry->queue_entries++;
		agenda_init_entry(&queue->agenda);
		pg_atomic_init_u64(&queue->lanes, 0);
		pg_atomic_init_u64(&queue->alone_through, 0);
		pg_atomic_init_u32(&queue->stopped, 0);
		pg_atomic_init_u32(&queue->contended, 0);
		for (int i = 0; i < lengthof(queue->lane_hints); i++)
			pg_atomic_init_u64(&queue->lane_hints[i], InvalidDsaPointer);
		watchlist_init(&queue->watch_list);
		clocks_init(&queue->clocks);
		pg_atomic_init_u64(&queue->last_turn, 0);
		area_init_lock(&queue->lock);
		queue->first_waiter = -1;
	}
	queue->uuid = *uuid;
	queue->id = id;
	pg_atomic_write_u64(&queue->lanes, 0);
	pg_atomic_write_u64(&queue->alone_through, 0);
	pg_atomic_write_u32(&queue->stopped, 0);

	/*
	 * Take the lock, because a waiter or a reader of the entry's previous queue may have
	 * arrived after the entry was freed.
	 */
	LWLockAcquire(&queue->lock, LW_EXCLUSIVE);
	area_free(queue->rate_log);
	memset(&queue->culprit, 0, sizeof(SharedQueue) - offsetof(SharedQueue, culprit));
	LWLockRelease(&queue->lock);
	statistics_clear(queue->totals, TOTAL_COUNT);

	queue->database = database->self;
	link_queue(database, queue);
	database->nqueues++;
	return queue;
}

static SharedQueue *
find_queue(SharedDatabase *database, const pg_uuid_t *uuid, int32 id)
{
	SharedQueue *queue =
		database->nqueues > 0 ? area_address(*bucket_of(database, id)) : NULL;

	while (queue != NULL &&
		   (queue->id != id || memcmp(&queue->uuid, uuid, UUID_LEN) != 0))
		queue = area_address(queue->next);
	return queue;
}

SharedQueue *
registry_queue(SharedDatabase *database, const pg_uuid_t *uuid, int32 id)
{
	SharedQueue *queue;

	lock_registry(LW_EXCLUSIVE);
	queue = find_queue(database, uuid, id);
	if (queue == NULL)
		queue = add_queue(database, uuid, id);
	LWLockRelease(&registry->lock);
	return queue;
}

List *
registry_databases(void)
{
	List *databases = NIL;

	lock_registry(LW_SHARED);
	for (SharedDatabase *database = area_address(registry->databases); database != NULL;
		 database = area_address(database->next))
		databases = lappend(databases, database);
	LWLockRelease(&registry->lock);
	return databases;
}

List *
registry_queues(SharedDatabase *database)
{
	List *queues;

	lock_registry(LW_SHARED);
	queues = list_queues(database);
	LWLockRelease(&registry->lock);
	return queues;
}

/* Stops activation for a queue, and frees its entry unless it still has waiters or readers. */
static void
remove_queue(SharedDatabase *database, SharedQueue *queue)
{
	dsa_pointer *link = bucket_of(database, queue->id);
	bool		 in_use;

	LWLockAcquire(&queue->lock, LW_EXCLUSIVE);
	queue->monitored = false;
	queue->max_readers = 0;
	queue->wanted_since = 0;
	in_use = queue->waiters > 0 || queue->readers > 0;
	LWLockRelease(&queue->lock);
	if (in_use)
		return;

	while (DsaPointerIsValid(*link) && *link != queue->self)
		link = &((SharedQueue *) area_address(*link))->next;
	if (DsaPointerIsValid(*link))
	{
		watchlist_clear(&queue->watch_list);
		clocks_clear(&queue->clocks);
		agenda_forget_queue(queue);
		database->nqueues--;
		*link = queue->next;
		queue->next = registry->free_queues;
		registry->free_queues = queue->self;
	}
}

void
registry_remove_queue(SharedDatabase *database, SharedQueue *queue)
{
	lock_registry(LW_EXCLUSIVE);
	if (queue->database == database->self)
		remove_queue(database, queue);
	LWLockRelease(&registry->lock);
}

/* For the launcher, once the database is dropped and its workers are gone. */
void
registry_remove_database(SharedDatabase *database)
{
	dsa_pointer *link;
	ListCell	*cell;

	lock_registry(LW_EXCLUSIVE);
	foreach(cell, list_queues(database))
		remove_queue(database, lfirst(cell));
	if (database->nqueues == 0)
	{
		link = &registry->databases;
		while (*link != database->self)
			link = &((SharedDatabase *) area_address(*link))->next;
		*link = database->next;
		database->next = registry->free_databases;
		registry->free_databases = database->self;
	}
	LWLockRelease(&registry->lock);
}

/*
 * Remembers a queue that this transaction has created, so that a rollback can remove its
 * entry.  The housekeeper removes the entries of other queues that are gone, but only a
 * commit or a PREPARE makes it look for them.
 */
void
registry_note_new_queue(SharedDatabase *database, const pg_uuid_t *uuid, int32 id)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	NewQueue	 *created = palloc(sizeof(NewQueue));

	*created = (NewQueue){database, *uuid, id};
	new_queues = lappend(new_queues, created);
	MemoryContextSwitchTo(caller);
}

static void
at_transaction_end(XactEvent event, void *arg)
{
	List	 *all = new_queues;
	ListCell *cell;

	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_PREPARE ||
		event == XACT_EVENT_ABORT)
		new_queues = NIL;
	if (event != XACT_EVENT_ABORT)
		return;

	foreach(cell, all)
	{
		const NewQueue *created = lfirst(cell);
		SharedQueue	   *queue;

		lock_registry(LW_EXCLUSIVE);
		queue = find_queue(created->database, &created->uuid, created->id);
		if (queue != NULL)
			remove_queue(created->database, queue);
		LWLockRelease(&registry->lock);
	}
}

void
registry_init(void)
{
	RegisterXactCallback(at_transaction_end, NULL);
}
