/*
 * encoding.h
 *	  Reading the characters of a body.
 */
#ifndef BROKER_BODY_ENCODING_H
#define BROKER_BODY_ENCODING_H

#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"

#define UTF8_BOM "\xEF\xBB\xBF"
#define UTF8_BOM_LEN 3
#define UTF8_MAX_CHAR_LEN 4

/* What body_decode() returns for bytes that encode no character */
#define INVALID_CHAR ((pg_wchar) 0xFFFFFFFF)

typedef enum BodyEncoding
{
	BODY_UTF8,
	BODY_UTF16_LE,
	BODY_UTF16_BE
} BodyEncoding;

typedef struct BodyDecoder
{
	const unsigned char *next;
	const unsigned char *end;
	BodyEncoding		 encoding;
} BodyDecoder;

extern void		body_decoder_init(BodyDecoder *decoder, const char *data, size_t len);
extern pg_wchar body_decode_multibyte(BodyDecoder *decoder);
extern bool		body_append_utf8(StringInfo buf, const char *utf8, int len, bool lossy);
extern void		body_append_escaped(StringInfo buf, const char *utf8);

static inline bool
body_decoder_done(const BodyDecoder *decoder)
{
	return decoder->next == decoder->end;
}

/* Consume one character.  The decoder must not be done. */
static inline pg_wchar
body_decode(BodyDecoder *decoder)
{
	if (decoder->encoding == BODY_UTF8 && !IS_HIGHBIT_SET(*decoder->next))
		return *decoder->next++;
	return body_decode_multibyte(decoder);
}

/* Write a character as UTF-8, and return its length. */
static inline int
body_encode(pg_wchar c, char *dest)
{
	if (c < 0x80)
	{
		*dest = (char) c;
		return 1;
	}
	return pg_utf_mblen(unicode_to_utf8(c, (unsigned char *) dest));
}

/* May this character appear in XML 1.0? */
static inline bool
body_is_xml_char(pg_wchar c)
{
	if (c < 0x20)
		return c == '\t' || c == '\n' || c == '\r';
	return c != 0xFFFE && c != 0xFFFF && c != INVALID_CHAR;
}

#endif /* BROKER_BODY_ENCODING_H */
