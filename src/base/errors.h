/*
 * errors.h
 *	  The broker's own SQLSTATEs.
 */
#ifndef BROKER_ERRORS_H
#define BROKER_ERRORS_H

#define ERRCODE_BROKER_NO_CONVERSATION MAKE_SQLSTATE('S', 'B', '0', '0', '1')
#define ERRCODE_BROKER_WRONG_STATE MAKE_SQLSTATE('S', 'B', '0', '0', '2')
#define ERRCODE_BROKER_CONTRACT_VIOLATION MAKE_SQLSTATE('S', 'B', '0', '0', '3')
#define ERRCODE_BROKER_QUEUE_OFF MAKE_SQLSTATE('S', 'B', '0', '0', '4')
#define ERRCODE_BROKER_INVALID_BODY MAKE_SQLSTATE('S', 'B', '0', '0', '5')

/* The detail that gives SQL Server's number for the same condition. */
#define errdetail_number(number) errdetail("SQL Server error %d.", (number))

#endif
