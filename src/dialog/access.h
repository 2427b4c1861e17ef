/*
 * access.h
 *	  Finds definitions by what a user typed, and checks rights on queues.
 */
#ifndef BROKER_ACCESS_H
#define BROKER_ACCESS_H

#include "nodes/parsenodes.h"

#include "store/definitions.h"

extern const char *definition_noun(DefinitionKind kind);
extern const char *definition_near_miss(DefinitionKind kind, const char *name);
extern void		  *definition_require(DefinitionKind kind, const char *name);

extern void *definition_use(DefinitionKind kind, const char *name);

extern Oid	  database_owner(void);
extern char	 *queue_label(const Queue *queue);
extern Queue *queue_require(Oid relation);
extern bool	  queue_allows(const Queue *queue, Oid role, AclMode right);
extern void	  queue_check_right(const Queue *queue, Oid role, AclMode right);
extern bool	  queue_lock(const Queue *queue, LOCKMODE mode, bool wait);
extern Queue *queue_open(Oid relation, Oid role, AclMode right, LOCKMODE mode);

#endif
