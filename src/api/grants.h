/*
 * grants.h
 *	  Warnings that a grant of SEND reaches further than its service.
 */
#ifndef BROKER_GRANTS_H
#define BROKER_GRANTS_H

#include "nodes/pg_list.h"

#include "tsql/name_map.h"

typedef struct SendGrants
{
	MemoryContext context;
	NameMap		 *index;
	List		 *grants;
} SendGrants;

/* While it is set, grants are collected here, to be judged together at a script's end. */
extern SendGrants *deferred_send_grants;

extern void send_grants_warn(const SendGrants *grants);

#endif
