/*
 * attempt.h
 *	  Work that may fail without its transaction failing.
 */
#ifndef BROKER_ATTEMPT_H
#define BROKER_ATTEMPT_H

extern ErrorData *attempt_in_subtransaction(void (*work)(void *), void *arg);
extern bool		  error_is_passing(const ErrorData *error);
extern ErrorData *error_in_progress(void);

#endif
