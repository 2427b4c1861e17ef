/*
 * watch_entries.h
 *	  How a watch list stores its entries.  Private to watchlist.c.
 */
#ifndef BROKER_WATCH_ENTRIES_H
#define BROKER_WATCH_ENTRIES_H

#include "shmem/treap.h"
#include "shmem/watchlist.h"

typedef enum EntryKind
{
	ENTRY_LINE,
	ENTRY_GROUP, /* a group whose dialogs are listed; idle once all are */
	ENTRY_INSERTED_SPAN,
	ENTRY_DELETED_SPAN
} EntryKind;

/* An entry's state is one of these, or else the transaction that holds it. */
#define STATE_OPEN InvalidTransactionId
#define STATE_IDLE BootstrapTransactionId
#define STATE_IDLE_FOR_HANDLERS FrozenTransactionId

typedef struct Entry
{
	/* These three identify it. */
	int64	   id; /* a line, or a span's owner */
	int32	   kind;
	WatchScope scope;

	TransactionId state;
	uint32 version; /* changes whenever what a reader found out may no longer hold */
	int64  turn;	/* orders the entries; "first", or later for its holder */
	int64  first;
	int64  last;	   /* for a group, how many dialogs have joined since */
	uint32 undo_count; /* of a span */

	TreapLinks by_id;
	TreapLinks by_turn;
} Entry;

typedef struct HolderEntry
{
	Holder holder;
	bool   has_let_go;
	bool   has_lines;
	bool   has_spans;
} HolderEntry;

static inline bool
scopes_equal(const WatchScope *a, const WatchScope *b)
{
	return memcmp(a, b, sizeof(WatchScope)) == 0;
}

extern void entries_lock_to_add(WatchList *list);

/* The caller holds the list's lock.  Removing the last entry may free the array. */
extern Entry *entry_find(WatchList *list, EntryKind kind, int64 id, WatchScope scope);
extern Entry *entry_seek_id(WatchList *list, const Entry *bound);
extern Entry *entry_seek_turn(WatchList *list, const Entry *bound);
extern Entry *entry_add(WatchList *list, const Entry *model);
extern void	  entry_move(WatchList *list, Entry *entry, TransactionId state, int64 turn);
extern void	  entry_remove(WatchList *list, Entry *entry);
extern HolderEntry *entries_add_holder(WatchList *list, const Holder *holder);
extern void			entries_free(WatchList *list);

#endif
