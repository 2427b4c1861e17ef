/*
 * sax.h
 *	  Streaming an XML body through libxml2.  Private to this directory.
 */
#ifndef BROKER_BODY_SAX_H
#define BROKER_BODY_SAX_H

#include <libxml/parser.h>

/* libxml2 2.12 made the argument of error handlers const. */
#if LIBXML_VERSION >= 21200
typedef const xmlError *LibxmlError;
#else
typedef xmlError *LibxmlError;
#endif

#define XML_WHITESPACE " \t\r\n"

/* The first thing found wrong.  Recording it allocates nothing. */
typedef struct XmlProblem
{
	bool found;
	bool out_of_memory;
	int	 line;
	char message[400]; /* UTF-8, perhaps cut within a character */
} XmlProblem;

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

/* An attribute's value is not terminated, and has "&#38;" for each "&". */
enum
{
	SAX_ATTR_NAME,
	SAX_ATTR_PREFIX,
	SAX_ATTR_URI,
	SAX_ATTR_VALUE,
	SAX_ATTR_VALUE_END,
	SAX_ATTR_FIELDS
};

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

extern char *body_sax_parse(const char *data, size_t len, const SaxConsumer *consumer,
							void *arg);
extern void	 body_sax_refuse(SaxParser *parser, const char *fmt, ...)
	pg_attribute_printf(2, 3);
extern int body_sax_line(SaxParser *parser);

extern bool	 body_problem_from_libxml(XmlProblem *problem, LibxmlError error, int line);
extern char *body_problem_message(const XmlProblem *problem);
extern void	 body_xml_out_of_memory(void);

#endif /* BROKER_BODY_SAX_H */
