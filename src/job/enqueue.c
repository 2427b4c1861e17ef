/*
 * enqueue.c
 *	  Sends jobs.
 *
 * A sender locks no group and writes no row but its messages, so senders never
 * wait for each other.
 */
#include "postgres.h"

#include "base/compat.h"
#include "base/errors.h"
#include "job/job.h"
#include "queue/access.h"
#include "queue/send.h"
#include "store/lookup.h"

static void
check_bodies(const MessageType *type, bytea **bodies, int count, BodyForm form)
{
	if (is_system_type(type->base.id))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("cannot enqueue a message of system type \"%s\"",
							   type->base.name),
						errhint("Only the broker sends messages of this type.")));
	for (int i = 0; type->validation != VALIDATION_NONE && i < count; i++)
	{
		const char *reason = validate_body(type, bodies[i], form);

		if (reason != NULL)
			ereport(ERROR,
					(errcode(ERRCODE_BROKER_INVALID_BODY),
					 errmsg("message body is not valid for type \"%s\"", type->base.name),
					 errdetail("Body %d of %d: %s.", i + 1, count, reason),
					 errhint("Correct the body, or use a type with other validation.")));
	}
}

/* Returns the queuing order of the first job, or 0 if there is none. */
int64
job_enqueue(Oid relation, Oid role, const JobOptions *options, bytea **bodies, int count)
{
	const Queue		  *queue = queue_open(relation, role, ACL_INSERT, RowExclusiveLock);
	const MessageType *type;
	Placement		   placement = {.priority = options->priority,
									.key = options->key,
									.delay = options->delay};

	do
		type = definition_hold(KIND_MESSAGE_TYPE, options->type);
	while (definitions_refresh());

	if (queue->has_services)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("cannot enqueue on queue \"%s\" because it has a service",
						queue->base.name),
				 errdetail("A one-way message would bypass the service's contracts."),
				 errhint("Send on a dialog, or use a queue without services.")));
	check_bodies(type, bodies, count, options->form);
	statistics_add(COUNTER_SENDS, 1);

	placement.type = type->base.id;
	return queue_send(queue, &placement, bodies, count);
}
