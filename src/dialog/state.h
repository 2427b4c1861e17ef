/*
 * state.h
 *	  The endpoint state machine.
 */
#ifndef BROKER_STATE_H
#define BROKER_STATE_H

#include "store/endpoints.h"

typedef enum EndpointState
{
	STATE_STARTED_OUTBOUND,
	STATE_CONVERSING,
	STATE_DISCONNECTED_INBOUND,
	STATE_ERROR,
	STATE_DISCONNECTED_OUTBOUND,
	STATE_CLOSED
} EndpointState;

typedef enum DialogAction
{
	ACTION_SEND,
	ACTION_END,
	ACTION_SET_TIMER,
	ACTION_MOVE
} DialogAction;

extern bool			 endpoint_has_error(const Endpoint *self, const Endpoint *peer);
extern bool			 endpoint_has_expired(const Endpoint *self);
extern EndpointState endpoint_state(const Endpoint *self, const Endpoint *peer);
extern const char	*state_code(EndpointState state);
extern const char	*state_name(EndpointState state);
extern void state_check(const Endpoint *self, EndpointState state, DialogAction action);

#endif
