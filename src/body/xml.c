/*
 * xml.c
 *	  Validation of XML message bodies.
 *
 * Neither check builds a tree.  To validate, we ask libxml2 for the SAX
 * callbacks of its schema validator and call them ourselves, treating each
 * top-level element as a document of its own.  The validator gets each run of
 * text in one piece, since it takes quadratic time to join pieces itself.  It
 * is always given a schema, and so ignores xsi:schemaLocation.
 */
#include "postgres.h"

#include "body/sax.h"
#include "body/xml.h"
#include "body/xsd.h"

typedef struct Validator
{
	xmlSchemaValidCtxtPtr context;

	/* These are set while a top-level element is open. */
	xmlSchemaSAXPlugPtr plug;
	xmlSAXHandlerPtr	sax;
	void			   *sax_arg;
} Validator;

/* Is the body a well-formed XML fragment? */
char *
body_check_xml(const char *data, size_t len)
{
	return body_sax_parse(data, len, NULL, NULL);
}

static void
validate_start(SaxParser *parser, const SaxTag *tag, void *arg)
{
	Validator *validator = arg;

	if (tag->depth == 1)
	{
		validator->sax = NULL;
		validator->plug =
			xmlSchemaSAXPlug(validator->context, &validator->sax, &validator->sax_arg);
		if (validator->plug == NULL)
			body_xml_out_of_memory();
	}
	validator->sax->startElementNs(validator->sax_arg, tag->name, tag->prefix, tag->uri,
								   tag->nnamespaces, tag->namespaces, tag->nattributes, 0,
								   tag->attributes);
}

static void
validate_end(SaxParser *parser, const SaxTag *tag, void *arg)
{
	Validator *validator = arg;

	validator->sax->endElementNs(validator->sax_arg, tag->name, tag->prefix, tag->uri);
	if (tag->depth == 1)
	{
		if (xmlSchemaIsValid(validator->context) != 1)
			body_sax_refuse(parser, "element \"%s\" is not valid", tag->name);
		xmlSchemaSAXUnplug(validator->plug);
		validator->plug = NULL;
	}
}

static void
validate_text(SaxParser *parser, const char *text, int len, int depth, void *arg)
{
	Validator *validator = arg;

	if (depth > 0)
		validator->sax->characters(validator->sax_arg, (const xmlChar *) text, len);
	else if (strspn(text, XML_WHITESPACE) < len)
		body_sax_refuse(parser, "text is not allowed outside an element");
}

static void
free_validator(Validator *validator)
{
	if (validator->plug != NULL)
	{
		xmlSchemaSAXUnplug(validator->plug);

		/*
		 * Stopped within an element, libxml2 2.9 moves its identity constraint
		 * state to a cache that only the end of another run frees.
		 */
		validator->sax = NULL;
		xmlSchemaSAXUnplug(
			xmlSchemaSAXPlug(validator->context, &validator->sax, &validator->sax_arg));
	}
	xmlSchemaFreeValidCtxt(validator->context);
	pfree(validator);
}

/* Is the body a well-formed sequence of elements that the schemas accept? */
char *
body_check_valid_xml(XmlSchemas *schemas, const char *data, size_t len)
{
	static const SaxConsumer consumer = {validate_start, validate_end, validate_text};
	Validator				*validator = palloc0(sizeof(Validator));
	char *volatile reason = NULL;

	validator->context = xmlSchemaNewValidCtxt(schemas->schema);
	if (validator->context == NULL)
		body_xml_out_of_memory();

	/* Having no error handler of its own, the validator reports to the parser's. */
	PG_TRY();
	{
		reason = body_sax_parse(data, len, &consumer, validator);
	}
	PG_FINALLY();
	{
		free_validator(validator);
	}
	PG_END_TRY();

	return reason;
}
