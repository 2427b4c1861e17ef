/*
 * poison.h
 *	  Messages whose receive keeps being undone.
 */
#ifndef BROKER_POISON_H
#define BROKER_POISON_H

#include "shmem/failures.h"
#include "store/messages.h"

/* What becomes of a message after a failure. */
typedef enum Fate
{
	FATE_RETRY, /* hand it out again */
	FATE_DELAY, /* after the queue's retry delay */
	FATE_STOP,	/* turn the queue off */
	FATE_PARK,	/* make it a dead letter */
	FATE_END	/* and end its dialog */
} Fate;

/* The next hand-out of a message. */
typedef struct Attempt
{
	int32		number;
	bool		alone;		/* it has failed before, and must not be part of a batch */
	bool		is_counted; /* it has an entry in shared memory */
	TimestampTz not_before; /* if its fate is a delay */
} Attempt;

static inline bool
queue_is_on(const Queue *queue)
{
	return queue->enabled &&
		   pg_atomic_read_u32(&queue->shared->stopped) != queue->generation;
}

/* poison.c */
extern void	 poison_init(void);
extern Fate	 poison_examine(const Queue *queue, const Message *message, Attempt *attempt);
extern int32 poison_next_attempt(const Queue *queue, const Message *message);
extern void	 poison_note_receive(const Queue *queue, const Message *first,
								 const pg_uuid_t *handle, const Attempt *attempt,
								 bool alone);
extern void	 poison_note_error(const ErrorData *error, bool excused);
extern uint64 poison_progress(void);
extern Fate	  poison_fate(const Queue *queue, const Failure *failure, bool in_dialog);
extern TimestampTz poison_retry_time(const Queue *queue, const Failure *failure);
extern const char *poison_error_text(const Failure *failure);
extern const char *queue_disabled_reason(const Queue *queue, int64 *culprit);
extern void		   queue_switch(Queue *queue, bool on);
extern void		   queue_check_on(const Queue *queue);

/* settle.c */

/* Called in the transaction that makes it durable that a queue has been stopped. */
extern void (*queue_stopped_hook)(const Queue *queue);

typedef enum Settlement
{
	SETTLE_DONE,
	SETTLE_LATER,
	SETTLE_GONE /* the message is no longer where it failed */
} Settlement;

extern Settlement settle_failure(const Failure *failure, bool wait);
extern bool		  settle_stopped_queue(int32 id);
extern bool		  settle_line(int32 queue_id, int64 id);
extern int		  settle_due_messages(const Queue *queue, int limit, TimestampTz *next);
extern void		  message_park(Message *message, const Failure *failure);
extern bool		  line_lock(const Queue *queue, int64 id, bool wait);
extern bool		  line_release(const Queue *queue, Message *head, bool keep_head);

/* dead_letters.c */
extern int64 dead_letters_retry(Oid relation, const int64 *queuing_order);
extern void	 dead_letter_discard(Oid relation, int64 queuing_order, int32 error,
								 const char *description);

#endif
