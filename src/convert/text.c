/*
 * text.c
 *	  Builds pieces of SQL, and keeps the remarks on a conversion.
 *
 * A line end in the SQL is always one that may be indented after, because a
 * literal or a name never has one in it.
 */
#include "postgres.h"

#include "convert/resolve.h"

#define MOST_REMARKS 1000

/* PL/pgSQL reserves these, and SQL does not. */
#define PLPGSQL_WORDS " begin by declare execute foreach if loop strict while "

/* These need quotes from PostgreSQL 16 or 17 on, and converted code outlasts an upgrade. */
#define LATER_WORDS \
	" json json_array json_arrayagg json_exists json_object json_objectagg json_query" \
	" json_scalar json_serialize json_table json_value merge_action system_user "

char *
joined(List *strings, const char *separator)
{
	StringInfoData text;
	ListCell	  *cell;

	initStringInfo(&text);
	foreach(cell, strings)
		appendStringInfo(&text, "%s%s", foreach_current_index(cell) > 0 ? separator : "",
						 (char *) lfirst(cell));
	return tsql_trimmed(&text);
}

List *
add_text(List *strings, const char *string)
{
	return lappend(strings, unconstify(char *, string));
}

/* Puts the three texts in place of $1, $2 and $3. */
char *
filled(const char *pattern, const char *first, const char *second, const char *third)
{
	const char	  *texts[] = {first, second, third};
	StringInfoData text;

	initStringInfo(&text);
	for (const char *c = pattern; *c != '\0'; c++)
	{
		if (c[0] == '$' && c[1] >= '1' && c[1] <= '3')
			appendStringInfoString(&text, texts[*++c - '1']);
		else
			appendStringInfoChar(&text, *c);
	}
	return tsql_trimmed(&text);
}

const char *
literal_sql(const char *text)
{
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfoString(&sql, strpbrk(text, "\\\n\r") ? "E'" : "'");
	for (const char *c = text; *c != '\0'; c++)
	{
		if (*c == '\n' || *c == '\r')
			appendStringInfoString(&sql, *c == '\n' ? "\\n" : "\\r");
		else if (*c == '\'' || *c == '\\')
			appendStringInfo(&sql, "%c%c", *c, *c);
		else
			appendStringInfoChar(&sql, *c);
	}
	appendStringInfoChar(&sql, '\'');
	return tsql_trimmed(&sql);
}

/* Quotes a name, if any version of SQL or PL/pgSQL needs that. */
const char *
quoted_name(const char *name)
{
	if (name[0] != '\0' && strchr(name, ' ') == NULL &&
		strstr(PLPGSQL_WORDS LATER_WORDS, psprintf(" %s ", name)) != NULL)
		return psprintf("\"%s\"", name);
	return quote_identifier(name);
}

/* Folds and quotes a name of the script's. */
const char *
name_sql(const char *name)
{
	char *folded = tsql_identifier(name);

	for (char *c = strpbrk(folded, "\r\n"); c != NULL; c = strpbrk(c, "\r\n"))
		*c = ' ';
	return quoted_name(folded);
}

Typed
typed(DataType type, const char *sql)
{
	return (Typed){sql, type};
}

Typed
compound(DataType type, const char *sql)
{
	return (Typed){sql, type, .compound = true};
}

const char *
operand(Typed value)
{
	return value.compound ? psprintf("(%s)", value.sql) : value.sql;
}

Typed *
boxed(Typed value)
{
	return memcpy(make(Typed), &value, sizeof(Typed));
}

static List *
add_remark(List *remarks, int line, const char *text)
{
	Remark *added = make(Remark);

	*added = (Remark){line, text};
	return lappend(remarks, added);
}

List *
copy_remarks(List *remarks)
{
	List	 *copy = NIL;
	ListCell *cell;

	foreach(cell, remarks)
		copy = add_remark(copy, ((Remark *) lfirst(cell))->line,
						  pstrdup(((Remark *) lfirst(cell))->text));
	return copy;
}

/*
 * Reports an open spot, which is a place that the user must convert by hand.  The
 * result is a NULL, which fits anywhere, so that one open spot does not cause more.
 */
Typed
manual(Resolver *r, const char *advice)
{
	const Remark *last =
		list_length(r->manual) > r->earlier_spots ? llast(r->manual) : NULL;

	if (last == NULL || last->line != r->line || strcmp(last->text, advice) != 0)
		r->manual = add_remark(r->manual, r->line, advice);
	return typed(type_of(TYPE_NULL), "NULL");
}

/* Notes a difference that the user should know of, once for each routine. */
void
remark(Resolver *r, const char *note)
{
	ListCell *cell;

	foreach(cell, r->notes)
	{
		if (strcmp(((Remark *) lfirst(cell))->text, note) == 0)
			return;
	}
	if (list_length(r->notes) < MOST_REMARKS)
		r->notes = add_remark(r->notes, r->line, note);
}
