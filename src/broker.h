/*
 * broker.h
 *	  Limits and error codes that every layer shares.
 */
#ifndef BROKER_H
#define BROKER_H

#include "datatype/timestamp.h"

#define BROKER_MAX_BODY_BYTES ((Size) 256 * 1024 * 1024)
#define BROKER_MAX_NAME_CHARS 256
#define BROKER_MAX_KEY_CHARS 256
#define BROKER_MAX_DESCRIPTION_CHARS 3000
#define BROKER_MAX_READERS 32767

#define PRIORITY_LOWEST 1
#define PRIORITY_DEFAULT 5
#define PRIORITY_HIGHEST 10

#define ERRCODE_BROKER_NO_CONVERSATION MAKE_SQLSTATE('S', 'B', '0', '0', '1')
#define ERRCODE_BROKER_WRONG_STATE MAKE_SQLSTATE('S', 'B', '0', '0', '2')
#define ERRCODE_BROKER_CONTRACT_VIOLATION MAKE_SQLSTATE('S', 'B', '0', '0', '3')
#define ERRCODE_BROKER_QUEUE_OFF MAKE_SQLSTATE('S', 'B', '0', '0', '4')
#define ERRCODE_BROKER_INVALID_BODY MAKE_SQLSTATE('S', 'B', '0', '0', '5')

/* The detail that gives SQL Server's number for the same condition. */
#define errdetail_number(number) errdetail("SQL Server error %d.", (number))

/* A time later than any other. */
#define NEVER DT_NOEND

#define MILLISECONDS(n) (INT64CONST(1000) * (n))

/*
 * How far one direction of a dialog has got.  The time at which the last message
 * was sent tells it from another that got the same number after a restore.
 */
typedef struct Mark
{
	int64		count;
	TimestampTz stamp;
} Mark;

#endif
