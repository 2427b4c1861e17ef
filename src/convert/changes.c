/*
 * changes.c
 *	  Writes INSERT, UPDATE and DELETE.
 */
#include "postgres.h"

#include "convert/write.h"

#define CHANGED_ROWS "SELECT * FROM _changed"

/* Where rows are put: a table, or a table variable */
typedef struct Target
{
	Table		*table;
	const Local *local;
	List		*fields;
	List		*types;
	const char	*columns; /* the list of columns, after a space; may be empty */
} Target;

/* Returns the named columns.  Without names, it returns all that an INSERT gives values to. */
List *
target_fields(Writer *w, const Table *table, List *names)
{
	List	 *fields = NIL;
	ListCell *cell;

	foreach(cell, names ? NIL : table->fields)
	{
		if (!((Field *) lfirst(cell))->identity && !((Field *) lfirst(cell))->computed)
			fields = lappend(fields, lfirst(cell));
	}
	foreach(cell, names)
	{
		Field *field = find_field(table, lfirst(cell));

		if (field == NULL)
		{
			if (table->known)
				manual(&w->r,
					   psprintf("Table %s has no column %s.  Correct the name, or add the column.",
								table->sql, (char *) lfirst(cell)));
			field = make(Field);
			field->name = tsql_identifier(lfirst(cell));
			field->written = lfirst(cell);
		}
		fields = lappend(fields, field);
	}
	return fields;
}

static const char *
column_sql(const Field *field)
{
	return field->written ? name_sql(field->name) : quoted_name(field->name);
}

/* Finds where an INSERT or an INTO puts rows of that width.  Returns false if that is manual. */
static bool
find_target(Writer *w, const Source *source, int width, Target *target)
{
	List	 *names = NIL;
	ListCell *cell;

	*target = (Target){.local = source->kind == SOURCE_VARIABLE ?
									find_local(&w->r, source->term) :
									NULL};
	if (source->kind == SOURCE_MANUAL ||
		(target->local != NULL && target->local->table == NULL))
	{
		manual(&w->r,
			   source->manual ?
				   source->manual :
				   "This variable is no table variable that is declared with its columns.");
		return false;
	}
	target->table =
		target->local ? target->local->rows : find_table(&w->r, source->table);
	w->r.missing_tables += !target->table->known;
	target->fields =
		width > 0 ? target_fields(w, target->table, source->column_names) : NIL;
	if (list_length(target->fields) != width)
	{
		manual(&w->r,
			   target->table->known || source->column_names ?
				   "The numbers of columns and of values differ.  List both." :
				   "The columns of this table are not known.  List them, or pass the table's file too.");
		return false;
	}
	foreach(cell, target->fields)
	{
		names = add_text(names, column_sql(lfirst(cell)));
		target->types = lappend(target->types, &((Field *) lfirst(cell))->type);
	}
	target->columns = names ? psprintf(" (%s)", joined(names, ", ")) : "";
	w->wrote |= target->local == NULL;
	w->r.fallible = true;
	return true;
}

static void
append_to_variable(Writer *w, const Target *target, const char *query)
{
	emit(w, "%s := %s;", own_variable(&w->r, "_added", "jsonb"),
		 rows_as_array(w, target->local, target->fields, query));
	write_appended(w, target->local, "_added");
	set_count(w, "jsonb_array_length(_added)");
}

/* Writes RECEIVE INTO, which appends the rows to a table variable. */
void
write_rows_into(Writer *w, const Source *into, const Select *query,
				const ResolvedQuery *rows)
{
	Target target;

	if (into->kind != SOURCE_VARIABLE)
		manual(&w->r, "RECEIVE INTO needs a table variable.");
	else if (find_target(w, into, list_length(rows->values), &target))
		append_to_variable(w, &target, query_as(&w->r, query, rows, target.types));
}

static const Field *
identity_of(Writer *w, const Step *step, const Table *table)
{
	ListCell *cell;

	if (step->kind != STEP_INSERT || !(w->routine->uses & USES_IDENTITY))
		return NULL;
	if (!table->known)
		manual(&w->r,
			   "SCOPE_IDENTITY() needs the table's identity column.  Create the table first, or pass its file too.");
	foreach(cell, table->fields)
	{
		if (((Field *) lfirst(cell))->identity)
			return lfirst(cell);
	}
	return NULL;
}

static bool
shows_all_deleted(List *items)
{
	ListCell *cell;

	foreach(cell, items)
	{
		const Term *term = ((ListItem *) lfirst(cell))->term;

		if (term->kind == TERM_STAR && term->parts != NIL &&
			pg_strcasecmp(llast(term->parts), "deleted") == 0)
			return true;
	}
	return false;
}

/* RETURNING shows only the rows that the statement leaves, or those that it deletes. */
static ResolvedQuery
resolve_output(Writer *w, const Step *step, Table *table, const char *name)
{
	Scope		 *scope = enter_scope(&w->r);
	ResolvedQuery output = {.head = "", .tail = ""};
	int			  spots = list_length(w->r.manual);

	add_range(&w->r, step->kind == STEP_DELETE ? "deleted" : "inserted", table)->sql =
		name;
	if (step->kind == STEP_UPDATE)
		add_range(&w->r, "deleted", make(Table))->table->known = true;
	scope->qualifies = true;
	resolve_items(&w->r, step->change->output, &output);
	leave_scope(&w->r);
	if (step->kind == STEP_UPDATE &&
		(list_length(w->r.manual) > spots || shows_all_deleted(step->change->output)))
		manual(&w->r,
			   "An UPDATE's OUTPUT is converted for inserted only.  Read the old values first, with FOR UPDATE.");
	return output;
}

/* Writes the statement with what OUTPUT, SCOPE_IDENTITY() and @@ROWCOUNT need of it. */
static void
finish_change(Writer *w, const Step *step, Table *table, const char *name,
			  const char *with, const char *sql)
{
	const Change *change = step->change;
	const Field	 *identity = identity_of(w, step, table);
	ResolvedQuery output;
	Target		  target;

	if (change->output == NIL && identity == NULL)
	{
		emit(w, "%s%s;", with, sql);
		get_count(w);
		return;
	}
	if (change->output == NIL)
	{
		emit(w,
			 "WITH _changed AS (%s%s\nRETURNING %s.%s AS _id)\nSELECT coalesce(max(_id), _identity), count(*) INTO %s, %s FROM _changed;",
			 with, sql, name, column_sql(identity),
			 own_variable(&w->r, "_identity", "bigint"),
			 own_variable(&w->r, "_count", "integer"));
		set_count(w, "_count");
		return;
	}
	output = resolve_output(w, step, table, name);
	if (change->output_into == NULL)
		write_result_set(w,
						 psprintf("%s%s\nRETURNING %s", with, sql, select_list(&output)));
	else if (find_target(w, change->output_into, list_length(output.values), &target))
	{
		sql = psprintf("WITH _changed AS (%s%s\nRETURNING %s)", with, sql,
					   query_as(&w->r, make(Select), &output, target.types));
		if (target.local == NULL)
		{
			emit(w, "%s\nINSERT INTO %s%s " CHANGED_ROWS ";", sql, target.table->sql,
				 target.columns);
			get_count(w);
		}
		else
		{
			emit(w, "%s\nSELECT %s\nINTO %s;", sql,
				 rows_as_array(w, target.local, target.fields, CHANGED_ROWS),
				 own_variable(&w->r, "_added", "jsonb"));
			write_appended(w, target.local, "_added");
			set_count(w, "jsonb_array_length(_added)");
		}
	}
	if (identity != NULL)
		emit(w, "%s := currval(pg_get_serial_sequence(%s, %s));",
			 own_variable(&w->r, "_identity", "bigint"), literal_sql(table->sql),
			 literal_sql(identity->name));
}

static const char *
values_sql(Writer *w, List *rows, const Target *target)
{
	List	 *texts = NIL;
	ListCell *cell;

	foreach(cell, rows)
	{
		List *row = lfirst(cell);
		List *values = NIL;

		if (list_length(row) != list_length(target->types))
			return manual(&w->r, "The rows of VALUES differ in length.").sql;
		for (int i = 0; i < list_length(row); i++)
		{
			const Term *term = list_nth(row, i);

			values =
				add_text(values,
						 term->kind == TERM_DEFAULT && target->local == NULL ?
							 "DEFAULT" :
							 coerce_to_column(&w->r, resolve_value(&w->r, term),
											  *(DataType *) list_nth(target->types, i))
								 .sql);
		}
		texts = add_text(texts,
						 psprintf("(%s)", joined(values, strlen(joined(values, "")) > 70 ?
															 ",\n        " :
															 ", ")));
	}
	return psprintf("VALUES %s", joined(texts, ",\n       "));
}

void
write_insert(Writer *w, const Step *step)
{
	const Change *change = step->change;
	const char	 *with;
	ResolvedQuery rows = {.all_known = true};
	Target		  target;
	const char	 *sql;

	enter_scope(&w->r);
	with = resolve_with(&w->r, &change->with);
	if (change->query != NULL)
		rows = resolve_query(&w->r, change->query, false);
	if (!rows.all_known ||
		(change->query != NULL && change->query->xml.mode != FOR_XML_NONE))
		manual(&w->r, rows.all_known ?
						  "FOR XML must be in a subquery here." :
						  "INSERT needs the columns that * stands for.  List them.");
	else if (find_target(w, change->target,
						 list_length(change->rows ? linitial(change->rows) : rows.values),
						 &target))
	{
		sql = change->rows	? values_sql(w, change->rows, &target) :
			  change->query ? query_as(&w->r, change->query, &rows, target.types) :
			  target.local	? "SELECT" :
							  "DEFAULT VALUES";
		if (change->top != NULL && change->rows == NIL && change->query == NULL)
			manual(&w->r,
				   "TOP is not converted together with DEFAULT VALUES.  Remove it.");
		else if (change->top != NULL)
			sql = psprintf("SELECT * FROM (%s) AS _top LIMIT %s", sql,
						   top_sql(&w->r, change->top));
		if (target.local == NULL)
		{
			const char *name = change->target->table->written;
			const char *alias = alias_sql(&w->r, name);

			finish_change(w, step, target.table, alias, with,
						  psprintf("INSERT INTO %s%s%s\n%s", target.table->sql,
								   strcmp(alias, name_sql(name)) == 0 ?
									   "" :
									   psprintf(" AS %s", alias),
								   target.columns, sql));
		}
		else if (change->output != NIL)
			manual(&w->r,
				   "OUTPUT is not converted for an INSERT into a table variable.  Select from it afterwards.");
		else
			append_to_variable(w, &target, psprintf("%s%s", with, sql));
	}
	w->r.has_identity = true;
	w->r.has_called = false;
	leave_scope(&w->r);
}

/* Returns the SQL for the value in one entry of a SET clause, and sets the name of its column. */
const char *
new_value(Writer *w, const ListItem *setting, const Table *table, const char **column)
{
	const Field *field =
		linitial(target_fields(w, table, list_make1(llast(setting->target->parts))));

	*column = column_sql(field);
	if (setting->term->kind == TERM_DEFAULT)
		return "DEFAULT";
	return coerce_to_column(&w->r, resolve_value(&w->r, setting->term), field->type).sql;
}

/* Inner joins become a list of sources and a list of conditions. */
static void
flatten(const Source *source, List **sources, List **conditions)
{
	if (source->kind == SOURCE_JOIN &&
		(source->join == JOINED_INNER || source->join == JOINED_CROSS))
	{
		flatten(source->left, sources, conditions);
		flatten(source->right, sources, conditions);
		if (source->term != NULL)
			*conditions = lappend(*conditions, source->term);
	}
	else
		*sources = lappend(*sources, unconstify(Source *, source));
}

/* Is this entry of FROM the statement's target?  An alias wins over a table's name. */
static bool
is_target(const Source *source, const Source *target, bool by_alias)
{
	if (source->kind > SOURCE_VARIABLE)
		return false;
	if (by_alias)
		return target->kind == SOURCE_TABLE && source->alias != NULL &&
			   pg_strcasecmp(source->alias, target->table->dotted) == 0;
	if (source->kind != target->kind)
		return false;
	return source->kind == SOURCE_TABLE ?
			   strcmp(tsql_object_key("", source->table->object),
					  tsql_object_key("", target->table->object)) == 0 :
			   pg_strcasecmp(source->term->text, target->term->text) == 0;
}

static bool
holds_target(const Source *source, const Source *target)
{
	if (source->kind == SOURCE_JOIN)
		return holds_target(source->left, target) || holds_target(source->right, target);
	return is_target(source, target, true) || is_target(source, target, false) ||
		   (source->alias != NULL && target->kind == SOURCE_TABLE &&
			pg_strcasecmp(source->alias, target->table->dotted) == 0);
}

/* PostgreSQL names the target once, and not again in FROM. */
static const Source *
choose_target(Writer *w, const Source *named, List *sources)
{
	const Source *target = NULL;
	ListCell	 *cell;

	foreach(cell, sources)
	{
		const Source *source = lfirst(cell);

		if (is_target(source, named, true))
			return source;
		if (is_target(source, named, false) && (target == NULL || source->alias == NULL))
			target = source;
	}
	foreach(cell, target ? NIL : sources)
	{
		if (holds_target(lfirst(cell), named))
			manual(&w->r,
				   "A target inside an outer join, an APPLY or a subquery is not converted.  Use a subquery in SET or WHERE.");
	}
	return target ? target : named;
}

static const char *
where_sql(Writer *w, List *conditions)
{
	List	 *sql = NIL;
	ListCell *cell;

	foreach(cell, conditions)
		sql = add_text(sql, psprintf(((Term *) lfirst(cell))->kind == TERM_OR &&
											 list_length(conditions) > 1 ?
										 "(%s)" :
										 "%s",
									 resolve_condition(&w->r, lfirst(cell))));
	return sql ? psprintf("\nWHERE %s", joined(sql, "\n  AND ")) : "";
}

/*
 * Locks the rows that TOP chooses, and returns a WHERE clause that finds them.  This is
 * a statement of its own, because it may wait for a row and get a version that is newer
 * than its snapshot.  Rows of different partitions may have the same ctid.
 */
static const char *
write_top_rows(Writer *w, const Term *top, const Range *range, const char *with,
			   const char *table, const char *where)
{
	emit(w,
		 "SELECT array_agg(_top.tableoid), array_agg(_top.ctid) INTO %s, %s\n"
		 "FROM (%sSELECT %s.tableoid, %s.ctid FROM %s%s\nLIMIT %s FOR UPDATE%s) AS _top;",
		 own_variable(&w->r, "_top_tables", "oid[]"),
		 own_variable(&w->r, "_top_ctids", "tid[]"), with, range->sql, range->sql, table,
		 where, top_sql(&w->r, top),
		 range->source->hints & HINT_SKIP_LOCKED ? " SKIP LOCKED" : "");
	return psprintf(
		"\nWHERE %s.ctid = ANY (_top_ctids)\n  AND (%s.tableoid, %s.ctid) IN (SELECT * FROM unnest(_top_tables, _top_ctids))",
		range->sql, range->sql, range->sql);
}

static void
write_table_change(Writer *w, const Step *step, const Range *range, const char *with,
				   const char *table, const char *others, const char *where)
{
	const Change *change = step->change;
	List		 *settings = NIL;
	ListCell	 *cell;

	if (strchr(range->table->sql, '.') == NULL || range->table->sql[0] == '(' ||
		(change->top != NULL && others[0] != '\0'))
		manual(&w->r,
			   "A change through WITH, or with both TOP and a join, is not converted.  Choose the rows by their key, in a subquery.");
	if (change->top != NULL)
		where = write_top_rows(w, change->top, range, with, table, where);
	foreach(cell, change->settings)
	{
		const char *column;
		const char *value = new_value(w, lfirst(cell), range->table, &column);

		settings = add_text(settings, psprintf("%s = %s", column, value));
	}
	w->wrote = true;
	finish_change(w, step, range->table, range->sql, with,
				  step->kind == STEP_UPDATE ?
					  psprintf("UPDATE %s\nSET %s%s%s%s", table,
							   joined(settings, ",\n    "), others[0] ? "\nFROM " : "",
							   others, where) :
					  psprintf("DELETE FROM %s%s%s%s", table, others[0] ? "\nUSING " : "",
							   others, where));
}

void
write_update_or_delete(Writer *w, const Step *step)
{
	const Change *change = step->change;
	List		 *sources = NIL;
	List		 *conditions = NIL;
	List		 *others = NIL;
	const Source *target;
	const char	 *with;
	const char	 *table;
	const Range	 *range;
	ListCell	 *cell;

	if (change->target->kind == SOURCE_MANUAL)
	{
		manual(&w->r, change->target->manual);
		return;
	}
	enter_scope(&w->r);
	with = resolve_with(&w->r, &change->with);
	foreach(cell, change->from)
		flatten(lfirst(cell), &sources, &conditions);
	if (change->where != NULL)
		conditions = lappend(conditions, change->where);
	target = choose_target(w, change->target, sources);
	table = resolve_source(&w->r, target);
	range = linitial(w->r.scope->ranges);
	foreach(cell, sources)
	{
		if (lfirst(cell) != target)
			others = add_text(others, resolve_source(&w->r, lfirst(cell)));
	}
	if (target->kind == SOURCE_TABLE)
		write_table_change(w, step, range, with, table, joined(others, ", "),
						   where_sql(w, conditions));
	else if (range->source != NULL)
		write_variable_change(w, step, find_local(&w->r, target->term), range,
							  joined(others, ", "), where_sql(w, conditions));
	leave_scope(&w->r);
}
