/*
 * access.h
 *	  Finds a queue, checks rights on it, and locks it.
 */
#ifndef BROKER_ACCESS_H
#define BROKER_ACCESS_H

#include "nodes/parsenodes.h"

#include "store/definitions.h"

extern char	 *queue_label(const Queue *queue);
extern Queue *queue_require(Oid relation);
extern bool	  queue_allows(const Queue *queue, Oid role, AclMode right);
extern void	  queue_check_right(const Queue *queue, Oid role, AclMode right);
extern bool	  queue_lock(const Queue *queue, LOCKMODE mode, bool wait);
extern bool	  queue_is_locked(const Queue *queue);
extern Queue *queue_open(Oid relation, Oid role, AclMode right, LOCKMODE mode);
extern bool	  queue_lock_by_id(int32 id, LOCKMODE mode, bool wait, const Queue **queue);
extern void	  queue_check_for_jobs(const Queue *queue);
extern Queue *queue_open_for_jobs(Oid relation, AclMode right);
extern Queue *topic_require(Oid relation);
extern Queue *topic_open(Oid relation, Oid role, AclMode right);

#endif
