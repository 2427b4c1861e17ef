/*
 * libxml.h
 *	  What both the library and the validator need to know of libxml2.
 */
#ifndef BROKER_BODY_LIBXML_H
#define BROKER_BODY_LIBXML_H

#include <libxml/parser.h>

/* libxml2 2.12 made the argument of error handlers const. */
#if LIBXML_VERSION >= 21200
typedef const xmlError *LibxmlError;
#else
typedef xmlError *LibxmlError;
#endif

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

/* A namespace name need not be a URI, though libxml2 calls that an error. */
#define libxml_error_matters(error) \
	((error)->level >= XML_ERR_ERROR && (error)->code != XML_WAR_NS_URI)

#endif /* BROKER_BODY_LIBXML_H */
