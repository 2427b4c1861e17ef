/*
 * activation.h
 *	  The background workers, and the routines that they run.
 *
 * Activation means running a queue's routine when the queue has messages.  This directory
 * uses these terms:
 *
 * - The launcher is the one process that starts all the other workers.  Each time that it
 *   looks for work to start is a round.
 * - A housekeeper does one database's timed and deferred work.  In a review it brings
 *   shared memory up to date with the definitions.
 * - A reader runs a queue's routine, as the queue's execute_as role.
 * - A handler is a routine that is passed its messages as an argument.  Any other routine
 *   receives for itself.
 * - A slot is one of the server's max_worker_processes.  A worker yields when it gives up
 *   its slot or its queue because another needs it.
 * - A seat is the right to be one of a queue's max_readers readers.
 * - A rota lists the queues of one database and role that want a reader.  A reader can go
 *   on to any queue of its rota, unless it is bound, which means that its session has
 *   state that another queue's routine must not see.
 * - An agenda lists a database's queues by the time at which they need the housekeeper.
 * - A database is asleep while no worker may run in it, as during a restore.
 */
#ifndef BROKER_ACTIVATION_H
#define BROKER_ACTIVATION_H

#include "queue/receive.h"
#include "shmem/workers.h"

/* Entry points. */
extern PGDLLEXPORT void broker_launcher_main(Datum arg);
extern PGDLLEXPORT void broker_housekeeper_main(Datum arg);
extern PGDLLEXPORT void broker_reader_main(Datum arg);

/*
 * Hooks through which events/, a higher layer, adds to the workers' duties.  The last two
 * are NULL unless the library is preloaded.
 */
typedef struct EventHooks
{
	TimestampTz (*housekeep)(void); /* returns when it is next needed */
	void (*review)(void);			/* in a review of all queues */
	void (*sweep)(void);			/* after any change of definitions */
	void (*uninstalled)(void);
	void (*launcher_round)(List *databases);
} EventHooks;

extern EventHooks event_hooks;

/* How a worker left, which says whether another is needed. */
typedef enum Departure
{
	DEPARTURE_FAILED,
	DEPARTURE_EARLY,	 /* there may be work left */
	DEPARTURE_TURN_OVER, /* likewise, and the next reader need not pause */
	DEPARTURE_DONE
} Departure;

/* slots.c */
extern int broker_max_reader_workers;

typedef enum Launch
{
	LAUNCH_STARTED,		/* or the worker is no longer needed */
	LAUNCH_MAKING_ROOM, /* an idle worker is exiting, or changing queue */
	LAUNCH_NO_ROOM
} Launch;

extern void	  slots_init(void);
extern void	  slots_take_over(void);
extern void	  slots_reap(void);
extern void	  slots_begin_round(void);
extern Launch slots_launch(WorkerKind kind, SharedDatabase *database, SharedQueue *queue,
						   Oid role);
extern int	  slots_readers_of(const SharedDatabase *database, Oid role);
extern bool	  slots_capped(void);
extern bool	  slots_in_database(const SharedDatabase *database);
extern void	  slots_evict(const SharedDatabase *database);
extern void	  slot_release(Worker *worker, Departure departure);

/* seats.c */
extern bool		   seat_is_free(SharedQueue *queue, dsa_pointer database, Oid role);
extern void		   seat_take(Worker *worker, SharedQueue *queue);
extern void		   seat_give_up(SharedQueue *queue, Departure departure);
extern void		   seat_bind(void);
extern bool		   seat_change(Departure departure);
extern TimestampTz note_reader_failure(SharedQueue *queue, const char *unlogged_error);

/* session.c */
extern void session_begin(void);
extern bool session_login_is_current(void);
extern bool session_can_be_passed_on(void);
extern void session_begin_clean_transaction(void);
extern void session_reset(void);

/* exclusive_use.c */
extern bool database_is_wanted_alone(Oid database);

/* worker.c */
extern void worker_start(Datum arg);
extern void worker_leave(Departure how);
extern void worker_check_requests(void);
extern bool worker_try(void (*work)(void *), void *arg, ErrorData **error);
extern void worker_release_replication_slots(void);
extern void worker_begin_transaction(void);
extern void worker_commit(void);
extern void worker_report_idle(void);
extern bool worker_pin_extension(ExtensionState *state);
extern void worker_disable_transaction_timeout(void);
extern void worker_fix_settings(void);

/* routine.c */
extern void	 routine_choose(Queue *queue, const char *name);
extern char *routine_label(const Queue *queue);
extern Oid	 schema_of_extension(void);
extern Oid	 routine_look_up(const Queue *queue);
extern bool	 routine_is_entrusted(const Queue *queue, Oid role);
extern Oid	 routine_find(const Queue *queue);
extern Oid	 routine_check_role(const Queue *queue, bool being_set);
extern bool	 queue_is_activated(const Queue *queue);

#define queue_has_handler(queue) \
	((queue)->routine_kind == ROUTINE_HANDLER || \
	 (queue)->routine_kind == ROUTINE_BATCH_HANDLER)

/* handler.c */
extern void	 handler_init(void);
extern bool	 handler_run(const Queue *queue, void (*on_start)(void), pg_uuid_t *handle);
extern int64 handler_run_here(const Queue *queue);

/* drain.c */
extern int64 queue_drain(Oid relation, int64 due_within);

/* monitors.c */
extern void monitors_review(SharedDatabase *database);
extern void monitors_review_queue(SharedDatabase *database, SharedQueue *shared);
extern void monitors_forget(SharedDatabase *database);

#endif
