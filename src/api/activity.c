/*
 * activity.c
 *	  Functions behind the views of activation, which cover the whole server.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"
#include "utils/tuplestore.h"

#include "activation/activation.h"
#include "api/args.h"
#include "base/compat.h"
#include "shmem/wakeup.h"
#include "store/notifications.h"
#include "transport/transport.h"

/* Copies of the readers that are inside their routine. */
static List *
running_readers(void)
{
	Workers *workers = workers_shared();
	List	*readers = NIL;

	LWLockAcquire(&workers->lock, LW_SHARED);
	for (int i = 0; i < max_worker_processes; i++)
	{
		const Worker *worker = &workers->all[i];

		if (worker->in_use && DsaPointerIsValid(worker->queue) &&
			worker->activity >= WORKER_BUSY)
			readers =
				lappend(readers, memcpy(palloc(sizeof(Worker)), worker, sizeof(Worker)));
	}
	LWLockRelease(&workers->lock);
	return readers;
}

API_FUNCTION(broker_activated_tasks);
Datum
broker_activated_tasks(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	ListCell	  *cell;

	tables_require();
	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, running_readers())
	{
		Worker *worker = lfirst(cell);
		Row		row = {
				.values = {Int32GetDatum(worker->pid), ObjectIdGetDatum(worker->database_oid),
						   ObjectIdGetDatum(
							   ((SharedQueue *) area_address(worker->queue))->relation),
						   CStringGetTextDatum(text_from_anywhere(worker->routine)),
						   ObjectIdGetDatum(worker->role)}};

		tuplestore_putvalues(result->setResult, result->setDesc, row.values, row.nulls);
	}
	return (Datum) 0;
}

static const char *
monitor_state(const SharedQueue *queue, List *readers)
{
	bool	  notified = queue->wanted_since != 0 || queue->failing;
	ListCell *cell;

	if (queue->outside.look_promised && queue->outside.notified != 0 &&
		!queue->outside.drained)
		return queue->outside.received ? "RECEIVES_OCCURRING" : "NOTIFIED";
	foreach(cell, readers)
	{
		const Worker *worker = lfirst(cell);

		if (worker->queue == queue->self && worker->has_received)
			return "RECEIVES_OCCURRING";
		notified |= worker->queue == queue->self;
	}
	return notified ? "NOTIFIED" : "INACTIVE";
}

static const char *
wait_reason(const SharedQueue *queue)
{
	if (queue->failing)
		return "the activation routine failed or did not receive; see broker.errors";
	if (workers_lack_slot_for(queue))
		return "no background worker slot is free; see max_worker_processes and "
			   "broker.max_reader_workers";
	if (!workers_shared()->launcher_requested && tables_database()->awake)
		return "the launcher is not running; see max_worker_processes";
	return NULL;
}

static void
add_monitor(ReturnSetInfo *result, Oid database, Oid relation, SharedQueue *shared,
			List *readers)
{
	Row row = {.values = {ObjectIdGetDatum(database), ObjectIdGetDatum(relation)}};

	LWLockAcquire(&shared->lock, LW_SHARED);
	row_set_string(&row, 2, monitor_state(shared, readers));
	row_set(&row, 3, TimestampTzGetDatum(shared->last_empty), shared->last_empty != 0);
	row_set(&row, 4, TimestampTzGetDatum(shared->last_activated),
			shared->last_activated != 0);
	row_set(&row, 5, Int32GetDatum(wakeup_count_waiting(shared)), true);
	row_set_string(&row, 6, wait_reason(shared));
	LWLockRelease(&shared->lock);
	tuplestore_putvalues(result->setResult, result->setDesc, row.values, row.nulls);
}

API_FUNCTION(broker_queue_monitors);
Datum
broker_queue_monitors(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	List		  *readers = running_readers();
	ListCell	  *cell;

	definitions_begin();
	InitMaterializedSRF(fcinfo, 0);

	/* Shared memory lags behind the definitions, so read our own database's. */
	foreach(cell, definitions_all(KIND_QUEUE))
	{
		const Queue *queue = lfirst(cell);

		if (queue->activation || notification_calls_workers(queue->base.id))
			add_monitor(result, MyDatabaseId, queue->relation, queue->shared, readers);
	}
	foreach(cell, registry_databases())
	{
		SharedDatabase *database = lfirst(cell);
		ListCell	   *inner;

		if (database->oid == MyDatabaseId ||
			!SearchSysCacheExists1(DATABASEOID, ObjectIdGetDatum(database->oid)))
			continue;
		foreach(inner, registry_queues(database))
		{
			SharedQueue *shared = lfirst(inner);

			if (shared->monitored || queue_has_outside_workers(shared))
				add_monitor(result, database->oid, shared->relation, shared, readers);
		}
	}
	return (Datum) 0;
}
