/*
 * commands.c
 *	  Follows DDL commands, and reports each when it has run.
 *
 * The server's events come from databases that have no event trigger of ours,
 * so a command is followed by the utility hook, and its objects are learnt from
 * the object access hook.  Our event triggers say that the database has the
 * extension.  They also load the library, and so stand in for the utility hook
 * in the one command that it was too late for.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_extension.h"
#include "commands/extension.h"
#include "mb/pg_wchar.h"
#include "parser/scansup.h"
#include "tcop/utility.h"
#include "utils/evtcache.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "ddl/ddl.h"
#include "events/commands.h"
#include "events/server.h"

/* How much of a command is quoted; less if it is only the one around the DDL. */
#define LONGEST_COMMAND (1024 * 1024)
#define LONGEST_ENCLOSING_COMMAND 8192

/* Each event quotes its command, and one that names many objects is long as well. */
#define QUOTED_IN_ALL (16 * 1024 * 1024)
#define SHORTEST_QUOTE 1024

static ProcessUtility_hook_type next_utility_hook;
static object_access_hook_type	next_access_hook;

/* The innermost command.  It outlives a commit in its middle. */
static Command *current;

static Command *
push(Node *tree)
{
	MemoryContext context =
		AllocSetContextCreate(TopMemoryContext, "broker command", ALLOCSET_SMALL_SIZES);
	Command *command = MemoryContextAlloc(context, sizeof(Command));

	*command = (Command){.outer = current,
						 .context = context,
						 .subid = GetCurrentSubTransactionId(),
						 .tree = tree,
						 .tag = CreateCommandTag(tree),
						 .time = GetCurrentTimestamp(),
						 .silent = creating_extension || changing_queue_view ||
								   IsA(tree, ReindexStmt)};
	changing_queue_view = false;
	command->user = GetUserId();
	command->search_path = MemoryContextStrdup(context, namespace_search_path);
	command->collecting = !command->silent && subscribers_want_ddl();
	current = command;
	return command;
}

static void
pop(void)
{
	Command *command = current;

	current = command->outer;
	MemoryContextDelete(command->context);
}

static char *
cut_statement(const char *source, int location, int length, int longest)
{
	if (location > 0)
		source += location;
	if (location < 0 || length <= 0)
		length = (int) strnlen(source, 2 * (size_t) longest);
	for (; length > 0 && scanner_isspace(*source); length--)
		source++;
	while (length > 0 &&
		   (scanner_isspace(source[length - 1]) || source[length - 1] == ';'))
		length--;
	if (length <= longest)
		return pnstrdup(source, length);
	return psprintf("%.*s...", pg_mbcliplen(source, length, longest), source);
}

static const PlannedStmt *
client_plan(void)
{
	return ActivePortal && ActivePortal->stmts ? linitial(ActivePortal->stmts) : NULL;
}

/* The client's statement, for DDL that has no text of its own. */
char *
command_enclosing_text(bool has_secret)
{
	const PlannedStmt *plan = client_plan();
	char *text = plan ? cut_statement(ActivePortal->sourceText, plan->stmt_location,
									  plan->stmt_len, LONGEST_ENCLOSING_COMMAND) :
						pstrdup("");

	return has_secret || text_may_hold_secret(text) ? text_without_literals(text) : text;
}

static bool
has_secret(const Command *command, const char *text)
{
	if (text_shows_key(text) || text_mentions(text, "broker_create_certificate") ||
		text_mentions(text, "broker_alter_certificate"))
		return true;
	switch (command->tag)
	{
		case CMDTAG_CREATE_USER_MAPPING:
		case CMDTAG_ALTER_USER_MAPPING:
		case CMDTAG_CREATE_SUBSCRIPTION:
		case CMDTAG_ALTER_SUBSCRIPTION:
			return true;
		case CMDTAG_CREATE_ROLE:
		case CMDTAG_ALTER_ROLE:
		case CMDTAG_ALTER_DATABASE:
		case CMDTAG_ALTER_SYSTEM:
		case CMDTAG_CREATE_SERVER:
		case CMDTAG_ALTER_SERVER:
		case CMDTAG_CREATE_FOREIGN_TABLE:
		case CMDTAG_ALTER_FOREIGN_TABLE:
		case CMDTAG_CREATE_FOREIGN_DATA_WRAPPER:
		case CMDTAG_ALTER_FOREIGN_DATA_WRAPPER:
		case CMDTAG_IMPORT_FOREIGN_SCHEMA:
			return text_may_hold_secret(text);
		case CMDTAG_ALTER_TABLE: /* it takes a foreign table too */
			return text_mentions(text, "options") && text_may_hold_secret(text);
		default:
			return false;
	}
}

static char *
text_of(const Command *command)
{
	char *text;

	if (command->source == NULL)
		return command_enclosing_text(has_secret(command, ""));
	text = cut_statement(command->source, command->location, command->length,
						 LONGEST_COMMAND);
	return has_secret(command, text) ? text_without_literals(text) : text;
}

static List *
make_events(const Command *command)
{
	List	 *changes = statement_changes(command);
	List	 *events = NIL;
	char	 *text;
	int		  share;
	ListCell *cell;

	if (changes == NIL)
		return NIL;
	text = text_of(command);
	share = Max(QUOTED_IN_ALL / list_length(changes), SHORTEST_QUOTE);
	if (strlen(text) > (size_t) share)
		text = cut_statement(text, 0, 0, share);
	foreach(cell, changes)
	{
		const Change *change = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		events = lappend(events, document_of_object(change->type, command->time,
													&change->subject, text));
	}
	return events;
}

/* A trigger may have another user or search_path than the command had.  No user code runs. */
static List *
make_events_as_issuer(const Command *command)
{
	int	  nest_level = NewGUCNestLevel();
	List *events;
	Oid	  user;
	int	  security;

	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(command->user, security | SECURITY_LOCAL_USERID_CHANGE);
	if (strcmp(namespace_search_path, command->search_path) != 0)
		(void) set_config_option("search_path", command->search_path, PGC_USERSET,
								 PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	events = make_events(command);
	AtEOXact_GUC(true, nest_level);
	SetUserIdAndSecContext(user, security);
	return events;
}

/* Nothing says when a command that the utility hook missed is over. */
static bool
is_left_over(const Command *command)
{
	return !command->hooked && command->time < GetCurrentStatementStartTimestamp();
}

/* The events of the command that has fired an event trigger. */
List *
command_events(void)
{
	if (current == NULL || is_left_over(current))
		ereport(ERROR,
				(errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
				 errmsg("broker_eventdata() can only be called in an event trigger"),
				 errhint("Call it from a trigger on ddl_command_end.")));
	if (current->finished || !current->collecting)
		return current->events;
	return make_events_as_issuer(current);
}

static void
post(void *events)
{
	/* The command may have been the one that drops the extension. */
	if (events_are_held_back())
		return;
	(void) definitions_refresh();
	events_post(SCOPE_DATABASE, 0, events);
}

/* A subtransaction of its own keeps a failure here from costing the server its events. */
void
command_post(List *events)
{
	if (events != NIL)
		(void) events_try(post, events, WARNING);
}

static void
make_and_spool(void *arg)
{
	Command *command = arg;

	command->events = make_events_as_issuer(command);
	spool_add(command->events);
}

static void
finish(Command *command)
{
	MemoryContext caller = MemoryContextSwitchTo(command->context);

	command->finished = true;
	if (command->collecting &&
		(command->to_database || !command->hooked || subscribers_want_ddl()))
	{
		CommandCounterIncrement();
		if (events_try(make_and_spool, command, WARNING) && command->to_database)
			command_post(command->events);
	}
	MemoryContextSwitchTo(caller);
}

/* REINDEX has no event, but from PostgreSQL 17 it fires triggers that may ask for some. */
static bool
is_ddl(Node *tree)
{
	return IsA(tree, ReindexStmt) ||
		   (!IsA(tree, ExecuteStmt) && GetCommandLogLevel(tree) == LOGSTMT_DDL);
}

static void
follow_utility(PlannedStmt *plan, const char *source, bool read_only,
			   ProcessUtilityContext context, ParamListInfo params,
			   QueryEnvironment *environment, DestReceiver *dest,
			   QueryCompletion *completion)
{
	Command *command = NULL;

	if (context != PROCESS_UTILITY_SUBCOMMAND && is_ddl(plan->utilityStmt))
	{
		command = push(plan->utilityStmt);
		command->hooked = true;
		command->source = source;
		command->location = plan->stmt_location;
		command->length = plan->stmt_len;
	}
	(next_utility_hook ? next_utility_hook :
						 standard_ProcessUtility)(plan, source, read_only, context,
												  params, environment, dest, completion);
	if (command != NULL)
	{
		while (current != command)
			pop();
		finish(command);
		pop();
	}
}

/* Is there an event trigger that is not the extension's, and may ask for events? */
static bool
has_user_trigger(EventTriggerEvent event)
{
	Oid		  ours = get_namespace_oid("broker_internal", false);
	List	 *functions = NIL;
	ListCell *cell;

	/* A catalog look-up may rebuild the cache. */
	foreach(cell, EventCacheLookup(event))
		functions =
			lappend_oid(functions, ((EventTriggerCacheItem *) lfirst(cell))->fnoid);
	foreach(cell, functions)
	{
		if (get_func_namespace(lfirst_oid(cell)) != ours)
			return true;
	}
	return false;
}

/* An extension whose tables are damaged must still let DDL run, if only to mend them. */
static void
find_watchers(void *arg)
{
	Command *command = arg;

	if (tables_installed())
	{
		definitions_begin();
		command->to_database = events_are_watched(SCOPE_DATABASE, 0);
	}
	command->collecting |= command->to_database || has_user_trigger(EVT_DDLCommandEnd) ||
						   has_user_trigger(EVT_SQLDrop);
}

/* The command that the utility hook missed may outlive the memory of its statement. */
static void
push_unhooked(Node *tree)
{
	const PlannedStmt *plan = client_plan();
	Command			  *command = push(tree);
	MemoryContext	   caller = MemoryContextSwitchTo(command->context);

	command->tree = copyObject(tree);
	if (plan != NULL && equal(plan->utilityStmt, tree))
		command->source = cut_statement(ActivePortal->sourceText, plan->stmt_location,
										plan->stmt_len, 2 * LONGEST_COMMAND);
	MemoryContextSwitchTo(caller);
}

void
command_on_trigger(const EventTriggerData *trigger)
{
	if (IsBinaryUpgrade || !is_ddl(trigger->parsetree))
		return;
	if (strcmp(trigger->event, "ddl_command_start") == 0)
	{
		if (current == NULL || current->finished)
			push_unhooked(trigger->parsetree);
		if (!current->silent)
			(void) events_try(find_watchers, current, WARNING);
	}
	else if (current != NULL && !current->hooked && current->tag == trigger->tag &&
			 !current->finished)
		finish(current); /* it stays for the triggers that fire after ours */
}

static List *
add_address(List *list, const ObjectAddress *object)
{
	return lappend(list,
				   memcpy(palloc(sizeof(ObjectAddress)), object, sizeof(ObjectAddress)));
}

static void
follow_object(ObjectAccessType access, Oid class, Oid id, int sub_id, void *arg)
{
	Command		 *command = current;
	ObjectAddress object = {class, id, 0};
	MemoryContext caller;

	if (next_access_hook != NULL)
		next_access_hook(access, class, id, sub_id, arg);
	if (access == OAT_DROP && class == ExtensionRelationId &&
		id == get_extension_oid("broker", true))
		server_before_uninstall();
	if (command == NULL || !command->collecting || command->finished ||
		is_left_over(command) || sub_id != 0 || !object_is_known(class))
		return;

	caller = MemoryContextSwitchTo(command->context);
	if (access == OAT_POST_CREATE && !((ObjectAccessPostCreate *) arg)->is_internal)
		command->created = add_address(command->created, &object);
	else if (access == OAT_POST_ALTER && !((ObjectAccessPostAlter *) arg)->is_internal)
		command->altered = add_address(command->altered, &object);
	else if (access == OAT_DROP &&
			 (((ObjectAccessDrop *) arg)->dropflags & PERFORM_DELETION_INTERNAL) == 0)
	{
		Change *change = object_change(command, "DROP", &object);

		if (change != NULL)
			command->dropped = lappend(command->dropped, change);
	}
	MemoryContextSwitchTo(caller);
}

static void
at_transaction_end(XactEvent event, void *arg)
{
	while (current != NULL && (event == XACT_EVENT_ABORT || is_left_over(current)))
		pop();
}

static void
at_subtransaction_end(SubXactEvent event, SubTransactionId subid, SubTransactionId parent,
					  void *arg)
{
	while (event == SUBXACT_EVENT_ABORT_SUB && current != NULL && current->subid >= subid)
		pop();
}

void
commands_init(void)
{
	next_utility_hook = ProcessUtility_hook;
	ProcessUtility_hook = follow_utility;
	next_access_hook = object_access_hook;
	object_access_hook = follow_object;
	RegisterXactCallback(at_transaction_end, NULL);
	RegisterSubXactCallback(at_subtransaction_end, NULL);
}
