/*
 * area.c
 *	  The broker's shared memory.
 *
 * It is a dynamic shared area that lasts as long as the server.  A small structure in the
 * main shared memory segment, the "anchor", says where to find it.  The anchor fits in
 * the space that the server keeps spare, so the library need not be preloaded.
 *
 * A crash loses all of this memory.  That costs time but never a message, because the
 * tables hold everything that must last.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/shmem.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/timestamp.h"

#include "base/times.h"
#include "shmem/area.h"

/*
 * A new library can be installed under a running server.  Raise this in any
 * release that changes a shared structure, and keep Anchor's size.
 */
#define LAYOUT 2

/* A refused request is slow and leaks a few bytes, so we do not repeat it for this long. */
#define REFUSAL_PAUSE MILLISECONDS(10000)

typedef struct Anchor
{
	int			layout;
	int			tranche;
	LWLock		lock; /* guards the fields below */
	bool		created;
	dsa_handle	handle;
	dsa_pointer parts; /* an array with a pointer for each AreaPart */
	dsa_pointer spare[8];
} Anchor;

static Anchor	*anchor;
static dsa_area *area;

/*
 * Finds or creates the anchor.  If another release of the library has set it up, reports
 * that at the given level and returns false.
 */
bool
area_check_release(int elevel)
{
	bool found;

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	anchor = ShmemInitStruct("broker", sizeof(Anchor), &found);
	if (!found)
	{
		memset(anchor, 0, sizeof(Anchor));
		anchor->layout = LAYOUT;
		anchor->tranche = LWLockNewTrancheId();
		LWLockInitialize(&anchor->lock, anchor->tranche);
	}
	LWLockRelease(AddinShmemInitLock);
	if (anchor->layout != LAYOUT)
		ereport(elevel,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("another release of the broker library is in use on this server"),
				 errhint("Restart the server to finish the update.")));
	return anchor->layout == LAYOUT;
}

static void
attach(void)
{
	MemoryContext caller;
	dsa_area	 *attached;

	(void) area_check_release(ERROR);
	LWLockRegisterTranche(anchor->tranche, "Broker");

	caller = MemoryContextSwitchTo(TopMemoryContext);
	LWLockAcquire(&anchor->lock, LW_EXCLUSIVE);
	if (anchor->created)
		attached = dsa_attach(anchor->handle);
	else
	{
		attached = dsa_create(anchor->tranche);
		anchor->parts = dsa_allocate0(attached, AREA_PARTS * sizeof(dsa_pointer));
		dsa_pin(attached);
		anchor->handle = dsa_get_handle(attached);
		anchor->created = true;
	}
	dsa_pin_mapping(attached);
	LWLockRelease(&anchor->lock);
	MemoryContextSwitchTo(caller);
	area = attached;
}

/*
 * Returns the address of a part.  The first process to ask allocates, zeroes and
 * initializes it.  This can fail, so a module that uses its part in transaction callbacks
 * must ask beforehand.
 */
void *
area_part(AreaPart part, Size size, void (*initialize)(void *))
{
	dsa_pointer *parts;
	void		*address;

	if (area == NULL)
		attach();

	parts = area_address(anchor->parts);
	LWLockAcquire(&anchor->lock, LW_EXCLUSIVE);
	if (!DsaPointerIsValid(parts[part]))
	{
		dsa_pointer pointer = area_allocate(size);

		initialize(area_address(pointer));
		parts[part] = pointer;
	}
	address = area_address(parts[part]);
	LWLockRelease(&anchor->lock);
	return address;
}

/* Zeroed memory.  Raises an error if there is no room. */
dsa_pointer
area_allocate(Size size)
{
	return dsa_allocate0(area, size);
}

/*
 * Returns memory that is not zeroed, or an invalid pointer if there is no room.  The caller
 * must hold no LWLock.
 *
 * DSA_ALLOC_NO_OOM is of no use here, because the server still raises an error if the
 * operating system refuses a new segment.  So we catch the error.  It leaves nothing to
 * undo but the area's locks, provided that no resource owner has been told of the segment.
 */
dsa_pointer
area_try_allocate(Size size)
{
	static Size			 refused_size;
	static TimestampTz	 refused_until;
	MemoryContext		 caller = CurrentMemoryContext;
	ResourceOwner		 owner = CurrentResourceOwner;
	volatile dsa_pointer pointer = InvalidDsaPointer;

	Assert(InterruptHoldoffCount == 0);
	if (size >= refused_size && GetCurrentTimestamp() < refused_until)
		return InvalidDsaPointer;

	CurrentResourceOwner = NULL;
	PG_TRY();
	{
		pointer = dsa_allocate_extended(area, Max(size, 1), DSA_ALLOC_HUGE);
		CurrentResourceOwner = owner;
	}
	PG_CATCH();
	{
		ErrorData *error;

		LWLockReleaseAll();
		CurrentResourceOwner = owner;
		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		FlushErrorState();

		refused_size = size;
		refused_until = GetCurrentTimestamp() + REFUSAL_PAUSE;
		ereport(LOG,
				(errcode(error->sqlerrcode),
				 errmsg("broker could not get %zu bytes of shared memory: %s", size,
						error->message),
				 errhint(
					 "Make room for dynamic shared memory; see dynamic_shared_memory_type."),
				 errhidestmt(true), errhidecontext(true)));
		FreeErrorData(error);
	}
	PG_END_TRY();
	return pointer;
}

/* A copy in memory from area_try_allocate(), for the caller to free. */
dsa_pointer
area_copy(const void *data, Size size)
{
	dsa_pointer pointer = area_try_allocate(size);

	if (DsaPointerIsValid(pointer) && size > 0)
		memcpy(area_address(pointer), data, size);
	return pointer;
}

void
area_free(dsa_pointer pointer)
{
	if (DsaPointerIsValid(pointer))
		dsa_free(area, pointer);
}

void *
area_address(dsa_pointer pointer)
{
	return dsa_get_address(area, pointer);
}

void
area_init_lock(LWLock *lock)
{
	LWLockInitialize(lock, anchor->tranche);
}
