/*
 * walk_spans.h
 *	  What walk.c needs of walk_spans.c.  Other files use walk.h.
 */
#ifndef BROKER_WALK_SPANS_H
#define BROKER_WALK_SPANS_H

#include "store/walk.h"

extern void walk_sort_spans(Walk *walk);
extern void walk_pass_writer(Walk *walk, SpanKind kind, TransactionId xid);
extern void walk_publish(Walk *walk);

#endif
