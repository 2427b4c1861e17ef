/*
 * message_row.h
 *	  Presents a message as a value of type broker.message.
 */
#ifndef BROKER_MESSAGE_ROW_H
#define BROKER_MESSAGE_ROW_H

#include "store/endpoints.h"
#include "store/messages.h"

/* The columns of broker.message, numbered from 0. */
enum
{
	COLUMN_STATUS,
	COLUMN_PRIORITY,
	COLUMN_QUEUING_ORDER,
	COLUMN_CONVERSATION_GROUP_ID,
	COLUMN_CONVERSATION_HANDLE,
	COLUMN_SEQUENCE_NUMBER,
	COLUMN_SERVICE_NAME,
	COLUMN_SERVICE_ID,
	COLUMN_CONTRACT_NAME,
	COLUMN_CONTRACT_ID,
	COLUMN_MESSAGE_TYPE_NAME,
	COLUMN_MESSAGE_TYPE_ID,
	COLUMN_VALIDATION,
	COLUMN_MESSAGE_BODY,
	COLUMN_ENQUEUE_TIME,
	COLUMN_MESSAGE_TEXT,
	COLUMN_CONVERSATION_ID,
	COLUMN_FAR_SERVICE,
	COLUMN_MESSAGE_KEY,
	COLUMN_ATTEMPT,
	MESSAGE_COLUMNS
};

/* A set of those columns. */
typedef uint32 ColumnSet;

#define COLUMN_BIT(column) ((ColumnSet) 1 << (column))

#define EXTRA_COLUMNS 3 /* of broker.dead_letters */

/* The status of a message that is leased, delayed or parked, or behind such a one. */
#define STATUS_WAITING 2

/* A value of type broker.message, with room for more columns. */
typedef struct MessageRow
{
	Datum	  values[MESSAGE_COLUMNS + EXTRA_COLUMNS];
	bool	  nulls[MESSAGE_COLUMNS + EXTRA_COLUMNS];
	pg_uuid_t key_group; /* storage for two of the values */
	char	  validation[2];
} MessageRow;

static inline void
message_row_put(MessageRow *row, int column, Datum value)
{
	row->values[column] = value;
	row->nulls[column] = false;
}

extern const void *message_row_put_definition(MessageRow *row, int column,
											  DefinitionKind kind, int32 id);
extern void row_type_check(const char *name, TupleDesc desc, const Oid *types, int count,
						   int extra_columns);
extern void message_check_type(TupleDesc desc, int extra_columns);
extern void message_row(const Queue *queue, const Message *message,
						const Endpoint *endpoint, int32 attempt, ColumnSet unused,
						MessageRow *row);

#endif
