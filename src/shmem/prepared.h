/*
 * prepared.h
 *	  Signals that wait for the end of a prepared transaction.
 */
#ifndef BROKER_PREPARED_H
#define BROKER_PREPARED_H

#include "shmem/registry.h"

/* Until the transaction has been prepared, its own process may fill this in. */
typedef struct Prepared
{
	dsa_pointer	  self;
	dsa_pointer	  next; /* guarded by the workers' lock */
	TransactionId xid;
	bool		  review;	/* it may have done more than is listed here */
	bool		  transmit; /* it has messages for another database */
	int			  nqueues;
	dsa_pointer	  queues[FLEXIBLE_ARRAY_MEMBER];
} Prepared;

extern Prepared *prepared_watch(SharedDatabase *database, TransactionId xid, int nqueues);
extern bool		 prepared_signal_ended(SharedDatabase *database);

#endif
