/*
 * one_way.c
 *	  Messages that belong to no dialog.
 *
 * A sender locks no group and writes no row but its messages, so senders never
 * wait for each other.
 */
#include "postgres.h"

#include "compat.h"
#include "dialog/dialog.h"
#include "dialog/receive.h"
#include "shmem/outcome.h"

static void
check_bodies(const MessageType *type, bytea **bodies, int count)
{
	if (is_system_type(type->base.id))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("cannot enqueue a message of system type \"%s\"",
							   type->base.name),
						errhint("Only the broker sends messages of this type.")));
	for (int i = 0; type->validation != VALIDATION_NONE && i < count; i++)
	{
		const char *reason = validate_body(type, bodies[i]);

		if (reason != NULL)
			ereport(ERROR,
					(errcode(ERRCODE_BROKER_INVALID_BODY),
					 errmsg("message body is not valid for type \"%s\"", type->base.name),
					 errdetail("Body %d of %d: %s.", i + 1, count, reason),
					 errhint("Correct the body, or use a type with other validation.")));
	}
}

/* Whoever drops the type must find its messages. */
static const MessageType *
use_type(const char *name)
{
	const MessageType *type;

	do
	{
		type = definition_use(KIND_MESSAGE_TYPE, name);
		if (type->base.id >= FIRST_USER_ID)
			definition_lock(KIND_MESSAGE_TYPE, name, AccessShareLock);
	} while (definitions_refresh());
	return type;
}

/* Returns the queuing order of the first message, or 0 if there is none. */
int64
one_way_enqueue(Oid relation, Oid role, const OneWay *options, bytea **bodies, int count)
{
	const Queue		  *queue = queue_open(relation, role, ACL_INSERT, RowExclusiveLock);
	const MessageType *type = use_type(options->type);
	Message			   model = {.lane = LANE_DELAYED,
								.type = type->base.id,
								.priority = options->priority,
								.key = options->key};
	int64			   line;

	if (queue->has_services)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("cannot enqueue on queue \"%s\" because it has a service",
						queue->base.name),
				 errdetail("A one-way message would bypass the service's contracts."),
				 errhint("Send on a dialog, or use a queue without services.")));
	check_bodies(type, bodies, count);
	statistics_add(COUNTER_SENDS, 1);

	/* Also for a delayed message, whose key must not fail to convert later. */
	line = options->key ? line_of_key(&queue->uuid, options->key) : NO_LINE;
	if (options->delay == 0)
	{
		pg_uuid_t group = group_of_key_line(&queue->uuid, line);

		model.lane = ready_lane(options->priority);
		model.line = line;
		outcome_arrival(queue->shared, line != NO_LINE ? group_set(&group) : 0, count);
	}
	return messages_insert(queue, &model, bodies, count, options->delay);
}

/* Like TRUNCATE, this waits for the queue's open transactions. */
int64
one_way_purge(Oid relation)
{
	const Queue *queue = queue_open(relation, GetUserId(), ACL_DELETE, ExclusiveLock);
	int64		 count = 0;
	Message		 message;
	RowScan		 scan;

	queue_scan_begin(&scan, queue->base.id, NULL);
	while (message_scan_next(&scan, &message))
	{
		if (!line_is_dialog(message.line) && !message.has_origin)
			count += message_delete(queue, &message, true);
	}
	scan_end(&scan);
	return count;
}
