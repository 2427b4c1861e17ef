/*
 * watchlist.c
 *	  The lines that a queue's readers must come back to.
 *
 * A "line" is the messages of one dialog or key, which must be received in order.  A
 * "lane" is the messages of one queue and priority, in which readers look for work.  When
 * a reader meets a message whose line is unavailable, it puts the line on the queue's
 * watch list, and the lane's hint (see hints.c) moves past the message.  From then on,
 * the line's messages are found through the line's own index entries.  So each message is
 * stepped over once, and later readers pay nothing for lines that are still unavailable.
 *
 * An entry has a "turn", which orders it among the lane's other messages, and one of
 * these states:
 *
 * - Open: a reader that comes to its turn must look at the line.
 * - Held: a transaction has locked the line's group.  The entry opens when that
 *   transaction ends or rolls back to a savepoint, which is called "letting go".
 * - Idle: the line's first message cannot be received.  The entry opens when somebody
 *   reports that the line has changed.
 *
 * An entry that is needlessly open only costs a reader a look at the line.  One that is
 * wrongly idle or missing would hide messages.  So a reader may make an entry idle, or
 * remove it, only if its version has not changed since before the reader looked at the
 * line.  Whoever unblocks a line gives its entry a new version afterwards.
 *
 * The list has two more uses.  It keeps the spans of a hint whose transactions are slow
 * to end.  And for a group of many dialogs it has an entry for each dialog, which is idle
 * while that dialog has no message.
 */
#include "postgres.h"

#include "access/xact.h"

#include "shmem/registry.h"
#include "shmem/watch_entries.h"

/*
 * A group's entries are dropped once the dialogs that have joined it exceed this number
 * plus twice its size.
 */
#define JOINS_TOLERATED 1024

/* A search bound that sorts before every entry with the given fields. */
#define LOWEST(...) (&(Entry){.id = PG_INT64_MIN, .turn = PG_INT64_MIN, __VA_ARGS__})
#define ANY_SCOPE \
	{ \
		.lane = PG_INT32_MIN \
	}

#define scope_of_group(id) ((WatchScope){.group = *(id)})

void
watchlist_init(WatchList *list)
{
	area_init_lock(&list->lock);
	pg_atomic_init_u32(&list->restored, 0);
	list->used = 1;
}

void
watchlist_clear(WatchList *list)
{
	LWLockAcquire(&list->lock, LW_EXCLUSIVE);
	entries_free(list);
	list->nholders = 0;
	LWLockRelease(&list->lock);
}

/*
 * Returns the state for a line with that holder, and records the holder.  If that fails
 * or there is none, the line is open, which is always safe.
 */
static TransactionId
state_of_line(WatchList *list, const Holder *holder)
{
	HolderEntry *known = holder ? entries_add_holder(list, holder) : NULL;

	if (known == NULL)
		return STATE_OPEN;
	known->has_lines = true;
	return holder->xid;
}

/* Adds an entry, or widens the one that there is and gives it the model's state. */
static bool
merge(WatchList *list, const Entry *model)
{
	Entry *entry = entry_find(list, model->kind, model->id, model->scope);

	if (entry == NULL)
		return entry_add(list, model) != NULL;
	entry->first = Min(entry->first, model->first);
	entry->last = Max(entry->last, model->last);
	entry_move(list, entry, model->state,
			   entry->state == model->state ? Min(entry->turn, model->first) :
											  entry->first);
	return true;
}

/*
 * Makes the list responsible for a line's messages at the places from first to last.  The
 * holder is NULL if the line is not known to have one.  Returns false if there is no
 * room.
 */
bool
watchlist_add_line(WatchList *list, WatchScope scope, int64 line, int64 first, int64 last,
				   const Holder *holder)
{
	bool added;

	entries_lock_to_add(list);
	added = merge(list, &(Entry){line, ENTRY_LINE, scope, state_of_line(list, holder),
								 .turn = first, .first = first, .last = last});
	LWLockRelease(&list->lock);
	return added;
}

/* Keeps a span of another transaction's inserts or deletes until that one lets go. */
bool
watchlist_add_span(WatchList *list, int16 lane, const Span *span)
{
	Holder		 holder = holder_of((TransactionId) span->owner);
	Entry		 model = {span->owner,
					  span->kind == SPAN_INSERTED ? ENTRY_INSERTED_SPAN : ENTRY_DELETED_SPAN,
						  {lane},
						  holder.xid,
						  .turn = span->first,
						  .first = span->first,
						  .last = span->last,
						  .undo_count = span->undo_count};
	HolderEntry *known;
	bool		 added;

	Assert(span->kind == SPAN_INSERTED || span->kind == SPAN_DELETED);
	entries_lock_to_add(list);
	known = entries_add_holder(list, &holder);
	added = known != NULL && merge(list, &model);
	if (added)
	{
		Entry *entry = entry_find(list, model.kind, model.id, model.scope);

		/* Keep the older count, so that a rollback since either span was made is noticed. */
		if ((int32) (span->undo_count - entry->undo_count) < 0)
			entry->undo_count = span->undo_count;
		known->has_spans = true;
	}
	LWLockRelease(&list->lock);
	return added;
}

/* Call after a line has gained a message, or lost one that blocked it. */
void
watchlist_line_changed(WatchList *list, int64 line)
{
	Entry  bound = {line, ENTRY_LINE, ANY_SCOPE};
	Entry *entry;

	pg_memory_barrier();
	if (watchlist_is_empty(list))
		return;
	LWLockAcquire(&list->lock, LW_EXCLUSIVE);
	while ((entry = entry_seek_id(list, &bound)) != NULL && entry->kind == ENTRY_LINE &&
		   entry->id == line)
	{
		entry_move(list, entry,
				   TransactionIdIsNormal(entry->state) ? entry->state : STATE_OPEN,
				   entry->first);

		/* Go on to the next lane, or the next group. */
		bound.scope = entry->scope;
		for (int i = UUID_LEN - 1; entry->scope.lane == 0 && i >= 0; i--)
		{
			if (++bound.scope.group.data[i] != 0)
				break;
		}
		bound.scope.lane += entry->scope.lane != 0 ||
							memcmp(&bound.scope.group, &entry->scope.group, UUID_LEN) < 0;
	}
	LWLockRelease(&list->lock);
}

/* The first entry that has that state and is of that kind, or NULL. */
static Entry *
first_of(WatchList *list, TransactionId state, EntryKind kind)
{
	Entry *entry =
		entry_seek_turn(list, LOWEST(.state = state, .kind = kind, .scope = ANY_SCOPE));

	return entry != NULL && entry->state == state && entry->kind == kind ? entry : NULL;
}

static void
open_lines(WatchList *list, TransactionId state)
{
	Entry *entry;

	while ((entry = first_of(list, state, ENTRY_LINE)) != NULL)
		entry_move(list, entry, STATE_OPEN, entry->first);
}

static void
restore_spans(SharedDatabase *database, SharedQueue *queue, TransactionId xid)
{
	WatchList *list = &queue->watch_list;
	Entry	  *entry;

	for (EntryKind kind = ENTRY_INSERTED_SPAN; kind <= ENTRY_DELETED_SPAN; kind++)
	{
		while ((entry = first_of(list, xid, kind)) != NULL)
		{
			TrackKey key =
				registry_lane_track(database, queue, (int16) entry->scope.lane);

			hint_restore(&key,
						 &(Span){entry->first, entry->last, entry->id, entry->undo_count,
								 kind == ENTRY_INSERTED_SPAN ? SPAN_INSERTED :
															   SPAN_DELETED});
			pg_atomic_fetch_add_u32(&list->restored, 1);
			entry_remove(list, entry);
		}
	}
}

static void
remove_lines(WatchList *list, TransactionId state, WatchScope scope)
{
	Entry *entry;

	while ((entry = entry_seek_turn(list, LOWEST(.state = state, .kind = ENTRY_LINE,
												 .scope = scope))) != NULL &&
		   entry->state == state && entry->kind == ENTRY_LINE &&
		   scopes_equal(&entry->scope, &scope))
		entry_remove(list, entry);
}

static void
remove_group(WatchList *list, Entry *group)
{
	const HolderEntry *holders = area_address(list->holders);
	WatchScope		   scope = group->scope;

	entry_remove(list, group);
	for (TransactionId state = STATE_OPEN; state < FirstNormalTransactionId; state++)
		remove_lines(list, state, scope);
	for (int i = 0; i < list->nholders; i++)
		remove_lines(list, holders[i].holder.xid, scope);
	list->has_groups = first_of(list, STATE_OPEN, ENTRY_GROUP) != NULL ||
					   first_of(list, STATE_IDLE, ENTRY_GROUP) != NULL;
}

static void
remove_groups(WatchList *list)
{
	while (list->has_groups)
	{
		Entry *group = first_of(list, STATE_IDLE, ENTRY_GROUP);

		remove_group(list, group ? group : first_of(list, STATE_OPEN, ENTRY_GROUP));
	}
}

static inline bool
has_let_go(const HolderEntry *known)
{
	return known->has_let_go || !holder_still_holds(&known->holder);
}

static bool
needs_release(SharedDatabase *database, WatchList *list, bool for_handler)
{
	const HolderEntry *holders = area_address(list->holders);
	TransactionId	   me = GetTopTransactionIdIfAny();

	for (int i = 0; i < list->nholders; i++)
	{
		if (has_let_go(&holders[i]) ||
			(holders[i].holder.xid == me && holders[i].has_spans))
			return true;
	}
	return list->epoch != pg_atomic_read_u32(&database->epoch) ||
		   (!for_handler && list->idle_for_handlers);
}

/*
 * Before a receive: opens the lines whose holders have let go, and gives their spans back
 * to the hints.  This transaction's own spans go back too, since it must see into them.
 */
void
watchlist_release(SharedDatabase *database, SharedQueue *queue, bool for_handler)
{
	WatchList	*list = &queue->watch_list;
	HolderEntry *holders;
	uint32		 epoch;
	bool		 needed;

	LWLockAcquire(&list->lock, LW_SHARED);
	needed = needs_release(database, list, for_handler);
	LWLockRelease(&list->lock);
	if (!needed)
		return;

	LWLockAcquire(&list->lock, LW_EXCLUSIVE);
	holders = area_address(list->holders);
	for (int i = list->nholders - 1; i >= 0; i--)
	{
		TransactionId xid = holders[i].holder.xid;
		bool		  gone = has_let_go(&holders[i]);

		if (holders[i].has_spans && (gone || xid == GetTopTransactionIdIfAny()))
		{
			restore_spans(database, queue, xid);
			holders[i].has_spans = false;
		}
		if (gone)
		{
			open_lines(list, xid);
			holders[i] = holders[--list->nholders];
		}
	}

	/*
	 * The epoch changes when the database forgets its hints.  Rows may then have been
	 * written that nobody reported, so no entry can stay idle.
	 */
	epoch = pg_atomic_read_u32(&database->epoch);
	if (list->epoch != epoch)
	{
		remove_groups(list);
		open_lines(list, STATE_IDLE);
	}
	if (list->epoch != epoch || !for_handler)
	{
		open_lines(list, STATE_IDLE_FOR_HANDLERS);
		list->idle_for_handlers = false;
	}
	list->epoch = epoch;
	LWLockRelease(&list->lock);
}

/* May the end of some transaction give the queue's readers work? */
bool
watchlist_has_held_lines(WatchList *list, bool counting_mine)
{
	TransactionId me = counting_mine ? InvalidTransactionId : GetTopTransactionIdIfAny();
	const HolderEntry *holders;
	bool			   found = false;

	LWLockAcquire(&list->lock, LW_SHARED);
	holders = area_address(list->holders);
	for (int i = 0; !found && i < list->nholders; i++)
		found = holders[i].has_lines && holders[i].holder.xid != me;
	LWLockRelease(&list->lock);
	return found;
}

static const Entry *
next_in_state(WatchList *list, TransactionId state, const Watched *cursor)
{
	const Entry *entry =
		entry_seek_turn(list, &(Entry){cursor->line + 1, ENTRY_LINE, cursor->scope, state,
									   .turn = cursor->turn});

	return entry != NULL && entry->state == state && entry->kind == ENTRY_LINE &&
				   scopes_equal(&entry->scope, &cursor->scope) && entry->turn != NO_TURN ?
			   entry :
			   NULL;
}

/* Moves the cursor to the scope's next line that is open or, if asked, this transaction's. */
bool
watchlist_next(WatchList *list, bool with_mine, Watched *cursor)
{
	TransactionId me = with_mine ? GetTopTransactionIdIfAny() : InvalidTransactionId;
	const Entry	 *entry;
	const Entry	 *mine;

	LWLockAcquire(&list->lock, LW_SHARED);
	entry = next_in_state(list, STATE_OPEN, cursor);
	mine = TransactionIdIsValid(me) ? next_in_state(list, me, cursor) : NULL;
	if (mine != NULL && (entry == NULL || mine->turn < entry->turn ||
						 (mine->turn == entry->turn && mine->id < entry->id)))
		entry = mine;
	if (entry != NULL)
		*cursor = (Watched){entry->scope, entry->id,	  entry->turn,
							entry->last,  entry->version, entry == mine};
	LWLockRelease(&list->lock);
	return entry != NULL;
}

/* The line's group is locked, so others need not look at it until its holder lets go. */
void
watchlist_hold(WatchList *list, const Watched *watched, const Holder *holder)
{
	Entry *entry;

	entries_lock_to_add(list);
	entry = entry_find(list, ENTRY_LINE, watched->line, watched->scope);
	if (entry != NULL && entry->state != holder->xid)
		entry_move(list, entry, state_of_line(list, holder), entry->first);
	LWLockRelease(&list->lock);
}

/*
 * Records what was found out about a line after the copy of its entry was made.  Returns
 * false, and records nothing, if the entry has changed since then.
 */
bool
watchlist_report(WatchList *list, Watched *watched, WatchFinding finding, int64 turn)
{
	Holder me =
		finding == FOUND_OWN_TURN ? holder_of(GetCurrentTransactionId()) : (Holder){0};
	Entry *entry;
	bool   current;

	entries_lock_to_add(list);
	entry = entry_find(list, ENTRY_LINE, watched->line, watched->scope);
	current = entry != NULL && entry->version == watched->version;
	if (current && finding == FOUND_GONE)
		entry_remove(list, entry);
	else if (current && finding == FOUND_TURN)
	{
		entry->first = turn;
		entry_move(list, entry, entry->state, turn);
	}
	else if (current && finding == FOUND_OWN_TURN)
	{
		current = state_of_line(list, &me) == me.xid;
		if (current)
			entry_move(list, entry, me.xid, turn);
	}
	else if (current)
	{
		list->idle_for_handlers |= finding == FOUND_IDLE_FOR_HANDLERS;
		entry_move(list, entry,
				   finding == FOUND_IDLE ? STATE_IDLE : STATE_IDLE_FOR_HANDLERS,
				   entry->first);
	}
	LWLockRelease(&list->lock);
	return current;
}

/* Will readers of the lane come back to a message, although its hint has left it behind? */
bool
watchlist_covers(WatchList *list, int16 lane, int64 line, int64 place)
{
	const Entry *entry;
	bool		 covered;

	LWLockAcquire(&list->lock, LW_SHARED);
	entry = entry_find(list, ENTRY_LINE, line, (WatchScope){lane});
	covered = entry != NULL && place <= entry->last;
	for (entry =
			 entry_seek_id(list, LOWEST(.kind = ENTRY_INSERTED_SPAN, .scope = ANY_SCOPE));
		 !covered && entry != NULL;
		 entry = entry_seek_id(list,
							   &(Entry){entry->id, entry->kind, {entry->scope.lane + 1}}))
		covered =
			entry->scope.lane == lane && entry->first <= place && place <= entry->last;
	LWLockRelease(&list->lock);
	return covered;
}

static Entry *
find_group(WatchList *list, const pg_uuid_t *group)
{
	return entry_find(list, ENTRY_GROUP, 0, scope_of_group(group));
}

/*
 * Returns 0 unless every dialog of the group has an entry.  Otherwise returns a version
 * number, which changes if the entries are dropped and made again.
 */
uint32
watchlist_group_version(WatchList *list, const pg_uuid_t *group)
{
	const Entry *entry;
	uint32		 version;

	LWLockAcquire(&list->lock, LW_SHARED);
	entry = find_group(list, group);
	version = entry != NULL && entry->state == STATE_IDLE ? entry->version : 0;
	LWLockRelease(&list->lock);
	return version;
}

/*
 * Starts listing a group: dialogs that join it from now on get entries.  Returns a
 * version for watchlist_finish_group(), or 0 if there is no room.
 */
uint32
watchlist_begin_group(WatchList *list, const pg_uuid_t *group)
{
	const Entry *entry;
	uint32		 version;

	entries_lock_to_add(list);
	entry = find_group(list, group);
	if (entry == NULL)
		entry =
			entry_add(list, &(Entry){0, ENTRY_GROUP, scope_of_group(group), STATE_OPEN});
	version = entry != NULL ? entry->version : 0;
	list->has_groups |= entry != NULL;
	LWLockRelease(&list->lock);
	return version;
}

/*
 * Marks a group as fully listed, once the caller has added the dialogs that it had before
 * watchlist_begin_group().  Returns what watchlist_group_version() would.
 */
uint32
watchlist_finish_group(WatchList *list, const pg_uuid_t *group, uint32 version)
{
	Entry *entry;

	LWLockAcquire(&list->lock, LW_EXCLUSIVE);
	entry = find_group(list, group);
	if (entry != NULL && entry->version == version && entry->state == STATE_OPEN)
		entry_move(list, entry, STATE_IDLE, 0);
	LWLockRelease(&list->lock);
	return watchlist_group_version(list, group);
}

/* Call after a line has joined a group that now has that many members. */
void
watchlist_join_group(WatchList *list, const pg_uuid_t *group, int64 line, int64 turn,
					 int members)
{
	Entry *entry;

	pg_memory_barrier();
	if (!list->has_groups)
		return;
	entries_lock_to_add(list);
	entry = find_group(list, group);

	/*
	 * A dialog's entry stays when it leaves the group.  So after many have joined, drop
	 * all the entries, and let a reader list the group again.
	 */
	if (entry != NULL &&
		(++entry->last > JOINS_TOLERATED + 2 * (int64) members ||
		 !merge(list, &(Entry){line, ENTRY_LINE, entry->scope, STATE_OPEN, .turn = turn,
							   .first = turn})))
		remove_group(list, find_group(list, group));
	LWLockRelease(&list->lock);
}

/* Drops the entries of a group or, given NULL, of all groups. */
void
watchlist_forget_group(WatchList *list, const pg_uuid_t *group)
{
	Entry *entry;

	if (!list->has_groups)
		return;
	LWLockAcquire(&list->lock, LW_EXCLUSIVE);
	if (group == NULL)
		remove_groups(list);
	else if ((entry = find_group(list, group)) != NULL)
		remove_group(list, entry);
	LWLockRelease(&list->lock);
}
