/*
 * answers.c
 *	  Records what the far side answered to a frame.
 */
#include "postgres.h"

#include "base/compat.h"
#include "store/held.h"
#include "transport/arriving.h"
#include "transport/outbound.h"

#define MAX_STATUS_CHARS 500

/*
 * The answer with its text in our encoding.  For a secured dialog, one that is
 * not authenticated can only make it wait.
 */
Answer
answer_read(const Sent *sent, const Answer *answer)
{
	Answer result = *answer;
	bool   final = answer->verdict == VERDICT_TAKEN || answer->verdict == VERDICT_REFUSED;
	bool   genuine =
		sent->security == SECURITY_NONE || cipher_open_answer(&sent->keys, &result);

	if (final && (!genuine || uuid_is_nil(&answer->broker)))
	{
		statistics_add(COUNTER_CORRUPTED_MESSAGES, 1);
		return answer_wait("The answer could not be authenticated, and was ignored.");
	}

	/* Nothing could be made of these, and the frame would go again at once, for ever. */
	if (final && !uuid_is_nil(&sent->to_broker) &&
		!uuid_equal(&sent->to_broker, &answer->broker))
		return answer_wait(
			"The answer came from another broker than was asked, and was ignored.");
	if (answer->verdict == VERDICT_TAKEN && sent->kind == FRAME_MESSAGES &&
		answer->received.count < sent->end)
		return answer_wait("The far side took fewer messages than it was sent.");

	result.text = text_from_wire(result.text,
								 final ? BROKER_MAX_DESCRIPTION_CHARS : MAX_STATUS_CHARS);
	return result;
}

/* Ties the dialog to the broker that answered, unless its security is no longer right. */
static bool
pin(Dialog *dialog, const Sent *sent, const Answer *answer)
{
	Course course = outbound_course(dialog, true);

	if (course.hop.kind != HOP_LINK || course.terms.security != sent->security ||
		(!uuid_is_nil(&course.hop.broker) &&
		 !uuid_equal(&course.hop.broker, &answer->broker)))
		return false;
	dialog->remote = course.terms;
	dialog->remote.far_broker = answer->broker;
	if (course.terms.security == SECURITY_ANONYMOUS)
		security_make_secret(&dialog->remote);
	return true;
}

static bool
holds_only_end(const Dialog *dialog)
{
	HeldMessage next;

	return held_read(&dialog->self, dialog->remote.acknowledged.count, &next, false) &&
		   next.type == TYPE_END_DIALOG;
}

static void
take_refusal(Dialog *dialog, const Answer *answer)
{
	Refusal refusal = {answer->code, answer->text};

	/* A peer that refused has failed already, but must hear that we will not try again. */
	if (answer->code != ERROR_GONE)
		refusal = (Refusal){answer->code, answer->text,
							answer->code == ERROR_HISTORY ? ERROR_HISTORY : ERROR_GONE,
							answer->code == ERROR_HISTORY ?
								TEXT_HISTORY :
								"The far side has given up the dialog."};
	dialog->remote.settled = true;
	if (answer->code > 0 || holds_only_end(dialog))
		remote_fail(dialog, &refusal);
	else
		sequence_fail(dialog, &refusal);
}

/* Returns whether the remote row has changed. */
static bool
apply(Dialog *dialog, const Sent *sent, const Answer *answer)
{
	Remote *remote = &dialog->remote;

	if ((sent->kind == FRAME_PROBE) == remote_is_pinned(remote))
		return false;
	if (answer->verdict == VERDICT_WAIT || answer->verdict == VERDICT_PENDING)
	{
		if (remote->status != NULL && strcmp(remote->status, answer->text) == 0)
			return false;
		trace("conversation %s must wait: %s", uuid_string(&remote->conversation_id),
			  answer->text);
		remote->status = unconstify(char *, answer->text);
		return true;
	}

	remote->status = NULL;
	if (sent->kind == FRAME_FAREWELL)
	{
		remote_forget_farewell(dialog);
		remote->failed = remote->settled = true;
	}
	else if (sent->kind == FRAME_PROBE && answer->verdict == VERDICT_TAKEN)
		return pin(dialog, sent, answer);
	else if (sent->kind == FRAME_MESSAGES &&
			 !sequence_acknowledge(dialog, answer->received))
		sequence_fail(dialog, &history_refusal);
	else if (answer->verdict == VERDICT_REFUSED && !remote->farewell)
		take_refusal(dialog, answer);
	return true;
}

/* For an answer from answer_read().  Returns false if the side is locked. */
bool
answer_record(const Sent *sent, const Answer *answer)
{
	LockOutcome outcome;
	Dialog		dialog;

	if (answer->verdict == VERDICT_BUSY)
		return true;
	outcome = remote_enter(sent->endpoint, &dialog);
	if (outcome == LOCK_TAKEN && apply(&dialog, sent, answer))
		remote_store(&dialog);
	return outcome != LOCK_BUSY;
}
