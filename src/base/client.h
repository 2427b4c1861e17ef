/*
 * client.h
 *	  Notices that a client has gone while its statement was waiting.
 */
#ifndef BROKER_CLIENT_H
#define BROKER_CLIENT_H

#include "miscadmin.h"
#include "storage/latch.h"
#include "tcop/tcopprot.h"

#include "base/compat.h"

/*
 * Call this after any wait that a receive may follow.  The server would otherwise
 * find out only when it sent the rows, by which time they may have been committed.
 */
static inline void
leave_if_client_is_gone(void)
{
	if (whereToSendOutput == DestRemote && WaitEventSetCanReportClosed() &&
		!pq_check_connection())
		ClientConnectionLost = InterruptPending = true;
	CHECK_FOR_INTERRUPTS();
}

#endif
