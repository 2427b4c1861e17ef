/*
 * charset.h
 *	  Turning the bytes of a file into UTF-8.
 */
#ifndef BROKER_BODY_CHARSET_H
#define BROKER_BODY_CHARSET_H

/* Some bytes, and the encoding that they say they are in */
typedef struct Encoded
{
	const char *data; /* after any byte order mark */
	size_t		len;
	char		charset[NAMEDATALEN]; /* empty for UTF-8 */
} Encoded;

typedef enum Conversion
{
	CONVERSION_DONE,
	CONVERSION_BAD_BYTES,
	CONVERSION_UNKNOWN_CHARSET,
} Conversion;

extern Encoded	  body_by_mark(const char *data, size_t len);
extern Encoded	  body_by_declaration(const char *data, size_t len);
extern bool		  body_starts_declaration(const char *data, size_t len);
extern Conversion body_to_utf8(Encoded *bytes);
extern void		  body_free_utf8(Encoded *bytes);

static inline bool
body_is_utf8(const Encoded *bytes)
{
	return bytes->charset[0] == '\0';
}

#endif /* BROKER_BODY_CHARSET_H */
