/*
 * names.c
 *	  Converts names and texts between this database's encoding and the wire's.
 */
#include "postgres.h"

#include "body/encoding.h"
#include "transport/transport.h"

const char *
name_to_wire(const char *name)
{
	return pg_server_to_any(name, (int) strlen(name), PG_UTF8);
}

/* A name that cannot be one here becomes the empty one, which nothing has. */
const char *
name_from_wire(const char *name)
{
	StringInfoData buffer;

	initStringInfo(&buffer);
	if (!body_append_utf8(&buffer, name, (int) strlen(name), false) ||
		pg_mbstrlen(buffer.data) > BROKER_MAX_NAME_CHARS)
		return "";
	return buffer.data;
}

/* Replaces each byte that is not part of a character. */
static char *
repair(const char *text, int encoding)
{
	char *copy = pstrdup(text);
	int	  length = (int) strlen(copy);

	for (int i = 0;
		 (i += pg_encoding_verifymbstr(encoding, copy + i, length - i)) < length;)
		copy[i] = '?';
	return copy;
}

/* Unlike a name, a text may be cut or damaged, but must get there. */
const char *
text_to_wire(const char *text)
{
	int length = pg_mbcharcliplen(text, (int) strlen(text), BROKER_MAX_DESCRIPTION_CHARS);

	text = pnstrdup(text, length);
	return GetDatabaseEncoding() == PG_SQL_ASCII ? repair(text, PG_UTF8) :
												   name_to_wire(text);
}

char *
text_from_wire(const char *text, int most_characters)
{
	StringInfoData buffer;

	initStringInfo(&buffer);
	(void) body_append_utf8(&buffer, text, (int) strlen(text), true);
	buffer.data[pg_mbcharcliplen(buffer.data, buffer.len, most_characters)] = '\0';
	return buffer.data;
}

/* For text in an unknown encoding, such as libpq's messages.  It comes out on one line. */
char *
text_from_anywhere(const char *text)
{
	char *result = repair(text, GetDatabaseEncoding());
	char *end = result;

	for (const char *c = result; *c != '\0'; c++)
	{
		if ((unsigned char) *c > ' ')
			*end++ = *c;
		else if (end > result && end[-1] != ' ')
			*end++ = ' ';
	}
	end[end > result && end[-1] == ' ' ? -1 : 0] = '\0';
	return result;
}
