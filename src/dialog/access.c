/*
 * access.c
 *	  Finds definitions by what a user typed, and checks rights on queues.
 *
 * A queue's view carries its privileges and its lock.  Whoever adds or removes
 * a message, or changes an endpoint, holds RowExclusiveLock on the views of the
 * queues concerned; a change to a service takes ExclusiveLock to wait for them.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "compat.h"
#include "dialog/access.h"

static const struct
{
	const char *noun;
	const char *view;
} kinds[KIND_COUNT] = {
	[KIND_SCHEMA_COLLECTION] = {"XML schema collection", "xml_schema_collections"},
	[KIND_MESSAGE_TYPE] = {"message type", "service_message_types"},
	[KIND_CONTRACT] = {"contract", "service_contracts"},
	[KIND_QUEUE] = {"queue", "service_queues"},
	[KIND_SERVICE] = {"service", "services"},
	[KIND_PRIORITY] = {"priority", "conversation_priorities"},
	[KIND_ROUTE] = {"route", "routes"},
	[KIND_LISTENER] = {"endpoint", "service_broker_endpoints"},
	[KIND_CERTIFICATE] = {"certificate", "certificates"},
	[KIND_BINDING] = {"remote service binding", "remote_service_bindings"},
};

const char *
definition_noun(DefinitionKind kind)
{
	return kinds[kind].noun;
}

/* The name without spaces and square brackets around it. */
static const char *
trim_name(const char *name, size_t *length)
{
	name += strspn(name, " \t[");
	*length = strlen(name);
	while (*length > 0 && strchr(" \t]", name[*length - 1]) != NULL)
		(*length)--;
	return name;
}

/* A name that differs only in letter case, or in spaces or brackets around it. */
const char *
definition_near_miss(DefinitionKind kind, const char *name)
{
	size_t		length;
	const char *wanted = trim_name(name, &length);
	ListCell   *cell;

	foreach(cell, definitions_all(kind))
	{
		const Definition *definition = lfirst(cell);
		size_t			  other_length;
		const char		 *other = trim_name(definition->name, &other_length);

		if (length == other_length && pg_strncasecmp(wanted, other, length) == 0)
			return definition->name;
	}
	return NULL;
}

static void *
require(DefinitionKind kind, const char *name, int number)
{
	void	   *definition = definition_by_name(kind, name);
	const char *near;

	if (likely(definition != NULL))
		return definition;
	near = definition_near_miss(kind, name);
	ereport(ERROR,
			(errcode(ERRCODE_UNDEFINED_OBJECT),
			 errmsg("%s \"%s\" does not exist", kinds[kind].noun, name),
			 errdetail_number(number),
			 near ?
				 errhint("Perhaps you meant \"%s\".  Names are compared byte for byte.",
						 near) :
				 errhint("The view broker.%s lists those that do.", kinds[kind].view)));
}

/* For DDL. */
void *
definition_require(DefinitionKind kind, const char *name)
{
	return require(kind, name, 15151);
}

/* For beginning and sending. */
void *
definition_use(DefinitionKind kind, const char *name)
{
	return require(kind, name, 208);
}

Oid
database_owner(void)
{
	HeapTuple tuple = SearchSysCache1(DATABASEOID, ObjectIdGetDatum(MyDatabaseId));
	Oid		  owner;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for database %u", MyDatabaseId);
	owner = ((Form_pg_database) GETSTRUCT(tuple))->datdba;
	ReleaseSysCache(tuple);
	return owner;
}

char *
queue_label(const Queue *queue)
{
	return quote_qualified_identifier(queue->schema, queue->base.name);
}

static void
report_no_queue(const char *name)
{
	ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT),
					name ? errmsg("\"%s\" is not a queue", name) :
						   errmsg("the queue does not exist, or has been dropped"),
					errhint("Create a queue with broker_create_queue().")));
}

Queue *
queue_require(Oid relation)
{
	Queue *queue = queue_by_relation(relation);

	if (unlikely(queue == NULL))
		report_no_queue(get_rel_name(relation));
	return queue;
}

/* Has the role any of the rights?  Nobody but a superuser has any on a missing view. */
bool
queue_allows(const Queue *queue, Oid role, AclMode right)
{
	bool missing = false;

	if (!OidIsValid(queue->relation))
		return OidIsValid(role) && superuser_arg(role);
	return OidIsValid(role) &&
		   pg_class_aclcheck_ext(queue->relation, role, right, &missing) == ACLCHECK_OK;
}

void
queue_check_right(const Queue *queue, Oid role, AclMode right)
{
	if (likely(queue_allows(queue, role, right)))
		return;

	/* The check comes before the lock, so the view may have been dropped just now. */
	if (OidIsValid(queue->relation) && get_rel_name(queue->relation) == NULL)
		report_no_queue(NULL);
	ereport(ERROR,
			(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			 errmsg("permission denied for queue \"%s\"", queue->base.name),
			 right == ACL_DELETE ?
				 errhint(
					 "Receiving from a queue, and using the dialogs of its services, needs "
					 "the DELETE privilege on it.") :
			 right == ACL_INSERT ?
				 errhint("Sending to a queue needs the INSERT privilege on it.") :
				 errhint(
					 "Looking at a queue's messages needs the SELECT privilege on it.")));
}

/* Follow this with definitions_refresh(). */
bool
queue_lock(const Queue *queue, LOCKMODE mode, bool wait)
{
	if (!OidIsValid(queue->relation))
		return true;
	if (!wait)
		return ConditionalLockRelationOid(queue->relation, mode);
	LockRelationOid(queue->relation, mode);
	return true;
}

/* Finds a queue, checks the role's right on it, and only then locks it. */
Queue *
queue_open(Oid relation, Oid role, AclMode right, LOCKMODE mode)
{
	Queue *queue;

	do
	{
		queue = queue_require(relation);
		queue_check_right(queue, role, right);
		(void) queue_lock(queue, mode, true);
	} while (definitions_refresh());
	return queue;
}
