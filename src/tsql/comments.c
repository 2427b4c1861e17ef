/*
 * comments.c
 *	  Finds the comments that the lexer has passed over, and gives them to steps.
 *
 * A step gets those that come before it, those inside it, and one that follows
 * it on its last line.  The parser's "commented" says how far that has got.
 */
#include "postgres.h"

#include "tsql/grammar.h"

static void
add_line(Step *step, const char *start, const char *end)
{
	while (end > start && (end[-1] == ' ' || end[-1] == '\t'))
		end--;
	step->comments =
		lappend(step->comments, tsql_to_server(start, (int) (end - start), NULL));
}

/* Returns the end of the block comment at c. */
static const char *
add_block(Step *step, const char *c)
{
	const char *line = c + 2;
	int			depth = 1;

	for (c += 2; depth > 0; c++)
	{
		if ((c[0] == '/' && c[1] == '*') || (c[0] == '*' && c[1] == '/'))
			depth += *c++ == '/' ? 1 : -1;
		else if (*c == '\n' || *c == '\r')
		{
			if (c > line)
				add_line(step, line, c);
			line = c + 1;
		}
	}
	if (line + strspn(line, " \t") < c - 2)
		add_line(step, line, c - 2);
	return c;
}

/* Reads the blanks and comments before the lexer's token, or only their first line. */
static void
read_gap(Parser *p, Step *step, const Lexer *lexer, bool one_line, int *line_ends)
{
	const char *c = Max(p->commented, lexer->previous.start + lexer->previous.len);

	while (c < lexer->token.start && !(one_line && *c == '\n'))
	{
		if (c[0] == '-' && c[1] == '-')
		{
			const char *end = c + strcspn(c, "\r\n");

			add_line(step, c + 2, end);
			c = end;
		}
		else if (c[0] == '/' && c[1] == '*')
			c = add_block(step, c);
		else if (*c++ == '\n' && step->comments == NIL)
			(*line_ends)++;
	}
	p->commented = c;
}

void
collect_leading_comments(Parser *p, Step *step)
{
	int line_ends = 0;

	read_gap(p, step, &p->lexer, false, &line_ends);
	step->spaced |= line_ends > 1;
}

/* Collects those between an earlier place and the end of the present line. */
void
collect_comments(Parser *p, Step *step, const Lexer *since)
{
	int line_ends = 0;

	for (Lexer lexer = *since; lexer.token.start < current(p)->start;
		 lexer_advance(&lexer))
		read_gap(p, step, &lexer, false, &line_ends);
	read_gap(p, step, &p->lexer, true, &line_ends);
}
