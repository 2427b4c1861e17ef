/*
 * table_variables.c
 *	  Writes the changes to a table variable, each of which builds a new array of rows.
 */
#include "postgres.h"

#include "convert/write.h"

void
write_declare_table(Writer *w, const Step *step)
{
	Local	 *local = declare_local(&w->r, step->name, type_of(TYPE_UNKNOWN));
	ListCell *cell;

	local->declared = "jsonb := '[]'";
	local->rows = table_from(&w->r, step->table, local->sql);
	local->table = step->table;
	foreach(cell, step->table->rules)
	{
		if (((TableRule *) lfirst(cell))->kind == RULE_CHECK)
			manual(&w->r,
				   "A CHECK on a table variable is not converted.  Test the values before inserting them.");
	}
	foreach(cell, step->table->columns)
	{
		if (((Declaration *) lfirst(cell))->type == NULL)
			manual(&w->r,
				   "A computed column of a table variable is not converted.  Compute it where it is read.");
	}
}

static const char *
counter_of(Writer *w, const Local *local)
{
	return own_variable(&w->r, name_sql(psprintf("_%s_inserted", local->sql)),
						"bigint := 0");
}

/* Wraps the new array in a check of NOT NULL and of each key. */
static const char *
checked(const Local *local, const char *rows)
{
	List	 *required = NIL;
	ListCell *cell;
	ListCell *key;

	foreach(cell, local->rows->fields)
	{
		if (((Field *) lfirst(cell))->not_null && !((Field *) lfirst(cell))->identity)
			required = add_text(required, literal_sql(((Field *) lfirst(cell))->name));
	}
	if (required != NIL)
		rows = psprintf("broker.check_rows(%s, not_null => ARRAY[%s])", rows,
						joined(required, ", "));
	foreach(cell, local->table->rules)
	{
		const TableRule *rule = lfirst(cell);
		List			*names = NIL;
		bool			 numbered = false;

		foreach(key, rule->columns)
		{
			const Field *field =
				find_field(local->rows, llast(((Ordering *) lfirst(key))->term->parts));

			numbered |= field == NULL || field->identity;
			names = add_text(names, field ? literal_sql(field->name) : "");
		}
		if ((rule->kind <= RULE_UNIQUE || rule->unique) && !numbered)
			rows = psprintf("broker.check_rows(%s, key => ARRAY[%s])", rows,
							joined(names, ", "));
	}
	return rows;
}

/* A column refuses a string that is too long. */
static const char *
stored(const char *sql, DataType type)
{
	if (type.kind == TYPE_STRING && type.length != LENGTH_MAX)
		return psprintf("broker.fit(%s, %d)", sql, type.length);
	return psprintf("(%s)::%s", sql, type_sql(type));
}

/*
 * Returns SQL for a jsonb array of the query's rows.  The query's columns fill the
 * given fields.
 */
const char *
rows_as_array(Writer *w, const Local *local, List *fields, const char *query)
{
	List *names = NIL;
	List *columns = NIL;

	for (int i = 0; i < list_length(fields); i++)
		names = add_text(names, psprintf("_%d", i + 1));
	for (int i = 0; i < list_length(local->rows->fields); i++)
	{
		const Field		  *field = list_nth(local->rows->fields, i);
		const Declaration *column = list_nth(local->table->columns, i);
		const char		  *value = NULL;

		for (int j = 0; j < list_length(fields); j++)
		{
			if (list_nth(fields, j) == field)
				value = list_nth(names, j);
		}
		if (field->identity)
			value = psprintf("%d + %d * (%s + row_number() OVER () - 1)", column->seed,
							 column->increment, counter_of(w, local));
		else if (value == NULL && column->value != NULL)
			value =
				coerce_to_column(&w->r, resolve_value(&w->r, column->value), field->type)
					.sql;
		if (value != NULL)
			columns = add_text(columns, psprintf("%s AS %s", stored(value, field->type),
												 name_sql(field->name)));
	}
	return psprintf(
		"(SELECT coalesce(jsonb_agg(_new), '[]')\n FROM (SELECT %s\n FROM (%s) AS _rows%s) AS _new)",
		joined(columns, ", "), query,
		names ? psprintf(" (%s)", joined(names, ", ")) : "");
}

/* Appends to a table variable.  "rows" names a variable that holds the array of new rows. */
void
write_appended(Writer *w, const Local *local, const char *rows)
{
	ListCell *cell;

	emit(w, "%s := %s;", local->sql,
		 checked(local, psprintf("%s || %s", local->sql, rows)));
	foreach(cell, local->rows->fields)
	{
		if (!((Field *) lfirst(cell))->identity)
			continue;
		emit(w, "%s := %s + jsonb_array_length(%s);", counter_of(w, local),
			 counter_of(w, local), rows);
		if (w->routine->uses & USES_IDENTITY)
			emit(w, "%s := coalesce((%s -> -1 ->> %s)::bigint, _identity);",
				 own_variable(&w->r, "_identity", "bigint"), rows,
				 literal_sql(((Field *) lfirst(cell))->name));
	}
	w->r.fallible = true;
}

/*
 * Writes an UPDATE or a DELETE of a table variable.  "others", the rest of FROM, and
 * "where" may be empty.
 */
void
write_variable_change(Writer *w, const Step *step, const Local *local, const Range *range,
					  const char *others, const char *where)
{
	const Change *change = step->change;
	List		 *settings = NIL;
	const char	 *match;
	ListCell	 *cell;

	if (change->output != NIL || change->top != NULL || change->with.queries != NIL)
		manual(&w->r,
			   "OUTPUT, TOP and WITH are not converted for an UPDATE or DELETE of a table variable.  Use a temporary table.");
	if (step->kind == STEP_DELETE && others[0] == '\0' && where[0] == '\0')
	{
		set_count(w, psprintf("jsonb_array_length(%s)", local->sql));
		emit(w, "%s := '[]';", local->sql);
		return;
	}
	foreach(cell, change->settings)
	{
		const char	*column;
		const char	*value = new_value(w, lfirst(cell), local->rows, &column);
		const Field *field =
			find_field(local->rows, llast(((ListItem *) lfirst(cell))->target->parts));

		if (field != NULL)
			settings = add_text(settings, psprintf("jsonb_build_object(%s, %s)",
												   literal_sql(field->name),
												   stored(value, field->type)));
	}
	match = psprintf("SELECT %s AS _set%s%s LIMIT 1",
					 settings ? joined(settings, " || ") : "true",
					 others[0] ? psprintf(" FROM %s", others) : "", where);
	emit(w,
		 "SELECT coalesce(jsonb_agg(%s, '[]'), count(_set) INTO %s, %s\nFROM jsonb_array_elements(%s) AS _stored (_columns)\nCROSS JOIN %s\nLEFT JOIN LATERAL (%s) AS _match ON true;",
		 step->kind == STEP_DELETE ? "_columns) FILTER (WHERE _set IS NULL)" :
									 "_columns || coalesce(_set, '{}'))",
		 own_variable(&w->r, "_added", "jsonb"), own_variable(&w->r, "_count", "integer"),
		 local->sql, rows_sql(local->rows, "jsonb_build_array(_columns)", range->sql),
		 match);
	emit(w, "%s := %s;", local->sql,
		 step->kind == STEP_DELETE ? "_added" : checked(local, "_added"));
	set_count(w, "_count");
}
