/*
 * catalog_queries.c
 *	  Understands the ways in which a script asks whether something exists.
 *
 * A query may read one catalog view, perhaps joined to sys.schemas, and compare
 * columns that we know with constants.  For anything else the functions here
 * return NULL or false: a guess could drop a queue.
 */
#include "postgres.h"

#include "tsql/catalog_views.h"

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
		contents =
			token_is(&type, "SQ") ? HAS_QUEUES :
			token_in(&type, p->options->convert ? "P PC FN IF TF TR" : "P PC FN IF TF") ?
									HAS_ROUTINES :
			token_in(&type, "U V") ? HAS_RELATIONS :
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
	ObjectName		  *name = take_object_name(p);
	const CatalogView *view;

	if (name == NULL)
		return NULL;
	*alias = name->name;
	if (take(p, "AS") ||
		(at_name(p) && !token_in(current(p), "INNER JOIN LEFT RIGHT FULL")))
		*alias = expect_name(p, "an alias");
	(void) (take(p, "WITH ( NOLOCK )") || take(p, "( NOLOCK )"));

	/* Only a trigger that has been converted has a function of its name. */
	view = p->options->convert || pg_strcasecmp(name->name, "triggers") != 0 ?
			   catalog_view_named(name) :
			   NULL;
	if (view != NULL && name->database != NULL &&
		pg_strcasecmp(name->database, "master") != 0)
		p->statement->database = name->database;
	return view;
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
	return take_source(p, &q) ? question_condition(p, &q) : NULL;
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
			return negation_of(question_condition(p, &q));
		if (take(p, "> 0") || take(p, ">= 1") || take(p, "<> 0") || take(p, "!= 0") ||
			(q.sought.name != NULL && take(p, "= 1")))
			return question_condition(p, &q);
		return NULL;
	}
	flag = take_object_name(p);
	if (flag == NULL || !take_source(p, &q) || !take_filter(p, &q, column_name(flag)))
		return NULL;
	condition = question_condition(p, &q);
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
		found = take_object_id(p, &q) ? question_condition(p, &q) : NULL;
	else if (take(p, "DB_ID ("))
		found = take_value(p) && take(p, ")") ? make_condition(COND_TRUE, NIL) : NULL;
	else if (token_in(current(p), "SCHEMA_ID USER_ID SUSER_ID DATABASE_PRINCIPAL_ID"))
	{
		q.contents = looking_at(p, "SCHEMA_ID") ? HAS_SCHEMAS : HAS_ROLES;
		advance(p);
		if (take(p, "(") && take_name_into(p, &q.sought.name) && take(p, ")"))
			found = question_condition(p, &q);
	}
	if (take(p, "IS NULL"))
		return negation_of(found);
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
