/*
 * queue_events.c
 *	  Keeps a queue's row in step with DDL on its view.
 *
 * These functions run as event triggers.  They do so in a restore too, so they must not
 * start any worker.  We have to recognize a queue's view before the command, while it
 * still has the name in the queue's row, because afterwards we could not tell it from a
 * copy.  The functions also run while the extension awaits an update, so they read only
 * the queues' names (see store/queue_names.c).
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_rewrite.h"
#include "commands/tablecmds.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "ddl/ddl.h"
#include "ddl/references.h"
#include "ddl/running_command.h"
#include "shmem/outcome.h"
#include "store/queue_names.h"

/* The first columns of pg_event_trigger_ddl_commands() */
enum
{
	CHANGED_CLASS,
	CHANGED_ID,
	CHANGED_COLUMN
};

/* A queue's view, as it was found before a command that may rename or redefine it. */
typedef struct Watch
{
	Oid	  relation;
	int32 queue;
} Watch;

static dlist_head watches;

static void
watch(Node *command, Oid relation, const QueueNames *queue)
{
	Watch *entry = command_note_add(&watches, command, sizeof(Watch));

	*entry = (Watch){relation, queue->id};
}

/*
 * Returns the view that CREATE OR REPLACE VIEW means, or NULL for a temporary one.  The
 * server looks for an unqualified name only in the schema for new objects.
 */
static RangeVar *
view_to_replace(RangeVar *view)
{
	if (view->relpersistence == RELPERSISTENCE_TEMP)
		return NULL;
	if (view->schemaname != NULL)
		return view;
	return makeRangeVar(get_namespace_name(RangeVarGetCreationNamespace(view)),
						view->relname, view->location);
}

/* The relation that the command may rename, move or redefine. */
static RangeVar *
target_of(Node *command)
{
	if (IsA(command, RenameStmt))
		return ((RenameStmt *) command)->relation;
	if (IsA(command, AlterObjectSchemaStmt))
		return ((AlterObjectSchemaStmt *) command)->relation;
	if (IsA(command, ViewStmt) && ((ViewStmt *) command)->replace)
		return view_to_replace(((ViewStmt *) command)->view);
	if (IsA(command, RuleStmt))
		return ((RuleStmt *) command)->relation;
	return NULL;
}

static void
watch_named(Node *command, RangeVar *range)
{
	/* We do not check USAGE on the schema here, because the command will. */
	Oid				  relation = range->schemaname ?
									 get_relname_relid(range->relname,
													   get_namespace_oid(range->schemaname, true)) :
									 RelnameGetRelid(range->relname);
	const QueueNames *queue;

	if (get_rel_relkind(relation) != RELKIND_VIEW ||
		!object_ownercheck(RelationRelationId, relation, GetUserId()))
		return;

	/* The command is about to take the same lock. */
	relation = RangeVarGetRelidExtended(range, AccessExclusiveLock, RVR_MISSING_OK,
										RangeVarCallbackOwnsRelation, NULL);
	if (OidIsValid(relation) && (queue = queue_names_by_view(relation)) != NULL)
		watch(command, relation, queue);
}

/* An extension that moves takes along the queues that its script made. */
static void
watch_members(Node *command)
{
	ListCell *cell;

	foreach(cell, queue_names_all())
	{
		Oid view = queue_names_view(lfirst(cell));

		if (OidIsValid(getExtensionOfObject(RelationRelationId, view)))
			watch(command, view, lfirst(cell));
	}
}

void
queues_before_command(Node *command)
{
	RangeVar *range = target_of(command);

	AcceptInvalidationMessages();
	if (range != NULL)
		watch_named(command, range);
	if (IsA(command, AlterObjectSchemaStmt) &&
		((AlterObjectSchemaStmt *) command)->objectType == OBJECT_EXTENSION)
		watch_members(command);

	/*
	 * If this extension is being dropped, none of our triggers will fire afterwards, so
	 * we must arrange now for the workers to notice.
	 */
	if (IsA(command, DropStmt) &&
		((DropStmt *) command)->removeType == OBJECT_EXTENSION && tables_installed())
		outcome_review();
}

static void
register_name(const QueueNames *queue, const char *schema, const char *name)
{
	if (queue_names_by_name(schema, name) != NULL)
		ereport(ERROR, (errcode(ERRCODE_DUPLICATE_OBJECT),
						errmsg("queue \"%s\" exists but its view is missing", name),
						errhint("Its owner can drop it with broker_drop_queue().")));
	change_triggers_follow_queue(queue, schema, name);
	queue_rename(queue->id, schema, name);
}

static void
follow_view(const Watch *entry)
{
	const QueueNames *queue = queue_names_by_id(entry->queue);
	char			 *schema = get_namespace_name(get_rel_namespace(entry->relation));
	char			 *name = get_rel_name(entry->relation);

	if (queue == NULL || name == NULL)
		return;
	if (!queue_view_names(entry->relation, &queue->uuid))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("cannot redefine the view of queue \"%s\"", name),
						errhint("Create another view over it instead.")));
	if (strcmp(schema, queue->schema) != 0 || strcmp(name, queue->name) != 0)
		register_name(queue, schema, name);
}

static bool
has_routine_in(const QueueNames *queue, const char *schema)
{
	return queue->routine_schema != NULL && strcmp(queue->routine_schema, schema) == 0;
}

/*
 * Waits for anybody who is altering or renaming a queue whose view or routine is in the
 * schema.  The schema has already been renamed, so we look for its views by its OID, and
 * not by the name in the queues' rows.
 */
static void
lock_queues_naming(const char *old_name, Oid schema)
{
	List	 *locked = NIL;
	int		  count;
	ListCell *cell;

	do
	{
		count = list_length(locked);
		foreach(cell, queue_names_all())
		{
			const QueueNames *queue = lfirst(cell);
			Oid				  view = InvalidOid;

			if (strcmp(queue->schema, old_name) == 0)
				view = get_relname_relid(queue->name, schema);
			else if (has_routine_in(queue, old_name))
				view = queue_names_view(queue);
			if (!OidIsValid(view) || list_member_oid(locked, view))
				continue;
			LockRelationOid(view, ShareUpdateExclusiveLock);
			locked = lappend_oid(locked, view);
		}
	} while (list_length(locked) > count);
}

/* Queues without a view may be registered under a schema's new name, and find one there. */
static void
offer_views_of_schema(const char *name, Oid schema)
{
	ListCell *cell;

	foreach(cell, queue_names_all())
	{
		const QueueNames *queue = lfirst(cell);

		if (strcmp(queue->schema, name) == 0)
			queue_follow_new_view(get_relname_relid(queue->name, schema));
	}
}

static void
follow_schema(const char *old_name, const char *new_name)
{
	Oid		  schema = get_namespace_oid(new_name, false);
	ListCell *cell;

	if (strcmp(old_name, "broker") == 0 || strcmp(old_name, "broker_internal") == 0)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot rename schema \"%s\"", old_name),
						errhint("The broker finds its objects there by name.")));

	/* Wait for anybody who is creating a queue there, or giving one a view. */
	LockDatabaseObject(NamespaceRelationId, schema, 0, AccessExclusiveLock);
	offer_views_of_schema(new_name, schema);

	lock_queues_naming(old_name, schema);
	foreach(cell, queue_names_all())
	{
		const QueueNames *queue = lfirst(cell);

		if (strcmp(queue->schema, old_name) == 0)
			register_name(queue, new_name, queue->name);
		if (has_routine_in(queue, old_name))
			queue_move_routine(queue->id, new_name);
	}
}

/* CREATE RULE can redefine a view and, before PostgreSQL 16, turn a table into one. */
static Oid
relation_of_rule(Oid rule)
{
	Relation  catalog = table_open(RewriteRelationId, AccessShareLock);
	HeapTuple tuple = get_catalog_object_by_oid(catalog, Anum_pg_rewrite_oid, rule);

	table_close(catalog, AccessShareLock);
	return tuple ? ((Form_pg_rewrite) GETSTRUCT(tuple))->ev_class : InvalidOid;
}

static void
collect_relation(const Row *changed, void *arg)
{
	List **relations = arg;
	Oid class = DatumGetObjectId(changed->values[CHANGED_CLASS]);
	Oid id = DatumGetObjectId(changed->values[CHANGED_ID]);

	if (changed->nulls[CHANGED_CLASS])
		return;
	if (class == RewriteRelationId)
		*relations = list_append_unique_oid(*relations, relation_of_rule(id));
	else if (class == RelationRelationId &&
			 DatumGetInt32(changed->values[CHANGED_COLUMN]) == 0)
		*relations = list_append_unique_oid(*relations, id);
}

/*
 * Returns the relations that the command has created, renamed, moved or redefined.  We ask
 * the server for them.  A name in the command may have stood for one relation when we
 * looked it up, and for another when the command did.
 */
static List *
changed_relations(Node *command)
{
	List *relations = NIL;

	if (IsA(command, ViewStmt) || IsA(command, CreateSchemaStmt) ||
		target_of(command) != NULL)
		command_visit_rows(F_PG_EVENT_TRIGGER_DDL_COMMANDS, CHANGED_COLUMN + 1,
						   collect_relation, &relations);
	return relations;
}

/* A changed relation that stood for no queue may now have a queue's name and uuid. */
static void
follow_other_relation(Node *command, Oid relation)
{
	pg_uuid_t uuid;

	if (!queue_view_uuid(relation, &uuid))
		return;

	/* Whoever renames the schema cannot see our change yet, so keep them out. */
	LockDatabaseObject(NamespaceRelationId, get_rel_namespace(relation), 0,
					   AccessShareLock);
	queue_follow_new_view(relation);

	/* In a restore, the queue's row comes later. */
	if (IsA(command, ViewStmt) && tables_installed())
		view_trigger_add(relation);
}

void
queues_after_command(Node *command)
{
	List	 *others = changed_relations(command);
	ListCell *cell;

	if (IsA(command, RenameStmt) && ((RenameStmt *) command)->renameType == OBJECT_SCHEMA)
		follow_schema(((RenameStmt *) command)->subname,
					  ((RenameStmt *) command)->newname);

	foreach(cell, command_notes_take(&watches, command))
	{
		const Watch *entry = lfirst(cell);

		follow_view(entry);
		others = list_delete_oid(others, entry->relation);
	}
	foreach(cell, others)
		follow_other_relation(command, lfirst_oid(cell));

	if (IsA(command, AlterExtensionStmt))
		queues_after_update();
}
