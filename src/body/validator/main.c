/*
 * main.c
 *	  The program that compiles XML schemas and checks bodies against them.
 *
 * Usage: broker_validator PROTOCOL PARENT_PID FILE_LIMIT
 *
 * It reads requests from standard input until that ends, and replies on
 * standard output; ../validator.c says why it is a program of its own.  The
 * requests come from our own library, which has already parsed all the XML.
 *
 * To validate, we ask libxml2 for the SAX callbacks of its schema validator
 * and call them ourselves, treating each top-level element as a document of
 * its own.  It is always given a schema, and so ignores xsi:schemaLocation.
 */
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include <libxml/parserInternals.h>
#include <libxml/xmlschemas.h>
#include <libxml/xmlschemastypes.h>

#include "body/libxml.h"
#include "body/validator/protocol.h"

/* One task may allocate this much, and more for each byte that it is sent. */
#define TASK_MEMORY ((int64_t) 1 << 30)
#define MEMORY_PER_BYTE 16

/* Precedes each allocation, and keeps it aligned. */
typedef union Header
{
	size_t		size;
	long double alignment;
} Header;

typedef struct Schema
{
	struct Schema *next;
	uint64_t	   id;
	xmlSchemaPtr   compiled;
} Schema;

static pid_t   parent;
static Schema *schemas;

/* A task is a series of requests, of which only the last gets a reply. */
static ValidatorRequest request;
static ValidatorReply	reply;
static int64_t			allowance; /* bytes that it may still allocate */

/* While a collection is compiled */
static char **documents;
static int	  ndocuments;

/* While a body is checked */
static xmlSchemaValidCtxtPtr context;
static xmlDictPtr			 names;
static int					 depth;

/* While one of its top-level elements is open */
static xmlSchemaSAXPlugPtr plug;
static xmlSAXHandlerPtr	   sax;
static void				  *sax_arg;

/*
 * The status is always 0.  Where the postmaster is process 1 it inherits
 * orphans, and would take another status for a crash of the server.
 */
static _Noreturn void
quit(void)
{
	_exit(0);
}

static void
begin_task(void)
{
	reply = (ValidatorReply){VALIDATOR_GOOD, .document = -1};
	allowance = TASK_MEMORY;
}

static void
send_reply(void)
{
	if (fwrite(&reply, sizeof(reply), 1, stdout) != 1 || fflush(stdout) != 0)
		quit();
	begin_task();
}

/*
 * Reply and exit.  libxml2 does not always survive a failed allocation, so we do this
 * instead of returning NULL to it.
 */
static _Noreturn void
give_up(ValidatorVerdict verdict)
{
	reply = (ValidatorReply){verdict, .document = -1, .line = (int32_t) request.line};
	send_reply();
	quit();
}

static void *
reallocate(void *pointer, size_t size)
{
	Header *header = pointer != NULL ? (Header *) pointer - 1 : NULL;

	allowance += header != NULL ? (int64_t) header->size : 0;
	if (size > (uint64_t) allowance)
		give_up(VALIDATOR_TOO_LARGE);
	allowance -= (int64_t) size;

	header = realloc(header, sizeof(Header) + size);
	if (header == NULL)
		give_up(VALIDATOR_OUT_OF_MEMORY);
	header->size = size;
	return header + 1;
}

static void *
allocate(size_t size)
{
	return reallocate(NULL, size);
}

static void
release(void *pointer)
{
	if (pointer == NULL)
		return;
	allowance += (int64_t) ((Header *) pointer - 1)->size;
	free((Header *) pointer - 1);
}

static char *
duplicate(const char *string)
{
	size_t size = strlen(string) + 1;

	return memcpy(allocate(size), string, size);
}

/* The index of the document at a location, or -1 */
static int
locate_document(const char *location)
{
	long index;

	if (location == NULL ||
		strncmp(location, LOCATION_PREFIX, strlen(LOCATION_PREFIX)) != 0)
		return -1;
	index = strtol(location + strlen(LOCATION_PREFIX), NULL, 10);
	return (index >= 0 && index < ndocuments) ? (int) index : -1;
}

/* Replaces libxml2's loader, so that it can read our documents but no file or URL. */
static xmlParserInputPtr
load_document(const char *location, const char *public_id, xmlParserCtxtPtr parser)
{
	int				  index = locate_document(location);
	xmlParserInputPtr input;

	if (index < 0)
		return NULL;
	input = xmlNewStringInputStream(parser, BAD_CAST documents[index]);
	if (input != NULL)
		input->filename = duplicate(location);
	return input;
}

/* Only a task's first problem is kept. */
static void
refuse(int document, int line, const char *message)
{
	if (reply.verdict != VALIDATOR_GOOD)
		return;
	reply = (ValidatorReply){VALIDATOR_BAD, document, line};
	snprintf(reply.message, sizeof(reply.message), "%s", message);
}

static void
on_error(void *arg, LibxmlError error)
{
	if (libxml_error_matters(error) && error->message != NULL)
		refuse(locate_document(error->file),
			   context != NULL ? (int) request.line : error->line, error->message);
}

static void
add_document(const char *xml)
{
	documents = reallocate(documents, (ndocuments + 1) * sizeof(char *));
	documents[ndocuments++] = duplicate(xml);
}

static void
compile(bool keep)
{
	const char			  *root = documents[ndocuments - 1];
	xmlSchemaParserCtxtPtr parser;
	xmlSchemaPtr		   compiled;

	/*
	 * A collection that has been accepted must keep working, so it gets no memory limit.
	 */
	if (keep)
		allowance = INT64_MAX / 2;

	parser = xmlSchemaNewMemParserCtxt(root, (int) strlen(root));
	compiled = xmlSchemaParse(parser);
	xmlSchemaFreeParserCtxt(parser);
	if (compiled == NULL)
		refuse(-1, 0, "The schema could not be compiled");

	if (keep && reply.verdict == VALIDATOR_GOOD)
	{
		Schema *schema = allocate(sizeof(Schema));

		*schema = (Schema){schemas, request.schema, compiled};
		schemas = schema;
	}
	else
		xmlSchemaFree(compiled);
	while (ndocuments > 0)
		release(documents[--ndocuments]);
	send_reply();
}

/* Return the list pointer that leads to the schema which the request names. */
static Schema **
find_schema(void)
{
	Schema **link = &schemas;

	while ((*link)->id != request.schema)
		link = &(*link)->next;
	return link;
}

static void
forget_schema(void)
{
	Schema **link = find_schema();
	Schema	*schema = *link;

	*link = schema->next;
	xmlSchemaFree(schema->compiled);
	release(schema);
	begin_task();
}

/* Names must outlive their request, since libxml2 keeps those of open elements. */
static const xmlChar *
take_name(const char **data, bool optional)
{
	const char *name = *data;

	*data += strlen(name) + 1;
	return optional && *name == '\0' ? NULL : xmlDictLookup(names, BAD_CAST name, -1);
}

static void
start_tag(const char *data)
{
	const xmlChar  *name = take_name(&data, false);
	const xmlChar  *prefix = take_name(&data, true);
	const xmlChar  *uri = take_name(&data, true);
	const xmlChar **attributes =
		allocate(sizeof(xmlChar *) * SAX_ATTR_FIELDS * request.nattributes);
	const xmlChar **namespaces = allocate(sizeof(xmlChar *) * 2 * request.nnamespaces);

	for (int i = 0; i < 2 * request.nnamespaces; i++)
		namespaces[i] = take_name(&data, i % 2 == 0);
	for (size_t i = 0; i < request.nattributes; i++)
	{
		const xmlChar **attribute = attributes + i * SAX_ATTR_FIELDS;

		attribute[SAX_ATTR_NAME] = take_name(&data, false);
		attribute[SAX_ATTR_PREFIX] = take_name(&data, true);
		attribute[SAX_ATTR_URI] = take_name(&data, true);
		attribute[SAX_ATTR_VALUE] = BAD_CAST data;
		data += strlen(data);
		attribute[SAX_ATTR_VALUE_END] = BAD_CAST data++;
	}

	if (depth++ == 0)
	{
		sax = NULL;
		plug = xmlSchemaSAXPlug(context, &sax, &sax_arg);
	}
	sax->startElementNs(sax_arg, name, prefix, uri, request.nnamespaces, namespaces,
						request.nattributes, 0, attributes);
	release(namespaces);
	release(attributes);
}

static void
end_tag(const char *data)
{
	const xmlChar *name = take_name(&data, false);
	const xmlChar *prefix = take_name(&data, true);

	sax->endElementNs(sax_arg, name, prefix, take_name(&data, true));
	if (--depth > 0)
		return;
	if (xmlSchemaIsValid(context) != 1)
		refuse(-1, (int) request.line, "the element is not valid");
	xmlSchemaSAXUnplug(plug);
}

static void
end_body(void)
{
	if (depth > 0)
	{
		xmlSchemaSAXUnplug(plug);

		/*
		 * Stopped within an element, libxml2 2.9 moves its identity constraint
		 * state to a cache that only the end of another run frees.
		 */
		sax = NULL;
		xmlSchemaSAXUnplug(xmlSchemaSAXPlug(context, &sax, &sax_arg));
	}
	xmlSchemaFreeValidCtxt(context);
	xmlDictFree(names);
	context = NULL;
	depth = 0;
	send_reply();
}

static void
serve(const char *data)
{
	/* The rest of a body that has been refused is passed over. */
	if (reply.verdict != VALIDATOR_GOOD && request.kind != REQUEST_END_BODY)
		return;

	switch (request.kind)
	{
		case REQUEST_DOCUMENT:
			add_document(data);
			break;
		case REQUEST_TRY:
		case REQUEST_COMPILE:
			compile(request.kind == REQUEST_COMPILE);
			break;
		case REQUEST_FORGET:
			forget_schema();
			break;
		case REQUEST_BEGIN_BODY:
			context = xmlSchemaNewValidCtxt((*find_schema())->compiled);
			names = xmlDictCreate();
			break;
		case REQUEST_START_TAG:
			start_tag(data);
			break;
		case REQUEST_END_TAG:
			end_tag(data);
			break;
		case REQUEST_TEXT:
			sax->characters(sax_arg, BAD_CAST data, request.len);
			break;
		case REQUEST_END_BODY:
			end_body();
			break;
	}
}

/*
 * XML Schema ignores white space around a number or a date, but libxml2 2.9 removes it only
 * for a type that has a pattern or an enumeration.  So we mark the built-in types as such
 * types are marked.  Those that a schema derives from them inherit the marks.
 * Version 2.15 needs no such help.
 */
static void
ignore_surrounding_space(void)
{
#if LIBXML_VERSION < 21500
	for (xmlSchemaValType type = XML_SCHEMAS_TIME; type <= XML_SCHEMAS_UBYTE; type++)
	{
		if (type <= XML_SCHEMAS_DURATION || type >= XML_SCHEMAS_INTEGER)
			xmlSchemaGetBuiltInType(type)->flags |=
				(XML_SCHEMAS_TYPE_HAS_FACETS) | (XML_SCHEMAS_TYPE_NORMVALUENEEDED);
	}
#endif
}

static void
quit_if_orphaned(int signal_number)
{
	if (getppid() != parent)
		quit();
}

/*
 * Arrange to exit if the parent crashes, since it cannot kill us then.  While idle, we
 * see our input end.  While busy, we check for the parent ten times in each second of
 * processor time.
 */
static void
watch_parent(void)
{
	struct sigaction action = {.sa_handler = quit_if_orphaned, .sa_flags = SA_RESTART};
	struct itimerval timer = {{.tv_usec = 100000}, {.tv_usec = 100000}};

	sigaction(SIGVTALRM, &action, NULL);
	setitimer(ITIMER_VIRTUAL, &timer, NULL);
}

int
main(int argc, char **argv)
{
	if (argc != 4 || strcmp(argv[1], VALIDATOR_PROTOCOL) != 0)
	{
		fprintf(stderr,
				"%s: only the same version of the broker extension can run this\n",
				VALIDATOR_PROGRAM);
		return 1;
	}
	parent = (pid_t) strtol(argv[2], NULL, 10);
	watch_parent();

	/* Before PostgreSQL 16 we inherit the server's files and its client's socket. */
	for (int fd = (int) strtol(argv[3], NULL, 10); fd > STDERR_FILENO; fd--)
		close(fd);

	begin_task();
	xmlMemSetup(release, allocate, reallocate, duplicate);
	xmlInitParser();
	xmlSetExternalEntityLoader(load_document);
	xmlSetStructuredErrorFunc(NULL, on_error);
	ignore_surrounding_space();

	while (fread(&request, sizeof(request), 1, stdin) == 1)
	{
		size_t len = request.len;
		char  *data;

		allowance += (int64_t) (sizeof(request) + len) * MEMORY_PER_BYTE;
		data = allocate(len + 1);
		if (fread(data, 1, len, stdin) != len)
			break;
		data[len] = '\0';
		serve(data);
		release(data);
	}
	quit();
}
