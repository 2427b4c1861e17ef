/*
 * leases.h
 *	  What a worker can do with a job that it has leased.
 */
#ifndef BROKER_LEASES_H
#define BROKER_LEASES_H

#include "job/job.h"

typedef struct LeaseToken
{
	int32			queue;
	int64			id;
	ItemPointerData tid; /* where the row was when it was leased */
	pg_uuid_t		secret;
} LeaseToken;

typedef enum LeaseState
{
	LEASE_HELD,
	LEASE_CANCELLED,
	LEASE_LOST
} LeaseState;

/* The arguments of broker_nack(), which ends a lease whose job is not done. */
typedef struct Nack
{
	const char *error;		 /* or NULL */
	int64		retry_after; /* microseconds; negative for the queue's own delay */
	bool		counts;
	bool		gives_up;
} Nack;

/* tokens.c */
extern text		 *token_format(const Message *leased);
extern LeaseToken token_parse(text *string);

/* leases.c */
extern bool		  lease_rewrite(const Queue *queue, const Message *job, Message *changed);
extern LeaseState lease_extend(const LeaseToken *token, int64 length, Jsonb *progress);
extern bool		  lease_ack(const LeaseToken *token, Jsonb *result);
extern bool		  lease_nack(const LeaseToken *token, const Nack *nack);
extern bool		  lease_cut_short(const Queue *queue, Message *job);
extern bool		  lease_expire(const Queue *queue, Message *job);

#endif
