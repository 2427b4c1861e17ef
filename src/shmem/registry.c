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
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "shmem/registry.h"

typedef struct Registry
{
	LWLock			 lock;
	dsa_pointer		 databases;
	dsa_pointer		 free_databases;
	dsa_pointer		 free_queues;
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
		registry = area_part(AREA_REGISTRY, sizeof(Registry), initialize);
	LWLockAcquire(&registry->lock, mode);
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
		pg_atomic_init_u32(&database->definitions_version, 1);
		SpinLockInit(&database->mutex);
	}
	database->oid = oid;
	database->installation = InvalidOid;
	database->catalog_version = InvalidTransactionId;
	database->awake = database->wake_on_sight = database->review = false;
	database->restoring = database->crashes_counted = false;
	database->outdated_reported = false;
	database->due = NEVER;
	database->nprepared = database->ntidy = 0;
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

/* The transaction that created or last altered the database. */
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
 * A new installation inherits no hint and no verdict.  It may yet be rolled
 * back, so the database stays awake; a restore puts it to sleep with its first row.
 */
void
registry_set_installation(SharedDatabase *database, Oid installation)
{
	TransactionId version = catalog_version(database->oid);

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
		for (SharedQueue *queue = area_address(database->queues); queue != NULL;
			 queue = area_address(queue->next))
			pg_atomic_write_u32(&queue->stopped, 0);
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

	if (queue != NULL)
		registry->free_queues = queue->next;
	else
	{
		dsa_pointer pointer = area_allocate(sizeof(SharedQueue));

		queue = area_address(pointer);
		queue->self = pointer;
		pg_atomic_init_u64(&queue->lanes, 0);
		pg_atomic_init_u64(&queue->alone_through, 0);
		pg_atomic_init_u32(&queue->stopped, 0);
		pg_atomic_init_u32(&queue->contended, 0);
		for (int i = 0; i < lengthof(queue->lane_hints); i++)
			pg_atomic_init_u64(&queue->lane_hints[i], InvalidDsaPointer);
		watchlist_init(&queue->watch_list);
		area_init_lock(&queue->lock);
		queue->first_waiter = -1;
	}
	queue->uuid = *uuid;
	queue->id = id;
	pg_atomic_write_u64(&queue->lanes, 0);
	pg_atomic_write_u64(&queue->alone_through, 0);
	pg_atomic_write_u32(&queue->stopped, 0);

	/* A waiter for the entry's last queue may have joined too late to keep it. */
	LWLockAcquire(&queue->lock, LW_EXCLUSIVE);
	memset(&queue->culprit, 0, sizeof(SharedQueue) - offsetof(SharedQueue, culprit));
	LWLockRelease(&queue->lock);
	statistics_clear(queue->totals, TOTAL_COUNT);

	queue->next = database->queues;
	database->queues = queue->self;
	return queue;
}

static SharedQueue *
find_queue(SharedDatabase *database, const pg_uuid_t *uuid, int32 id)
{
	SharedQueue *queue = area_address(database->queues);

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
	List *queues = NIL;

	lock_registry(LW_SHARED);
	for (SharedQueue *queue = area_address(database->queues); queue != NULL;
		 queue = area_address(queue->next))
		queues = lappend(queues, queue);
	LWLockRelease(&registry->lock);
	return queues;
}

/* Switches a queue's entry off, and frees it unless somebody still uses it. */
static void
remove_queue(SharedDatabase *database, SharedQueue *queue)
{
	dsa_pointer *link = &database->queues;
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
		*link = queue->next;
		queue->next = registry->free_queues;
		registry->free_queues = queue->self;
	}
}

void
registry_remove_queue(SharedDatabase *database, SharedQueue *queue)
{
	lock_registry(LW_EXCLUSIVE);
	remove_queue(database, queue);
	LWLockRelease(&registry->lock);
}

/* For the launcher, once the database is dropped and its workers are gone. */
void
registry_remove_database(SharedDatabase *database)
{
	dsa_pointer *link;
	SharedQueue *queue;

	lock_registry(LW_EXCLUSIVE);
	queue = area_address(database->queues);
	while (queue != NULL)
	{
		SharedQueue *next = area_address(queue->next);

		remove_queue(database, queue);
		queue = next;
	}
	if (!DsaPointerIsValid(database->queues))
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
 * The housekeeper removes the entries of queues that are gone, but only a commit
 * or a prepare calls for it.  So a rollback removes those of the queues it created.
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
	List *all = new_queues;

	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_PREPARE ||
		event == XACT_EVENT_ABORT)
		new_queues = NIL;
	if (event != XACT_EVENT_ABORT)
		return;

	/* The newest entry is the first of its list. */
	for (int i = list_length(all) - 1; i >= 0; i--)
	{
		const NewQueue *created = list_nth(all, i);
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
