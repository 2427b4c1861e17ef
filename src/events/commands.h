/*
 * commands.h
 *	  What is known of a DDL command.  Private to this directory.
 */
#ifndef BROKER_EVENT_COMMANDS_H
#define BROKER_EVENT_COMMANDS_H

#include "events/events.h"

/* An event that has no document yet. */
typedef struct Change
{
	const EventType *type;
	Subject			 subject;
} Change;

typedef struct Command
{
	struct Command	*outer;
	SubTransactionId subid;
	Node			*tree;

	/* These are set only once somebody may want its events. */
	MemoryContext context;
	CommandTag	  tag;
	TimestampTz	  time;
	Oid			  user;
	const char	 *search_path;

	/* The source is NULL if the library was loaded too late to see it. */
	const char *source;
	int			location;
	int			length;

	bool hooked;	  /* begun by the utility hook, and not by an event trigger */
	bool silent;	  /* it has no events of its own */
	bool collecting;  /* somebody may want its events */
	bool to_database; /* this database has a notification that may */
	bool finished;

	List *created; /* of ObjectAddress */
	List *altered;
	List *dropped; /* of Change */
	List *events;  /* once it has finished */
} Command;

/* What may want the events of this database's DDL. */
typedef struct Watchers
{
	bool notifications;
	bool triggers;
} Watchers;

/* objects.c */
extern bool	   object_is_known(Oid class);
extern bool	   object_describe(const ObjectAddress *object, Subject *subject);
extern Change *object_change(const Command *command, const char *verb,
							 const ObjectAddress *object);

/* quoting.c */
extern char *command_text(const Command *command, int events);
extern char *command_client_source(const Node *tree);

/* statements.c */
extern List *statement_changes(const Command *command);

/* table_actions.c */
extern char *table_actions(const Command *command, Oid relation);

/* watchers.c */
extern void		watchers_init(void);
extern Watchers database_watchers(void);

#endif
