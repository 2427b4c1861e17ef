/*
 * crashes.c
 *	  Counts the failure of a message whose reader has crashed the server.
 *
 * A crash wipes shared memory, and the WAL of the receive may never have been written.
 * So each activated reader keeps a note, which is a small file that names the message
 * it last received.  We never sync the note, because the operating system survives such
 * a crash.  A reader removes its note when it exits, even if the postmaster ends it
 * because another process has crashed.  A note that is still there after a restart
 * therefore belongs to the process that died.
 *
 * The note has the number of the attempt, which carries the count of failures from one
 * crash to the next.  Each crash leaves a note of its own, so the notes that name a
 * message are also the count of its crashes.  We write to no table until the message is
 * delayed or parked.
 *
 * A note is of no use if the crash also undoes the row that it names.  That can happen,
 * because the broker's workers do not wait for the WAL when they store a message or make
 * it ready.  The message would come again as if nothing had happened, and crash the server
 * again.  So a reader flushes the WAL before it handles a message that has been delayed by
 * a failure, and for a while after any reader's crash it does so for every message.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "access/parallel.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "postmaster/interrupt.h"
#include "storage/fd.h"
#include "storage/ipc.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

#include "queue/access.h"
#include "queue/crashes.h"
#include "store/finding.h"

/* In the data directory.  A note's name starts with the OID of its database. */
#define NOTE_DIRECTORY "pg_broker_readers"

#define NOTE_FORMAT 1

/* How long after a crash readers flush the WAL for every message. */
#define CAUTION MILLISECONDS(10 * 60 * 1000)

typedef struct Note
{
	uint32	  format;
	int		  postmaster;
	pg_uuid_t queue;
	uint32	  generation;

	/* The first message of the receive. */
	int64		queuing_order;
	int16		lane;
	int64		place;
	TimestampTz enqueued_at;
	int32		attempt;

	bool  alone;
	int64 last_place; /* of any message of the receive */
} Note;

static char note_path[MAXPGPATH];
static int	note_file = -1;
static Note latest;

/* This may be called from a signal handler, or in a critical section. */
void
crash_note_remove(void)
{
	if (note_file >= 0)
		(void) unlink(note_path);
}

static void
remove_at_exit(int code, Datum arg)
{
	crash_note_remove();
}

/*
 * Handles SIGQUIT, with which the postmaster ends all processes when one has crashed.
 *
 * If this reader is running a parallel query, the process that crashed may have been
 * one of its workers, so we keep the note.  We mark it like that of a batch, so that no
 * message is blamed.  The next attempt is then made alone and without parallel workers.
 */
static void
remove_and_quit(SIGNAL_ARGS)
{
	latest.alone = false;
	if (!ParallelContextActive() ||
		pg_pwrite(note_file, &latest, sizeof(Note), 0) != sizeof(Note))
		crash_note_remove();
	SignalHandlerForCrashExit(postgres_signal_arg);
}

static bool
create_note(void)
{
	snprintf(note_path, sizeof(note_path), NOTE_DIRECTORY "/%u.%d.%lld", MyDatabaseId,
			 MyProcPid, (long long) MyStartTimestamp);
	if (MakePGDirectory(NOTE_DIRECTORY) < 0 && errno != EEXIST)
		return false;
	note_file = BasicOpenFile(note_path, O_WRONLY | O_CREAT | PG_BINARY);
	if (note_file < 0)
		return false;
	ReserveExternalFD();
	pqsignal(SIGQUIT, remove_and_quit);
	on_proc_exit(remove_at_exit, 0);
	return true;
}

/*
 * Writes the note after an activated reader has received.  If that fails, we log the
 * problem once and the reader carries on.
 */
void
crash_note_write(const Receiver *receiver)
{
	static bool	   complained;
	const Message *first = &receiver->first;
	TimestampTz	   cautious_until = tables_database()->cautious_until;
	Note		   note;

	/* The receive's own record comes after the commit of whoever wrote the row. */
	if (first->attempts > 0 ||
		(cautious_until != 0 && GetCurrentTimestamp() < cautious_until))
		XLogFlush(XactLastRecEnd);

	memset(&note, 0, sizeof(note));
	note.format = NOTE_FORMAT;
	note.postmaster = PostmasterPid;
	note.queue = receiver->queue->uuid;
	note.generation = receiver->queue->generation;
	note.queuing_order = first->queuing_order;
	note.lane = first->lane;
	note.place = first->place;
	note.enqueued_at = first->enqueued_at;
	note.attempt = receiver->first_attempt.number;
	note.alone = receiver->count == 1;
	note.last_place = receiver->last_place;
	latest = note;

	/*
	 * The message has failed before.  If it causes a crash again, that must happen in
	 * this process, and not in a parallel worker, for the message to get the blame.
	 */
	if (receiver->first_attempt.alone)
		(void) set_config_option("max_parallel_workers", "0", PGC_USERSET, PGC_S_SESSION,
								 GUC_ACTION_LOCAL, true, 0, false);
	if (((note_file >= 0 || create_note()) &&
		 pg_pwrite(note_file, &note, sizeof(note), 0) == sizeof(note)) ||
		complained)
		return;
	complained = true;
	ereport(LOG, (errcode_for_file_access(),
				  errmsg("could not write file \"%s\": %m", note_path)));
}

/*
 * Empties the note when a reader moves to another queue, so that a crash there is not
 * blamed on the last message of this one.
 */
void
crash_note_clear(void)
{
	uint32 no_format = 0;

	latest.format = no_format;
	if (note_file >= 0 &&
		pg_pwrite(note_file, &no_format, sizeof(no_format), offsetof(Note, format)) < 0)
		crash_note_remove();
}

static bool
read_note(const char *path, Note *note)
{
	FILE *file = AllocateFile(path, PG_BINARY_R);
	bool  whole = file != NULL && fread(note, sizeof(Note), 1, file) == 1;

	if (file != NULL)
		FreeFile(file);
	return whole && note->format == NOTE_FORMAT;
}

/*
 * Finds the message that a note names.  Returns NULL if it is gone or has been parked, or
 * if its queue has been switched on again since, which resets the counts.
 */
static const Queue *
find_named(const Note *note, Message *message)
{
	const Queue *queue = queue_by_uuid(&note->queue);

	return queue != NULL && queue->generation == note->generation &&
				   message_find(queue, note->queuing_order, NULL, message) &&
				   message->enqueued_at == note->enqueued_at &&
				   message->lane < LANE_PARKED ?
			   queue :
			   NULL;
}

/*
 * Returns how often a message has crashed the server.  It is parked at the limit, so
 * any notes beyond that number were written after somebody retried it, and count anew.
 */
static int32
crashes_of(const Queue *queue, const Message *message, List *notes)
{
	int32	  count = 0;
	ListCell *cell;

	foreach(cell, notes)
		count += ((const Note *) lfirst(cell))->queuing_order == message->queuing_order;
	return (count - 1) % Max(queue->max_attempts, 1) + 1;
}

/*
 * Counts the failure that one of the notes records.  If its message is elsewhere now, then
 * either the row has that failure already, or the crash has undone the row's last move.
 */
static void
count_failure(SharedDatabase *database, const Note *note, List *notes)
{
	Message		 message;
	const Queue *queue = find_named(note, &message);
	Failure		 failure;

	if (queue == NULL || message.lane != note->lane || message.place != note->place)
		return;

	/*
	 * If the postmaster has changed too, the whole machine may have gone down.  So we
	 * do not blame the message in that case, unless it had failed before.
	 */
	failure =
		(Failure){.key = poison_key(&message),
				  .queue = queue->base.id,
				  .generation = queue->generation,
				  .lane = message.lane,
				  .alone = note->alone &&
						   (note->postmaster == PostmasterPid || note->attempt > 1),
				  .crashes = crashes_of(queue, &message, notes),
				  .count = note->attempt,
				  .xid = message.undone,
				  .time = GetCurrentTimestamp(),
				  .error =
					  "the reader's process crashed or was killed; see the server log"};
	poison_record(database, &failure,
				  poison_fate(queue, &failure, line_is_dialog(message.line)),
				  queue->shared, message.queuing_order, &(pg_uuid_t){{0}});
	if (!note->alone)
		pg_atomic_write_u64(&queue->shared->alone_through,
							Max(pg_atomic_read_u64(&queue->shared->alone_through),
								(uint64) note->last_place));
	ereport(LOG,
			(errmsg("broker reader of queue %s crashed at attempt %d of the message with queuing_order %lld",
					queue_label(queue), note->attempt,
					(long long) message.queuing_order)));
}

/*
 * Returns this database's notes that still apply, and removes the others.  We keep their
 * files, in case the server crashes again before their messages have been dealt with.
 */
static List *
read_notes(SharedDatabase *database)
{
	const char	  *prefix = psprintf("%u.", MyDatabaseId);
	DIR			  *directory = AllocateDir(NOTE_DIRECTORY);
	List		  *notes = NIL;
	struct dirent *entry;

	if (directory == NULL && errno == ENOENT)
		return NIL;
	while ((entry = ReadDirExtended(directory, NOTE_DIRECTORY, LOG)) != NULL)
	{
		const char *path = psprintf(NOTE_DIRECTORY "/%s", entry->d_name);
		Note	   *note = palloc(sizeof(Note));
		Message		message;

		if (strncmp(entry->d_name, prefix, strlen(prefix)) != 0)
			continue;
		database->cautious_until = GetCurrentTimestamp() + CAUTION;
		if (read_note(path, note) && find_named(note, &message) != NULL)
			notes = lappend(notes, note);
		else
			(void) unlink(path);
	}
	FreeDir(directory);
	return notes;
}

/*
 * Counts the crashes that the notes record.  The housekeeper calls this before it first
 * lets readers start.
 */
void
crash_notes_read(SharedDatabase *database)
{
	List	 *notes;
	ListCell *cell;

	if (database->crashes_counted)
		return;
	notes = read_notes(database);
	foreach(cell, notes)
		count_failure(database, lfirst(cell), notes);
	database->crashes_counted = true;
}
