/*
 * counters.h
 *	  Numbers from the private sequences.
 */
#ifndef BROKER_COUNTERS_H
#define BROKER_COUNTERS_H

#include "store/tables.h"

extern int64 counter_draw(SequenceId sequence, int count);

#endif
