/*
 * dropped_views.c
 *	  What becomes of a queue when its view is dropped, and when it comes back.
 *
 * Migration tools drop every view and create it again.  So DROP VIEW does not drop the
 * queue, but leaves it with a placeholder that remembers its owner (see
 * store/placeholders.c).  We drop the queue only if the view goes together with its
 * schema, with its owner's objects, or with the extension that created it.
 *
 * Like queue_events.c, this also runs while the extension awaits an update.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "commands/tablecmds.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"

#include "base/compat.h"
#include "ddl/ddl.h"
#include "ddl/references.h"
#include "ddl/running_command.h"
#include "shmem/outcome.h"
#include "store/ids.h"
#include "store/placeholders.h"
#include "store/queue_names.h"

/*
 * Until the extension is updated, we only rename a dropped queue into this schema.
 * Users cannot give a schema such a name.
 */
#define DROPPED_SCHEMA "pg_dropped"

/* The columns of pg_event_trigger_dropped_objects() */
enum
{
	DROPPED_CLASS,
	DROPPED_ID,
	DROPPED_COLUMN,
	DROPPED_ORIGINAL,
	DROPPED_NORMAL,
	DROPPED_TYPE = 6,
	DROPPED_SCHEMA_NAME,
	DROPPED_NAME,
	DROPPED_IDENTITY
};

static void
discard(const QueueNames *queue, bool cascade)
{
	const Queue *definition;

	(void) placeholder_lock(&queue->uuid, AccessExclusiveLock, true);

	/* Messages cannot be removed from the tables of another version. */
	if (!tables_installed())
	{
		placeholder_drop(&queue->uuid);
		queue_rename(queue->id, DROPPED_SCHEMA, uuid_string(&queue->uuid));
		return;
	}
	definitions_begin();
	definition = queue_by_id(queue->id);

	/* While we waited, it may have been dropped or given a view. */
	if (definition != NULL && !OidIsValid(definition->relation))
	{
		change_triggers_lose_queue(definition, cascade);
		queue_remove(definition);
	}
}

/* Removes the queues that were dropped while the extension awaited its update. */
void
queues_after_update(void)
{
	ListCell *cell;

	foreach(cell, queue_names_all())
	{
		const QueueNames *queue = lfirst(cell);

		if (strcmp(queue->schema, DROPPED_SCHEMA) == 0 && tables_installed())
			discard(queue, true);
	}
}

/* The queue has lost or regained its view, which waiters and workers must notice. */
static void
announce(const QueueNames *queue)
{
	const Queue *definition;

	queue_names_changed();
	if (!tables_installed())
		return;
	definitions_begin();
	definition = queue_by_id(queue->id);
	if (definition != NULL)
		outcome_wake_all(definition->shared);
	outcome_review();
}

static void
report_kept(const QueueNames *queue)
{
	char		*label = quote_qualified_identifier(queue->schema, queue->name);
	const Queue *definition = NULL;

	if (tables_installed())
	{
		definitions_begin();
		definition = queue_by_id(queue->id);
	}
	if (definition != NULL && definition->is_topic)
		ereport(NOTICE,
				(errmsg("topic %s stays without its view", label),
				 errdetail("It keeps its subscriptions, and cannot be used meanwhile."),
				 errhint(
					 "Its owner can call broker_create_topic() or broker_drop_topic().")));
	else
		ereport(
			NOTICE,
			(errmsg("queue %s stays without its view", label),
			 errdetail(
				 "It keeps its messages and services, and cannot be used meanwhile."),
			 errhint(
				 "Its owner can create the same view again, or call broker_create_queue() "
				 "or broker_drop_queue().  Grant privileges on a new view in the transaction that creates it.")));
}

/* Call this before giving a view to a queue that has none, or dropping such a queue. */
void
queue_require_own_without_view(const pg_uuid_t *uuid, const char *name)
{
	if (!placeholder_is_mine(uuid))
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("must be owner of queue \"%s\"", name),
				 errdetail("The queue exists, but its view is missing."),
				 errhint(
					 "The role that owned the view, or a superuser, can create it again "
					 "or drop the queue.")));
	(void) placeholder_lock(uuid, AccessExclusiveLock, true);
}

/*
 * Call this when a relation that stood for no queue has been created, renamed or
 * redefined.  If it now has both the name and the uuid of a queue, it becomes that
 * queue's view.
 */
void
queue_follow_new_view(Oid relation)
{
	const QueueNames *queue = queue_names_claimed_by(relation);
	Oid				  owner;

	if (queue == NULL)
		return;
	queue_require_own_without_view(&queue->uuid, queue->name);

	/*
	 * Give the view to the queue's old owner.  A queue sends with its owner's rights,
	 * so it must not pass to whoever runs a migration.
	 */
	owner = placeholder_owner(&queue->uuid);
	if (OidIsValid(owner))
		ATExecChangeOwner(relation, owner, true, AccessExclusiveLock);
	placeholder_drop(&queue->uuid);
	announce(queue);
	if (tables_installed())
	{
		execute_as_follow_owner(relation, true);
		view_trigger_add(relation);
	}
}

static bool
drops(Node *command, ObjectType type)
{
	return IsA(command, DropStmt) && ((DropStmt *) command)->removeType == type;
}

static bool
cascades(Node *command)
{
	ListCell *cell;

	if (IsA(command, DropStmt))
		return ((DropStmt *) command)->behavior == DROP_CASCADE;
	if (IsA(command, DropOwnedStmt))
		return ((DropOwnedStmt *) command)->behavior == DROP_CASCADE;
	if (!IsA(command, AlterTableStmt))
		return false;
	foreach(cell, ((AlterTableStmt *) command)->cmds)
	{
		if (lfirst_node(AlterTableCmd, cell)->behavior == DROP_CASCADE)
			return true;
	}
	return false;
}

static void
follow_view(Node *command, const Row *dropped)
{
	char			 *schema = row_get_string(dropped, DROPPED_SCHEMA_NAME);
	char			 *name = row_get_string(dropped, DROPPED_NAME);
	Oid				  view = DatumGetObjectId(dropped->values[DROPPED_ID]);
	const QueueNames *queue = schema && name ? queue_names_by_name(schema, name) : NULL;

	/*
	 * The view is "chosen" if the command named it or an object that it is part of, and
	 * did not merely cascade to it.
	 */
	bool chosen = DatumGetBool(dropped->values[DROPPED_ORIGINAL]) ||
				  !DatumGetBool(dropped->values[DROPPED_NORMAL]);

	/* While a queue's view is missing, anybody's view may have its name. */
	if (queue == NULL || OidIsValid(queue_names_view(queue)) ||
		OidIsValid(placeholder_owner(&queue->uuid)) ||
		!queue_dropped_view_names(view, &queue->uuid))
		return;

	if (!OidIsValid(get_namespace_oid(schema, true)) ||
		(chosen && (IsA(command, DropOwnedStmt) || drops(command, OBJECT_EXTENSION))))
		discard(queue, cascades(command));
	else
	{
		Oid owner = queue_dropped_view_owner(view);

		placeholder_create(&queue->uuid, owner);
		announce(queue);
		if (tables_installed())
			execute_as_lose_view(queue->id, view, owner);
		report_kept(queue);
	}
}

/*
 * Deals with the queues without a view that were left in a dropped schema.  Without
 * CASCADE the user believes that the schema is empty, so we keep them.  We also keep
 * the queues of other roles: the schema may merely have the name of the one that their
 * view was in, so owning it gives no right to drop them.
 */
static void
follow_schema(Node *command, const char *name)
{
	ListCell *cell;

	foreach(cell, queue_names_all())
	{
		const QueueNames *queue = lfirst(cell);

		if (strcmp(queue->schema, name) != 0)
			continue;
		if (cascades(command) && placeholder_is_mine(&queue->uuid))
			discard(queue, true);
		else
			report_kept(queue);
	}
}

/* DROP OWNED has dropped a private function, which may be a placeholder. */
static void
follow_function(Node *command, const char *identity)
{
	ListCell *cell;

	foreach(cell, queue_names_all())
	{
		const QueueNames *queue = lfirst(cell);

		if (strcmp(placeholder_identity(&queue->uuid), identity) == 0)
			discard(queue, cascades(command));
	}
}

static bool
column_is(const Row *row, int column, const char *value)
{
	return !row->nulls[column] && strcmp(row_get_string(row, column), value) == 0;
}

typedef struct Drop
{
	Node *command;
	List *schemas; /* the names of those that it has dropped */
} Drop;

static void
follow_object(const Row *row, void *arg)
{
	Drop *drop = arg;

	if (column_is(row, DROPPED_TYPE, "view"))
		follow_view(drop->command, row);
	else if (DatumGetInt32(row->values[DROPPED_COLUMN]) != 0 && tables_installed())
		change_triggers_lose_column(DatumGetObjectId(row->values[DROPPED_ID]),
									row_get_string(row, DROPPED_IDENTITY),
									cascades(drop->command));
	else if (DatumGetObjectId(row->values[DROPPED_CLASS]) == NamespaceRelationId)
		drop->schemas = lappend(drop->schemas, row_get_string(row, DROPPED_NAME));
	else if (IsA(drop->command, DropOwnedStmt) &&
			 column_is(row, DROPPED_SCHEMA_NAME, "broker_internal"))
		follow_function(drop->command, row_get_string(row, DROPPED_IDENTITY));
}

/* Runs as an event trigger, on sql_drop. */
void
queues_after_drop(Node *command)
{
	Drop	  drop = {command};
	ListCell *cell;

	/* Such a command can reach neither a view nor a single column. */
	if (IsA(command, DropStmt) && !cascades(command) && !drops(command, OBJECT_VIEW) &&
		!drops(command, OBJECT_SCHEMA) && !drops(command, OBJECT_EXTENSION))
		return;

	command_visit_rows(F_PG_EVENT_TRIGGER_DROPPED_OBJECTS, DROPPED_IDENTITY + 1,
					   follow_object, &drop);

	/* Any queues that are still in the dropped schemas had no view. */
	foreach(cell, drop.schemas)
		follow_schema(command, lfirst(cell));
}
