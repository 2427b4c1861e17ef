/*
 * slots.c
 *	  Shares the server's background worker slots among databases and queues.
 *
 * Readers together leave a slot for housekeeping.  When a worker is needed and
 * none can be started, one that has less claim is asked to make room: an idle
 * one first, then a reader that waits for a message, and last a busy reader or
 * transmitter that has had its turn.  Each leaves at a point where nothing is lost.
 *
 * All but slot_release() and note_reader_failure() run in the launcher.
 */
#include "postgres.h"

#include <signal.h>

#include "postmaster/postmaster.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "activation/activation.h"
#include "base/compat.h"

/* The launcher, the logical replication launcher and one housekeeper. */
#define RESERVED_SLOTS 3

#define TURN_MS 1000
#define YIELD_PATIENCE_MS 500

#define FIRST_PAUSE MILLISECONDS(10)
#define LONGEST_PAUSE MILLISECONDS(5000)
#define RESTART_PAUSE MILLISECONDS(50)
#define HOUSEKEEPER_PAUSE MILLISECONDS(1000)

int broker_max_reader_workers = -1;

static BackgroundWorkerHandle **handles;

/* Workers that have agreed to leave, and that nobody has claimed in this round. */
static int unclaimed_leavers;

void
slots_init(void)
{
	DefineCustomIntVariable("broker.max_reader_workers",
							"Most activated readers that may run in the whole server.",
							"-1 allows all the worker slots that the broker can spare.",
							&broker_max_reader_workers, -1, -1, MAX_BACKENDS, PGC_SIGHUP,
							0, NULL, NULL, NULL);
}

/* Counts a failure, and returns the time before which no reader is to be started. */
TimestampTz
note_reader_failure(SharedQueue *queue, const char *unlogged_error)
{
	TimestampTz not_before = GetCurrentTimestamp();

	LWLockAcquire(&queue->lock, LW_EXCLUSIVE);
	not_before += Min(FIRST_PAUSE << Min(queue->failures, 16), LONGEST_PAUSE);
	queue->not_before = not_before;
	queue->failures++;
	queue->delay = DELAY_FAILED;
	if (unlogged_error != NULL)
	{
		/* Repeating one fault every few seconds would flush the others from the log. */
		queue->error_unlogged |=
			queue->failures == 1 || strcmp(queue->error, unlogged_error) != 0;
		strlcpy(queue->error, unlogged_error, ERROR_TEXT_BYTES);
	}
	LWLockRelease(&queue->lock);
	return not_before;
}

/* Frees a worker's entry.  The caller holds the workers' lock. */
void
slot_release(Worker *worker, Departure departure)
{
	SharedDatabase *database = area_address(worker->database);
	SharedQueue	   *queue = area_address(worker->queue);
	TimestampTz		now = GetCurrentTimestamp();

	Assert(LWLockHeldByMe(&workers_shared()->lock) && worker->in_use);
	if (queue != NULL)
	{
		LWLockAcquire(&queue->lock, LW_EXCLUSIVE);
		Assert(queue->readers > 0);
		queue->readers--;
		statistics_add_in(database, COUNTER_TASKS_ABORTED, departure == DEPARTURE_FAILED);
		if (departure != DEPARTURE_DONE && queue->wanted_since == 0)
			queue->wanted_since = now;
		if (departure != DEPARTURE_DONE)
			queue->not_before = Max(queue->not_before, now + RESTART_PAUSE);
		LWLockRelease(&queue->lock);
	}
	else if (worker->kind == WORKER_TRANSMITTER)
	{
		database->transmitter = NULL;
		database->has_transmitter = false;
		database->transmitter_not_before =
			departure == DEPARTURE_FAILED ? now + HOUSEKEEPER_PAUSE : now;
		if (departure != DEPARTURE_DONE)
		{
			workers_call_transmitter(database, 0);
			workers_visit(database);
		}
	}
	else
	{
		database->housekeeper = NULL;
		database->has_housekeeper = false;
		database->not_before =
			departure == DEPARTURE_FAILED ? now + HOUSEKEEPER_PAUSE : now;
		if (departure != DEPARTURE_DONE)
			workers_call_housekeeper(database, 0, true);
	}
	worker->in_use = false;
	worker->generation++;
}

/* A new launcher cannot watch workers that its predecessor asked for, and disowns them. */
void
slots_take_over(void)
{
	Workers *workers = workers_shared();

	handles =
		MemoryContextAllocZero(TopMemoryContext, max_worker_processes * sizeof(*handles));
	LWLockAcquire(&workers->lock, LW_EXCLUSIVE);
	for (int i = 0; i < max_worker_processes; i++)
	{
		if (workers->all[i].in_use && workers->all[i].pid == 0)
			slot_release(&workers->all[i], DEPARTURE_EARLY);
	}
	LWLockRelease(&workers->lock);
}

/* Frees the entries of workers that died before they could attach. */
void
slots_reap(void)
{
	Workers *workers = workers_shared();

	LWLockAcquire(&workers->lock, LW_EXCLUSIVE);
	for (int i = 0; i < max_worker_processes; i++)
	{
		pid_t pid;

		if (handles[i] == NULL ||
			GetBackgroundWorkerPid(handles[i], &pid) != BGWH_STOPPED)
			continue;
		if (workers->all[i].in_use)
			slot_release(&workers->all[i], DEPARTURE_FAILED);
		pfree(handles[i]);
		handles[i] = NULL;
	}
	LWLockRelease(&workers->lock);
}

void
slots_begin_round(void)
{
	Workers	   *workers = workers_shared();
	TimestampTz now = GetCurrentTimestamp();

	unclaimed_leavers = 0;
	LWLockAcquire(&workers->lock, LW_SHARED);
	for (int i = 0; i < max_worker_processes; i++)
	{
		const Worker *worker = &workers->all[i];

		/* One that has let go of its entry still has its process slot for a moment. */
		unclaimed_leavers += worker->in_use ?
								 worker->asked_to_yield &&
									 !TimestampDifferenceExceeds(worker->yield_asked, now,
																 YIELD_PATIENCE_MS) :
								 handles[i] != NULL;
	}
	LWLockRelease(&workers->lock);
}

/* How readily a worker should give way to the queue, or to a housekeeper; 0 for not at all. */
static int
dispensability(const Worker *worker, const SharedQueue *wanting, TimestampTz now)
{
	const SharedQueue *queue = area_address(worker->queue);
	int surplus = queue ? queue->readers - (wanting ? wanting->readers : 0) : 0;

	if (!worker->in_use || worker->asked_to_yield || (queue != NULL && queue == wanting))
		return 0;
	if (worker->activity == WORKER_IDLE)
		return 3 * BROKER_MAX_READERS;
	if (worker->kind == WORKER_TRANSMITTER && worker->activity != WORKER_STARTING)
		return (wanting == NULL || wanting->readers == 0) &&
			   TimestampDifferenceExceeds(worker->started, now, TURN_MS);
	if (queue == NULL || worker->activity == WORKER_STARTING)
		return 0;
	if (worker->activity == WORKER_WAITING)
		return BROKER_MAX_READERS + queue->readers;
	if (surplus > 1 || (surplus == 1 && (wanting == NULL || wanting->readers == 0) &&
						TimestampDifferenceExceeds(worker->started, now, TURN_MS)))
		return surplus + 1; /* before a transmitter, which may be waiting for another */
	return 0;
}

static Launch
make_room(Workers *workers, const SharedQueue *wanting, bool must_be_reader)
{
	TimestampTz now = GetCurrentTimestamp();
	Worker	   *victim = NULL;
	int			best = 0;

	if (unclaimed_leavers > 0)
	{
		unclaimed_leavers--;
		return LAUNCH_MAKING_ROOM;
	}
	for (int i = 0; i < max_worker_processes; i++)
	{
		Worker *worker = &workers->all[i];
		int		score = dispensability(worker, wanting, now);

		if (score > best && (!must_be_reader || DsaPointerIsValid(worker->queue)))
		{
			best = score;
			victim = worker;
		}
	}
	if (victim == NULL)
		return LAUNCH_NO_ROOM;
	victim->asked_to_yield = true;
	victim->yield_asked = now;
	SetLatch(victim->latch);
	return victim->activity == WORKER_IDLE ? LAUNCH_MAKING_ROOM : LAUNCH_NO_ROOM;
}

static bool
register_worker(int slot, Worker *entry, const SharedDatabase *database, WorkerKind kind)
{
	static const char *const names[][2] = {
		[WORKER_HOUSEKEEPER] = {"broker housekeeper", "broker_housekeeper_main"},
		[WORKER_TRANSMITTER] = {"broker transmitter", "broker_transmitter_main"},
		[WORKER_READER] = {"broker reader", "broker_reader_main"},
	};
	MemoryContext	 caller = MemoryContextSwitchTo(TopMemoryContext);
	BackgroundWorker worker;
	bool			 registered;

	workers_describe(&worker, names[kind][0], names[kind][1]);
	snprintf(worker.bgw_name, BGW_MAXLEN, "%s for database %u", worker.bgw_type,
			 database->oid);
	worker.bgw_main_arg = Int32GetDatum(slot);
	worker.bgw_notify_pid = MyProcPid;
	memcpy(worker.bgw_extra, &entry->generation, sizeof(entry->generation));
	registered = RegisterDynamicBackgroundWorker(&worker, &handles[slot]);
	MemoryContextSwitchTo(caller);
	return registered;
}

static void
occupy(Worker *worker, WorkerKind kind, SharedDatabase *database, SharedQueue *queue,
	   Oid role)
{
	*worker = (Worker){.in_use = true,
					   .generation = worker->generation,
					   .database = database->self,
					   .kind = kind,
					   .queue = queue ? queue->self : InvalidDsaPointer,
					   .database_oid = database->oid,
					   .role = role,
					   .started = GetCurrentTimestamp()};
	if (queue == NULL)
	{
		database->has_housekeeper |= kind == WORKER_HOUSEKEEPER;
		database->has_transmitter |= kind == WORKER_TRANSMITTER;
		return;
	}
	LWLockAcquire(&queue->lock, LW_EXCLUSIVE);
	queue->readers++;
	statistics_add_in(database, COUNTER_TASKS_STARTED, 1);
	statistics_add_in(database, COUNTER_TASK_LIMIT_REACHED,
					  queue->readers == queue->max_readers);
	queue->wanted_since = 0;
	if (queue->delay == DELAY_NO_WORKER)
		queue->delay = DELAY_NONE;
	LWLockRelease(&queue->lock);
}

/* The caller holds the workers' lock. */
static int
count_readers(const Workers *workers)
{
	int readers = 0;

	for (int i = 0; i < max_worker_processes; i++)
		readers += workers->all[i].in_use && DsaPointerIsValid(workers->all[i].queue);
	return readers;
}

/* Are as many readers running as the administrator wants?  That is no shortage. */
bool
slots_capped(void)
{
	Workers *workers = workers_shared();
	bool	 capped;

	LWLockAcquire(&workers->lock, LW_SHARED);
	capped = broker_max_reader_workers >= 0 &&
			 count_readers(workers) >= broker_max_reader_workers;
	LWLockRelease(&workers->lock);
	return capped;
}

/* Starts a worker.  Only a reader has a queue and a role. */
Launch
slots_launch(WorkerKind kind, SharedDatabase *database, SharedQueue *queue, Oid role)
{
	Workers *workers = workers_shared();
	int		 limit = Max(1, max_worker_processes - RESERVED_SLOTS);
	Launch	 result = LAUNCH_STARTED;
	int		 slot = -1;

	if (broker_max_reader_workers >= 0)
		limit = Min(limit, broker_max_reader_workers);

	LWLockAcquire(&workers->lock, LW_EXCLUSIVE);
	for (int i = 0; i < max_worker_processes; i++)
	{
		if (!workers->all[i].in_use && handles[i] == NULL)
			slot = i;
	}
	if (queue != NULL && count_readers(workers) >= limit)
		result = make_room(workers, queue, true);
	else if (slot < 0 || !register_worker(slot, &workers->all[slot], database, kind))
		result = make_room(workers, queue, false);
	else
		occupy(&workers->all[slot], kind, database, queue, role);
	LWLockRelease(&workers->lock);
	return result;
}

bool
slots_in_database(const SharedDatabase *database)
{
	Workers *workers = workers_shared();
	bool	 found = false;

	LWLockAcquire(&workers->lock, LW_SHARED);
	for (int i = 0; i < max_worker_processes; i++)
		found |= workers->all[i].in_use && workers->all[i].database == database->self;
	LWLockRelease(&workers->lock);
	return found;
}

/* Gets all workers out of a database.  A reader inside user code is terminated. */
void
slots_evict(const SharedDatabase *database)
{
	Workers *workers = workers_shared();

	LWLockAcquire(&workers->lock, LW_EXCLUSIVE);
	for (int i = 0; i < max_worker_processes; i++)
	{
		Worker *worker = &workers->all[i];

		if (!worker->in_use || worker->database != database->self)
			continue;
		worker->evicted = true;
		if (worker->pid != 0 && worker->activity != WORKER_IDLE)
			(void) kill(worker->pid, SIGTERM);
		else if (worker->pid != 0)
			SetLatch(worker->latch);
	}
	LWLockRelease(&workers->lock);
}
