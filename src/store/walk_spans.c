/*
 * walk_spans.c
 *	  Keeps account of what a walk leaves behind, and publishes it as a hint.
 *
 * A walk has two sets of spans: those of its hint, which are still to be visited, and
 * those that it keeps for the next hint.  Together they never exceed the hint's capacity.
 */
#include "postgres.h"

#include "access/subtrans.h"
#include "access/xact.h"
#include "storage/procarray.h"

#include "base/compat.h"
#include "store/walk_spans.h"

/* A span that this many walks have skipped is cheaper to watch on the watch list. */
#define OLDEST_SPAN 8

/* Spans outlive any horizon, so they hold transaction ids with their epoch. */
static int64
widen_xid(TransactionId xid)
{
	FullTransactionId next = ReadNextFullTransactionId();

	return (int64) U64FromFullTransactionId(next) -
		   (uint32) (XidFromFullTransactionId(next) - xid);
}

static bool
is_running_elsewhere(int64 owner)
{
	TransactionId xid = (TransactionId) owner;

	return !TransactionIdIsCurrentTransactionId(xid) && widen_xid(xid) == owner &&
		   TransactionIdPrecedes(xid, ReadNextTransactionId()) &&
		   TransactionIdIsInProgress(xid);
}

static bool
is_own(const Span *span)
{
	return span->owner ==
		   (int64) U64FromFullTransactionId(GetTopFullTransactionIdIfAny());
}

static bool
is_still_skipped(Walk *walk, const Span *span)
{
	if (span->kind == SPAN_INSERTED)
		return is_running_elsewhere(span->owner);
	if (span->kind != SPAN_DELETED ||
		span->undo_count != hint_undo_count((TransactionId) span->owner))
		return false;
	if (is_own(span))
		return true;

	/*
	 * Another process frees its locks a moment before it counts its rollback.
	 * That could only delay a lane, but it could put a line out of order.
	 */
	return !walk->key.is_line && is_running_elsewhere(span->owner);
}

/* Have all the span's deletes committed?  Then it need not even be visited. */
static bool
is_dead(const Span *span)
{
	TransactionId xid = (TransactionId) span->owner;
	bool		  committed;

	if (span->kind != SPAN_DELETED || widen_xid(xid) != span->owner ||
		TransactionIdIsInProgress(xid))
		return false;
	LWLockAcquire(XactTruncationLock, LW_SHARED);
	committed = !TransactionIdPrecedes(xid, TransamVariables->oldestClogXid) &&
				TransactionIdDidCommit(xid);
	LWLockRelease(XactTruncationLock);

	/* Any rollback to a savepoint was counted before the commit. */
	return committed && span->undo_count == hint_undo_count(xid);
}

/* Moves a kept span to the watch list, if it is another transaction's. */
static bool
overflow(Walk *walk, int i)
{
	const Span *span = &walk->kept[i];

	if (walk->overflow == NULL ||
		(span->kind != SPAN_INSERTED && span->kind != SPAN_DELETED) || is_own(span) ||
		!watchlist_add_span(walk->overflow, (int16) walk->key.id, span))
		return false;
	walk->kept[i] = walk->kept[--walk->nkept];
	return true;
}

/*
 * Frees a span: one that has been visited, or one that the watch list takes, or else, by folding two kept spans
 * into an open one, the pair that will be cheapest to visit.
 */
static bool
make_room(Walk *walk)
{
	Span best = {0};
	int	 one = -1;
	int	 other = -1;

	for (int i = 0; i < walk->hint.nspans; i++)
	{
		if (walk->hint.spans[i].last < walk->progress)
		{
			walk->hint.spans[i] = walk->hint.spans[--walk->hint.nspans];
			return true;
		}
	}
	for (int i = 0; i < walk->nkept; i++)
	{
		if (overflow(walk, i))
			return true;
	}
	for (int i = 0; i < walk->nkept; i++)
	{
		for (int j = i + 1; j < walk->nkept; j++)
		{
			int64 first = Min(walk->kept[i].first, walk->kept[j].first);
			int64 last = Max(walk->kept[i].last, walk->kept[j].last);

			if (one < 0 || (uint64) last - first < (uint64) best.last - best.first)
			{
				best = (Span){.first = first, .last = last, .kind = SPAN_OPEN};
				one = i;
				other = j;
			}
		}
	}
	if (one < 0)
		return false;
	walk->kept[one] = best;
	walk->kept[other] = walk->kept[--walk->nkept];
	return true;
}

/* Adds a range to the kept spans, if there is room. */
static bool
keep_span(Walk *walk, const Span *span)
{
	for (int i = walk->nkept - 1; i >= 0; i--)
	{
		Span *kept = &walk->kept[i];

		if (kept->kind == span->kind && kept->owner == span->owner &&
			kept->undo_count == span->undo_count &&
			(span->kind != SPAN_OPEN || span->first - 1 == kept->last))
		{
			kept->first = Min(kept->first, span->first);
			kept->last = Max(kept->last, span->last);
			return true;
		}
	}
	if (walk->nkept + walk->hint.nspans >= walk->hint.capacity && !make_room(walk))
		return false;
	walk->kept[walk->nkept++] = *span;
	return true;
}

/* Moves a span from those to be visited to those kept as they are. */
static void
skip_span(Walk *walk, int i)
{
	Span span = walk->hint.spans[i];

	walk->hint.spans[i] = walk->hint.spans[--walk->hint.nspans];
	span.first = Max(span.first, walk->progress);
	if (span.first <= span.last)
		(void) keep_span(walk, &span);
}

/* Accounts for the current entry with a span, or else stops the hint at it. */
static void
leave_behind(Walk *walk, Span cause)
{
	cause.first = cause.last = walk->position;
	if (!walk->stuck && !keep_span(walk, &cause))
		walk->stuck = true;
	walk->undecided = false;
}

/* Drops the hint's spans that are dead, and keeps those that need no visit yet. */
void
walk_sort_spans(Walk *walk)
{
	walk->must_publish = walk->hint.nspans > 0 && !walk->key.is_line;
	for (int i = walk->hint.nspans - 1; i >= 0; i--)
	{
		Span *span = &walk->hint.spans[i];

		if (is_dead(span))
			*span = walk->hint.spans[--walk->hint.nspans];
		else if (is_still_skipped(walk, span))
		{
			walk->passed_inserts |= span->kind == SPAN_INSERTED;
			walk->met_own |= is_own(span);
			skip_span(walk, i);
		}
		else if (span->kind != SPAN_KEYLESS)
			*span = (Span){.first = span->first, .last = span->last, .kind = SPAN_OPEN};
	}
}

/* Before the first row of a ready lane: names the list for the spans of slow transactions. */
void
walk_overflow_to(Walk *walk, WatchList *list)
{
	walk->overflow = walk->tracked ? list : NULL;
	for (int i = walk->nkept - 1; i >= 0; i--)
	{
		if (walk->kept[i].age < OLDEST_SPAN)
			walk->kept[i].age++;
		else
			(void) overflow(walk, i);
	}
}

/* Before the first row: skips what walk_keep_keyless() has left behind. */
void
walk_skip_keyless(Walk *walk)
{
	for (int i = walk->hint.nspans - 1; i >= 0; i--)
	{
		if (walk->hint.spans[i].kind == SPAN_KEYLESS)
			skip_span(walk, i);
	}
}

/* The span that stands for a running transaction's inserts or deletes. */
static Span
describe(Walk *walk, SpanKind kind, TransactionId xid)
{
	Span *cause = &walk->last_cause;

	if (xid != walk->last_xid || kind != cause->kind)
	{
		bool		  mine = TransactionIdIsCurrentTransactionId(xid);
		TransactionId top =
			mine ? GetTopTransactionId() : SubTransGetTopmostTransaction(xid);

		*cause = (Span){.kind = kind, .owner = widen_xid(top)};
		if (kind == SPAN_DELETED)
		{
			/* The count is good only if the subtransaction outlived its reading. */
			cause->undo_count = hint_undo_count(top);
			if (!mine && xid != top && !TransactionIdIsInProgress(xid))
				*cause = (Span){.kind = SPAN_OPEN};
		}
		walk->last_xid = xid;
	}
	return *cause;
}

/* A running transaction is inserting or deleting the current entry. */
void
walk_pass_writer(Walk *walk, SpanKind kind, TransactionId xid)
{
	leave_behind(walk, describe(walk, kind, xid));
}

/* This transaction has inserted the current row.  It stays, and others need not visit it yet. */
void
walk_keep_own(Walk *walk)
{
	leave_behind(walk, describe(walk, SPAN_INSERTED, GetCurrentTransactionId()));
}

/* The current row has no line, and is of no use to a reader that wants a group. */
void
walk_keep_keyless(Walk *walk)
{
	leave_behind(walk, (Span){.kind = SPAN_KEYLESS});
}

/*
 * This transaction has deleted the current row, and every row after it up to
 * the given position.
 */
void
walk_deleted(Walk *walk, int64 last)
{
	Span span = describe(walk, SPAN_DELETED, GetCurrentTransactionId());

	Assert(last >= walk->position);
	span.first = walk->position;
	span.last = last;
	walk->stuck = walk->stuck || !keep_span(walk, &span);
	walk->undecided = false;
	if (!walk->stuck)
		walk->progress = last < FIRST_SHARED_POSITION ? last + 1 : last;
}

/* The current row stays, and is to be visited again. */
void
walk_keep(Walk *walk)
{
	leave_behind(walk, (Span){.kind = SPAN_OPEN});
}

void
walk_publish(Walk *walk)
{
	Hint *hint = &walk->hint;
	int	  nspans = 0;

	if (walk->finished && !walk->stuck)
	{
		hint->mark = Max(hint->mark, Max(walk->position, hint->newest) + 1);
		hint->drained = true;
		hint->nspans = 0;
	}
	hint->mark = Max(hint->mark, walk->progress);
	for (int i = 0; i < hint->nspans; i++)
	{
		Span span = hint->spans[i];

		span.first = Max(span.first, walk->progress);
		if (span.first <= span.last)
			hint->spans[nspans++] = span;
	}
	memcpy(&hint->spans[nspans], walk->kept, walk->nkept * sizeof(Span));
	hint->nspans = nspans + walk->nkept;
	hint_publish(&walk->key, hint);
}
