/*
 * statistics.c
 *	  Functions behind broker.queue_stats and broker.counters.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/timestamp.h"
#include "utils/tuplestore.h"

#include "api/args.h"
#include "operations/census.h"
#include "queue/status.h"
#include "shmem/wakeup.h"

/* The counters of each priority are named by a rule. */
static const struct
{
	const char *name;
	const char *description;
} counters[COUNTER_COUNT] = {
	[COUNTER_SENDS] = {"sends", "Calls that sent or enqueued, once for each dialog"},
	[COUNTER_RECEIVES] = {"receives", "Calls that received or leased"},
	[COUNTER_RECEIVED] = {"received_messages",
						  "Messages received or leased, by handlers too"},
	[COUNTER_ENQUEUED_TRANSPORT] =
		{"enqueued_transport_messages",
		 "Messages put in a queue that came from another database"},
	[COUNTER_TRANSMISSION_ENQUEUED] = {"enqueued_transmission_messages",
									   "Messages put in the transmission queue"},
	[COUNTER_TRANSMISSION_DEQUEUED] = {"dequeued_transmission_messages",
									   "Messages taken from the transmission queue"},
	[COUNTER_PUBLISHED] = {"publications", "Calls that published to a topic"},
	[COUNTER_SCHEDULED] = {"scheduled_jobs", "Jobs that schedules enqueued"},
	[COUNTER_ACKNOWLEDGED] = {"acknowledged_jobs", "Leased jobs that were done"},
	[COUNTER_LEASE_FAILURES] = {"lease_failures",
								"Leases that ran out, or ended in a counted failure"},
	[COUNTER_EXPIRED] = {"expired_jobs", "Jobs that expired"},
	[COUNTER_CANCELLED] = {"cancelled_jobs", "Jobs that were cancelled"},
	[COUNTER_DUPLICATES] = {"duplicate_jobs",
							"Enqueues that found a job with their unique key"},
	[COUNTER_ROLLBACKS] = {"rollbacks", "Receives that were undone"},
	[COUNTER_ROUTINES_INVOKED] = {"routines_invoked", "Runs of activation routines"},
	[COUNTER_ACTIVATION_ERRORS] = {"activation_errors", "Errors in activated readers"},
	[COUNTER_TASKS_STARTED] = {"tasks_started", "Readers started"},
	[COUNTER_TASKS_ABORTED] = {"tasks_aborted",
							   "Readers that were terminated or could not log in"},
	[COUNTER_TASK_LIMIT_REACHED] = {"task_limit_reached",
									"Readers started that brought a queue to max_readers"},
	[COUNTER_CONNECTIONS_OPENED] = {"connections_opened",
									"Connections made to other servers"},
	[COUNTER_CONNECTION_FAILURES] = {"connection_failures",
									 "Connections to other servers that failed or broke"},
	[COUNTER_TRANSPORT_BATCHES_SENT] = {"transport_batches_sent",
										"Batches sent to other databases"},
	[COUNTER_TRANSPORT_MESSAGES_SENT] = {"transport_messages_sent",
										 "Messages in the batches sent, repeats included"},
	[COUNTER_TRANSPORT_BYTES_SENT] = {"transport_bytes_sent",
									  "Bytes of the batches sent"},
	[COUNTER_TRANSPORT_BATCHES_RECEIVED] = {"transport_batches_received",
											"Batches that came from other databases"},
	[COUNTER_TRANSPORT_MESSAGES_RECEIVED] =
		{"transport_messages_received",
		 "Messages in the batches that came, repeats included"},
	[COUNTER_TRANSPORT_BYTES_RECEIVED] = {"transport_bytes_received",
										  "Bytes of the batches that came"},
	[COUNTER_FORWARDED_MESSAGES] = {"forwarded_messages", "Messages forwarded"},
	[COUNTER_FORWARDED_BYTES] = {"forwarded_bytes", "Bytes forwarded"},
	[COUNTER_FORWARDED_DISCARDED] = {"forwarded_discarded",
									 "Messages that could not be forwarded"},
	[COUNTER_CORRUPTED_MESSAGES] = {"corrupted_messages",
									"Arrivals that were refused as malformed"},
	[COUNTER_DROPPED_MESSAGES] =
		{"dropped_messages",
		 "Arrivals that were not accepted, and stay with their sender"},
};

static int64
read_total(pg_atomic_uint64 *total)
{
	return (int64) pg_atomic_read_u64(total);
}

static void
add_counter(ReturnSetInfo *result, const char *name, int64 value, const char *description)
{
	Row row;

	row_set_string(&row, 0, name);
	row_set(&row, 1, Int64GetDatum(value), true);
	row_set_string(&row, 2, description);
	tuplestore_putvalues(result->setResult, result->setDesc, row.values, row.nulls);
}

API_FUNCTION(broker_counters);
Datum
broker_counters(PG_FUNCTION_ARGS)
{
	ReturnSetInfo	 *result = (ReturnSetInfo *) fcinfo->resultinfo;
	pg_atomic_uint64 *totals = tables_database()->counters;
	int64			  transported = read_total(&totals[COUNTER_ENQUEUED_TRANSPORT]);
	int64			  enqueued = 0;

	InitMaterializedSRF(fcinfo, 0);
	for (int counter = 0; counter < COUNTER_COUNT; counter++)
	{
		int	  priority = counter - COUNTER_ENQUEUED_P1 + PRIORITY_LOWEST;
		int64 value = read_total(&totals[counter]);

		if (priority < PRIORITY_LOWEST || priority > PRIORITY_HIGHEST)
		{
			add_counter(result, counters[counter].name, value,
						counters[counter].description);
			continue;
		}
		enqueued += value;
		add_counter(result, psprintf("enqueued_p%d_messages", priority), value,
					psprintf("Messages of priority %d put in a queue", priority));
	}
	add_counter(result, "enqueued_messages", enqueued, "Messages put in a queue");
	add_counter(result, "enqueued_local_messages", Max(enqueued - transported, 0),
				"Messages put in a queue that came from this database");
	return (Datum) 0;
}

static void
add_queue(ReturnSetInfo *result, const QueueCensus *counts)
{
	const Queue *queue = counts->queue;
	SharedQueue *shared = queue->shared;
	Row			 row;
	int			 n = 0;

	row_set(&row, n++, Int32GetDatum(queue->base.id), true);
	row_set(&row, n++, ObjectIdGetDatum(queue->relation), OidIsValid(queue->relation));
	row_set_string(&row, n++, queue_label(queue));
	row_set(&row, n++, BoolGetDatum(queue_is_on(queue)), true);
	row_set(&row, n++, Int64GetDatum(counts->ready), true);
	row_set(&row, n++, TimestampTzGetDatum(counts->oldest), counts->oldest != NEVER);
	row_set(&row, n++, Int64GetDatum(counts->delayed), true);
	row_set(&row, n++, Int64GetDatum(counts->parked), true);
	row_set(&row, n++, Int64GetDatum(counts->behind), true);
	row_set(&row, n++, BoolGetDatum(queue->paused), true);
	row_set(&row, n++, Int64GetDatum(counts->leased), true);
	for (int total = 0; total < TOTAL_COUNT; total++)
		row_set(&row, n++, Int64GetDatum(read_total(&shared->totals[total])), true);

	LWLockAcquire(&shared->lock, LW_SHARED);
	row_set(&row, n++, Int32GetDatum(shared->readers), true);
	row_set(&row, n++, Int32GetDatum(wakeup_count_waiting(shared)), true);
	LWLockRelease(&shared->lock);
	tuplestore_putvalues(result->setResult, result->setDesc, row.values, row.nulls);
}

API_FUNCTION(broker_queue_stats);
Datum
broker_queue_stats(PG_FUNCTION_ARGS)
{
	ListCell *cell;

	definitions_begin();
	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, census_of_queues())
		add_queue((ReturnSetInfo *) fcinfo->resultinfo, lfirst(cell));
	return (Datum) 0;
}
