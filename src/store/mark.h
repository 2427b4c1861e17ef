/*
 * mark.h
 *	  How far one direction of a dialog has got.
 */
#ifndef BROKER_MARK_H
#define BROKER_MARK_H

#include "datatype/timestamp.h"

/*
 * The count is of messages.  The time at which the last one was sent tells it
 * from another that got the same number after a restore.
 */
typedef struct Mark
{
	int64		count;
	TimestampTz stamp;
} Mark;

#endif
