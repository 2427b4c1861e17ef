/*
 * text.c
 *	  Conversions between message bodies and text.
 *
 * Text is stored as UTF-8 whatever the server encoding, so that a body means
 * the same in every database it reaches.  Both directions return their
 * argument itself when its bytes are already right, so callers must neither
 * free the result nor assume that it has a four-byte header.  Arguments must
 * be detoasted.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"

#include "base/compat.h"
#include "body/encoding.h"
#include "body/text.h"

/* Do these bytes mean the same in UTF-8 and in the server encoding? */
static bool
needs_no_conversion(const char *data, int len)
{
	if (GetDatabaseEncoding() == PG_UTF8 || GetDatabaseEncoding() == PG_SQL_ASCII)
		return true;

	for (int i = 0; i < len; i++)
	{
		if (IS_HIGHBIT_SET(data[i]))
			return false;
	}
	return true;
}

/* Make a body of text.  In a SQL_ASCII database the bytes pass unchecked. */
bytea *
body_from_text(text *value)
{
	const char *data = VARDATA_ANY(value);
	int			len = VARSIZE_ANY_EXHDR(value);
	char	   *utf8;
	bytea	   *body;

	if (needs_no_conversion(data, len))
		return (bytea *) value;

	utf8 = pg_server_to_any(data, len, PG_UTF8);
	Assert(utf8 != data);
	body = (bytea *) cstring_to_text(utf8);
	pfree(utf8);
	return body;
}

/* Convert valid UTF-8 to text, or return NULL if a character is lacking. */
static text *
text_from_utf8(const char *utf8, int len)
{
	StringInfoData buf;

	initStringInfo(&buf);
	appendStringInfoSpaces(&buf, VARHDRSZ);
	enlargeStringInfo(&buf, len);
	if (!body_append_utf8(&buf, utf8, len, false))
	{
		pfree(buf.data);
		return NULL;
	}
	SET_VARSIZE(buf.data, buf.len);
	return (text *) buf.data;
}

static text *
text_from_utf16(BodyDecoder *decoder)
{
	/* Two bytes of UTF-16 make at most three of UTF-8. */
	char *utf8 = palloc((decoder->end - decoder->next) / 2 * 3);
	int	  len = 0;
	text *result;

	while (!body_decoder_done(decoder))
	{
		pg_wchar c = body_decode(decoder);

		if (c == 0 || c == INVALID_CHAR)
		{
			pfree(utf8);
			return NULL;
		}
		len += body_encode(c, utf8 + len);

		CHECK_FOR_INTERRUPTS();
	}

	result = text_from_utf8(utf8, len);
	pfree(utf8);
	return result;
}

/*
 * Read a body as text, without its byte order mark.  Returns NULL if it is
 * not Unicode text, or holds a character that text cannot hold here.
 */
text *
body_to_text(bytea *body)
{
	BodyDecoder decoder;
	const char *utf8;
	int			len;

	body_decoder_init(&decoder, VARDATA_ANY(body), VARSIZE_ANY_EXHDR(body));
	if (decoder.encoding != BODY_UTF8)
		return text_from_utf16(&decoder);

	utf8 = (const char *) decoder.next;
	len = decoder.end - decoder.next;
	if (!pg_verify_mbstr(PG_UTF8, utf8, len, true))
		return NULL;
	if (utf8 == VARDATA_ANY(body) && needs_no_conversion(utf8, len))
		return (text *) body;
	return text_from_utf8(utf8, len);
}
