/*
 * events.h
 *	  Event notifications.  docs/architecture.md says why no event is lost.
 */
#ifndef BROKER_EVENTS_H
#define BROKER_EVENTS_H

#include "events/types.h"

/* notifications.c */
typedef struct NotificationName
{
	const char *name;
	const char *scope;
	const Oid  *queue; /* NULL if none is given */
} NotificationName;

typedef struct NotificationOptions
{
	List		*events; /* of names */
	const char	*service;
	const char	*broker_instance;
	const int32 *min_severity;
} NotificationOptions;

extern void notification_create(const NotificationName	  *name,
								const NotificationOptions *options, bool if_not_exists);
extern void notification_drop(const NotificationName *name, bool if_exists);
extern void notification_remove(const Notification *notification);
extern bool notification_is_entitled(const Notification *notification);

#endif
