/*
 * times.h
 *	  Times and durations, which are in microseconds.
 */
#ifndef BROKER_TIMES_H
#define BROKER_TIMES_H

#include "datatype/timestamp.h"

/* A time later than any other. */
#define NEVER DT_NOEND

#define MILLISECONDS(n) (INT64CONST(1000) * (n))

#endif
