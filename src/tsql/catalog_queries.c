/*
 * catalog_queries.c
 *	  Understands the ways in which a script asks whether something exists.
 *
 * A query may read one catalog view, perhaps joined to sys.schemas, and compare
 * columns that we know with constants.  For anything else the functions here
 * return NULL or false: a guess could drop a queue.
 *
 * A database that the script asks about is taken to be this one.
 */
#include "postgres.h"

#include "tsql/parser.h"

typedef enum Contents
{
	HAS_DEFINITIONS, /* named by bytes, in no schema */
	HAS_COLLECTIONS,
	HAS_NOTIFICATIONS,
	HAS_ENDPOINTS,
	HAS_DATABASES,
	HAS_SCHEMAS,
	HAS_ROLES,
	HAS_QUEUES,
	HAS_ROUTINES,
	HAS_RELATIONS,
	HAS_OBJECTS, /* any of the last three */
} Contents;

typedef struct CatalogView
{
	const char *name;
	Contents	contents;
	const char *equivalent;
	const char *columns; /* that mean the same in both, other than the name */
} CatalogView;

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
	{"tables", HAS_RELATIONS},
	{"objects", HAS_OBJECTS},
	{"sysobjects", HAS_OBJECTS},
};

/* What a query asks. */
typedef struct Question
{
	const CatalogView *view;
	Contents		   contents; /* the view's, narrowed by a test of the type */
	char			  *schemas_alias;
	ObjectName		   sought;
	bool			   by_id;	 /* the name is resolved, not matched in every schema */
	bool			   narrowed; /* to the broker's endpoint, or to this database */
	List			  *filters;
} Question;

Condition *
make_condition(ConditionKind kind, List *operands)
{
	Condition *condition = palloc(sizeof(Condition));
	ListCell  *cell;

	*condition = (Condition){.kind = kind, .operands = operands};
	foreach(cell, operands)
		condition->nullable |= ((Condition *) lfirst(cell))->nullable;
	return condition;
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
negate_if(bool negate, Condition *condition)
{
	return negate && condition ? make_condition(COND_NOT, list_make1(condition)) :
								 condition;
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

static Condition *
answer(const Parser *p, Question *q)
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

/* Sets what a query may say only once. */
static bool
take_name_into(Parser *p, char **name)
{
	Position position = current(p)->position;
	char	*value = *name == NULL ? take_value(p) : NULL;

	if (value != NULL)
		*name = checked_name(value, position);
	return value != NULL;
}

/* A string that holds a qualified name. */
static ObjectName *
take_name_in_string(Parser *p)
{
	Parser		inner = *p;
	Position	position = current(p)->position;
	char	   *value = take_value(p);
	ObjectName *name;

	if (value == NULL)
		return NULL;
	lexer_start(&inner.lexer, value, &position);
	name = take_object_name(&inner);
	if (name == NULL || current(&inner)->kind != TOKEN_END)
		return NULL;
	if (name->database != NULL)
		p->statement->database = name->database;
	return name;
}

static bool
take_sought(Parser *p, Question *q)
{
	ObjectName *name = q->sought.name == NULL && q->sought.schema == NULL ?
						   take_name_in_string(p) :
						   NULL;

	if (name != NULL)
		q->sought = *name;
	q->by_id = true;
	return name != NULL;
}

/* One of the codes in sys.objects.type. */
static bool
take_type(Parser *p, Question *q)
{
	char	*code = take_value(p);
	Token	 type = {TOKEN_WORD, code, code ? (int) strcspn(code, " ") : 0};
	Contents contents = HAS_OBJECTS;

	if (code != NULL)
		contents = token_is(&type, "SQ")			? HAS_QUEUES :
				   token_in(&type, "P PC FN IF TF") ? HAS_ROUTINES :
				   token_in(&type, "U V")			? HAS_RELATIONS :
													  HAS_OBJECTS;
	if (contents == HAS_OBJECTS ||
		(q->contents != HAS_OBJECTS && q->contents != contents))
		return false;
	q->contents = contents;
	return true;
}

/* What follows "OBJECT_ID (". */
static bool
take_object_id(Parser *p, Question *q)
{
	return take_sought(p, q) && (!take(p, ",") || take_type(p, q)) && take(p, ")");
}

static bool
take_bit(Parser *p, bool *bit)
{
	*bit = looking_at(p, "1");
	return take(p, "0") || take(p, "1");
}

static char *
column_name(ObjectName *column)
{
	if (strcmp(fold_name(column->name), "is_honor_broker_priority_on") == 0)
		return "is_broker_priority_honored";
	return column->name;
}

static bool
has_column(const Question *q, const char *column)
{
	Token word = {TOKEN_WORD, column, (int) strlen(column)};

	return strchr(column, ' ') == NULL && token_in(&word, q->view->columns);
}

/* What follows the name of a column that our view has too. */
static bool
take_filter(Parser *p, Question *q, const char *column)
{
	bool  equal = take(p, "=");
	char *text = NULL;
	bool  bit;

	if (!has_column(q, column))
		return false;
	if (strncmp(column, "is_", 3) != 0)
	{
		if (!equal || !take_name_into(p, &text))
			return false;
		q->filters = lappend(q->filters, make_argument(column, ARG_TEXT, text));
		return true;
	}
	if ((!equal && !take(p, "<>") && !take(p, "!=")) || !take_bit(p, &bit))
		return false;
	q->filters = lappend(q->filters,
						 make_argument(column, ARG_SQL, bit == equal ? "true" : "false"));
	return true;
}

static bool
take_schema_test(Parser *p, Question *q)
{
	ObjectName *other;

	if (take(p, "SCHEMA_ID ("))
		return take_name_into(p, &q->sought.schema) && take(p, ")");
	other = q->schemas_alias ? take_object_name(p) : NULL;
	return other != NULL && pg_strcasecmp(other->name, "schema_id") == 0;
}

static bool
take_notification_test(Parser *p, Question *q, const char *column)
{
	ObjectName *queue;

	if (strcmp(column, "parent_class") == 0 && token_in(current(p), "0 1"))
	{
		q->filters = lappend(q->filters, make_argument(column, ARG_SQL,
													   looking_at(p, "0") ? "0" : "1"));
		advance(p);
		return true;
	}
	queue = strcmp(column, "parent_id") == 0 && take(p, "OBJECT_ID (") ?
				take_name_in_string(p) :
				NULL;
	if (queue == NULL || !take(p, ")"))
		return false;
	q->filters = lappend(q->filters, make_argument(column, ARG_RELATION_OID,
												   fold_object_name(p, queue)));
	return true;
}

/* What follows "column =". */
static bool
take_equality(Parser *p, Question *q, const ObjectName *column)
{
	const char *name = column->name;
	char	   *type = NULL;

	if (strcmp(name, "schema_id") == 0)
		return take_schema_test(p, q);
	if (column->schema && q->schemas_alias &&
		pg_strcasecmp(column->schema, q->schemas_alias) == 0)
		return strcmp(name, "name") == 0 && take_name_into(p, &q->sought.schema);
	if (q->contents == HAS_DATABASES)
	{
		q->narrowed = true;
		if (strcmp(name, "database_id") == 0)
			return take(p, "DB_ID ( )") ||
				   (take(p, "DB_ID (") && take_value(p) && take(p, ")"));
		return strcmp(name, "name") == 0 && take_value(p) != NULL;
	}
	if (strcmp(name, "name") == 0)
		return take_name_into(p, &q->sought.name);
	if (q->contents == HAS_NOTIFICATIONS)
		return take_notification_test(p, q, name);
	if (q->contents == HAS_ENDPOINTS)
	{
		q->narrowed = true;
		if (strcmp(name, "type") == 0)
			return take(p, "3");
		return strcmp(name, "type_desc") == 0 && take_name_into(p, &type) &&
			   pg_strcasecmp(type, "SERVICE_BROKER") == 0;
	}
	if (q->contents < HAS_QUEUES)
		return false;
	if (strcmp(name, "type") == 0 || strcmp(name, "xtype") == 0)
		return take_type(p, q);
	return (strcmp(name, "object_id") == 0 || strcmp(name, "id") == 0) &&
		   take(p, "OBJECT_ID (") && take_object_id(p, q);
}

static bool take_predicates(Parser *p, Question *q, int depth);

static bool
take_predicate(Parser *p, Question *q, int depth)
{
	ObjectName *column;

	/* SSMS finds a collection by (quotename(s.name) + '.' + quotename(c.name)). */
	if (q->contents == HAS_COLLECTIONS && looking_at(p, "( QUOTENAME ( S . NAME ) +"))
	{
		skip_parentheses(p);
		return take(p, "=") && take_sought(p, q);
	}
	if (take(p, "("))
		return take_predicates(p, q, depth + 1) && take(p, ")");
	if (take(p, "SCHEMA_NAME ( SCHEMA_ID ) ="))
		return take_name_into(p, &q->sought.schema);

	column = take_object_name(p);
	if (column == NULL)
		return false;
	column->name = column_name(column);
	if (strcmp(column->name, "type") == 0 && take(p, "IN ("))
	{
		while (take_type(p, q))
		{
			if (!take(p, ","))
				return take(p, ")");
		}
		return false;
	}
	if (has_column(q, column->name))
		return take_filter(p, q, column->name);
	return take(p, "=") && take_equality(p, q, column);
}

static bool
take_predicates(Parser *p, Question *q, int depth)
{
	check_depth(p, depth);
	while (take_predicate(p, q, depth))
	{
		if (!take(p, "AND"))
			return true;
	}
	return false;
}

/* A view with its alias and its hint. */
static const CatalogView *
take_view(Parser *p, char **alias)
{
	ObjectName *name = take_object_name(p);

	if (name == NULL)
		return NULL;
	*alias = name->name;
	if (take(p, "AS") ||
		(at_name(p) && !token_in(current(p), "INNER JOIN LEFT RIGHT FULL")))
		*alias = expect_name(p, "an alias");
	(void) (take(p, "WITH ( NOLOCK )") || take(p, "( NOLOCK )"));

	for (const CatalogView *view = views; view < views + lengthof(views); view++)
	{
		if (pg_strcasecmp(name->name, view->name) != 0 ||
			(strncmp(view->name, "sys", 3) != 0 &&
			 (name->schema == NULL || pg_strcasecmp(name->schema, "sys") != 0)))
			continue;
		if (name->database != NULL && pg_strcasecmp(name->database, "master") != 0)
			p->statement->database = name->database;
		return view;
	}
	return NULL;
}

/* From FROM to the closing parenthesis. */
static bool
take_source(Parser *p, Question *q)
{
	char *alias;

	if (!take(p, "FROM") || (q->view = take_view(p, &alias)) == NULL)
		return false;
	q->contents = q->view->contents;
	if (take(p, ",") || take(p, "JOIN") || take(p, "INNER JOIN"))
	{
		const CatalogView *joined = take_view(p, &q->schemas_alias);

		if (joined == NULL || joined->contents != HAS_SCHEMAS ||
			(take(p, "ON") && !take_predicates(p, q, 1)))
			return false;
	}
	return (!take(p, "WHERE") || take_predicates(p, q, 1)) && take(p, ")");
}

/* What follows "EXISTS ( SELECT".  An aggregate would make a row out of none. */
static Condition *
take_exists(Parser *p)
{
	Question q = {0};

	(void) take(p, "TOP ( 1 )");
	while (at_name(p) || current(p)->kind == TOKEN_NUMBER ||
		   current(p)->kind == TOKEN_STRING || token_in(current(p), "* . ,"))
	{
		if (looking_at(p, "TOP 0"))
			return NULL;
		advance(p);
	}
	return take_source(p, &q) ? answer(p, &q) : NULL;
}

/* What follows "( SELECT": a count or a flag, and then its comparison. */
static Condition *
take_scalar_query(Parser *p)
{
	Question	q = {0};
	ObjectName *flag;
	Condition  *condition;

	if (take(p, "COUNT ( * )") || take(p, "COUNT ( 1 )"))
	{
		if (!take_source(p, &q))
			return NULL;
		if (take(p, "= 0") || take(p, "< 1"))
			return negate_if(true, answer(p, &q));
		if (take(p, "> 0") || take(p, ">= 1") || take(p, "<> 0") || take(p, "!= 0") ||
			(q.sought.name != NULL && take(p, "= 1")))
			return answer(p, &q);
		return NULL;
	}
	flag = take_object_name(p);
	if (flag == NULL || !take_source(p, &q) || !take_filter(p, &q, column_name(flag)))
		return NULL;
	condition = answer(p, &q);
	if (condition != NULL)
		condition->nullable = q.contents != HAS_DATABASES;
	return condition;
}

/* OBJECT_ID(...) IS NULL and the like. */
static Condition *
take_id_test(Parser *p)
{
	Question   q = {.contents = HAS_OBJECTS};
	Condition *found = NULL;

	if (take(p, "OBJECT_ID ("))
		found = take_object_id(p, &q) ? answer(p, &q) : NULL;
	else if (take(p, "DB_ID ("))
		found = take_value(p) && take(p, ")") ? make_condition(COND_TRUE, NIL) : NULL;
	else if (token_in(current(p), "SCHEMA_ID USER_ID SUSER_ID DATABASE_PRINCIPAL_ID"))
	{
		q.contents = looking_at(p, "SCHEMA_ID") ? HAS_SCHEMAS : HAS_ROLES;
		advance(p);
		if (take(p, "(") && take_name_into(p, &q.sought.name) && take(p, ")"))
			found = answer(p, &q);
	}
	if (take(p, "IS NULL"))
		return negate_if(true, found);
	return take(p, "IS NOT NULL") ? found : NULL;
}

Condition *
take_existence_test(Parser *p)
{
	if (take(p, "EXISTS ( SELECT"))
		return take_exists(p);
	if (take(p, "( SELECT"))
		return take_scalar_query(p);
	return take_id_test(p);
}
