/*
 * rates.h
 *	  How many messages a queue has lately handed out.
 */
#ifndef BROKER_RATES_H
#define BROKER_RATES_H

#include "shmem/registry.h"

extern TimestampTz rate_admit(SharedQueue *queue, int32 limit, int64 period, bool take);
extern void		   rate_refund(SharedQueue *queue);

#endif
