/*
 * holders.c
 *	  Tells cheaply whether a transaction still holds what it held.
 *
 * Every receive asks this about every transaction that holds up some of its queue's
 * messages.  Asking the server would take a lock and a search each time, so a holder is
 * known by its process, and the answer is two loads.
 */
#include "postgres.h"

#include "access/subtrans.h"
#include "access/xact.h"

#include "base/compat.h"
#include "shmem/area.h"
#include "shmem/holders.h"

/* For each process, how often it has rolled back to a savepoint and so freed something. */
static pg_atomic_uint32 *undo_counts;

static void
initialize(void *address)
{
	for (int i = 0; i < MaxBackends; i++)
		pg_atomic_init_u32((pg_atomic_uint32 *) address + i, 0);
}

void
holders_attach(void)
{
	if (undo_counts == NULL)
		undo_counts =
			area_part(AREA_HOLDERS, MaxBackends * sizeof(pg_atomic_uint32), initialize);
}

static inline TransactionId
xid_of_process(int process)
{
	return *(volatile TransactionId *) &ProcGlobal->allProcs[process].xid;
}

/* For a transaction or subtransaction that was running a moment ago, or an invalid xid. */
Holder
holder_of(TransactionId xid)
{
	Holder holder = {.process = -1};

	if (TransactionIdIsCurrentTransactionId(xid))
		return (Holder){GetTopTransactionId(), MyProcNumber,
						pg_atomic_read_u32(&undo_counts[MyProcNumber])};
	if (!TransactionIdIsValid(xid) || !TransactionIdIsInProgress(xid))
		return holder;

	holder.xid = SubTransGetTopmostTransaction(xid);
	for (int i = 0; holder.process < 0 && i < MaxBackends; i++)
		holder.process = xid_of_process(i) == holder.xid ? i : -1;
	if (holder.process >= 0)
		holder.undos = pg_atomic_read_u32(&undo_counts[holder.process]);

	/* The count is good only if the subtransaction outlived its reading. */
	if (xid != holder.xid && !TransactionIdIsInProgress(xid))
		holder.xid = InvalidTransactionId;
	return holder;
}

/* It may say no too soon, as for a transaction that has just been prepared. */
bool
holder_still_holds(const Holder *holder)
{
	if (unlikely(holder->process < 0))
		return TransactionIdIsInProgress(holder->xid);
	return xid_of_process(holder->process) == holder->xid &&
		   pg_atomic_read_u32(&undo_counts[holder->process]) == holder->undos;
}

/* A subtransaction that had locked or removed something has rolled back.  This cannot fail. */
void
holders_count_undo(void)
{
	pg_atomic_fetch_add_u32(&undo_counts[MyProcNumber], 1);
}
