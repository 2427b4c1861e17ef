/*
 * feed.h
 *	  A body as libxml2 is given it.  Private to this directory.
 */
#ifndef BROKER_BODY_FEED_H
#define BROKER_BODY_FEED_H

#include "body/encoding.h"
#include "body/problem.h"

#define WRAPPER "broker.body"
#define WRAPPER_START "<" WRAPPER ">"
#define WRAPPER_END "</" WRAPPER ">"

/* A chunk stops growing at CHUNK_SIZE, which a character and the wrapper can overrun. */
#define CHUNK_SIZE 3900
#define CHUNK_SLACK (UTF8_MAX_CHAR_LEN + sizeof(WRAPPER_START WRAPPER_END))

/* What the last character read is part of */
typedef enum Markup
{
	IN_TEXT,
	IN_DECLARATION,
	AFTER_OPEN, /* "<" */
	AFTER_BANG, /* "<!" */
	IN_TAG,
	IN_VALUE,
	IN_COMMENT,
	IN_CDATA,
	IN_INSTRUCTION
} Markup;

typedef struct BodyFeed
{
	XmlProblem *problem;
	const char *next;
	const char *end;
	int			line;
	bool		after_cr;
	Markup		markup;
	int			run;		 /* characters seen of the markup's terminator */
	pg_wchar	quote;		 /* that opened the attribute value */
	int			nattributes; /* so far in this tag */
	bool		finished;	 /* the last chunk has been made */
	int			chunk_len;
	int			chunk_sent;
	char		chunk[CHUNK_SIZE + CHUNK_SLACK];
} BodyFeed;

extern void body_feed_begin(BodyFeed *feed, const char *data, size_t len,
							XmlProblem *problem);
extern void body_feed_refill(BodyFeed *feed);
extern int	body_feed_take(BodyFeed *feed, char *buffer, int size);

static inline bool
body_feed_needs_refill(const BodyFeed *feed)
{
	return feed->chunk_sent == feed->chunk_len && !feed->finished;
}

#endif /* BROKER_BODY_FEED_H */
