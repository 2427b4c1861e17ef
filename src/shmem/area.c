/*
 * area.c
 *	  The broker's shared memory.
 *
 * A few bytes of the main segment anchor a pinned dynamic area, so nothing has
 * to be reserved at server start and the library need not be preloaded.  All
 * of it is lost in a crash, which costs time and never a message.
 */
#include "postgres.h"

#include "storage/shmem.h"
#include "utils/memutils.h"

#include "shmem/area.h"

/*
 * A new library can be installed under a running server.  Raise this in any
 * release that changes a shared structure, and keep Anchor's size.
 */
#define LAYOUT 2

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

/* Reports it and returns false if the memory belongs to the library of another release. */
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
 * The address of a part, which the first process to ask zeroes and
 * initializes.  This can fail, so a module that works in transaction callbacks
 * asks beforehand.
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

/* For the caller to free.  Returns an invalid pointer if there is no room. */
dsa_pointer
area_try_allocate(Size size)
{
	return dsa_allocate_extended(area, Max(size, 1), DSA_ALLOC_HUGE | DSA_ALLOC_NO_OOM);
}

/* A copy, for the caller to free.  Returns an invalid pointer if there is no room. */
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
