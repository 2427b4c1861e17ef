/*
 * functions.c
 *	  Resolves calls of T-SQL's scalar functions, and its @@ variables.
 */
#include "postgres.h"

#include "convert/resolve.h"

/*
 * A function whose SQL is a template.  Each letter of "arguments" says what one
 * is converted to: a string, an integer, a float or a uniqueidentifier.
 */
typedef struct Builtin
{
	const char *name;
	const char *arguments;
	TypeKind	result;
	const char *sql;
	bool		fallible;
} Builtin;

static const Builtin builtins[] = {
	{"@@fetch_status", "", TYPE_INT, "_fetch_status"},
	{"@@rowcount", "", TYPE_INT, "_rowcount"},
	{"@@error", "", TYPE_INT, "_error_number"},
	{"@@identity", "", TYPE_BIGINT, "_identity"},
	{"@@servername", "", TYPE_STRING,
	 "coalesce(nullif(current_setting('cluster_name'), ''), 'postgres')"},
	{"@@spid", "", TYPE_INT, "pg_backend_pid()"},
	{"@@trancount", "", TYPE_INT, "broker.trancount()"},
	{"@@nestlevel", "", TYPE_INT, "broker.nestlevel()"},
	{"@@version", "", TYPE_STRING, "version()"},
	{"app_name", "", TYPE_STRING, "current_setting('application_name')"},
	{"ascii", "s", TYPE_INT, "ascii(nullif($1, ''))"},
	{"char", "i", TYPE_STRING, "chr($1)", true},
	{"charindex", "ss", TYPE_INT, "(strpos($2, $1) * least(length($1), 1))"},
	{"charindex", "ssi", TYPE_INT,
	 "(regexp_instr($2, '***=' || $1, greatest($3, 1) + 0 * $3) * least(length($1), 1))"},
	{"current_user", "", TYPE_STRING, "current_user::text"},
	{"db_id", "", TYPE_BIGINT,
	 "(SELECT _d.oid::bigint FROM pg_database _d WHERE _d.datname = current_database())"},
	{"db_id", "s", TYPE_BIGINT,
	 "(SELECT min(_d.oid::bigint) FROM pg_database _d WHERE lower(_d.datname) = lower($1))"},
	{"db_name", "", TYPE_STRING, "current_database()::text"},
	{"db_name", "b", TYPE_STRING,
	 "(SELECT _d.datname::text FROM pg_database _d WHERE _d.oid = $1)"},
	{"exp", "f", TYPE_FLOAT, "(CASE WHEN $1 < -708 THEN 0 ELSE exp($1) END)", true},
	{"get_transmission_status", "u", TYPE_STRING, "$3broker_get_transmission_status($1)",
	 true},
	{"host_name", "", TYPE_STRING, "coalesce(host(inet_client_addr()), 'localhost')"},
	{"left", "si", TYPE_STRING, "substr($1, 1, $2)", true},
	{"len", "s", TYPE_INT, "length(rtrim($1))"},
	{"log", "f", TYPE_FLOAT, "ln($1)", true},
	{"log10", "f", TYPE_FLOAT, "log($1)", true},
	{"lower", "s", TYPE_STRING, "lower($1)"},
	{"ltrim", "s", TYPE_STRING, "ltrim($1)"},
	{"nchar", "i", TYPE_STRING, "chr($1)", true},
	{"newid", "", TYPE_UUID, "gen_random_uuid()"},
	{"newsequentialid", "", TYPE_UUID, "gen_random_uuid()"},
	{"object_name", "b", TYPE_STRING,
	 "coalesce((SELECT _c.relname::text FROM pg_class _c WHERE _c.oid = $1), (SELECT _p.proname::text FROM pg_proc _p WHERE _p.oid = $1))"},
	{"original_login", "", TYPE_STRING, "session_user::text"},
	{"patindex", "ss", TYPE_INT,
	 "regexp_instr($2, regexp_replace(broker.like_pattern($1), '^.([.][*])+(?=[^$])', ''))"},
	{"pi", "", TYPE_FLOAT, "pi()"},
	{"quotename", "s", TYPE_STRING,
	 "(CASE WHEN length($1) <= 128 THEN '[' || replace($1, ']', ']]') || ']' END)"},
	{"rand", "", TYPE_FLOAT, "(SELECT random())"},
	{"replace", "sss", TYPE_STRING, "replace($1, $2, $3)"},
	{"replicate", "si", TYPE_STRING, "(CASE WHEN $2 >= 0 THEN repeat($1, $2) END)"},
	{"reverse", "s", TYPE_STRING, "reverse($1)"},
	{"right", "si", TYPE_STRING, "reverse(substr(reverse($1), 1, $2))", true},
	{"rowcount_big", "", TYPE_INT, "_rowcount"},
	{"rtrim", "s", TYPE_STRING, "rtrim($1)"},
	{"schema_name", "b", TYPE_STRING,
	 "(SELECT _n.nspname::text FROM pg_namespace _n WHERE _n.oid = $1)"},
	{"scope_identity", "", TYPE_BIGINT, "_identity"},
	{"session_user", "", TYPE_STRING, "current_user::text"},
	{"space", "i", TYPE_STRING,
	 "(CASE WHEN $1 >= 0 THEN repeat(' ', least($1, 8000)) END)"},
	{"sqrt", "f", TYPE_FLOAT, "sqrt($1)", true},
	{"square", "f", TYPE_FLOAT, "power($1, 2)", true},
	{"substring", "sii", TYPE_STRING, "substr($1, $2, $3)", true},
	{"suser_name", "", TYPE_STRING, "session_user::text"},
	{"suser_sname", "", TYPE_STRING, "session_user::text"},
	{"system_user", "", TYPE_STRING, "session_user::text"},
	{"trim", "s", TYPE_STRING, "btrim($1)"},
	{"unicode", "s", TYPE_INT, "ascii(nullif($1, ''))"},
	{"upper", "s", TYPE_STRING, "upper($1)"},
	{"user", "", TYPE_STRING, "current_user::text"},
	{"user_name", "", TYPE_STRING, "current_user::text"},
	{"xact_state", "", TYPE_INT, "broker.xact_state()"},
};

static Typed
as_argument(Resolver *r, Typed value, char kind)
{
	if (kind == 's')
		return as_string(r, value);
	if (kind == 'f')
		return cast_value(r, value, type_of(TYPE_FLOAT), NO_STYLE);
	return coerce(r, value,
				  type_of(kind == 'i' ? TYPE_INT :
						  kind == 'b' ? TYPE_BIGINT :
										TYPE_UUID));
}

static const char *
argument_sql(Resolver *r, const Term *term, char kind)
{
	return operand(as_argument(r, resolve_value(r, term), kind));
}

static bool
is_among(const char *name, const char *names)
{
	return strstr(names, psprintf(" %s ", name)) != NULL;
}

/* ISNULL, DATALENGTH and + depend on a string's length, and on whether it is national. */
static Typed
string_result(const char *name, const Typed *given, const char *sql)
{
	DataType from = given[0].type;
	DataType type = {TYPE_STRING, from.length, .national = from.national,
					 .guessed = from.guessed};
	int		 most;

	if (is_among(name, " char nchar "))
		return typed((DataType){TYPE_STRING, 1, .national = name[0] == 'n'}, sql);
	if (strcmp(name, "space") == 0)
		return typed((DataType){TYPE_STRING, 8000}, sql);
	if (!is_among(name,
				  " left lower ltrim replace replicate reverse right rtrim substring trim upper "))
		return typed(string_type(LENGTH_MAX), sql);
	if (from.kind != TYPE_STRING)
		return typed((DataType){TYPE_STRING, LENGTH_MAX,
								.national = from.kind == TYPE_UNKNOWN},
					 sql);
	if (strcmp(name, "replace") == 0)
		type.national |= (given[1].type.kind == TYPE_STRING && given[1].type.national) ||
						 (given[2].type.kind == TYPE_STRING && given[2].type.national);
	most = type.national ? 4000 : 8000;
	if (is_among(name, " replace replicate ") && from.length != LENGTH_MAX)
	{
		type.length = most;
		sql = psprintf("substr(%s, 1, %d)", sql, most);
	}
	else if (is_among(name, " left right substring ") && from.length != LENGTH_MAX)
	{
		const Typed *count = &given[name[0] == 's' ? 2 : 1];

		if (count->constant != NULL && is_integer(count->type))
			type.length =
				(int) Max(Min(strtol(count->constant, NULL, 10), from.length), 1);
	}
	return typed(type, sql);
}

/* On binary values these functions count bytes, which need not be valid text. */
static bool
resolve_on_bytes(Resolver *r, const char *name, const Typed *given, Typed *result)
{
	if (strcmp(name, "len") == 0)
		*result = typed(type_of(TYPE_INT),
						psprintf("length(rtrim(%s, ' '::bytea))", given[0].sql));
	else if (strcmp(name, "substring") == 0)
		*result = typed((DataType){TYPE_BINARY, given[0].type.length},
						psprintf("substr(%s, %s, %s)", given[0].sql,
								 as_argument(r, given[1], 'i').sql,
								 as_argument(r, given[2], 'i').sql));
	else if (is_among(name, " charindex left right "))
		*result =
			manual(r,
				   psprintf("Function %s is not converted for bytes.  Use SUBSTRING, or cast them to a string.",
							name));
	else
		return false;
	r->fallible = true;
	return true;
}

/* CHAR and NCHAR give NULL for a code that is out of range. */
static const char *
character_code(Typed given, const char *sql, unsigned long most)
{
	if (given.constant != NULL && strtoul(given.constant, NULL, 10) <= most)
		return sql;
	return psprintf("(CASE WHEN %s BETWEEN 0 AND %lu THEN %s::integer END)", sql, most,
					sql);
}

/* These values belong to the session in SQL Server, and here to one routine or batch. */
static void
check_state_is_known(Resolver *r, const char *name)
{
	if (strcmp(name, "@@fetch_status") == 0 && !r->has_fetched)
		manual(r,
			   "@@FETCH_STATUS is converted only after a FETCH of the same routine.  Fetch before the loop too.");
	if (strcmp(name, "@@identity") == 0 ?
			!r->has_identity || r->has_called :
			strcmp(name, "scope_identity") == 0 && !r->has_identity && r->name == NULL)
		manual(r,
			   "The last identity value is converted only after an INSERT of the same routine or batch.  Pass it in an OUTPUT parameter.");
}

/*
 * Inside a query or a guard the routine cannot commit, which the support functions
 * would take for an open transaction.  So their value is read before the statement.
 */
static const char *
read_ahead(Resolver *r, const char *variable, const char *sql)
{
	r->read_ahead =
		add_text(r->read_ahead,
				 psprintf("%s := %s;", own_variable(r, variable, "integer"), sql));
	return variable;
}

static bool
resolve_builtin(Resolver *r, const char *name, List *arguments, Typed *result)
{
	const char *sql[3] = {NULL, NULL, r->project->style->prefix};
	Typed		given[3] = {0};

	for (const Builtin *f = builtins; f < builtins + lengthof(builtins); f++)
	{
		if (strcmp(f->name, name) != 0 ||
			(int) strlen(f->arguments) != list_length(arguments))
			continue;
		for (int i = 0; i < list_length(arguments); i++)
			given[i] = resolve_value(r, list_nth(arguments, i));
		if (given[0].type.kind == TYPE_BINARY && resolve_on_bytes(r, name, given, result))
			return true;
		for (int i = 0; i < list_length(arguments); i++)
			sql[i] = operand(as_argument(r, given[i], f->arguments[i]));
		if (is_among(name, " char nchar "))
			sql[0] = character_code(given[0], sql[0], name[0] == 'n' ? 65535 : 255);
		check_state_is_known(r, name);
		if (f->sql[0] == '_')
			own_variable(r, f->sql,
						 f->result == TYPE_BIGINT ? "bigint" :
						 f->sql[1] == 'f'		  ? "integer := -1" :
													"integer := 0");
		r->fallible |= f->fallible;
		*result = typed(type_of(f->result), filled(f->sql, sql[0], sql[1], sql[2]));
		if (f->result == TYPE_STRING)
			*result = string_result(name, given, result->sql);
		if (r->reads_ahead && is_among(name, " @@trancount xact_state "))
			result->sql =
				read_ahead(r, name[0] == '@' ? "_trancount" : "_xact_state", result->sql);
		result->folded =
			strcmp(name, "object_name") == 0 || strcmp(name, "schema_name") == 0;
		return true;
	}
	return false;
}

Typed
resolve_global(Resolver *r, const Term *term)
{
	Typed result;

	if (resolve_builtin(r, psprintf("@@%s", term->text), NIL, &result))
		return result;
	return manual(r,
				  psprintf("@@%s has no equivalent.  Remove it, or use a function of PostgreSQL's.",
						   term->text));
}

static List *
resolve_all(Resolver *r, List *terms)
{
	List	 *values = NIL;
	ListCell *cell;

	foreach(cell, terms)
		values = lappend(values, boxed(resolve_value(r, lfirst(cell))));
	return values;
}

/* Resolves the functions that choose among their arguments. */
static bool
resolve_choice(Resolver *r, const Term *term, const char *name, Typed *result)
{
	int	  count = list_length(term->operands);
	List *sql;

	if (strcmp(name, "coalesce") == 0 && count > 1)
	{
		*result = unify(r, resolve_all(r, term->operands), &sql);
		result->sql = psprintf("coalesce(%s)", joined(sql, ", "));
	}
	else if (strcmp(name, "isnull") == 0 && count == 2)
	{
		/* Unlike COALESCE, it has the type of its first argument. */
		Typed first = resolve_value(r, linitial(term->operands));
		Typed second = resolve_value(r, lsecond(term->operands));

		second = first.type.kind == TYPE_UNKNOWN ?
					 coerce_to_column(r, second, first.type) :
					 coerce(r, second, first.type);
		*result =
			first.type.kind == TYPE_NULL ?
				second :
				typed(first.type, psprintf("coalesce(%s, %s)", first.sql, second.sql));
		result->constant = NULL;
	}
	else if (strcmp(name, "nullif") == 0 && count == 2)
	{
		Typed first = resolve_value(r, linitial(term->operands));
		Typed second = resolve_value(r, lsecond(term->operands));

		*result = typed(first.type,
						first.type.kind == second.type.kind ?
							psprintf("nullif(%s, %s)", first.sql, second.sql) :
							psprintf("(CASE WHEN %s THEN NULL ELSE %s END)",
									 comparison_sql(r, first, "=", second), first.sql));
	}
	else if (strcmp(name, "iif") == 0 && count == 3)
		*result =
			resolve_value(r, &(Term){TERM_CASE, term->position,
									 .operands = list_make2(linitial(term->operands),
															lsecond(term->operands)),
									 .otherwise = lthird(term->operands)});
	else
		return false;
	return true;
}

/* Resolves QUOTENAME with a second argument, which must be a constant. */
static bool
resolve_quotename(Resolver *r, const Term *term, Typed *result)
{
	static const char *const pairs[] = {"[]", "''", "\"\"", "()", "<>", "{}", "``"};
	const Term				*quote = lsecond(term->operands);

	for (size_t i = 0; i < lengthof(pairs); i++)
	{
		if (quote->kind != TERM_STRING || strlen(quote->text) != 1 ||
			strchr(pairs[i], quote->text[0]) == NULL)
			continue;
		*result =
			typed(string_type(258),
				  filled("(CASE WHEN length($1) <= 128 THEN $2 || replace($1, $3, $3 || $3) || $3 END)",
						 argument_sql(r, linitial(term->operands), 's'),
						 literal_sql(pnstrdup(pairs[i], 1)), literal_sql(pairs[i] + 1)));
		return true;
	}
	return false;
}

/* If there are more strings than a call may have, those after the fixed ones go in an array. */
static const char *
variadic_call(const char *name, List *strings, int fixed)
{
	if (list_length(strings) > FUNC_MAX_ARGS)
	{
		const char *array =
			psprintf("VARIADIC ARRAY[%s]", joined(list_copy_tail(strings, fixed), ", "));

		strings = add_text(list_truncate(strings, fixed), array);
	}
	return psprintf("%s(%s)", name, joined(strings, ", "));
}

static bool
resolve_on_strings(Resolver *r, const Term *term, const char *name, Typed *result)
{
	int		  count = list_length(term->operands);
	List	 *sql = NIL;
	DataType  type = type_of(TYPE_STRING);
	ListCell *cell;

	if (strcmp(name, "stuff") == 0 && count == 4)
	{
		List *values = resolve_all(r, term->operands);

		if (((Typed *) linitial(values))->type.kind == TYPE_BINARY)
			return false;
		foreach(cell, values)
			sql = add_text(sql, as_argument(r, *(Typed *) lfirst(cell),
											"siis"[foreach_current_index(cell)])
									.sql);
		*result = typed(string_type(LENGTH_MAX),
						psprintf("broker.stuff(%s)", joined(sql, ", ")));
		return true;
	}
	if (strcmp(name, "quotename") == 0 && count == 2)
		return resolve_quotename(r, term, result);
	if (count < 2 || (strcmp(name, "concat") != 0 && strcmp(name, "concat_ws") != 0))
	{
		if (strcmp(name, "formatmessage") != 0 || count == 0 ||
			((Term *) linitial(term->operands))->kind == TERM_NUMBER)
			return false;
		name = "broker.format_message";
	}
	foreach(cell, term->operands)
	{
		Typed value = resolve_value(r, lfirst(cell));

		type.national |= value.type.kind == TYPE_UNKNOWN || value.type.kind == TYPE_XML ||
						 (value.type.kind == TYPE_STRING && value.type.national);
		sql = add_text(sql, as_string(r, value).sql);
	}
	if (strcmp(name, "concat_ws") == 0 &&
		((Term *) linitial(term->operands))->kind != TERM_STRING)
		linitial(sql) = psprintf("coalesce(%s, '')", (char *) linitial(sql));
	*result = typed(name[0] == 'c' ? type : string_type(LENGTH_MAX),
					variadic_call(name, sql, strcmp(name, "concat") == 0 ? 0 : 1));
	return true;
}

/* Resolves the functions whose result or meaning depends on the type of their first argument. */
static bool
resolve_by_type(Resolver *r, const Term *term, const char *name, Typed *result)
{
	int	  count = list_length(term->operands);
	Typed value;

	if (count == 0 || strstr(" abs ceiling floor sign round power datalength ",
							 psprintf(" %s ", name)) == NULL)
		return false;
	value = resolve_value(r, linitial(term->operands));
	r->fallible = true;

	/* The functions of numbers widen these types. */
	if (value.type.kind == TYPE_TINYINT || value.type.kind == TYPE_SMALLINT)
		value = cast_to(value, type_of(TYPE_INT));
	else if (value.type.kind == TYPE_REAL)
		value = cast_to(value, type_of(TYPE_FLOAT));
	if (name[0] == 'd' && value.type.kind == TYPE_STRING && value.type.guessed)
		*result = refuse_guess(r, "varchar or nvarchar");
	else if (name[0] == 'd' &&
			 (value.type.kind == TYPE_STRING || value.type.kind == TYPE_BINARY))
		*result =
			typed(type_of(TYPE_INT),
				  psprintf(value.type.national ? "(2 * length(%s))" : "length(%s)",
						   value.type.kind == TYPE_STRING ? as_string(r, value).sql :
															value.sql));
	else if (name[0] == 'd' || (!is_number(value.type) &&
								(value.type.kind != TYPE_UNKNOWN || name[0] != 'a')))
		*result =
			manual(r,
				   psprintf("Function %s is not converted for this type.  Cast its argument.",
							name));
	else if (name[0] == 'p' && count == 2)
		*result =
			cast_value(r,
					   typed(type_of(TYPE_FLOAT),
							 psprintf("power(%s::float8, %s)", operand(value),
									  argument_sql(r, lsecond(term->operands), 'f'))),
					   value.type.kind == TYPE_DECIMAL ?
						   (DataType){TYPE_DECIMAL, 38, value.type.scale} :
						   value.type,
					   NO_STYLE);
	else if (name[0] == 'r' && count > 1)
	{
		const Term *cuts = count > 2 ? lthird(term->operands) : NULL;

		if (cuts != NULL && cuts->kind != TERM_NUMBER)
			return false;
		*result =
			typed(value.type,
				  psprintf("%s(%s, %s)::%s",
						   cuts && strcmp(cuts->text, "0") != 0 ? "trunc" : "round",
						   applied(value.type,
								   value.type.kind >= TYPE_REAL ? "broker.to_number($1)" :
																  "$2::numeric",
								   value)
							   .sql,
						   argument_sql(r, lsecond(term->operands), 'i'),
						   type_sql(value.type)));
	}
	else if (name[0] == 'a')
		*result = typed(value.type, psprintf("abs(%s)", value.sql));
	else if (count == 1 && name[0] != 'p' && name[0] != 'r')
	{
		*result =
			typed(value.type,
				  psprintf(is_integer(value.type) ? "%s(%s::numeric)::integer" : "%s(%s)",
						   name, operand(value)));
		if (value.type.kind == TYPE_DECIMAL && name[0] != 's' && !value.type.guessed)
			result->type.scale = 0;
		if (is_integer(value.type) && name[0] != 's')
			*result = value;
	}
	else
		return false;
	return true;
}

/* Outside a CATCH block of this routine, the error is the one that a caller is handling. */
static bool
resolve_error_function(Resolver *r, const char *name, Typed *result)
{
	if (strstr(" error_number error_message error_severity error_state error_line error_procedure ",
			   psprintf(" %s ", name)) == NULL)
		return false;
	name += strlen("error_");
	*result =
		typed(name[0] == 'm' ? string_type(4000) :
			  name[0] == 'p' ? string_type(128) :
							   type_of(TYPE_INT),
			  psprintf("%s.%s", r->handling ? r->handling : "(broker.handled_error())",
					   name));
	return true;
}

/* Resolves OBJECT_NAME(@@PROCID), and OBJECT_ID() and SCHEMA_ID() of a constant name. */
static bool
resolve_object_function(Resolver *r, const Term *term, const char *name, Typed *result)
{
	const Term *first = term->operands ? linitial(term->operands) : NULL;
	const Term *kind = list_length(term->operands) > 1 ? lsecond(term->operands) : NULL;
	Reference  *reference;

	if (first != NULL && strcmp(name, "object_name") == 0 && first->kind == TERM_GLOBAL &&
		strcmp(first->text, "procid") == 0)
	{
		*result = typed(string_type(128), r->name ? literal_sql(r->name) : "NULL::text");
		return true;
	}
	if (first == NULL || first->kind != TERM_STRING ||
		(kind != NULL && kind->kind != TERM_STRING))
		return false;
	if (strcmp(name, "schema_id") == 0)
	{
		*result =
			typed(type_of(TYPE_BIGINT),
				  psprintf("to_regnamespace(%s)::bigint",
						   literal_sql(quote_identifier(
							   tsql_schema_of(r->project->style,
											  &(ObjectName){first->position,
															.schema = tsql_identifier(
																first->text)},
											  false)))));
		return true;
	}
	if (strcmp(name, "object_id") != 0 ||
		(reference = tsql_parse_reference(r->project->script, first->text,
										  first->position)) == NULL)
		return false;
	*result =
		typed(type_of(TYPE_BIGINT),
			  filled(reference->object->name[0] == '#' ||
							 (kind != NULL && strchr("UuSsVv", kind->text[0])) ?
						 "to_regclass($1)::bigint" :
					 kind != NULL ?
						 "to_regproc($2)::bigint" :
						 "coalesce(to_regclass($1)::bigint, to_regproc($2)::bigint)",
					 literal_sql(object_sql(r, reference, false, false)),
					 literal_sql(object_sql(r, reference, true, false)), NULL));
	return true;
}

/* A function of the user's must have been ported already. */
static Typed
resolve_user_function(Resolver *r, const Term *term)
{
	int			count = list_length(term->parts);
	ObjectName	object = {term->position,
						  .schema = tsql_identifier(list_nth(term->parts, count - 2)),
						  .name = tsql_identifier(llast(term->parts))};
	const char *schema =
		object.schema[0] ? tsql_schema_of(r->project->style, &object, true) : "";
	List	*parameters;
	List	*sql = NIL;
	DataType type;

	if (!catalog_function(schema, object.name, &parameters, &type) ||
		list_length(parameters) != list_length(term->operands))
		return manual(r,
					  psprintf("Function %s is not in the database.  Port it first, and convert this again.",
							   joined(term->parts, ".")));
	for (int i = 0; i < list_length(parameters); i++)
		sql = add_text(sql,
					   cast_value(r, resolve_value(r, list_nth(term->operands, i)),
								  ((Parameter *) list_nth(parameters, i))->type, NO_STYLE)
						   .sql);
	r->fallible = true;
	return typed(type, psprintf("%s(%s)", quote_qualified_identifier(schema, object.name),
								joined(sql, ", ")));
}

Typed
resolve_call(Resolver *r, const Term *term)
{
	const char *name = tsql_identifier(llast(term->parts));
	Typed		result;

	if (list_length(term->parts) > 1)
		return resolve_user_function(r, term);
	if (strcmp(name, "eventdata") == 0)
		return typed(type_of(TYPE_XML), r->has_event ? "_event" : "NULL::xml");
	if (resolve_aggregate(r, term, name, &result) ||
		(!term->over && (resolve_object_function(r, term, name, &result) ||
						 resolve_builtin(r, name, term->operands, &result) ||
						 resolve_choice(r, term, name, &result) ||
						 resolve_on_strings(r, term, name, &result) ||
						 resolve_by_type(r, term, name, &result) ||
						 resolve_error_function(r, name, &result) ||
						 resolve_date_function(r, term, name, &result))))
		return result;
	r->line = term->position.line;
	return manual(r,
				  psprintf("Function %s is not converted with these arguments.  Write it in PostgreSQL's SQL.",
						   (char *) llast(term->parts)));
}
