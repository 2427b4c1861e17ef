/*
 * health_queues.c
 *	  Faults of one queue.
 *
 * A backlog is reported only if no other finding explains it.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "activation/activation.h"
#include "operations/health.h"
#include "store/finding.h"

char *
queue_literal(const Queue *queue)
{
	return quote_literal_cstr(queue_label(queue));
}

HealthSubject
queue_subject(const Queue *queue)
{
	return (HealthSubject){SUBJECT_QUEUE, queue_label(queue)};
}

char *
remedy_alter_queue(const Health *health, const char *comment, const Queue *queue,
				   const char *options)
{
	return health_call(health, comment, "broker_alter_queue",
					   psprintf("%s, %s", queue_literal(queue), options));
}

/* The message that stopped a queue may since have been purged, cancelled or cleaned up. */
static bool
is_on_queue(const Queue *queue, int64 queuing_order)
{
	Message message;

	return message_find(queue, queuing_order, GetActiveSnapshot(), &message) &&
		   message.lane < LANE_RECEIVED;
}

/* For a queue that is off or has lost its view. */
char *
remedy_for_closed_queue(const Health *health, const Queue *queue)
{
	int64 culprit;

	if (!OidIsValid(queue->relation))
	{
		char *call =
			health_call(health, "Grant privileges on it again in the same transaction.",
						"broker_create_queue", queue_literal(queue));

		return OidIsValid(get_namespace_oid(queue->schema, true)) ?
				   call :
				   psprintf("CREATE SCHEMA %s;\n%s", quote_identifier(queue->schema),
							call);
	}

	(void) queue_disabled_reason(queue, &culprit);
	if (culprit == 0 || !may_watch_queue(queue) || !is_on_queue(queue, culprit))
		return remedy_alter_queue(health, NULL, queue, "status => true");
	return health_call(health,
					   "Correct the cause first, or drop the message with broker_discard().\n"
					   "-- Its arguments error and description tell the sender of a dialog.",
					   "broker_retry",
					   psprintf("%s, %lld", queue_literal(queue), (long long) culprit));
}

/* Returns false if the queue is open. */
static bool
check_closed(Health *health, const QueueCensus *counts)
{
	const Queue *queue = counts->queue;
	int64		 culprit;
	const char	*reason = visible_disabled_reason(queue, &culprit);
	const char	*code = "queue_disabled";
	const char	*problem = "The queue has been switched off.";

	if (!OidIsValid(queue->relation))
	{
		code = "queue_view_missing";
		problem =
			"The queue's view is missing: it was dropped, or left out of a restore.";
	}
	else if (queue_is_on(queue))
		return false;
	else if (culprit != 0 && reason != NULL)
	{
		code = "poison_message";
		problem = psprintf("The queue is off, because the %s.%s", reason,
						   is_on_queue(queue, culprit) ?
							   "" :
							   "  That message is no longer on the queue.");
	}
	health_report(health, SEVERITY_ERROR, code, queue_subject(queue),
				  psprintf("%s  It has %lld message%s waiting.", problem,
						   COUNTED(counts->ready)),
				  remedy_for_closed_queue(health, queue));
	return true;
}

/* A pause is somebody's decision, and a fault only once messages are overdue. */
static bool
check_paused(Health *health, const QueueCensus *counts)
{
	if (counts->queue->paused)
		health_report(health,
					  counts->oldest_work > health->census.overdue ? SEVERITY_INFO :
																	 SEVERITY_WARNING,
					  "queue_paused", queue_subject(counts->queue),
					  psprintf("The queue is paused.  It has %lld message%s waiting.",
							   COUNTED(counts->ready)),
					  health_call(health, NULL, "broker_resume",
								  queue_literal(counts->queue)));
	return counts->queue->paused;
}

static void
check_dead_letters(Health *health, const QueueCensus *counts)
{
	const Queue *queue = counts->queue;
	const char	*error = "unknown";
	Message		 newest;
	RowScan		 scan;

	if (counts->parked == 0)
		return;
	lane_scan_begin(&scan, queue->base.id, LANE_PARKED, GetActiveSnapshot());
	if (scan_next(&scan, BackwardScanDirection))
	{
		message_decode(&scan, &newest);
		if (newest.last_error != NULL)
			error = visible_error(queue, text_to_cstring(newest.last_error));
	}
	scan_end(&scan);

	health_report(health, SEVERITY_WARNING, "dead_letters", queue_subject(queue),
				  psprintf("The queue has %lld dead letter%s, with %lld message%s waiting "
						   "behind.  The newest failed with: %s",
						   COUNTED(counts->parked), COUNTED(counts->behind), error),
				  health_call(health,
							  "Correct the cause first.  broker.dead_letters lists them, and "
							  "broker_discard() drops one.",
							  "broker_retry", queue_literal(queue)));
}

static void
report_blocker(Health *health, const QueueCensus *counts, const Message *first)
{
	const Queue *queue = counts->queue;
	bool		 is_leased = first->lane == LANE_LEASED;
	long long	 id = first->queuing_order;
	const char	*remedy =
		"-- Correct the cause.  The message is then retried when its wait is over.";
	const char *error = "";

	if (is_leased)
		remedy =
			health_call(health,
						"Only if its worker has died, since it would otherwise run twice:",
						"broker_end_lease",
						psprintf("%s, %lld", queue_literal(queue), id));
	else if (message_is_job(first))
		remedy =
			health_call(health,
						"Correct the cause first.  To end the wait:", "broker_reschedule",
						psprintf("%s, now(), %lld", queue_literal(queue), id));
	if (first->last_error != NULL)
		error = psprintf("  It last failed with: %s",
						 visible_error(queue, text_to_cstring(first->last_error)));
	health_report(
		health, SEVERITY_WARNING, "blocked", queue_subject(queue),
		psprintf("A message has waited for %s behind message %lld of the same %s, which is %s for another %s.%s",
				 health_duration(health->census.now - counts->oldest_blocked), id,
				 message_is_job(first) ? "key" : "dialog",
				 is_leased ? "leased" : "not to be retried",
				 health_duration(Max(first->place - health->census.now, 0)), error),
		remedy);
}

static void
check_blocked(Health *health, const QueueCensus *counts)
{
	Message first;

	if (counts->oldest_blocked <= health->census.overdue &&
		message_find(counts->queue, counts->blocker, GetActiveSnapshot(), &first))
		report_blocker(health, counts, &first);
}

static char *
remedy_for_backlog(const Health *health, const QueueCensus *counts)
{
	const Queue *queue = counts->queue;
	int			 readers = queue->shared->readers;

	if (queue->rate_limit > 0)
		return remedy_alter_queue(health,
								  "If its consumers keep up, the rate_limit is too low:",
								  queue, "rate_limit => :rate_limit");
	if (queue->max_leases > 0 && counts->leased >= queue->max_leases)
		return remedy_alter_queue(health, "As many jobs are leased as max_leases allows.",
								  queue, "max_leases => :max_leases");
	if (!queue->activation)
		return remedy_alter_queue(
			health,
			"An open transaction may hold these messages; look in pg_stat_activity.\n"
			"-- Otherwise start the program that reads this queue, or more of them, or:",
			queue, "activation_procedure => :'routine'");
	if (readers >= queue->max_readers && readers < BROKER_MAX_READERS)
		return remedy_alter_queue(
			health,
			"Every reader is busy.  Unless pg_blocking_pids() shows that they wait for a lock:",
			queue, psprintf("max_readers => %d", Min(2 * readers, BROKER_MAX_READERS)));
	return psprintf("-- A group has one reader at a time.  These sessions use the queue:\n"
					"SELECT pid, xact_start, state, wait_event, query FROM pg_stat_activity "
					"WHERE datname = current_database() AND pid IN "
					"(SELECT pid FROM pg_locks WHERE relation = %s::regclass);",
					queue_literal(queue));
}

static void
check_backlog(Health *health, const QueueCensus *counts)
{
	const Queue *queue = counts->queue;
	TimestampTz	 oldest = counts->oldest_work;

	if (oldest > health->census.overdue)
		return;
	health_report(health, SEVERITY_WARNING, "backlog", queue_subject(queue),
				  psprintf("The queue has %lld message%s waiting, the oldest for %s.",
						   COUNTED(counts->work),
						   health_duration(health->census.now - oldest)),
				  remedy_for_backlog(health, counts));
}

void
check_queue(Health *health, const QueueCensus *counts)
{
	bool explained = check_closed(health, counts);

	explained |= check_paused(health, counts);
	explained |= check_activation(health, counts);
	if (!explained)
		check_backlog(health, counts);
	check_dead_letters(health, counts);
	check_blocked(health, counts);
	check_distribution(health, counts);
}
