/*
 * dialogs.c
 *	  Writes the statements about dialogs as calls of the broker's functions.
 */
#include "postgres.h"

#include "convert/write.h"

static const char *
duration_sql(Resolver *r, const Term *term, const char *unit)
{
	if (term->kind == TERM_NUMBER)
		return psprintf("'%s %s'", term->text, unit);
	return psprintf("%s * interval '1 %s'", resolve_as(r, term, type_of(TYPE_INT)), unit);
}

/*
 * Returns the receive's "wait", or NULL.  Without a timeout it is put in a loop
 * that idles between transactions where it can, so as not to hold back vacuum.
 */
const char *
begin_waiting(Writer *w, const Step *step)
{
	if (!step->flag)
		return NULL;
	if (step->term != NULL && step->term->kind == TERM_NUMBER)
		return duration_sql(&w->r, step->term, "ms");
	if (step->term != NULL)
		return psprintf("nullif(coalesce(%s, 0), -1) * interval '1 ms'",
						resolve_as(&w->r, step->term, type_of(TYPE_INT)));
	emit_open(w, "LOOP");
	emit(w, "CALL broker.await_message(%s);",
		 literal_sql(object_sql(&w->r, step->object, false, false)));
	return "'1 s'";
}

void
end_waiting(Writer *w, const Step *step, const char *found)
{
	if (!(step->uses & DOES_WAIT))
		return;
	emit(w, "EXIT WHEN %s;", found);
	emit_close(w, "END LOOP;");
}

static void
add_argument(Resolver *r, List **arguments, const char *name, const Term *term,
			 DataType type)
{
	if (term != NULL)
		*arguments =
			add_text(*arguments, psprintf("%s%s%s", name ? name : "", name ? " => " : "",
										  resolve_as(r, term, type)));
}

/* A string is sent as text, and so in UTF-8, whether or not it is national. */
static const char *
body_sql(Resolver *r, const Term *term)
{
	Typed body = resolve_value(r, term);

	if (body.type.kind == TYPE_STRING)
		return as_string(r, body).sql;
	if (body.type.kind == TYPE_XML || body.type.kind == TYPE_NULL)
		return body.sql;
	return coerce(r, body, type_of(TYPE_BINARY)).sql;
}

static List *
send_arguments(Resolver *r, const DialogSyntax *dialog, List *handles)
{
	List *arguments = list_length(handles) > 1 ?
						  list_make1(psprintf("ARRAY[%s]", joined(handles, ", "))) :
						  handles;

	if (dialog->body != NULL)
		arguments = add_text(arguments, body_sql(r, dialog->body));
	add_argument(r, &arguments, dialog->body ? NULL : "message_type",
				 dialog->message_type, string_type(LENGTH_MAX));
	return arguments;
}

static void
write_begin_dialog(Writer *w, const DialogSyntax *dialog)
{
	Resolver *r = &w->r;
	List	 *arguments = NIL;

	add_argument(r, &arguments, NULL, dialog->from_service, string_type(LENGTH_MAX));
	add_argument(r, &arguments, NULL, dialog->to_service, string_type(LENGTH_MAX));
	add_argument(r, &arguments, NULL, dialog->contract, string_type(LENGTH_MAX));
	if (dialog->seconds != NULL)
		arguments = add_text(arguments, psprintf("lifetime => %s",
												 duration_sql(r, dialog->seconds, "s")));
	add_argument(r, &arguments, "related_conversation", dialog->related_conversation,
				 type_of(TYPE_UUID));
	add_argument(r, &arguments, "related_conversation_group", dialog->group,
				 type_of(TYPE_UUID));
	add_argument(r, &arguments, "broker_instance", dialog->broker_instance,
				 string_type(LENGTH_MAX));
	if (dialog->encryption)
		arguments = add_text(arguments, "encryption => true");
	assign(w, linitial(dialog->handles),
		   typed(type_of(TYPE_UUID),
				 psprintf("%sbroker_begin_dialog(\n  %s)", r->project->style->prefix,
						  joined(arguments, ", "))));
}

static void
write_get_group(Writer *w, const Step *step)
{
	const char *wait = begin_waiting(w, step);
	Capture		capture = begin_fallible(w);

	assign(w, step->result,
		   typed(type_of(TYPE_UUID),
				 psprintf("%sbroker_get_conversation_group(%s%s%s)",
						  w->r.project->style->prefix,
						  literal_sql(object_sql(&w->r, step->object, false, false)),
						  wait ? ", " : "", wait ? wait : "")));
	set_count(w, psprintf("num_nonnulls(%s)", find_local(&w->r, step->result)->sql));
	w->r.fallible = true;
	end_fallible(w, capture, step);
	end_waiting(w, step,
				psprintf("%s IS NOT NULL", find_local(&w->r, step->result)->sql));
}

void
write_dialog_step(Writer *w, const Step *step)
{
	const DialogSyntax *dialog = step->dialog;
	Resolver		   *r = &w->r;
	List			   *arguments = NIL;
	const char		   *function = NULL;
	ListCell		   *cell;

	foreach(cell, dialog->handles)
		add_argument(r, &arguments, NULL, lfirst(cell), type_of(TYPE_UUID));
	switch (step->kind)
	{
		case STEP_GET_GROUP:
			write_get_group(w, step);
			break;
		case STEP_BEGIN_DIALOG:
			write_begin_dialog(w, dialog);
			break;
		case STEP_SEND:
			function = list_length(arguments) > 1 ? "multicast" : "send";
			arguments = send_arguments(r, dialog, arguments);
			break;
		case STEP_END_CONVERSATION:
			function = "end_conversation";
			add_argument(r, &arguments, NULL, dialog->error, type_of(TYPE_INT));
			add_argument(r, &arguments, NULL, dialog->description, string_type(3000));
			if (dialog->cleanup)
				arguments = add_text(arguments, "cleanup => true");
			break;
		case STEP_MOVE_CONVERSATION:
			function = "move_conversation";
			add_argument(r, &arguments, NULL, dialog->group, type_of(TYPE_UUID));
			break;
		default:
			function = "begin_conversation_timer";
			arguments = add_text(arguments, duration_sql(r, dialog->seconds, "s"));
	}
	if (function != NULL)
		emit(w, "PERFORM %sbroker_%s(%s);", r->project->style->prefix, function,
			 joined(arguments, ", "));
	r->fallible = w->wrote = true;
}
