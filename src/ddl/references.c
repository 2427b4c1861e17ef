/*
 * references.c
 *	  Follows DDL on the routines, foreign servers and columns that we know by name.
 *
 * These functions run as event triggers.  We store names instead of OIDs because a name
 * survives a dump, and also a deployment that drops a routine and creates it again.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "commands/tablecmds.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "activation/activation.h"
#include "base/compat.h"
#include "ddl/ddl.h"
#include "ddl/references.h"
#include "ddl/running_command.h"

/* A queue's routine, as it was found before a command that may rename or move it. */
typedef struct Sighting
{
	int32	 queue;
	Oid		 routine;
	Oid		 schema;
	NameData name;
} Sighting;

static dlist_head sightings;

static void
note_routine(Node *command, const Queue *queue, Oid routine)
{
	Sighting *sighting = command_note_add(&sightings, command, sizeof(Sighting));

	*sighting = (Sighting){queue->base.id, routine, get_func_namespace(routine)};
	namestrcpy(&sighting->name, queue->routine_name);
}

/* The ids of the queues whose routine has that name, or with NULL any name. */
List *
queues_with_routine(const char *name)
{
	List	 *ids = NIL;
	ListCell *cell;

	definitions_begin();
	foreach(cell, definitions_all(KIND_QUEUE))
	{
		const Queue *queue = lfirst(cell);

		if (queue->routine_name != NULL &&
			(name == NULL || strcmp(queue->routine_name, name) == 0))
			ids = lappend_int(ids, queue->base.id);
	}
	return ids;
}

/* The name that an ALTER command gives for its routine, or NULL if it names no routine. */
static const char *
routine_named(Node *object)
{
	return IsA(object, ObjectWithArgs) ?
			   strVal(llast(((ObjectWithArgs *) object)->objname)) :
			   NULL;
}

static const char *
routine_to_move(Node *command)
{
	return routine_named(IsA(command, RenameStmt) ?
							 ((RenameStmt *) command)->object :
							 ((AlterObjectSchemaStmt *) command)->object);
}

static bool
may_move_routines(Node *command)
{
	ObjectType type;

	if (IsA(command, RenameStmt))
		type = ((RenameStmt *) command)->renameType;
	else if (IsA(command, AlterObjectSchemaStmt))
		type = ((AlterObjectSchemaStmt *) command)->objectType;
	else
		return false;
	return type == OBJECT_FUNCTION || type == OBJECT_PROCEDURE ||
		   type == OBJECT_ROUTINE || type == OBJECT_EXTENSION;
}

static void
follow_routine(const Sighting *sighting)
{
	char		*name = get_func_name(sighting->routine);
	Oid			 schema = get_func_namespace(sighting->routine);
	const Queue *queue;

	if (name == NULL ||
		(schema == sighting->schema && strcmp(name, NameStr(sighting->name)) == 0))
		return;

	/* Lock the queue, or a concurrent alter of it would write the old name back. */
	definitions_begin();
	queue = queue_by_id(sighting->queue);
	if (queue != NULL && OidIsValid(queue->relation))
		LockRelationOid(queue->relation, ShareUpdateExclusiveLock);
	definitions_begin();
	queue = queue_by_id(sighting->queue);
	if (queue != NULL && queue->routine_kind != ROUTINE_NONE &&
		strcmp(queue->routine_name, NameStr(sighting->name)) == 0 &&
		get_namespace_oid(queue->routine_schema, true) == sighting->schema)
		queue_rename_routine(sighting->queue, get_namespace_name(schema), name);
}

/* The view that the command gives to another owner, if any, locked as the command locks it. */
static Oid
view_changing_hands(Node *command, bool done)
{
	AlterTableStmt *alter = (AlterTableStmt *) command;
	ListCell	   *cell;

	if (!IsA(command, AlterTableStmt))
		return InvalidOid;
	foreach(cell, alter->cmds)
	{
		if (lfirst_node(AlterTableCmd, cell)->subtype == AT_ChangeOwner)
		{
			Oid relation = done ? RangeVarGetRelid(alter->relation, NoLock, true) :
								  AlterTableLookupRelation(alter, AccessExclusiveLock);

			return get_rel_relkind(relation) == RELKIND_VIEW ? relation : InvalidOid;
		}
	}
	return InvalidOid;
}

void
references_before_command(Node *command)
{
	ListCell *cell;

	execute_as_follow_owner(view_changing_hands(command, false), false);
	if (!may_move_routines(command))
		return;
	foreach(cell, queues_with_routine(routine_to_move(command)))
	{
		const Queue *queue = queue_by_id(lfirst_int(cell));
		Oid			 routine = routine_look_up(queue);

		if (OidIsValid(routine))
			note_routine(command, queue, routine);
	}
}

void
references_after_command(Node *command)
{
	RenameStmt *rename = IsA(command, RenameStmt) ? (RenameStmt *) command : NULL;
	ListCell   *cell;

	if (rename != NULL && rename->renameType == OBJECT_FOREIGN_SERVER)
		routes_follow_server(strVal(rename->object), rename->newname);
	if (rename != NULL &&
		(rename->renameType == OBJECT_COLUMN || rename->renameType == OBJECT_ATTRIBUTE))
		change_triggers_follow_column(rename->subname, rename->newname);
	execute_as_follow_owner(view_changing_hands(command, true), true);

	foreach(cell, command_notes_take(&sightings, command))
		follow_routine(lfirst(cell));

	if (may_move_routines(command))
	{
		execute_as_follow_routines(routine_to_move(command));
		if (rename != NULL)
			execute_as_follow_routines(rename->newname);
	}
	else if (IsA(command, CreateFunctionStmt))
		execute_as_follow_routines(
			strVal(llast(((CreateFunctionStmt *) command)->funcname)));
	else if (IsA(command, AlterOwnerStmt))
	{
		const char *name = routine_named(((AlterOwnerStmt *) command)->object);

		if (name != NULL)
			execute_as_follow_routines(name);
	}
}
