/*
 * xsd.h
 *	  A compiled schema collection, as this directory sees it.
 */
#ifndef BROKER_BODY_XSD_H
#define BROKER_BODY_XSD_H

#include <libxml/xmlschemas.h>

#include "body/xml.h"

struct XmlSchemas
{
	xmlSchemaPtr		  schema;
	MemoryContextCallback release; /* frees the above */
};

#endif /* BROKER_BODY_XSD_H */
