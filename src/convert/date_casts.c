/*
 * date_casts.c
 *	  Converts dates and times to strings, and other values to dates and times.
 */
#include "postgres.h"

#include "convert/resolve.h"

#define DATETIME_OR_DATETIME2 "datetime or datetime2(3)"

/* The styles of CONVERT that to_char() can write, whatever the type's precision */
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

/*
 * A datetimeoffset is kept as an instant, without its offset.  What depends on the
 * offset is therefore manual, and this returns true for it.  The exception is the
 * current time, whose offset is the session's.
 */
bool
needs_lost_offset(Resolver *r, Typed value)
{
	if (value.type.kind != TYPE_OFFSET || strcmp(value.sql, "clock_timestamp()") == 0 ||
		strcmp(value.sql, "(SELECT clock_timestamp())") == 0)
		return false;
	manual(r,
		   "This depends on the offset of a datetimeoffset, which PostgreSQL does not keep.  Choose a zone with AT TIME ZONE.");
	return true;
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

Typed
date_to_string(Resolver *r, Typed value, int style)
{
	TypeKind	kind = value.type.kind;
	const char *zone = kind == TYPE_OFFSET ? " TZH:TZM" : "";
	const char *format = NULL;
	DataType	result = string_type(34);

	if (style == NO_STYLE && value.type.guessed)
		return refuse_guess(r, DATETIME_OR_DATETIME2);
	if (style == XML_STYLE && kind != TYPE_OFFSET)
		style = 126;
	if (style == NO_STYLE)
		style = kind == TYPE_DATETIME ? 0 : 121;
	if ((style == 0 || style == 100) && (kind == TYPE_DATETIME || kind == TYPE_DATETIME2))
		return applied(
			result,
			"regexp_replace(to_char($1, 'Mon DD YYYY HH12:MIAM'), ' 0(?=[0-9][ :])', '  ', 'g')",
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

	/* SQL Server refuses a style that shows only what the type lacks. */
	if (format == NULL || (kind == TYPE_DATE && format[0] == 'H') ||
		(kind == TYPE_TIME && format[0] != 'H'))
		return manual(r,
					  psprintf("Style %d of CONVERT is not converted for this type.  Use to_char().",
							   style));
	if (strstr(format, "TZH") == NULL && needs_lost_offset(r, value))
		return typed(type_of(TYPE_NULL), "NULL");
	return typed(result, psprintf("to_char(%s, '%s')", value.sql, format));
}

/* Rounds a value that is a timestamp or a time in PostgreSQL to the precision of the type. */
Typed
rounded_time(Resolver *r, Typed value, DataType type)
{
	if (type.kind == TYPE_DATETIME && !type.guessed)
	{
		r->fallible = true;
		value = applied(type,
						type.fixed ? "broker.to_datetime($1, 'smalldatetime')" :
									 "broker.to_datetime($1)",
						value);
	}
	else if (type.kind == TYPE_DATETIME ||
			 (type.kind == TYPE_DATETIME2 && type.scale < 6))
		value = typed(type, psprintf("broker.to_datetime(%s, 'datetime2', %d)", value.sql,
									 type.scale));
	else if (type.kind == TYPE_OFFSET && type.scale < 6)
		value =
			compound(type,
					 psprintf("broker.to_datetime(%s AT TIME ZONE 'UTC', 'datetime2', %d) AT TIME ZONE 'UTC'",
							  operand(value), type.scale));
	value = cast_to(value, type);

	/* PostgreSQL may round up to 24:00, and the addition turns that into midnight. */
	if (type.kind == TYPE_TIME && type.scale < 6)
		value = cast_to(applied(type, "($1 + interval '0')", value), type);
	return value;
}

static Typed
string_to_temporal(Resolver *r, Typed value, DataType type, int style)
{
	const char *point = value.constant ? strrchr(value.constant, '.') : NULL;

	/* The milliseconds of a datetime end in 0, 3 or 7. */
	if (type.guessed && point != NULL && strchr(value.constant, ':') != NULL &&
		strspn(point + 1, "0123456789") == 3 && strchr("037", point[3]) == NULL)
		return refuse_guess(r, DATETIME_OR_DATETIME2);
	if (style >= 130)
		return manual(r, "The Hijri calendar is not converted.  Use a Gregorian date.");
	value =
		typed(type, psprintf("broker.to_timestamp(%s, '%s'%s)", value.sql,
							 type_name(type), style > 0 ? psprintf(", %d", style) : ""));
	if (type.kind == TYPE_OFFSET)
		value = applied(type, "($1 AT TIME ZONE 'UTC')", value);
	return type.kind == TYPE_DATETIME && !type.guessed ? cast_to(value, type) :
														 rounded_time(r, value, type);
}

Typed
to_temporal(Resolver *r, Typed value, DataType type, int style)
{
	DataType from = value.type;

	if (from.kind == TYPE_STRING)
		return string_to_temporal(r, value, type, style);
	if (is_number(from) && type.kind == TYPE_DATETIME)
		value =
			applied(type, "(timestamp '1900-01-01' + $2 * interval '24 hours')", value);
	else if (from.kind == TYPE_TIME && type.kind != TYPE_TIME)
		value = applied(type, "(date '1900-01-01' + $2)", value);
	else if (!is_temporal(from) && from.kind != TYPE_UNKNOWN)
		return refuse_cast(r, from, type);
	else if (type.kind != TYPE_OFFSET && needs_lost_offset(r, value))
		return typed(type_of(TYPE_NULL), "NULL");
	else if (type.kind == TYPE_DATETIME2 && from.kind == TYPE_DATETIME && type.scale >= 3)
		return (Typed){value.sql, type, value.compound};
	else if ((type.kind == TYPE_DATETIME || type.kind == TYPE_DATETIME2) &&
			 (from.kind == TYPE_OFFSET || from.kind == TYPE_UNKNOWN))
		value = applied(type, "$2::timestamp", value);
	else if (type.kind == TYPE_OFFSET && from.kind == TYPE_UNKNOWN)
		return cast_to(value, type);
	if (type.kind == TYPE_OFFSET && from.kind != TYPE_OFFSET)
		value = applied(type, "($2::timestamp AT TIME ZONE 'UTC')", value);
	return rounded_time(r, value, type);
}
