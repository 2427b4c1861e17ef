/*
 * translate.c
 *	  Writes a parsed script as a script of PostgreSQL's SQL.
 *
 * An IF becomes a DO block.  What is not translated stays as a comment.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "tsql/output.h"

#define DEEPEST_INDENT 8

typedef struct Translation
{
	SqlStyle	  style;
	MemoryContext scratch;
	int			  unsupported;
} Translation;

static void write_statements(Translation *t, StringInfo sql, List *statements, int level);

static void
write_line(StringInfo sql, int level, const char *text)
{
	appendStringInfoSpaces(sql, 4 * Min(level, DEEPEST_INDENT));
	appendStringInfoString(sql, text);
}

/* A line end in a name must not end the comment. */
static void
write_comment(StringInfo sql, int level, const char *outcome, const Statement *statement)
{
	int start = sql->len;

	write_line(sql, level, "-- ");
	appendStringInfo(sql, "%s at line %d: %s", outcome, statement->position.line,
					 statement->label);
	if (statement->note != NULL)
		appendStringInfo(sql, " -- %s", statement->note);
	for (char *c = sql->data + start; *c != '\0'; c++)
	{
		if (*c == '\n' || *c == '\r')
			*c = ' ';
	}
	appendStringInfoChar(sql, '\n');
}

static void
write_left_out(StringInfo sql, List *statements, int level)
{
	ListCell *cell;

	foreach(cell, statements)
	{
		const Statement *statement = lfirst(cell);

		if (statement->kind != STMT_BATCH)
			write_comment(sql, level, "Not translated", statement);
		write_left_out(sql, statement->body, level);
		write_left_out(sql, statement->otherwise, level);
	}
}

static void
write_calls(Translation *t, StringInfo sql, List *calls, int level)
{
	ListCell *cell;

	foreach(cell, calls)
	{
		MemoryContext outer = MemoryContextSwitchTo(t->scratch);

		write_line(sql, level, "");
		tsql_write_call(sql, &t->style, lfirst(cell), level == 0 ? "SELECT" : "PERFORM");
		appendStringInfoString(sql, ";\n");
		MemoryContextSwitchTo(outer);
		MemoryContextReset(t->scratch);
	}
}

static void
write_if(Translation *t, StringInfo sql, const Statement *statement, int level)
{
	write_line(sql, level, "IF ");
	tsql_write_condition(sql, &t->style, statement->condition);
	appendStringInfoString(sql, " THEN\n");
	write_statements(t, sql, statement->body, level + 1);
	if (statement->otherwise != NIL)
	{
		write_line(sql, level, "ELSE\n");
		write_statements(t, sql, statement->otherwise, level + 1);
	}
	write_line(sql, level, "END IF;\n");
}

/* A RETURN leaves the innermost batch, which may be a string that is executed. */
static void
write_batch(Translation *t, StringInfo sql, const Statement *statement, int level)
{
	write_line(sql, level, "<<batch>> BEGIN\n");
	write_statements(t, sql, statement->body, level + 1);
	write_line(sql, level, "END;\n");
}

static void
write_block(Translation *t, StringInfo sql, const Statement *statement, int level)
{
	StringInfoData body;

	if (level > 0)
	{
		(statement->kind == STMT_IF ? write_if : write_batch)(t, sql, statement, level);
		return;
	}
	initStringInfo(&body);
	write_block(t, &body, statement, 1);
	tsql_write_do(sql, body.data);
	appendStringInfoString(sql, ";\n");
	pfree(body.data);
}

/* At level 0 it is plain SQL, and above that PL/pgSQL. */
static void
write_statements(Translation *t, StringInfo sql, List *statements, int level)
{
	ListCell *cell;

	foreach(cell, statements)
	{
		const Statement *statement = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		switch (statement->kind)
		{
			case STMT_APPLY:
				write_calls(t, sql, statement->calls, level);
				break;
			case STMT_IGNORED:
				write_comment(sql, level, "Ignored", statement);
				break;
			case STMT_UNSUPPORTED:
				t->unsupported++;
				/* FALLTHROUGH */
			case STMT_ELSEWHERE:
				write_comment(sql, level, "Not translated", statement);
				write_left_out(sql, statement->body, level + 1);
				write_left_out(sql, statement->otherwise, level + 1);
				break;
			case STMT_IF:
			case STMT_BATCH:
				write_block(t, sql, statement, level);
				break;
			case STMT_RETURN:
				write_line(sql, level, "EXIT batch;\n");
				break;
		}
	}
}

char *
tsql_translate(const Script *script, Oid extension_schema)
{
	Translation	   t = {.style = tsql_style(script, extension_schema, false)};
	StringInfoData sql;

	t.scratch = AllocSetContextCreate(CurrentMemoryContext, "broker translation",
									  ALLOCSET_SMALL_SIZES);
	initStringInfo(&sql);
	write_statements(&t, &sql, script->statements, 0);
	MemoryContextDelete(t.scratch);
	if (t.unsupported > 0)
		ereport(WARNING,
				(errcode(ERRCODE_WARNING),
				 errmsg_plural("%d statement of the script is not translated",
							   "%d statements of the script are not translated",
							   t.unsupported, t.unsupported),
				 errhint("Look for comments that start with \"Not translated\".")));
	return sql.data;
}
