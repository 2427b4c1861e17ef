/*
 * casts.c
 *	  Converts a value to another type, as T-SQL does.
 *
 * Where PostgreSQL's cast rounds, T-SQL's may cut off, and the two write most
 * types differently as strings.
 */
#include "postgres.h"

#include "convert/resolve.h"

#define NO_STYLE (-1)
/* SQL Server keeps the first three groups of a uniqueidentifier low byte first. */
#define SWAP_GROUPS "'^(..)(..)(..)(..)(..)(..)(..)(..)', '\\4\\3\\2\\1\\6\\5\\8\\7'"

#define DAY_ZERO "timestamp '1900-01-01'"

/* CONVERT's styles for dates. */
static const struct
{
	int			number;
	const char *format;
} styles[] = {
	{1, "MM/DD/YY"},
	{101, "MM/DD/YYYY"},
	{2, "YY.MM.DD"},
	{102, "YYYY.MM.DD"},
	{3, "DD/MM/YY"},
	{103, "DD/MM/YYYY"},
	{4, "DD.MM.YY"},
	{104, "DD.MM.YYYY"},
	{5, "DD-MM-YY"},
	{105, "DD-MM-YYYY"},
	{6, "DD Mon YY"},
	{106, "DD Mon YYYY"},
	{7, "Mon DD, YY"},
	{107, "Mon DD, YYYY"},
	{8, "HH24:MI:SS"},
	{108, "HH24:MI:SS"},
	{24, "HH24:MI:SS"},
	{10, "MM-DD-YY"},
	{110, "MM-DD-YYYY"},
	{11, "YY/MM/DD"},
	{111, "YYYY/MM/DD"},
	{12, "YYMMDD"},
	{112, "YYYYMMDD"},
	{23, "YYYY-MM-DD"},
	{20, "YYYY-MM-DD HH24:MI:SS"},
	{120, "YYYY-MM-DD HH24:MI:SS"},
};

static Typed
refuse(Resolver *r, DataType from, DataType to)
{
	if (from.kind == TYPE_UNKNOWN)
		return manual(
			r,
			"The meaning of this depends on a type that is not known.  Create the table first, or pass its file too.");
	return manual(r,
				  psprintf("This conversion from %s to %s is not converted.  Write it in PostgreSQL's SQL.",
						   type_sql(from), type_sql(to)));
}

static Typed
cast_to(Typed value, DataType type)
{
	return typed(type, psprintf("%s::%s", operand(value), type_sql(type)));
}

static Typed
applied(DataType type, const char *pattern, Typed value)
{
	return typed(type, filled(pattern, value.sql, operand(value), NULL));
}

/* The format of to_char() for as many digits of a second as the type has */
static const char *
fraction(DataType type)
{
	if (type.kind == TYPE_DATETIME)
		return ".MS";
	return type.scale == 0 ? "" :
		   type.scale == 7 ? ".US\"0\"" :
							 psprintf(".FF%d", type.scale);
}

static Typed
date_to_string(Resolver *r, Typed value, int style)
{
	TypeKind	kind = value.type.kind;
	const char *zone = kind == TYPE_OFFSET ? " TZH:TZM" : "";
	const char *format = NULL;
	DataType	result = string_type(34);

	if (style == NO_STYLE)
		style = kind == TYPE_DATETIME ? 0 : 121;
	if ((style == 0 || style == 100) && (kind == TYPE_DATETIME || kind == TYPE_DATETIME2))
		return applied(
			result,
			"regexp_replace(to_char($1, 'Mon DD YYYY HH12:MIAM'), ' 0(?=\\d[ :])', '  ', 'g')",
			value);
	if (style == 126 && kind != TYPE_OFFSET && kind != TYPE_TIME && kind != TYPE_DATE)
		return typed(result,
					 psprintf("regexp_replace(to_char(%s, 'YYYY-MM-DD\"T\"HH24:MI:SS%s'), '[.]0+$', '')",
							  value.sql, fraction(value.type)));
	if (style == 121 || style == 21 || style == 25 ||
		(style == 126 && kind != TYPE_OFFSET))
		format = kind == TYPE_DATE ?
					 "YYYY-MM-DD" :
					 psprintf("%sHH24:MI:SS%s%s", kind == TYPE_TIME ? "" : "YYYY-MM-DD ",
							  fraction(value.type), zone);
	else if ((style == 114 || style == 14) && kind == TYPE_DATETIME)
		format = "HH24:MI:SS:MS";
	else if ((style == 113 || style == 13) && kind == TYPE_DATETIME)
		format = "DD Mon YYYY HH24:MI:SS:MS";
	else if ((style == 120 || style == 20) && (kind == TYPE_DATE || kind == TYPE_TIME))
		format = kind == TYPE_DATE ? "YYYY-MM-DD" : "HH24:MI:SS";
	for (size_t i = 0; format == NULL && i < lengthof(styles); i++)
	{
		if (styles[i].number == style)
			format = psprintf("%s%s", styles[i].format,
							  strchr(styles[i].format, ':') ? zone : "");
	}
	if (format == NULL)
		return manual(r,
					  psprintf("Style %d of CONVERT is not converted for this type.  Use to_char().",
							   style));
	return typed(result, psprintf("to_char(%s, '%s')", value.sql, format));
}

/* Sets "whole" if T-SQL refuses to cut the result short. */
static Typed
whole_string(Resolver *r, Typed value, int style, bool *whole)
{
	DataType from = value.type;
	DataType text = string_type(LENGTH_MAX);

	*whole = is_number(from) || from.kind == TYPE_UUID || from.kind == TYPE_XML;
	if (is_temporal(from))
		return date_to_string(r, value, style);
	if (from.kind == TYPE_BINARY && style <= 0)
		return applied(text, "broker.to_text($1)", value);
	if (from.kind == TYPE_BINARY && style <= 2)
		return applied(text,
					   style == 1 ? "('0x' || upper(encode($1, 'hex')))" :
									"upper(encode($1, 'hex'))",
					   value);
	if (from.kind == TYPE_MONEY && style <= 2)
		return applied(string_type(27),
					   style == 1 ? "to_char($1, 'FM999,999,999,999,990.00')" :
					   style == 2 ? "round($1, 4)::text" :
									"round($1, 2)::text",
					   value);
	if (from.kind == TYPE_STRING)
		return from.fixed ?
				   typed((DataType){TYPE_STRING, from.length, .national = from.national},
						 psprintf("rpad(%s, %d)", value.sql, from.length)) :
				   value;
	if (from.kind == TYPE_UUID)
		return applied(string_type(36), "upper($2::text)", value);
	if (from.kind == TYPE_BIT)
		return applied(string_type(1), "$2::integer::text", value);
	if (from.kind == TYPE_XML)
		return applied(text, "$2::text", value);
	if (from.kind == TYPE_DECIMAL && from.length > 0)
		return typed(string_type(from.length + 3),
					 psprintf("round(%s, %d)::text", value.sql, from.scale));
	if (is_integer(from) || from.kind == TYPE_DECIMAL)
		return applied(string_type(
						   from.kind == TYPE_DECIMAL ? 41 : as_decimal(value).length + 1),
					   "$2::text", value);
	if (style > 0)
		return refuse(r, from, text);
	return applied(from.kind == TYPE_UNKNOWN ? text : string_type(13),
				   "broker.to_string($1)", value);
}

static Typed
to_string(Resolver *r, Typed value, DataType type, int style)
{
	bool  whole;
	Typed text = whole_string(r, value, style, &whole);
	bool  fits = type.length == LENGTH_MAX ||
				(text.type.length != LENGTH_MAX && text.type.length <= type.length);

	if (text.type.kind == TYPE_NULL)
		return text;
	r->fallible |= value.type.kind == TYPE_BINARY;
	if (value.type.kind == TYPE_BINARY && style <= 0 && !type.national)
		text = applied(text.type, "broker.to_text($1, may_be_utf16 => false)", value);
	if (!fits && whole)
	{
		/* An int that is too long for a varchar becomes a star. */
		bool star =
			!type.national && is_integer(value.type) && value.type.kind != TYPE_BIGINT;

		r->fallible |= !star;
		text = typed(type, psprintf("broker.fit(%s, %d%s)", text.sql, type.length,
									star ? ", '*'" : ""));
		fits = true;
	}
	if (!fits || type.fixed)
		return cast_to(text, type);
	text.type = type;
	return text;
}

static Typed
to_binary(Resolver *r, Typed value, DataType type, int style)
{
	DataType from = value.type;

	if (from.kind == TYPE_STRING && (style == 1 || style == 2))
		value = applied(type,
						style == 1 ? "decode(substr($1, 3), 'hex')" : "decode($1, 'hex')",
						value);
	else if (from.kind == TYPE_STRING || from.kind == TYPE_XML)
		value = applied(type, "convert_to($1, 'UTF8')", as_string(r, value));
	else if ((from.kind == TYPE_INT || from.kind == TYPE_BIGINT) &&
			 (type.length == LENGTH_MAX || (type.length >= 8 && !type.fixed)))
		return applied(type, from.kind == TYPE_INT ? "int4send($1)" : "int8send($1)",
					   value);
	else if (from.kind == TYPE_UUID)
		value = applied(type,
						"decode(regexp_replace(replace($2::text, '-', ''), " SWAP_GROUPS
						"), 'hex')",
						value);
	else if (from.kind != TYPE_BINARY)
		return refuse(r, from, type);
	if (type.fixed &&
		(from.kind != TYPE_BINARY || !from.fixed || from.length != type.length))
		return typed(type,
					 psprintf("substr(%s || decode(repeat('00', %d), 'hex'), 1, %d)",
							  value.sql, type.length, type.length));
	if (type.length != LENGTH_MAX &&
		(from.kind != TYPE_BINARY || from.length == LENGTH_MAX ||
		 from.length > type.length))
		return typed(type, psprintf("substr(%s, 1, %d)", value.sql, type.length));
	value.type = type;
	return value;
}

static Typed
to_number(Resolver *r, Typed value, DataType type)
{
	DataType from = value.type;

	if (from.kind == TYPE_UNKNOWN)
		return cast_to(is_integer(type) ?
						   applied(type, "broker.to_integer(broker.to_string($1), true)",
								   value) :
						   value,
					   type);
	if (from.kind == TYPE_STRING)
	{
		if (is_integer(type))
			return cast_to(applied(type, "broker.to_integer($1)", value), type);
		if (type.kind != TYPE_DECIMAL)
			value = applied(type, "regexp_replace($1, '^ *$', '0')", value);
		return cast_to(value, type);
	}
	if (from.kind == TYPE_BIT)
		return is_integer(type) ?
				   applied(type,
						   type.kind < TYPE_INT ? "$2::integer::smallint" : "$2::integer",
						   value) :
				   cast_to(applied(type, "$2::integer", value), type);
	if (from.kind == TYPE_BINARY && type.kind == TYPE_INT)
		return applied(type,
					   "('x' || right('00000000' || encode($1, 'hex'), 8))::bit(32)::integer",
					   value);
	if (from.kind == TYPE_BINARY && type.kind == TYPE_BIGINT)
		return applied(type,
					   "('x' || right(repeat('0', 16) || encode($1, 'hex'), 16))::bit(64)::bigint",
					   value);
	if (!is_number(from))
		return refuse(r, from, type);
	if (is_integer(type) && from.kind > TYPE_MONEY)
		return cast_to(applied(type, "trunc($1)", value), type);
	if (is_integer(type) && from.kind == TYPE_INT && value.constant != NULL &&
		type.kind == TYPE_INT)
		return value;
	return cast_to(value, type);
}

static Typed
to_temporal(Resolver *r, Typed value, DataType type, int style)
{
	DataType from = value.type;

	if (from.kind == TYPE_STRING)
	{
		const char *format = NULL;

		for (size_t i = 0; i < lengthof(styles); i++)
		{
			if (styles[i].number == style && strncmp(styles[i].format, "DD", 2) == 0 &&
				style > 100 && style < 106)
				format = styles[i].format;
		}
		if (format != NULL)
			value =
				typed(type, psprintf("to_timestamp(%s, '%s HH24:MI:SS.US')::timestamp",
									 value.sql, format));
		else if (style > 0 && style < 20)
			return manual(r,
						  psprintf("Style %d of CONVERT is not converted for reading a date.  Use to_timestamp().",
								   style));
		else
			value = applied(type,
							type.kind == TYPE_OFFSET ?
								"broker.to_timestamp($1, true) AT TIME ZONE 'UTC'" :
								"broker.to_timestamp($1)",
							value);
		value.compound = format == NULL && type.kind == TYPE_OFFSET;
	}
	else if (is_number(from) && type.kind == TYPE_DATETIME)
		value = applied(type, "(" DAY_ZERO " + $2 * interval '24 hours')", value);
	else if (from.kind == TYPE_TIME && type.kind != TYPE_TIME && type.kind != TYPE_OFFSET)
		value = applied(type, "(date '1900-01-01' + $2)", value);
	else if (!is_temporal(from) && from.kind != TYPE_UNKNOWN)
		return refuse(r, from, type);
	else if (type.kind == TYPE_OFFSET && from.kind != TYPE_OFFSET &&
			 from.kind != TYPE_UNKNOWN)
		value = applied(type, "($2::timestamp AT TIME ZONE 'UTC')", value);
	else if (type.kind == TYPE_DATETIME2 && from.kind == TYPE_DATETIME && type.scale >= 3)
		return (Typed){value.sql, type, value.compound};
	if (type.fixed)
		value =
			applied(type, "date_trunc('minute', $2::timestamp + interval '30 seconds')",
					value);
	return cast_to(value, type);
}

static bool
holds_all_of(DataType type, DataType from)
{
	if (type.kind != from.kind || type.kind == TYPE_STRING || type.kind == TYPE_BINARY)
		return false;
	if (type.kind == TYPE_DECIMAL)
		return type.length < 0 || (from.length > 0 && from.length <= type.length &&
								   from.scale == type.scale);
	return !is_temporal(type) ||
		   (from.scale <= type.scale && (from.fixed || !type.fixed));
}

/* The result has the type in PostgreSQL too, so it can be an operand. */
Typed
cast_value(Resolver *r, Typed value, DataType type, int style)
{
	DataType from = value.type;

	if (type.kind == TYPE_NULL || type.kind == TYPE_UNKNOWN)
		return value;
	if (from.kind == TYPE_NULL)
		return cast_to(value, type);
	if (holds_all_of(type, from))
	{
		value.type = type;
		return value;
	}
	if (type.kind == TYPE_STRING)
		return to_string(r, value, type, style);
	if (type.kind == TYPE_BIT && value.constant != NULL && is_integer(from))
		return typed(type, value.constant[strspn(value.constant, "-0")] == '\0' ?
							   "false" :
							   "true");
	r->fallible |=
		!(is_integer(type) &&
		  (from.kind == TYPE_BIT || (is_integer(from) && from.kind <= type.kind))) &&
		!(is_temporal(type) && is_temporal(from));
	if (type.kind == TYPE_BINARY)
		return to_binary(r, value, type, style);
	if (is_number(type))
		return to_number(r, value, type);
	if (is_temporal(type))
		return to_temporal(r, value, type, style);
	if (from.kind == TYPE_UNKNOWN)
		return type.kind == TYPE_BIT ?
				   applied(type, "(broker.to_string($1) <> '0')", value) :
				   cast_to(value, type);
	if (type.kind == TYPE_BIT && is_number(from))
		return applied(type, "($2 <> 0)", value);
	if (type.kind == TYPE_BIT && from.kind == TYPE_STRING)
		return applied(
			type,
			"(broker.to_integer(replace(replace(lower($1), 'true', '1'), 'false', '0')) <> 0)",
			value);
	if (type.kind == TYPE_UUID && from.kind == TYPE_STRING)
		return cast_to(value, type);
	if (type.kind == TYPE_UUID && from.kind == TYPE_BINARY)
		return applied(type,
					   "regexp_replace(rpad(encode($1, 'hex'), 32, '0'), " SWAP_GROUPS
					   ")::uuid",
					   value);
	if (type.kind == TYPE_XML && value.as_xml != NULL)
		return typed(type, value.as_xml);
	if (type.kind == TYPE_XML && (from.kind == TYPE_STRING || from.kind == TYPE_BINARY))
	{
		if (from.kind == TYPE_BINARY)
			value = applied(type, "broker.to_text($1)", value);
		return applied(type, style == 1 ? "$2::xml" : "broker.to_xml($1)", value);
	}
	return refuse(r, from, type);
}

/* For a variable or an argument, where PostgreSQL's own conversion may be left to do it */
Typed
coerce(Resolver *r, Typed value, DataType type)
{
	bool small = value.constant != NULL && strlen(value.constant) < 3;

	if (value.type.kind == TYPE_NULL ||
		(is_integer(value.type) && is_number(type) &&
		 (type.kind >= TYPE_REAL ||
		  (is_integer(type) && (small || type.kind >= value.type.kind)))))
	{
		value.type = type;
		return value;
	}
	return cast_value(r, value, type, NO_STYLE);
}

/* A column refuses a string that is too long, where a variable cuts it short. */
Typed
coerce_to_column(Resolver *r, Typed value, DataType type)
{
	if (type.kind == TYPE_UNKNOWN)
	{
		/* Without a type of its own, 1 also fits a boolean. */
		if (value.constant != NULL && is_integer(value.type))
			value.sql = literal_sql(value.constant);
		return value;
	}
	if (is_number(type) && is_number(value.type) &&
		(!is_integer(type) || is_integer(value.type)))
		return value;
	if (type.kind == TYPE_STRING || type.kind == TYPE_BINARY)
		type =
			(DataType){type.kind,
					   type.kind == TYPE_BINARY && type.fixed ? type.length : LENGTH_MAX,
					   .national = type.national,
					   .fixed = type.kind == TYPE_BINARY && type.fixed};
	return coerce(r, value, type);
}

Typed
as_string(Resolver *r, Typed value)
{
	bool whole;

	r->fallible |= value.type.kind == TYPE_BINARY;
	if (value.type.kind == TYPE_NULL)
		return typed(string_type(1), "NULL::text");
	return whole_string(r, value, NO_STYLE, &whole);
}

/* broker.try_cast() knows neither a precision nor tinyint. */
static Typed
tried_cast(Typed value, DataType type)
{
	const char *sql = psprintf("broker.try_cast(%s, '%s')", value.sql, type_sql(type));

	if (type.kind == TYPE_TINYINT)
		sql = filled("(CASE WHEN $1::smallint BETWEEN 0 AND 255 THEN $1 END)", sql, NULL,
					 NULL);
	else if (type.kind == TYPE_DECIMAL)
		sql = psprintf("(CASE WHEN abs(round(%s::numeric, %d)) < 1e%d THEN %s END)", sql,
					   type.scale, type.length - type.scale, sql);
	else if (type.kind == TYPE_DATETIME && type.fixed)
		sql =
			psprintf("date_trunc('minute', %s::timestamp + interval '30 seconds')", sql);
	return cast_to(typed(type, sql), type);
}

Typed
resolve_cast(Resolver *r, const Term *term)
{
	Typed	 value = resolve_value(r, linitial(term->operands));
	DataType type = resolve_type(r, term->type, 30);
	int		 style = NO_STYLE;
	Typed	 result;

	if (list_length(term->operands) > 1)
	{
		const Term *given = lsecond(term->operands);

		if (given->kind != TERM_NUMBER || strlen(given->text) > 3)
			return manual(r, "The style of CONVERT must be a constant.");
		style = (int) strtol(given->text, NULL, 10);
	}
	if (value.type.kind == TYPE_UNKNOWN &&
		(style != NO_STYLE || type.kind == TYPE_BINARY))
		return refuse(r, value.type, type);
	if (term->flag && type.kind != TYPE_STRING)
	{
		if (value.type.kind == TYPE_BINARY && type.kind == TYPE_XML)
			value = as_string(r, value);
		if (value.type.kind != TYPE_STRING || style != NO_STYLE ||
			type.kind == TYPE_BIT || type.kind == TYPE_BINARY || type.kind == TYPE_OFFSET)
			return manual(
				r,
				"TRY_CAST and TRY_CONVERT are converted only from a string, without a style.  Test the value, and cast it.");
		if (type.kind == TYPE_MONEY)
			return manual(r,
						  "TRY_CAST and TRY_CONVERT are not converted for money.  Use decimal.");
		return tried_cast(value, type);
	}
	result = cast_value(r, value, type, style);
	result.constant = NULL;
	return result;
}
