/*
 * charset.c
 *	  Turning the bytes of a file into UTF-8.
 *
 * A file is UTF-8 unless a byte order mark or an XML declaration names another
 * encoding, which libxml2 then converts.  The bytes come from another party,
 * so nothing here raises an error because of what they are.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "body/charset.h"
#include "body/encoding.h"
#include "body/problem.h"

#define DECLARATION_START "<?xml"

/* Bytes converted between checks for interrupts */
#define SLICE_SIZE 65536

/*
 * The byte order marks.  That of UTF-32LE is also that of UTF-16LE followed by a zero
 * character, so we take a file for UTF-32 only if a character follows the mark.
 */
static const struct
{
	const char *bytes;
	size_t		len;
	size_t		shortest; /* the least length of a file with this mark */
	const char *charset;
} marks[] = {{UTF8_BOM, UTF8_BOM_LEN, UTF8_BOM_LEN, ""},
			 {"\xFF\xFE\0\0", 4, 8, "UTF-32LE"},
			 {"\0\0\xFE\xFF", 4, 8, "UTF-32BE"},
			 {"\xFF\xFE", 2, 2, "UTF-16LE"},
			 {"\xFE\xFF", 2, 2, "UTF-16BE"}};

/* Bytes are in the encoding that their byte order mark names, or else in UTF-8. */
Encoded
body_by_mark(const char *data, size_t len)
{
	Encoded bytes = {data, len};

	for (int i = 0; i < lengthof(marks); i++)
	{
		if (len >= marks[i].shortest && memcmp(data, marks[i].bytes, marks[i].len) == 0)
		{
			bytes.data += marks[i].len;
			bytes.len -= marks[i].len;
			strlcpy(bytes.charset, marks[i].charset, sizeof(bytes.charset));
			break;
		}
	}
	return bytes;
}

/* Does an XML declaration start here? */
bool
body_starts_declaration(const char *data, size_t len)
{
	size_t word = strlen(DECLARATION_START);

	return len > word && memcmp(data, DECLARATION_START, word) == 0 &&
		   (unsigned char) data[word] <= ' ';
}

/*
 * Copy the value of the declaration's "encoding", if it has one.  Its syntax
 * is for the parser to check.
 */
static void
copy_declared_charset(Encoded *bytes)
{
	char  head[256] = {0};
	char *word;

	memcpy(head, bytes->data, Min(bytes->len, sizeof(head) - 1));
	head[strcspn(head, ">")] = '\0';
	word = strstr(head, "encoding");
	if (word != NULL)
	{
		StaticAssertStmt(sizeof(bytes->charset) >= 64, "the format reads 63 bytes");
		(void) sscanf(word, "encoding%*[= \t\r\n]%*1[\"']%63[A-Za-z0-9._-]",
					  bytes->charset);
	}
}

/*
 * Could the bytes be in the encoding that they declare?  Programs that write XML to a
 * string often declare UTF-16, whatever encoding the string is later saved in.  We detect
 * that by checking whether the declaration is readable in the encoding it names.
 */
static bool
declaration_can_be_true(Encoded bytes)
{
	bool result;

	bytes.len = strlen(DECLARATION_START " ");
	result = body_to_utf8(&bytes) == CONVERSION_UNKNOWN_CHARSET ||
			 body_starts_declaration(bytes.data, bytes.len);
	body_free_utf8(&bytes);
	return result;
}

/*
 * Like body_by_mark(), but XML without a mark may name its encoding in its declaration.
 */
Encoded
body_by_declaration(const char *data, size_t len)
{
	Encoded			bytes = body_by_mark(data, len);
	xmlCharEncoding family;

	if (bytes.data != data)
		return bytes;

	family = xmlDetectCharEncoding((const unsigned char *) data, (int) len);
	if (family == XML_CHAR_ENCODING_UTF16LE)
		strlcpy(bytes.charset, "UTF-16LE", sizeof(bytes.charset));
	else if (family == XML_CHAR_ENCODING_UTF16BE)
		strlcpy(bytes.charset, "UTF-16BE", sizeof(bytes.charset));
	else if (body_starts_declaration(data, len))
	{
		copy_declared_charset(&bytes);
		if (pg_strcasecmp(bytes.charset, "UTF-8") == 0 || !declaration_can_be_true(bytes))
			bytes.charset[0] = '\0';
	}
	return bytes;
}

/* Keeps libxml2 from printing an error.  The result of the conversion tells us enough. */
static void
ignore_error(void *arg, LibxmlError error)
{
}

/* Convert what "in" holds, up to a character that is invalid or incomplete. */
static bool
convert_slice(xmlCharEncodingHandlerPtr converter, xmlBufferPtr in, xmlBufferPtr out,
			  StringInfo utf8)
{
	int before;

	do
	{
		before = xmlBufferLength(in);
		(void) xmlCharEncInFunc(converter, out, in);
		if (!AllocSizeIsValid((Size) utf8->len + xmlBufferLength(out) + 1))
			return false;
		appendBinaryStringInfo(utf8, (const char *) xmlBufferContent(out),
							   xmlBufferLength(out));
		xmlBufferEmpty(out);
	} while (xmlBufferLength(in) > 0 && xmlBufferLength(in) < before);

	/* What is left may be the start of a character that the next slice completes. */
	return xmlBufferLength(in) < MAX_CONVERSION_INPUT_LENGTH;
}

/*
 * The converters for Hebrew and Vietnamese hold back each letter until they know that no
 * accent follows it.  libxml2 has no call that ends the input, so we send a line break
 * after the last letter and remove it again.  In UTF-16 or UTF-32, that one byte is less
 * than a character and gives no output.
 */
static bool
flush_converter(xmlCharEncodingHandlerPtr converter, xmlBufferPtr in, xmlBufferPtr out,
				StringInfo utf8)
{
	int before = utf8->len;

	if (xmlBufferAdd(in, BAD_CAST "\n", 1) != 0)
		body_xml_out_of_memory();
	if (!convert_slice(converter, in, out, utf8))
		return false;
	if (utf8->len > before && utf8->data[utf8->len - 1] == '\n')
		utf8->data[--utf8->len] = '\0';
	return true;
}

static bool
convert(xmlCharEncodingHandlerPtr converter, xmlBufferPtr in, xmlBufferPtr out,
		const Encoded *bytes, StringInfo utf8)
{
	if (in == NULL || out == NULL)
		body_xml_out_of_memory();
	for (size_t done = 0; done < bytes->len; done += SLICE_SIZE)
	{
		CHECK_FOR_INTERRUPTS();
		if (xmlBufferAdd(in, (const xmlChar *) bytes->data + done,
						 (int) Min(SLICE_SIZE, bytes->len - done)) != 0)
			body_xml_out_of_memory();
		if (!convert_slice(converter, in, out, utf8))
			return false;
	}
	return xmlBufferLength(in) == 0 && flush_converter(converter, in, out, utf8);
}

/*
 * Replace the bytes with a palloc'd copy in UTF-8, which ends where the
 * conversion failed, if it did.  The name of the charset stays, for messages.
 * Bytes that say they are UTF-8 are left alone, and the caller has to check
 * the result in either case.
 */
Conversion
body_to_utf8(Encoded *bytes)
{
	xmlStructuredErrorFunc	  saved_handler;
	void					 *saved_handler_arg;
	xmlCharEncodingHandlerPtr converter;
	xmlBufferPtr			  in;
	xmlBufferPtr			  out;
	StringInfoData			  utf8;
	volatile Conversion		  result = CONVERSION_UNKNOWN_CHARSET;

	if (body_is_utf8(bytes))
		return CONVERSION_DONE;
	initStringInfo(&utf8);

	xmlInitParser();
	saved_handler = xmlStructuredError;
	saved_handler_arg = xmlStructuredErrorContext;
	xmlSetStructuredErrorFunc(NULL, ignore_error);
	converter = xmlFindCharEncodingHandler(bytes->charset);
	in = xmlBufferCreate();
	out = xmlBufferCreate();
	PG_TRY();
	{
		if (converter != NULL)
			result = convert(converter, in, out, bytes, &utf8) ? CONVERSION_DONE :
																 CONVERSION_BAD_BYTES;
	}
	PG_FINALLY();
	{
		xmlBufferFree(in);
		xmlBufferFree(out);
		if (converter != NULL)
			xmlCharEncCloseFunc(converter);
		xmlSetStructuredErrorFunc(saved_handler_arg, saved_handler);
	}
	PG_END_TRY();

	bytes->data = utf8.data;
	bytes->len = utf8.len;
	return result;
}

/* Free what body_to_utf8() made. */
void
body_free_utf8(Encoded *bytes)
{
	if (!body_is_utf8(bytes))
		pfree(unconstify(char *, bytes->data));
}
