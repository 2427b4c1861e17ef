/*
 * tsql.c
 *	  Fuzzes the decoder, the lexer and the parser of T-SQL.
 *
 * Sources: body/encoding.c tsql/calls.c tsql/catalog_queries.c tsql/conditions.c
 * Sources: tsql/decode.c tsql/definitions.c tsql/dialog_objects.c tsql/lexer.c
 * Sources: tsql/name_map.c tsql/names.c tsql/network_objects.c tsql/permissions.c
 * Sources: tsql/sections.c tsql/skip.c tsql/sqlcmd.c tsql/statements.c tsql/tokens.c
 * Sources: tsql/catalog_views.c tsql/values.c tsql/guards.c tsql/session.c
 * Sources: body/charset.c body/problem.c tsql/packing.c tsql/name_set.c
 *
 * What is parsed must be fit to be written as SQL and reported.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "shim.h"
#include "tsql/tsql.h"

#define require(condition) ((condition) ? (void) 0 : abort())

/* The shim frees everything after each input, so contexts need do nothing. */
MemoryContext
AllocSetContextCreateInternal(MemoryContext parent, const char *name, Size least,
							  Size first, Size most)
{
	return NULL;
}

void *
MemoryContextAlloc(MemoryContext context, Size size)
{
	return palloc(size);
}

void
MemoryContextReset(MemoryContext context)
{
}

Size
MemoryContextMemAllocated(MemoryContext context, bool recurse)
{
	return 0;
}

static void
check_arguments(List *arguments)
{
	ListCell *cell;
	ListCell *text;

	foreach(cell, arguments)
	{
		const Argument *argument = lfirst(cell);

		if (argument->kind == ARG_SQL || argument->kind == ARG_TEXT)
			fuzz_check_text(argument->value.text);
		else if (argument->kind == ARG_TEXTS)
		{
			require(argument->value.texts != NIL);
			foreach(text, argument->value.texts)
				fuzz_check_text(lfirst(text));
		}
		else if (argument->kind != ARG_THIS_DATABASE)
		{
			fuzz_check_text(argument->value.object->name);
			fuzz_check_text(
				argument->value.object->schema ? argument->value.object->schema : "");
		}

		/* These two are written without quoting. */
		if (argument->name != NULL)
			require(
				argument->name[strspn(argument->name, "abcdefghijklmnopqrstuvwxyz_")] ==
				0);
		if (argument->kind == ARG_SQL)
			require(strpbrk(argument->value.text, ";\"\\$\n") == NULL);
	}
}

static void
check_condition(const Condition *condition)
{
	ListCell *cell;

	if (condition->kind == COND_HAS_ROW)
		fuzz_check_text(condition->view);
	check_arguments(condition->filters);
	foreach(cell, condition->operands)
		check_condition(lfirst(cell));
}

static void
check_statements(const Script *script, List *statements, bool in_batch)
{
	ListCell *cell;
	ListCell *call;

	foreach(cell, statements)
	{
		const Statement *statement = lfirst(cell);

		require(statement->position.line > 0 && statement->position.column > 0);
		require(statement->kind != STMT_APPLY || statement->has_calls);
		require(statement->kind != STMT_RETURN || in_batch);
		if (statement->kind != STMT_BATCH)
			fuzz_check_text(statement->label);
		if (statement->kind == STMT_UNSUPPORTED || statement->note != NULL)
			fuzz_check_text(statement->note);
		if (tsql_is_barrier(statement))
			fuzz_check_text(statement->at_stake->label);
		if (statement->kind == STMT_IF)
			check_condition(tsql_condition(script, statement));
		foreach(call, tsql_calls(script, statement))
			check_arguments(((Call *) lfirst(call))->arguments);

		/* Nothing under an unsupported IF is run. */
		check_statements(script, body_of_statement(statement),
						 in_batch || statement->kind != STMT_IF);
		check_statements(script, otherwise_of(statement),
						 in_batch || statement->kind != STMT_IF);
	}
}

void
fuzz_one(const char *data, size_t len)
{
	ScriptOptions options = {.database = len % 4 == 0 ? "Farm" : NULL,
							 .variables = name_map_create(),
							 .current_database = "here",
							 .database_owner = "owner",
							 .has_dbo_role = len % 3 == 0};
	Script		 *script;

	name_map_put(options.variables, "Db", 2, "Farm");
	script = tsql_parse(data, len, &options);
	check_statements(script, script->statements, false);
}
