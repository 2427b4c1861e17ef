/*
 * headers.h
 *	  Finds the headers of a message.
 */
#ifndef BROKER_HEADERS_H
#define BROKER_HEADERS_H

#include "store/messages.h"

extern void			   headers_remember(const Message *message);
extern struct varlena *headers_find(int64 id);

#endif
