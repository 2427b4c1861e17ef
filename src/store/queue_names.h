/*
 * queue_names.h
 *	  The part of a queue's row that ties it to its view and its routine.
 */
#ifndef BROKER_QUEUE_NAMES_H
#define BROKER_QUEUE_NAMES_H

#include "nodes/pg_list.h"
#include "utils/uuid.h"

typedef struct QueueNames
{
	int32	  id;
	pg_uuid_t uuid;
	char	 *schema;
	char	 *name;
	char	 *routine_schema; /* NULL if it has no routine */
} QueueNames;

extern List		  *queue_names_all(void);
extern QueueNames *queue_names_by_id(int32 id);
extern QueueNames *queue_names_by_name(const char *schema, const char *name);
extern QueueNames *queue_names_claimed_by(Oid relation);
extern QueueNames *queue_names_by_view(Oid relation);
extern Oid		   queue_names_view(const QueueNames *queue);

extern void queue_names_changed(void);
extern void queue_rename(int32 id, const char *schema, const char *name);
extern void queue_move_routine(int32 id, const char *schema);

#endif
