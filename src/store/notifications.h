/*
 * notifications.h
 *	  Event notifications, their dialogs, and the events that wait for one.
 */
#ifndef BROKER_NOTIFICATIONS_H
#define BROKER_NOTIFICATIONS_H

#include "store/definitions.h"
#include "store/scan.h"

/* events/types.h has the other codes. */
#define EVENT_QUEUE_ACTIVATION 173

typedef enum Scope
{
	SCOPE_DATABASE = 'd',
	SCOPE_SERVER = 's',
	SCOPE_QUEUE = 'q'
} Scope;

typedef struct Notification
{
	int32		id;
	Scope		scope;
	int32		queue; /* 0 unless that is the scope */
	char	   *name;
	List	   *events; /* of type codes */
	List	   *groups; /* the group that each was named by, or 0 */
	char	   *service;
	pg_uuid_t	broker; /* nil for this database */
	int32		min_severity;
	StoredRole *creator;
	TimestampTz created;
} Notification;

/* The list lasts as long as the cached definitions do. */
extern List				  *notifications_all(void);
extern const Notification *notification_by_id(int32 id);
extern const Notification *notification_by_name(Scope scope, int32 queue,
												const char *name);
extern bool				   notification_calls_workers(int32 queue);
extern void				   notification_insert(Notification *notification);
extern void				   notification_delete(int32 id);
extern void				   notifications_reassign(List *old_roles, Oid heir);

/* A dialog's row outlives its notification for as long as its endpoint does. */
extern void	 event_dialog_add(const Notification *notification, int64 endpoint);
extern int64 event_dialog_newest(int32 notification);
extern List *event_dialogs_below(int32 notification);
extern Oid	 event_dialog_principal(int64 endpoint);
extern void	 event_dialogs_sweep(void);

extern const Notification *event_dialog_notification(int64 endpoint);

/* The backlog holds the events that could not be sent without waiting. */
extern void	 backlog_add(int32 notification, bytea *body);
extern int32 backlog_next_notification(int32 after);
extern int	 backlog_take(int32 notification, bytea **bodies, int most);

#endif
