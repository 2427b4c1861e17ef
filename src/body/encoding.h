/*
 * encoding.h
 *	  Reading and writing UTF-8.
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

extern bool body_append_utf8(StringInfo buf, const char *utf8, int len, bool lossy);
extern void body_append_escaped(StringInfo buf, const char *utf8);

/* Consume one character, or one byte that starts none.  There must be a byte left. */
static inline pg_wchar
body_decode(const char **next, const char *end)
{
	const unsigned char *start = (const unsigned char *) (*next)++;
	int					 len;

	if (!IS_HIGHBIT_SET(*start))
		return *start;
	len = pg_utf_mblen(start);
	if (len - 1 > end - *next || !pg_utf8_islegal(start, len))
		return INVALID_CHAR;
	*next += len - 1;
	return utf8_to_unicode(start);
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
