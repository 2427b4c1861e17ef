/*
 * traces.c
 *	  Notices errors, deadlocks, lock waits and logins, in any process.
 *
 * We catch most of these in emit_log_hook, on their way to the server's log.  Nothing may
 * fail there, and the catalogs may be out of reach, so we only copy the facts to the
 * ring.  The housekeeper makes the documents later.
 */
#include "postgres.h"

/* The layout of Port does not depend on this, and we can then build without GSSAPI. */
#undef ENABLE_GSS

#include "access/parallel.h"
#include "access/xact.h"
#include "commands/event_trigger.h"
#include "libpq/libpq-be.h"
#include "mb/pg_wchar.h"
#include "tcop/tcopprot.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "events/server.h"
#include "queue/receive.h"
#include "shmem/workers.h"

#define LONGEST_TEXT 8192
#define LONGEST_NAME 256

static emit_log_hook_type next_log_hook;

/* Has the client logged in?  See ends_login(). */
static bool logged_in;

/*
 * The start time of the last transaction that handled an event.  If that one failed, its
 * transaction block is still open, and later errors in the block must be ignored too.
 */
static TimestampTz handler_start;

static char *
append(char *next, const char *string, size_t longest)
{
	size_t length = string ? strnlen(string, longest - 1) : 0;

	if (length > 0)
		memcpy(next, string, length);
	next[length] = '\0';
	return next + length + 1;
}

static void
put(int32 code, int32 severity, int sqlstate, const char *text, const char *detail)
{
	static union
	{
		Trace trace;
		char  bytes[sizeof(Trace) + 2 * LONGEST_TEXT + TRACE_STRINGS * LONGEST_NAME];
	} buffer;
	const Port *port = MyProcPort;
	char	   *next = buffer.bytes + offsetof(Trace, strings);

	buffer.trace = (Trace){.time = GetCurrentTimestamp(),
						   .code = code,
						   .severity = severity,
						   .sqlstate = sqlstate,
						   .pid = MyProcPid,
						   .encoding = GetDatabaseEncoding(),
						   .database = MyDatabaseId,
						   .role = MyProc->roleId,
						   .xid = GetTopTransactionIdIfAny(),
						   .is_system = port == NULL};
	next = append(next, text, LONGEST_TEXT);
	next = append(next, detail, LONGEST_TEXT);
	next = append(next, port ? port->database_name : NULL, LONGEST_NAME);
	next = append(next, port ? port->user_name : NULL, LONGEST_NAME);
	next = append(next, port ? port->remote_host : NULL, LONGEST_NAME);
	next = append(next, port && !logged_in ? port->application_name : application_name,
				  LONGEST_NAME);
	buffer.trace.size = (uint32) (next - buffer.bytes);
	traces_put(&buffer.trace);
}

static int32
severity_of(const ErrorData *error)
{
	int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);

	if (error->elevel < ERROR)
		return 10;
	if (category == ERRCODE_INTERNAL_ERROR)
		return 23;
	if (error->elevel > ERROR)
		return 20;
	return category == ERRCODE_INSUFFICIENT_RESOURCES ||
				   category == ERRCODE_SYSTEM_ERROR ?
			   17 :
			   16;
}

/*
 * Returns the error's message, or a substitute if it may reveal a secret.  A syntax error
 * quotes a token of the statement, and other errors may quote a value.
 */
static const char *
safe_message(const ErrorData *error)
{
	if (error->sqlerrcode == ERRCODE_SYNTAX_ERROR &&
		((debug_query_string != NULL && text_may_hold_secret(debug_query_string)) ||
		 (error->internalquery != NULL && text_may_hold_secret(error->internalquery))))
		return "syntax error in a statement that may hold a secret";
	if (error->message != NULL && text_shows_secret(error->message))
		return "message that may hold a secret";
	return error->message;
}

static bool
is_message(const ErrorData *error, const char *start)
{
	return error->detail_log != NULL && error->message_id != NULL &&
		   strncmp(error->message_id, start, strlen(start)) == 0;
}

/*
 * Is this process sending or receiving events?  Its errors must not raise events then, or
 * one failure could cause the next without end.
 */
static bool
is_handling_event(void)
{
	return transaction_handles_event ||
		   (MyReaderQueue != NULL && MyReaderQueue->takes_events) ||
		   (IsAbortedTransactionBlockState() &&
			handler_start == GetCurrentTransactionStartTimestamp());
}

static void
notice_report(const ErrorData *error)
{
	int32 severity = severity_of(error);

	if (is_message(error, "process %d still waiting for ") &&
		subscribers_want(EVENT_BLOCKED_PROCESS, 0))
		put(EVENT_BLOCKED_PROCESS, 0, 0, error->message, error->detail_log);
	if (error->elevel < WARNING)
		return;
	if (is_message(error, "deadlock detected") && subscribers_want(EVENT_DEADLOCK, 0))
		put(EVENT_DEADLOCK, 0, 0, error->detail, error->detail_log);
	if (error->elevel == FATAL && MyProcPort != NULL && !logged_in &&
		subscribers_want(EVENT_LOGIN_FAILED, 0))
		put(EVENT_LOGIN_FAILED, 0, error->sqlerrcode, error->message, NULL);

	/*
	 * The leader reports a parallel worker's error again.  We leave the event to the
	 * leader, since only it knows whether it is handling an event.
	 */
	if (IsParallelWorker() && error->output_to_client)
		return;
	if (subscribers_want(EVENT_ERRORLOG, severity))
		put(EVENT_ERRORLOG, severity, error->sqlerrcode, safe_message(error), NULL);
}

static void
follow_log(ErrorData *error)
{
	/* After a PANIC the buffer is lost, and its lock may never be free. */
	if (error->elevel < PANIC && !is_handling_event())
		notice_report(error);
	if (next_log_hook != NULL)
		next_log_hook(error);
}

/*
 * Is this commit the last step of the login?  That is the backend's first commit, unless
 * the database has login triggers.  They run in a second transaction, and can still refuse
 * the client.  The condition is the one under which EventTriggerOnLogin() starts that.
 */
static bool
ends_login(void)
{
#if PG_VERSION_NUM >= 170000
	static int commits;

	return ++commits > 1 || !event_triggers || !MyDatabaseHasLoginEventTriggers;
#else
	return true;
#endif
}

static void
at_transaction_end(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
		return;
	if (transaction_handles_event)
		handler_start = GetCurrentTransactionStartTimestamp();
	transaction_handles_event = false;
	if (likely(logged_in) || event != XACT_EVENT_COMMIT || !ends_login())
		return;
	if (MyProcPort != NULL && subscribers_want(EVENT_LOGIN, 0))
		put(EVENT_LOGIN, 0, 0, NULL, NULL);
	logged_in = true;
}

void
traces_init(void)
{
	next_log_hook = emit_log_hook;
	emit_log_hook = follow_log;
	RegisterXactCallback(at_transaction_end, NULL);
}
