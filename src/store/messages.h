/*
 * messages.h
 *	  The messages of all queues.
 */
#ifndef BROKER_MESSAGES_H
#define BROKER_MESSAGES_H

#include "store/definitions.h"
#include "store/ids.h"
#include "store/walk.h"

/*
 * A queue's messages are divided into lanes, and ordered within a lane by
 * "place".  The ready lanes come first, highest priority first; there, place is
 * a number drawn on entering the lane.
 */
#define ready_lane(priority) ((int16) - (priority))
#define lane_is_ready(lane) ((lane) < 0)
#define lane_bit(lane) (1U << ((lane) + PRIORITY_HIGHEST))
#define LANE_DELAYED 1	/* place is the time when it falls due */
#define LANE_BEHIND 2	/* written only by version 1.0; see settle_old_followers() */
#define LANE_PARKED 3	/* a dead letter; place is the queuing order */
#define LANE_RECEIVED 4 /* retained */
#define LANE_SENT 5		/* retained */

/* A message in one of these holds back the later ones of its line. */
#define lane_blocks_line(lane) ((lane) == LANE_DELAYED || (lane) == LANE_PARKED)

/*
 * Within a line, messages are ordered by "position".  In a dialog that is the
 * sequence number, except that timers and then errors go before all others.
 * With a key it is the place that the message first had in a ready lane.
 */
#define FIRST_TIMER_POSITION (-(INT64CONST(1) << 62))
#define FIRST_ERROR_POSITION (-(INT64CONST(1) << 61))

/* What a dead letter remembers of a dialog that has been ended. */
typedef struct Origin
{
	pg_uuid_t handle;
	pg_uuid_t conversation_id;
	pg_uuid_t group;
	int32	  service;
	int32	  contract;
	text	 *far_service;
} Origin;

/* The pointers are into a buffer, and last until the scan or walk moves on. */
typedef struct Message
{
	int32			queue;
	int16			lane;
	int64			place;
	int64			queuing_order;
	int64			line;
	int64			position;
	TimestampTz		enqueued_at;
	int32			type;
	int16			priority;
	int32			attempts; /* failures that have been made durable */
	struct varlena *body;	  /* NULL if empty; these three may be toasted */
	struct varlena *key;
	struct varlena *last_error;
	bool			has_origin;
	Origin			origin;

	ItemPointerData tid;
	TransactionId	undone; /* see row_undone_receive() */
} Message;

/* messages.c */
extern void	 message_decode(RowScan *scan, Message *message);
extern int64 messages_insert(const Queue *queue, const Message *model, bytea **bodies,
							 int count, int64 delay);
extern void	 message_insert_copy(const Message *message);
extern bool	 message_consume(Walk *walk, const Queue *queue, const Message *message);
extern bool	 message_delete(const Queue *queue, Message *message, bool wait);
extern bool	 message_rewrite(const Queue *queue, Message *message, bool wait);
extern bool	 message_make_ready(const Queue *queue, Message *message, bool wait);

/* lanes.c */
extern void lanes_announce(const Queue *queue, const Message *first, const Message *last);
extern void lanes_expect_return(const Queue *queue, const Message *message);
extern bool lane_hides(const Queue *queue, const Message *message);
extern bool line_hides(const Queue *queue, const Message *message);
extern bool line_starts_with(const Message *message, Snapshot snapshot);
extern uint32 lanes_in_use(const Queue *queue);
extern void	  lane_walk_begin(Walk *walk, const Queue *queue, int16 lane,
							  Snapshot snapshot);
extern void	  line_walk_begin(Walk *walk, const Queue *queue, int64 line,
							  Snapshot snapshot);
extern bool	  message_walk_next(Walk *walk, Message *message);
extern void	  queue_scan_begin(RowScan *scan, int32 queue, Snapshot snapshot);
extern void	  lane_scan_begin(RowScan *scan, int32 queue, int16 lane, Snapshot snapshot);
extern void	  line_scan_begin(RowScan *scan, int64 line);
extern void	  all_messages_scan_begin(RowScan *scan);
extern bool	  message_scan_next(RowScan *scan, Message *message);
extern bool	  message_scan_copy(RowScan *scan, Message *message);
extern bool	  line_purge(const Queue *queue, int64 line, bool wait);

#endif
