/*
 * statements.c
 *	  Works out the events of a DDL command that has run.
 *
 * What was created and dropped is known from the object access hook.  That hook
 * is not called for every other change, so the rest is read from the parse tree.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "nodes/makefuncs.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "events/commands.h"

static List *
add(List *changes, const EventType *type, const Subject *subject)
{
	Change *change;

	if (type == NULL || subject->temporary)
		return changes;
	change = palloc(sizeof(Change));
	*change = (Change){type, *subject};
	return lappend(changes, change);
}

/* Returns InvalidOid if IF EXISTS has let the command skip it. */
static Oid
describe_relation(const RangeVar *range, Subject *subject)
{
	ObjectAddress object = {RelationRelationId, RangeVarGetRelid(range, NoLock, true)};

	return object_describe(&object, subject) ? object.objectId : InvalidOid;
}

/* Turns the description of a relation into that of its column, constraint or trigger. */
static void
describe_part(Subject *subject, const char *type, const char *name)
{
	subject->target_name = subject->name;
	subject->target_type = subject->type;
	subject->type = type;
	subject->name = name;
}

/* The last part of a name, in any of the forms that parse trees give it. */
static const char *
last_name(Node *name)
{
	if (name == NULL)
		return NULL;
	switch (nodeTag(name))
	{
		case T_String:
			return strVal(name);
		case T_Integer:
			return psprintf("%d", intVal(name));
		case T_Float:
			return ((const Float *) name)->fval;
		case T_List:
			return last_name(llast((const List *) name));
		case T_TypeName:
			return last_name((Node *) ((const TypeName *) name)->names);
		case T_ObjectWithArgs:
			return last_name((Node *) ((const ObjectWithArgs *) name)->objname);
		case T_RoleSpec:
			return ((const RoleSpec *) name)->roletype == ROLESPEC_PUBLIC ?
					   "public" :
					   get_rolespec_name((const RoleSpec *) name);
		default:
			return NULL;
	}
}

static void
describe_named(ObjectType type, Node *name, Subject *subject)
{
	Relation	  relation = NULL;
	ObjectAddress object;

	if ((type == OBJECT_TYPE || type == OBJECT_DOMAIN) && IsA(name, List))
		name = (Node *) makeTypeNameFromNameList((List *) name);
	object = get_object_address(type, name, &relation, AccessShareLock, true);
	if (relation != NULL)
		relation_close(relation, NoLock);

	if (type == OBJECT_LARGEOBJECT)
		*subject = (Subject){.name = last_name(name), .type = "LARGE_OBJECT"};
	else if (type == OBJECT_PARAMETER_ACL)
		*subject = (Subject){.name = last_name(name), .type = "PARAMETER"};
	else if (!object_is_known(object.classId) ||
			 !object_describe(&(ObjectAddress){object.classId, object.objectId}, subject))
		*subject = (Subject){.name = last_name(name)};
	else if (object.objectSubId != 0)
		describe_part(subject, "COLUMN", last_name(name));
}

/* Describes the altered object whose type the command's tag names, or else the first. */
static bool
describe_altered(const Command *command, Subject *subject)
{
	const EventType *tagged = event_type_by_name(GetCommandTagName(command->tag));
	bool			 found = false;
	ListCell		*cell;

	foreach(cell, command->altered)
	{
		const EventType *type;
		Subject			 candidate;

		if (!object_describe(lfirst(cell), &candidate) ||
			(type = event_type_of("ALTER", candidate.type)) == NULL)
			continue;
		if (!found || type == tagged)
			*subject = candidate;
		found = true;
		if (type == tagged)
			break;
	}
	return found;
}

/*
 * Returns the named event type, unless the subject belongs to the whole server, as a role
 * does.  Renaming or commenting on such an object raises its ALTER event instead.
 */
static const EventType *
unless_shared(const char *event, const Subject *subject)
{
	const EventType *alter = subject->type ? event_type_of("ALTER", subject->type) : NULL;

	return alter != NULL && alter->level == SCOPE_SERVER ? alter :
														   event_type_by_name(event);
}

static List *
rename_changes(const Command *command, const RenameStmt *rename)
{
	Subject subject = {0};

	switch (rename->renameType)
	{
		case OBJECT_COLUMN:
		case OBJECT_ATTRIBUTE:
		case OBJECT_TABCONSTRAINT:
			if (!OidIsValid(describe_relation(rename->relation, &subject)))
				return NIL;
			describe_part(&subject,
						  rename->renameType == OBJECT_TABCONSTRAINT ? "CONSTRAINT" :
																	   "COLUMN",
						  NULL);
			break;
		case OBJECT_DOMCONSTRAINT:
			describe_named(OBJECT_DOMAIN, rename->object, &subject);
			describe_part(&subject, "CONSTRAINT", NULL);
			break;
		default:
			if (!describe_altered(command, &subject))
				return NIL;
	}
	subject.name = rename->subname	? rename->subname :
				   rename->relation ? rename->relation->relname :
									  last_name(rename->object);
	subject.new_name = rename->newname;
	return add(NIL, unless_shared("RENAME", &subject), &subject);
}

static List *
grant_changes(const GrantStmt *grant)
{
	bool shared = grant->objtype == OBJECT_DATABASE ||
				  grant->objtype == OBJECT_TABLESPACE ||
				  grant->objtype == OBJECT_PARAMETER_ACL;
	const EventType *type = event_type_of(grant->is_grant ? "GRANT" : "REVOKE",
										  shared ? "SERVER" : "DATABASE");
	List	 *changes = NIL;
	ListCell *cell;

	foreach(cell, grant->objects)
	{
		Subject subject;

		if (IsA(lfirst(cell), RangeVar))
			(void) describe_relation(lfirst(cell), &subject);
		else
			describe_named(grant->targtype == ACL_TARGET_OBJECT ? grant->objtype :
																  OBJECT_SCHEMA,
						   lfirst(cell), &subject);
		changes = add(changes, type, &subject);
	}
	return changes;
}

/* One event for each role of a list. */
static List *
role_changes(const EventType *type, List *roles)
{
	List	 *changes = NIL;
	ListCell *cell;

	foreach(cell, roles)
	{
		Node *role = lfirst(cell);

		changes = add(changes, type,
					  &(Subject){.name = IsA(role, AccessPriv) ?
											 ((AccessPriv *) role)->priv_name :
											 last_name(role),
								 .type = "ROLE"});
	}
	return changes;
}

/* REVOKE ... OPTION FOR takes away only an option, and the membership stays. */
static const EventType *
membership_event(const GrantRoleStmt *grant)
{
#if PG_VERSION_NUM >= 160000
	bool has_option = grant->opt != NIL;
#else
	bool has_option = grant->admin_opt;
#endif

	if (grant->is_grant)
		return event_type_by_name("ADD_ROLE_MEMBER");
	return event_type_by_name(has_option ? "ALTER_ROLE" : "DROP_ROLE_MEMBER");
}

static void
describe_family(const AlterOpFamilyStmt *alter, Subject *subject)
{
	List *name = lcons(makeString(alter->amname), list_copy(alter->opfamilyname));

	describe_named(OBJECT_OPFAMILY, (Node *) name, subject);
}

static void
describe_dependent(const AlterObjectDependsStmt *alter, Subject *subject)
{
	if (alter->relation == NULL)
		describe_named(alter->objectType, alter->object, subject);
	else if (OidIsValid(describe_relation(alter->relation, subject)) &&
			 alter->objectType == OBJECT_TRIGGER)
		describe_part(subject, "TRIGGER", last_name(alter->object));
}

/*
 * Finds the object of an ALTER in the parse tree, as not all call the object access hook.
 */
static void
describe_from_tree(Node *tree, Subject *subject)
{
	switch (nodeTag(tree))
	{
		case T_AlterDomainStmt:
			describe_named(OBJECT_DOMAIN, (Node *) ((AlterDomainStmt *) tree)->typeName,
						   subject);
			break;
		case T_AlterEnumStmt:
			describe_named(OBJECT_TYPE, (Node *) ((AlterEnumStmt *) tree)->typeName,
						   subject);
			break;
		case T_AlterCollationStmt:
			describe_named(OBJECT_COLLATION,
						   (Node *) ((AlterCollationStmt *) tree)->collname, subject);
			break;
		case T_AlterOwnerStmt:
			describe_named(((AlterOwnerStmt *) tree)->objectType,
						   ((AlterOwnerStmt *) tree)->object, subject);
			break;
		case T_AlterOpFamilyStmt:
			describe_family((AlterOpFamilyStmt *) tree, subject);
			break;
		case T_AlterObjectSchemaStmt:
			subject->name = last_name(((AlterObjectSchemaStmt *) tree)->object);
			break;
		case T_AlterObjectDependsStmt:
			describe_dependent((AlterObjectDependsStmt *) tree, subject);
			break;
		case T_AlterExtensionStmt:
			subject->name = ((AlterExtensionStmt *) tree)->extname;
			break;
		case T_AlterPublicationStmt:
			subject->name = ((AlterPublicationStmt *) tree)->pubname;
			break;
		case T_AlterSubscriptionStmt:
			subject->name = ((AlterSubscriptionStmt *) tree)->subname;
			break;
		case T_AlterRoleSetStmt:
			subject->name = last_name((Node *) ((AlterRoleSetStmt *) tree)->role);
			break;
		case T_AlterDatabaseSetStmt:
			subject->name = ((AlterDatabaseSetStmt *) tree)->dbname;
			break;
		default:
			break;
	}
}

static List *
alter_changes(const Command *command)
{
	const char		*tag = GetCommandTagName(command->tag);
	const EventType *type = NULL;
	Subject			 subject = {0};

	if (!describe_altered(command, &subject))
	{
		if (IsA(command->tree, AlterObjectSchemaStmt) &&
			((AlterObjectSchemaStmt *) command->tree)->missing_ok)
			return NIL;
		subject.type = event_word(tag + strlen("ALTER "));
		describe_from_tree(command->tree, &subject);
	}
	if (subject.type != NULL)
		type = event_type_of("ALTER", subject.type);
	return add(NIL, type ? type : event_type_by_name(tag), &subject);
}

/*
 * Returns the changes of ALTER ...  ALL IN TABLESPACE.  Only relations of the kind that
 * the command names get events, though others may move with them.
 */
static List *
moved_relations(const Command *command, const EventType *type)
{
	List	 *changes = NIL;
	ListCell *cell;

	foreach(cell, command->altered)
	{
		Subject subject;

		if (object_describe(lfirst(cell), &subject) &&
			event_type_of("ALTER", subject.type) == type)
			changes = add(changes, type, &subject);
	}
	return changes;
}

/* Returns the command's changes, apart from the objects that it created or dropped. */
static List *
own_changes(const Command *command)
{
	const char		*tag = GetCommandTagName(command->tag);
	const EventType *tagged = event_type_by_name(tag);
	Node			*tree = command->tree;
	Subject			 subject = {0};
	Oid				 relation;

	switch (nodeTag(tree))
	{
		case T_AlterTableStmt:
			relation = describe_relation(((AlterTableStmt *) tree)->relation, &subject);
			if (!OidIsValid(relation))
				return NIL;
			subject.actions = table_actions(command, relation);
			return add(NIL, event_type_of("ALTER", subject.type), &subject);
		case T_AlterTableMoveAllStmt:
			return moved_relations(command, tagged);
		case T_AlterSeqStmt:
			relation = describe_relation(((AlterSeqStmt *) tree)->sequence, &subject);
			return OidIsValid(relation) ? add(NIL, tagged, &subject) : NIL;
		case T_RefreshMatViewStmt:
			(void) describe_relation(((RefreshMatViewStmt *) tree)->relation, &subject);
			return add(NIL, tagged, &subject);
		case T_RenameStmt:
			return rename_changes(command, (RenameStmt *) tree);
		case T_CommentStmt:
			describe_named(((CommentStmt *) tree)->objtype,
						   ((CommentStmt *) tree)->object, &subject);
			return add(NIL, unless_shared(tag, &subject), &subject);
		case T_SecLabelStmt:
			describe_named(((SecLabelStmt *) tree)->objtype,
						   ((SecLabelStmt *) tree)->object, &subject);
			return add(NIL, unless_shared(tag, &subject), &subject);
		case T_GrantStmt:
			return grant_changes((GrantStmt *) tree);
		case T_GrantRoleStmt:
			return role_changes(membership_event((GrantRoleStmt *) tree),
								((GrantRoleStmt *) tree)->granted_roles);
		case T_DropOwnedStmt:
			return role_changes(tagged, ((DropOwnedStmt *) tree)->roles);
		case T_ReassignOwnedStmt:
			return role_changes(tagged, ((ReassignOwnedStmt *) tree)->roles);
		case T_ImportForeignSchemaStmt:
			describe_named(OBJECT_SCHEMA,
						   (Node *) makeString(
							   ((ImportForeignSchemaStmt *) tree)->local_schema),
						   &subject);
			return add(NIL, tagged, &subject);
		case T_AlterDefaultPrivilegesStmt:
			return add(NIL, tagged, &subject);
		case T_AlterSystemStmt:
			subject = (Subject){.name = ((AlterSystemStmt *) tree)->setstmt->name,
								.type = "PARAMETER"};
			return add(NIL, event_type_by_name("ALTER_INSTANCE"), &subject);
		default:
			return strncmp(tag, "ALTER ", strlen("ALTER ")) == 0 ?
					   alter_changes(command) :
					   NIL;
	}
}

/* CREATE OR REPLACE VIEW calls no hook for a view that exists. */
static List *
replaced_view(const Command *command)
{
	RangeVar	 *view = ((ViewStmt *) command->tree)->view;
	ObjectAddress object = {RelationRelationId};
	Subject		  subject;

	object.objectId =
		get_relname_relid(view->relname, RangeVarGetCreationNamespace(view));
	if (!object_describe(&object, &subject))
		return NIL;
	return add(NIL, event_type_by_name("CREATE_VIEW"), &subject);
}

static bool
has_relation(List *objects)
{
	ListCell *cell;

	foreach(cell, objects)
	{
		if (((ObjectAddress *) lfirst(cell))->classId == RelationRelationId)
			return true;
	}
	return false;
}

List *
statement_changes(const Command *command)
{
	List			*changes = own_changes(command);
	ObjectAddresses *seen = new_object_addresses();
	ListCell		*cell;

	if (IsA(command->tree, ViewStmt) && !has_relation(command->created))
		return replaced_view(command);
	foreach(cell, command->created)
	{
		Change *change;

		/* A type or an operator may first be made as a shell. */
		if (object_address_present(lfirst(cell), seen))
			continue;
		add_exact_object_address(lfirst(cell), seen);
		change = object_change(command, "CREATE", lfirst(cell));
		if (change != NULL)
			changes = lappend(changes, change);
	}
	free_object_addresses(seen);
	return list_concat(changes, command->dropped);
}
