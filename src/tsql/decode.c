/*
 * decode.c
 *	  Turns a script, as an editor saved it, into UTF-8.
 *
 * Every line of the result ends in a line feed.  A byte order mark in the
 * middle is where two files were joined.  It becomes a carriage return, which
 * ends a line for the lexer without being counted as one.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "body/encoding.h"
#include "tsql/tsql.h"

#define BYTE_ORDER_MARK 0xFEFF

typedef struct Output
{
	StringInfoData text;
	Position	   position;
	pg_wchar	   last;
} Output;

/* 0x80 to 0x9F, where it differs from Latin-1.  Like Windows, we keep unassigned bytes. */
static const uint16 windows_1252[] = {0x20AC, 0x0081, 0x201A, 0x0192, 0x201E, 0x2026,
									  0x2020, 0x2021, 0x02C6, 0x2030, 0x0160, 0x2039,
									  0x0152, 0x008D, 0x017D, 0x008F, 0x0090, 0x2018,
									  0x2019, 0x201C, 0x201D, 0x2022, 0x2013, 0x2014,
									  0x02DC, 0x2122, 0x0161, 0x203A, 0x0153, 0x009D,
									  0x017E, 0x0178};

static void
put(Output *out, pg_wchar c)
{
	char bytes[UTF8_MAX_CHAR_LEN];
	bool ends_crlf = c == '\n' && out->last == '\r';

	if (c == 0 || c == INVALID_CHAR)
		ereport(ERROR,
				(errcode(ERRCODE_CHARACTER_NOT_IN_REPERTOIRE),
				 errmsg("script has %s at line %d, column %d",
						c == 0 ? "a zero byte" : "invalid UTF-16", out->position.line,
						out->position.column),
				 errdetail(
					 "It may be UTF-32, cut short, or joined from files of different "
					 "encodings."),
				 errhint("Save it as UTF-8.")));
	out->last = c;
	if (ends_crlf)
		return;
	if (c == '\r' || c == '\n')
	{
		appendStringInfoChar(&out->text, '\n');
		out->position = (Position){out->position.line + 1, 1};
		CHECK_FOR_INTERRUPTS();
		return;
	}
	appendBinaryStringInfo(&out->text, bytes,
						   body_encode(c == BYTE_ORDER_MARK ? '\r' : c, bytes));
	out->position.column++;
}

static void
put_all(Output *out, BodyDecoder decoder)
{
	while (!body_decoder_done(&decoder))
		put(out, body_decode(&decoder));
}

static bool
is_valid(BodyDecoder decoder)
{
	while (!body_decoder_done(&decoder))
	{
		if (body_decode(&decoder) == INVALID_CHAR)
			return false;
	}
	return true;
}

/* Each line is judged by itself, since joined files need not agree. */
static void
put_lines(Output *out, const unsigned char *next, const unsigned char *end)
{
	int first_guess = 0;

	while (next < end)
	{
		const unsigned char *line_feed = memchr(next, '\n', end - next);
		BodyDecoder			 line = {next, line_feed ? line_feed + 1 : end, BODY_UTF8};

		if (is_valid(line))
			put_all(out, line);
		else
		{
			if (first_guess == 0)
				first_guess = out->position.line;
			for (; next < line.end; next++)
				put(out,
					*next >= 0x80 && *next < 0xA0 ? windows_1252[*next - 0x80] : *next);
		}
		next = line.end;
	}
	if (first_guess != 0)
		ereport(NOTICE,
				(errmsg("line %d of the script is not UTF-8, and is read as Windows-1252",
						first_guess),
				 errhint(
					 "For another code page, pass the script through convert_from().")));
}

char *
tsql_decode(const char *data, size_t len)
{
	Output		out = {.position = {1, 1}};
	BodyDecoder decoder;

	if (len > TSQL_MAX_SCRIPT_BYTES)
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("script of %zu bytes is too large", len),
						errhint("A script holds up to 16 MB.  Run it in parts.")));

	/* A script starts with ASCII, so UTF-16 without a mark shows in a zero byte. */
	body_decoder_init(&decoder, data, len);
	if (len >= 2 && (data[0] == '\0' || data[1] == '\0'))
		decoder.encoding = data[0] == '\0' ? BODY_UTF16_BE : BODY_UTF16_LE;

	initStringInfo(&out.text);
	if (decoder.encoding == BODY_UTF8)
		put_lines(&out, decoder.next, decoder.end);
	else
		put_all(&out, decoder);
	return out.text.data;
}

/*
 * Copies part of a script into the server's encoding.  A character which that
 * lacks is an error at the position or, without one, becomes a question mark.
 */
char *
tsql_to_server(const char *utf8, int len, const Position *position)
{
	StringInfoData text;
	char		  *result;

	initStringInfo(&text);
	if (!body_append_utf8(&text, utf8, len, position == NULL) && position != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_UNTRANSLATABLE_CHARACTER),
				 errmsg("text at line %d, column %d has a character that the database's "
						"encoding lacks",
						position->line, position->column),
				 errhint("Change the text, or use a UTF8 database.")));
	result = pstrdup(text.data);
	pfree(text.data);
	return result;
}
