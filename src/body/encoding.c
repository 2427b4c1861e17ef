/*
 * encoding.c
 *	  Reading and writing UTF-8.
 *
 * A body's bytes come from another party, so nothing here raises an error
 * because of what they are.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "miscadmin.h"

#include "body/encoding.h"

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
	const char *end = utf8 + strlen(utf8);

	while (utf8 < end)
	{
		pg_wchar c = body_decode(&utf8, end);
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
