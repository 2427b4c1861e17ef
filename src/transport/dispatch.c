/*
 * dispatch.c
 *	  One turn of the transmitter at the database's held messages.
 *
 * A turn is one short transaction that waits for nothing.  It records answers,
 * finds sides with work, and fills batches, which leave after it has committed.
 * A side with nowhere to go is forgotten until a change of definitions brings a
 * review.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "transport/dispatch.h"

#define BATCH_BYTES ((size_t) 1536 * 1024)
#define LEAST_SHARE ((size_t) 16 * 1024)
#define BATCHES_IN_FLIGHT 3

/* How many sides a sweep looks at in one turn. */
#define SWEEP_STEP 1000

#define BUSY_PAUSE MILLISECONDS(1)
#define WAIT_PAUSE MILLISECONDS(100)
#define REVIEW_PAUSE MILLISECONDS(60000)

/* Short enough to keep the connection, and with it the forwarder's attempt. */
#define PENDING_PAUSE MILLISECONDS(300)

static Sweep		 sweep;
static TimestampTz	 next_sweep = NEVER;
static MemoryContext scratch;

/* The side being worked on, and those that have raised an error and are left alone. */
static int64 current;

typedef struct Culpable
{
	int64 endpoint;
	bool  noted;
	char  error[ERROR_TEXT_BYTES];
} Culpable;

static List		  *culpable;
static TimestampTz culpable_until;

static void
sweep_again_by(TimestampTz time)
{
	next_sweep = Min(next_sweep, time);
}

static bool
is_culpable(int64 endpoint)
{
	ListCell *cell;

	foreach(cell, culpable)
	{
		if (((Culpable *) lfirst(cell))->endpoint == endpoint)
			return true;
	}
	return false;
}

static void
rest_for(Stream *stream, int64 pause)
{
	TimestampTz now = GetCurrentTimestamp();

	if (!stream_rest(stream, now + pause))
		sweep_again_by(now + REVIEW_PAUSE);
}

static void
rest(Stream *stream, int64 first_pause)
{
	rest_for(stream, retry_pause(++stream->failures, first_pause));
}

/* A side that the routes now lead to this database goes back to the housekeeper. */
static void
hand_back(int64 endpoint)
{
	Dialog		dialog;
	LockOutcome outcome = remote_enter(endpoint, &dialog);

	if (outcome == LOCK_TAKEN)
		dialog_call_housekeeper(&dialog.self);
	else if (outcome == LOCK_BUSY)
		sweep_again_by(GetCurrentTimestamp() + 10 * WAIT_PAUSE);
}

/* Returns false if the side has nothing to send, or no link to send it on. */
static bool
find_way(int64 endpoint, Dialog *dialog, Course *course)
{
	current = endpoint;
	if (is_culpable(endpoint) || !dialog_read(endpoint, dialog) ||
		!outbound_has_work(dialog))
		return false;
	*course = outbound_course(dialog, true);
	sweep_again_by(course->hop.until);
	if (course->hop.kind == HOP_LINK)
		return true;

	if (course->hop.kind == HOP_HERE)
		hand_back(endpoint);
	else
		trace("conversation %s is held: %s", uuid_string(&dialog->self.conversation_id),
			  course->hop.problem);
	if (course->hop.kind == HOP_ASK || course->lacks_binding)
		sweep_again_by(
			notice_send(course->lacks_binding ? TYPE_MISSING_BINDING : TYPE_MISSING_ROUTE,
						text_to_cstring(dialog->self.far_service)));

	/* Time, or a grant of a role, may remove these causes without a word to us. */
	if (OidIsValid(course->hop.link.server) || course->hop.undecided)
		sweep_again_by(GetCurrentTimestamp() + REVIEW_PAUSE);
	return false;
}

/* Gives a side a stream on the right link.  With only, it is not given any other. */
static void
consider(int64 endpoint, const Link *only)
{
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	Stream		 *stream = stream_find(endpoint);
	Dialog		  dialog;
	Link		 *link;
	Course		  course;

	if (!find_way(endpoint, &dialog, &course))
	{
		if (stream != NULL)
			stream_remove(stream);
	}
	else if (stream != NULL)
	{
		course.hop.link.bulk = stream->link->key.bulk;
		link = link_for(&course.hop.link);
		if (link != stream->link)
			stream_move(stream, link);
		else if (stream->state == STREAM_WAITING)
			stream_make_ready(stream);
	}
	else if (only == NULL || memcmp(&only->key, &course.hop.link, sizeof(LinkKey)) == 0)
	{
		link = link_for(&course.hop.link);
		if (link_has_room(link))
			(void) stream_add(endpoint, link,
							  identity_get()->honor_priority ? dialog.self.priority :
															   PRIORITY_DEFAULT);
		else
			sweep_request(&link->backlog, endpoint);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(scratch);
}

static void
record(Stream *stream, const Sent *sent, const Answer *answer)
{
	Verdict verdict = answer->verdict;

	if (!answer_record(sent, answer))
	{
		stream_keep_answer(stream, sent, answer);
		rest(stream, BUSY_PAUSE);
		return;
	}
	stream_keep_answer(stream, NULL, NULL);
	if (verdict == VERDICT_PENDING)
		rest_for(stream, PENDING_PAUSE);
	else if (verdict == VERDICT_BUSY || verdict == VERDICT_WAIT)
		rest(stream, verdict == VERDICT_BUSY ? BUSY_PAUSE : WAIT_PAUSE);
	else
		stream_make_ready(stream);
}

/* An answer that takes less than the frame held would otherwise be asked for at once, for ever. */
static bool
is_progress(const Sent *sent, const Answer *answer)
{
	return answer->verdict != VERDICT_TAKEN || sent->kind != FRAME_MESSAGES ||
		   answer->received.count >= sent->end;
}

static void
take_answer(const Sent *sent, const Answer *raw)
{
	Stream *stream = stream_find(sent->endpoint);
	Answer	answer;

	if (stream == NULL || stream->epoch != sent->epoch)
		return;
	current = sent->endpoint;
	stream->in_flight--;
	if (raw == NULL)
	{
		stream_rewind(stream);
		stream_make_ready(stream);
		return;
	}
	answer = answer_read(sent, raw);
	if (!is_progress(sent, &answer))
		answer = answer_wait("The far side took fewer messages than it was sent.");
	if (answer.verdict != VERDICT_TAKEN)
		stream_rewind(stream);
	else if (sent->kind == FRAME_MESSAGES)
		stream->failures = 0;
	record(stream, sent, &answer);
}

static void
take_answers(Link *link)
{
	Call *call;

	while ((call = channel_next_finished(link->channel)) != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(call->context);
		Answer		 *answers = channel_read_answers(link->channel, call);
		ListCell	 *cell;

		MemoryContextSwitchTo(scratch);
		foreach(cell, call->notes)
		{
			take_answer(lfirst(cell),
						answers ? &answers[foreach_current_index(cell)] : NULL);
			MemoryContextReset(scratch);
		}
		MemoryContextSwitchTo(caller);
		MemoryContextDelete(call->context);
	}
}

static void
wake_resting(TimestampTz until)
{
	Stream *stream;

	while ((stream = streams_first_resting()) != NULL && stream->time <= until)
	{
		if (until == NEVER)
			stream->failures = 0;
		stream_make_ready(stream);
	}
}

static void
note_sent(Stream *stream, Call *call, Outgoing *outgoing)
{
	MemoryContext caller = MemoryContextSwitchTo(call->context);

	outgoing->sent.epoch = stream->epoch;
	outgoing->sent.end = outgoing->position.count;
	call->notes =
		lappend(call->notes, memcpy(palloc(sizeof(Sent)), &outgoing->sent, sizeof(Sent)));
	call->frames++;
	MemoryContextSwitchTo(caller);
	stream->position = outgoing->position;
	stream->in_flight++;
}

/*
 * Gives a ready stream its turn, which adds at most one frame to the call.
 * Without a call, only says whether the stream still has work for its link.
 */
static bool
serve(Stream *stream, Call *call, size_t room)
{
	Link	*link = stream->link;
	Outgoing outgoing = {stream->position, stream->in_flight > 0, link->key.bulk, room};
	Filling	 filling;
	Dialog	 dialog;
	Course	 course;

	current = stream->endpoint;
	if (stream->unrecorded != NULL)
	{
		record(stream, &stream->unrecorded_sent, stream->unrecorded);
		return false;
	}
	if (!find_way(stream->endpoint, &dialog, &course))
	{
		stream_remove(stream);
		return false;
	}
	course.hop.link.bulk = link->key.bulk;
	if (link_for(&course.hop.link) != link)
	{
		stream_move(stream, link_for(&course.hop.link));
		return false;
	}
	if (call == NULL)
		return true;

	stream_make_waiting(stream);
	filling = outbound_fill(&dialog, &course, &outgoing, &call->batch);
	if (filling >= FILL_ALL)
		note_sent(stream, call, &outgoing);
	if (filling == FILL_SOME)
		stream_make_ready(stream);
	else if (filling == FILL_PROBLEM)
	{
		Answer answer = answer_wait(outgoing.problem);

		stream_rewind(stream);
		record(stream, &outgoing.sent, &answer);
	}
	else if (filling == FILL_OTHER_LANE && stream->in_flight == 0)
	{
		course.hop.link.bulk = !link->key.bulk;
		stream_move(stream, link_for(&course.hop.link));
	}
	else if (stream->in_flight == 0)
		stream_remove(stream);
	return true;
}

static bool
serve_next(Link *link, Call *call, size_t room)
{
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	bool		  has_work = serve(link_next_ready(link), call, room);

	MemoryContextSwitchTo(caller);
	MemoryContextReset(scratch);
	return has_work;
}

static bool
can_send(const Link *link)
{
	const Channel *channel = link->channel;

	return channel_is_open(channel) &&
		   list_length(channel->calls) < (link->key.bulk ? 1 : BATCHES_IN_FLIGHT);
}

static bool
can_connect(const Link *link, TimestampTz now)
{
	return link->channel->facts.state == LINK_CLOSED &&
		   link->channel->facts.retry_at <= now;
}

static bool
can_refill(const Link *link)
{
	return link->backlog.next != 0 && link_has_room(link);
}

static void
fill_batch(Link *link)
{
	Call  *call = channel_new_call(link->channel);
	size_t share = Max(BATCH_BYTES / link->nready, LEAST_SHARE);

	while (link->nready > 0 && call->frames < MAX_BATCH_FRAMES &&
		   call->batch.len < BATCH_BYTES)
		(void) serve_next(link, call, share);
	if (call->frames > 0)
		channel_submit(link->channel, call);
	else
		MemoryContextDelete(call->context);
}

static void
serve_link(Link *link)
{
	Channel	   *channel = link->channel;
	TimestampTz now = GetCurrentTimestamp();
	int64		endpoint;

	for (int i = 0; i < SWEEP_STEP && can_refill(link) &&
					(endpoint = sweep_next(&link->backlog)) != 0;
		 i++)
	{
		if (stream_find(endpoint) == NULL)
			consider(endpoint, link);
	}
	while (link->nready > 0 && can_connect(link, now))
	{
		if (serve_next(link, NULL, 0))
			channel_connect(channel);
	}
	if (link->nready > 0 && can_send(link))
		fill_batch(link);

	if (link->nready > 0 || channel->calls != NIL ||
		now < channel->facts.last_activity + CHANNEL_LINGER)
		return;
	if (link->members == 0 && link->backlog.next == 0)
		link_remove(link);
	else if (channel->facts.state != LINK_CLOSED)
		channel_close(channel);
}

/* Definitions have changed, so whatever was waiting is tried at once. */
static void
review(void)
{
	ListCell *cell;

	tables_database()->watches_directory = false;
	foreach(cell, links_in_use())
	{
		Link *link = lfirst(cell);

		link->channel->failures = 0;
		link->channel->facts.retry_at = 0;
	}
	wake_resting(NEVER);
	next_sweep = 0;
}

/* Their error becomes their status. */
static void
note_culpable(void)
{
	ListCell *cell;
	Remote	  remote;

	foreach(cell, culpable)
	{
		Culpable *side = lfirst(cell);

		if (side->noted)
			continue;
		side->noted = true;
		if (remote_lock(side->endpoint, false, &remote) == LOCK_TAKEN)
		{
			remote.status = psprintf("The message could not be sent: %s.",
									 text_from_anywhere(side->error));
			remote_update(&remote);
		}
	}
	if (culpable != NIL && GetCurrentTimestamp() >= culpable_until)
	{
		list_free_deep(culpable);
		culpable = NIL;
	}
	if (culpable != NIL)
		sweep_again_by(culpable_until);
}

void
dispatch_turn(const TransmitRequests *requests)
{
	int64	  endpoint;
	ListCell *cell;

	tables_intend_to_write();
	note_culpable();
	if (requests->review)
		review();
	if (next_sweep <= GetCurrentTimestamp())
	{
		next_sweep = notices_tidy();
		sweep_request(&sweep, 1);
	}
	if (requests->from != 0)
		sweep_request(&sweep, requests->from);

	foreach(cell, links_in_use())
		take_answers(lfirst(cell));
	for (int i = 0; i < requests->count; i++)
	{
		Stream *stream = stream_find(requests->endpoints[i]);

		if (stream == NULL)
			consider(requests->endpoints[i], NULL);
		else if (stream->state == STREAM_WAITING)
			stream_make_ready(stream);
	}
	for (int i = 0; i < SWEEP_STEP && (endpoint = sweep_next(&sweep)) != 0; i++)
		consider(endpoint, NULL);
	wake_resting(GetCurrentTimestamp());
	foreach(cell, links_in_use())
		serve_link(lfirst(cell));
	current = 0;
}

/* When a turn is next needed for the streams and links that exist, if nothing happens. */
TimestampTz
dispatch_next_turn(void)
{
	TimestampTz next = sweep.next != 0 ? 0 : NEVER;
	ListCell   *cell;

	if (streams_first_resting() != NULL)
		next = Min(next, streams_first_resting()->time);
	foreach(cell, links_in_use())
	{
		const Link	  *link = lfirst(cell);
		const Channel *channel = link->channel;
		bool		   closed = channel->facts.state == LINK_CLOSED;

		if (can_refill(link) || (link->nready > 0 && can_send(link)) ||
			(channel->calls != NIL && ((Call *) linitial(channel->calls))->finished))
			return 0;
		if (link->nready > 0 && closed)
			next = Min(next, channel->facts.retry_at);
		else if (link->nready == 0 && channel->calls == NIL &&
				 (!closed || link->members == 0))
			next = Min(next, channel->facts.last_activity + CHANNEL_LINGER);
	}
	return next;
}

/* When sides that have been forgotten must be looked at again. */
TimestampTz
dispatch_next_review(void)
{
	return next_sweep;
}

void
dispatch_reset(void)
{
	if (scratch == NULL)
		scratch = AllocSetContextCreate(TopMemoryContext, "broker side",
										ALLOCSET_DEFAULT_SIZES);
	streams_reset();
	sweep = (Sweep){0};
	next_sweep = NEVER;
	current = 0;
}

/* After a turn has been rolled back, nothing in memory can be trusted. */
void
dispatch_recover(const char *error)
{
	TimestampTz now = GetCurrentTimestamp();
	int64		endpoint = current;

	dispatch_reset();
	next_sweep = now + (endpoint != 0 ? 0 : 10 * WAIT_PAUSE);
	if (endpoint != 0)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
		Culpable	 *side = palloc0(sizeof(Culpable));

		side->endpoint = endpoint;
		strlcpy(side->error, error, sizeof(side->error));
		culpable = lappend(culpable, side);
		culpable_until = now + 100 * WAIT_PAUSE;
		MemoryContextSwitchTo(caller);
	}
}
