/*
 * windows.h
 *	  Remembers a unique key for a while after its job was enqueued.
 */
#ifndef BROKER_WINDOWS_H
#define BROKER_WINDOWS_H

#include "store/messages.h"

extern int64 window_find(const Queue *queue, text *key, int64 length);
extern void	 window_open(const Queue *queue, text *key, int64 job, int64 length);
extern void	 windows_trim(const Queue *queue, int limit, TimestampTz *next);
extern void	 windows_remove(const Queue *queue);

#endif
