/*
 * send.h
 *	  Puts messages on a queue.
 */
#ifndef BROKER_QUEUE_SEND_H
#define BROKER_QUEUE_SEND_H

#include "body/xml.h"
#include "store/definitions.h"
#include "store/endpoints.h"
#include "store/messages.h"

/* Says where some messages are to go.  They differ only in their bodies. */
typedef struct Placement
{
	int32 type;
	int16 priority;

	/* For a dialog's messages. */
	const Endpoint *endpoint; /* the side whose line they join */
	int64			sequence; /* of the first */
	bool			is_copy;  /* they are retained copies of what that side has sent */

	/* For jobs. */
	text	 *key;	 /* or NULL */
	int64	  delay; /* microseconds; or else job.run_at may name a later time */
	JobFields job;
} Placement;

/* send.c */
extern int16 priority_check_level(int32 level, bool of_rule);
extern int64 queue_send(const Queue *queue, const Placement *placement, bytea **bodies,
						int count);

/* validate.c */
extern char *validate_body(const MessageType *type, bytea *body, BodyForm form);

#endif
