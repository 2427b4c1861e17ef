/*
 * launcher.c
 *	  The one process that starts the others.
 *
 * The launcher is connected to no database.  In each round it compares the workers that
 * shared memory says are wanted with those that are running.  So an extra round does no
 * harm, and a new launcher carries on where the last one stopped.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_authid.h"
#include "common/hashfn.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "tcop/tcopprot.h"
#include "utils/fmgroids.h"
#include "utils/relcache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "activation/activation.h"
#include "base/compat.h"
#include "shmem/directory.h"
#include "shmem/prepared.h"

/* How often to look while workers run, or something is being waited for. */
#define POLL_INTERVAL MILLISECONDS(100)

/* How often to see whether a database that has work allows connections again. */
#define CLOSED_INTERVAL MILLISECONDS(1000)

/* How often to look for databases that have been dropped. */
#define IDLE_INTERVAL MILLISECONDS(10000)

/* A queue that wants a reader. */
typedef struct Request
{
	SharedDatabase *database;
	SharedQueue	   *queue;
	int				readers;
	int				share; /* its rota's readers, plus its rota's earlier requests */
	TimestampTz		since;
	Oid				role;
	NameData		role_name;
} Request;

typedef struct Round
{
	TimestampTz now;
	TimestampTz next;
	List	   *existing; /* OIDs of all databases, in order */
	List	   *open;	  /* and of those that allow connections */
	List	   *housekeepers;
	List	   *transmitters;
	uint64		digest; /* of the pg_database columns that affect LOCAL routes */
	List	   *requests;
} Round;

static void
resign(int code, Datum arg)
{
	workers_shared()->launcher = NULL;
}

/*
 * Registers this process as the launcher, or returns false if there already is one.
 * There can be two after a crash, when the postmaster restarts the old launcher and a
 * backend has asked for a new one.
 */
static bool
take_office(void)
{
	Workers *workers = workers_shared();
	bool	 vacant;

	LWLockAcquire(&workers->lock, LW_EXCLUSIVE);
	vacant = workers->launcher == NULL;
	if (vacant)
	{
		workers->launcher = MyLatch;
		workers->launcher_requested = true;
		before_shmem_exit(resign, 0);
	}
	LWLockRelease(&workers->lock);
	return vacant;
}

static int
compare_oid_cells(const void *a, const void *b)
{
	return list_oid_cmp(a, b);
}

static void
list_databases(Round *round, bool templates)
{
	Relation	  catalog = table_open(DatabaseRelationId, AccessShareLock);
	TableScanDesc scan = table_beginscan_catalog(catalog, 0, NULL);
	HeapTuple	  tuple;

	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_database form = (Form_pg_database) GETSTRUCT(tuple);

		round->existing = lappend_oid(round->existing, form->oid);
		round->digest +=
			hash_bytes_extended((const unsigned char *) (Oid[]){form->oid, form->datdba,
																form->datallowconn,
																form->datistemplate},
								4 * sizeof(Oid), 0);
		if (form->datallowconn && !database_is_invalid_form(form) &&
			(templates || !form->datistemplate))
			round->open = lappend_oid(round->open, form->oid);
	}
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
	list_sort(round->existing, list_oid_cmp);
	list_sort(round->open, list_oid_cmp);
}

static bool
is_listed(const List *sorted, Oid database)
{
	return sorted != NIL &&
		   bsearch(&(ListCell){.oid_value = database}, sorted->elements, sorted->length,
				   sizeof(ListCell), compare_oid_cells) != NULL;
}

/*
 * At server start, asks for a housekeeper in each database, to see whether it has work.
 */
static void
schedule_visits(void)
{
	Round	  round = {0};
	ListCell *cell;

	StartTransactionCommand();
	list_databases(&round, false);
	foreach(cell, round.open)
	{
		SharedDatabase *database = registry_database(lfirst_oid(cell));

		SpinLockAcquire(&database->mutex);
		database->wake_on_sight = true;
		SpinLockRelease(&database->mutex);
		workers_call_housekeeper(database, 0, true);
	}
	CommitTransactionCommand();
	workers_shared()->databases_visited = true;
}

static void
look_again_by(Round *round, TimestampTz time)
{
	round->next = Min(round->next, time);
}

/*
 * Returns a Request for each of the database's queues that wants a reader.  We take at
 * most max_worker_processes from each rota, since no round could serve more.
 */
static List *
gather_requests(Round *round, SharedDatabase *database)
{
	List	 *requests = NIL;
	ListCell *cell;

	foreach(cell,
			agenda_wanting_readers(database, NULL, max_worker_processes, &round->next))
	{
		SharedQueue	  *queue = lfirst(cell);
		const Request *last = requests != NIL ? llast(requests) : NULL;
		Request		  *request = palloc(sizeof(Request));

		LWLockAcquire(&queue->lock, LW_SHARED);
		*request = (Request){database,
							 queue,
							 queue->readers,
							 0,
							 Max(queue->wanted_since, queue->not_before),
							 queue->role,
							 queue->role_name};
		LWLockRelease(&queue->lock);
		request->share = last != NULL && last->role == request->role ?
							 last->share + 1 :
							 slots_readers_of(database, request->role);
		requests = lappend(requests, request);
	}
	return requests;
}

static bool
needs_transmitter(Round *round, SharedDatabase *database)
{
	TimestampTz due;

	if (database->has_transmitter)
		return false;
	SpinLockAcquire(&database->mutex);
	due = database->has_visitors ? 0 : database->awake ? database->transmit_due : NEVER;
	SpinLockRelease(&database->mutex);
	due = Max(due, database->transmitter_not_before);
	if (due > round->now)
		look_again_by(round, due);
	return due <= round->now;
}

static void
consider_database(Round *round, SharedDatabase *database)
{
	bool		occupied = slots_in_database(database);
	bool		needs_housekeeper = false;
	bool		transmitter = needs_transmitter(round, database);
	List	   *requests = NIL;
	TimestampTz due;
	bool		awake;

	if (prepared_signal_ended(database))
		look_again_by(round, round->now + POLL_INTERVAL);
	else if (!is_listed(round->existing, database->oid) && !occupied)
	{
		registry_remove_database(database);
		return;
	}

	SpinLockAcquire(&database->mutex);
	awake = database->awake;
	due = awake || database->wake_on_sight ? Max(database->due, database->not_before) :
											 NEVER;
	SpinLockRelease(&database->mutex);
	if (!database->has_housekeeper)
	{
		needs_housekeeper = due <= round->now;
		if (!needs_housekeeper)
			look_again_by(round, due);
	}
	if (awake)
		requests = gather_requests(round, database);
	if (!occupied && !needs_housekeeper && !transmitter && requests == NIL)
		return;

	if (!occupied && !is_listed(round->open, database->oid))
	{
		look_again_by(round, round->now + CLOSED_INTERVAL);
		return;
	}

	look_again_by(round, round->now + POLL_INTERVAL);
	if (database_is_wanted_alone(database->oid))
		slots_evict(database);
	else if (is_listed(round->open, database->oid))
	{
		if (needs_housekeeper)
			round->housekeepers = lappend(round->housekeepers, database);
		if (transmitter)
			round->transmitters = lappend(round->transmitters, database);
		round->requests = list_concat(round->requests, requests);
	}
}

/*
 * Orders the requests for readers.  The queue with the fewest readers goes first, then
 * the one whose rota has the smallest share, and then the one that has waited longest.
 */
static int
compare_requests(const ListCell *a, const ListCell *b)
{
	const Request *first = lfirst(a);
	const Request *second = lfirst(b);

	if (first->readers != second->readers)
		return first->readers - second->readers;
	if (first->share != second->share)
		return first->share - second->share;
	return timestamptz_cmp_internal(first->since, second->since);
}

static int
compare_last_served(const ListCell *a, const ListCell *b)
{
	return timestamptz_cmp_internal(((const SharedDatabase *) lfirst(a))->not_before,
									((const SharedDatabase *) lfirst(b))->not_before);
}

/* A database goes first if another database is waiting for its transmitter. */
static int
compare_transmitters(const ListCell *a, const ListCell *b)
{
	const SharedDatabase *first = lfirst(a);
	const SharedDatabase *second = lfirst(b);

	if (first->has_visitors != second->has_visitors)
		return first->has_visitors ? -1 : 1;
	return timestamptz_cmp_internal(first->transmitter_not_before,
									second->transmitter_not_before);
}

/*
 * We cannot ask the system cache about a role.  Before PostgreSQL 18 a long password is
 * toasted, and fetching it would terminate a process that is connected to no database.
 * Such a process can use the index only if it has found the shared relation cache's file.
 */
static bool
role_is_in_catalog(Oid role)
{
	Relation	catalog = table_open(AuthIdRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	bool		found;

	ScanKeyInit(&key, Anum_pg_authid_oid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(role));
	scan = systable_beginscan(catalog, AuthIdOidIndexId, criticalSharedRelcachesBuilt,
							  NULL, 1, &key);
	found = HeapTupleIsValid(systable_getnext(scan));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return found;
}

static void
launch_reader(const Request *request)
{
	SharedQueue *queue = request->queue;
	Oid			 role = request->role;

	/*
	 * The role was dropped after the housekeeper looked.  A review will find out whether
	 * another role has taken its place.
	 */
	if (OidIsValid(role) && !role_is_in_catalog(role))
	{
		(void) note_reader_failure(queue, NULL);
		workers_call_housekeeper(request->database, 0, true);
	}
	else if (!OidIsValid(role))
	{
		(void) note_reader_failure(queue,
								   psprintf("execute_as role \"%s\" does not exist",
											NameStr(request->role_name)));
		if (queue->error_unlogged)
			workers_call_housekeeper(request->database, 0, false);
	}
	else if (slots_launch(WORKER_READER, request->database, queue, role) ==
			 LAUNCH_NO_ROOM)
	{
		pg_atomic_write_u64(&request->database->reader_refused, GetCurrentTimestamp());
		if (!slots_capped())
			workers_warn_of_shortage();
	}
}

/* Returns the time of the next round. */
static TimestampTz
run_round(void)
{
	static uint64 last_digest;
	Round		  round = {.now = GetCurrentTimestamp()};
	List		 *databases;
	ListCell	 *cell;

	round.next = round.now + IDLE_INTERVAL;
	StartTransactionCommand();
	slots_reap();

	/*
	 * Read shared memory before the catalog.  A database that is missing from the catalog
	 * has then been dropped, and is not merely newer than our scan.
	 */
	databases = registry_databases();
	InvalidateCatalogSnapshot();
	list_databases(&round, true);
	if (round.digest != last_digest)
		directory_tell_watchers(NULL);
	last_digest = round.digest;
	if (event_hooks.launcher_round != NULL)
		event_hooks.launcher_round(round.existing);
	foreach(cell, databases)
		consider_database(&round, lfirst(cell));

	slots_begin_round();
	list_sort(round.housekeepers, compare_last_served);
	foreach(cell, round.housekeepers)
	{
		if (slots_launch(WORKER_HOUSEKEEPER, lfirst(cell), NULL, InvalidOid) ==
				LAUNCH_NO_ROOM &&
			!((SharedDatabase *) lfirst(cell))->wake_on_sight)
			workers_warn_of_shortage();
	}
	list_sort(round.transmitters, compare_transmitters);
	foreach(cell, round.transmitters)
	{
		if (slots_launch(WORKER_TRANSMITTER, lfirst(cell), NULL, InvalidOid) ==
			LAUNCH_NO_ROOM)
			workers_warn_of_shortage();
	}
	list_sort(round.requests, compare_requests);
	foreach(cell, round.requests)
		launch_reader(lfirst(cell));

	CommitTransactionCommand();
	return round.next;
}

void
broker_launcher_main(Datum arg)
{
	static uint32 event;

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	worker_disable_transaction_timeout();
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	pgstat_report_appname("broker launcher");
	if (!take_office())
		proc_exit(0);

	slots_take_over();
	if (!workers_shared()->databases_visited)
		schedule_visits();
	for (;;)
	{
		TimestampTz next;

		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
		}
		next = run_round();
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 TimestampDifferenceMilliseconds(GetCurrentTimestamp(), next),
						 named_wait_event(&event, "BrokerLauncherMain"));
	}
}
