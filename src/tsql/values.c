/*
 * values.c
 *	  Works out strings, and the T-SQL variables that hold them.
 *
 * Scripts build a statement in a string to name the current database, or keep
 * an XSD in a variable.  We follow a variable for as long as its value is
 * certain without running anything.
 */
#include "postgres.h"

#include "lib/stringinfo.h"

#include "tsql/parser.h"

/* A variable can be doubled again and again, so all the work has one limit. */
#define MOST_COMPUTED_BYTES ((size_t) 4 * TSQL_MAX_SCRIPT_BYTES)

typedef struct Variable
{
	const char	 *value;
	const Branch *branch; /* where it was assigned */
} Variable;

static const char *
value_of(const Parser *p, const Token *name)
{
	const Variable *variable =
		p->variables ? name_map_get(p->variables, name->start, name->len) : NULL;

	return variable && !variable->branch->closed ? variable->value : NULL;
}

void
forget_variable(Parser *p, const Token *variable)
{
	if (value_of(p, variable) != NULL)
		name_map_put(p->variables, variable->start, variable->len, NULL);
}

static void
assign(Parser *p, const Token *name, const char *value)
{
	Variable *variable = tsql_keep(p->script, sizeof(Variable));

	*variable = (Variable){value ? tsql_keep_string(p->script, value) : NULL, p->branch};
	if (p->variables == NULL)
		p->variables = name_map_create_in(p->batch_context);
	name_map_put(p->variables, name->start, name->len, variable);
}

/* Accounts for text that is read or built beyond the script's own. */
void
count_computed(Parser *p, size_t bytes)
{
	p->computed += bytes;
	if (p->computed > MOST_COMPUTED_BYTES)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("script builds too much text at line %d",
						p->lexer.previous.position.line),
				 errhint("Write the statements out, or run the script in parts.")));
}

static const char *
take_term(Parser *p)
{
	const char *term = NULL;

	if (take(p, "DB_NAME ( )"))
		return p->database_utf8;
	if (current(p)->kind == TOKEN_STRING)
		term = token_value(current(p));
	else if (current(p)->kind == TOKEN_VARIABLE)
		term = value_of(p, current(p));
	if (term != NULL)
		advance(p);
	return term;
}

static bool
append_term(Parser *p, StringInfo value)
{
	bool		quoted = take(p, "QUOTENAME (");
	bool		literal = current(p)->kind == TOKEN_STRING;
	const char *term = take_term(p);

	if (term == NULL || (quoted && !take(p, ")")))
		return false;
	count_computed(p, strlen(term));
	tsql_check_memory(p->script, strlen(term), current(p)->position.line);

	if (quoted)
		appendStringInfoChar(value, '[');
	for (const char *c = term; *c != '\0'; c++)
	{
		if (quoted && *c == ']')
			appendStringInfoChar(value, ']');
		appendStringInfoCharMacro(value, *c);
	}
	if (quoted)
		appendStringInfoChar(value, ']');
	if (literal)
		pfree(unconstify(char *, term));
	return true;
}

/* Strings joined with +, in UTF-8.  Reads nothing and returns NULL if one is unknown. */
char *
take_value(Parser *p)
{
	Lexer		   start = p->lexer;
	StringInfoData value;
	bool		   known;

	initStringInfo(&value);
	do
		known = append_term(p, &value);
	while (known && take(p, "+"));

	if (known)
		return repalloc(value.data, value.len + 1);
	p->lexer = start;
	pfree(value.data);
	return NULL;
}

/* Returns false at a table, a cursor or a query. */
static bool
take_variable(Parser *p, bool declare)
{
	Token name = *current(p);
	char *value = NULL;

	if (name.kind != TOKEN_VARIABLE)
		return false;
	advance(p);
	if (declare)
	{
		(void) take(p, "AS");
		if (token_in(current(p), "TABLE CURSOR") || take_object_name(p) == NULL)
			return false;
		skip_parentheses(p);
	}
	if (take(p, "="))
	{
		value = take_value(p);
		if (value == NULL && current(p)->kind != TOKEN_NUMBER)
			return false;
		if (value == NULL)
			advance(p);
	}
	else if (!declare)
		return false;
	assign(p, &name, value);
	p->statement->steers |= value != NULL;
	return true;
}

/* DECLARE, SET or SELECT of constants.  Reads nothing if it is anything more. */
bool
take_assignment(Parser *p)
{
	Lexer  start = p->lexer;
	bool   declare = token_is(current(p), "DECLARE");
	bool   understood;
	Parser head;

	if (!token_in(current(p), "DECLARE SET SELECT") || peek(p).kind != TOKEN_VARIABLE)
		return false;
	advance(p);

	/* The value stays out of the label, as it might be a password. */
	head = *p;
	advance(&head);
	set_label(&head);

	do
		understood = take_variable(p, declare);
	while (understood && take(p, ","));

	if (!understood || !at_statement_end(p))
	{
		p->lexer = start;
		return false;
	}

	ignore_statement(p, "Its value is filled in where it is used.");
	return true;
}
