/*
 * applocks.c
 *	  sp_getapplock and sp_releaseapplock, as advisory locks on a hash of the resource.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "storage/lock.h"
#include "utils/resowner.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "base/compat.h"
#include "runtime/runtime.h"

#define REFUSED (-999)
#define POLL_MS 10

/* This keeps the locks apart from those of pg_advisory_lock(), which uses 1 and 2 here. */
#define LOCK_SPACE 0x5342

/*
 * These have the same conflicts among themselves as SQL Server's.  They are released in
 * this order, because SQL Server keeps a resource's strongest mode until its last release.
 */
static const struct
{
	const char *name;
	LOCKMODE	mode;
} modes[] = {
	{"IntentShared", AccessShareLock},
	{"Shared", RowShareLock},
	{"Update", ShareUpdateExclusiveLock},
	{"Exclusive", AccessExclusiveLock},
};

static LOCKTAG
tag_of(const char *resource)
{
	uint64 hash =
		hash_bytes_extended((const unsigned char *) resource, (int) strlen(resource), 0);
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, (uint32) (hash >> 32), (uint32) hash,
						 LOCK_SPACE);
	return tag;
}

/* A transaction's lock belongs to all of it, so that a guard's rollback does not release it. */
static bool
acquire(const LOCKTAG *tag, LOCKMODE mode, bool for_session, bool waits)
{
	ResourceOwner owner = CurrentResourceOwner;
	bool		  got;

	CurrentResourceOwner = TopTransactionResourceOwner;
	got = LockAcquire(tag, mode, for_session, !waits) != LOCKACQUIRE_NOT_AVAIL;
	CurrentResourceOwner = owner;
	return got;
}

/* Returns 0 if it was free, 1 after a wait, and -1 after the timeout, which is in milliseconds. */
int
applock_get(const char *resource, const char *mode, const char *owner, int timeout)
{
	LOCKTAG		tag = tag_of(resource);
	bool		for_session = pg_strcasecmp(owner, "Session") == 0;
	TimestampTz deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), timeout);
	size_t		i = 0;

	while (pg_strcasecmp(modes[i].name, mode) != 0)
	{
		if (++i == lengthof(modes))
			ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
							errmsg("lock mode \"%s\" is not supported", mode),
							errhint("Use Shared, Update, IntentShared or Exclusive.")));
	}
	if (!for_session && session_count() == 0)
		return REFUSED;
	if (!for_session)
		session_note_lock();
	if (acquire(&tag, modes[i].mode, for_session, false))
		return 0;
	while (!acquire(&tag, modes[i].mode, for_session, timeout < 0))
	{
		if (GetCurrentTimestamp() >= deadline)
			return -1;
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 POLL_MS, PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
	return 1;
}

int
applock_release(const char *resource, const char *owner)
{
	LOCKTAG		  tag = tag_of(resource);
	ResourceOwner outer = CurrentResourceOwner;
	bool		  released = false;

	CurrentResourceOwner = TopTransactionResourceOwner;
	for (size_t i = 0; !released && i < lengthof(modes); i++)
		released = LockHeldByMe(&tag, modes[i].mode, false) &&
				   LockRelease(&tag, modes[i].mode, pg_strcasecmp(owner, "Session") == 0);
	CurrentResourceOwner = outer;
	return released ? 0 : REFUSED;
}
