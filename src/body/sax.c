/*
 * sax.c
 *	  Streaming an XML body through libxml2.
 *
 * libxml2 never sees a body itself.  It pulls a few kilobytes at a time from
 * read_body(), which hands over checked UTF-8 with the content wrapped in one
 * more element.  The wrapper turns any fragment into a document, and leaves
 * no place where a DOCTYPE would be legal, so no entity can be declared and
 * nothing can be loaded.  A body cannot escape the wrapper by closing it,
 * since our own end tag would then be left over.
 *
 * To stop the parser we end its input.  It may complain of that, but only the
 * first problem is kept, and it has at most one chunk left to work through.
 *
 * No error may be thrown across libxml2's frames.  Whatever can raise one
 * runs under run_guarded(), which catches it; body_sax_parse() throws it again
 * once the parser has returned and been freed.
 */
#include "postgres.h"

#include <libxml/SAX2.h>

#include "miscadmin.h"

#include "body/encoding.h"
#include "body/sax.h"

#define MAX_DEPTH 256

/*
 * Before version 2.12, libxml2 takes time quadratic in each of these.  They
 * apply with every version, so that all servers accept the same bodies.
 */
#define MAX_ATTRIBUTES 1000 /* in a tag, counting xmlns */
#define MAX_NAMESPACES 1000 /* declarations in scope */
#define MAX_NAMES 100000	/* distinct names in a body */

#define WRAPPER "broker.body"
#define WRAPPER_START "<" WRAPPER ">"
#define WRAPPER_END "</" WRAPPER ">"

/* A chunk stops growing at CHUNK_SIZE, which a character and the wrapper can overrun. */
#define CHUNK_SIZE 3900
#define CHUNK_SLACK (UTF8_MAX_CHAR_LEN + sizeof(WRAPPER_START WRAPPER_END))

/* What the last character read is part of */
typedef enum Markup
{
	IN_TEXT,
	IN_DECLARATION,
	AFTER_OPEN, /* "<" */
	AFTER_BANG, /* "<!" */
	IN_TAG,
	IN_VALUE,
	IN_COMMENT,
	IN_CDATA,
	IN_INSTRUCTION
} Markup;

struct SaxParser
{
	xmlParserCtxtPtr   context;
	const SaxConsumer *consumer; /* or NULL */
	void			  *consumer_arg;
	XmlProblem		   problem;
	bool			   caught_error; /* an error waits to be thrown again */

	/* The reading side, which runs ahead of libxml2 */
	BodyDecoder decoder;
	int			line;
	bool		after_cr;
	Markup		markup;
	int			run;		 /* characters seen of the markup's terminator */
	pg_wchar	quote;		 /* that opened the attribute value */
	int			nattributes; /* so far in this tag */
	bool		finished;	 /* the last chunk has been made */
	int			chunk_len;
	int			chunk_sent;

	/* The receiving side */
	int			   depth; /* 0 in the wrapper, -1 outside it */
	StringInfoData text;  /* since the last tag, if there is a consumer */

	/* The fields from here on are not zeroed. */
	int	 namespaces[MAX_DEPTH + 1]; /* number in scope, by depth */
	char chunk[CHUNK_SIZE + CHUNK_SLACK];
};

typedef struct TextPiece
{
	const char *data;
	int			len;
} TextPiece;

typedef void (*GuardedAction)(SaxParser *parser, const void *arg);

static void refuse_input(SaxParser *parser, const char *fmt, ...)
	pg_attribute_printf(2, 3);
static void record_problem(XmlProblem *problem, int line, const char *fmt, va_list args)
	pg_attribute_printf(3, 0);

void
body_xml_out_of_memory(void)
{
	ereport(ERROR, (errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"),
					errdetail("Failed while processing XML.")));
}

static void
record_problem(XmlProblem *problem, int line, const char *fmt, va_list args)
{
	if (problem->found)
		return;
	problem->found = true;
	problem->line = line;
	vsnprintf(problem->message, sizeof(problem->message), fmt, args);
}

/* Record an error of libxml2's if it matters and is the first; say if so. */
bool
body_problem_from_libxml(XmlProblem *problem, LibxmlError error, int line)
{
	/* A namespace name need not be a URI, though libxml2 calls that an error. */
	if (problem->found || error->level < XML_ERR_ERROR || error->code == XML_WAR_NS_URI)
		return false;

	problem->found = true;
	problem->out_of_memory = (error->code == XML_ERR_NO_MEMORY || error->message == NULL);
	problem->line = line;
	if (error->message != NULL)
		snprintf(problem->message, sizeof(problem->message), "%s", error->message);
	return true;
}

/*
 * Return a problem's message as one line in the server encoding.  Running out
 * of memory is no fault of the XML, so that is raised as an error instead.
 */
char *
body_problem_message(const XmlProblem *problem)
{
	char		   line[sizeof(problem->message)];
	int			   full_len = strlen(problem->message);
	int			   len = pg_encoding_verifymbstr(PG_UTF8, problem->message, full_len);
	bool		   cut = (len < full_len || full_len == sizeof(problem->message) - 1);
	StringInfoData buf;

	if (problem->out_of_memory)
		body_xml_out_of_memory();

	for (int i = 0; i < len; i++)
		line[i] = (unsigned char) problem->message[i] < ' ' ? ' ' : problem->message[i];
	while (len > 0 && (line[len - 1] == ' ' || line[len - 1] == '.'))
		len--;

	initStringInfo(&buf);
	body_append_utf8(&buf, line, len, true);
	if (cut)
		appendStringInfoString(&buf, " [...]");
	return buf.data;
}

/* The line that libxml2 has reached */
int
body_sax_line(SaxParser *parser)
{
	return xmlSAX2GetLineNumber(parser->context);
}

/* Refuse the body at the point libxml2 has reached.  The message is UTF-8. */
void
body_sax_refuse(SaxParser *parser, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	record_problem(&parser->problem, body_sax_line(parser), fmt, args);
	va_end(args);
}

/* Refuse the body at the character being read. */
static void
refuse_input(SaxParser *parser, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	record_problem(&parser->problem, parser->line, fmt, args);
	va_end(args);
}

static inline bool
stopped(const SaxParser *parser)
{
	return parser->problem.found || parser->caught_error;
}

/*
 * Run an action from within a libxml2 callback.  An error stays on the error
 * stack, since copying it could fail too; nothing that could raise another
 * runs before it is thrown again.
 */
static void
run_guarded(SaxParser *parser, GuardedAction action, const void *arg)
{
	PG_TRY();
	{
		action(parser, arg);
	}
	PG_CATCH();
	{
		parser->caught_error = true;
	}
	PG_END_TRY();
}

static void
process_interrupts(SaxParser *parser, const void *arg)
{
	CHECK_FOR_INTERRUPTS();
}

/* Is c the ">" that follows at least "count" of "lead"? */
static inline bool
terminates(SaxParser *parser, pg_wchar c, char lead, int count)
{
	bool result = (c == '>' && parser->run >= count);

	parser->run = (c == lead) ? parser->run + 1 : 0;
	return result;
}

/*
 * Follow the markup by one character.
 *
 * libxml2 reports a tag only after comparing all its attributes with one
 * another, so they have to be counted on the way in.  This need only be right
 * about well-formed input: libxml2 stops us soon after anything else.
 */
static inline void
follow_markup(SaxParser *parser, pg_wchar c)
{
	switch (parser->markup)
	{
		case IN_TEXT:
			/* libxml2 overlooks this where it straddles two chunks. */
			if (terminates(parser, c, ']', 2))
				refuse_input(parser, "\"]]>\" is not allowed in text");
			else if (c == '<')
				parser->markup = AFTER_OPEN;
			break;

		case IN_DECLARATION:
			/* No markup may come before the wrapper. */
			if (terminates(parser, c, '?', 1))
				parser->markup = IN_TEXT;
			else if (c == '<')
				refuse_input(parser, "the XML declaration does not end with \"?>\"");
			break;

		case AFTER_OPEN:
			parser->markup = (c == '!') ? AFTER_BANG :
							 (c == '?') ? IN_INSTRUCTION :
										  IN_TAG;
			parser->nattributes = 0;
			break;

		case AFTER_BANG:
			if (c == '-')
			{
				/* The second hyphen of "<!--" is no part of "-->". */
				parser->markup = IN_COMMENT;
				parser->run = -1;
			}
			else if (c == '[')
				parser->markup = IN_CDATA;
			else if (c == 'D' || c == 'd')
				refuse_input(parser, "a DOCTYPE is not allowed");
			else
				refuse_input(parser, "\"<!\" must start a comment or a CDATA section");
			break;

		case IN_TAG:
			if (c == '>')
				parser->markup = IN_TEXT;
			else if (c == '"' || c == '\'')
			{
				parser->markup = IN_VALUE;
				parser->quote = c;
				if (++parser->nattributes > MAX_ATTRIBUTES)
					refuse_input(parser, "an element has more than %d attributes",
								 MAX_ATTRIBUTES);
			}
			break;

		case IN_VALUE:
			if (c == parser->quote)
				parser->markup = IN_TAG;
			break;

		case IN_COMMENT:
			if (terminates(parser, c, '-', 2))
				parser->markup = IN_TEXT;
			break;

		case IN_CDATA:
			if (terminates(parser, c, ']', 2))
				parser->markup = IN_TEXT;
			break;

		case IN_INSTRUCTION:
			if (terminates(parser, c, '?', 1))
				parser->markup = IN_TEXT;
			break;
	}
}

static void
append_to_chunk(SaxParser *parser, const char *str)
{
	memcpy(parser->chunk + parser->chunk_len, str, strlen(str));
	parser->chunk_len += strlen(str);
}

/* Move one character of the body into the chunk. */
static inline void
read_character(SaxParser *parser)
{
	pg_wchar c = body_decode(&parser->decoder);
	bool	 after_cr = parser->after_cr;
	bool	 in_declaration = (parser->markup == IN_DECLARATION);

	if (unlikely(!body_is_xml_char(c)))
	{
		if (c == INVALID_CHAR)
			refuse_input(parser, "invalid byte sequence for %s",
						 parser->decoder.encoding == BODY_UTF8 ? "UTF-8" : "UTF-16");
		else if (c == 0 && parser->decoder.encoding == BODY_UTF8)
			refuse_input(parser,
						 "a zero byte is not allowed (UTF-16 needs a byte order mark)");
		else
			refuse_input(parser, "character U+%04X is not allowed", c);
		return;
	}

	/* Normalize line ends here, where no chunk boundary can split them. */
	parser->after_cr = (c == '\r');
	if (c == '\r' || c == '\n')
	{
		if (c == '\n' && after_cr)
			return;
		c = '\n';
		parser->line++;
	}

	follow_markup(parser, c);
	parser->chunk_len += body_encode(c, parser->chunk + parser->chunk_len);
	if (in_declaration && parser->markup == IN_TEXT)
		append_to_chunk(parser, WRAPPER_START);
}

/* Add to the chunk until it is full or the body ends. */
static void
fill_chunk(SaxParser *parser)
{
	while (parser->chunk_len < CHUNK_SIZE && !body_decoder_done(&parser->decoder) &&
		   !parser->problem.found)
		read_character(parser);

	if (body_decoder_done(&parser->decoder))
	{
		/* Unfinished markup is better reported without our tag inside it. */
		if (parser->markup == IN_TEXT)
			append_to_chunk(parser, WRAPPER_END);
		parser->finished = true;
	}
}

/* Make the first chunk.  The wrapper has to follow an XML declaration. */
static void
begin_reading(SaxParser *parser, const char *data, size_t len)
{
	BodyDecoder ahead;
	const char *expected = "<?xml";

	body_decoder_init(&parser->decoder, data, len);
	parser->line = 1;

	ahead = parser->decoder;
	while (*expected != '\0' && !body_decoder_done(&ahead) &&
		   body_decode(&ahead) == *expected)
		expected++;

	if (*expected == '\0' && !body_decoder_done(&ahead) && body_decode(&ahead) <= ' ')
	{
		(void) body_decode(&parser->decoder);
		append_to_chunk(parser, "<");
		parser->markup = IN_DECLARATION;
	}
	else
	{
		append_to_chunk(parser, WRAPPER_START);
		parser->markup = IN_TEXT;
	}
	fill_chunk(parser);
}

static void
check_name_count(SaxParser *parser)
{
#if LIBXML_VERSION >= 21400
	xmlDictPtr names = xmlCtxtGetDict(parser->context);
#else
	xmlDictPtr names = parser->context->dict;
#endif

	/* The wrapper's name, and three that libxml2 starts with, are not the body's. */
	if (xmlDictSize(names) > MAX_NAMES + 4)
		body_sax_refuse(parser, "there are more than %d distinct names", MAX_NAMES);
}

/* libxml2's input callback */
static int
read_body(void *arg, char *buffer, int size)
{
	SaxParser *parser = arg;

	if (INTERRUPTS_PENDING_CONDITION() && !stopped(parser))
		run_guarded(parser, process_interrupts, NULL);

	if (parser->chunk_sent == parser->chunk_len && !parser->finished && !stopped(parser))
	{
		check_name_count(parser);
		parser->chunk_sent = parser->chunk_len = 0;
		fill_chunk(parser);
	}
	if (stopped(parser))
		return 0;

	size = Min(size, parser->chunk_len - parser->chunk_sent);
	memcpy(buffer, parser->chunk + parser->chunk_sent, size);
	parser->chunk_sent += size;
	return size;
}

static void
collect_text(SaxParser *parser, const void *arg)
{
	const TextPiece *piece = arg;

	appendBinaryStringInfo(&parser->text, piece->data, piece->len);
}

static void
deliver_text(SaxParser *parser, int depth)
{
	if (parser->text.len == 0)
		return;
	parser->consumer->text(parser, parser->text.data, parser->text.len, depth,
						   parser->consumer_arg);
	resetStringInfo(&parser->text);
}

static void
deliver_start(SaxParser *parser, const void *arg)
{
	const SaxTag *tag = arg;

	deliver_text(parser, tag->depth - 1);
	if (!stopped(parser))
		parser->consumer->start(parser, tag, parser->consumer_arg);
}

static void
deliver_end(SaxParser *parser, const void *arg)
{
	const SaxTag *tag = arg;

	deliver_text(parser, tag->depth);
	if (tag->depth > 0 && !stopped(parser))
		parser->consumer->end(parser, tag, parser->consumer_arg);
}

static void
on_start_tag(void *arg, const xmlChar *name, const xmlChar *prefix, const xmlChar *uri,
			 int nnamespaces, const xmlChar **namespaces, int nattributes, int ndefaulted,
			 const xmlChar **attributes)
{
	SaxParser *parser = arg;
	int		   depth = ++parser->depth;
	SaxTag	   tag = {name,		   prefix,	   uri,			depth,
					  nnamespaces, namespaces, nattributes, attributes};

	if (depth == 0 || stopped(parser))
		return;
	if (depth > MAX_DEPTH)
	{
		body_sax_refuse(parser, "elements are nested more than %d deep", MAX_DEPTH);
		return;
	}

	parser->namespaces[depth] = parser->namespaces[depth - 1] + nnamespaces;
	if (parser->namespaces[depth] > MAX_NAMESPACES)
		body_sax_refuse(parser, "more than %d namespace declarations are in scope",
						MAX_NAMESPACES);
	else if (parser->consumer != NULL)
		run_guarded(parser, deliver_start, &tag);
}

static void
on_end_tag(void *arg, const xmlChar *name, const xmlChar *prefix, const xmlChar *uri)
{
	SaxParser *parser = arg;
	SaxTag	   tag = {name, prefix, uri, parser->depth--};

	if (parser->consumer != NULL && !stopped(parser))
		run_guarded(parser, deliver_end, &tag);
}

static void
on_text(void *arg, const xmlChar *data, int len)
{
	SaxParser *parser = arg;
	TextPiece  piece = {(const char *) data, len};

	if (parser->consumer != NULL && !stopped(parser))
		run_guarded(parser, collect_text, &piece);
}

/* Hears of every error in libxml2, including any that a consumer runs into. */
static void
on_error(void *arg, LibxmlError error)
{
	SaxParser *parser = arg;

	/* Reword the messages that would say nothing, or name the wrapper. */
	if (error->code == XML_ERR_CDATA_NOT_FINISHED)
		body_sax_refuse(parser, "a CDATA section is not closed");
	else if (error->code == XML_ERR_TAG_NAME_MISMATCH && error->str1 != NULL &&
			 error->str2 != NULL)
	{
		if (parser->depth == 0)
			body_sax_refuse(parser, "end tag \"%s\" has no start tag", error->str2);
		else if (strcmp(error->str2, WRAPPER) == 0)
			body_sax_refuse(parser, "element \"%s\" is not closed", error->str1);
	}
	body_problem_from_libxml(&parser->problem, error, body_sax_line(parser));
}

/*
 * Parse a body, passing its content to the consumer if there is one.  Returns
 * NULL if it is well-formed and the consumer refused nothing, and otherwise
 * the reason.
 */
char *
body_sax_parse(const char *data, size_t len, const SaxConsumer *consumer, void *arg)
{
	SaxParser			   parser;
	xmlSAXHandler		   callbacks = {.initialized = XML_SAX2_MAGIC,
										.startElementNs = on_start_tag,
										.endElementNs = on_end_tag,
										.characters = on_text,
										.ignorableWhitespace = on_text,
										.cdataBlock = on_text};
	xmlStructuredErrorFunc saved_handler;
	void				  *saved_handler_arg;
	char				  *message;
	char				  *reason;

	memset(&parser, 0, offsetof(SaxParser, namespaces));
	parser.consumer = consumer;
	parser.consumer_arg = arg;
	parser.depth = -1;
	parser.namespaces[0] = 0;
	if (consumer != NULL)
		initStringInfo(&parser.text);
	begin_reading(&parser, data, len);

	xmlInitParser();
	saved_handler = xmlStructuredError;
	saved_handler_arg = xmlStructuredErrorContext;
	xmlSetStructuredErrorFunc(&parser, on_error);

	parser.context = xmlCreateIOParserCtxt(&callbacks, &parser, read_body, NULL, &parser,
										   XML_CHAR_ENCODING_NONE);
	if (parser.context != NULL)
	{
		xmlCtxtUseOptions(parser.context,
						  XML_PARSE_HUGE | XML_PARSE_IGNORE_ENC | XML_PARSE_NONET);
		if (xmlParseDocument(parser.context) != 0)
			body_sax_refuse(&parser, "the XML is not well-formed");
		check_name_count(&parser);
		xmlFreeParserCtxt(parser.context);
	}
	else
		parser.problem.found = parser.problem.out_of_memory = true;

	xmlSetStructuredErrorFunc(saved_handler_arg, saved_handler);

	if (parser.caught_error)
		PG_RE_THROW();
	if (consumer != NULL)
		pfree(parser.text.data);
	if (!parser.problem.found)
		return NULL;

	message = body_problem_message(&parser.problem);
	reason = psprintf("line %d: %s", parser.problem.line, message);
	pfree(message);
	return reason;
}
