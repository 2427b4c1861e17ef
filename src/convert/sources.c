/*
 * sources.c
 *	  Resolves the entries of FROM and WITH.
 *
 * A table variable is a jsonb array with an object for each row, because it must
 * outlast a rollback, as a temporary table would not.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "convert/resolve.h"

/* Returns each column's name and type, with commas between them. */
const char *
typed_columns(const Table *table)
{
	List	 *columns = NIL;
	ListCell *cell;

	foreach(cell, table->fields)
		columns =
			add_text(columns, psprintf("%s %s", name_sql(((Field *) lfirst(cell))->name),
									   type_sql(((Field *) lfirst(cell))->type)));
	return joined(columns, ", ");
}

/* Returns an entry of FROM that reads the rows of a jsonb array. */
const char *
rows_sql(const Table *table, const char *rows, const char *alias)
{
	return psprintf("jsonb_to_recordset(%s) AS %s (%s)", rows, alias,
					typed_columns(table));
}

/* Describes a query's rows as a table.  Sets "list" to the column names that follow its alias. */
static Table *
derived_table(List *fields, bool known, List *names, const char **list)
{
	Table *table = make(Table);
	List  *quoted = NIL;

	*table = (Table){.fields = fields, .known = known};
	for (int i = 0; i < list_length(names); i++)
	{
		quoted = add_text(quoted, name_sql(list_nth(names, i)));
		if (i < list_length(fields))
		{
			Field *field = list_nth(fields, i);

			field->written = list_nth(names, i);
			field->name = tsql_identifier(field->written);
		}
	}
	*list = names ? psprintf(" (%s)", joined(quoted, ", ")) : "";
	return table;
}

static Field *
new_field(DataType type)
{
	Field *field = make(Field);

	field->type = type;
	return field;
}

static const char *
resolve_derived(Resolver *r, const Source *source, Table **table, const char **names)
{
	ResolvedQuery query;

	if (source->query->xml.mode != FOR_XML_NONE)
	{
		Typed xml = resolve_for_xml(r, source->query);

		*table = derived_table(list_make1(new_field(xml.type)), true,
							   source->column_names, names);
		return psprintf("SELECT %s", xml.sql);
	}
	query = resolve_query(r, source->query, false);
	*table = derived_table(query.fields, query.all_known, source->column_names, names);
	return query.sql;
}

/* Returns the clause, with a line end if there is one. */
const char *
resolve_with(Resolver *r, const With *with)
{
	List	 *queries = NIL;
	ListCell *cell;

	if (with->namespaces != NIL)
		r->scope->namespaces = with->namespaces;
	foreach(cell, with->queries)
	{
		const Source *source = lfirst(cell);
		Range		 *range = make(Range);
		const char	 *names;
		const char	 *sql;

		/* It has no table until its query has been resolved. */
		range->name = tsql_identifier(source->alias);
		r->scope->queries = lappend(r->scope->queries, range);
		sql = resolve_derived(r, source, &range->table, &names);
		range->table->sql = name_sql(source->alias);
		queries =
			add_text(queries, psprintf("%s%s AS (%s)", range->table->sql, names, sql));
	}
	return queries ? psprintf("WITH %s\n", joined(queries, ",\n")) : "";
}

static Table *
find_with_query(Resolver *r, const ObjectName *object)
{
	ListCell *cell;

	for (const Scope *scope = r->scope; scope != NULL && object->schema == NULL;
		 scope = scope->outer)
	{
		foreach(cell, scope->queries)
		{
			const Range *range = lfirst(cell);

			if (strcmp(range->name, object->name) != 0)
				continue;
			if (range->table != NULL)
				return range->table;
			manual(r, "A recursive query is not converted.  Use WITH RECURSIVE.");
		}
	}
	return NULL;
}

/* Monitoring queries read these views to count the messages in a queue's hidden table. */
static bool
counts_stored_rows(const ObjectName *object)
{
	return object->schema != NULL && strcmp(object->schema, "sys") == 0 &&
		   strstr(" partitions internal_tables dm_db_partition_stats ",
				  psprintf(" %s ", object->name)) != NULL;
}

static const char *
resolve_table(Resolver *r, const Source *source)
{
	Table *table = find_with_query(r, source->table->object);
	bool   stored = table == NULL;
	Range *range;

	if (stored && counts_stored_rows(source->table->object))
	{
		manual(r,
			   psprintf("View sys.%s is not converted, since a queue has no table of its own here.  For the depth of each queue, read broker.queue_stats.",
						source->table->object->name));
		table = make(Table);
		table->sql = "sys";
	}
	else if (stored)
		table = find_table(r, source->table);
	r->missing_tables += !table->known;
	range = add_range(r, source->alias ? source->alias : source->table->written, table);
	range->source = source;
	stored &= table != r->inserted && table != r->deleted && !table->is_queue &&
			  table->sql[0] != '(' && strncmp(table->sql, "broker.", 7) != 0;
	if (stored && (source->hints & HINT_LOCK_TABLE))
		r->table_locks = add_text(r->table_locks, table->sql);
	else if (stored && (source->hints & (HINT_LOCK_ROWS | HINT_SKIP_LOCKED)))
		r->scope->locked = lappend(r->scope->locked, range);
	if (source->alias == NULL && table->sql[0] != '(' && table != r->inserted &&
		table != r->deleted && strcmp(range->sql, name_sql(range->name)) == 0)
		return table->sql;
	return strcmp(table->sql, range->sql) == 0 ?
			   table->sql :
			   psprintf("%s AS %s", table->sql, range->sql);
}

static const char *
resolve_table_variable(Resolver *r, const Source *source)
{
	const Local *local = find_local(r, source->term);
	Range		*range;

	if (local->table == NULL)
	{
		add_range(r, source->alias ? source->alias : "?", make(Table));
		return manual(r,
					  psprintf("@%s is no table variable that is declared with its columns.",
							   source->term->text))
			.sql;
	}
	range =
		add_range(r, source->alias ? source->alias : psprintf("@%s", source->term->text),
				  local->rows);
	range->source = source;
	return rows_sql(local->rows, local->sql, range->sql);
}

static const char *
resolve_values(Resolver *r, const Source *source, Table **table, const char **names)
{
	int	   width = list_length(linitial(source->rows));
	List **rows = palloc0(list_length(source->rows) * sizeof(List *));
	List  *fields = NIL;
	List  *texts = NIL;

	for (int column = 0; column < width; column++)
	{
		List *values = NIL;
		List *sql;

		for (int i = 0; i < list_length(source->rows); i++)
		{
			List *row = list_nth(source->rows, i);

			values =
				lappend(values,
						boxed(list_length(row) == width ?
								  resolve_value(r, list_nth(row, column)) :
								  manual(r, "The rows of VALUES differ in length.")));
		}
		fields = lappend(fields, new_field(unify(r, values, &sql).type));
		for (int i = 0; i < list_length(sql); i++)
			rows[i] = lappend(rows[i], list_nth(sql, i));
	}
	for (int i = 0; i < list_length(source->rows); i++)
		texts = add_text(texts, psprintf("(%s)", joined(rows[i], ", ")));
	*table = derived_table(fields, true, source->column_names, names);
	return psprintf("VALUES %s", joined(texts, ", "));
}

static void
make_nullable(List *ranges, int first, int end)
{
	for (int i = first; i < end; i++)
		((Range *) list_nth(ranges, i))->nullable = true;
}

static const char *
resolve_join(Resolver *r, const Source *join)
{
	static const char *const words[] = {"JOIN",		 "LEFT JOIN",  "RIGHT JOIN",
										"FULL JOIN", "CROSS JOIN", "CROSS JOIN",
										"LEFT JOIN"};
	int						 first = list_length(r->scope->ranges);
	const char				*left = resolve_source(r, join->left);
	int						 middle = list_length(r->scope->ranges);
	const char				*right = resolve_source(r, join->right);

	if (join->right->kind == SOURCE_JOIN)
		right = psprintf("(%s)", right);
	else if (join->join >= JOINED_CROSS_APPLY && join->right->kind > SOURCE_VARIABLE)
		right = psprintf("LATERAL %s", right);
	if (join->join == JOINED_LEFT || join->join == JOINED_FULL ||
		join->join == JOINED_OUTER_APPLY)
		make_nullable(r->scope->ranges, middle, list_length(r->scope->ranges));
	if (join->join == JOINED_RIGHT || join->join == JOINED_FULL)
		make_nullable(r->scope->ranges, first, middle);
	return psprintf("%s\n%s %s%s%s", left, words[join->join], right,
					join->term || join->join == JOINED_OUTER_APPLY ? " ON " : "",
					join->term						 ? resolve_condition(r, join->term) :
					join->join == JOINED_OUTER_APPLY ? "true" :
													   "");
}

/* Adds the source's ranges to the scope, and returns it as SQL. */
const char *
resolve_source(Resolver *r, const Source *source)
{
	Table	   *table = make(Table);
	const char *names = "";
	const char *sql;

	check_stack_depth();
	r->line = source->position.line;
	r->fallible = true;
	switch (source->kind)
	{
		case SOURCE_TABLE:
			return resolve_table(r, source);
		case SOURCE_VARIABLE:
			return resolve_table_variable(r, source);
		case SOURCE_JOIN:
			return resolve_join(r, source);
		case SOURCE_QUERY:
			sql = psprintf("(%s)", resolve_derived(r, source, &table, &names));
			break;
		case SOURCE_VALUES:
			sql = psprintf("(%s)", resolve_values(r, source, &table, &names));
			break;
		case SOURCE_NODES:
			sql = resolve_method(r, source->term).sql;
			table = derived_table(list_make1(new_field(type_of(TYPE_XML))), true,
								  source->column_names, &names);
			((Field *) linitial(table->fields))->is_node = true;
			break;
		default:
			sql = manual(r, source->manual).sql;
	}
	return psprintf("%s AS %s%s", sql,
					add_range(r, source->alias ? source->alias : "?", table)->sql, names);
}
