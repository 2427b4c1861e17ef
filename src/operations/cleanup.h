/*
 * cleanup.h
 *	  Removes many sides of dialogs at once.
 */
#ifndef BROKER_CLEANUP_H
#define BROKER_CLEANUP_H

#include "nodes/pg_list.h"

typedef struct Cleanup
{
	const char *service;	/* NULL for all whose queue the user may receive from */
	List	   *states;		/* of codes, such as "DI" */
	bool		any_state;	/* whatever the list says */
	int64		older_than; /* microseconds */
	int64		max_count;
	bool		force;
	bool		dry_run;
} Cleanup;

extern int64 cleanup_conversations(const Cleanup *request);

#endif
