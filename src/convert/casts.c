/*
 * casts.c
 *	  Converts a value to another type, as T-SQL does.
 *
 * Where PostgreSQL's cast rounds, T-SQL's may cut off, and the two write most
 * types differently as strings.
 */
#include "postgres.h"

#include "convert/resolve.h"

/* SQL Server keeps the first three groups of a uniqueidentifier low byte first. */
#define SWAP_GROUPS \
	"'^(..)(..)(..)(..)(..)(..)(..)(..)', E'\\\\4\\\\3\\\\2\\\\1\\\\6\\\\5\\\\8\\\\7'"

Typed
refuse_cast(Resolver *r, DataType from, DataType to)
{
	if (from.kind == TYPE_UNKNOWN)
		return manual(
			r,
			"The meaning of this depends on a type that is not known.  Create the table first, or pass its file too.");
	return manual(r,
				  psprintf("This conversion from %s to %s is not converted.  Write it in PostgreSQL's SQL.",
						   type_sql(from), type_sql(to)));
}

/* Makes a place manual whose meaning depends on which of two types a column had in T-SQL. */
Typed
refuse_guess(Resolver *r, const char *choices)
{
	return manual(r,
				  psprintf("The meaning of this depends on whether a column is %s.  Cast it to the right one, or pass the table's file too.",
						   choices));
}

Typed
cast_to(Typed value, DataType type)
{
	return typed(type, psprintf("%s::%s", operand(value), type_sql(type)));
}

/* In the pattern, $1 stands for the value, and $2 for the value as an operand. */
Typed
applied(DataType type, const char *pattern, Typed value)
{
	return typed(type, filled(pattern, value.sql, operand(value), NULL));
}

/* Makes an exact number fail if it is outside the range of a type of money or a decimal. */
Typed
checked_number(Typed value, DataType type)
{
	if (type.kind != TYPE_MONEY)
		return cast_to(value, type);
	return applied(type,
				   is_smallmoney(type) ? "broker.to_money($1, 'smallmoney')" :
										 "broker.to_money($1)",
				   value);
}

/* Is every value of this exact number's type within the range of that type of money? */
static bool
fits_money(Typed value, DataType type)
{
	DataType digits = as_decimal(value);

	if (value.type.kind == TYPE_MONEY)
		return is_smallmoney(value.type) || !is_smallmoney(type);
	return digits.length > 0 &&
		   digits.length - digits.scale < (is_smallmoney(type) ? 6 : 15);
}

/*
 * Converts a value to a string of any length.  Sets "whole" if T-SQL would refuse to
 * cut that short.
 */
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
	if (from.kind == TYPE_DECIMAL && from.guessed && style != 2)
		return refuse_guess(r, MONEY_OR_DECIMAL);
	if (from.kind == TYPE_MONEY && (style <= 2 || style == 126))
		return applied(string_type(27),
					   style == 1 ? "to_char($1, 'FM999,999,999,999,990.00')" :
					   style >= 2 ? "round($1, 4)::text" :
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
		return refuse_cast(r, from, text);
	return applied(from.kind == TYPE_UNKNOWN ? text : string_type(13),
				   "broker.to_string($1)", value);
}

/* With "tries", a value that would be refused as too long becomes NULL. */
static Typed
to_string(Resolver *r, Typed value, DataType type, int style, bool tries)
{
	bool  whole;
	Typed text = whole_string(r, value, style, &whole);
	bool  fits = type.length == LENGTH_MAX ||
				(text.type.length != LENGTH_MAX && text.type.length <= type.length);

	if (text.type.kind == TYPE_NULL)
		return text;
	if (value.type.kind == TYPE_MONEY && type.fixed)
		return manual(
			r,
			"A cast from money to char or nchar is not converted.  Cast it to varchar, and pad that.");
	r->fallible |= value.type.kind == TYPE_BINARY;
	if (value.type.kind == TYPE_BINARY && style <= 0 && !type.national)
		text = applied(text.type, "broker.to_text($1, may_be_utf16 => false)", value);
	if (!fits && whole)
	{
		/* An int that is too long for a varchar becomes a star. */
		bool star =
			!type.national && is_integer(value.type) && value.type.kind != TYPE_BIGINT;

		r->fallible |= !star;
		text = typed(type, tries && !star ?
							   psprintf("(CASE WHEN length(%s) <= %d THEN %s END)",
										text.sql, type.length, text.sql) :
							   psprintf("broker.fit(%s, %d%s)", text.sql, type.length,
										star ? ", '*'" : ""));
		fits = true;
	}
	if (!fits || type.fixed)
		return cast_to(text, type);
	text.type = type;
	return text;
}

/* The bytes of an integer are padded and cut off on the left. */
static Typed
integer_to_binary(Typed value, DataType type)
{
	int			size = value.type.kind == TYPE_INT ? 4 : 8;
	const char *bytes = psprintf("int%dsend(%s)", size, value.sql);

	if (type.length != LENGTH_MAX && type.length < size)
		return typed(type, psprintf("substr(%s, %d)", bytes, size - type.length + 1));
	if (type.fixed && type.length > size)
		return compound(type, psprintf("decode(repeat('00', %d), 'hex') || %s",
									   type.length - size, bytes));
	return typed(type, bytes);
}

static Typed
to_binary(Resolver *r, Typed value, DataType type, int style)
{
	DataType from = value.type;

	if (from.kind == TYPE_STRING && style > 2)
		return refuse_cast(r, from, type);

	/* The prefix 0x is required.  A string that lacks it is given one that decode() refuses. */
	if (from.kind == TYPE_STRING && style > 0)
		value = applied(type,
						style == 1 ?
							"decode(regexp_replace('x' || $2, '^x0[xX]', ''), 'hex')" :
							"decode($1, 'hex')",
						value);
	else if (from.kind == TYPE_STRING || from.kind == TYPE_XML)
		value = applied(type, "convert_to($1, 'UTF8')", as_string(r, value));
	else if (from.kind == TYPE_INT || from.kind == TYPE_BIGINT)
		return integer_to_binary(value, type);
	else if (from.kind == TYPE_UUID)
		value = applied(type,
						"decode(regexp_replace(replace($2::text, '-', ''), " SWAP_GROUPS
						"), 'hex')",
						value);
	else if (from.kind != TYPE_BINARY)
		return refuse_cast(r, from, type);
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

/* PostgreSQL has no types with the ranges of tinyint and money, so functions check those. */
static Typed
narrowed(Typed number, DataType type)
{
	if (type.kind == TYPE_TINYINT)
		return applied(type,
					   is_integer(number.type) ? "broker.to_tinyint($1)" :
												 "broker.to_tinyint($2::bigint)",
					   number);
	if (type.kind == TYPE_MONEY)
		number = checked_number(number.type.kind == TYPE_UNKNOWN ? cast_to(number, type) :
																   number,
								type);
	return cast_to(number, type);
}

static Typed
to_number(Resolver *r, Typed value, DataType type)
{
	DataType from = value.type;

	if (from.kind == TYPE_UNKNOWN)
		return narrowed(is_integer(type) ?
							applied(type, "broker.to_integer(broker.to_string($1), true)",
									value) :
							value,
						type);
	if (from.kind == TYPE_STRING)
		return narrowed(applied(type,
								is_integer(type)		  ? "broker.to_integer($1)" :
								type.kind == TYPE_DECIMAL ? "broker.to_number($1)" :
								type.kind == TYPE_MONEY ? "broker.to_number($1, 'money')" :
														  "broker.to_number($1, 'float')",
								value),
						type);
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
		return refuse_cast(r, from, type);
	if (is_integer(type) && from.guessed)
		return refuse_guess(r, MONEY_OR_DECIMAL);
	if (type.kind == TYPE_MONEY && from.kind < TYPE_REAL && fits_money(value, type))
		return cast_to(value, type);
	if (is_integer(type) && from.kind > TYPE_MONEY)
		value = applied(from, "trunc($1)", value);
	else if (from.kind >= TYPE_REAL && type.kind < TYPE_REAL)
		value = applied(type, "broker.to_number($1)", value);
	return narrowed(value, type);
}

static bool
holds_all_of(DataType type, DataType from)
{
	if (type.kind != from.kind || type.kind == TYPE_STRING || type.kind == TYPE_BINARY)
		return false;
	if (type.kind == TYPE_MONEY)
		return is_smallmoney(from) || !is_smallmoney(type);
	if (type.kind == TYPE_DECIMAL)
		return type.length < 0 || (from.length > 0 && from.length <= type.length &&
								   from.scale == type.scale);
	return !is_temporal(type) ||
		   (from.scale <= type.scale && (from.fixed || !type.fixed));
}

/* Converts a value as CAST does.  The resulting SQL has the matching type of PostgreSQL. */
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
		return to_string(r, value, type, style, false);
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

	/* T-SQL ignores whatever follows the 36 characters. */
	if (type.kind == TYPE_UUID && from.kind == TYPE_STRING)
		return cast_to(from.length >= 0 && from.length <= 36 && !from.fixed ?
						   value :
						   applied(type, "left(ltrim($1, '{'), 36)", value),
					   type);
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
	return refuse_cast(r, from, type);
}

/*
 * Converts a value for a variable or an argument.  It leaves out a cast that
 * PostgreSQL makes by itself.
 */
Typed
coerce(Resolver *r, Typed value, DataType type)
{
	bool small =
		value.constant != NULL && strlen(value.constant) < 3 && value.constant[0] != '-';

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

/* A column refuses a string or bytes that are too long, where a variable cuts them short. */
Typed
coerce_to_column(Resolver *r, Typed value, DataType type)
{
	if (type.kind == TYPE_UNKNOWN)
	{
		/* The column may be a boolean, which takes '1' in quotes and refuses the number 1. */
		if (value.constant != NULL && is_integer(value.type))
			value.sql = literal_sql(value.constant);
		return value;
	}
	if (is_number(type) && is_number(value.type) && type.kind != TYPE_TINYINT &&
		(type.kind != TYPE_MONEY || fits_money(value, type)) &&
		(is_integer(value.type) || type.kind >= TYPE_REAL ||
		 (!is_integer(type) && value.type.kind < TYPE_REAL)))
		return value;
	if (type.kind == TYPE_STRING)
		type = (DataType){TYPE_STRING, LENGTH_MAX, .national = type.national};
	if (type.kind == TYPE_BINARY && value.type.kind == TYPE_BINARY &&
		type.length != LENGTH_MAX &&
		(value.type.length == LENGTH_MAX || value.type.length > type.length))
		value = typed((DataType){TYPE_BINARY, type.length},
					  psprintf("broker.fit(%s, %d)", value.sql, type.length));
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

/* broker.try_cast() turns a string that the cast would refuse into NULL.  It knows no precision. */
static Typed
tried_cast(Resolver *r, Typed value, DataType type, int style)
{
	const char *sql;

	if (type.kind == TYPE_STRING)
		return value.type.kind == TYPE_NULL ? cast_to(value, type) :
											  to_string(r, value, type, style, true);
	if (value.type.kind == TYPE_BINARY && type.kind == TYPE_XML)
		value = as_string(r, value);
	if (value.type.kind != TYPE_STRING || type.kind == TYPE_BINARY)
		return manual(
			r,
			"TRY_CAST and TRY_CONVERT are converted only from or to a string, and not to bytes.  Test the value, and cast it.");
	sql = psprintf("broker.try_cast(%s, '%s'%s)", value.sql, type_name(type),
				   style > 0 ? psprintf(", %d", style) : "");
	if (type.kind == TYPE_MONEY)
		sql =
			psprintf("(CASE WHEN round(broker.to_number(%s, 'money'), 4) BETWEEN %s THEN %s END)",
					 sql,
					 is_smallmoney(type) ?
						 "-214748.3648 AND 214748.3647" :
						 "-922337203685477.5808 AND 922337203685477.5807",
					 sql);
	if (type.kind == TYPE_DECIMAL)
		sql =
			psprintf("(CASE WHEN abs(round(broker.to_number(%s, '%s'), %d)) < 1e%d THEN %s END)",
					 sql, type_name(type), type.scale, type.length - type.scale, sql);
	return cast_value(r, typed(string_type(LENGTH_MAX), sql), type, style);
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
		return refuse_cast(r, value.type, type);
	result = term->flag ? tried_cast(r, value, type, style) :
						  cast_value(r, value, type, style);
	result.constant = NULL;
	return result;
}
