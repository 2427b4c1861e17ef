/*
 * state.c
 *	  The endpoint state machine.
 *
 * No state is stored.  Each side writes only its own row, so that neither waits
 * for the other, and the state follows from both rows and the time.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "base/errors.h"
#include "dialog/state.h"

#define ALLOW(state) (1 << STATE_##state)

static const struct
{
	const char *code;
	const char *name;
	const char *advice;
} states[] = {
	[STATE_STARTED_OUTBOUND] = {"SO", "STARTED_OUTBOUND"},
	[STATE_CONVERSING] = {"CO", "CONVERSING"},
	[STATE_DISCONNECTED_INBOUND] =
		{"DI", "DISCONNECTED_INBOUND",
		 "The far side has ended the dialog.  End this side, and begin a new dialog."},
	[STATE_ERROR] = {"ER", "ERROR",
					 "Receive the dialog's Error message, and end the dialog."},
	[STATE_DISCONNECTED_OUTBOUND] = {"DO", "DISCONNECTED_OUTBOUND",
									 "This side has already ended the dialog."},
	[STATE_CLOSED] = {"CD", "CLOSED", "This side has already ended the dialog."},
};

static const struct
{
	const char *verb;
	int			number;
	int			allowed;
} actions[] = {
	[ACTION_SEND] = {"send on", 8429, ALLOW(STARTED_OUTBOUND) | ALLOW(CONVERSING)},
	[ACTION_END] = {"end", 8427,
					ALLOW(STARTED_OUTBOUND) | ALLOW(CONVERSING) |
						ALLOW(DISCONNECTED_INBOUND) | ALLOW(ERROR)},
	[ACTION_SET_TIMER] = {"set a timer on", 8458,
						  ALLOW(STARTED_OUTBOUND) | ALLOW(CONVERSING)},
	[ACTION_MOVE] = {"move", 8438,
					 ALLOW(STARTED_OUTBOUND) | ALLOW(CONVERSING) |
						 ALLOW(DISCONNECTED_INBOUND)},
};

/* Has this side been sent an Error, other than for expiry?  The peer may be NULL. */
bool
endpoint_has_error(const Endpoint *self, const Endpoint *peer)
{
	return self->failed ||
		   (peer != NULL && (peer->failed || peer->phase == PHASE_ENDED_WITH_ERROR));
}

bool
endpoint_has_expired(const Endpoint *self)
{
	return self->lifetime != NEVER && self->lifetime <= GetCurrentTimestamp();
}

EndpointState
endpoint_state(const Endpoint *self, const Endpoint *peer)
{
	if (phase_is_closed(self->phase))
		return STATE_CLOSED;
	if (self->phase == PHASE_ENDING)
		return STATE_DISCONNECTED_OUTBOUND;
	if (endpoint_has_error(self, peer) || endpoint_has_expired(self))
		return STATE_ERROR;
	if (peer != NULL && peer->phase == PHASE_ENDED)
		return STATE_DISCONNECTED_INBOUND;
	if (id_is_initiator(self->id) && self->send_sequence == 0)
		return STATE_STARTED_OUTBOUND;
	return STATE_CONVERSING;
}

const char *
state_code(EndpointState state)
{
	return states[state].code;
}

const char *
state_name(EndpointState state)
{
	return states[state].name;
}

void
state_check(const Endpoint *self, EndpointState state, DialogAction action)
{
	if ((actions[action].allowed & (1 << state)) == 0)
		ereport(ERROR,
				(errcode(ERRCODE_BROKER_WRONG_STATE),
				 errmsg("cannot %s conversation \"%s\" in state %s", actions[action].verb,
						uuid_string(&self->handle), states[state].name),
				 errdetail_number(actions[action].number),
				 errhint("%s", states[state].advice)));
}
