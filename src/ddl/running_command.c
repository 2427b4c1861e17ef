/*
 * running_command.c
 *	  What our event triggers need to know about the command that has fired them.
 *
 * The trigger that runs before a command can leave notes for the one that runs after it.
 * Commands can nest, so a note is filed under the address of its command's parse tree.  A
 * command that fails leaves its notes behind, and a later command may get the same
 * address.  So we allocate a note in the tree's memory context, and it goes with the tree.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "utils/memutils.h"

#include "ddl/running_command.h"

typedef struct Note
{
	dlist_node			  link;
	const Node			 *command; /* NULL once the note has been taken off its list */
	void				 *contents;
	MemoryContextCallback cleanup;
} Note;

static void
unlist(void *arg)
{
	Note *note = arg;

	if (note->command != NULL)
		dlist_delete(&note->link);
	note->command = NULL;
}

/* Adds a note of that size to the list, and returns it for the caller to fill in. */
void *
command_note_add(dlist_head *notes, Node *command, Size size)
{
	MemoryContext context = GetMemoryChunkContext(command);
	Note		 *note = MemoryContextAlloc(context, sizeof(Note));

	*note = (Note){.command = command,
				   .contents = MemoryContextAllocZero(context, size),
				   .cleanup = {unlist, note}};
	dlist_push_tail(notes, &note->link);
	MemoryContextRegisterResetCallback(context, &note->cleanup);
	return note->contents;
}

/* Takes a command's notes off the list, and returns them. */
List *
command_notes_take(dlist_head *notes, const Node *command)
{
	List			  *taken = NIL;
	dlist_mutable_iter iterator;

	dlist_foreach_modify(iterator, notes)
	{
		Note *note = dlist_container(Note, link, iterator.cur);

		if (note->command == command)
		{
			taken = lappend(taken, note->contents);
			unlist(note);
		}
	}
	return taken;
}

/*
 * Visits the rows of pg_event_trigger_ddl_commands() or pg_event_trigger_dropped_objects(),
 * with only their first "columns" columns.  We call the function directly, because planning
 * a query would cost more than the rest of most commands.
 */
void
command_visit_rows(Oid function, int columns, void (*visit)(const Row *row, void *arg),
				   void *arg)
{
	ReturnSetInfo	result = {.type = T_ReturnSetInfo, .allowedModes = SFRM_Materialize};
	FmgrInfo		info;
	TupleTableSlot *slot;

	LOCAL_FCINFO(call, 0);

	result.econtext = CreateStandaloneExprContext();
	fmgr_info(function, &info);
	InitFunctionCallInfoData(*call, &info, 0, InvalidOid, NULL, (Node *) &result);
	(void) FunctionCallInvoke(call);

	slot = MakeSingleTupleTableSlot(result.setDesc, &TTSOpsMinimalTuple);
	while (tuplestore_gettupleslot(result.setResult, true, false, slot))
	{
		Row row;

		slot_getsomeattrs(slot, columns);
		memcpy(row.values, slot->tts_values, columns * sizeof(Datum));
		memcpy(row.nulls, slot->tts_isnull, columns * sizeof(bool));
		visit(&row, arg);
	}
	ExecDropSingleTupleTableSlot(slot);
	tuplestore_end(result.setResult);
	FreeExprContext(result.econtext, true);
}
