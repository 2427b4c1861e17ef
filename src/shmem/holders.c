/*
 * holders.c
 *	  Tells cheaply whether a transaction still holds what it held.
 *
 * A "holder" is a transaction that keeps some of a queue's messages from other readers,
 * by a lock or an uncommitted change.  Every receive checks each holder of its queue.
 * TransactionIdIsInProgress() would take a lock and search all processes each time.  So a
 * holder is recorded with its process number, and the check reads just two words: that
 * process's transaction id, and its count of rollbacks to a savepoint.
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

/*
 * Describes a transaction or subtransaction that was running a moment ago.  The result's
 * xid is invalid if it has ended, or if the argument is invalid.
 */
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

	/*
	 * If the subtransaction ended before the count was read, the count may already
	 * include its rollback.
	 */
	if (xid != holder.xid && !TransactionIdIsInProgress(xid))
		holder.xid = InvalidTransactionId;
	return holder;
}

/*
 * This may return false while the transaction still holds its locks, as when it has just
 * been prepared.
 */
bool
holder_still_holds(const Holder *holder)
{
	/*
	 * A holder is remembered until its queue is next read.  By then its id may be so old
	 * that it seems to lie in the future, which the server takes for a running one.
	 */
	if (unlikely(holder->process < 0))
		return TransactionIdPrecedes(holder->xid, ReadNextTransactionId()) &&
			   TransactionIdIsInProgress(holder->xid);
	return xid_of_process(holder->process) == holder->xid &&
		   pg_atomic_read_u32(&undo_counts[holder->process]) == holder->undos;
}

/* A subtransaction that had locked or removed something has rolled back.  This cannot fail. */
void
holders_count_undo(void)
{
	pg_atomic_fetch_add_u32(&undo_counts[MyProcNumber], 1);
}
