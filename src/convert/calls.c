/*
 * calls.c
 *	  Writes EXECUTE: of a procedure, of a string, and of some system procedures.
 *
 * A guard around a call would keep the callee from committing, and would undo
 * all its work when it fails.  So a procedure that is called inside TRY "hands
 * over" its error: it returns normally, and its caller asks for the error.
 */
#include "postgres.h"

#include "convert/write.h"

#define ALL_UNDONE \
	"If %s fails inside TRY, all its work is undone, and it cannot roll back.  Convert it together with this routine."

/* The argument for a parameter, or NULL */
static const Actual *
actual_for(List *actuals, int number, const char *name)
{
	ListCell *cell;

	foreach(cell, actuals)
	{
		const Actual *actual = lfirst(cell);

		if (actual->name ?
				name != NULL && strcmp(parameter_name(actual->name), name) == 0 :
				foreach_current_index(cell) == number)
			return actual;
	}
	return NULL;
}

static bool
raises_error(List *steps)
{
	ListCell *cell;

	foreach(cell, steps)
	{
		const Step *step = lfirst(cell);

		if (step->kind == STEP_THROW || step->kind == STEP_RAISERROR ||
			raises_error(step->body) || raises_error(step->otherwise))
			return true;
	}
	return false;
}

/* Is there a CATCH that keeps an error to itself, before any SET XACT_ABORT? */
static bool
depends_on_xact_abort(List *steps)
{
	ListCell *cell;

	foreach(cell, steps)
	{
		const Step *step = lfirst(cell);

		if (step->kind == STEP_OPTION && step->object == NULL)
			return false;
		if ((step->kind == STEP_TRY && !raises_error(step->otherwise)) ||
			depends_on_xact_abort(step->body) || depends_on_xact_abort(step->otherwise))
			return true;
	}
	return false;
}

static void
write_invocation(Writer *w, const Step *step, const char *call, bool hands_over)
{
	bool	catches = w->catcher != NULL && !w->guarded && hands_over;
	Capture capture;

	if (w->r.handling != NULL)
		emit(w, "PERFORM broker.set_handled_error(%s);", w->r.handling);
	if (step->result != NULL)
		emit(w, "PERFORM broker.leave(0);");
	if (catches)
		emit(w, "PERFORM broker.expect_error();");
	capture = begin_fallible(w);
	emit(w, "CALL %s;", call);
	w->r.fallible = !catches;
	end_fallible(w, capture, step);
	if (w->r.handling != NULL)
		emit(w, "PERFORM broker.set_handled_error(NULL);");
	if (catches)
	{
		emit_open(w, "IF (broker.call_error()).number IS NOT NULL THEN");
		emit(w, "%s := broker.call_error(%s);", w->catcher->variable,
			 w->xact_abort ? "xact_abort => true" : "");
		emit(w, "EXIT %s;", w->catcher->label);
		emit_close(w, "END IF;");
	}
	if (step->result != NULL)
		assign(w, step->result, typed(type_of(TYPE_INT), "broker.return_code()"));
	if (w->wanted & USES_ROWCOUNT)
		manual(&w->r,
			   "@@ROWCOUNT after EXECUTE is not converted.  Pass the count in an OUTPUT parameter.");

	/* The callee's code must not be taken for this routine's. */
	w->found.reports |= w->routine->kind != STEP_BLOCK;
	w->found.leaves |= w->found.reports;
	w->found.returns_rows = w->wrote = true;
}

/* One that is not known yet is called as the source calls it. */
static void
write_unknown_call(Writer *w, const Step *step, const Procedure *procedure)
{
	List	 *arguments = NIL;
	ListCell *cell;

	foreach(cell, step->list)
	{
		const Actual *actual = lfirst(cell);
		const char	 *value = coerce_to_column(&w->r, resolve_value(&w->r, actual->term),
											   type_of(TYPE_UNKNOWN))
								.sql;

		arguments = add_text(arguments,
							 actual->name ?
								 psprintf("%s => %s",
										  name_sql(parameter_name(actual->name)), value) :
								 value);
	}
	remark(&w->r,
		   psprintf("Procedure %s does not exist yet, so its arguments are not checked.",
					procedure->sql));
	write_invocation(w, step, psprintf("%s(%s)", procedure->sql, joined(arguments, ", ")),
					 false);
}

/* Each INOUT parameter gets a variable of its own, which is copied only if the call succeeds. */
static void
write_procedure_call(Writer *w, const Step *step, const Procedure *procedure)
{
	List   *arguments = NIL;
	List   *copies = NIL;
	int		used = 0;
	Capture capture = begin_fallible(w);

	if (w->xact_abort && procedure->step != NULL &&
		depends_on_xact_abort(procedure->step->body))
		manual(&w->r,
			   psprintf("Procedure %s catches errors, and would inherit XACT_ABORT ON from here.  Put SET XACT_ABORT ON or OFF at its start.",
						procedure->sql));
	for (int i = 0; i < list_length(procedure->parameters); i++)
	{
		const Parameter *parameter = list_nth(procedure->parameters, i);
		const Actual	*actual = actual_for(step->list, i, parameter->name);
		const char		*value = parameter->initial;
		bool			 given = actual != NULL && actual->term->kind != TERM_DEFAULT;

		used += actual != NULL;
		if (given)
			value =
				cast_value(&w->r, resolve_value(&w->r, actual->term), parameter->type, -1)
					.sql;
		if (value == NULL)
			value = manual(&w->r, psprintf("Parameter %d of %s needs a value.", i + 1,
										   procedure->sql))
						.sql;
		if (parameter->output || w->r.fallible)
		{
			const char *own =
				own_variable(&w->r, psprintf("_argument_%d", ++w->arguments),
							 type_sql(parameter->type));

			emit(w, "%s := %s;", own, value);
			value = own;
			if (given && actual->output)
				copies = lappend(lappend(copies, actual->term),
								 boxed(typed(parameter->type, own)));
		}
		if (given || parameter->output)
			arguments =
				add_text(arguments,
						 parameter->name ?
							 psprintf("%s => %s", name_sql(parameter->name), value) :
							 value);
	}
	end_fallible(w, capture, step);
	if (used < list_length(step->list))
		manual(&w->r,
			   psprintf("Procedure %s lacks a parameter for one of these arguments.",
						procedure->sql));
	write_invocation(w, step, psprintf("%s(%s)", procedure->sql, joined(arguments, ", ")),
					 procedure->hands_over);
	capture = begin_fallible(w);
	for (int i = 0; i < list_length(copies); i += 2)
		assign(w, list_nth(copies, i), *(Typed *) list_nth(copies, i + 1));
	end_fallible(w, capture, step);
}

static const char *
text_of(Writer *w, const Term *term)
{
	return as_string(&w->r, resolve_value(&w->r, term)).sql;
}

static void
write_dynamic(Writer *w, const Step *step, const char *call)
{
	const Term *text =
		step->kind == STEP_EXECUTE ? step->term : ((Actual *) linitial(step->list))->term;

	/* SQL Server's chain of ownership does not reach into dynamic SQL. */
	if (w->in_trigger && text->kind != TERM_STRING)
		manual(&w->r,
			   "SQL that a trigger builds would run with the rights of the trigger's owner.  Pass its values as parameters of sp_executesql.");
	remark(&w->r,
		   "Its dynamic SQL is converted each time it runs, and fails then if it has something manual.");
	write_invocation(w, step, call, true);
}

/* Values go to and fro as text. */
static void
write_executesql(Writer *w, const Step *step)
{
	List	 *names = NIL;
	List	 *values = NIL;
	Capture	  capture;
	ListCell *cell;

	if (list_length(step->list) < 3)
	{
		write_dynamic(w, step,
					  psprintf("%sbroker_run_tsql(coalesce(%s, ''))",
							   w->r.project->style->prefix,
							   text_of(w, ((Actual *) linitial(step->list))->term)));
		return;
	}
	for_each_from(cell, step->list, 2)
	{
		const Actual *actual = lfirst(cell);
		Typed		  value = resolve_value(&w->r, actual->term);

		names = add_text(names, actual->name ? literal_sql(actual->name) : "NULL");
		values =
			add_text(values, value.type.kind == TYPE_BIT || value.type.kind == TYPE_UUID ?
								 as_string(&w->r, value).sql :
								 psprintf("%s::text", operand(value)));
	}
	write_dynamic(w, step,
				  psprintf("broker.execute_sql(%s, %s,\n  ARRAY[%s]::text[], ARRAY[%s])",
						   text_of(w, ((Actual *) linitial(step->list))->term),
						   text_of(w, ((Actual *) lsecond(step->list))->term),
						   joined(names, ", "), joined(values, ", ")));
	capture = begin_fallible(w);
	for_each_from(cell, step->list, 2)
	{
		const Actual *actual = lfirst(cell);
		const Local	 *local = actual->output ? find_local(&w->r, actual->term) : NULL;

		if (local != NULL)
			emit(w, "%s := (broker.call_outputs())[%d]::%s;", local->sql,
				 foreach_current_index(cell) - 1, type_sql(local->type));
	}
	w->r.fallible = true;
	end_fallible(w, capture, step);
}

static Actual *
make_actual(Term term, bool output)
{
	Actual *actual = make(Actual);

	*actual = (Actual){.term = memcpy(make(Term), &term, sizeof(Term)), .output = output};
	return actual;
}

/* A procedure whose name is in a variable is called by way of sp_executesql. */
static void
write_indirect_call(Writer *w, const Step *step)
{
	Step	  call = *step;
	List	 *actuals = NIL;
	List	 *arguments = NIL;
	List	 *parameters = NIL;
	Term	  verb = {TERM_STRING, step->position,
				  step->result ? "EXECUTE @code = " : "EXECUTE "};
	Term	  rest = {TERM_STRING, step->position};
	Term	  head = {TERM_OPERATOR, step->position, "+",
					  .operands = list_make2(&verb, step->term)};
	ListCell *cell;

	foreach(cell, step->list)
	{
		const Actual *actual = lfirst(cell);
		const char	 *own = actual->term->kind == TERM_DEFAULT ?
								"DEFAULT" :
								psprintf("@p%d", foreach_current_index(cell));

		arguments =
			add_text(arguments,
					 psprintf(" %s%s%s",
							  actual->name ? psprintf("@%s = ", actual->name) : "", own,
							  actual->output ? " OUTPUT" : ""));
		if (actual->term->kind == TERM_DEFAULT)
			continue;
		parameters =
			add_text(parameters,
					 psprintf("%s %s", own,
							  type_in_tsql(resolve_value(&w->r, actual->term).type)));
		actuals = lappend(actuals, make_actual(*actual->term, actual->output));
	}
	if (step->result != NULL)
	{
		parameters = add_text(parameters, "@code int");
		actuals = lappend(actuals, make_actual(*step->result, true));
	}
	rest.text = joined(arguments, ",");
	call.result = NULL;
	call.list =
		list_concat(list_make2(make_actual((Term){TERM_OPERATOR, step->position, "+",
												  .operands = list_make2(&head, &rest)},
										   false),
							   make_actual((Term){TERM_STRING, step->position,
												  joined(parameters, ", ")},
										   false)),
					actuals);
	write_executesql(w, &call);
}

static const char *
lock_argument(Writer *w, const Step *step, int number, const char *name, TypeKind kind,
			  const char *otherwise)
{
	const Actual *actual = actual_for(step->list, number, name);

	return actual ? resolve_as(&w->r, actual->term, type_of(kind)) : otherwise;
}

static void
write_applock(Writer *w, const Step *step, bool gets)
{
	Capture		capture = begin_fallible(w);
	const char *resource = lock_argument(w, step, 0, "resource", TYPE_STRING, "NULL");
	const char *owner =
		lock_argument(w, step, gets ? 2 : 1, "lockowner", TYPE_STRING, "'Transaction'");
	const char *call =
		gets ? psprintf("broker.get_applock(%s, %s, %s, %s)", resource,
						lock_argument(w, step, 1, "lockmode", TYPE_STRING, "NULL"), owner,
						lock_argument(w, step, 3, "locktimeout", TYPE_INT, "-1")) :
			   psprintf("broker.release_applock(%s, %s)", resource, owner);

	if (step->result != NULL)
		assign(w, step->result, typed(type_of(TYPE_INT), call));
	else
		emit(w, "PERFORM %s;", call);
	end_fallible(w, capture, step);
}

void
write_call(Writer *w, const Step *step)
{
	const char		*name = step->object ? step->object->object->name : "";
	const Procedure *procedure;

	if (step->kind == STEP_EXECUTE)
		write_dynamic(w, step,
					  psprintf("%sbroker_run_tsql(coalesce(%s, ''))",
							   w->r.project->style->prefix, text_of(w, step->term)));
	else if (step->object == NULL)
		write_indirect_call(w, step);
	else if (strcmp(name, "sp_executesql") == 0 && step->list != NIL &&
			 !step->object->remote)
		write_executesql(w, step);
	else if (strcmp(name, "sp_getapplock") == 0 || strcmp(name, "sp_releaseapplock") == 0)
		write_applock(w, step, name[3] == 'g');
	else if (strcmp(name + Min(strlen(name), 1), "p_readerrorlog") == 0)
		emit(w,
			 "RAISE WARNING 'the server''s log is not shown' USING HINT = 'The broker''s errors are in broker.errors.';");
	else if (!(procedure = find_procedure(&w->r, step->object))->known &&
			 (strncmp(name, "sp_", 3) == 0 || strncmp(name, "xp_", 3) == 0))
		manual(&w->r,
			   psprintf("Procedure %s is SQL Server's own, or is missing.  Write one of that name, or remove the call.",
						step->object->dotted));
	else
	{
		if (w->catcher != NULL && !w->guarded && !procedure->hands_over)
			remark(&w->r, psprintf(ALL_UNDONE, procedure->sql));
		(procedure->known ? write_procedure_call : write_unknown_call)(w, step,
																	   procedure);
	}
}
