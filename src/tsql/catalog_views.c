/*
 * catalog_views.c
 *	  Puts a question about SQL Server's catalog as one about ours.
 *
 * A database that the script asks about is taken to be this one.
 */
#include "postgres.h"

#include "tsql/catalog_views.h"

static const CatalogView views[] = {
	{"service_message_types", HAS_DEFINITIONS, "broker.service_message_types"},
	{"service_contracts", HAS_DEFINITIONS, "broker.service_contracts"},
	{"services", HAS_DEFINITIONS, "broker.services"},
	{"conversation_priorities", HAS_DEFINITIONS, "broker.conversation_priorities"},
	{"routes", HAS_DEFINITIONS, "broker.routes", "REMOTE_SERVICE_NAME ADDRESS"},
	{"remote_service_bindings", HAS_DEFINITIONS, "broker.remote_service_bindings",
	 "REMOTE_SERVICE_NAME"},
	{"certificates", HAS_DEFINITIONS, "broker.certificates"},
	{"xml_schema_collections", HAS_COLLECTIONS, "broker.xml_schema_collections"},
	{"event_notifications", HAS_NOTIFICATIONS, "broker.event_notifications",
	 "SERVICE_NAME"},
	{"server_event_notifications", HAS_DEFINITIONS, "broker.server_event_notifications",
	 "SERVICE_NAME"},
	{"endpoints", HAS_ENDPOINTS, "broker.service_broker_endpoints"},
	{"tcp_endpoints", HAS_ENDPOINTS, "broker.service_broker_endpoints"},
	{"service_broker_endpoints", HAS_DEFINITIONS, "broker.service_broker_endpoints"},
	{"databases", HAS_DATABASES, "broker.databases",
	 "IS_BROKER_ENABLED IS_BROKER_PRIORITY_HONORED"},
	{"sysdatabases", HAS_DATABASES, "broker.databases"},
	{"schemas", HAS_SCHEMAS},
	{"database_principals", HAS_ROLES},
	{"server_principals", HAS_ROLES},
	{"service_queues", HAS_QUEUES, "broker.service_queues",
	 "IS_ACTIVATION_ENABLED IS_RECEIVE_ENABLED IS_ENQUEUE_ENABLED IS_RETENTION_ENABLED "
	 "IS_POISON_MESSAGE_HANDLING_ENABLED IS_MS_SHIPPED"},
	{"procedures", HAS_ROUTINES},
	{"triggers", HAS_ROUTINES},
	{"tables", HAS_RELATIONS},
	{"objects", HAS_OBJECTS},
	{"sysobjects", HAS_OBJECTS},
};

/* Returns NULL for one that we do not know.  Only the oldest need no schema. */
const CatalogView *
catalog_view_named(const ObjectName *name)
{
	bool in_sys = name->schema != NULL && pg_strcasecmp(name->schema, "sys") == 0;

	for (const CatalogView *view = views; view < views + lengthof(views); view++)
	{
		if (pg_strcasecmp(name->name, view->name) == 0 &&
			(in_sys || strncmp(view->name, "sys", 3) == 0))
			return view;
	}
	return NULL;
}

static Condition *
has_row(const char *view, List *filters, const char *column, ArgumentKind kind,
		const void *value)
{
	Condition *condition = make_condition(COND_HAS_ROW, NIL);

	condition->view = view;
	condition->filters =
		value ? lappend(filters, make_argument(column, kind, value)) : filters;
	return condition;
}

/* In any letter case. */
Condition *
endpoint_exists(char *name)
{
	Condition *condition = has_row("broker.service_broker_endpoints", NIL, "name",
								   ARG_TEXT, fold_name(name));

	condition->folded = true;
	return condition;
}

/* A queue may well be called Events or Log, as objects of the server and the broker are. */
static Condition *
has_user_object(const char *catalog, const char *schema_column, const char *name_column,
				const char *name)
{
	Condition *condition = has_row(catalog, NIL, name_column, ARG_TEXT, name);

	condition->schema_column = schema_column;
	return condition;
}

static Condition *
is_found(ArgumentKind kind, const ObjectName *name)
{
	Condition *condition = make_condition(COND_FOUND, NIL);

	condition->filters = list_make1(make_argument(NULL, kind, name));
	return condition;
}

static Condition *
object_condition(const Question *q, Contents contents, const ObjectName *name)
{
	bool  exact = q->by_id || name->schema != NULL;
	List *any;

	if (contents == HAS_QUEUES)
		return exact ? has_row("broker.service_queues", q->filters, "queue",
							   ARG_RELATION_OID, name) :
					   has_row("broker.service_queues", q->filters, "name", ARG_TEXT,
							   name->name);
	if (contents == HAS_ROUTINES)
		return exact ? is_found(ARG_ROUTINE, name) :
					   has_user_object("pg_catalog.pg_proc", "pronamespace", "proname",
									   name->name);
	if (contents == HAS_RELATIONS)
		return exact ? is_found(ARG_RELATION_OID, name) :
					   has_user_object("pg_catalog.pg_class", "relnamespace", "relname",
									   name->name);

	any = list_make2(object_condition(q, HAS_RELATIONS, name),
					 object_condition(q, HAS_ROUTINES, name));

	/* A script's own schema may be called Broker, which the others pass over. */
	return make_condition(COND_OR,
						  exact ? any :
								  lappend(any, object_condition(q, HAS_QUEUES, name)));
}

/* Returns NULL if it cannot be put. */
Condition *
question_condition(const Parser *p, Question *q)
{
	ObjectName *name = simple_name(q->sought.name, p->statement->position);

	name->schema = q->sought.schema;
	if (q->contents == HAS_DATABASES && q->narrowed && q->filters == NIL)
		return make_condition(COND_TRUE, NIL);
	if (q->contents == HAS_DATABASES)
		return q->narrowed ?
				   has_row(q->view->equivalent, q->filters, NULL, ARG_SQL, NULL) :
				   NULL;
	if (name->name == NULL && (q->contents > HAS_DATABASES || name->schema != NULL ||
							   (q->contents == HAS_ENDPOINTS && !q->narrowed)))
		return NULL;
	if (q->contents >= HAS_QUEUES)
		return object_condition(q, q->contents, fold_object_name(p, name));
	if (name->schema != NULL && q->contents != HAS_COLLECTIONS)
		return NULL;
	if (q->contents == HAS_SCHEMAS)
		return is_found(ARG_SCHEMA_OID, fold_object_name(p, name));
	if (q->contents == HAS_ROLES)
		return has_row("pg_catalog.pg_roles", NIL, "rolname", ARG_IDENTIFIER,
					   role_named(p, name->name, name->position));
	return has_row(q->view->equivalent, q->filters, "name", ARG_TEXT,
				   name->name ? flat_name(name) : NULL);
}
