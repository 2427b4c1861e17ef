/*
 * logged_errors.c
 *	  Keeps private keys out of the errors that the server logs.
 *
 * By default the server logs the statement of every error.  One that was to
 * install a key can fail before the broker is called, as with a misspelt argument.
 */
#include "postgres.h"

#include "tcop/tcopprot.h"

#include "events/events.h"

static emit_log_hook_type next_log_hook;

/* Cuts the text short where its first PEM block begins, if it has a key. */
static void
cut_at_key(char *text)
{
	char *block =
		text != NULL && text_shows_key(text) ? strstr(text, "-----BEGIN") : NULL;

	if (block != NULL)
		strlcpy(block, "...", sizeof("..."));
}

/* Statements that the server is set to log are left alone, so that none can evade that. */
static void
withhold_keys(ErrorData *error)
{
	if (error->elevel >= WARNING)
	{
		if (debug_query_string != NULL && text_shows_key(debug_query_string))
			error->hide_stmt = true;
		cut_at_key(error->message);
		cut_at_key(error->detail);
		cut_at_key(error->context);
		cut_at_key(error->internalquery);
	}
	if (next_log_hook != NULL)
		next_log_hook(error);
}

void
logged_errors_init(void)
{
	next_log_hook = emit_log_hook;
	emit_log_hook = withhold_keys;
}
