/*
 * message_row.c
 *	  Presents a message as a value of type broker.message.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "body/text.h"
#include "compat.h"
#include "dialog/receive.h"

enum
{
	COLUMN_STATUS,
	COLUMN_PRIORITY,
	COLUMN_QUEUING_ORDER,
	COLUMN_SEQUENCE_NUMBER = COLUMN_CONVERSATION_HANDLE + 1,
	COLUMN_SERVICE_NAME,
	COLUMN_SERVICE_ID,
	COLUMN_CONTRACT_NAME,
	COLUMN_CONTRACT_ID,
	COLUMN_MESSAGE_TYPE_NAME,
	COLUMN_VALIDATION = COLUMN_MESSAGE_TYPE_ID + 1,
	COLUMN_ENQUEUE_TIME = COLUMN_MESSAGE_BODY + 1,
	COLUMN_MESSAGE_TEXT,
	COLUMN_CONVERSATION_ID,
	COLUMN_FAR_SERVICE,
	COLUMN_MESSAGE_KEY,
	COLUMN_ATTEMPT
};

/* A body larger than this is returned as its TOAST pointer, and not twice over. */
#define LARGE_BODY (256 * 1024)

/* Checks that a row type has message_row()'s columns, and then that many more. */
void
message_check_type(TupleDesc desc, int extra_columns)
{
	static const Oid types[MESSAGE_COLUMNS] = {INT2OID, INT2OID,  INT8OID,
											   UUIDOID, UUIDOID,  INT8OID,
											   TEXTOID, INT4OID,  TEXTOID,
											   INT4OID, TEXTOID,  INT4OID,
											   TEXTOID, BYTEAOID, TIMESTAMPTZOID,
											   TEXTOID, UUIDOID,  TEXTOID,
											   TEXTOID, INT4OID};
	bool			 right = desc->natts == MESSAGE_COLUMNS + extra_columns;

	for (int i = 0; right && i < MESSAGE_COLUMNS; i++)
		right = TupleDescAttr(desc, i)->atttypid == types[i];
	if (!right)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("type \"broker.message\" is not as the broker library expects"),
				 errhint(
					 "Undo any change made to it, or run ALTER EXTENSION broker UPDATE.")));
}

static inline void
put(MessageRow *row, int column, Datum value)
{
	row->values[column] = value;
	row->nulls[column] = false;
}

/* The id goes in the column after the name, which is null if the object is gone. */
static const void *
put_definition(MessageRow *row, int column, DefinitionKind kind, int32 id)
{
	const Definition *definition = definition_by_id(kind, id);

	if (definition != NULL)
		put(row, column, definition->name_text);
	put(row, column + 1, Int32GetDatum(id));
	return definition;
}

static int16
status_of(int16 lane)
{
	if (lane_is_ready(lane))
		return 1;
	return lane == LANE_RECEIVED ? 0 : lane == LANE_SENT ? 3 : 2;
}

static int64
sequence_of(int64 position)
{
	return position >= 0 ? position : position >= FIRST_ERROR_POSITION ? -1 : -2;
}

static void
put_body(MessageRow *row, struct varlena *stored)
{
	bytea *body = pg_detoast_datum_packed(stored);
	text  *string = body_to_text(body);

	if (body != stored && VARSIZE_ANY(body) > LARGE_BODY)
	{
		if (string == body)
			string = stored;
		pfree(body);
		body = stored;
	}
	put(row, COLUMN_MESSAGE_BODY, PointerGetDatum(body));
	if (string != NULL)
		put(row, COLUMN_MESSAGE_TEXT, PointerGetDatum(string));
}

#define put_dialog(row, dialog) \
	do \
	{ \
		put(row, COLUMN_CONVERSATION_GROUP_ID, UUIDPGetDatum(&(dialog)->group)); \
		put(row, COLUMN_CONVERSATION_HANDLE, UUIDPGetDatum(&(dialog)->handle)); \
		put(row, COLUMN_CONVERSATION_ID, UUIDPGetDatum(&(dialog)->conversation_id)); \
		put(row, COLUMN_FAR_SERVICE, PointerGetDatum((dialog)->far_service)); \
		(void) put_definition(row, COLUMN_SERVICE_NAME, KIND_SERVICE, \
							  (dialog)->service); \
		(void) put_definition(row, COLUMN_CONTRACT_NAME, KIND_CONTRACT, \
							  (dialog)->contract); \
	} while (0)

/* The endpoint is NULL for a one-way message.  The row points into both arguments. */
void
message_row(const Queue *queue, const Message *message, const Endpoint *endpoint,
			int32 attempt, MessageRow *row)
{
	const MessageType *type;

	memset(row->nulls, true, sizeof(row->nulls));
	put(row, COLUMN_STATUS, Int16GetDatum(status_of(message->lane)));
	put(row, COLUMN_PRIORITY, Int16GetDatum(message->priority));
	put(row, COLUMN_QUEUING_ORDER, Int64GetDatum(message->queuing_order));
	put(row, COLUMN_ENQUEUE_TIME, TimestampTzGetDatum(message->enqueued_at));
	put(row, COLUMN_ATTEMPT, Int32GetDatum(attempt));

	type =
		put_definition(row, COLUMN_MESSAGE_TYPE_NAME, KIND_MESSAGE_TYPE, message->type);
	if (type != NULL)
	{
		SET_VARSIZE_SHORT(row->validation, VARHDRSZ_SHORT + 1);
		row->validation[VARHDRSZ_SHORT] = (char) type->validation;
		put(row, COLUMN_VALIDATION, PointerGetDatum(row->validation));
	}
	if (message->body != NULL)
		put_body(row, message->body);

	if (endpoint != NULL)
		put_dialog(row, endpoint);
	else if (message->has_origin)
		put_dialog(row, &message->origin);
	if (endpoint != NULL || message->has_origin)
		put(row, COLUMN_SEQUENCE_NUMBER, Int64GetDatum(sequence_of(message->position)));

	if (message->key != NULL)
	{
		text *key = pg_detoast_datum_packed(message->key);
		int64 line =
			message->line != NO_LINE ? message->line : line_of_key(&queue->uuid, key);

		row->key_group = group_of_key_line(&queue->uuid, line);
		put(row, COLUMN_CONVERSATION_GROUP_ID, UUIDPGetDatum(&row->key_group));
		put(row, COLUMN_MESSAGE_KEY, PointerGetDatum(key));
	}
}
