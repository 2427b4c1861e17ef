/*
 * sqlcmd.c
 *	  Fills in sqlcmd's $(name).
 *
 * As in sqlcmd, the replacement is of text, and reaches into strings and
 * brackets but not comments.  A name without a value is left as it is, and is
 * an error only if a statement that we apply depends on it.
 */
#include "postgres.h"

#include <limits.h>

#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"

#include "tsql/lexer.h"

#define SETVAR ":setvar"

/* The length of the text up to a blank. */
static int
bare_length(const char *c)
{
	int len = 0;

	while (c[len] != '\0' && lexer_space_length(c + len) == 0)
		len += pg_utf_mblen((const unsigned char *) c + len);
	return len;
}

static char *
next_field(char *c)
{
	c += bare_length(c);
	while (lexer_space_length(c) > 0)
		c += lexer_space_length(c);
	return c;
}

/* Without a value, :setvar removes the variable. */
static void
follow_directive(const Token *directive, NameMap *variables)
{
	char *line = token_value(directive);
	char *name = next_field(line);
	char *value = next_field(name);

	if (bare_length(line) != strlen(SETVAR) ||
		pg_strncasecmp(line, SETVAR, strlen(SETVAR)) != 0)
		return;
	if (*value == '"')
	{
		Lexer quoted;

		lexer_start(&quoted, value, &directive->position);
		value = token_value(&quoted.token);
	}
	else
		value = *value == '\0' ? NULL : pnstrdup(value, bare_length(value));
	name_map_put(variables, name, bare_length(name), value);
}

static void
add_filling(StringInfo fillings, int start, int end, const char *reference, int len)
{
	Filling filling = {start, end};

	for (int i = 0; i < len; i += pg_utf_mblen((const unsigned char *) reference + i))
		filling.columns++;
	appendBinaryStringInfo(fillings, (char *) &filling, sizeof(filling));
}

/* Appends an array of Filling to the last argument. */
static const char *
fill_variables(const char *source, NameMap *variables, StringInfo fillings)
{
	const char	  *copied = source;
	size_t		   added = 0;
	StringInfoData out;
	Lexer		   lexer;

	if (strstr(source, "$(") == NULL)
		return source;

	initStringInfo(&out);
	for (lexer_start(&lexer, source, NULL); lexer.token.kind != TOKEN_END;
		 lexer_advance(&lexer))
	{
		if (lexer.token.kind == TOKEN_DIRECTIVE)
		{
			follow_directive(&lexer.token, variables);
			continue;
		}
		for (const char *c = lexer.token.start; c < lexer.next; c++)
		{
			int			len = lexer_reference_length(c);
			const char *value = len > 0 ? name_map_get(variables, c + 2, len - 3) : NULL;

			if (value == NULL)
				continue;
			added += strlen(value);
			if (added > TSQL_MAX_SCRIPT_BYTES)
				ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
								errmsg("variables make the script too large at line %d",
									   lexer.token.position.line),
								errhint("They may add up to 16 MB.  Run it in parts.")));
			appendBinaryStringInfo(&out, copied, (int) (c - copied));
			add_filling(fillings, out.len, out.len + (int) strlen(value), c, len);
			appendStringInfoString(&out, value);
			copied = c + len;
		}
	}
	appendStringInfoString(&out, copied);
	return out.data;
}

void
lexer_start_script(Lexer *lexer, const char *source, NameMap *variables)
{
	StringInfoData fillings;

	initStringInfo(&fillings);
	source = fill_variables(source, variables, &fillings);
	add_filling(&fillings, INT_MAX, INT_MAX, NULL, 0);
	lexer_start_filled(lexer, source, (Filling *) fillings.data);
}

void
tsql_check_filled(const char *text, int len, Position position)
{
	for (int i = 0; i < len; i++)
	{
		int reference = lexer_reference_length(text + i);

		if (reference > 0)
			ereport(ERROR,
					(errcode(ERRCODE_UNDEFINED_OBJECT),
					 errmsg("sqlcmd variable %s at line %d, column %d has no value",
							tsql_to_server(text + i, reference, NULL), position.line,
							position.column),
					 errhint("Give it one with :setvar, or with variables => "
							 "'{\"name\": \"value\"}'.")));
	}
}
