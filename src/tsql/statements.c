/*
 * statements.c
 *	  Parses a script: batches, blocks, and the statements around the DDL.
 */
#include "postgres.h"

#include "tsql/parser.h"

static void parse_statement(Parser *p);
static void parse_batch(Parser *p);

static bool
at_block_end(const Parser *p)
{
	return current(p)->kind == TOKEN_END || current(p)->kind == TOKEN_GO ||
		   (token_is(current(p), "END") && !looking_at(p, "END CONVERSATION"));
}

static void
parse_statements(Parser *p)
{
	while (!at_block_end(p))
	{
		if (!take(p, ";"))
			parse_statement(p);
	}
}

/* Whether a branch runs, as far as the script alone tells. */
typedef enum Chance
{
	RUNS_NEVER,
	RUNS_MAYBE,
	RUNS_ALWAYS,
} Chance;

static Chance
opposite(Chance chance)
{
	return chance == RUNS_MAYBE ? chance :
		   chance == RUNS_NEVER ? RUNS_ALWAYS :
								  RUNS_NEVER;
}

static Chance
chance_of(const Condition *condition)
{
	if (condition != NULL && condition->kind == COND_NOT)
		return opposite(chance_of(linitial(condition->operands)));
	return condition != NULL && condition->kind == COND_TRUE ? RUNS_ALWAYS : RUNS_MAYBE;
}

/* Returns statements that may or may not run, instead of putting them out. */
static List *
parse_branch(Parser *p, void (*parse)(Parser *), Chance chance)
{
	Parser before = *p;
	List  *statements;

	p->output = NIL;
	p->branch = palloc0(sizeof(Branch));
	parse(p);
	p->branch->closed = true;
	p->branch = before.branch;
	statements = p->output;
	p->output = before.output;

	if (chance == RUNS_NEVER)
	{
		p->database = before.database;
		p->database_utf8 = before.database_utf8;
		p->database_in_doubt = before.database_in_doubt;
	}
	else if (chance == RUNS_MAYBE && before.database != NULL)
		p->database_in_doubt |=
			before.database_in_doubt || pg_strcasecmp(before.database, p->database) != 0;
	return statements;
}

static bool
any_halts(List *statements)
{
	ListCell *cell;

	foreach(cell, statements)
	{
		if (((Statement *) lfirst(cell))->halts)
			return true;
	}
	return false;
}

static void
parse_if(Parser *p)
{
	Statement *statement = start_statement(p, STMT_IF);
	Chance	   chance;

	/* The condition sets this if it looks into a database by name. */
	statement->database = NULL;
	advance(p);
	statement->condition = parse_condition(p);
	set_label(p);
	chance = chance_of(statement->condition);
	statement->body = parse_branch(p, parse_statement, chance);
	while (take(p, ";"))
		;
	if (take(p, "ELSE"))
		statement->otherwise = parse_branch(p, parse_statement, opposite(chance));
	statement->halts = any_halts(statement->body) || any_halts(statement->otherwise);
}

static void
parse_while(Parser *p)
{
	Statement *loop = start_statement(p, STMT_UNSUPPORTED);

	advance(p);
	skip_condition(p);
	set_label(p);
	loop->halts = any_halts(parse_branch(p, parse_statement, RUNS_MAYBE));
	p->statement = loop;
	mark_unsupported(p, "Loops are not run.");
}

static void
parse_try(Parser *p)
{
	parse_statements(p);
	expect(p, "END TRY");
	while (take(p, ";"))
		;
	start_statement(p, STMT_IGNORED);
	expect(p, "BEGIN CATCH");
	ignore_statement(p, "An error ends the script and undoes all of it.");
	(void) parse_branch(p, parse_statements, RUNS_NEVER);
	expect(p, "END CATCH");
}

/* The string is a batch of its own, with its own variables and its own USE. */
static bool
take_dynamic_sql(Parser *p)
{
	Parser	 inner = *p;
	Position position = current(p)->position;
	char	*source = NULL;

	if (!take(&inner, "EXEC") && !take(&inner, "EXECUTE"))
		return false;
	if (take(&inner, "("))
	{
		source = take_value(&inner);
		if (!take(&inner, ")"))
			source = NULL;
	}
	else
	{
		ObjectName *procedure = take_object_name(&inner);

		if (procedure != NULL && pg_strcasecmp(procedure->name, "sp_executesql") == 0 &&
			procedure->database == NULL)
		{
			(void) (take(&inner, "@STMT =") || take(&inner, "@STATEMENT ="));
			source = take_value(&inner);
		}
	}
	p->computed = inner.computed;
	if (source == NULL || !at_statement_end(&inner))
		return false;

	p->lexer = inner.lexer;
	lexer_start(&inner.lexer, source, &position);
	parse_batch(&inner);
	p->output = inner.output;
	p->computed = inner.computed;
	return true;
}

static void
parse_use(Parser *p)
{
	Token name = *current(p);

	p->database = note_database(p, expect_name(p, "the name of a database"));
	p->database_utf8 = token_value(&name);
	p->database_in_doubt = false;
	p->statement->subject = SUBJECT_SERVER;
	ignore_statement(p, "The script runs in the current database.");
}

/* Returns true for an option that keeps what follows from being run. */
static bool
parse_session_option(Parser *p)
{
	bool stops =
		token_in(current(p),
				 "FMTONLY NOEXEC PARSEONLY SHOWPLAN_ALL SHOWPLAN_TEXT SHOWPLAN_XML");

	if (take(p, "TRANSACTION ISOLATION LEVEL"))
		(void) (take(p, "READ") || take(p, "REPEATABLE"));
	else if (take(p, "IDENTITY_INSERT"))
		(void) expect_object_name(p, "the name of a table");
	else
	{
		(void) take(p, "STATISTICS");
		(void) expect_name(p, "an option");
	}
	return stops;
}

static void
parse_set(Parser *p)
{
	bool stops = false;

	do
		stops |= parse_session_option(p);
	while (take(p, ","));
	stops &= looking_at(p, "ON");

	/* The value. */
	(void) take(p, "-");
	if (!at_statement_end(p))
		advance(p);
	p->statement->halts = stops;
	if (stops)
		skip_unsupported(p, "Skipping it does not stop the statements after it.");
	else
		ignore_statement(p, "Session options have no meaning here.");
}

/* Below severity 11 it only prints. */
static bool
take_mild_raiserror(Parser *p)
{
	Parser ahead = *p;

	if (!take(&ahead, "RAISERROR ("))
		return false;
	skip_expression(&ahead);
	if (!take(&ahead, ",") || !token_in(current(&ahead), "0 1 2 3 4 5 6 7 8 9 10"))
		return false;
	advance(p);
	set_label(p);
	skip_parentheses(p);
	if (take(p, "WITH"))
	{
		do
			(void) expect_name(p, "NOWAIT, LOG or SETERROR");
		while (take(p, ","));
	}
	return true;
}

static bool
take_transaction_control(Parser *p)
{
	if (!take(p, "BEGIN TRAN") && !take(p, "BEGIN TRANSACTION") &&
		!take(p, "COMMIT TRAN") && !take(p, "COMMIT TRANSACTION") &&
		!take(p, "COMMIT WORK") && !take(p, "COMMIT"))
		return false;
	if (!at_statement_end(p) && (at_name(p) || current(p)->kind == TOKEN_VARIABLE))
		advance(p);
	return true;
}

static void
parse_directive(Parser *p)
{
	const Token *line = current(p);
	bool		 harmless = pg_strncasecmp(line->start, ":setvar", 7) == 0 ||
					pg_strncasecmp(line->start, ":on error", 9) == 0;
	int len = 1;

	/* Only the command is shown, since :connect may have a password. */
	while (len < Min(line->len, 16) && line->start[len] > ' ' &&
		   !IS_HIGHBIT_SET(line->start[len]))
		len++;
	p->statement->label = pnstrdup(line->start, len);
	p->statement->halts =
		token_in(&(Token){TOKEN_WORD, line->start + 1, len - 1}, "CONNECT EXIT QUIT");
	p->statement->kind = harmless ? STMT_IGNORED : STMT_UNSUPPORTED;
	p->statement->note =
		harmless ?
			"It is a command of sqlcmd." :
			"Of sqlcmd's commands only :setvar is followed.  What comes after it runs here.";
	advance(p);
}

static void
parse_simple_statement(Parser *p)
{
	Statement *statement = start_statement(p, STMT_APPLY);

	if (take_definition(p) || take_permission(p) || take_assignment(p))
		;
	else if (take(p, "USE"))
		parse_use(p);
	else if (take(p, "PRINT"))
	{
		ignore_statement(p, "Nothing is printed.");
		skip_expression(p);
	}
	else if (take_mild_raiserror(p))
		ignore_statement(p, "Nothing is printed.");
	else if (take_transaction_control(p))
		ignore_statement(p, "The whole script runs in the caller's transaction.");
	else if (token_is(current(p), "SET") && peek(p).kind == TOKEN_WORD && take(p, "SET"))
		parse_set(p);
	else if (take(p, "RETURN"))
	{
		statement->kind = STMT_RETURN;
		statement->halts = true;
		set_label(p);
		p->returns = true;
	}
	else if (!take_other_statement(p))
		syntax_error(p, "a statement");

	/* A label for GOTO is the only statement that ends in a colon. */
	if (!at_statement_end(p) && !token_is(&p->lexer.previous, ":"))
		syntax_error(p, "the end of the statement");

	/* One that names its database has another copy of the name. */
	if (p->database_in_doubt && statement->kind == STMT_APPLY &&
		statement->subject != SUBJECT_SERVER && statement->database == p->database)
	{
		statement->database = NULL;
		mark_unsupported(p, "Its database depends on a USE that may not have run.");
	}
}

static bool
take_block_start(Parser *p)
{
	Token next;

	if (!token_is(current(p), "BEGIN"))
		return false;
	next = peek(p);
	return !token_in(&next, "TRAN TRANSACTION DISTRIBUTED DIALOG CONVERSATION") &&
		   take(p, "BEGIN");
}

static void
parse_statement(Parser *p)
{
	check_depth(p, ++p->depth);
	if (current(p)->kind == TOKEN_DIRECTIVE)
	{
		start_statement(p, STMT_IGNORED);
		parse_directive(p);
	}
	else if (token_is(current(p), "IF"))
		parse_if(p);
	else if (token_is(current(p), "WHILE"))
		parse_while(p);
	else if (take(p, "BEGIN TRY"))
		parse_try(p);
	else if (take_block_start(p))
	{
		parse_statements(p);
		expect(p, "END");
	}
	else if (!take_dynamic_sql(p))
		parse_simple_statement(p);
	p->depth--;
}

static void
parse_batch(Parser *p)
{
	int first = list_length(p->output);

	p->variables = NULL;
	p->returns = false;
	parse_statements(p);
	if (current(p)->kind == TOKEN_WORD)
		syntax_error(p, "a statement");
	if (p->returns)
	{
		List *body = list_copy_tail(p->output, first);

		p->output = list_truncate(p->output, first);
		start_statement(p, STMT_BATCH)->body = body;
	}
}

/* The data is the bytes of a file, or UTF-8. */
Script *
tsql_parse(const char *data, size_t len, const ScriptOptions *options)
{
	Script *script = palloc(sizeof(Script));
	Branch	always = {.closed = false};
	Parser	parser = {.options = options,
					  .script = script,
					  .database_utf8 = options->current_database,
					  .queues = name_map_create(),
					  .branch = &always};
	Parser *p = &parser;

	*script = (Script){.databases = name_map_create(), .in_dbo = name_map_create()};
	lexer_start_script(&p->lexer, tsql_decode(data, len), options->variables);
	while (current(p)->kind != TOKEN_END)
	{
		parse_batch(p);
		if (current(p)->kind == TOKEN_GO && current(p)->len > 2)
		{
			if (strpbrk(token_value(current(p)), "123456789") == NULL)
				syntax_error(p, "a count of 1 or more");
			start_statement(p, STMT_IGNORED);
			advance(p);
			ignore_statement(p, "The batch is run once.");
		}
		else
			advance(p);
	}
	script->statements = p->output;
	tsql_choose_database(script, options->database);
	return script;
}
