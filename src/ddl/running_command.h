/*
 * running_command.h
 *	  What our event triggers need to know about the command that has fired them.
 */
#ifndef BROKER_RUNNING_COMMAND_H
#define BROKER_RUNNING_COMMAND_H

#include "lib/ilist.h"
#include "nodes/pg_list.h"

#include "store/row.h"

extern void *command_note_add(dlist_head *notes, Node *command, Size size);
extern List *command_notes_take(dlist_head *notes, const Node *command);
extern void	 command_visit_rows(Oid function, int								columns,
								void (*visit)(const Row *row, void *arg), void *arg);

#endif
