/*
 * tsql.c
 *	  Fuzzes the decoder, the lexer, the parser and the converter of T-SQL.
 *
 * Sources: body/encoding.c tsql/calls.c tsql/catalog_queries.c tsql/conditions.c
 * Sources: tsql/decode.c tsql/definitions.c tsql/dialog_objects.c tsql/lexer.c
 * Sources: tsql/name_map.c tsql/names.c tsql/network_objects.c tsql/permissions.c
 * Sources: tsql/sections.c tsql/skip.c tsql/sqlcmd.c tsql/statements.c tsql/tokens.c
 * Sources: tsql/catalog_views.c tsql/values.c tsql/guards.c tsql/session.c
 * Sources: body/charset.c body/problem.c tsql/packing.c tsql/name_set.c
 * Sources: tsql/predicates.c tsql/blocks.c tsql/scripts.c tsql/session_steps.c
 * Sources: tsql/unsupported.c
 * Sources: tsql/terms.c tsql/queries.c tsql/comments.c tsql/steps.c tsql/data_steps.c
 * Sources: tsql/dialog_steps.c tsql/object_steps.c tsql/units.c tsql/order.c
 * Sources: tsql/render.c convert/aggregates.c convert/calls.c convert/casts.c
 * Sources: convert/changes.c convert/conditions.c convert/convert.c convert/dates.c
 * Sources: convert/dialogs.c convert/errors.c convert/expressions.c convert/flow.c
 * Sources: convert/for_xml.c convert/functions.c convert/lines.c convert/objects.c
 * Sources: convert/routines.c convert/scopes.c convert/selects.c convert/sources.c
 * Sources: convert/table_variables.c convert/tables.c convert/text.c
 * Sources: convert/transactions.c convert/triggers.c convert/types.c
 * Sources: convert/variables.c convert/xml_methods.c convert/date_casts.c
 *
 * What is parsed must be fit to be written as SQL and reported.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "commands/dbcommands.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/value.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "convert/resolve.h"
#include "shim.h"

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

void
MemoryContextDelete(MemoryContext context)
{
}

Size
MemoryContextMemAllocated(MemoryContext context, bool recurse)
{
	return fuzz_allocated() * 8; /* so that the limit comes early */
}

/* The database is empty, but for the broker's type of message. */
#define ALWAYS(result, declaration) \
	declaration \
	{ \
		return result; \
	} \
	extern int no_such_variable

Oid MyDatabaseId;

ALWAYS(NULL, const char *catalog_schema_on_path(const char *name, bool is_routine));
ALWAYS("public", const char *catalog_creation_schema(void));
ALWAYS(NULL, Table *catalog_table(const char *schema, const char *name));
ALWAYS(NULL, Procedure *catalog_procedure(const char *schema, const char *name));
ALWAYS(false, bool catalog_function(const char *schema, const char *name,
									List **parameters, DataType *result));
ALWAYS(NIL, List *fetch_search_path(bool implicit));
ALWAYS(false, bool list_member_oid(const List *list, Oid member));
ALWAYS(InvalidOid, Oid get_namespace_oid(const char *name, bool missing_ok));
ALWAYS("here", char *get_database_name(Oid database));
ALWAYS("public", char *get_namespace_name(Oid schema));
ALWAYS(InvalidOid, Oid get_relname_relid(const char *name, Oid schema));
ALWAYS(NULL, String *makeString(char *string));
ALWAYS(NULL, FuncCandidateList FuncnameGetCandidates(List *names, int count,
													 List *argument_names, bool variadic,
													 bool defaults, bool outputs,
													 bool missing_ok));
ALWAYS((char *) string,
	   char *pg_server_to_any(const char *string, int len, int encoding));
ALWAYS((char *) literal_sql(string), char *quote_literal_cstr(const char *string));
ALWAYS(psprintf("%s.%s", quote_identifier(schema ? schema : "public"),
				quote_identifier(name)),
	   char *quote_qualified_identifier(const char *schema, const char *name));

List *
catalog_message_fields(void)
{
	Field *handle = make(Field);
	Field *body = make(Field);

	*handle = (Field){"conversation_handle", .type = type_of(TYPE_UUID)};
	*body = (Field){"message_body", .type = type_of(TYPE_BINARY)};
	return list_make2(handle, body);
}

const char *
quote_identifier(const char *name)
{
	StringInfo quoted = makeStringInfo();

	if (*name != '\0' && name[strspn(name, "abcdefghijklmnopqrstuvwxyz_")] == '\0')
		return name;
	for (const char *c = name; *c != '\0'; c++)
		appendStringInfo(quoted, *c == '"' ? "%c\"" : "%c", *c);
	return psprintf("\"%s\"", quoted->data);
}

/* No text of the script's may leave its quotes or its comment. */
static void
check_sql(const char *sql)
{
	int depth = 0;

	fuzz_check_text(sql);
	for (const char *c = sql; *c != '\0'; c++)
	{
		if (c[0] == '-' && c[1] == '-')
			c = strchr(c, '\n');
		else if (*c == '\'' || *c == '"')
			c = strchr(c + 1, *c);
		else
			depth += *c == '(' ? 1 : *c == ')' ? -1 : 0;
		require(c != NULL && depth >= 0 && *c != '\r' && *c != '`');
	}
	require(depth == 0);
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
		require(statement->kind != STMT_APPLY || statement->has_calls ||
				unit_of(statement));
		if (unit_of(statement) != NULL && unit_of(statement)->sql != NULL)
			check_sql(unit_of(statement)->sql);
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
							 .has_dbo_role = len % 3 == 0,
							 .convert = len % 5 != 0};
	ScriptFile	  file = {data, len};
	SqlStyle	  style = {true, "", "public"};
	ListCell	 *cell;
	Script		 *script;

	name_map_put(options.variables, "Db", 2, "Farm");
	if (options.convert && len % 7 == 0)
	{
		style.script = script = tsql_parse_batches(&file, NULL, &options);
		foreach(cell, script->batches)
			check_sql(convert_batch(script, &style, lfirst(cell),
									&(BatchOptions){len % 2 == 0}));
		return;
	}
	style.script = script = tsql_parse(list_make1(&file), &options);
	if (options.convert)
		convert_script(script, &style);
	tsql_settle(script);
	tsql_order(script);
	check_statements(script, script->statements, false);
}
