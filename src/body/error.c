/*
 * error.c
 *	  The body of an Error message.
 *
 * The document is the one SQL Server sends, so that ported programs can read
 * it with the XPath they already have.  We write it in UTF-8, and read it in
 * any form that XML allows, ignoring elements other than the two we need.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "base/compat.h"
#include "body/encoding.h"
#include "body/error.h"
#include "body/sax.h"

#define ERROR_NAMESPACE "http://schemas.microsoft.com/SQL/ServiceBroker/Error"
#define is_error_element(tag, name) body_sax_tag_is(tag, ERROR_NAMESPACE, name)

typedef struct ErrorReader
{
	bool	   seen_root;
	StringInfo code;		/* NULL until its element is seen */
	StringInfo description; /* likewise */
	StringInfo current;		/* the one whose element is open, or NULL */
} ErrorReader;

static void
append_escaped(StringInfo buf, const char *description)
{
	const char *utf8 = description;

	/* In SQL_ASCII, bytes that are not UTF-8 are replaced like forbidden characters. */
	if (GetDatabaseEncoding() != PG_SQL_ASCII)
		utf8 = pg_server_to_any(description, strlen(description), PG_UTF8);

	body_append_escaped(buf, utf8);
}

/* Make an Error body.  Characters that XML forbids become '?'. */
bytea *
body_make_error(int32 code, const char *description)
{
	StringInfoData buf;

	initStringInfo(&buf);
	appendStringInfoSpaces(&buf, VARHDRSZ);
	appendStringInfo(&buf,
					 "<?xml version=\"1.0\"?><Error xmlns=\"%s\"><Code>%d</Code><Description>",
					 ERROR_NAMESPACE, code);
	append_escaped(&buf, description);
	appendStringInfoString(&buf, "</Description></Error>");

	SET_VARSIZE(buf.data, buf.len);
	return (bytea *) buf.data;
}

static void
error_start(SaxParser *parser, const SaxTag *tag, void *arg)
{
	ErrorReader *reader = arg;

	if (tag->depth == 1)
	{
		if (reader->seen_root || !is_error_element(tag, "Error"))
			body_sax_refuse(parser,
							"expected a single \"Error\" element of namespace \"%s\"",
							ERROR_NAMESPACE);
		reader->seen_root = true;
	}
	else if (tag->depth == 2 && reader->code == NULL && is_error_element(tag, "Code"))
		reader->current = reader->code = makeStringInfo();
	else if (tag->depth == 2 && reader->description == NULL &&
			 is_error_element(tag, "Description"))
		reader->current = reader->description = makeStringInfo();
}

static void
error_end(SaxParser *parser, const SaxTag *tag, void *arg)
{
	ErrorReader *reader = arg;

	if (tag->depth == 2)
		reader->current = NULL;
}

static void
error_text(SaxParser *parser, const char *text, int len, int depth, void *arg)
{
	ErrorReader *reader = arg;

	if (reader->current != NULL)
		body_append_utf8(reader->current, text, len, true);
	else if (depth == 0 && strspn(text, XML_WHITESPACE) < len)
		body_sax_refuse(parser, "text is not allowed outside an element");
}

static bool
parse_code(const char *str, int32 *code)
{
	char *end;
	long  value;

	errno = 0;
	value = strtol(str, &end, 10);
	*code = (int32) value;
	return errno == 0 && value == *code && end != str &&
		   end[strspn(end, XML_WHITESPACE)] == '\0';
}

/*
 * Read a detoasted Error body.  Characters of the description that the server
 * encoding lacks become '?'.
 */
void
body_parse_error(bytea *body, int32 *code, text **description)
{
	static const SaxConsumer consumer = {error_start, error_end, error_text};
	ErrorReader				 reader = {0};
	char					*reason;
	const char				*detail = NULL;

	reason =
		body_sax_parse(body_by_declaration(VARDATA_ANY(body), VARSIZE_ANY_EXHDR(body)),
					   &consumer, &reader);
	if (reason != NULL)
		detail = psprintf("At %s.", reason);
	else if (reader.code == NULL || reader.description == NULL)
		detail = "It lacks a \"Code\" or a \"Description\" element.";
	else if (!parse_code(reader.code->data, code))
		detail = "Its code is not a 32-bit integer.";

	if (detail != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("message body is not an Error document"),
				 errdetail_internal("%s", detail),
				 errhint("Pass the body of a message of type \"%s\".", ERROR_NAMESPACE)));

	*description =
		cstring_to_text_with_len(reader.description->data, reader.description->len);
}
