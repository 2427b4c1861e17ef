/*
 * decode.c
 *	  Turns a script, as an editor saved it, into UTF-8.
 *
 * A script is UTF-8 unless its byte order mark says otherwise.
 *
 * Every line of the result ends in a line feed.  A byte order mark in the
 * middle is where two files were joined.  It becomes a carriage return, which
 * ends a line for the lexer without being counted as one.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "body/charset.h"
#include "body/encoding.h"
#include "tsql/tsql.h"

#define BYTE_ORDER_MARK 0xFEFF

typedef struct Output
{
	const char	  *what; /* is being read */
	StringInfoData text;
	Position	   position;
	pg_wchar	   last;
} Output;

static void
report_zero_byte(const Output *out)
{
	ereport(ERROR,
			(errcode(ERRCODE_CHARACTER_NOT_IN_REPERTOIRE),
			 errmsg("%s has a zero byte at line %d, column %d", out->what,
					out->position.line, out->position.column),
			 errdetail(
				 "It may be UTF-16 without a byte order mark, or joined from files of "
				 "different encodings."),
			 errhint(
				 "Save it as UTF-8, or give UTF-16 its mark, as in '\\xfffe'::bytea || file.  "
				 "For a code page, pass convert_from(file, 'WIN1252').")));
}

static void
report_bad_bytes(const Output *out, const Encoded *file)
{
	ereport(ERROR,
			(errcode(ERRCODE_CHARACTER_NOT_IN_REPERTOIRE),
			 errmsg("%s is not valid %s at line %d, column %d", out->what,
					body_is_utf8(file) ? "UTF-8" : file->charset, out->position.line,
					out->position.column),
			 body_is_utf8(file) ?
				 errhint(
					 "Save it as UTF-8, or name the encoding that it was saved in, as in "
					 "convert_from(file, 'WIN1252').") :
				 errhint(
					 "It may be cut short, or joined from files of different encodings.  "
					 "Save it as UTF-8.")));
}

static void
put(Output *out, pg_wchar c)
{
	char bytes[UTF8_MAX_CHAR_LEN];
	bool ends_crlf = c == '\n' && out->last == '\r';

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

/* Errors call the data "what". */
char *
tsql_decode(const char *what, const char *data, size_t len)
{
	Output		out = {.what = what, .position = {1, 1}};
	Encoded		file = body_by_mark(data, len);
	Conversion	conversion;
	const char *end;

	if (len > TSQL_MAX_SCRIPT_BYTES)
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("%s of %zu bytes is too large", what, len),
						errhint("A script holds up to 16 MB.  Run it in parts.")));

	conversion = body_to_utf8(&file);
	end = file.data + file.len;
	initStringInfo(&out.text);
	for (const char *next = file.data; next < end;)
	{
		pg_wchar c = body_decode(&next, end);

		if (c == 0)
			report_zero_byte(&out);
		if (c == INVALID_CHAR)
			report_bad_bytes(&out, &file);
		put(&out, c);
	}
	if (conversion != CONVERSION_DONE)
		report_bad_bytes(&out, &file);
	body_free_utf8(&file);
	return repalloc(out.text.data, out.text.len + 1);
}

/* Ends a string, and gives its spare room back, as repalloc() does only for a large one. */
char *
tsql_trimmed(StringInfo text)
{
	char *copy;

	if (text->maxlen > (int) ALLOCSET_SEPARATE_THRESHOLD)
		return repalloc(text->data, text->len + 1);
	copy = pstrdup(text->data);
	pfree(text->data);
	return copy;
}

/*
 * Copies part of a script into the server's encoding.  A character which that
 * lacks is an error at the position or, without one, becomes a question mark.
 */
char *
tsql_to_server(const char *utf8, int len, const Position *position)
{
	StringInfoData text;

	initStringInfo(&text);
	if (!body_append_utf8(&text, utf8, len, position == NULL) && position != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_UNTRANSLATABLE_CHARACTER),
				 errmsg("text at line %d, column %d has a character that the database's "
						"encoding lacks",
						position->line, position->column),
				 errhint("Change the text, or use a UTF8 database.")));
	return tsql_trimmed(&text);
}
