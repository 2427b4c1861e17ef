/*
 * validate.c
 *	  Checks a body against its message type.
 */
#include "postgres.h"

#include "base/compat.h"
#include "body/xml.h"
#include "queue/send.h"

/* Returns NULL, or the reason why the body is not acceptable. */
char *
validate_body(const MessageType *type, bytea *body, BodyForm form)
{
	size_t			  length = body ? VARSIZE_ANY_EXHDR(body) : 0;
	SchemaCollection *collection;

	if (type->validation == VALIDATION_NONE || length == 0)
		return NULL;
	if (type->validation == VALIDATION_EMPTY)
		return pstrdup("the type allows no body");
	if (type->collection == 0)
		return body_check_xml(NULL, VARDATA_ANY(body), length, form);

	collection = definition_by_id(KIND_SCHEMA_COLLECTION, type->collection);
	if (collection == NULL)
		return pstrdup("its XML schema collection has been dropped");
	if (collection->compiled == NULL)
		collection->compiled =
			body_open_schemas(collection->sources, definitions_context());
	return body_check_xml(collection->compiled, VARDATA_ANY(body), length, form);
}
