/*
 * priorities.c
 *	  Creates, alters and drops priority rules.
 */
#include "postgres.h"

#include "base/errors.h"
#include "ddl/ddl.h"
#include "queue/send.h"

/*
 * Locks the queue of a service.  Dropping a queue can drop its services and their
 * priority rules without locking their names.  So we wait for any such drop, and keep
 * out the next.
 */
static void
lock_queue_of(int32 id)
{
	do
	{
		const Service *service = service_by_id(id);
		const Queue	  *queue = service ? queue_by_id(service->queue) : NULL;

		if (queue != NULL)
			(void) queue_lock(queue, RowShareLock, true);
	} while (definitions_refresh());
}

static int32
refer_to_service(const char *name)
{
	lock_queue_of(((Definition *) ddl_refer_to(KIND_SERVICE, name))->id);
	return ((Definition *) definition_require(KIND_SERVICE, name))->id;
}

static const Priority *
start_change(const char *name, bool if_exists)
{
	const Priority *rule = ddl_start_change(KIND_PRIORITY, name, if_exists);

	if (rule == NULL || rule->local_service == 0)
		return rule;
	lock_queue_of(rule->local_service);
	return ddl_start_change(KIND_PRIORITY, name, if_exists);
}

static void
reset_option(Priority *rule, const char *option)
{
	if (pg_strcasecmp(option, "level") == 0)
		rule->level = PRIORITY_DEFAULT;
	else if (pg_strcasecmp(option, "contract") == 0)
		rule->contract = 0;
	else if (pg_strcasecmp(option, "local_service") == 0)
		rule->local_service = 0;
	else if (pg_strcasecmp(option, "remote_service") == 0)
		rule->remote_service = NULL;
	else
		ddl_report_unknown_reset(option,
								 "level, contract, local_service or remote_service");
}

static void
check_distinct(const Priority *rule)
{
	ListCell *cell;

	/* No rule has the empty name, so we lock that to keep others from saving any rule. */
	definition_lock(KIND_PRIORITY, "", AccessExclusiveLock);
	(void) definitions_refresh();
	foreach(cell, definitions_all(KIND_PRIORITY))
	{
		const Priority *other = lfirst(cell);

		if (other->base.id != rule->base.id && other->contract == rule->contract &&
			other->local_service == rule->local_service &&
			strcmp(other->remote_service ? other->remote_service : "",
				   rule->remote_service ? rule->remote_service : "") == 0)
			ereport(ERROR,
					(errcode(ERRCODE_DUPLICATE_OBJECT),
					 errmsg("priority \"%s\" has the same criteria", other->base.name),
					 errdetail_number(33303), errhint("Alter that priority instead.")));
	}
}

static void
save(Priority rule, const PriorityOptions *options)
{
	ListCell *cell;

	foreach(cell, options->reset)
		reset_option(&rule, lfirst(cell));
	if (options->level != NULL)
		rule.level = priority_check_level(*options->level, true);
	if (options->contract != NULL)
		rule.contract =
			((Definition *) ddl_refer_to(KIND_CONTRACT, options->contract))->id;
	if (options->local_service != NULL)
		rule.local_service = refer_to_service(options->local_service);
	if (options->remote_service != NULL)
	{
		ddl_check_name("remote service", options->remote_service);
		rule.remote_service = pstrdup(options->remote_service);
	}
	check_distinct(&rule);
	definition_save(&rule.base);
}

void
priority_create(const char *name, const PriorityOptions *options, bool if_not_exists)
{
	if (ddl_start_create(KIND_PRIORITY, name, if_not_exists))
		save((Priority){.base = {KIND_PRIORITY, 0, pstrdup(name)},
						.level = PRIORITY_DEFAULT},
			 options);
}

void
priority_alter(const char *name, const PriorityOptions *options)
{
	const Priority *rule = start_change(name, false);

	if (options->level == NULL && options->contract == NULL &&
		options->local_service == NULL && options->remote_service == NULL &&
		options->reset == NIL)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("nothing to alter in priority \"%s\"", name),
				 errhint(
					 "Give a level, contract, local_service, remote_service or reset.")));
	save(*rule, options);
}

void
priority_drop(const char *name, bool if_exists)
{
	const Priority *rule = start_change(name, if_exists);

	if (rule != NULL)
		definition_delete(&rule->base);
}
