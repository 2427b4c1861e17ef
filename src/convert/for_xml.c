/*
 * for_xml.c
 *	  Resolves FOR XML PATH, RAW and AUTO.
 *
 * Each column is given the path that it would have under PATH.  Neighbours whose
 * paths start alike share an element, and a NULL adds nothing.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "convert/resolve.h"

#define XSI "'http://www.w3.org/2001/XMLSchema-instance' AS \"xmlns:xsi\""

typedef struct Piece
{
	const char *path;  /* the part of the column's path that has no element yet */
	const char *value; /* text or XML */
	bool		is_xml;
} Piece;

/* Names in XML keep their case. */
static const char *
xml_name(Resolver *r, const char *name)
{
	if (name[0] == '\0' || strlen(name) >= NAMEDATALEN ||
		strpbrk(name, "\"()\r\n") != NULL)
		return manual(r,
					  psprintf("The XML name \"%s\" is not converted.  Build it with xmlelement().",
							   name))
			.sql;
	return psprintf("\"%s\"", name);
}

static const char *
lexical_form(Resolver *r, Typed value)
{
	TypeKind kind = value.type.kind;

	if (kind == TYPE_XML)
		return value.sql;
	if (kind == TYPE_BINARY)
		return psprintf("replace(encode(%s, 'base64'), E'\\n', '')", value.sql);
	if (kind == TYPE_UNKNOWN || kind == TYPE_FLOAT || kind == TYPE_REAL ||
		kind == TYPE_OFFSET)
		return psprintf("broker.to_string(%s, for_xml => true)", value.sql);
	if (kind == TYPE_MONEY || kind == TYPE_DECIMAL || is_temporal(value.type))
		return cast_value(r, value, string_type(LENGTH_MAX),
						  is_number(value.type) ? 2 : 126)
			.sql;
	return is_integer(value.type) ? value.sql : as_string(r, value).sql;
}

static const char *content_sql(Resolver *r, List *pieces, bool nils, List **attributes);

static const char *
element_sql(Resolver *r, const char *name, List *attributes, const char *content)
{
	return psprintf("xmlelement(NAME %s%s%s%s)", xml_name(r, name),
					attributes ?
						psprintf(", xmlattributes(%s)", joined(attributes, ", ")) :
						"",
					content[0] ? ",\n    " : "", content);
}

static const char *
nested_sql(Resolver *r, const char *name, List *pieces, bool nils)
{
	const Piece *first = linitial(pieces);
	List		*attributes = NIL;
	List		*tests = NIL;
	const char	*content;
	ListCell	*cell;

	if (list_length(pieces) == 1 && first->path[0] == '\0')
	{
		content = psprintf("xmlforest(%s AS %s)", first->value, xml_name(r, name));
		return nils ? psprintf("coalesce(%s, %s)", content,
							   element_sql(r, name, list_make1("'true' AS \"xsi:nil\""),
										   "")) :
					  content;
	}
	foreach(cell, pieces)
		tests = add_text(tests, ((Piece *) lfirst(cell))->value);
	content = content_sql(r, pieces, nils, &attributes);
	content = element_sql(r, name, attributes, content);
	return nils ? content :
				  psprintf("(CASE WHEN NOT ROW(%s) IS NULL THEN %s END)",
						   joined(tests, ", "), content);
}

/* Returns the arguments of xmlelement() for the content, and lists the attributes. */
static const char *
content_sql(Resolver *r, List *pieces, bool nils, List **attributes)
{
	List *content = NIL;

	check_stack_depth();
	tsql_check_memory(r->project->script, 0, r->line);
	for (int i = 0; i < list_length(pieces);)
	{
		const Piece *piece = list_nth(pieces, i);
		size_t		 len = strcspn(piece->path, "/");
		List		*inner = NIL;

		if (piece->path[0] == '@')
			*attributes = add_text(*attributes, psprintf("%s AS %s", piece->value,
														 xml_name(r, piece->path + 1)));
		else if (piece->path[0] == '\0' || strcmp(piece->path, "*") == 0 ||
				 strcmp(piece->path, "text()") == 0 || strcmp(piece->path, "node()") == 0)
			content =
				add_text(content,
						 piece->is_xml ?
							 piece->value :
							 psprintf("replace(replace(replace(replace(%s::text, '&', '&amp;'), '<', '&lt;'), '>', '&gt;'), chr(13), '&#x0D;')::xml",
									  psprintf("(%s)", piece->value)));
		else
		{
			for (; i < list_length(pieces); i++)
			{
				Piece other = *(Piece *) list_nth(pieces, i);

				if (strcspn(other.path, "/") != len ||
					strncmp(other.path, piece->path, len) != 0)
					break;
				other.path += other.path[len] == '/' ? len + 1 : len;
				inner = lappend(inner, memcpy(make(Piece), &other, sizeof(Piece)));
			}
			content =
				add_text(content, nested_sql(r, pnstrdup(piece->path, len), inner, nils));
			continue;
		}
		i++;
	}
	return joined(content, ",\n    ");
}

/* Under AUTO, the rows are named after their one table. */
static const char *
row_name(Resolver *r, const Select *query)
{
	const Source *source = query->from ? linitial(query->from) : NULL;

	if (query->xml.mode != FOR_XML_AUTO)
		return query->xml.row ? query->xml.row : "row";
	if (list_length(query->from) != 1 || source->kind == SOURCE_JOIN ||
		query->others != NIL)
		return manual(r,
					  "FOR XML AUTO is converted for one table only.  Nest FOR XML PATH queries.")
			.sql;
	if (source->alias != NULL)
		return source->alias;
	return source->kind == SOURCE_TABLE ?
			   source->table->dotted :
			   manual(r, "Give the table an alias, for FOR XML AUTO to use.").sql;
}

static List *
namespace_attributes(Resolver *r, const Select *query)
{
	List *namespaces = query->with.namespaces ? query->with.namespaces :
					   r->scope				  ? r->scope->namespaces :
												NIL;
	List *attributes = query->xml.nils ? list_make1(XSI) : NIL;

	for (int i = list_length(namespaces) - 2; i >= 0; i -= 2)
	{
		const char *prefix = list_nth(namespaces, i);

		attributes =
			add_text(attributes,
					 psprintf("%s AS %s", literal_sql(list_nth(namespaces, i + 1)),
							  xml_name(r, prefix[0] ? psprintf("xmlns:%s", prefix) :
													  "xmlns")));
	}
	return attributes;
}

/* Without rows the result is NULL, even with a root. */
Typed
resolve_for_xml(Resolver *r, const Select *query)
{
	const ForXml *xml = &query->xml;
	ResolvedQuery rows = resolve_query(r, query, false);
	bool direct = query->from == NIL && query->where == NULL && query->others == NIL &&
				  query->top == NULL && rows.head[0] == 'S';
	const char *name = row_name(r, query);
	List	   *declarations = namespace_attributes(r, query);
	List	   *attributes = xml->root ? NIL : declarations;
	List	   *pieces = NIL;
	List	   *columns = NIL;
	const char *sql;

	for (int i = 0; i < list_length(rows.fields); i++)
	{
		const Field *field = list_nth(rows.fields, i);
		Typed		 value = *(Typed *) list_nth(rows.values, i);
		Piece		*piece = make(Piece);

		columns = add_text(columns, psprintf("_%d", i + 1));
		if (!direct)
			value = typed(value.type, llast(columns));
		*piece = (Piece){field->written ? field->written : "", lexical_form(r, value),
						 value.type.kind == TYPE_XML};
		if (field->written == NULL && field->name != NULL)
			return manual(
				r,
				"FOR XML needs the spelling of the columns that * stands for.  List them, or pass the table's file too.");
		if (xml->mode != FOR_XML_PATH && !xml->elements && !piece->is_xml)
			piece->path = psprintf("@%s", piece->path);
		if (xml->mode != FOR_XML_PATH && i > 0 && piece->path[0] != '\0' &&
			strcmp(piece->path, ((Piece *) llast(pieces))->path) == 0)
			return manual(
				r,
				"Neighbours of the same name are converted only under FOR XML PATH.  Use that, with a NULL between them.");
		pieces = lappend(pieces, piece);
	}
	if (!rows.all_known)
		return manual(
			r,
			"FOR XML needs the columns that * stands for.  List them, or pass the table's file too.");
	sql = content_sql(r, pieces, xml->nils, &attributes);
	if (name[0] != '\0')
		sql = element_sql(r, name, attributes, sql);
	else if (attributes != NIL)
		return manual(r,
					  "Attributes and namespaces need an element for each row.  Name one.");
	else
		sql = psprintf("xmlconcat(%s)", sql);
	if (!direct)
		sql = psprintf("xmlagg(%s)", sql);
	if (xml->root != NULL)
		sql = element_sql(r, xml->root, declarations, sql);
	if (!direct)
		sql = psprintf("(SELECT %s\n FROM (%s) AS _rows (%s)%s)", sql, rows.sql,
					   joined(columns, ", "), xml->root ? "\n HAVING count(*) > 0" : "");
	r->fallible = true;
	if (xml->typed)
		return typed(type_of(TYPE_XML), sql);
	return (Typed){psprintf("%s::text", sql), string_type(LENGTH_MAX), .as_xml = sql};
}
