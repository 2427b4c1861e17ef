/*
 * receipts.h
 *	  The receives that this transaction has made.
 */
#ifndef BROKER_RECEIPTS_H
#define BROKER_RECEIPTS_H

#include "queue/poison.h"

extern void	  receipts_init(void);
extern void	  receipts_add(const Queue *queue, const Message *first,
						   const pg_uuid_t *handle, const Attempt *attempt, bool alone);
extern void	  receipts_note_error(const ErrorData *error, bool excused);
extern uint64 receipts_progress(void);

#endif
