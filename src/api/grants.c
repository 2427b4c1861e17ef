/*
 * grants.c
 *	  SQL functions that grant and revoke SEND and RECEIVE.
 *
 * They issue GRANT and REVOKE on the queue as the current user.  SEND is INSERT
 * there, so it cannot tell apart the services of one queue.
 */
#include "postgres.h"

#include "executor/spi.h"
#include "utils/builtins.h"

#include "api/args.h"
#include "api/grants.h"
#include "compat.h"
#include "ddl/ddl.h"

typedef struct SendGrant
{
	int32 service;
	Oid	  role;
} SendGrant;

SendGrants *deferred_send_grants;

static const char *
role_name(Oid role)
{
	return role == ACL_ID_PUBLIC ? "public" : GetUserNameFromId(role, false);
}

static char *
key_of(int32 service, Oid role)
{
	return psprintf("%d %u", service, role);
}

static bool
is_granted(const SendGrants *grants, int32 service, Oid role)
{
	char *key = key_of(service, role);
	bool  found = name_map_get(grants->index, key, (int) strlen(key)) != NULL;

	pfree(key);
	return found;
}

static void
remember(SendGrants *grants, int32 service, Oid role)
{
	MemoryContext outer = MemoryContextSwitchTo(grants->context);

	if (!is_granted(grants, service, role))
	{
		SendGrant *grant = palloc(sizeof(SendGrant));
		char	  *key = key_of(service, role);

		*grant = (SendGrant){service, role};
		name_map_put(grants->index, key, (int) strlen(key), grant);
		grants->grants = lappend(grants->grants, grant);
	}
	MemoryContextSwitchTo(outer);
}

/* Another service of the queue that dialogs can be started to, and that was not named. */
static const Service *
also_affected(const SendGrants *named, const Service *service, Oid role)
{
	ListCell *cell;

	foreach(cell, service_ids_of_queue(service->queue))
	{
		const Service *other = service_by_id(lfirst_int(cell));

		if (other != NULL && other->contracts != NIL &&
			!is_granted(named, other->base.id, role) &&
			!is_granted(named, other->base.id, ACL_ID_PUBLIC))
			return other;
	}
	return NULL;
}

static void
warn_if_shared(const SendGrants *named, const Service *service, Oid role, bool grant)
{
	const Service *other = also_affected(named, service, role);

	if (other != NULL)
		ereport(WARNING,
				(errcode(ERRCODE_WARNING),
				 errmsg("%s SEND on service \"%s\" %s \"%s\" also covers service \"%s\"",
						grant ? "granting" : "revoking", service->base.name,
						grant ? "to" : "from", role_name(role), other->base.name),
				 errdetail("The right is INSERT on the queue, which they share."),
				 errhint("To tell them apart, give each service a queue of its own.")));
}

void
send_grants_warn(const SendGrants *grants)
{
	ListCell *cell;

	definitions_begin();
	foreach(cell, grants->grants)
	{
		const SendGrant *grant = lfirst(cell);
		const Service	*service = service_by_id(grant->service);
		const Queue		*queue = service ? queue_by_id(service->queue) : NULL;

		CHECK_FOR_INTERRUPTS();
		if (queue != NULL && OidIsValid(queue->relation) &&
			pg_class_aclcheck(queue->relation, grant->role, ACL_INSERT) == ACLCHECK_OK)
			warn_if_shared(grants, service, grant->role, true);
	}
}

/* The role is the second argument, and the grant option or CASCADE the third. */
static Oid
change_right(FunctionCallInfo fcinfo, const Queue *queue, AclMode right, bool grant)
{
	const char *name = arg_string(fcinfo, 1);
	const char *option = grant ? "WITH GRANT OPTION" : "CASCADE";
	Oid			role = ACL_ID_PUBLIC;

	if (strcmp(name, "public") != 0 && strcmp(name, "PUBLIC") != 0)
	{
		role = get_role_oid(name, true);
		if (!OidIsValid(role))
			ereport(ERROR,
					(errcode(ERRCODE_UNDEFINED_OBJECT),
					 errmsg("role \"%s\" does not exist", name),
					 errhint("Create it first.  T-SQL's names are taken in lower case.")));
	}

	/* GRANT itself would only warn. */
	if (queue == NULL || !OidIsValid(queue->relation) ||
		pg_class_aclcheck(queue->relation, GetUserId(), ACL_GRANT_OPTION_FOR(right)) !=
			ACLCHECK_OK)
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("permission denied to %s %s", grant ? "grant" : "revoke",
						right == ACL_INSERT ? "SEND" : "RECEIVE"),
				 errhint("The queue's owner can, and those with the grant option.")));

	SPI_connect();
	if (SPI_execute(psprintf("%s %s ON %s %s %s %s", grant ? "GRANT" : "REVOKE",
							 right == ACL_INSERT ? "INSERT" : "DELETE",
							 queue_label(queue), grant ? "TO" : "FROM",
							 quote_identifier(role_name(role)),
							 arg_bool(fcinfo, 2) ? option : ""),
					false, 0) != SPI_OK_UTILITY)
		elog(ERROR, "could not change the privileges of a queue");
	SPI_finish();
	definitions_begin();
	return role;
}

static Datum
change_send(FunctionCallInfo fcinfo, bool grant)
{
	SendGrants	   alone = {CurrentMemoryContext, name_map_create()};
	const Service *service;
	int32		   id;
	Oid			   role;

	api_enter();
	service = ddl_refer_to(KIND_SERVICE, arg_string(fcinfo, 0));
	id = service->base.id;
	role = change_right(fcinfo, queue_by_id(service->queue), ACL_INSERT, grant);

	if (grant && deferred_send_grants != NULL)
		remember(deferred_send_grants, id, role);
	else if ((service = service_by_id(id)) != NULL)
	{
		remember(&alone, id, role);
		warn_if_shared(&alone, service, role, grant);
	}
	PG_RETURN_VOID();
}

API_VARIANT(broker_grant_send, change_send, true);
API_VARIANT(broker_revoke_send, change_send, false);

static Datum
change_receive(FunctionCallInfo fcinfo, bool grant)
{
	api_enter();
	(void) change_right(fcinfo, queue_require(arg_oid(fcinfo, 0)), ACL_DELETE, grant);
	PG_RETURN_VOID();
}

API_VARIANT(broker_grant_receive, change_receive, true);
API_VARIANT(broker_revoke_receive, change_receive, false);
