/*
 * census.h
 *	  Counts the messages and dialogs that the current user may watch.
 *
 * The health checks and the diagram work from a census.  It uses these terms:
 *
 * - A user may watch a queue if the user may read it or is a member of pg_monitor.
 * - The patience is how long anything may wait.  What has waited longer is overdue.
 * - A side of a dialog is over if it can send no more, because it has failed or expired,
 *   or its peer has failed or ended.  dialog/dialog.h explains "side" and "held".
 * - A parked message is a dead letter.  A message is behind if it must wait for an
 *   earlier one of its dialog or key that is leased, delayed or parked.
 */
#ifndef BROKER_CENSUS_H
#define BROKER_CENSUS_H

#include "utils/hsearch.h"

#include "dialog/dialog.h"
#include "store/messages.h"

typedef struct QueueCensus
{
	const Queue *queue;
	int64		 ready;
	int64		 delayed;
	int64		 parked;
	int64		 behind;
	int64		 leased;
	TimestampTz	 oldest; /* of the ready messages, or NEVER */

	/* The ready messages other than EndDialog and Error. */
	int64		work;
	TimestampTz oldest_work; /* when the first of them became ready */

	/* The same time for the messages that are behind a leased or delayed one. */
	TimestampTz oldest_blocked;
	int64		blocker; /* the queuing order of that one */
} QueueCensus;

typedef struct ServiceCensus
{
	int32		   id;
	const Service *service;
	const Queue	  *queue;
	int64		   open; /* only in a complete census */

	/*
	 * Counts of the overdue sides that are over, and that the application has not ended.
	 */
	int64 peer_ended;
	int64 failed;
	int64 unread_ends; /* those of peer_ended whose EndDialog is still queued */
} ServiceCensus;

typedef struct HeldCensus
{
	int64		messages;
	int64		dialogs;
	TimestampTz oldest;
	int64		oldest_dialog; /* the id of the side that holds that message */
} HeldCensus;

/* The sides of one service that talk to one far service on one contract. */
typedef struct Traffic
{
	const ServiceCensus *from;
	int32				 contract;
	char				*far_service;
	int64				 first_side; /* the lowest id */
	int64				 initiated;	 /* only in a complete census */
	int64				 held;
	HeldCensus			 waiting;
	HeldCensus			 doomed; /* on overdue dialogs that can send no more */
} Traffic;

typedef enum CensusScope
{
	CENSUS_QUEUES,	/* only messages */
	CENSUS_FAULTS,	/* and the dialogs that are over, or hold messages */
	CENSUS_COMPLETE /* and every other dialog */
} CensusScope;

typedef struct Census
{
	TimestampTz now;
	TimestampTz overdue; /* what has waited since before this is a fault */
	List	   *queues;
	List	   *services;
	List	   *traffic;
	List	   *notifications;
} Census;

/*
 * A callback for sides_visit().  The Dialog has only the side, its peer and its remote
 * row, and no service or queue.  Return false to end the visit.
 */
typedef bool (*SideVisitor)(const Dialog *dialog, void *arg);

/* census.c */
extern void census_take(Census *census, int64 patience, CensusScope scope);

/* census_queues.c */
extern List *census_of_queues(void);

/* census_dialogs.c */
extern void census_count_dialogs(Census *census, HTAB *services, bool complete);
extern bool message_is_pending(const Message *message, TimestampTz overdue);

/* visibility.c */
extern bool		   may_watch_queue(const Queue *queue);
extern bool		   may_read_queue(const Queue *queue);
extern const char *visible_error(const Queue *queue, const char *error);
extern const char *visible_disabled_reason(const Queue *queue, int64 *culprit);
extern const char *visible_transmission_status(const Dialog *dialog);

/* sides.c */
extern int64 side_count_held(const Dialog *dialog);
extern void	 sides_visit(Snapshot snapshot, SideVisitor visit, void *arg);

#endif
