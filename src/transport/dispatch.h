/*
 * dispatch.h
 *	  One turn of the transmitter at the database's held messages.
 */
#ifndef BROKER_DISPATCH_H
#define BROKER_DISPATCH_H

#include "transport/streams.h"

extern void		   dispatch_reset(void);
extern void		   dispatch_turn(const TransmitRequests *requests);
extern TimestampTz dispatch_next_turn(void);
extern TimestampTz dispatch_next_review(void);
extern void		   dispatch_recover(const char *error);

#endif
