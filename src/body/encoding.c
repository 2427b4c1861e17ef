/*
 * encoding.c
 *	  Reading the characters of a body.
 *
 * A body is UTF-16 if it starts with that encoding's byte order mark, and
 * otherwise UTF-8.  Its bytes come from another party, so nothing here raises
 * an error because of what they are.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "miscadmin.h"

#include "body/encoding.h"

/* Position a decoder on the first character after any byte order mark. */
void
body_decoder_init(BodyDecoder *decoder, const char *data, size_t len)
{
	decoder->next = (const unsigned char *) data;
	decoder->end = decoder->next + len;
	decoder->encoding = BODY_UTF8;

	if (len >= 2 && memcmp(data, "\xFF\xFE", 2) == 0)
		decoder->encoding = BODY_UTF16_LE;
	else if (len >= 2 && memcmp(data, "\xFE\xFF", 2) == 0)
		decoder->encoding = BODY_UTF16_BE;

	if (decoder->encoding != BODY_UTF8)
		decoder->next += 2;
	else if (len >= UTF8_BOM_LEN && memcmp(data, UTF8_BOM, UTF8_BOM_LEN) == 0)
		decoder->next += UTF8_BOM_LEN;
}

static pg_wchar
decode_utf8(BodyDecoder *decoder)
{
	const unsigned char *start = decoder->next;
	int					 len = pg_utf_mblen(start);

	if (len > decoder->end - start || !pg_utf8_islegal(start, len))
	{
		decoder->next++;
		return INVALID_CHAR;
	}
	decoder->next += len;
	return utf8_to_unicode(start);
}

static pg_wchar
decode_utf16_unit(BodyDecoder *decoder)
{
	const unsigned char *unit = decoder->next;

	if (decoder->end - unit < 2)
	{
		decoder->next = decoder->end;
		return INVALID_CHAR;
	}
	decoder->next += 2;
	if (decoder->encoding == BODY_UTF16_LE)
		return unit[1] << 8 | unit[0];
	return unit[0] << 8 | unit[1];
}

static pg_wchar
decode_utf16(BodyDecoder *decoder)
{
	pg_wchar first = decode_utf16_unit(decoder);
	pg_wchar second;

	if (!is_utf16_surrogate_first(first))
		return is_utf16_surrogate_second(first) ? INVALID_CHAR : first;

	second = decode_utf16_unit(decoder);
	if (!is_utf16_surrogate_second(second))
		return INVALID_CHAR;
	return surrogate_pair_to_codepoint(first, second);
}

/* The out-of-line part of body_decode() */
pg_wchar
body_decode_multibyte(BodyDecoder *decoder)
{
	if (decoder->encoding == BODY_UTF8)
		return decode_utf8(decoder);
	return decode_utf16(decoder);
}

/*
 * Append the longest prefix of valid UTF-8 that converts in one step, and
 * return its length.  Without a conversion procedure, that is ASCII only.
 */
static int
append_converted(StringInfo buf, Oid proc, const char *utf8, int len)
{
	char converted[8192];
	int	 consumed = 0;

	if (!OidIsValid(proc))
	{
		while (consumed < len && !IS_HIGHBIT_SET(utf8[consumed]))
			consumed++;
		appendBinaryStringInfo(buf, utf8, consumed);
		return consumed;
	}

	consumed = pg_do_encoding_conversion_buf(proc, PG_UTF8, GetDatabaseEncoding(),
											 (unsigned char *) unconstify(char *, utf8),
											 len, (unsigned char *) converted,
											 sizeof(converted), true);
	appendStringInfoString(buf, converted);
	return consumed;
}

/*
 * Append valid UTF-8 to a buffer in the server encoding.  A character which
 * that encoding lacks becomes '?' if lossy, and otherwise makes us stop and
 * return false.
 */
bool
body_append_utf8(StringInfo buf, const char *utf8, int len, bool lossy)
{
	int encoding = GetDatabaseEncoding();
	Oid proc;

	if (encoding == PG_UTF8 || encoding == PG_SQL_ASCII)
	{
		appendBinaryStringInfo(buf, utf8, len);
		return true;
	}

	proc = FindDefaultConversionProc(PG_UTF8, encoding);
	while (len > 0)
	{
		int consumed = append_converted(buf, proc, utf8, len);

		if (consumed == 0)
		{
			if (!lossy)
				return false;
			appendStringInfoChar(buf, '?');
			consumed = pg_utf_mblen((const unsigned char *) utf8);
		}
		utf8 += consumed;
		len -= consumed;

		CHECK_FOR_INTERRUPTS();
	}
	return true;
}

/* Append UTF-8 as XML text.  Bad bytes, and characters that XML forbids, become '?'. */
void
body_append_escaped(StringInfo buf, const char *utf8)
{
	BodyDecoder decoder;

	/* This is not a whole body, so a byte order mark means nothing in it. */
	decoder.next = (const unsigned char *) utf8;
	decoder.end = decoder.next + strlen(utf8);
	decoder.encoding = BODY_UTF8;

	while (!body_decoder_done(&decoder))
	{
		pg_wchar c = body_decode(&decoder);
		char	 bytes[UTF8_MAX_CHAR_LEN];

		if (c == '&')
			appendStringInfoString(buf, "&amp;");
		else if (c == '<')
			appendStringInfoString(buf, "&lt;");
		else if (c == '>')
			appendStringInfoString(buf, "&gt;");
		else if (c == '\r')
			appendStringInfoString(buf, "&#x0D;");
		else if (!body_is_xml_char(c))
			appendStringInfoChar(buf, '?');
		else
			appendBinaryStringInfo(buf, bytes, body_encode(c, bytes));

		CHECK_FOR_INTERRUPTS();
	}
}
