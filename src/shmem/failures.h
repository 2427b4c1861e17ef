/*
 * failures.h
 *	  How often the receive of a message has been undone.
 */
#ifndef BROKER_FAILURES_H
#define BROKER_FAILURES_H

#include "shmem/registry.h"

/*
 * Identifies a message at its present place in a ready lane.  Moving the message changes
 * its key.
 */
typedef struct FailureKey
{
	Oid	  database;
	Oid	  installation;
	int64 place;
	int64 queuing_order;
} FailureKey;

typedef struct Failure
{
	FailureKey	  key; /* database is invalid if the entry is free */
	int32		  queue;
	uint32		  generation; /* the queue's; turning it on restarts the count */
	int16		  lane;
	bool		  alone;	 /* it was the only message of the failed receive */
	bool		  unsettled; /* the housekeeper has something to make durable */
	int32		  count;
	int32		  crashes; /* how many were crashes, if the last was one; otherwise 0 */
	TransactionId xid;	   /* the last receive that is accounted for */
	TimestampTz	  time;
	char		  error[ERROR_TEXT_BYTES];
} Failure;

extern void		   failures_attach(void);
extern bool		   failure_may_exist(const FailureKey *key);
extern bool		   failure_read(const FailureKey *key, Failure *copy);
extern void		   failure_write(const Failure *failure);
extern void		   failure_forget(const FailureKey *key);
extern const char *failure_text(const Failure *failure);
extern List		  *failures_unsettled(Oid database, Oid installation);
extern void		   failure_excuse(TransactionId xid);
extern void		   failure_withdraw_excuse(TransactionId xid);
extern bool		   failure_is_excused(TransactionId xid);

#endif
