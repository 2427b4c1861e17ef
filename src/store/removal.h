/*
 * removal.h
 *	  The steps of removing many sides of dialogs that were read by one scan.
 */
#ifndef BROKER_REMOVAL_H
#define BROKER_REMOVAL_H

#include "store/groups.h"
#include "store/id_cursor.h"
#include "store/messages.h"

extern bool endpoint_is_unchanged(const Endpoint *endpoint);
extern bool group_is_founder_alone(IdCursor *groups, const Endpoint *side);
extern bool group_try_remove(IdCursor *groups, const Endpoint *side,
							 const Endpoint *peer);
extern void line_purge_at(IdCursor *lines, const Queue *queue, int64 line);

#endif
