/*
 * subscription_rows.h
 *	  The subscriptions of queues to topics.
 */
#ifndef BROKER_SUBSCRIPTION_ROWS_H
#define BROKER_SUBSCRIPTION_ROWS_H

#include "store/roles.h"
#include "store/scan.h"

/*
 * A path is a pattern with a dot after each word, the last one too.  The patterns that
 * begin with given words are then those whose paths begin with the path of these words.
 */
typedef struct TopicSubscription
{
	int32			topic;
	char		   *path;
	int32			queue;
	struct varlena *filter; /* a jsonpath, or NULL */
	StoredRole	   *subscriber;
	ItemPointerData tid; /* invalid until it is saved */
} TopicSubscription;

extern void	 subscription_scan_begin(RowScan *scan, int32 topic);
extern bool	 subscription_scan_path(RowScan *scan, const char *path, List **found);
extern List *subscriptions_of_queue(int32 queue, int32 topic, const char *path);
extern bool	 queue_has_subscriptions(int32 queue);
extern void	 subscription_save(const TopicSubscription *subscription);
extern void	 subscription_delete(TopicSubscription *subscription);
extern void	 subscriptions_remove(int32 id, bool is_topic);
extern void	 subscriptions_reassign(List *old_roles, Oid heir);

#endif
