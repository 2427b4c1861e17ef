/*
 * broker.c
 *	  Loads the library.
 *
 * docs/architecture.md describes the parts and why they are correct.
 */
#include "postgres.h"

#include "fmgr.h"
#include "postmaster/postmaster.h"

#include "activation/activation.h"
#include "compat.h"
#include "events/events.h"
#include "shmem/outcome.h"
#include "transport/servers.h"
#include "transport/transport.h"

PG_MODULE_MAGIC;

extern PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	/* Callbacks run last first, and the others may still use a queue's entry. */
	registry_init();

	DefineCustomIntVariable("broker.max_reader_workers",
							"Most activated readers that may run in the whole server.",
							"-1 allows all the worker slots that the broker can spare.",
							&broker_max_reader_workers, -1, -1, MAX_BACKENDS, PGC_SIGHUP,
							0, NULL, NULL, NULL);
	DefineCustomIntVariable("broker.handler_batch_size",
							"Most messages that a batch handler is given at once.", NULL,
							&broker_handler_batch_size, 100, 1, 100000, PGC_USERSET, 0,
							NULL, NULL, NULL);
	events_init();
	DefineCustomBoolVariable("broker.trace",
							 "Logs routing decisions, acknowledgements and dropped messages.",
							 NULL, &broker_trace, false, PGC_SUSET, 0, NULL, NULL, NULL);
	DefineCustomIntVariable(
		"broker.replay_window",
		"How long a dialog with another database is remembered after it has ended.",
		"The clocks of two servers may differ by up to half of this.",
		&broker_replay_window, 1800, 2, INT_MAX, PGC_SIGHUP, GUC_UNIT_S, NULL, NULL,
		NULL);
	MarkGUCPrefixReserved("broker");

	tables_init();
	definitions_init();
	servers_init();
	neighbours_init();
	statistics_init();

	/* In this order, a failure is counted before anybody is woken to retry. */
	outcome_init();
	poison_init();

	if (process_shared_preload_libraries_in_progress)
		workers_preload_launcher();
}
