/*
 * watch_entries.c
 *	  How a watch list stores its entries.
 *
 * The entries are the elements of one array.  Two search trees link them: one finds an
 * entry by its identity, and the other finds the entry that a reader should look at next.
 */
#include "postgres.h"

#include "shmem/area.h"
#include "shmem/watch_entries.h"

#define FIRST_ROOM 16

/* An empty list gives its memory back if it has grown beyond this. */
#define ROOM_KEPT 256

#define order_by(field) \
	do \
	{ \
		if (a->field != b->field) \
			return a->field < b->field ? -1 : 1; \
	} while (0)

static inline int
compare_scopes(const Entry *a, const Entry *b)
{
	order_by(scope.lane);
	return a->scope.lane != 0 ? 0 : memcmp(&a->scope.group, &b->scope.group, UUID_LEN);
}

static int
compare_ids(const void *first, const void *second)
{
	const Entry *a = first;
	const Entry *b = second;

	order_by(kind);
	order_by(id);
	return compare_scopes(a, b);
}

static int
compare_turns(const void *first, const void *second)
{
	const Entry *a = first;
	const Entry *b = second;
	int			 order;

	order_by(state);
	order_by(kind);
	if ((order = compare_scopes(a, b)) != 0)
		return order;
	order_by(turn);
	order_by(id);
	return 0;
}

static inline Entry *
all_entries(WatchList *list)
{
	Assert(LWLockHeldByMe(&list->lock));
	return area_address(list->entries);
}

#define by_id(list) \
	(&(Treap){&(list)->by_id, (char *) all_entries(list), sizeof(Entry), \
			  offsetof(Entry, by_id), compare_ids})
#define by_turn(list) \
	(&(Treap){&(list)->by_turn, (char *) all_entries(list), sizeof(Entry), \
			  offsetof(Entry, by_turn), compare_turns})

static Entry *
seek(const Treap *treap, const Entry *bound)
{
	int32 node = treap_seek(treap, bound);

	return node != 0 ? (Entry *) treap->elements + node : NULL;
}

/* The first entry from the bound on, in order of kind, id and scope; or NULL. */
Entry *
entry_seek_id(WatchList *list, const Entry *bound)
{
	return seek(by_id(list), bound);
}

/* The same in order of state, kind, scope, turn and id. */
Entry *
entry_seek_turn(WatchList *list, const Entry *bound)
{
	return seek(by_turn(list), bound);
}

Entry *
entry_find(WatchList *list, EntryKind kind, int64 id, WatchScope scope)
{
	Entry  bound = {id, kind, scope};
	Entry *entry = entry_seek_id(list, &bound);

	return entry != NULL && compare_ids(entry, &bound) == 0 ? entry : NULL;
}

/*
 * Doubles one of the list's arrays, if shared memory has room for that.  The list is
 * unlocked while we allocate, so another process may resize the array first.
 */
static void
grow(WatchList *list, dsa_pointer *array, int32 *room, Size size)
{
	int32		old_room = *room;
	int64		wanted = Max(FIRST_ROOM, 2 * (int64) old_room);
	dsa_pointer larger;

	if (wanted > PG_INT32_MAX)
		return;
	LWLockRelease(&list->lock);
	larger = area_try_allocate(wanted * size);
	LWLockAcquire(&list->lock, LW_EXCLUSIVE);
	if (!DsaPointerIsValid(larger) || *room != old_room)
	{
		area_free(larger);
		return;
	}
	if (old_room > 0)
		memcpy(area_address(larger), area_address(*array), old_room * size);
	area_free(*array);
	*array = larger;
	*room = (int32) wanted;
}

/* Locks the list for a caller that may add one entry and one holder, and tries to make room. */
void
entries_lock_to_add(WatchList *list)
{
	LWLockAcquire(&list->lock, LW_EXCLUSIVE);
	if (list->nholders == list->holders_room)
		grow(list, &list->holders, &list->holders_room, sizeof(HolderEntry));
	if (list->free == 0 && list->used >= list->room)
		grow(list, &list->entries, &list->room, sizeof(Entry));
}

/* Returns NULL if there is no room. */
Entry *
entry_add(WatchList *list, const Entry *model)
{
	int32  node = list->free;
	Entry *entry;

	if (node != 0)
		list->free = all_entries(list)[node].by_id.child[0];
	else if (list->used < list->room)
		node = list->used++;
	else
		return NULL;

	entry = &all_entries(list)[node];
	*entry = *model;
	entry->version = ++list->last_version;
	treap_insert(by_id(list), node);
	treap_insert(by_turn(list), node);
	list->count++;
	return entry;
}

void
entry_move(WatchList *list, Entry *entry, TransactionId state, int64 turn)
{
	int32 node = (int32) (entry - all_entries(list));

	entry->version = ++list->last_version;
	if (entry->state == state && entry->turn == turn)
		return;
	treap_delete(by_turn(list), node);
	entry->state = state;
	entry->turn = turn;
	treap_insert(by_turn(list), node);
}

void
entry_remove(WatchList *list, Entry *entry)
{
	int32 node = (int32) (entry - all_entries(list));

	treap_delete(by_id(list), node);
	treap_delete(by_turn(list), node);
	entry->by_id.child[0] = list->free;
	list->free = node;
	if (--list->count == 0 && list->room > ROOM_KEPT)
		entries_free(list);
}

/*
 * Finds or adds the list's record of a holder.  Returns NULL if there is no room, or if
 * the transaction has already ended.
 */
HolderEntry *
entries_add_holder(WatchList *list, const Holder *holder)
{
	HolderEntry *all = area_address(list->holders);

	if (!TransactionIdIsValid(holder->xid))
		return NULL;
	for (int i = list->nholders - 1; i >= 0; i--)
	{
		if (all[i].holder.xid == holder->xid)
		{
			/*
			 * If the counts differ, it has rolled back to a savepoint since it was first
			 * recorded.
			 */
			all[i].has_let_go |= all[i].holder.undos != holder->undos;
			return &all[i];
		}
	}
	if (list->nholders == list->holders_room)
		return NULL;
	all[list->nholders] = (HolderEntry){*holder};
	return &all[list->nholders++];
}

/* Drops all the entries.  The holders stay. */
void
entries_free(WatchList *list)
{
	area_free(list->entries);
	list->entries = InvalidDsaPointer;
	list->count = list->room = list->free = list->by_id = list->by_turn = 0;
	list->used = 1;
	list->has_groups = false;
}
