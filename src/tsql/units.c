/*
 * units.c
 *	  Takes the statements of a script that are to be converted.
 *
 * Those are the definitions of tables and routines, and the queries and writes
 * that need no variable.  Each becomes a statement of the script with its tree
 * attached, which the converter gives its SQL once the script has been read.
 */
#include "postgres.h"

#include "tsql/grammar.h"

static bool
at_unit(const Parser *p)
{
	return at_object_step(p) || looking_at(p, "SET IDENTITY_INSERT") ||
		   token_in(current(p), "WITH SELECT INSERT UPDATE DELETE TRUNCATE");
}

/* Reads nothing and returns false if the statement is of another kind. */
bool
take_unit(Parser *p)
{
	Lexer		start = p->lexer;
	bool		defines = at_object_step(p);
	const char *label;
	Statement  *statement;
	Step	   *step;
	Lexer		end;

	if (!p->options->convert || !at_unit(p))
		return false;
	label = first_words(p);
	p->commented = p->lexer.previous.start + p->lexer.previous.len;
	step = parse_step(p);
	end = p->lexer;
	p->lexer = start;
	if (!defines &&
		(step->uses & (USES_VARIABLE | USES_ROWCOUNT | USES_ERROR | USES_IDENTITY)))
		return false;

	if (p->nulls_compare && step->body != NIL && step->manual == NULL)
		step->manual =
			"A routine under SET ANSI_NULLS OFF is not converted.  Test for NULL with IS NULL, and set the option ON.";
	statement = start_statement(p, STMT_APPLY);
	p->lexer = end;
	statement->label =
		step->kind >= STEP_ALTER_TABLE && step->kind != STEP_DROP && step->name ?
			step->name :
			label;
	statement->branches = tsql_keep(p->script, sizeof(Branches));
	statement->branches->unit = tsql_keep(p->script, sizeof(Unit));
	statement->branches->unit->step = step;
	p->script->call_count++;
	if (step->kind == STEP_NOTHING && step->manual == NULL)
		ignore_statement(p, step->note);
	else if (step->kind == STEP_SELECT && step->query->into == NULL)
		ignore_statement(p, "It only shows rows.  broker_run_tsql() runs it.");
	place_statement(p);
	finish_statement(p);
	return true;
}

/* Parses each batch as one block, for running it with its variables and transactions. */
List *
parse_batches(Parser *p)
{
	List *batches = NIL;

	while (current(p)->kind != TOKEN_END)
	{
		Step *batch = make(Step);

		p->uses = 0;
		*batch = (Step){STEP_BLOCK, current(p)->position, .body = parse_steps(p)};
		batch->uses = p->uses;
		if (current(p)->kind == TOKEN_WORD)
			syntax_error(p, "a statement");
		for (long count = batch_count(p); count > 0; count--)
		{
			batches = lappend(batches, batch);
			tsql_check_memory(p->script, 0, current(p)->position.line);
		}
		advance(p);
	}
	return batches;
}

/* The parameters of sp_executesql, which the lexer is at the start of */
List *
parse_parameters(Parser *p)
{
	List *parameters = NIL;

	while (parameters == NIL ? current(p)->kind != TOKEN_END : take(p, ","))
	{
		Declaration *parameter = make(Declaration);

		parameter->position = current(p)->position;
		parameter->name = pstrdup(parse_variable(p)->text);
		(void) take(p, "AS");
		parameter->type = parse_type(p);
		parameter->output = take(p, "OUTPUT") || take(p, "OUT");
		parameters = lappend(parameters, parameter);
	}
	if (current(p)->kind != TOKEN_END)
		syntax_error(p, "\",\" and another parameter");
	return parameters;
}
