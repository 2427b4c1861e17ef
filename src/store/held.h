/*
 * held.h
 *	  Messages that have been sent but not delivered.
 */
#ifndef BROKER_HELD_H
#define BROKER_HELD_H

#include "store/endpoints.h"

typedef struct HeldMessage
{
	int64  sequence;
	int32  type;
	bytea *body; /* NULL if empty; may be toasted */
} HeldMessage;

extern void	 held_add(Endpoint *sender, int64 sequence, int32 type, bytea **bodies,
					  int count);
extern void	 held_scan_begin(RowScan *scan, const Endpoint *sender);
extern bool	 held_scan_next(RowScan *scan, HeldMessage *message);
extern void	 held_delete_current(RowScan *scan);
extern int64 held_discard(Endpoint *sender);

#endif
