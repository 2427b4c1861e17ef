/*
 * attempt.c
 *	  Work that may fail without its transaction failing.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "store/attempt.h"

/* Returns NULL, or the error that undid the work.  A cancel is not caught. */
ErrorData *
attempt_in_subtransaction(void (*work)(void *), void *arg)
{
	MemoryContext caller = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(caller);
	PG_TRY();
	{
		work(arg);
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(caller);
	CurrentResourceOwner = owner;
	if (error != NULL && error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	return error;
}

/* Whether the cause lies in the server's state, so that the same work may succeed later. */
bool
error_is_passing(const ErrorData *error)
{
	int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);

	return category == ERRCODE_INSUFFICIENT_RESOURCES ||
		   category == ERRCODE_TRANSACTION_ROLLBACK || category == ERRCODE_SYSTEM_ERROR ||
		   error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE;
}

/*
 * For a context callback: a copy of the report being made, which lasts until the next
 * call.  Returns NULL if it is less than an error, or cannot safely be copied.
 */
ErrorData *
error_in_progress(void)
{
	static MemoryContext context;
	MemoryContext		 caller;
	ErrorData			*error;

	/* The copy allocates, which is forbidden in the one case and has failed in the other. */
	if (CritSectionCount > 0 || in_error_recursion_trouble())
		return NULL;
	if (context == NULL)
		context =
			AllocSetContextCreate(TopMemoryContext, "broker error", ALLOCSET_SMALL_SIZES);
	MemoryContextReset(context);
	caller = MemoryContextSwitchTo(context);
	error = CopyErrorData();
	MemoryContextSwitchTo(caller);
	return error->elevel >= ERROR ? error : NULL;
}
