/*
 * transport.c
 *	  Sets the transport up when the library is loaded.
 */
#include "postgres.h"

#include "utils/guc.h"

#include "transport/servers.h"
#include "transport/transport.h"

bool broker_trace;

void
transport_init(void)
{
	DefineCustomBoolVariable("broker.trace",
							 "Logs routing decisions, acknowledgements and dropped messages.",
							 NULL, &broker_trace, false, PGC_SUSET, 0, NULL, NULL, NULL);
	servers_init();
	neighbours_init();
}
