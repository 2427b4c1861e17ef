/*
 * steps.c
 *	  Parses the statements of a routine or of a batch that is run: control of
 *	  flow, transactions, errors and calls.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "tsql/grammar.h"

/* The settings of these that converted code assumes are those of any current client. */
#define ASSUMED_ON "ANSI_NULLS ANSI_WARNINGS CONCAT_NULL_YIELDS_NULL"
#define ASSUMED_OFF \
	"FMTONLY IMPLICIT_TRANSACTIONS NOEXEC NUMERIC_ROUNDABORT PARSEONLY SHOWPLAN_ALL " \
	"SHOWPLAN_TEXT SHOWPLAN_XML ANSI_DEFAULTS"
#define NOT_FOLLOWED "CONTEXT_INFO DATEFIRST DATEFORMAT LANGUAGE LOCK_TIMEOUT ROWCOUNT"

void
give_up(Parser *p, Step *step, const char *advice)
{
	skip_rest_of_statement(p);
	step->kind = STEP_MANUAL;
	step->manual = advice;
}

List *
parse_steps(Parser *p)
{
	List *steps = NIL;
	Step *last = make(Step);

	while (!at_block_end(p))
	{
		if (!token_is(current(p), ";"))
			steps = lappend(steps, parse_step(p));
		else
		{
			Step *before = make(Step);

			collect_leading_comments(p, before);
			if (before->comments != NIL)
				steps = lappend(steps, before);
			advance(p);
		}
	}
	collect_leading_comments(p, last);
	return last->comments != NIL ? lappend(steps, last) : steps;
}

static void
parse_option(Parser *p, Step *step)
{
	List	 *options = NIL;
	ListCell *cell;

	step->kind = STEP_NOTHING;
	if (take(p, "TRANSACTION ISOLATION LEVEL"))
	{
		step->kind = STEP_ISOLATION;
		if (take(p, "SERIALIZABLE") || take(p, "REPEATABLE READ"))
			step->name = "SERIALIZABLE";
		else if (take(p, "SNAPSHOT"))
			step->name = "REPEATABLE READ";
		else if (!take(p, "READ COMMITTED"))
			expect(p, "READ UNCOMMITTED");
		return;
	}
	if (take(p, "IDENTITY_INSERT"))
	{
		step->kind = STEP_OPTION;
		step->object = parse_reference(p, "the name of a table");
		step->flag = expect_on_off(p);
		return;
	}
	if (take(p, "ROWCOUNT 0") || take(p, "LOCK_TIMEOUT - 1"))
		return;
	if (token_in(current(p), NOT_FOLLOWED))
	{
		give_up(p, step,
				psprintf("SET %s is not converted.  Remove it, or use TOP or a setting of PostgreSQL's.",
						 token_value(current(p))));
		return;
	}
	if (take(p, "DEADLOCK_PRIORITY") || take(p, "TEXTSIZE") ||
		take(p, "QUERY_GOVERNOR_COST_LIMIT"))
	{
		(void) parse_primary(p);
		return;
	}
	(void) take(p, "STATISTICS");
	do
	{
		options = lappend(options, memcpy(make(Token), current(p), sizeof(Token)));
		(void) expect_identifier(p, "a variable or an option");
	} while (take(p, ","));
	step->flag = expect_on_off(p);
	foreach(cell, options)
	{
		if (token_is(lfirst(cell), "XACT_ABORT"))
			step->kind = STEP_OPTION;
		if (token_in(lfirst(cell), step->flag ? ASSUMED_OFF : ASSUMED_ON))
			step->manual =
				psprintf("SET %s %s is not converted.  Rewrite the code so that it does without.",
						 token_value(lfirst(cell)), step->flag ? "ON" : "OFF");
	}
}

/* A variable's name keeps its @, so that it differs from a word. */
static void
parse_transaction(Parser *p, Step *step, StepKind kind, uint32 uses)
{
	step->kind = kind;
	p->uses |= uses;
	advance(p);
	if (!take(p, "TRAN") && !take(p, "TRANSACTION"))
	{
		if (kind == STEP_SAVE)
			expect(p, "TRANSACTION");
		(void) take(p, "WORK");
		return;
	}
	if (current(p)->kind == TOKEN_VARIABLE)
		step->name = fold_name(psprintf("@%s", parse_variable(p)->text));
	else if (at_identifier(p) && !at_statement_end(p))
		step->name = expect_identifier(p, "a name");
	if (kind == STEP_SAVE && step->name == NULL)
		syntax_error(p, "the name of a savepoint");
	if (take(p, "WITH MARK") && current(p)->kind == TOKEN_STRING)
		advance(p);
	if (kind == STEP_COMMIT && looking_at(p, "WITH (") && take(p, "WITH"))
		skip_parentheses(p);
}

static bool
at_value(const Parser *p)
{
	return !at_statement_end(p) && !at_query(p) && !looking_at(p, "WITH");
}

static void
parse_call(Parser *p, Step *step)
{
	Token next = peek(p);

	step->kind = STEP_CALL;
	p->uses |= DOES_CALL;
	if (take(p, "("))
	{
		step->kind = STEP_EXECUTE;
		step->term = parse_value(p);
		if (take(p, ","))
			(void) parse_values(p);
		expect(p, ")");
		if (token_in(current(p), "AS AT"))
			give_up(p, step,
					"EXECUTE as another user or at a linked server is not converted.");
		return;
	}
	if (current(p)->kind == TOKEN_VARIABLE && token_is(&next, "="))
	{
		step->result = parse_variable(p);
		advance(p);
	}
	if (current(p)->kind == TOKEN_VARIABLE)
		step->term = parse_variable(p);
	else
		step->object = parse_reference(p, "the name of a procedure");
	while (step->list == NIL ? at_value(p) : take(p, ","))
	{
		Actual *actual = make(Actual);

		next = peek(p);
		if (current(p)->kind == TOKEN_VARIABLE && token_is(&next, "="))
		{
			actual->name =
				checked_name(token_value(current(p)), current(p)->position) + 1;
			advance(p);
			advance(p);
		}
		actual->term = parse_primary(p);
		if (actual->term->kind == TERM_COLUMN)
			*actual->term =
				(Term){TERM_STRING, actual->term->position, llast(actual->term->parts)};
		actual->output = take(p, "OUTPUT") || take(p, "OUT");
		if (actual->output && actual->term->kind != TERM_VARIABLE)
			syntax_error(p, "a variable before OUTPUT");
		step->list = lappend(step->list, actual);
	}
	if (looking_at(p, "WITH RESULT"))
		give_up(p, step, "WITH RESULT SETS is not converted.  Remove it.");
	(void) take(p, "WITH RECOMPILE");
}

static void
parse_raiserror(Parser *p, Step *step)
{
	step->kind = STEP_RAISERROR;
	if (!take(p, "("))
	{
		give_up(p, step, "RAISERROR without parentheses is not converted.  Use THROW.");
		return;
	}
	step->list = parse_values(p);
	if (list_length(step->list) < 3)
		syntax_error(p, "a message, a severity and a state");
	expect(p, ")");
	if (!take(p, "WITH"))
		return;
	do
	{
		step->flag |= looking_at(p, "LOG");
		if (!take(p, "LOG") && !take(p, "NOWAIT") && !take(p, "SETERROR"))
			syntax_error(p, "LOG, NOWAIT or SETERROR");
	} while (take(p, ","));
}

/* Reads the statement as one of a set-up script, in a list of its own. */
static bool
take_set_up(Parser *p, Step *step)
{
	Parser	   before = *p;
	Statement *statement;
	bool	   found;

	if (!token_in(current(p), "CREATE ALTER DROP GRANT REVOKE DENY"))
		return false;
	p->output = NIL;
	statement = start_statement(p, STMT_APPLY);
	found = take_definition(p) || take_permission(p);
	if (statement->label == NULL)
		statement->label = "";
	finish_statement(p);
	p->output = before.output;
	p->statement = before.statement;
	if (!found)
		return false;
	step->kind = statement->kind == STMT_APPLY ? STEP_SET_UP : STEP_NOTHING;
	step->set_up = statement;
	p->uses |= DOES_WRITE;
	if (statement->kind == STMT_UNSUPPORTED || statement->kind == STMT_IF)
		step->manual =
			statement->kind == STMT_IF ? "Use broker_grant_connect()." : statement->note;
	return true;
}

static void
parse_other(Parser *p, Step *step)
{
	Token first = *current(p);

	step->kind = STEP_MANUAL;
	if (first.kind == TOKEN_DIRECTIVE)
	{
		if (pg_strncasecmp(first.start, ":setvar", 7) == 0 ||
			pg_strncasecmp(first.start, ":on ", 4) == 0)
			step->kind = STEP_NOTHING;
		else
			step->manual = "Of sqlcmd's commands only :setvar is followed.";
		advance(p);
	}
	else if (at_goto_label(p))
	{
		step->kind = STEP_NOTHING;
		advance(p);
		advance(p);
	}
	else if (at_verb(p))
	{
		const char *words = first_words(p);

		skip_statement(p);
		step->manual =
			token_is(&first, "GOTO") ?
				"GOTO is not converted.  Use EXIT with a labelled block, or a loop." :
			token_is(&first, "MERGE") ?
				"MERGE is not converted.  Write it as PostgreSQL's MERGE, or as INSERT ... ON CONFLICT." :
				psprintf("%s is not converted.  Write it in PostgreSQL's SQL, or remove it.",
						 words);
	}
	else if (at_identifier(p) &&
			 (p->lexer.previous.len == 0 || p->lexer.previous.kind == TOKEN_GO))
		parse_call(p, step); /* the first statement of a batch needs no EXECUTE */
	else
		syntax_error(p, "a statement");
}

static void
parse_simple_step(Parser *p, Step *step)
{
	Token next = peek(p);

	if (take_dialog_step(p, step) || take_data_step(p, step) || take_set_up(p, step))
		return;
	if (take(p, "BREAK"))
		step->kind = STEP_BREAK;
	else if (take(p, "CONTINUE"))
		step->kind = STEP_CONTINUE;
	else if (take(p, "RETURN"))
	{
		step->kind = STEP_RETURN;
		step->term = at_statement_end(p) || looking_at(p, "WITH") ? NULL : parse_value(p);
	}
	else if (take(p, "SET"))
		parse_option(p, step);
	else if (looking_at(p, "BEGIN") && token_in(&next, "TRAN TRANSACTION"))
		parse_transaction(p, step, STEP_BEGIN, DOES_BEGIN);
	else if (looking_at(p, "COMMIT"))
		parse_transaction(p, step, STEP_COMMIT, DOES_END);
	else if (looking_at(p, "ROLLBACK"))
		parse_transaction(p, step, STEP_ROLLBACK, DOES_END);
	else if (looking_at(p, "SAVE"))
		parse_transaction(p, step, STEP_SAVE, DOES_SAVE);
	else if (take(p, "PRINT"))
	{
		step->kind = STEP_PRINT;
		step->term = parse_value(p);
	}
	else if (take(p, "THROW"))
	{
		step->kind = STEP_THROW;
		step->list = at_value(p) ? parse_values(p) : NIL;
		if (step->list != NIL && list_length(step->list) != 3)
			syntax_error(p, "a number, a message and a state");
	}
	else if (take(p, "RAISERROR"))
		parse_raiserror(p, step);
	else if (take(p, "WAITFOR DELAY") || take(p, "WAITFOR TIME"))
	{
		step->kind = STEP_DELAY;
		step->flag = token_is(&next, "TIME");
		step->term = parse_primary(p);
	}
	else if (!token_is(&next, "AS") && (take(p, "EXEC") || take(p, "EXECUTE")))
		parse_call(p, step);
	else if (take(p, "USE"))
		(void) expect_name(p, "the name of a database");
	else
		parse_other(p, step);
}

static List *
parse_governed(Parser *p)
{
	Step *step = parse_step(p);

	while (take(p, ";"))
		;
	return list_make1(step);
}

/* A chain of ELSE IF does not count as nesting. */
static void
parse_conditional(Parser *p, Step *step)
{
	Lexer start = p->lexer;
	int	  chained;

	step->kind = looking_at(p, "IF") ? STEP_IF : STEP_WHILE;
	advance(p);
	step->term = parse_predicate(p);
	step->own_uses = p->uses;
	collect_comments(p, step, &start);
	step->body = parse_governed(p);
	if (step->kind == STEP_WHILE || !looking_at(p, "ELSE"))
		return;
	collect_leading_comments(p, step);
	advance(p);
	chained = looking_at(p, "IF") ? 1 : 0;
	p->depth -= chained;
	step->otherwise = parse_governed(p);
	p->depth += chained;
}

static void
parse_try(Parser *p, Step *step)
{
	step->kind = STEP_TRY;
	p->uses |= DOES_CATCH;
	step->body = parse_steps(p);
	expect(p, "END TRY");
	while (take(p, ";"))
		;
	expect(p, "BEGIN CATCH");
	step->otherwise = parse_steps(p);
	expect(p, "END CATCH");
}

Step *
parse_step(Parser *p)
{
	Step  *step = make(Step);
	uint32 outer_uses = p->uses;
	Lexer  start = p->lexer;

	check_depth(p, ++p->depth);
	p->uses = 0;
	step->position = current(p)->position;
	collect_leading_comments(p, step);
	if (token_in(current(p), "IF WHILE"))
		parse_conditional(p, step);
	else if (take(p, "BEGIN TRY"))
		parse_try(p, step);
	else if (take_block_start(p))
	{
		step->kind = STEP_BLOCK;
		step->body = parse_steps(p);
		expect(p, "END");
	}
	else
	{
		if (at_object_step(p))
			parse_object_step(p, step);
		else
			parse_simple_step(p, step);
		if (!at_statement_end(p) && !token_in(current(p), "( WITH") &&
			!token_is(&p->lexer.previous, ":") &&
			p->lexer.previous.kind != TOKEN_DIRECTIVE)
			syntax_error(p, "the end of the statement");
		step->own_uses = p->uses;
		if (step->kind != STEP_PROCEDURE && step->kind != STEP_TRIGGER)
		{
			step->source = text_since(p, start.token.start);
			(void) take(p, ";");
			collect_comments(p, step, &start);
		}
	}
	step->uses = p->uses;
	p->uses |= outer_uses;
	p->depth--;
	return step;
}
