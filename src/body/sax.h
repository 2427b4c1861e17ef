/*
 * sax.h
 *	  Streaming an XML body through libxml2.  Private to this directory.
 */
#ifndef BROKER_BODY_SAX_H
#define BROKER_BODY_SAX_H

#include "body/charset.h"
#include "body/problem.h"

#define XML_WHITESPACE " \t\r\n"

/* A tag, with the arguments that libxml2 gives its SAX2 callbacks */
typedef struct SaxTag
{
	const xmlChar *name;
	const xmlChar *prefix;
	const xmlChar *uri;
	int			   depth; /* 1 at the top level */

	/* These are set for a start tag only. */
	int				nnamespaces;
	const xmlChar **namespaces; /* prefix and URI of each */
	int				nattributes;
	const xmlChar **attributes; /* SAX_ATTR_FIELDS for each */
} SaxTag;

typedef struct SaxParser SaxParser;

/*
 * A consumer of a body's content, which is always in UTF-8.  The callbacks
 * may raise errors.  "text" gets all the character data between two tags at
 * once, terminated, with the depth of the element around it.
 */
typedef struct SaxConsumer
{
	void (*start)(SaxParser *parser, const SaxTag *tag, void *arg);
	void (*end)(SaxParser *parser, const SaxTag *tag, void *arg);
	void (*text)(SaxParser *parser, const char *text, int len, int depth, void *arg);
} SaxConsumer;

extern char *body_sax_parse(Encoded body, const SaxConsumer *consumer, void *arg);
extern void	 body_sax_refuse(SaxParser *parser, const char *fmt, ...)
	pg_attribute_printf(2, 3);
extern int	body_sax_line(SaxParser *parser);
extern bool body_sax_tag_is(const SaxTag *tag, const char *uri, const char *name);

#endif /* BROKER_BODY_SAX_H */
