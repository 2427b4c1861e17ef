/*
 * session.c
 *	  Counts T-SQL's transactions, and says when PostgreSQL's is to end.
 *
 * T-SQL's transaction is open only while the real one is, so the end of that
 * resets everything here.  Where PL/pgSQL cannot commit, as in a trigger or in a
 * transaction block, the caller's transaction counts as the outermost one.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "runtime/runtime.h"

#define DEEPEST_TRIGGER 32

typedef struct Session
{
	int	 count;		   /* how many of T-SQL's transactions are open */
	bool inside;	   /* the first of them was inside the caller's transaction */
	bool doomed;	   /* XACT_STATE() is -1 */
	bool read_only;	   /* the transaction is doomed, and is not merely a caller's guard */
	bool aborted;	   /* the transaction is doomed, and COMMIT is refused too */
	bool undone;	   /* a guard has undone what followed a savepoint */
	bool has_locks;	   /* sp_getapplock has taken a lock for the transaction */
	bool rolling_back; /* the error that is on its way stands for a ROLLBACK */
	bool error_aborts; /* the last error caught stood for a ROLLBACK, or left a converted trigger */
} Session;

static Session session;
static bool	   outlasts; /* T-SQL's transaction goes on in the next real one */

/*
 * The name of the converted trigger that is running at each depth, and the role that
 * it runs as
 */
static struct
{
	char name[NAMEDATALEN];
	Oid	 user;
} triggers[DEEPEST_TRIGGER + 1];

/*
 * The settings of XACT_ABORT that the running routines have passed to their
 * callees, innermost last.  Each is the level of the subtransaction that passed
 * it, negated for OFF, so that an error can take back those of the routines that
 * it has ended.  They last no longer than the client's command.
 */
static List		  *xact_aborts;
static TimestampTz xact_aborts_command;

static void
refuse_commit(void)
{
	ereport(ERROR, (errcode(ERRCODE_IN_FAILED_SQL_TRANSACTION),
					errmsg("cannot commit a transaction that an error has doomed"),
					errdetail("SQL Server error 3930."),
					errhint(session.aborted ? "Roll back when XACT_STATE() is -1." :
											  "Roll back to the savepoint first.")));
}

/* SQL Server rolls back what an activated procedure leaves open, and so gives its messages back. */
static void
check_reader_has_ended(void)
{
	if (MyBgworkerEntry != NULL && session.count > 0 && !session.inside && !outlasts &&
		TransactionIdIsValid(GetTopTransactionIdIfAny()))
		ereport(ERROR, (errcode(ERRCODE_INVALID_TRANSACTION_TERMINATION),
						errmsg("T-SQL has left a transaction open"),
						errdetail("SQL Server error 266."),
						errhint("Commit or roll back on every path, also in CATCH.")));
}

static int
trigger_depth(void)
{
	return DatumGetInt32(OidFunctionCall0(F_PG_TRIGGER_DEPTH));
}

static void
at_transaction_end(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
	{
		if (session.aborted || session.undone)
			refuse_commit();
		check_reader_has_ended();
	}
	else
	{
		session = outlasts ? (Session){.count = session.count} : (Session){0};
		outlasts = false;
		if (event == XACT_EVENT_ABORT)
			memset(triggers, 0, sizeof(triggers));
	}
}

static void
at_subtransaction_end(SubXactEvent event, SubTransactionId own, SubTransactionId parent,
					  void *arg)
{
	int level = GetCurrentTransactionNestLevel();

	/* A setting that outlasts its subtransaction belongs to the parent from now on. */
	for (int i = list_length(xact_aborts) - 1;
		 event == SUBXACT_EVENT_COMMIT_SUB && i >= 0 &&
		 abs(list_nth_int(xact_aborts, i)) >= level;
		 i--)
		lfirst_int(list_nth_cell(xact_aborts, i)) =
			list_nth_int(xact_aborts, i) > 0 ? level - 1 : 1 - level;
	if (event != SUBXACT_EVENT_ABORT_SUB)
		return;
	while (xact_aborts != NIL &&
		   abs(llast_int(xact_aborts)) >= GetCurrentTransactionNestLevel())
		xact_aborts = list_delete_last(xact_aborts);
	session.error_aborts = session.rolling_back;
	session.rolling_back = false;
	for (int depth = trigger_depth() + 1; depth <= DEEPEST_TRIGGER; depth++)
	{
		session.error_aborts |= OidIsValid(triggers[depth].user);
		triggers[depth].user = InvalidOid;
	}

	/*
	 * The client's savepoint has undone whatever doomed the transaction.  An error that
	 * reaches the client leaves no error context.  ROLLBACK TO SAVEPOINT may have one, but
	 * marks the block as failed while it runs, which an EXCEPTION clause does not.
	 */
	if (error_context_stack == NULL || TransactionBlockStatusCode() == 'E')
		session = (Session){0};
}

static void
watch_transactions(void)
{
	static bool registered;

	if (!registered)
	{
		RegisterXactCallback(at_transaction_end, NULL);
		RegisterSubXactCallback(at_subtransaction_end, NULL);
	}
	registered = true;
}

static bool
may_commit(void)
{
	return SPI_inside_nonatomic_context() && !IsSubTransaction();
}

int
session_count(void)
{
	return session.count + (session.count > 0 ? session.inside : !may_commit());
}

int
session_state(void)
{
	return session_count() == 0 ? 0 : session.doomed ? -1 : 1;
}

bool
session_autocommits(void)
{
	return session_count() == 0;
}

void
session_begin_tran(const char *isolation)
{
	int needed = isolation == NULL							   ? XACT_READ_UNCOMMITTED :
				 pg_strcasecmp(isolation, "serializable") == 0 ? XACT_SERIALIZABLE :
																 XACT_REPEATABLE_READ;

	if (XactIsoLevel < needed)
		ereport(ERROR,
				(errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				 errmsg(
					 "cannot raise the isolation level of a transaction that has begun"),
				 errhint("Call the procedure outside a transaction, or begin one at level %s.",
						 isolation)));
	watch_transactions();
	if (session.count++ > 0)
		return;
	session.inside = !may_commit();

	/* An earlier error under a caller's guard has doomed no transaction of T-SQL's. */
	session.doomed = session.aborted;
}

static void
require_transaction(const char *verb, int number)
{
	if (session_count() == 0)
		ereport(ERROR, (errcode(ERRCODE_NO_ACTIVE_SQL_TRANSACTION),
						errmsg("there is no transaction to %s", verb),
						errdetail("SQL Server error %d.", number),
						errhint("Test @@TRANCOUNT first.")));
}

void
session_check_write(void)
{
	if (session.read_only && session_count() > 0)
		ereport(ERROR, (errcode(ERRCODE_IN_FAILED_SQL_TRANSACTION),
						errmsg("cannot write in a transaction that an error has doomed"),
						errdetail("SQL Server error 3930."),
						errhint("Roll back first when XACT_STATE() is -1.")));
}

/* Each of the next three returns true if its caller is to end the real transaction. */
bool
session_commit(void)
{
	require_transaction("commit", 3902);
	if (session.aborted || session.undone)
		refuse_commit();
	session.count = Max(session.count - 1, 0);
	return session.count == 0 && may_commit();
}

/*
 * Inside a caller's transaction, the only way to roll back is to fail.  A guard
 * may catch that and undo only its own statement, so a transaction that T-SQL
 * has begun outside the guard stays open, and can only be rolled back.
 */
bool
session_rollback(const TsqlError *cause)
{
	require_transaction("roll back", 3903);
	if (may_commit())
		return true;
	watch_transactions();
	session.count = session.count > 0 && !session.inside ? 1 : 0;
	if (session.count > 0)
		session.doomed = session.aborted = true;
	session.undone = false;
	session.rolling_back = true;
	if (cause != NULL)
		error_throw(cause);
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_TRANSACTION_TERMINATION),
			 errmsg("T-SQL has rolled back inside its caller's transaction"),
			 errdetail("SQL Server error %d.", trigger_depth() > 0 ? 3609 : 266),
			 errhint(
				 "A procedure can roll back by itself only if it is called outside a transaction block.")));
}

bool
session_rollback_to_save(bool saved_at_start)
{
	if (session.undone && !session.aborted)
	{
		session.undone = session.doomed = session.read_only = false;
		return false;
	}
	if (session.aborted)
		refuse_commit();
	if (!saved_at_start || !may_commit())
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg(
					 "cannot roll back to this savepoint inside a caller's transaction"),
				 errhint("Call the procedure outside a transaction.")));
	return outlasts = true;
}

/* Returns true if to go back to this savepoint is to roll everything back. */
bool
session_save(void)
{
	require_transaction("save", 628);
	return may_commit() && !TransactionIdIsValid(GetTopTransactionIdIfAny()) &&
		   !session.has_locks;
}

void
session_note_error(bool aborts, bool dooms, bool undoes)
{
	/* A callee under a guard has taken the guard for a transaction.  That has ended now. */
	if (may_commit())
		session.inside = false;
	if (session_count() == 0)
	{
		session.doomed = session.read_only = session.aborted = session.undone = false;
		return;
	}
	watch_transactions();
	session.doomed |= aborts || dooms;
	session.read_only |= (aborts || dooms) && (session.count > 0 || !IsSubTransaction() ||
											   trigger_depth() > 0);
	session.aborted |= aborts || session.read_only;
	session.undone |= undoes;
}

/* Does the error that has just been caught end the transaction even without XACT_ABORT? */
bool
session_error_aborts(void)
{
	return session.error_aborts;
}

int
session_xact_abort_depth(void)
{
	if (xact_aborts_command != GetCurrentStatementStartTimestamp())
		session_pop_xact_abort(0);
	return list_length(xact_aborts);
}

/* Returns the setting that a routine inherits if it makes none of its own. */
bool
session_xact_abort(void)
{
	return session_xact_abort_depth() > 0 && llast_int(xact_aborts) > 0;
}

void
session_push_xact_abort(bool setting)
{
	MemoryContext outer = MemoryContextSwitchTo(TopMemoryContext);
	int			  level = GetCurrentTransactionNestLevel();

	watch_transactions();
	(void) session_xact_abort_depth();
	xact_aborts_command = GetCurrentStatementStartTimestamp();
	xact_aborts = lappend_int(xact_aborts, setting ? level : -level);
	MemoryContextSwitchTo(outer);
}

/* Takes settings back until no more than "depth" are left. */
void
session_pop_xact_abort(int depth)
{
	while (list_length(xact_aborts) > Max(depth, 0))
		xact_aborts = list_delete_last(xact_aborts);
}

void
session_note_lock(void)
{
	watch_transactions();
	session.has_locks = true;
}

/* Can the real transaction be committed unnoticed, because it has written and locked nothing? */
bool
session_may_idle(void)
{
	return !TransactionIdIsValid(GetTopTransactionIdIfAny()) && !session.has_locks &&
		   !session.doomed && !session.undone && !IsolationUsesXactSnapshot();
}

void
session_idle_commit(void)
{
	watch_transactions();
	outlasts = true;
	SPI_commit();
}

/* Returns false if the trigger has fired itself, which SQL Server does not allow by default. */
bool
session_enter_trigger(const char *name)
{
	int depth = trigger_depth();

	if (depth > DEEPEST_TRIGGER)
		ereport(ERROR, (errcode(ERRCODE_STATEMENT_TOO_COMPLEX),
						errmsg("triggers are nested too deeply"),
						errdetail("SQL Server error 217."),
						errhint("They nest up to %d deep.", DEEPEST_TRIGGER)));
	if (depth == 0)
		return true;
	if (triggers[depth - 1].user == GetUserId() &&
		strncmp(triggers[depth - 1].name, name, NAMEDATALEN - 1) == 0)
		return false;
	watch_transactions();
	triggers[depth].user = GetUserId();
	strlcpy(triggers[depth].name, name, NAMEDATALEN);
	return true;
}

void
session_leave_trigger(void)
{
	triggers[Min(trigger_depth(), DEEPEST_TRIGGER)].user = InvalidOid;
}
