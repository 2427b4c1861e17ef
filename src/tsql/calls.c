/*
 * calls.c
 *	  Builds the statement that is being read.
 */
#include "postgres.h"

#include "tsql/parser.h"

/* The kind says what type the value has. */
Argument *
make_argument(const char *name, ArgumentKind kind, const void *value)
{
	Argument *argument = palloc(sizeof(Argument));

	*argument = (Argument){.name = name, .kind = kind};
	if (kind == ARG_SQL || kind == ARG_TEXT)
		argument->value.text = value;
	else if (kind == ARG_TEXTS)
		argument->value.texts = unconstify(void *, value);
	else
		argument->value.object = value;
	return argument;
}

/* A few bytes of text can take hundreds to hold, and executed strings multiply the text. */
static void
count(const Parser *p, int *counter)
{
	if (++*counter > TSQL_MAX_STATEMENTS)
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("script has too many statements at line %d",
							   current(p)->position.line),
						errhint("A script holds up to %d.  Run it in parts.",
								TSQL_MAX_STATEMENTS)));
}

Statement *
start_statement(Parser *p, StatementKind kind)
{
	count(p, &p->script->statement_count);
	p->statement = palloc(sizeof(Statement));
	*p->statement = (Statement){.kind = kind,
								.number = p->script->statement_count,
								.position = current(p)->position,
								.database = p->database};
	p->start = current(p)->start;
	p->output = lappend(p->output, p->statement);
	return p->statement;
}

Call *
add_call(Parser *p, const char *function)
{
	Call *call = palloc(sizeof(Call));

	count(p, &p->script->call_count);
	*call = (Call){.function = function};
	p->statement->calls = lappend(p->statement->calls, call);
	return call;
}

/* There may be a million of these names, and psprintf() takes 128 bytes for each. */
Call *
add_named_call(Parser *p, const char *verb, const char *noun)
{
	char function[NAMEDATALEN];

	snprintf(function, sizeof(function), "broker_%s_%s", verb, noun);
	return add_call(p, pstrdup(function));
}

/* A NULL value, or an empty list, leaves the argument out. */
void
pass(Call *call, const char *name, ArgumentKind kind, const void *value)
{
	if (value != NULL)
		call->arguments = lappend(call->arguments, make_argument(name, kind, value));
}

void
pass_bool(Call *call, const char *name, bool value)
{
	pass(call, name, ARG_SQL, value ? "true" : "false");
}

void
pass_integer(Call *call, const char *name, int32 value)
{
	pass(call, name, ARG_SQL, psprintf("%d", value));
}

/* Labels the statement with as much of it as has been read. */
void
set_label(Parser *p)
{
	p->statement->label = text_since(p, p->start);
}

/* Gives up on applying the statement.  Its clauses then need no report of their own. */
void
set_aside(Parser *p, StatementKind kind, const char *note)
{
	if (p->statement->label == NULL)
		set_label(p);
	p->statement->kind = kind;
	p->statement->note = note;
	p->statement->calls = NIL;
	while (llast(p->output) != p->statement)
		p->output = list_truncate(p->output, list_length(p->output) - 1);
}

/* Reports the clause that has just been read, after its statement. */
void
ignore_clause(Parser *p, const Token *first, const char *note)
{
	Statement *clause = palloc(sizeof(Statement));

	*clause = (Statement){.kind = STMT_IGNORED,
						  .subject = p->statement->subject,
						  .position = first->position,
						  .label = text_since(p, first->start),
						  .note = note,
						  .database = p->statement->database};
	p->output = lappend(p->output, clause);
}

void
take_authorization(Parser *p)
{
	Token first = *current(p);

	if (!take(p, "AUTHORIZATION"))
		return;
	if (!at_name(p))
		syntax_error(p, "the name of an owner");
	advance(p);
	ignore_clause(p, &first, "Ownership follows PostgreSQL's rules.");
}

/* Takes the start of an option that may be given once. */
bool
take_option(Parser *p, const char *phrase, List **seen)
{
	ListCell *cell;

	if (!token_is(current(p), phrase))
		return false;
	foreach(cell, *seen)
	{
		if (token_is(current(p), lfirst(cell)))
			syntax_error(p, "an option that has not been given");
	}
	*seen = lappend(*seen, unconstify(char *, phrase));
	expect(p, phrase);
	return true;
}
