/*
 * gates.c
 *	  Proof that nobody has locked a group since a given moment.
 *
 * A row lock cannot be given back, so a reader must know that a group has a
 * message for it before it takes the lock.  Every group lock is taken inside
 * the gate that the group hashes to, and the gate counts those who passed.  A
 * process watches the gate, sees that the group is free, reads what it likes
 * and then enters.  If the count is unchanged, it is as if it had held the
 * lock all along; if not, it starts again.
 */
#include "postgres.h"

#include "port/atomics.h"

#include "shmem/area.h"
#include "shmem/gates.h"

#define GATES 1024

typedef struct Gate
{
	LWLock			 lock;
	pg_atomic_uint32 entries; /* advanced only under lock */
} Gate;

static Gate *gates;

static void
initialize(void *address)
{
	Gate *all = address;

	for (int i = 0; i < GATES; i++)
	{
		area_init_lock(&all[i].lock);
		pg_atomic_init_u32(&all[i].entries, 0);
	}
}

void
gate_watch(GatePass *pass, uint32 hash)
{
	if (unlikely(gates == NULL))
		gates = area_part(AREA_GATES, sizeof(Gate) * GATES, initialize);

	pass->gate = &gates[hash % GATES];
	pass->entries = pg_atomic_read_u32(&pass->gate->entries);
	pg_read_barrier();
}

/* The caller must not wait for anything until it leaves. */
bool
gate_enter(const GatePass *pass)
{
	LWLockAcquire(&pass->gate->lock, LW_EXCLUSIVE);
	if (pg_atomic_read_u32(&pass->gate->entries) == pass->entries)
		return true;
	LWLockRelease(&pass->gate->lock);
	return false;
}

void
gate_leave(const GatePass *pass)
{
	Assert(LWLockHeldByMe(&pass->gate->lock));

	/* Whoever reads the new count must also see the lock that was taken. */
	pg_write_barrier();
	pg_atomic_write_u32(&pass->gate->entries, pass->entries + 1);
	LWLockRelease(&pass->gate->lock);
}

/* Has nobody entered the gate since it was watched? */
bool
gate_is_unused(const GatePass *pass)
{
	pg_read_barrier();
	return pg_atomic_read_u32(&pass->gate->entries) == pass->entries;
}
