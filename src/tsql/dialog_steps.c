/*
 * dialog_steps.c
 *	  Parses the statements that begin, use and end dialogs.
 */
#include "postgres.h"

#include "tsql/grammar.h"

/* The name of a service, a contract or a type, which may be in a variable */
static Term *
parse_broker_name(Parser *p, const char *what)
{
	Term *term = make_term(p, TERM_STRING);

	if (current(p)->kind == TOKEN_VARIABLE)
		return parse_variable(p);
	term->text =
		current(p)->kind == TOKEN_STRING ? expect_string(p, what) : expect_name(p, what);
	return term;
}

static void
parse_begin_dialog(Parser *p, DialogSyntax *dialog)
{
	List *seen = NIL;

	(void) take(p, "CONVERSATION");
	dialog->handles = list_make1(parse_variable(p));
	dialog->encryption = true;
	expect(p, "FROM SERVICE");
	dialog->from_service = parse_broker_name(p, "the name of a service");
	expect(p, "TO SERVICE");
	dialog->to_service = parse_broker_name(p, "the name of a service");
	if (take(p, ","))
		dialog->broker_instance = parse_primary(p);
	if (take(p, "ON CONTRACT"))
		dialog->contract = parse_broker_name(p, "the name of a contract");
	if (!take(p, "WITH"))
		return;
	do
	{
		if (take_option(p, "ENCRYPTION =", &seen))
			dialog->encryption = expect_on_off(p);
		else if (take_option(p, "LIFETIME =", &seen))
			dialog->seconds = parse_value(p);
		else if (take_option(p, "RELATED_CONVERSATION =", &seen))
			dialog->related_conversation = parse_value(p);
		else if (take_option(p, "RELATED_CONVERSATION_GROUP =", &seen))
			dialog->group = parse_value(p);
		else
			syntax_error(
				p,
				"ENCRYPTION, LIFETIME, RELATED_CONVERSATION or RELATED_CONVERSATION_GROUP");
	} while (take(p, ",") || token_in(current(p), "ENCRYPTION LIFETIME"));
}

static void
parse_send(Parser *p, DialogSyntax *dialog)
{
	expect(p, "ON CONVERSATION");
	if (take(p, "("))
	{
		dialog->handles = parse_values(p);
		expect(p, ")");
	}
	else
		dialog->handles = list_make1(parse_primary(p));
	if (take(p, "MESSAGE TYPE"))
		dialog->message_type = parse_broker_name(p, "the name of a message type");
	if (looking_at(p, "("))
		dialog->body = parse_primary(p);
}

static void
parse_end_conversation(Parser *p, DialogSyntax *dialog)
{
	dialog->handles = list_make1(parse_primary(p));
	dialog->cleanup = take(p, "WITH CLEANUP");
	if (!dialog->cleanup && take(p, "WITH ERROR"))
	{
		expect(p, "=");
		dialog->error = parse_value(p);
		expect(p, "DESCRIPTION =");
		dialog->description = parse_value(p);
	}
}

static void
parse_receive(Parser *p, Step *step)
{
	Select *query = step->query = make(Select);

	if (take(p, "GET CONVERSATION GROUP"))
	{
		step->kind = STEP_GET_GROUP;
		step->result = parse_variable(p);
		expect(p, "FROM");
		step->object = parse_reference(p, "the name of a queue");
		return;
	}
	step->kind = STEP_SELECT;
	query->position = current(p)->position;
	query->receives = true;
	expect(p, "RECEIVE");
	query->top = take_top(p);
	query->items = parse_items(p);
	expect(p, "FROM");
	step->object = parse_reference(p, "the name of a queue");
	if (take(p, "INTO"))
		query->into = parse_target(p);
	if (!take(p, "WHERE"))
		return;
	query->where = parse_predicate(p);
}

static void
parse_waitfor(Parser *p, Step *step)
{
	step->flag = true;
	parse_receive(p, step);
	expect(p, ")");
	if (take(p, ","))
	{
		expect(p, "TIMEOUT");
		step->term = parse_value(p);
	}

	/* A timeout of -1 is none. */
	if (step->term != NULL && step->term->kind == TERM_SIGN &&
		((Term *) linitial(step->term->operands))->kind == TERM_NUMBER &&
		*step->term->text == '-')
		step->term = NULL;
	if (step->term == NULL)
		p->uses |= DOES_WAIT;
}

/* Reads nothing and returns false if the statement is of another kind. */
bool
take_dialog_step(Parser *p, Step *step)
{
	DialogSyntax dialog = {0};

	if (take(p, "BEGIN DIALOG"))
	{
		step->kind = STEP_BEGIN_DIALOG;
		parse_begin_dialog(p, &dialog);
	}
	else if (take(p, "SEND"))
	{
		step->kind = STEP_SEND;
		parse_send(p, &dialog);
	}
	else if (take(p, "END CONVERSATION"))
	{
		step->kind = STEP_END_CONVERSATION;
		parse_end_conversation(p, &dialog);
	}
	else if (take(p, "MOVE CONVERSATION"))
	{
		step->kind = STEP_MOVE_CONVERSATION;
		dialog.handles = list_make1(parse_primary(p));
		expect(p, "TO");
		dialog.group = parse_primary(p);
	}
	else if (take(p, "BEGIN CONVERSATION"))
	{
		step->kind = STEP_TIMER;
		expect(p, "TIMER");
		dialog.handles = list_make1(parse_primary(p));
		expect(p, "TIMEOUT =");
		dialog.seconds = parse_value(p);
	}
	else if (take(p, "WAITFOR ("))
		parse_waitfor(p, step);
	else if (looking_at(p, "RECEIVE") || looking_at(p, "GET CONVERSATION GROUP"))
		parse_receive(p, step);
	else
		return false;
	step->dialog = memcpy(make(DialogSyntax), &dialog, sizeof(dialog));
	p->uses |= DOES_WRITE;
	return true;
}
