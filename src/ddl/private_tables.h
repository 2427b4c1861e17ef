/*
 * private_tables.h
 *	  Refuses what administrators' tools would do to the private tables.
 */
#ifndef BROKER_PRIVATE_TABLES_H
#define BROKER_PRIVATE_TABLES_H

#include "commands/trigger.h"

extern void private_tables_init(void);
extern void private_tables_before_command(Node *command);
extern void private_tables_before_write(const TriggerData *write);

/* restore.c */
extern void restore_init(void);
extern void restore_join(Relation table);

#endif
