/*
 * tsql_values.c
 *	  SQL functions that converted T-SQL calls for its strings and its XML.
 */
#include "postgres.h"

#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/tuplestore.h"

#include "api/args.h"
#include "api/tsql_session.h"
#include "base/compat.h"
#include "body/text.h"
#include "runtime/runtime.h"

/* The strings of an array, in which NULL stays NULL */
List *
tsql_arg_texts(FunctionCallInfo fcinfo, int n)
{
	List  *texts = NIL;
	Datum *elements;
	bool  *nulls;
	int	   count = 0;

	if (!PG_ARGISNULL(n))
		deconstruct_array(PG_GETARG_ARRAYTYPE_P(n), TEXTOID, -1, false, TYPALIGN_INT,
						  &elements, &nulls, &count);
	for (int i = 0; i < count; i++)
		texts = lappend(texts, nulls[i] ? NULL : TextDatumGetCString(elements[i]));
	return texts;
}

static char *
to_utf8(char *string)
{
	return string ? pg_server_to_any(string, (int) strlen(string), PG_UTF8) : NULL;
}

static Datum
from_utf8(char *string)
{
	return CStringGetTextDatum(pg_any_to_server(string, (int) strlen(string), PG_UTF8));
}

/* UTF-16 of the alphabets has a control character as every second byte, and so is valid UTF-8 too. */
static bool
looks_like_utf16(const unsigned char *bytes, size_t len)
{
	for (size_t i = 1; i < len; i += 2)
	{
		if (bytes[i] >= '\t')
			return false;
	}
	return len > 0 && len % 2 == 0;
}

API_FUNCTION(broker_to_text);
Datum
broker_to_text(PG_FUNCTION_ARGS)
{
	bytea *bytes = PG_ARGISNULL(0) ? NULL : PG_GETARG_BYTEA_PP(0);
	size_t len = bytes ? VARSIZE_ANY_EXHDR(bytes) : 0;
	text  *result;
	bool   wide;

	if (bytes == NULL)
		PG_RETURN_NULL();
	wide = looks_like_utf16((unsigned char *) VARDATA_ANY(bytes), len);
	result = wide ? NULL : body_to_text(bytes);

	/* What is cast to varchar and is not UTF-8 is more likely in a code page. */
	if (result == NULL && len % 2 == 0 && (wide || arg_bool(fcinfo, 1)))
		result = body_to_text(
			DatumGetByteaPP(DirectFunctionCall2(byteacat, CStringGetTextDatum("\xFF\xFE"),
												PointerGetDatum(bytes))));
	if (result == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_CHARACTER_NOT_IN_REPERTOIRE),
				 errmsg("cannot read these bytes as text"),
				 errhint(
					 "They must be UTF-8 or UTF-16.  For a code page, use convert_from().")));
	PG_RETURN_TEXT_P(result);
}

/* Blanks, or a bare sign, are 0.  Newer servers would also read 0x10 and 1_000. */
API_FUNCTION(broker_to_integer);
Datum
broker_to_integer(PG_FUNCTION_ARGS)
{
	char *value = arg_optional_string(fcinfo, 0);

	if (value == NULL)
		PG_RETURN_NULL();
	if (value[strspn(value, " +-")] == '\0')
		PG_RETURN_INT64(0);
	if (!PG_ARGISNULL(1) && PG_GETARG_BOOL(1))
		value[strcspn(value, ".")] = '\0';
	if (strpbrk(value, "_xXoObB") != NULL)
		ereport(ERROR, (errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
						errmsg("cannot read \"%s\" as an integer", value),
						errhint("It must have only decimal digits and a sign.")));
	return DirectFunctionCall1(int8in, CStringGetDatum(value));
}

API_FUNCTION(broker_to_xml);
Datum
broker_to_xml(PG_FUNCTION_ARGS)
{
	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();
	return from_utf8(xml_normalized(to_utf8(arg_string(fcinfo, 0))));
}

static Datum
evaluate(FunctionCallInfo fcinfo, XmlMethod method)
{
	ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;
	List		  *bindings = tsql_arg_texts(fcinfo, 2);
	List		  *results = NIL;
	StringInfoData all;
	ListCell	  *cell;

	if (method == XML_NODES)
		InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();
	foreach(cell, bindings)
		lfirst(cell) = to_utf8(lfirst(cell));
	results = xml_evaluate(method, to_utf8(arg_string(fcinfo, 0)),
						   to_utf8(arg_string(fcinfo, 1)), bindings, arg_bool(fcinfo, 3));
	if (method == XML_EXIST)
		PG_RETURN_BOOL(results != NIL);
	if (method == XML_VALUE && results == NIL)
		PG_RETURN_NULL();
	initStringInfo(&all);
	foreach(cell, results)
	{
		if (method == XML_NODES)
			tuplestore_putvalues(set->setResult, set->setDesc,
								 &(Datum){from_utf8(lfirst(cell))}, &(bool){false});
		else
			appendStringInfoString(&all, lfirst(cell));
	}
	return method == XML_NODES ? (Datum) 0 : from_utf8(all.data);
}

API_VARIANT(broker_xml_value, evaluate, XML_VALUE);
API_VARIANT(broker_xml_exist, evaluate, XML_EXIST);
API_VARIANT(broker_xml_query, evaluate, XML_QUERY);
API_VARIANT(broker_xml_nodes, evaluate, XML_NODES);

API_FUNCTION(broker_error_number);
Datum
broker_error_number(PG_FUNCTION_ARGS)
{
	TsqlError error = {.sqlstate = arg_optional_string(fcinfo, 0)};
	bool	  dooms;

	if (error.sqlstate == NULL)
		PG_RETURN_NULL();
	error_classify(&error, NULL, &dooms);
	PG_RETURN_INT32(error.number);
}

API_FUNCTION(broker_format_message);
Datum
broker_format_message(PG_FUNCTION_ARGS)
{
	return CStringGetTextDatum(
		format_message(PG_ARGISNULL(0) ? "" : arg_string(fcinfo, 0),
					   tsql_arg_texts(fcinfo, 1)));
}

/* A regular expression for a pattern of LIKE.  A set that is never closed matches nothing. */
API_FUNCTION(broker_like_pattern);
Datum
broker_like_pattern(PG_FUNCTION_ARGS)
{
	const char	  *c = arg_optional_string(fcinfo, 0);
	const char	  *escape = arg_optional_string(fcinfo, 1);
	StringInfoData out;
	bool		   in_set = false;

	if (c == NULL)
		PG_RETURN_NULL();
	initStringInfo(&out);
	appendStringInfoChar(&out, '^');
	for (; *c != '\0'; c += pg_mblen(c))
	{
		bool escaped = !in_set && escape != NULL && *escape != '\0' &&
					   strncmp(c, escape, strlen(escape)) == 0 &&
					   c[strlen(escape)] != '\0';

		c += escaped ? strlen(escape) : 0;
		if (!escaped && !in_set && (*c == '%' || *c == '_'))
			appendStringInfoString(&out, *c == '%' ? ".*" : ".");
		else if (!escaped && *c == (in_set ? ']' : '['))
		{
			if (!in_set && (strchr(c, ']') == NULL || c[1] == ']'))
				return CStringGetTextDatum("^(?!)");
			appendStringInfoChar(&out, *c);
			in_set = !in_set;
		}
		else
		{
			if (in_set ? *c == '\\' || *c == '[' : strchr("\\^$.|?*+()[]{}", *c) != NULL)
				appendStringInfoChar(&out, '\\');
			appendBinaryStringInfo(&out, c, pg_mblen(c));
		}
	}
	appendStringInfoChar(&out, '$');
	return CStringGetTextDatum(out.data);
}
