/*
 * queues.c
 *	  Creates, alters and drops queues.
 *
 * A queue is a row of a private table and a view in a user's schema.  The view
 * is made and dropped by ordinary DDL, as the current user, and queue_events.c
 * and dropped_views.c keep the row in step with it.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/namespace.h"
#include "executor/spi.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "activation/activation.h"
#include "base/compat.h"
#include "base/errors.h"
#include "ddl/ddl.h"
#include "ddl/references.h"
#include "shmem/outcome.h"
#include "store/notifications.h"
#include "store/placeholders.h"

bool changing_queue_view;

static const Queue defaults = {.base = {KIND_QUEUE},
							   .enabled = true,
							   .routine_kind = ROUTINE_NONE,
							   .max_readers = 1,
							   .on_poison = POISON_DISABLE,
							   .max_attempts = 5};

const Queue *
queue_require_own(Oid relation)
{
	const Queue *queue = queue_require(relation);

	if (!has_privs_of_role(GetUserId(), queue->owner))
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("must be owner of queue \"%s\"", queue->base.name),
						errhint("Only a queue's owner can change it or its services.")));
	return queue;
}

const Queue *
queue_open_as_owner(Oid relation, LOCKMODE mode)
{
	const Queue *queue;

	do
	{
		queue = queue_require_own(relation);
		(void) queue_lock(queue, mode, true);
	} while (definitions_refresh());
	return queue;
}

/* The server's parser would cut a long identifier short without a word. */
static void
check_identifier_lengths(const char *name)
{
	bool quoted = false;
	int	 length = 0;

	for (const char *c = name; *c != '\0'; c++)
	{
		if (*c == '"' && quoted && c[1] == '"')
		{
			length++;
			c++;
		}
		else if (*c == '"')
			quoted = !quoted;
		else if (*c == '.' && !quoted)
			length = 0;
		else if (quoted || !scanner_isspace(*c))
			length++;
		if (length >= NAMEDATALEN)
			ereport(ERROR,
					(errcode(ERRCODE_NAME_TOO_LONG), errmsg("queue name is too long"),
					 errhint("A queue's name, like a table's, has at most %d bytes.",
							 NAMEDATALEN - 1)));
	}
}

static RangeVar *
parse_name(const char *name)
{
	List *parts;

	check_identifier_lengths(name);
	if (!SplitIdentifierString(pstrdup(name), '.', &parts) || parts == NIL ||
		list_length(parts) > 3 || ((char *) llast(parts))[0] == '\0')
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("invalid queue name \"%s\"", name),
				 errhint(
					 "Write it as you would a table's, with double quotes around a part "
					 "that needs them.")));
	return makeRangeVarFromNameList(stringToQualifiedNameList(name, NULL));
}

static void
execute_ddl(const char *command)
{
	SPI_connect();
	changing_queue_view = true;
	PG_TRY();
	{
		if (SPI_execute(command, false, 0) != SPI_OK_UTILITY)
			elog(ERROR, "could not run \"%s\"", command);
	}
	PG_FINALLY();
	{
		changing_queue_view = false;
	}
	PG_END_TRY();
	SPI_finish();
	definitions_begin();
}

static void
reset_option(Queue *queue, const char *option)
{
	if (pg_strcasecmp(option, "status") == 0)
		queue_switch(queue, true);
	else if (pg_strcasecmp(option, "retention") == 0)
		queue->retention = defaults.retention;
	else if (pg_strcasecmp(option, "activation_procedure") == 0)
	{
		queue->routine_schema = queue->routine_name = NULL;
		queue->routine_kind = ROUTINE_NONE;
		queue->activation = false;
	}
	else if (pg_strcasecmp(option, "activation_status") == 0)
		queue->activation = queue->routine_kind != ROUTINE_NONE;
	else if (pg_strcasecmp(option, "max_readers") == 0)
		queue->max_readers = defaults.max_readers;
	else if (pg_strcasecmp(option, "execute_as") == 0)
		queue->execute_as = NULL;
	else if (pg_strcasecmp(option, "on_poison") == 0)
		queue->on_poison = defaults.on_poison;
	else if (pg_strcasecmp(option, "max_attempts") == 0)
		queue->max_attempts = defaults.max_attempts;
	else if (pg_strcasecmp(option, "retry_delay") == 0)
		queue->retry_delay = defaults.retry_delay;
	else if (pg_strcasecmp(option, "handle_system_messages") == 0)
		queue->handle_system_messages = defaults.handle_system_messages;
	else
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("cannot reset unknown option \"%s\"", option),
				 errhint(
					 "Name arguments of broker_create_queue(), such as max_readers.")));
}

static PoisonPolicy
parse_policy(const char *word)
{
	if (pg_strcasecmp(word, "disable") == 0)
		return POISON_DISABLE;
	if (pg_strcasecmp(word, "ignore") == 0)
		return POISON_IGNORE;
	if (pg_strcasecmp(word, "end_with_error") == 0)
		return POISON_END_WITH_ERROR;
	if (pg_strcasecmp(word, "dead_letter") != 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("unrecognized on_poison \"%s\"", word),
				 errhint("Use 'disable', 'ignore', 'end_with_error' or 'dead_letter'.")));
	return POISON_DEAD_LETTER;
}

static int32
check_range(const char *option, int32 value, int32 lowest, int32 highest)
{
	if (value < lowest || value > highest)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("%s %d is out of range", option, value),
						errhint("Use a number from %d to %d.", lowest, highest)));
	return value;
}

static void
apply_activation(Queue *queue, const QueueOptions *options, bool was_on)
{
	const StoredRole *old_role = queue->execute_as;

	if (options->procedure != NULL)
	{
		routine_choose(queue, options->procedure);
		queue->activation = true;
	}
	if (options->activation != NULL)
		queue->activation = *options->activation;
	if (options->max_readers != NULL)
		queue->max_readers =
			check_range("max_readers", *options->max_readers, 0, BROKER_MAX_READERS);
	if (options->execute_as != NULL)
		queue->execute_as = role_from_text(options->execute_as);

	if (queue->routine_kind == ROUTINE_NONE && queue->activation && queue->base.id != 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("queue \"%s\" has no activation procedure", queue->base.name),
				 errdetail_number(9614), errhint("Name one with activation_procedure.")));
	if (queue->routine_kind == ROUTINE_NONE)
		queue->activation = false;
	else if (queue->execute_as == NULL)
		queue->execute_as = role_store(queue->owner);

	/* Switching activation off must work whatever has become of the role. */
	if (queue->execute_as != old_role || options->procedure != NULL ||
		(queue->activation && (options->activation != NULL || !was_on)))
		(void) routine_check_role(queue, true);
	execute_as_tie(queue, queue->relation);
	if (queue->activation && queue->max_readers == 0 &&
		(options->max_readers != NULL || options->activation != NULL ||
		 options->procedure != NULL))
		ereport(NOTICE,
				(errmsg("max_readers of queue \"%s\" is 0, so no reader will start",
						queue->base.name)));
}

static void
apply_options(Queue *queue, const QueueOptions *options)
{
	bool	  was_on = queue->activation;
	ListCell *cell;

	foreach(cell, options->reset)
		reset_option(queue, lfirst(cell));
	if (options->retention != NULL)
		queue->retention = *options->retention;
	if (options->on_poison != NULL)
		queue->on_poison = parse_policy(options->on_poison);
	if (options->max_attempts != NULL)
		queue->max_attempts =
			check_range("max_attempts", *options->max_attempts, 1, 1000000);
	if (options->retry_delay != NULL)
		queue->retry_delay = *options->retry_delay;
	if (options->handle_system_messages != NULL)
		queue->handle_system_messages = *options->handle_system_messages;
	apply_activation(queue, options, was_on);
}

/*
 * A schema-only restore leaves a view without its row.  Its owner adopts it by
 * creating the queue again.  Returns false if it must be replaced first, since
 * the uuid in it belongs to another queue.
 */
static bool
adopt_view(Oid relation, Queue *queue)
{
	if (!queue_view_uuid(relation, &queue->uuid))
		ereport(ERROR, (errcode(ERRCODE_DUPLICATE_OBJECT),
						errmsg("relation \"%s\" already exists", queue->base.name),
						errdetail_number(2714),
						errhint("Queues share their names with tables and views.")));
	if (!object_ownercheck(RelationRelationId, relation, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_VIEW, queue->base.name);
	return queue_id_of_uuid(&queue->uuid, true) == 0 &&
		   !OidIsValid(placeholder_owner(&queue->uuid));
}

/* Called from the target list, the function streams; in FROM it would not. */
static void
create_view(const Queue *queue, bool replace)
{
	execute_ddl(
		psprintf("CREATE%s VIEW %s AS SELECT (m).*, (m).message_enqueue_time AS enqueue_time "
				 "FROM (SELECT broker.queue_messages('%s'::pg_catalog.uuid) AS m) AS queue",
				 replace ? " OR REPLACE" : "", queue_label(queue),
				 uuid_string(&queue->uuid)));
}

static Oid
owner_of(Oid relation)
{
	Relation view = relation_open(relation, AccessShareLock);
	Oid		 owner = view->rd_rel->relowner;

	relation_close(view, NoLock);
	return owner;
}

/* The queue of that name.  If it has no view, it is the user's and is locked. */
static const Queue *
lock_if_viewless(const char *schema, const char *name)
{
	const Queue *queue;

	do
	{
		queue = queue_by_name(schema, name);
		if (queue != NULL && !OidIsValid(queue->relation))
			queue_require_own_without_view(&queue->uuid, name);
	} while (definitions_refresh());
	return queue;
}

/* An event trigger ties the view to the queue, of which the caller passes a copy. */
static Oid
restore_view(const Queue *queue, Oid schema)
{
	create_view(queue, false);
	ereport(NOTICE,
			(errmsg("queue \"%s\" has its view again", queue->base.name),
			 errdetail("It keeps its messages and services."),
			 errhint(
				 "Grant privileges on it again before you commit, since held messages are then delivered or refused.")));
	return get_relname_relid(queue->base.name, schema);
}

#define UNLESS_DEFAULT(option, value) ((option) && *(option) != (value) ? (option) : NULL)

/* A call that creates a queue passes every option.  These are the ones that it chose. */
static QueueOptions
chosen_options(const QueueOptions *all)
{
	return (QueueOptions){.status = UNLESS_DEFAULT(all->status, defaults.enabled),
						  .retention = UNLESS_DEFAULT(all->retention, defaults.retention),
						  .procedure = all->procedure,
						  .activation = UNLESS_DEFAULT(all->activation, true),
						  .max_readers =
							  UNLESS_DEFAULT(all->max_readers, defaults.max_readers),
						  .execute_as = all->execute_as,
						  .on_poison = all->on_poison && parse_policy(all->on_poison) !=
															 defaults.on_poison ?
										   all->on_poison :
										   NULL,
						  .max_attempts =
							  UNLESS_DEFAULT(all->max_attempts, defaults.max_attempts),
						  .retry_delay =
							  UNLESS_DEFAULT(all->retry_delay, defaults.retry_delay),
						  .handle_system_messages =
							  UNLESS_DEFAULT(all->handle_system_messages,
											 defaults.handle_system_messages)};
}

Oid
queue_create(const char *name, const QueueOptions *options, bool if_not_exists)
{
	RangeVar	*range = parse_name(name);
	Oid			 schema = RangeVarGetAndCheckCreationNamespace(range, NoLock, NULL);
	Queue		 queue = defaults;
	const Queue *existing;
	Oid			 relation;

	if (isAnyTempNamespace(schema))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("cannot create a queue in a temporary schema"),
						errhint("Name an ordinary schema.")));
	queue.schema = get_namespace_name(schema);
	queue.base.name = range->relname;
	definition_lock(KIND_QUEUE, queue_label(&queue), AccessExclusiveLock);
	(void) definitions_refresh();

	existing = lock_if_viewless(queue.schema, queue.base.name);
	relation = get_relname_relid(queue.base.name, schema);
	if (existing != NULL && OidIsValid(existing->relation))
	{
		ddl_report_duplicate("queue", queue.base.name, if_not_exists);
		return relation;
	}

	if (existing != NULL)
	{
		QueueOptions chosen = chosen_options(options);

		queue.uuid = existing->uuid;
		relation = restore_view(&queue, schema);
		if (!if_not_exists)
			queue_alter(relation, &chosen);
		return relation;
	}

	if (!OidIsValid(relation) || !adopt_view(relation, &queue))
	{
		queue.uuid = uuid_random();
		create_view(&queue, OidIsValid(relation));
	}
	relation = get_relname_relid(queue.base.name, schema);
	queue.relation = relation;
	queue.owner = owner_of(relation);
	queue.generation = queue_new_generation();
	queue.enabled = options->status == NULL || *options->status;
	apply_options(&queue, options);
	definition_save(&queue.base);
	return relation;
}

/* This lock lets senders and readers carry on. */
void
queue_alter(Oid relation, const QueueOptions *options)
{
	Queue queue = *queue_open_as_owner(relation, ShareUpdateExclusiveLock);

	apply_options(&queue, options);
	if (queue.activation && notification_calls_workers(queue.base.id))
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("queue \"%s\" is watched for QUEUE_ACTIVATION", queue.base.name),
				 errdetail_number(9717),
				 errhint("Drop that event notification before switching activation on.")));
	if (options->status != NULL)
		queue_switch(&queue, *options->status);
	definition_save(&queue.base);
}

/* Drops a queue whose view is locked or gone, with its services and messages. */
void
queue_remove(const Queue *queue)
{
	Message	  message;
	ListCell *cell;
	RowScan	  scan;

	foreach(cell, service_ids_of_queue(queue->base.id))
		service_remove(service_by_id(lfirst_int(cell)));
	queue_scan_begin(&scan, queue->base.id, NULL);
	while (message_scan_next(&scan, &message))
		(void) message_delete(queue, &message, true);
	scan_end(&scan);
	outcome_wake_all(queue->shared);
	placeholder_drop(&queue->uuid);
	definition_delete(&queue->base);
}

/* Runs before each attempt to lock what a name stands for. */
static void
check_may_drop(const RangeVar *range, Oid relation, Oid previous, void *arg)
{
	(void) definitions_refresh();
	if (OidIsValid(relation))
		(void) queue_require_own(relation);
}

/* The queue without a view that a name stands for, if any.  Such a queue hides a relation. */
static const Queue *
find_viewless(const RangeVar *range)
{
	const Queue *queue = NULL;
	ListCell	*cell;

	if (range->schemaname != NULL)
		queue = lock_if_viewless(range->schemaname, range->relname);
	else
	{
		foreach(cell, fetch_search_path(true))
		{
			char *schema = get_namespace_name(lfirst_oid(cell));

			queue = schema ? lock_if_viewless(schema, range->relname) : NULL;
			if (queue != NULL ||
				OidIsValid(get_relname_relid(range->relname, lfirst_oid(cell))))
				break;
		}
	}
	return queue != NULL && !OidIsValid(queue->relation) ? queue : NULL;
}

void
queue_drop(const char *name, bool if_exists)
{
	RangeVar	*range = parse_name(name);
	const Queue *queue = find_viewless(range);
	Oid			 relation = InvalidOid;
	List		*services;
	char		*command;

	if (queue == NULL)
		relation = RangeVarGetRelidExtended(range, AccessExclusiveLock, RVR_MISSING_OK,
											check_may_drop, NULL);

	/* The view may have been dropped while we waited for it. */
	if (queue == NULL && !OidIsValid(relation))
		queue = find_viewless(range);
	if (queue != NULL)
	{
		change_triggers_lose_queue(queue, false);
		queue_remove(queue);
		return;
	}

	if (OidIsValid(relation))
	{
		queue = queue_open_as_owner(relation, AccessExclusiveLock);
		services = service_ids_of_queue(queue->base.id);
		if (services != NIL)
			ddl_report_in_use(&queue->base, &service_by_id(linitial_int(services))->base);
		change_triggers_lose_queue(queue, false);
		command = psprintf("DROP VIEW %s", queue_label(queue));
		queue_remove(queue);
		execute_ddl(command);
	}
	else if (if_exists)
		ereport(NOTICE, (errmsg("queue \"%s\" does not exist, skipping", name)));
	else
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("queue \"%s\" does not exist", name), errdetail_number(15151),
				 errhint("The view broker.service_queues lists those that do.")));
}
