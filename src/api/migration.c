/*
 * migration.c
 *	  SQL functions that run, translate and assess T-SQL, and script the definitions.
 */
#include "postgres.h"

#include "commands/dbcommands.h"
#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"
#include "utils/memutils.h"

#include "api/args.h"
#include "api/migration.h"
#include "base/compat.h"
#include "body/text.h"
#include "convert/convert.h"
#include "ddl/ddl.h"
#include "tsql/output.h"

char *
tsql_to_utf8(const char *string, int len)
{
	return text_to_cstring(body_from_text(cstring_to_text_with_len(string, len)));
}

static void
report_bad_variables(void)
{
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("variables must be an object of strings, numbers and booleans"),
			 errhint("Write it as '{\"name\": \"value\"}'.")));
}

NameMap *
tsql_arg_variables(FunctionCallInfo fcinfo, int n)
{
	NameMap		  *variables = name_map_create();
	Jsonb		  *object;
	JsonbIterator *iterator;
	JsonbValue	   item;

	if (PG_ARGISNULL(n))
		return variables;
	object = PG_GETARG_JSONB_P(n);
	if (!JB_ROOT_IS_OBJECT(object))
		report_bad_variables();

	iterator = JsonbIteratorInit(&object->root);
	(void) JsonbIteratorNext(&iterator, &item, true);
	while (JsonbIteratorNext(&iterator, &item, true) == WJB_KEY)
	{
		char *name = tsql_to_utf8(item.val.string.val, item.val.string.len);
		char *value = NULL;

		(void) JsonbIteratorNext(&iterator, &item, true);
		if (item.type == jbvString)
			value = tsql_to_utf8(item.val.string.val, item.val.string.len);
		else if (item.type == jbvNumeric || item.type == jbvBool)
			value = JsonbToCString(NULL, &JsonbValueToJsonb(&item)->root, 0);
		else
			report_bad_variables();

		/* In a SQL_ASCII database nothing has checked it, and the lexer needs UTF-8. */
		value = tsql_decode("value of a variable", value, strlen(value));
		name_map_put(variables, name, (int) strlen(name), value);
	}
	return variables;
}

/* In a SQL_ASCII database the name may be any bytes, which must not fail every script. */
static char *
database_name_in_utf8(void)
{
	char *name = get_database_name(MyDatabaseId);
	char *utf8 = tsql_to_utf8(name, (int) strlen(name));
	int	  len = (int) strlen(utf8);
	int	  valid;

	while ((valid = pg_encoding_verifymbstr(PG_UTF8, utf8, len)) < len)
		utf8[valid] = '?';
	return utf8;
}

ScriptOptions
tsql_script_options(NameMap *variables, bool convert)
{
	return (ScriptOptions){.variables = variables,
						   .current_database = database_name_in_utf8(),
						   .database_owner = GetUserNameFromId(database_owner(), false),
						   .has_dbo_role = OidIsValid(get_role_oid("dbo", true)),
						   .convert = convert};
}

ScriptFile *
tsql_file(Datum value, Oid type, const char *name)
{
	bytea	   *source = DatumGetByteaPP(value);
	ScriptFile *file = palloc(sizeof(ScriptFile));

	if (type == TEXTOID)
		source = body_from_text(source);
	*file = (ScriptFile){VARDATA_ANY(source), VARSIZE_ANY_EXHDR(source), name};
	return file;
}

/* The script is the first argument.  An array of files has their names last. */
static List *
arg_files(FunctionCallInfo fcinfo, Oid type)
{
	List  *files = NIL;
	List  *names;
	Datum *elements;
	int	   count;
	size_t bytes = 0;

	if (type == TEXTOID || type == BYTEAOID)
		return list_make1(tsql_file(arg(fcinfo, 0), type, NULL));
	count = arg_elements(fcinfo, 0, &elements);
	names = arg_optional_strings(fcinfo, PG_NARGS() - 1);
	if (names != NIL && list_length(names) != count)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("there are %d files and %d names", count, list_length(names)),
				 errhint("Give a name for each file, or none.")));
	for (int i = 0; i < count; i++)
	{
		files =
			lappend(files,
					tsql_file(elements[i], type == TEXTARRAYOID ? TEXTOID : BYTEAOID,
							  names ? list_nth(names, i) : psprintf("file %d", i + 1)));
		bytes += ((ScriptFile *) llast(files))->len;
		if (bytes > TSQL_MAX_SCRIPT_BYTES || count > TSQL_MAX_FILES)
			ereport(ERROR,
					(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
					 errmsg("script is too large"),
					 errhint("A script holds up to 16 MB in up to %d files.  Run it in parts.",
							 TSQL_MAX_FILES)));
	}
	return files;
}

/* The database is argument n, and the variables follow. */
static Script *
arg_script(FunctionCallInfo fcinfo, Oid type, int n, bool convert)
{
	List		 *files = arg_files(fcinfo, type);
	ScriptOptions options =
		tsql_script_options(tsql_arg_variables(fcinfo, n + 1), convert);
	Script *script;

	options.database = arg_optional_string(fcinfo, n);
	script = tsql_parse(files, &options);
	if (convert)
	{
		SqlStyle style = tsql_style(script, api_schema(fcinfo), true);

		convert_script(script, &style);
	}
	tsql_settle(script);
	if (convert || list_length(files) > 1)
		tsql_order(script);
	if (script->statements == NIL)
		ereport(WARNING,
				(errcode(ERRCODE_WARNING), errmsg("script has no statements"),
				 errhint("If it has lost its line ends, a -- comment hides the rest.")));
	return script;
}

static Datum
exec(FunctionCallInfo fcinfo, Oid type)
{
	bool		skip_unsupported = arg_bool(fcinfo, 1);
	Script	   *script = arg_script(fcinfo, type, 2, arg_bool(fcinfo, 4));
	SendGrants *grants = send_grants_create();
	SendGrants *outer = deferred_send_grants;

	api_enter();
	InitMaterializedSRF(fcinfo, 0);
	deferred_send_grants = grants;
	PG_TRY();
	{
		tsql_run(script, api_schema(fcinfo), skip_unsupported,
				 (ReturnSetInfo *) fcinfo->resultinfo);
	}
	PG_FINALLY();
	{
		deferred_send_grants = outer;
	}
	PG_END_TRY();
	send_grants_warn(grants);
	MemoryContextDelete(script->context);
	return (Datum) 0;
}

API_VARIANT(broker_exec_text, exec, TEXTOID);
API_VARIANT(broker_exec_bytea, exec, BYTEAOID);
API_VARIANT(broker_exec_texts, exec, TEXTARRAYOID);
API_VARIANT(broker_exec_byteas, exec, BYTEAARRAYOID);

static Datum
translate_script(FunctionCallInfo fcinfo, Oid type)
{
	Script *script = arg_script(fcinfo, type, 1, arg_bool(fcinfo, 3));
	text   *sql = tsql_translate(script, api_schema(fcinfo));

	MemoryContextDelete(script->context);
	return PointerGetDatum(sql);
}

API_VARIANT(broker_translate_text, translate_script, TEXTOID);
API_VARIANT(broker_translate_bytea, translate_script, BYTEAOID);
API_VARIANT(broker_translate_texts, translate_script, TEXTARRAYOID);
API_VARIANT(broker_translate_byteas, translate_script, BYTEAARRAYOID);

static Datum
assess(FunctionCallInfo fcinfo, Oid type)
{
	Script *script = arg_script(fcinfo, type, 1, true);

	InitMaterializedSRF(fcinfo, 0);
	tsql_assess(script, (ReturnSetInfo *) fcinfo->resultinfo);
	MemoryContextDelete(script->context);
	return (Datum) 0;
}

API_VARIANT(broker_assess_text, assess, TEXTOID);
API_VARIANT(broker_assess_bytea, assess, BYTEAOID);
API_VARIANT(broker_assess_texts, assess, TEXTARRAYOID);
API_VARIANT(broker_assess_byteas, assess, BYTEAARRAYOID);

API_FUNCTION(broker_script);
Datum
broker_script(PG_FUNCTION_ARGS)
{
	tables_require();
	return CStringGetTextDatum(definitions_script(api_schema(fcinfo)));
}
