/*
 * triggers.c
 *	  Writes a trigger as a function, and the triggers that call it.
 *
 * As in T-SQL it fires once for a statement.  The function has its owner's
 * rights, because SQL Server's chain of ownership lets the table's writers send.
 * It therefore has a fixed search path, and no other role may attach it to a table.
 */
#include "postgres.h"

#include "convert/write.h"

static bool
fires_on(const Step *step, const char *event)
{
	ListCell *cell;

	foreach(cell, step->list)
	{
		if (strcmp(lfirst(cell), event) == 0)
			return true;
	}
	return false;
}

/*
 * Describes the table inserted or deleted.  In T-SQL it is empty for the event that
 * PostgreSQL lacks it in, so a trigger for several events copies it to an array.
 */
static Table *
transition_table(Writer *w, const Table *table, const char *name, const char *lacking)
{
	Table *rows = memcpy(make(Table), table, sizeof(Table));

	rows->sql = name;
	if (!fires_on(w->routine, lacking))
		return rows;
	rows->sql = psprintf("(SELECT * FROM %s WHERE false)", table->sql);
	if (list_length(w->routine->list) == 1)
		return rows;
	rows->sql = psprintf("(SELECT * FROM unnest(_%s))", name);
	emit_open(w, "IF TG_OP <> '%s' THEN", lacking[0] == 'd' ? "DELETE" : "INSERT");
	emit(w, "%s := ARRAY(SELECT _t::%s FROM %s AS _t);",
		 own_variable(&w->r, psprintf("_%s", name), psprintf("%s[]", table->sql)),
		 table->sql, name);
	emit_close(w, "END IF;");
	return rows;
}

static void
prepare_trigger(Writer *w, const void *table)
{
	w->r.inserted = transition_table(w, table, "inserted", "delete");
	w->r.deleted = transition_table(w, table, "deleted", "insert");
	w->wanted = first_reads(w->routine->body, 0, 0);
	set_count(w,
			  psprintf("greatest((SELECT count(*) FROM %s AS _t), (SELECT count(*) FROM %s AS _t))",
					   w->r.inserted->sql, w->r.deleted->sql));
}

/* An altered trigger keeps its function, and so its owner.  Its events may change. */
static char *
function_sql(Writer *w, const char *name, const char *type, const char *body)
{
	return psprintf("%s FUNCTION %s() RETURNS %s\nLANGUAGE plpgsql SECURITY DEFINER SET search_path = %s, pg_temp AS %s;\n"
					"REVOKE ALL ON FUNCTION %s() FROM PUBLIC;\n",
					w->routine->flag ?
						psprintf("CALL broker.drop_triggers(%s);\nCREATE OR REPLACE",
								 literal_sql(name)) :
						"CREATE",
					name, type, quote_identifier(catalog_creation_schema()),
					dollar_quoted(psprintf(PREFER_VARIABLES "%s\n", body)), name);
}

/* The body runs once for each event of a command, with fresh variables. */
static char *
ddl_trigger_sql(Writer *w, const Step *step)
{
	const char *name = object_sql(&w->r, step->object, true, true);
	List	   *events = NIL;
	char	   *block;
	ListCell   *cell;

	w->r.has_event = true;
	foreach(cell, step->list)
		events = add_text(events, literal_sql(lfirst(cell)));
	block = block_sql(w, step->body, NULL, NULL);
	w->out = makeStringInfo();
	w->level = 2;
	emit_lines(w, psprintf("%s;", block));
	remark(&w->r,
		   "Only a superuser can create it.  It sees PostgreSQL's commands, and not the broker's own definitions.");
	block = function_sql(
		w, name, "event_trigger",
		psprintf("DECLARE\n    _event xml;\nBEGIN\n    FOR _event IN SELECT * FROM broker.ddl_events(ARRAY[%s]) LOOP\n%s    END LOOP;\nEND",
				 joined(events, ", "), w->out->data));
	if (step->manual != NULL)
		return block;
	return psprintf("%sCREATE EVENT TRIGGER %s ON ddl_command_end EXECUTE FUNCTION %s();\n",
					block, name_sql(step->object->written), name);
}

char *
trigger_sql(Writer *w, const Step *step)
{
	static const char *const events[][3] = {
		{"insert", "INSERT", "NEW TABLE AS inserted"},
		{"update", "UPDATE", "OLD TABLE AS deleted NEW TABLE AS inserted"},
		{"delete", "DELETE", "OLD TABLE AS deleted"},
	};
	Reference	own = *step->object;
	ObjectName	object = *own.object;
	Table	   *table;
	const char *name;
	char	   *sql;

	w->in_trigger = w->xact_abort = w->sets_xact_abort = true;
	if (step->on == NULL)
		return ddl_trigger_sql(w, step);

	/* A trigger is in its table's schema. */
	object.schema = object.schema ? object.schema : step->on->object->schema;
	own.object = &object;
	name = object_sql(&w->r, &own, true, true);
	table = find_table(&w->r, step->on);
	sql = function_sql(w, name, "trigger",
					   block_sql(w, step->body, prepare_trigger, table));
	for (size_t i = 0; i < lengthof(events) && step->manual == NULL; i++)
	{
		if (fires_on(step, events[i][0]))
			sql =
				psprintf("%sCREATE TRIGGER %s AFTER %s ON %s\n    REFERENCING %s\n    FOR EACH STATEMENT EXECUTE FUNCTION %s();\n",
						 sql,
						 name_sql(list_length(step->list) > 1 ?
									  psprintf("%s_%s", own.written, events[i][0]) :
									  own.written),
						 events[i][1], table->sql, events[i][2], name);
	}
	return sql;
}
