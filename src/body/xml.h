/*
 * xml.h
 *	  Validation of XML message bodies.
 *
 * The checks return NULL for a good body, and otherwise a palloc'd reason of
 * one line.  They raise an error only if interrupted or out of memory.
 */
#ifndef BROKER_BODY_XML_H
#define BROKER_BODY_XML_H

#include "nodes/pg_list.h"

/* A compiled schema collection */
typedef struct XmlSchemas XmlSchemas;

/* xml.c */
extern char *body_check_xml(const char *data, size_t len);
extern char *body_check_valid_xml(XmlSchemas *schemas, const char *data, size_t len);

/* xsd.c */
extern XmlSchemas *body_compile_schemas(List *sources, MemoryContext owner);

#endif /* BROKER_BODY_XML_H */
