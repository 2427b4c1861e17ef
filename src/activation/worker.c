/*
 * worker.c
 *	  What the workers share: starting, leaving and surviving errors.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_extension.h"
#include "commands/extension.h"
#include "jit/jit.h"
#include "mb/pg_wchar.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "replication/slot.h"
#include "storage/ipc.h"
#include "tcop/tcopprot.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/portal.h"
#include "utils/snapmgr.h"
#include "utils/timeout.h"

#include "activation/activation.h"
#include "base/compat.h"
#include "queue/crashes.h"
#include "shmem/wakeup.h"
#include "store/attempt.h"

static Departure	 departure = DEPARTURE_FAILED;
static char			 fatal_error[ERROR_TEXT_BYTES] = "the reader was terminated";
static MemoryContext work_context;

/*
 * Saves the text of each error, so that detach() can say why a reader died.  It is an
 * error context callback because that sees even a FATAL error, which cannot be caught.
 */
static void
inspect_report(void *arg)
{
	ErrorData *error = error_in_progress();

	/*
	 * An error in a critical section becomes a PANIC, as when the disk is full.  Remove
	 * the crash note, so that the restart does not blame our message.
	 */
	if (CritSectionCount > 0)
		crash_note_remove();
	if (error != NULL && error->message != NULL)
		strlcpy(fatal_error, error->message,
				pg_mbcliplen(error->message, (int) strlen(error->message),
							 ERROR_TEXT_BYTES - 1) +
					1);
}

/* Frees this worker's entry at exit, after its last transaction has been rolled back. */
static void
detach(int code, Datum arg)
{
	Workers		*workers = workers_shared();
	Worker		*worker = MyWorker;
	SharedQueue *queue = area_address(worker->queue);

	LWLockReleaseAll();
	if (departure == DEPARTURE_FAILED && (code == 0 || worker->evicted))
		departure = DEPARTURE_EARLY;
	if (departure == DEPARTURE_FAILED && queue != NULL)
	{
		(void) note_reader_failure(queue, fatal_error);

		/*
		 * If the role could not connect, it may have been replaced, so ask for a review.
		 */
		if (queue->error_unlogged)
			workers_call_housekeeper(area_address(worker->database), 0, true);
	}

	MyWorker = NULL;
	MyReaderQueue = NULL;
	LWLockAcquire(&workers->lock, LW_EXCLUSIVE);
	slot_release(worker, departure);
	LWLockRelease(&workers->lock);
	workers_wake_launcher();
}

/*
 * Sleeps until the server stops.  New files have been installed, so this worker runs
 * another release than the launcher that started it.  If it exited, the launcher would
 * only start another at once.
 */
static void
wait_for_restart(void)
{
	for (;;)
	{
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH, -1,
						 PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
}

/* Takes over the entry that the launcher made, and connects. */
void
worker_start(Datum arg)
{
	static ErrorContextCallback inspector = {.callback = inspect_report};
	Workers					   *workers;
	Worker					   *worker;
	uint32						generation;

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	if (!area_check_release(LOG))
		wait_for_restart();
	workers = workers_shared();
	worker = &workers->all[DatumGetInt32(arg)];
	work_context =
		AllocSetContextCreate(TopMemoryContext, "broker work", ALLOCSET_DEFAULT_SIZES);

	/*
	 * Exit callbacks run in reverse order, so a worker stops listening only after
	 * it has given up its seat.  A signal that it will not act on can then start
	 * another reader.
	 */
	wakeup_attach();
	memcpy(&generation, MyBgworkerEntry->bgw_extra, sizeof(generation));
	LWLockAcquire(&workers->lock, LW_EXCLUSIVE);
	if (worker->in_use && worker->generation == generation)
	{
		MyWorker = worker;
		worker->pid = MyProcPid;
		worker->latch = MyLatch;
		if (worker->kind == WORKER_HOUSEKEEPER)
			((SharedDatabase *) area_address(worker->database))->housekeeper = MyLatch;
		if (worker->kind == WORKER_TRANSMITTER)
			((SharedDatabase *) area_address(worker->database))->transmitter = MyLatch;
		before_shmem_exit(detach, 0);
	}
	LWLockRelease(&workers->lock);
	if (MyWorker == NULL)
		proc_exit(0);
	MyReaderQueue = area_address(worker->queue);

	/*
	 * Connecting takes a transaction too.  A reader keeps the setting, for its routine.
	 */
	if (worker->kind != WORKER_READER)
		worker_disable_transaction_timeout();

	/* A reader logs in as its role, so RESET ROLE cannot give its routine more rights. */
	inspector.previous = error_context_stack;
	error_context_stack = &inspector;
	BackgroundWorkerInitializeConnectionByOid(worker->database_oid, worker->role,
											  BGWORKER_BYPASS_ROLELOGINCHECK);
}

void
worker_leave(Departure how)
{
	departure = how;
	proc_exit(0);
}

/* Handles interrupts, reloads and eviction.  Call this between transactions. */
void
worker_check_requests(void)
{
	CHECK_FOR_INTERRUPTS();
	if (ConfigReloadPending)
	{
		ConfigReloadPending = false;
		ProcessConfigFile(PGC_SIGHUP);
	}
	if (MyWorker->evicted)
		worker_leave(DEPARTURE_EARLY);
}

/*
 * Releases the replication slot that a routine was using when it failed, and drops its
 * temporary slots.  The end of a transaction does neither.
 */
void
worker_release_replication_slots(void)
{
	if (MyReplicationSlot != NULL)
		ReplicationSlotRelease();
#if PG_VERSION_NUM >= 170000
	ReplicationSlotCleanup(false);
#else
	ReplicationSlotCleanup();
#endif
}

static ErrorData *
recover(void)
{
	ErrorData *error;

	HOLD_INTERRUPTS();
	disable_all_timeouts(false);
	QueryCancelPending = false;
	MemoryContextSwitchTo(work_context);
	error = CopyErrorData();
	EmitErrorReport();
	debug_query_string = NULL;

	/* An abort releases these only if there is a transaction. */
	LWLockReleaseAll();
	AbortOutOfAnyTransaction();
	PortalErrorCleanup();
	worker_release_replication_slots();
	jit_reset_after_error();
	MemoryContextSwitchTo(work_context);
	FlushErrorState();
	RESUME_INTERRUPTS();
	return error;
}

/*
 * Runs a piece of work, in memory that lasts until the next call.  If it fails,
 * logs the error, rolls back and returns false.
 */
bool
worker_try(void (*work)(void *), void *arg, ErrorData **error)
{
	volatile bool succeeded = false;

	MemoryContextSwitchTo(work_context);
	MemoryContextReset(work_context);
	PG_TRY();
	{
		work(arg);
		succeeded = true;
	}
	PG_CATCH();
	{
		*error = recover();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(TopMemoryContext);
	pgstat_report_stat(false);
	return succeeded;
}

void
worker_begin_transaction(void)
{
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	PushActiveSnapshot(GetTransactionSnapshot());
	MemoryContextSwitchTo(work_context);
}

void
worker_commit(void)
{
	PopActiveSnapshot();
	CommitTransactionCommand();
	MemoryContextSwitchTo(work_context);
}

void
worker_report_idle(void)
{
	if (MyWorker->activity != WORKER_IDLE)
		pgstat_report_activity(STATE_IDLE, NULL);
	workers_become_dispensable(WORKER_IDLE);
}

/*
 * Stops work in a database whose extension needs ALTER EXTENSION UPDATE.  The update
 * wakes the database again.  It cannot do so before we put it to sleep, because we hold a
 * lock on the extension that it must wait for.
 */
static void
sleep_until_updated(SharedDatabase *database)
{
	bool reported;

	SpinLockAcquire(&database->mutex);
	database->awake = false;
	reported = database->outdated_reported;
	database->outdated_reported = true;
	SpinLockRelease(&database->mutex);
	if (!reported)
		extension_report_unusable(LOG, EXTENSION_OUTDATED);
}

/*
 * DROP EXTENSION and the update script lock the extension before any of its
 * tables.  Doing the same keeps us from deadlocking with them, or losing the
 * tables halfway through a job.  Returns false while one of them runs, and
 * otherwise sets *state.
 */
bool
worker_pin_extension(ExtensionState *state)
{
	Oid extension;

	while (OidIsValid(extension = get_extension_oid("broker", true)))
	{
		LOCKTAG tag;

		SET_LOCKTAG_OBJECT(tag, MyDatabaseId, ExtensionRelationId, extension, 0);
		if (LockAcquire(&tag, AccessShareLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
			return false;
		AcceptInvalidationMessages();
		InvalidateCatalogSnapshot();
		if (extension == get_extension_oid("broker", true))
			break;
	}
	*state = OidIsValid(extension) ? tables_state() : EXTENSION_ABSENT;
	if (*state == EXTENSION_OUTDATED)
		sleep_until_updated(area_address(MyWorker->database));
	return true;
}

/*
 * Turns transaction_timeout off in this process, as autovacuum does.  It would terminate
 * the process, and the next one would start on the same work and be terminated too.
 */
void
worker_disable_transaction_timeout(void)
{
#if PG_VERSION_NUM >= 170000
	SetConfigOption("transaction_timeout", "0", PGC_SUSET, PGC_S_OVERRIDE);
#endif
}

/* Settings of the database must not change what the broker's own work does. */
void
worker_fix_settings(void)
{
	static const char *const settings[][2] = {
		{"search_path", "pg_catalog"},
		{"default_transaction_isolation", "read committed"},
		{"default_transaction_read_only", "off"},
		/* Nothing is meant to wait, except for the locks on our own tables. */
		{"lock_timeout", "5s"},
		/*
		 * We need not wait for flushes.  Work that a crash undoes is done again, and any
		 * commit that depended on it comes later in the WAL, and is undone too.
		 */
		{"synchronous_commit", "off"},
	};

	SetConfigOption("application_name", MyBgworkerEntry->bgw_type, PGC_SUSET,
					PGC_S_OVERRIDE);
	for (int i = 0; i < lengthof(settings); i++)
		SetConfigOption(settings[i][0], settings[i][1], PGC_SUSET, PGC_S_OVERRIDE);
}
