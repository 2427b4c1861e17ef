/*
 * xsd.h
 *	  A schema collection in use, as this directory sees it.
 */
#ifndef BROKER_BODY_XSD_H
#define BROKER_BODY_XSD_H

#include "body/xml.h"

struct XmlSchemas
{
	List				 *sources;
	uint64				  id;		 /* by which a validator knows it */
	uint64				  validator; /* the one that has compiled it, or 0 */
	MemoryContextCallback release;	 /* tells that one to forget it */
};

extern void body_load_schemas(XmlSchemas *schemas);

#endif /* BROKER_BODY_XSD_H */
