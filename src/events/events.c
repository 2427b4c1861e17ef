/*
 * events.c
 *	  Hooks event notifications into the layers below.
 */
#include "postgres.h"

#include "activation/activation.h"
#include "base/compat.h"
#include "events/events.h"
#include "events/server.h"
#include "queue/settle.h"

static TimestampTz
housekeep(void)
{
	TimestampTz next = server_housekeep();
	TimestampTz for_queues = queues_call_for_workers();
	TimestampTz for_backlogs = backlogs_send();

	return Min(next, Min(for_queues, for_backlogs));
}

void
events_init(void)
{
	DefineCustomIntVariable(
		"broker.queue_activation_timeout",
		"Time after which a QUEUE_ACTIVATION event that brought no receive is repeated.",
		NULL, &broker_queue_activation_timeout, 60000, 100, INT_MAX, PGC_SIGHUP,
		GUC_UNIT_MS, NULL, NULL, NULL);

	commands_init();
	logged_errors_init();
	definition_hook = definition_report;
	queue_stopped_hook = queue_report_disabled;
	event_hooks.housekeep = housekeep;
	event_hooks.review = queues_review;
	event_hooks.sweep = event_dialogs_sweep;
	if (process_shared_preload_libraries_in_progress)
	{
		shared_events_init();
		spool_init();
		traces_init();
		event_hooks.uninstalled = server_forget;
		event_hooks.launcher_round = subscribers_dispatch;
	}
}
