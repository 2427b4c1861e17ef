/*
 * session.c
 *	  Parses the statements about the session, and the commands of sqlcmd.
 *
 * None of them is applied, but some are guards.
 */
#include "postgres.h"

#include <ctype.h>

#include "tsql/parser.h"

/* These keep the statements after them from being run. */
#define STOPPING_OPTIONS \
	"FMTONLY NOEXEC PARSEONLY SHOWPLAN_ALL SHOWPLAN_TEXT SHOWPLAN_XML"

static void
parse_session_option(Parser *p)
{
	if (take(p, "TRANSACTION ISOLATION LEVEL"))
		(void) (take(p, "READ") || take(p, "REPEATABLE"));
	else if (take(p, "IDENTITY_INSERT"))
		(void) expect_object_name(p, "the name of a table");
	else
	{
		(void) take(p, "STATISTICS");
		(void) expect_name(p, "an option");
	}
}

static void
parse_set(Parser *p)
{
	List	 *stopping = NIL;
	bool	  on;
	bool	  about_nulls = false;
	ListCell *cell;

	do
	{
		if (token_in(current(p), STOPPING_OPTIONS))
			stopping = lappend(stopping,
							   memcpy(palloc(sizeof(Token)), current(p), sizeof(Token)));
		about_nulls |= token_is(current(p), "ANSI_NULLS");
		parse_session_option(p);
	} while (take(p, ","));

	/* An option that is not plainly OFF may be on. */
	on = !looking_at(p, "OFF");
	if (about_nulls)
		p->nulls_compare = !on;
	foreach(cell, stopping)
		guard_option(p, lfirst(cell), on);

	/* The value. */
	(void) take(p, "-");
	if (!at_statement_end(p))
		advance(p);
	if (stopping != NIL && on && !p->unreachable)
		skip_unsupported(p, GUARD_NOTE);
	else
		ignore_statement(p, "Session options have no meaning here.");
}

/* Below severity 11 it only prints, unless its state ends sqlcmd. */
static bool
take_mild_raiserror(Parser *p)
{
	Parser ahead = *p;

	if (!take(&ahead, "RAISERROR ("))
		return false;
	skip_expression(&ahead);
	if (!take(&ahead, ",") || !token_in(current(&ahead), "0 1 2 3 4 5 6 7 8 9 10"))
		return false;
	advance(&ahead);
	if (!take(&ahead, ",") || token_is(current(&ahead), "127"))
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
	if (take(p, "BEGIN TRAN") || take(p, "BEGIN TRANSACTION"))
		guards_note_begin(p);
	else if (take(p, "COMMIT TRAN") || take(p, "COMMIT TRANSACTION") ||
			 take(p, "COMMIT WORK") || take(p, "COMMIT"))
		guards_note_commit(p);
	else
		return false;
	if (!at_statement_end(p) && (at_name(p) || current(p)->kind == TOKEN_VARIABLE))
		advance(p);
	return true;
}

/* SSMS keeps descriptions and the layouts of its designers in extended properties. */
static bool
take_property_call(Parser *p)
{
	Parser		ahead = *p;
	ObjectName *procedure =
		take(&ahead, "EXEC") || take(&ahead, "EXECUTE") ? take_object_name(&ahead) : NULL;

	if (procedure == NULL ||
		pg_strcasecmp(procedure->name, "sp_addextendedproperty") != 0)
		return false;
	p->lexer = ahead.lexer;
	return true;
}

/* Reads nothing and returns false if the statement is of another kind. */
bool
take_session_statement(Parser *p)
{
	if (take(p, "PRINT"))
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
	else if (p->options->convert && take_property_call(p))
	{
		ignore_statement(p,
						 "Extended properties are dropped.  Use COMMENT ON for a description.");
		skip_rest_of_statement(p);
	}
	else if (p->options->convert && take(p, "ENABLE TRIGGER"))
	{
		ignore_statement(p, TRIGGER_IS_ENABLED);
		skip_rest_of_statement(p);
	}
	else
		return false;
	return true;
}

/* Takes a word of a command's line, with the blanks before it. */
static Token
next_word(const char **next, const char *end)
{
	Token word = {TOKEN_WORD};

	while (*next < end && lexer_space_length(*next) > 0)
		*next += lexer_space_length(*next);
	word.start = *next;
	while (*next < end && !IS_HIGHBIT_SET(**next) && isalpha((unsigned char) **next))
		(*next)++;
	word.len = (int) (*next - word.start);
	return word;
}

static Token
command_of(const Token *line, const char **next)
{
	*next = line->start + 1;
	return next_word(next, line->start + line->len);
}

/*
 * Notes what the command on the current line does to the script's course, as it
 * does even in the middle of a statement.  Returns true if it is a guard.
 */
bool
note_directive(Parser *p)
{
	const char *end = current(p)->start + current(p)->len;
	const char *next;
	Token		command = command_of(current(p), &next);
	Token		second = next_word(&next, end);
	Token		third = next_word(&next, end);

	if (token_is(&command, "ON") && token_is(&second, "ERROR"))
		guards_exit_on_error(p, !token_is(&third, "IGNORE"));
	if (!token_in(&command, "CONNECT EXIT QUIT RESET"))
		return false;

	/* With parentheses, :exit runs the batch first. */
	guard_command(p, *second.start != '(', !token_is(&command, "RESET"));
	return true;
}

void
parse_directive(Parser *p)
{
	const Token *line = current(p);
	const char	*next;
	Token		 command = command_of(line, &next);
	int			 len = 1;

	/* Only the command is shown, since :connect may have a password. */
	while (len < Min(line->len, 16) && line->start[len] > ' ' &&
		   !IS_HIGHBIT_SET(line->start[len]))
		len++;
	p->statement->label = pnstrdup(line->start, len);

	if (note_directive(p))
		set_aside(p, STMT_UNSUPPORTED, GUARD_NOTE);
	else if (*line->start == ':' && token_in(&command, "ON SETVAR"))
		ignore_statement(p, "It is a command of sqlcmd.");
	else
		set_aside(p, STMT_UNSUPPORTED, "Of sqlcmd's commands only :setvar is followed.");
	advance(p);
}
