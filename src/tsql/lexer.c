/*
 * lexer.c
 *	  Splits T-SQL into tokens.
 *
 * The source is valid UTF-8 that ends in a zero byte; see decode.c for its
 * line ends.
 */
#include "postgres.h"

#include <limits.h>

#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "tsql/lexer.h"

#define is_digit(c) ((c) >= '0' && (c) <= '9')
#define is_letter(c) \
	(((c) >= 'a' && (c) <= 'z') || ((c) >= 'A' && (c) <= 'Z') || (c) == '_')
#define is_line_end(c) ((c) == '\n' || (c) == '\r' || (c) == '\0')

static pg_wchar
character_at(const char *c)
{
	return utf8_to_unicode((const unsigned char *) c);
}

/* The bytes of the blank at c, or 0.  Web pages supply the wide ones, and COPY the ^Z. */
int
lexer_space_length(const char *c)
{
	pg_wchar wide;

	if (!IS_HIGHBIT_SET(*c))
		return *c == ' ' || *c == '\t' || *c == '\f' || *c == '\v' || *c == '\x1A';
	wide = character_at(c);
	if (wide == 0xA0)
		return 2;
	return (wide >= 0x2000 && wide <= 0x200B) || wide == 0x202F || wide == 0x3000 ? 3 : 0;
}

/* The bytes of the $(name) at c, or 0. */
int
lexer_reference_length(const char *c)
{
	int len = 2;

	if (c[0] != '$' || c[1] != '(')
		return 0;
	while (is_letter(c[len]) || is_digit(c[len]) || c[len] == '-' ||
		   IS_HIGHBIT_SET(c[len]))
		len++;
	return len > 2 && c[len] == ')' ? len + 1 : 0;
}

static bool
is_curly_quote(const char *c)
{
	return IS_HIGHBIT_SET(*c) && character_at(c) >= 0x2018 && character_at(c) <= 0x201F;
}

/* Positions are those of the script as it was written, before variables were filled in. */
static void
move_to(Lexer *lexer, const char *place)
{
	for (const char *c = lexer->next; !lexer->pinned; c++)
	{
		for (; c - lexer->source == lexer->filling->end; lexer->filling++)
			lexer->position.column += lexer->filling->columns;
		if (c == place)
			break;
		if (c - lexer->source >= lexer->filling->start)
			continue;
		if (*c == '\n')
			lexer->position = (Position){lexer->position.line + 1, 1};
		else if ((*c & 0xC0) != 0x80 && *c != '\r')
			lexer->position.column++;
	}
	lexer->next = place;
}

static void
report_unterminated(const Lexer *lexer, const char *what, const char *closer)
{
	ereport(ERROR,
			(errcode(ERRCODE_SYNTAX_ERROR),
			 errmsg("syntax error at line %d, column %d: expected %s to close this %s",
					lexer->position.line, lexer->position.column, closer, what),
			 errhint("The mistake may be an earlier one that was left open.")));
}

static const char *
end_of_line(const char *c)
{
	return c + strcspn(c, "\r\n");
}

static const char *
past_spaces(const char *c)
{
	while (lexer_space_length(c) > 0)
		c += lexer_space_length(c);
	return c;
}

/* Block comments nest. */
static const char *
end_of_comment(const Lexer *lexer)
{
	const char *c = lexer->next + 2;

	for (int depth = 1; depth > 0; c++)
	{
		if (*c == '\0')
			report_unterminated(lexer, "comment", "*/");
		if ((c[0] == '/' && c[1] == '*') || (c[0] == '*' && c[1] == '/'))
			depth += *c++ == '/' ? 1 : -1;
	}
	return c;
}

/* After a byte order mark comes either another file or more of the comment. */
static const char *
end_of_line_comment(const Lexer *lexer)
{
	const char *end = end_of_line(lexer->next);
	const char *after = end;

	while (*after == '\r')
		after = past_spaces(after + 1);
	if (!is_line_end(*after) && strncmp(after, "--", 2) != 0)
		ereport(ERROR,
				(errcode(ERRCODE_SYNTAX_ERROR),
				 errmsg("comment at line %d, column %d has a byte order mark in it",
						lexer->position.line, lexer->position.column),
				 errhint("If two files were joined there, put a line end between them.  "
						 "If not, remove the mark.")));
	return end;
}

static void
skip_blanks(Lexer *lexer)
{
	for (;;)
	{
		const char *c;

		move_to(lexer, past_spaces(lexer->next));
		c = lexer->next;
		if (*c == '\n' || *c == '\r')
		{
			lexer->fresh_line = true;
			move_to(lexer, c + 1);
		}
		else if (c[0] == '-' && c[1] == '-')
			move_to(lexer, end_of_line_comment(lexer));
		else if (c[0] == '/' && c[1] == '*')
			move_to(lexer, end_of_comment(lexer));
		else
			return;
	}
}

/* The closer stands for itself when it is doubled. */
static const char *
end_of_quoted(const Lexer *lexer, const char *opener)
{
	char		closer[] = {*opener == '[' ? ']' : *opener, '\0'};
	const char *c = opener;

	do
	{
		c = strchr(c + 1, closer[0]);
	} while (c != NULL && *++c == closer[0]);
	if (c == NULL)
		report_unterminated(lexer, *opener == '\'' ? "string" : "name", closer);
	return c;
}

static const char *
end_of_word(const char *c)
{
	for (;;)
	{
		if (lexer_reference_length(c) > 0)
			c += lexer_reference_length(c);
		else if (is_letter(*c) || is_digit(*c) || *c == '@' || *c == '#' || *c == '$')
			c++;
		else if (IS_HIGHBIT_SET(*c) && lexer_space_length(c) == 0 && !is_curly_quote(c))
			c += pg_utf_mblen((const unsigned char *) c);
		else
			return c;
	}
}

/* If the line at c is GO with at most a count and a comment, the end of the token. */
static const char *
end_of_go(const char *c)
{
	const char *end = end_of_word(c);

	if (end != c + 2 || pg_strncasecmp(c, "GO", 2) != 0)
		return NULL;
	c = past_spaces(end);
	while (is_digit(*c))
		end = ++c;
	c = past_spaces(c);
	if (*c == ';')
		c = past_spaces(c + 1);
	return is_line_end(*c) || strncmp(c, "--", 2) == 0 || strncmp(c, "/*", 2) == 0 ? end :
																					 NULL;
}

static TokenKind
scan(const Lexer *lexer, const char **end)
{
	const char *c = lexer->next;

	*end = c;
	if (*c == '\0')
		return TOKEN_END;
	if (lexer->fresh_line &&
		((c[0] == ':' && is_letter(c[1])) || strncmp(c, "!!", 2) == 0))
	{
		*end = end_of_line(c);
		return TOKEN_DIRECTIVE;
	}

	/* GO is a word of the client's, so in a string that is executed it ends no body. */
	if (lexer->fresh_line && !lexer->pinned && (*end = end_of_go(c)) != NULL)
		return TOKEN_GO;
	if ((c[0] == 'N' || c[0] == 'n') && c[1] == '\'')
		c++;
	if (*c == '\'' || *c == '[' || *c == '"')
	{
		*end = end_of_quoted(lexer, c);
		return *c == '\'' ? TOKEN_STRING : TOKEN_QUOTED_NAME;
	}
	if (is_curly_quote(c))
		ereport(ERROR,
				(errcode(ERRCODE_SYNTAX_ERROR),
				 errmsg("syntax error at line %d, column %d: expected a straight quotation "
						"mark, found a curly one",
						lexer->position.line, lexer->position.column),
				 errhint(
					 "Web pages and word processors put those in.  Replace them with ' "
					 "or \".")));
	if (is_digit(*c))
	{
		if (pg_strncasecmp(c, "0x", 2) == 0)
			*end = c + 2 + strspn(c + 2, "0123456789abcdefABCDEF");
		else
			*end = c + strspn(c, "0123456789");
		return TOKEN_NUMBER;
	}
	if ((*end = end_of_word(c)) > c)
		return *c == '@' ? TOKEN_VARIABLE : TOKEN_WORD;

	*end = c + 1;
	if ((c[0] == ':' && c[1] == ':') || (c[0] == '<' && c[1] == '>') ||
		(strchr("<>!", c[0]) != NULL && c[1] == '='))
		(*end)++;
	return TOKEN_SYMBOL;
}

void
lexer_advance(Lexer *lexer)
{
	const char *end;
	TokenKind	kind;

	CHECK_FOR_INTERRUPTS();
	skip_blanks(lexer);
	kind = scan(lexer, &end);
	lexer->previous = lexer->token;
	lexer->token = (Token){kind, lexer->next, (int) (end - lexer->next), lexer->position};
	lexer->fresh_line = false;
	move_to(lexer, end);
}

static void
start(Lexer *lexer, const char *source, const Position *pin, const Filling *fillings)
{
	*lexer = (Lexer){.token = {.start = source},
					 .next = source,
					 .position = pin ? *pin : (Position){1, 1},
					 .fresh_line = true,
					 .pinned = pin != NULL,
					 .source = source,
					 .filling = fillings};
	lexer_advance(lexer);
}

/* Reads the first token. */
void
lexer_start(Lexer *lexer, const char *source, const Position *pin)
{
	static const Filling none = {INT_MAX, INT_MAX};

	start(lexer, source, pin, &none);
}

void
lexer_start_filled(Lexer *lexer, const char *source, const Filling *fillings)
{
	start(lexer, source, NULL, fillings);
}

/* A token's text without its quoting, in UTF-8. */
char *
token_value(const Token *token)
{
	const char *c = token->start;
	const char *last = c + token->len - 1;
	char	   *value;
	int			len = 0;

	if (token->kind != TOKEN_STRING && token->kind != TOKEN_QUOTED_NAME)
		return pnstrdup(c, token->len);

	value = palloc(token->len);
	for (c += is_letter(*c) ? 2 : 1; c < last; c += *c == *last ? 2 : 1)
		value[len++] = *c;
	value[len] = '\0';
	return value;
}
