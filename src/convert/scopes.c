/*
 * scopes.c
 *	  Finds the variable or the column that a name stands for.
 *
 * A variable loses its @, and so may have the name of a column.  Converted code
 * has PL/pgSQL prefer the variable, and such a column is given its table's name.
 * The converter's own variables start with an underscore.
 */
#include "postgres.h"

#include "convert/resolve.h"

#define SPECIAL_VARIABLES " found sqlstate sqlerrm new old "

/* A variable of such a name, even a quoted one, would hide a keyword that converted code needs. */
#define NEEDED_KEYWORDS " diagnostics stacked use_variable variable_conflict "

/* Returns the name that a parameter or a variable has in PL/pgSQL, without quotes. */
const char *
parameter_name(const char *name)
{
	const char *own = tsql_identifier(name);

	if (own[0] == '_' || own[0] == '\0' || strncmp(own, "tg_", 3) == 0 ||
		strstr(SPECIAL_VARIABLES NEEDED_KEYWORDS, psprintf(" %s ", own)))
		return tsql_identifier(psprintf("v_%s", own));
	return own;
}

static bool
is_variable(const Resolver *r, const char *name)
{
	return strstr(SPECIAL_VARIABLES, psprintf(" %s ", name)) != NULL ||
		   map_get(r->variable_names ? r->variable_names : r->taken, name) != NULL;
}

Local *
declare_local(Resolver *r, const char *name, DataType type)
{
	Local	   *local = map_get(r->locals, name);
	const char *own = parameter_name(name);

	if (local != NULL)
	{
		if (strcmp(type_sql(local->type), type_sql(type)) != 0)
			manual(r,
				   psprintf("Variable @%s is declared twice, with different types.  Rename one.",
							name));
		return local;
	}
	while (map_get(r->taken, own) != NULL)
		own = tsql_identifier(psprintf("%s_", own));
	local = make(Local);
	*local = (Local){name_sql(own), type_sql(type), type};
	map_put(r->locals, name, local);
	map_put(r->taken, own, local);
	r->declared = lappend(r->declared, local);
	return local;
}

/* Declares one of the converter's own variables, unless it is declared already. */
const char *
own_variable(Resolver *r, const char *name, const char *declared)
{
	if (map_get(r->taken, name) == NULL)
	{
		Local *local = make(Local);

		*local = (Local){name, declared};
		map_put(r->taken, name, local);
		r->declared = lappend(r->declared, local);
	}
	return name;
}

Local *
find_local(Resolver *r, const Term *variable)
{
	Local *local =
		variable->kind == TERM_VARIABLE ? map_get(r->locals, variable->text) : NULL;

	if (local == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_SYNTAX_ERROR),
				 errmsg("syntax error at line %d, column %d: expected a declared variable, found \"@%s\"",
						variable->position.line, variable->position.column,
						variable->text),
				 errhint("Declare it first.  A variable lasts until the next GO.")));
	return local;
}

Scope *
enter_scope(Resolver *r)
{
	Scope *scope = make(Scope);

	scope->outer = r->scope;
	scope->namespaces = r->scope ? r->scope->namespaces : NIL;
	return r->scope = scope;
}

void
leave_scope(Resolver *r)
{
	r->scope = r->scope->outer;
}

/*
 * Returns the name that a table goes by in a query.  Before a dot, PL/pgSQL takes the
 * routine's name for the block of its parameters, and NEW and OLD for a trigger's rows.
 */
const char *
alias_sql(const Resolver *r, const char *name)
{
	const char *sql = name_sql(name);

	if ((r->name != NULL && strcmp(name_sql(r->name), sql) == 0) ||
		(r->inserted != NULL &&
		 (pg_strcasecmp(name, "new") == 0 || pg_strcasecmp(name, "old") == 0)))
		return name_sql(psprintf("_%s", name));
	return sql;
}

Range *
add_range(Resolver *r, const char *name, Table *table)
{
	Range *range = make(Range);

	*range = (Range){tsql_identifier(name), name, alias_sql(r, name), table};
	r->scope->ranges = lappend(r->scope->ranges, range);
	return range;
}

static Range *
range_named(const Scope *scope, const char *name)
{
	const char *folded = tsql_identifier(name);
	ListCell   *cell;

	foreach(cell, scope->ranges)
	{
		if (strcmp(((Range *) lfirst(cell))->name, folded) == 0)
			return lfirst(cell);
	}
	return NULL;
}

/* Finds an entry of FROM by its name, in the innermost query only. */
Range *
find_range(Resolver *r, const char *name)
{
	return range_named(r->scope, name);
}

/* Makes the value a column of the query, and returns how a loop over that reads it. */
Typed
collect(Scope *scope, Typed value)
{
	const char *name =
		value.sql + (strchr(value.sql, '.') ? strchr(value.sql, '.') - value.sql + 1 : 0);
	const char *entry = value.sql;
	ListCell   *cell;

	if (list_length(scope->ranges) > 1 ||
		name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_")] != '\0' ||
		strchr(value.sql, '(') != NULL)
	{
		name = psprintf("_%d", list_length(scope->collected) + 1);
		entry = psprintf("%s AS %s", value.sql, name);
	}
	value.sql = psprintf("_row.%s", name);
	value.compound = false;
	foreach(cell, scope->collected)
	{
		if (strcmp(lfirst(cell), entry) == 0)
			return value;
	}
	scope->collected = add_text(scope->collected, entry);
	return value;
}

static Typed
read_field(Resolver *r, Scope *scope, const Range *range, const Field *field,
		   bool qualified)
{
	const char *name = field->written ? name_sql(field->name) : quoted_name(field->name);
	Typed value = {name, field->type, .not_null = field->not_null && !range->nullable,
				   .folded = field->folded, .is_node = field->is_node};

	if (range->table->is_queue && strcmp(field->name, "enqueue_time") == 0)
		value.sql = name = "message_enqueue_time";
	if (range->sql != NULL &&
		(qualified || scope->qualifies || is_variable(r, field->name)))
		value.sql = psprintf("%s.%s", range->sql, name);
	if (scope->collects)
		value = collect(scope, value);
	if (field->reading != NULL)
		value.sql = filled(field->reading, value.sql, NULL, NULL);
	return value;
}

Typed
field_value(Resolver *r, const Range *range, const Field *field, bool qualified)
{
	return read_field(r, r->scope, range, field, qualified);
}

static Field *
unknown_field(const char *name)
{
	Field *field = make(Field);

	*field = (Field){tsql_identifier(name), name, type_of(TYPE_UNKNOWN)};
	return field;
}

/* Returns the name of the range's view if that is in schema sys, and otherwise NULL. */
static const char *
system_view_of(const Range *range)
{
	const ObjectName *object = range->source && range->source->kind == SOURCE_TABLE ?
								   range->source->table->object :
								   NULL;

	return object && object->schema && strcmp(object->schema, "sys") == 0 ? object->name :
																			NULL;
}

Typed
resolve_column(Resolver *r, const Term *term)
{
	const char *name = llast(term->parts);
	int			count = list_length(term->parts);
	const char *view = NULL; /* one of sys that might have had the column */
	ListCell   *cell;

	for (Scope *scope = r->scope; scope != NULL; scope = scope->outer)
	{
		const Range *named =
			count > 1 ? range_named(scope, list_nth(term->parts, count - 2)) : NULL;
		const Range *unknown = NULL;
		int			 unknowns = 0;

		foreach(cell, scope->ranges)
		{
			const Range *range = lfirst(cell);
			const Field *field = find_field(range->table, name);

			if (count > 1 ? range != named : range->only_qualified)
				continue;
			if (field != NULL)
				return read_field(r, scope, range, field,
								  count > 1 || list_length(scope->ranges) > 1 ||
									  scope != r->scope);
			view = view ? view : system_view_of(range);
			if (!range->table->known)
			{
				unknown = range;
				unknowns++;
			}
		}
		if (unknowns > 1 && is_variable(r, tsql_identifier(name)))
			return manual(r,
						  psprintf("Column %s has the name of a variable.  Give it its table's name.",
								   name));
		if (unknown != NULL)
			return read_field(r, scope, unknown, unknown_field(name), count > 1);
		if (named != NULL)
			break;
	}
	if (view != NULL)
		return manual(r,
					  psprintf("View sys.%s lacks the column %s here.  Leave it out, or use PostgreSQL's catalogs.",
							   view, name));
	return manual(r,
				  psprintf("There is no column %s here.  Correct the name, or add the column.",
						   joined(term->parts, ".")));
}
