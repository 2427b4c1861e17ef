/*
 * crashes.h
 *	  Counts the failure of a message whose reader has crashed the server.
 */
#ifndef BROKER_CRASHES_H
#define BROKER_CRASHES_H

#include "queue/receive.h"

extern void crash_note_write(const Receiver *receiver);
extern void crash_note_clear(void);
extern void crash_note_remove(void);
extern void crash_notes_read(SharedDatabase *database);

#endif
