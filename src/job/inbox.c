/*
 * inbox.c
 *	  Finds a distributed queue's inbox, and sends jobs through it.
 *
 * Only Citus's SQL interface is used, so the library needs none of its headers.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/hash_table.h"
#include "job/inbox.h"
#include "queue/access.h"
#include "store/ids.h"
#include "store/query.h"

#define SEND_ARGUMENTS 11
#define UUID_PATTERN "'^[0-9a-f]{8}(-[0-9a-f]{4}){4}[0-9a-f]{8}$'"

/* A backend's prepared INSERT for one queue. */
typedef struct Sender
{
	pg_uuid_t  queue; /* the key of the hash table */
	Oid		   inbox;
	char	   name[4 * NAMEDATALEN + 8]; /* as the statement has it */
	Oid		   key_type;
	SPIPlanPtr send;
} Sender;

static HTAB *senders;

bool
has_citus(void)
{
	return OidIsValid(get_relname_relid("pg_dist_node", PG_CATALOG_NAMESPACE));
}

/* Is this a connection that another node of the cluster has opened for its transaction? */
bool
called_by_citus(void)
{
	static const char prefix[] = "citus_internal";

	return strncmp(application_name, prefix, sizeof(prefix) - 1) == 0;
}

/* The queue that an argument of an inbox's trigger names, or NULL. */
const Queue *
queue_by_uuid_string(const char *string)
{
	return queue_by_uuid(
		DatumGetUUIDP(DirectFunctionCall1(uuid_in, CStringGetDatum(string))));
}

/* Returns an Inbox for each table that has the trigger INBOX_DECLARATION, or INBOX_COMMIT. */
List *
inboxes_list(const char *trigger)
{
	List	 *inboxes = NIL;
	ListCell *cell;

	foreach(cell,
			query_latest("SELECT tgrelid, format_type(atttypid, -1), a[1], a[2], a[3] "
						 "FROM pg_trigger "
						 "JOIN pg_attribute ON attrelid = tgrelid AND attname = 'message_key', "
						 "string_to_array(encode(tgargs, 'escape'), chr(92) || '000') a "
						 "WHERE tgname = '%s' AND tgnargs = 3 "
						 "AND tgfoid = 'broker." INBOX_FUNCTION "()'::regprocedure::oid "
						 "AND a[1] ~ " UUID_PATTERN " AND a[2] ~ " UUID_PATTERN
						 " ORDER BY tgrelid",
						 trigger))
	{
		char **row = lfirst(cell);
		Inbox *inbox = palloc(sizeof(Inbox));

		*inbox = (Inbox){atooid(row[0]), NULL, row[1], {row[2], row[3], row[4]}};
		inbox->name = relation_label(inbox->relation);
		inboxes = lappend(inboxes, inbox);
	}
	return inboxes;
}

/*
 * The queue's table that has such a trigger, or NULL.  Anybody can copy a trigger, so a
 * table counts only if it belongs to the queue's owner.
 */
const Inbox *
inbox_find(const Queue *queue, const char *trigger)
{
	char	 *uuid = uuid_string(&queue->uuid);
	ListCell *cell;

	foreach(cell, inboxes_list(trigger))
	{
		const Inbox *inbox = lfirst(cell);

		if (strcmp(inbox->arguments[INBOX_ARG_QUEUE], uuid) == 0 &&
			relation_owner(inbox->relation) == queue->owner)
			return inbox;
	}
	return NULL;
}

void
report_missing_part(const char *queue, const char *part)
{
	ereport(ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("distributed queue \"%s\" has no %s", queue, part),
			 errdetail("It has been dropped, or has another owner than the queue."),
			 errhint(
				 "Give the queue, its inbox, its commit table and its handover queue one "
				 "owner, and then call broker_distribute_queue() on the coordinator.")));
}

Inbox
inbox_require(const Queue *queue)
{
	const Inbox *inbox = inbox_find(queue, INBOX_DECLARATION);

	if (inbox != NULL)
		return *inbox;
	report_missing_part(queue->base.name, "inbox");
	pg_unreachable();
}

/* The command that gives an inbox, or one of its shards, the trigger for each row. */
char *
inbox_delivery_command(const char *table, const char *trigger, char *const *arguments,
					   bool open)
{
	return psprintf("CREATE OR REPLACE TRIGGER %s BEFORE INSERT ON %s FOR EACH ROW "
					"EXECUTE FUNCTION broker." INBOX_FUNCTION "(%s, %s%s)",
					quote_identifier(trigger), table,
					quote_literal_cstr(arguments[INBOX_ARG_QUEUE]),
					quote_literal_cstr(arguments[INBOX_ARG_HANDOVER]),
					open ? ", 'open'" : "");
}

/*
 * The caller is connected to SPI.  A statement may be running further up the stack, so
 * outdated ones are not freed; that happens only when an inbox is renamed or rebuilt.
 */
static const Sender *
sender_of(const Queue *queue)
{
	pg_uuid_t uuid = queue->uuid;
	Sender	 *entry;
	Sender	  fresh = {uuid};
	Inbox	  inbox;

	if (senders == NULL)
		senders = hash_table_create("broker inboxes", sizeof(pg_uuid_t), sizeof(Sender),
									TopMemoryContext);
	entry = hash_search(senders, &uuid, HASH_FIND, NULL);
	if (entry != NULL && relation_owner(entry->inbox) == queue->owner &&
		strcmp(entry->name, relation_label(entry->inbox)) == 0)
		return entry;

	inbox = inbox_require(queue);
	fresh.inbox = inbox.relation;
	strlcpy(fresh.name, inbox.name, sizeof(fresh.name));
	fresh.key_type =
		get_atttype(inbox.relation, get_attnum(inbox.relation, "message_key"));
	fresh.send =
		SPI_prepare(psprintf("INSERT INTO %s (" INBOX_COLUMNS ") "
							 "VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)",
							 inbox.name),
					SEND_ARGUMENTS,
					(Oid[]){fresh.key_type, BYTEAOID, TEXTOID, INT2OID, JSONBOID,
							TIMESTAMPTZOID, TIMESTAMPTZOID, TEXTOID, TEXTOID, INTERVALOID,
							TEXTOID});
	if (fresh.send == NULL || SPI_keepplan(fresh.send) != 0)
		elog(ERROR, "could not prepare an insert into %s", inbox.name);
	entry = hash_search(senders, &uuid, HASH_ENTER, NULL);
	*entry = fresh;
	return entry;
}

/*
 * Outside a transaction block, Citus may take a statement for the whole transaction, and
 * let the other node commit it at once.  It does so within COPY and AFTER triggers.
 */
static void
execute_in_block(SPIPlanPtr plan, Datum *values, const char *nulls)
{
	bool in_block = IsTransactionBlock();

	if (!in_block)
		BeginImplicitTransactionBlock();
	if (SPI_execute_plan(plan, values, nulls, false, 0) < 0)
		elog(ERROR, "could not insert into an inbox");
	if (!in_block)
		EndImplicitTransactionBlock();
}

/*
 * Sends jobs that have a key, with the role's rights.  The pointer to the queue is not
 * valid afterwards.
 */
void
inbox_send(const Queue *queue, Oid role, const JobOptions *options, bytea **bodies,
		   int count)
{
	const JobFields *job = &options->fields;
	Interval		 window = {.time = options->unique_for};
	TimestampTz		 run_at =
		 options->delay > 0 ? GetCurrentTimestamp() + options->delay : job->run_at;
	Datum		  values[SEND_ARGUMENTS] = {[2] = CStringGetTextDatum(options->type),
											Int16GetDatum(options->priority),
											PointerGetDatum(job->headers),
											TimestampTzGetDatum(run_at),
											TimestampTzGetDatum(job->expires_at),
											PointerGetDatum(job->tenant),
											PointerGetDatum(job->unique_key),
									options->unique_for > 0 ? IntervalPGetDatum(&window) :
																	  0,
									options->replace ? CStringGetTextDatum("replace") :
															   0};
	char		  nulls[SEND_ARGUMENTS];
	const Sender *prepared;
	Oid			  input;
	Oid			  parameter;
	Oid			  user;
	int			  context;
	int			  level = 0;

	/* From the headers on, 0 stands for what is not given. */
	for (int i = 0; i < SEND_ARGUMENTS; i++)
		nulls[i] = i >= 4 && values[i] == 0 ? 'n' : ' ';

	GetUserIdAndSecContext(&user, &context);
	if (role != user)
	{
		/* The inbox's triggers and the key's type must not find the caller's objects. */
		level = query_settings_begin();
		SetUserIdAndSecContext(role, context | SECURITY_RESTRICTED_OPERATION);
	}
	SPI_connect();
	prepared = sender_of(queue);
	getTypeInputInfo(prepared->key_type, &input, &parameter);
	values[0] = OidInputFunctionCall(input, text_to_cstring(options->key), parameter, -1);
	for (int i = 0; i < count; i++)
	{
		values[1] = PointerGetDatum(bodies[i]);
		execute_in_block(prepared->send, values, nulls);
	}
	SPI_finish();
	SetUserIdAndSecContext(user, context);
	if (role != user)
		query_settings_end(level);
}

/*
 * Gives a row that will wait in a closed shard a position after all those that are there.
 * The number comes from the shard itself, so it stays right when the shard moves.  Rows
 * of transactions that overlap may get the same one, and may go in either order.
 */
void
inbox_number_row(Relation shard, HeapTuple *row)
{
	TupleDesc	desc = RelationGetDescr(shard);
	int			columns[] = {tables_find_column(shard, "position", INT8OID) + 1,
							 tables_find_column(shard, "id", UUIDOID) + 1};
	Oid			key = RelationGetPrimaryKeyIndex(shard, false);
	Relation	index = OidIsValid(key) ? index_open(key, AccessShareLock) : NULL;
	pg_uuid_t	id = uuid_random();
	int64		position = 0;
	SysScanDesc scan;
	HeapTuple	last;
	bool		isnull;

	if (index == NULL || index->rd_rel->relam != BTREE_AM_OID ||
		index->rd_index->indkey.values[0] != columns[0])
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("the primary key of inbox \"%s\" has been changed",
							   RelationGetRelationName(shard)),
						errhint("It must be (position, id, message_key).")));
	scan = systable_beginscan_ordered(shard, index, SnapshotAny, 0, NULL);
	last = systable_getnext_ordered(scan, BackwardScanDirection);
	if (last != NULL)
		position = DatumGetInt64(heap_getattr(last, columns[0], desc, &isnull));
	systable_endscan_ordered(scan);
	index_close(index, NoLock);

	*row = heap_modify_tuple_by_cols(*row, desc, lengthof(columns), columns,
									 (Datum[]){Int64GetDatum(position + 1),
											   UUIDPGetDatum(&id)},
									 (bool[]){false, false});
}

/* For a source of jobs that cannot go through the inbox. */
void
report_distributed(const Queue *queue, const char *what)
{
	ereport(ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg("%s cannot put jobs with a key on distributed queue \"%s\"", what,
					queue->base.name),
			 errdetail("They would not reach the node that holds the key's shard."),
			 errhint(
				 "Use broker_enqueue() or INSERT, for example in the handler of an ordinary queue.")));
}
