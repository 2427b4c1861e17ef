/*
 * objects.c
 *	  Finds the table, queue, view or procedure that a name stands for.
 *
 * The script's own definitions come before the database's.  Converted code names
 * every object with its schema, since a reader has a search path of its own.
 */
#include "postgres.h"

#include "convert/resolve.h"

/* SQL Server's views show these times in UTC, and the others in local time. */
#define TIMES_IN_UTC " enqueue_time message_enqueue_time lifetime dialog_timer "

/* Columns of a queue here that SQL Server's lack */
#define ADDED_TO_QUEUE \
	" message_text conversation_id far_service message_key attempt enqueue_time "

/* Every column in this SQL has its table's name, or a variable could stand in for it. */
#define USER_SCHEMAS \
	"NOT IN (SELECT n.oid FROM pg_namespace n WHERE n.nspname ~ '^(pg_|information_schema$|broker$|broker_internal$)')"

#define OBJECTS \
	"(SELECT q.name::text, q.object_id::bigint, q.schema_id::bigint, q.type, q.type_desc, q.is_ms_shipped FROM broker.service_queues q\n" \
	" UNION ALL SELECT c.relname, c.oid::bigint, c.relnamespace::bigint, 'U', 'USER_TABLE', false FROM pg_class c\n" \
	"   WHERE c.relkind IN ('r', 'p') AND c.relnamespace " USER_SCHEMAS "\n" \
	" UNION ALL SELECT p.proname, p.oid::bigint, p.pronamespace::bigint, 'P', 'SQL_STORED_PROCEDURE', false FROM pg_proc p\n" \
	"   WHERE p.prokind = 'p' AND p.pronamespace " USER_SCHEMAS ")"

static bool
is_listed(const char *list, const char *name)
{
	return strstr(list, psprintf(" %s ", name)) != NULL;
}

const char *
schema_for(Resolver *r, const Reference *reference, bool is_routine, bool creates)
{
	const ObjectName *object = reference->object;
	const char		 *schema = tsql_schema_of(r->project->style, object, is_routine);
	const char		 *first = catalog_creation_schema();

	if (reference->remote)
		manual(r,
			   "Linked servers are not converted.  Use a foreign table, or send a message.");
	else if (object->database != NULL && object->name[0] != '#')
		remark(r, psprintf("Objects of database \"%s\" are taken to be in this one.",
						   object->database));
	if (object->name[0] == '#')
		return "pg_temp";
	if (object->schema != NULL)
		r->needs = lappend(r->needs, psprintf("schema %s", object->schema));
	if (schema == NULL && !creates &&
		!map_get(is_routine ? r->project->procedures : r->project->tables,
				 quote_qualified_identifier(first, object->name)))
		schema = catalog_schema_on_path(object->name, is_routine);
	return schema ? schema : first;
}

const char *
object_sql(Resolver *r, const Reference *reference, bool is_routine, bool creates)
{
	if (strpbrk(reference->dotted, "\r\n") != NULL)
		return manual(r, "A name has a line end in it.  Rename the object.").sql;
	if (creates && strlen(reference->written) >= NAMEDATALEN)
		remark(r, psprintf("Its name is shortened to %s.", reference->object->name));
	return quote_qualified_identifier(schema_for(r, reference, is_routine, creates),
									  reference->object->name);
}

/* A column that another tool has created may have capitals in its name. */
Field *
find_field(const Table *table, const char *name)
{
	const char *folded = tsql_identifier(name);
	ListCell   *cell;

	foreach(cell, table->fields)
	{
		Field *field = lfirst(cell);

		if (field->name != NULL && pg_strcasecmp(field->name, folded) == 0)
			return field;
	}
	return NULL;
}

static Field *
add_field(Table *table, const char *name, DataType type)
{
	Field *field = make(Field);

	*field = (Field){name, name, type};
	table->fields = lappend(table->fields, field);
	return field;
}

/* Gives the columns of one of the broker's views the types that SQL Server's have. */
static Table *
as_system_view(Table *table)
{
	ListCell *cell;

	foreach(cell, table->fields)
	{
		Field *field = lfirst(cell);

		field->written = field->name;
		if (field->type.kind == TYPE_OFFSET)
		{
			field->type = type_of(TYPE_DATETIME);
			field->reading = is_listed(TIMES_IN_UTC, field->name) ?
								 "($1 AT TIME ZONE 'UTC')::timestamp(3)" :
								 "$1::timestamp(3)";
		}
	}
	return table;
}

Table *
queue_table(const char *sql)
{
	Table	 *table = make(Table);
	ListCell *cell;

	*table = (Table){sql, catalog_message_fields(), true, true};
	add_field(table, "enqueue_time", type_of(TYPE_OFFSET));
	foreach(cell, table->fields)
	{
		Field *field = lfirst(cell);

		field->added = is_listed(ADDED_TO_QUEUE, field->name);
		if (field->type.kind == TYPE_STRING && !field->added)
			field->type.length = 256;
	}
	return as_system_view(table);
}

static Table *
system_view(Resolver *r, const char *name)
{
	Table *table = make(Table);

	table->known = true;
	if (is_listed(" objects procedures tables schemas ", name))
	{
		add_field(table, "name", string_type(128))->folded = true;
		add_field(table, "schema_id", type_of(TYPE_BIGINT));
		table->sql =
			"(SELECT n.nspname::text AS name, n.oid::bigint AS schema_id FROM pg_namespace n)";
		if (name[0] == 's')
			return table;
		table->sql = name[0] == 'o' ?
						 OBJECTS :
						 psprintf("(SELECT * FROM %s AS _o WHERE _o.type = '%c')",
								  OBJECTS, name[0] == 'p' ? 'P' : 'U');
		add_field(table, "object_id", type_of(TYPE_BIGINT));
		add_field(table, "type", string_type(2));
		add_field(table, "type_desc", string_type(60));
		add_field(table, "is_ms_shipped", type_of(TYPE_BIT));
		if (name[0] == 'o')
			remark(r, "Here sys.objects has only queues, tables and procedures.");
		return table;
	}
	table = is_listed(" errors dead_letters counters queue_stats message ", name) ?
				NULL :
				catalog_table("broker", name);
	if (table == NULL)
	{
		manual(r, psprintf("View sys.%s has no equivalent.  Use PostgreSQL's catalogs.",
						   name));
		return NULL;
	}
	if (strcmp(name, "service_queues") == 0)
		find_field(table, "name")->folded = true;
	if (strcmp(name, "databases") == 0)
	{
		table->sql =
			"(SELECT d.*, p.oid::bigint AS database_id FROM broker.databases d JOIN pg_database p ON p.datname = d.name)";
		add_field(table, "database_id", type_of(TYPE_BIGINT));
		find_field(table, "name")->reading = "lower($1)";
		find_field(table, "name")->folded = true;
	}
	return as_system_view(table);
}

/* As in T-SQL, a routine may name a table that does not exist yet. */
Table *
find_table(Resolver *r, const Reference *reference)
{
	const ObjectName *object = reference->object;
	bool		in_sys = object->schema != NULL && strcmp(object->schema, "sys") == 0;
	const char *sql = in_sys ? "sys" : object_sql(r, reference, false, false);
	Table	   *table;

	if (object->schema == NULL && r->inserted != NULL &&
		is_listed(" inserted deleted ", object->name))
		return object->name[0] == 'i' ? r->inserted : r->deleted;
	r->needs = lappend(r->needs, tsql_object_key("object", object));
	if (in_sys)
		table = system_view(r, object->name);
	else if ((table = map_get(r->temporary_tables, sql)) == NULL &&
			 (table = map_get(r->project->tables, sql)) == NULL)
	{
		if (strncmp(object->name, "##", 2) == 0)
			manual(r,
				   "Global temporary tables have no equivalent.  Use an unlogged table.");
		else if (object->name[0] == '#' && (r->inserted != NULL || r->has_event))
			manual(r,
				   "A trigger has its owner's rights, which any writer could take over through a temporary table.  Use a permanent one, or a setting.");
		else if ((object->schema != NULL &&
				  strcmp(object->schema, "information_schema") == 0) ||
				 (object->database != NULL && strncmp(object->name, "sys", 3) == 0) ||
				 is_listed(" sysobjects syscolumns sysprocesses sysdatabases spt_values ",
						   object->name))
			manual(r, psprintf("View %s is not converted.  Use PostgreSQL's catalogs.",
							   reference->dotted));
		table = catalog_table(schema_for(r, reference, false, false), object->name);
		if (table != NULL ? table->is_queue :
							name_set_has(r->project->script->queues, object->name))
			table = queue_table(sql);
		if (table == NULL)
			remark(r,
				   psprintf("Table %s does not exist yet, so its columns and their types are not checked.",
							sql));
	}
	if (table == NULL)
	{
		table = make(Table);
		table->sql = sql;
	}
	return table;
}

Procedure *
find_procedure(Resolver *r, const Reference *reference)
{
	const char *sql = object_sql(r, reference, true, false);
	Procedure  *procedure = map_get(r->project->procedures, sql);

	if (procedure == NULL)
		procedure = catalog_procedure(schema_for(r, reference, true, false),
									  reference->object->name);
	if (procedure == NULL)
	{
		procedure = make(Procedure);
		procedure->sql = sql;
	}
	return procedure;
}
