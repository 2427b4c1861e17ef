/*
 * text.h
 *	  Makes arbitrary bytes fit for the place where they go.
 */
#ifndef WORKER_TEXT_H
#define WORKER_TEXT_H

#include "lib/stringinfo.h"

extern void		   append_readable(StringInfo out, const char *bytes, int length,
								   bool only_ascii);
extern void		   append_percent_encoded(StringInfo out, const char *text);
extern void		   append_ascii_json(StringInfo out, const char *json);
extern void		   append_array_element(StringInfo array, const char *text);
extern char		  *text_on_one_line(const char *text);
extern const char *text_end(const char *text, int most_bytes);

#endif
