/*
 * high_water.h
 *	  The highest number that each private sequence has given out.
 */
#ifndef BROKER_HIGH_WATER_H
#define BROKER_HIGH_WATER_H

#include "store/tables.h"

extern int64 high_water_read(SequenceId sequence);
extern void	 high_water_write(SequenceId sequence, int64 mark);
extern int64 high_water_measure(SequenceId sequence, int64 highest);

#endif
