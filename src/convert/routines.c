/*
 * routines.c
 *	  Writes the block of a routine or a batch, and the definition of a procedure.
 */
#include "postgres.h"

#include "convert/write.h"

char *
dollar_quoted(const char *body)
{
	char *tag = tsql_dollar_tag(body);

	return psprintf("%s\n%s%s", tag, body, tag);
}

static void
write_departure(Writer *w)
{
	ListCell *cell;

	foreach(cell, w->known.temporary)
		emit(w, "IF to_regclass(%s) IS NOT NULL THEN DROP TABLE %s; END IF;",
			 literal_sql(lfirst(cell)), (char *) lfirst(cell));
}

static void
write_pass(Writer *w, List *steps, void (*prepare)(Writer *, const void *),
		   const void *arg)
{
	static const Catcher to_caller = {"_body", "_error", true};

	w->r.locals = name_map_create();
	w->r.temporary_tables = name_map_create();
	w->r.taken = w->r.taken ? w->r.taken : name_map_create();
	w->out = makeStringInfo();
	w->level = 1;
	w->last = true;
	w->writable = w->in_trigger;
	w->found.leaves = w->found.reports = w->hands_over || w->outputs != NULL;
	w->found.leaves |= w->in_trigger;
	if (w->hands_over)
	{
		own_variable(&w->r, "_caller_catches", "boolean := broker.caller_catches()");
		own_variable(&w->r, "_error", "broker.tsql_error");
		w->catcher = &to_caller;
	}
	if (w->routine->manual != NULL)
		write_open_spots(w, 0, NULL);
	if (w->routine->kind == STEP_BLOCK && !w->is_plain &&
		(first_reads(steps, 0, 0) & USES_ROWCOUNT))
	{
		w->r.line = ((Step *) linitial(steps))->position.line;
		manual(&w->r,
			   "@@ROWCOUNT of an earlier batch is not converted.  Remove the GO before it.");
	}
	if (w->routine->on != NULL)
		emit(w, "IF NOT broker.enter_trigger(%s) THEN RETURN NULL; END IF;",
			 literal_sql(w->r.name));
	if (w->known.returns_rows && !w->in_trigger)
		emit(w, "PERFORM broker.begin_results();");
	write_departure(w);
	if (prepare != NULL)
		prepare(w, arg);
	if (w->known.leaves)
	{
		emit(w, "<<_body>>");
		emit_open(w, "BEGIN");
	}
	write_steps(w, steps, 0);
	if (w->known.leaves)
		emit_close(w, "END;");
	write_departure(w);
	if (w->routine->on != NULL)
		emit(w, "PERFORM broker.leave_trigger();");
	if (w->found.reports)
		emit(w, "PERFORM broker.leave(%s%s%s%s);",
			 map_get(w->r.taken, "_return_code") ? "_return_code" : "0",
			 map_get(w->r.taken, "_error") ? ", _error" : "",
			 w->hands_over ? ", _caller_catches" : "", w->outputs ? w->outputs : "");
	if (w->in_trigger && !w->r.has_event)
		emit(w, "RETURN NULL;");
}

/*
 * Returns a block from DECLARE to END.  "prepare", if it is given, declares the
 * parameters and writes the first lines.
 */
char *
block_sql(Writer *w, List *steps, void (*prepare)(Writer *, const void *),
		  const void *arg)
{
	Writer	  first = *w;
	List	 *declarations = NIL;
	ListCell *cell;

	write_pass(&first, steps, prepare, arg);
	pfree(first.out->data);
	w->known = first.found;
	w->r.variable_names = first.r.taken;
	write_pass(w, steps, prepare, arg);
	foreach(cell, w->r.declared)
	{
		const Local *local = lfirst(cell);

		if (!local->is_parameter)
			declarations = add_text(declarations, psprintf("    %s %s;\n", local->sql,
														   local->declared));
	}
	return psprintf("%s%sBEGIN\n%sEND", declarations ? "DECLARE\n" : "",
					joined(declarations, ""), w->out->data);
}

/* A parameter's default is a constant, or a word that stands for a string. */
static const char *
default_sql(Resolver *r, const Term *value, DataType type)
{
	Term word = {TERM_STRING, value->position,
				 value->kind == TERM_COLUMN ? llast(value->parts) : NULL};

	return cast_value(r, resolve_value(r, word.text ? &word : value), type, NO_STYLE).sql;
}

/* Makes the procedure known to those that call it. */
Procedure *
declare_procedure(Project *project, Step *step)
{
	Resolver   r = {project, .locals = name_map_create(), .taken = name_map_create()};
	Procedure *procedure = make(Procedure);
	ListCell  *cell;

	*procedure = (Procedure){object_sql(&r, step->object, true, true), .known = true,
							 .step = step};
	foreach(cell, step->list)
	{
		const Declaration *declared = lfirst(cell);
		Parameter		  *parameter = make(Parameter);

		*parameter = (Parameter){parameter_name(declared->name),
								 resolve_type(&r, declared->type, 1), declared->output};
		parameter->declared = type_sql(parameter->type);
		if (declared->value != NULL)
			parameter->initial = default_sql(&r, declared->value, parameter->type);
		procedure->parameters = lappend(procedure->parameters, parameter);
	}
	map_put(project->procedures, procedure->sql, procedure);
	project->grown = true;
	return procedure;
}

/* PostgreSQL ignores the length and precision of a parameter's type, so the body applies them. */
static void
prepare_procedure(Writer *w, const void *arg)
{
	ListCell *cell;

	if (list_length(w->routine->list) > FUNC_MAX_ARGS)
		manual(&w->r,
			   psprintf("A procedure has up to %d parameters here.  Pass some of them as XML.",
						FUNC_MAX_ARGS));

	foreach(cell, w->routine->list)
	{
		const Declaration *declared = lfirst(cell);
		Local			  *local =
			declare_local(&w->r, declared->name, resolve_type(&w->r, declared->type, 1));

		local->is_parameter = true;

		/* The remarks that declare_procedure() made on a default were not kept. */
		if (declared->value != NULL)
			(void) default_sql(&w->r, declared->value, local->type);
		if (local->type.kind == TYPE_BINARY && local->type.length != LENGTH_MAX)
			emit(w, "%s := %s;", local->sql,
				 coerce(&w->r, typed(type_of(TYPE_BINARY), local->sql), local->type).sql);
		else if (local->type.kind == TYPE_TINYINT)
			emit(w, "%s := broker.to_tinyint(%s);", local->sql, local->sql);
		else if (local->type.kind == TYPE_MONEY)
			emit(w, "%s := %s;", local->sql,
				 checked_number(typed(local->type, local->sql), local->type).sql);
		else if (local->type.kind == TYPE_DATETIME)
			emit(w, "%s := %s;", local->sql,
				 rounded_time(&w->r, typed(local->type, local->sql), local->type).sql);
		else if (strchr(local->declared, '(') != NULL)
			emit(w, "%s := %s::%s;", local->sql, local->sql, local->declared);
	}
}

static const char *
parameter_list(Writer *w, const Procedure *procedure)
{
	List	 *parameters = NIL;
	bool	  optional = false;
	ListCell *cell;

	foreach(cell, procedure->parameters)
	{
		const Parameter *parameter = lfirst(cell);

		if (optional && parameter->initial == NULL)
			remark(&w->r,
				   "Its parameters after the first one with a default have the default NULL.");
		optional |= parameter->initial != NULL;
		parameters =
			add_text(parameters,
					 psprintf("\n    %s%s %s%s%s", parameter->output ? "INOUT " : "",
							  name_sql(parameter->name), type_sql(parameter->type),
							  optional ? " DEFAULT " : "",
							  parameter->initial ? parameter->initial :
							  optional			 ? "NULL" :
												   ""));
	}
	return joined(parameters, ",");
}

static char *
procedure_sql(Writer *w, const Step *step)
{
	const char		*name = object_sql(&w->r, step->object, true, true);
	Procedure		*declared = map_get(w->r.project->procedures, name);
	Procedure		*procedure = declared && declared->step == step ?
									 declared :
									 declare_procedure(w->r.project, unconstify(Step *, step));
	const Procedure *old =
		declared && declared->step != step ?
			declared :
			catalog_procedure(schema_for(&w->r, step->object, true, true),
							  step->object->object->name);
	const char *body;

	procedure->hands_over = w->hands_over =
		(declared != NULL && declared->hands_over) || (old != NULL && old->hands_over);
	body = block_sql(w, step->body, prepare_procedure, NULL);
	body = psprintf("CREATE %sPROCEDURE %s(%s)\nLANGUAGE plpgsql AS %s;\n",
					step->flag ? "OR REPLACE " : "", name, parameter_list(w, procedure),
					dollar_quoted(psprintf(PREFER_VARIABLES "%s\n", body)));

	/* With other parameters, CREATE OR REPLACE alone would fail or add a second procedure. */
	return step->flag && old != NULL ? psprintf("CALL broker.alter_procedure(%s, %s);\n",
												literal_sql(name), dollar_quoted(body)) :
									   unconstify(char *, body);
}

/* Returns the definition of a procedure or a trigger.  Its remarks go to the outer writer. */
char *
routine_sql(Writer *outer, const Step *step)
{
	Writer	  w = {.r = {outer->r.project, .temporary_tables = name_map_create(),
						 .name = step->object->written, .line = step->position.line},
				   .routine = step,
				   .out = makeStringInfo()};
	char	 *comments;
	char	 *sql;
	ListCell *cell;

	emit_comments(&w, step);
	comments = w.out->data;
	if (step->manual != NULL)
		manual(&w.r, step->manual);
	sql = step->kind == STEP_PROCEDURE ? procedure_sql(&w, step) : trigger_sql(&w, step);
	outer->r.manual = list_concat(outer->r.manual, w.r.manual);

	/* A body finds its objects when it runs, and a queue may need the routine first. */
	foreach(cell, w.r.needs)
	{
		if (strncmp(lfirst(cell), "schema ", 7) == 0)
			outer->r.needs = lappend(outer->r.needs, lfirst(cell));
	}
	if (step->on != NULL)
		outer->r.needs =
			lappend(outer->r.needs, tsql_object_key("object", step->on->object));
	outer->makes = lappend(outer->makes, tsql_object_key("object", step->object->object));
	foreach(cell, w.r.notes)
		remark(&outer->r, ((Remark *) lfirst(cell))->text);
	return psprintf("%s%s", comments, sql);
}
