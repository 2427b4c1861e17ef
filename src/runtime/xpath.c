/*
 * xpath.c
 *	  Evaluates paths on XML as SQL Server's type holds it.
 *
 * That may have several roots, and text beside them.  So it is parsed inside one
 * more element, whose children are then moved up to the document.  A DOCTYPE
 * cannot stand there, and so no entity is ever declared or fetched.
 *
 * A routine usually reads many values from one message, so the last document is
 * kept if it is small.  All strings here are UTF-8.
 */
#include "postgres.h"

#include <libxml/xmlsave.h>
#include <libxml/xpath.h>
#include <libxml/xpathInternals.h>

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/xml.h"

#include "runtime/runtime.h"

#define LARGEST_KEPT (256 * 1024)
#define BLANKS " \t\r\n"

/* What libxml2 has allocated for one call */
typedef struct Work
{
	PgXmlErrorContext *errors;
	xmlXPathObjectPtr  result;
	xmlBufferPtr	   buffer;
	xmlChar			  *string;
	xmlNodePtr		   copy;
} Work;

static xmlXPathContextPtr
				 context; /* kept, since making one costs more than most searches */
static xmlDocPtr document;
static char		*document_text; /* NULL if the document is not to be used again */

static void
forget_document(void)
{
	xmlFreeDoc(document);
	document = NULL;
	if (document_text != NULL)
		pfree(document_text);
	document_text = NULL;
}

static void
remember_text(const char *text)
{
	if (strlen(text) <= LARGEST_KEPT)
		document_text = MemoryContextStrdup(TopMemoryContext, text);
}

static void
parse(Work *work, const char *text)
{
	char	  *wrapped;
	xmlNodePtr wrapper;

	forget_document();
	if (strncmp(text, "<?xml", 5) == 0 && strspn(text + 5, BLANKS) > 0 &&
		strstr(text, "?>") != NULL)
		text = strstr(text, "?>") + 2;
	wrapped = psprintf("<r>%s</r>", text);
	document = xmlReadMemory(wrapped, (int) strlen(wrapped), NULL, "UTF-8",
							 XML_PARSE_NONET | XML_PARSE_NOCDATA);
	pfree(wrapped);

	/* At a text of over 10 MB libxml2 may stop, and still return what it has read. */
	if (document == NULL || pg_xml_error_occurred(work->errors))
		xml_ereport(work->errors, ERROR, ERRCODE_INVALID_XML_CONTENT,
					"invalid XML content");
	wrapper = xmlDocGetRootElement(document);
	xmlUnlinkNode(wrapper);
	while (wrapper->children != NULL)
	{
		xmlNodePtr child = wrapper->children;

		xmlUnlinkNode(child);
		xmlAddChild((xmlNodePtr) document, child);
	}
	xmlFreeNode(wrapper);
}

static void
finish(Work *work, bool failed)
{
	xmlFreeNode(work->copy);
	xmlFree(work->string);
	xmlBufferFree(work->buffer);
	xmlXPathFreeObject(work->result);
	if (failed)
	{
		xmlXPathFreeContext(context);
		context = NULL;
	}
	if (document_text == NULL)
		forget_document();
	pg_xml_done(work->errors, failed);
}

/*
 * Returns a node as XML.  An inner element is copied first, since the copy declares
 * the namespaces that it uses.
 */
static char *
serialized(Work *work, xmlNodePtr node)
{
	xmlSaveCtxtPtr saver;

	CHECK_FOR_INTERRUPTS();
	if (work->buffer == NULL && (work->buffer = xmlBufferCreate()) == NULL)
		xml_ereport(work->errors, ERROR, ERRCODE_OUT_OF_MEMORY,
					"could not allocate an XML buffer");
	xmlBufferEmpty(work->buffer);
	xmlFreeNode(work->copy);
	work->copy = node->type == XML_ELEMENT_NODE && node->parent != (xmlNodePtr) document ?
					 xmlDocCopyNode(node, document, 1) :
					 NULL;
	if ((saver = xmlSaveToBuffer(work->buffer, "UTF-8",
								 XML_SAVE_NO_DECL | XML_SAVE_AS_XML)) == NULL)
		xml_ereport(work->errors, ERROR, ERRCODE_OUT_OF_MEMORY,
					"could not allocate an XML writer");
	if (node->type == XML_DOCUMENT_NODE || node->type == XML_ATTRIBUTE_NODE)
	{
		for (xmlNodePtr child = node->children; child != NULL; child = child->next)
			xmlSaveTree(saver, child);
	}
	else if (node->type != XML_NAMESPACE_DECL)
		xmlSaveTree(saver, work->copy ? work->copy : node);
	if (xmlSaveClose(saver) < 0)
		xml_ereport(work->errors, ERROR, ERRCODE_OUT_OF_MEMORY, "could not write XML");
	return pstrdup((const char *) xmlBufferContent(work->buffer));
}

static void
strip_blanks(xmlNodePtr node)
{
	for (xmlNodePtr child = node->children, next; child != NULL; child = next)
	{
		next = child->next;
		if (child->type == XML_ELEMENT_NODE)
			strip_blanks(child);
		else if (xmlIsBlankNode(child) && xmlNodeGetSpacePreserve(node) != 1)
		{
			xmlUnlinkNode(child);
			xmlFreeNode(child);
		}
	}
}

/* As CAST does in T-SQL, it drops the declaration and any text that is only blanks. */
char *
xml_normalized(const char *utf8)
{
	Work *work = palloc0(sizeof(Work));
	char *volatile text = NULL;

	work->errors = pg_xml_init(PG_XML_STRICTNESS_WELLFORMED);
	PG_TRY();
	{
		parse(work, utf8);
		strip_blanks((xmlNodePtr) document);
		text = serialized(work, (xmlNodePtr) document);
		remember_text(text);
	}
	PG_CATCH();
	{
		finish(work, true);
		PG_RE_THROW();
	}
	PG_END_TRY();
	finish(work, false);
	return text;
}

static void
search(Work *work, const char *path, List *bindings, bool from_node)
{
	if (context == NULL && (context = xmlXPathNewContext(document)) == NULL)
		ereport(ERROR, (errcode(ERRCODE_OUT_OF_MEMORY),
						errmsg("could not allocate an XPath context")));
	xmlXPathRegisteredNsCleanup(context);
	xmlXPathRegisteredVariablesCleanup(context);
	context->doc = document;
	context->node = from_node && document->children != NULL ? document->children :
															  (xmlNodePtr) document;
	for (int i = 0; i + 1 < list_length(bindings); i += 2)
	{
		const xmlChar *name = list_nth(bindings, i);
		const xmlChar *value = list_nth(bindings, i + 1);

		if (name != NULL && name[0] == '$')
			xmlXPathRegisterVariable(context, name + 1,
									 value ? xmlXPathNewString(value) :
											 xmlXPathNewNodeSet(NULL));
		else if (name != NULL)
			xmlXPathRegisterNs(context, name, value);
	}
	if ((work->result = xmlXPathEvalExpression((const xmlChar *) path, context)) == NULL)
		xml_ereport(work->errors, ERROR, ERRCODE_INVALID_PARAMETER_VALUE,
					"invalid XPath expression");
}

static List *
results_of(Work *work, XmlMethod method)
{
	xmlNodeSetPtr nodes = work->result->nodesetval;
	List		 *results = NIL;

	if (work->result->type == XPATH_NODESET && xmlXPathNodeSetIsEmpty(nodes))
		return NIL;
	if (method == XML_EXIST)
		return list_make1("");
	if (method == XML_VALUE || work->result->type != XPATH_NODESET)
	{
		work->string = xmlXPathCastToString(work->result);
		if (method != XML_VALUE)
		{
			xmlChar *plain = work->string;

			work->string = xmlEncodeSpecialChars(document, plain);
			xmlFree(plain);
		}
		return list_make1(pstrdup(work->string ? (const char *) work->string : ""));
	}
	for (int i = 0; i < nodes->nodeNr; i++)
		results = lappend(results, serialized(work, nodes->nodeTab[i]));
	return results;
}

/* Returns a string for each thing found: its value for XML_VALUE, and otherwise its XML. */
List *
xml_evaluate(XmlMethod method, const char *utf8, const char *path, List *bindings,
			 bool from_node)
{
	Work *work = palloc0(sizeof(Work));
	List *volatile results = NIL;

	work->errors = pg_xml_init(PG_XML_STRICTNESS_WELLFORMED);
	PG_TRY();
	{
		if (document_text == NULL || strcmp(document_text, utf8) != 0)
		{
			parse(work, utf8);
			remember_text(utf8);
		}
		search(work, path, bindings, from_node);
		results = results_of(work, method);
	}
	PG_CATCH();
	{
		finish(work, true);
		PG_RE_THROW();
	}
	PG_END_TRY();
	finish(work, false);
	return results;
}
