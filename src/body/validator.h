/*
 * validator.h
 *	  The process that does this backend's work with XML schemas.  Private to this
 *	  directory.
 */
#ifndef BROKER_BODY_VALIDATOR_H
#define BROKER_BODY_VALIDATOR_H

#include "body/problem.h"
#include "body/validator/protocol.h"

extern uint64		  validator_start(void);
extern ValidatorReply validator_ask(void (*send_task)(void *arg), void *arg);
extern void			  validator_send(ValidatorRequest request, const char *data);
extern void			  validator_forget(uint64 validator, uint64 schema);
extern XmlProblem	  validator_problem(const ValidatorReply *reply);

#endif /* BROKER_BODY_VALIDATOR_H */
