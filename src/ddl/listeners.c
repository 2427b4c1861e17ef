/*
 * listeners.c
 *	  Creates, alters and drops the database's endpoint, and says who may use it.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "executor/spi.h"
#include "utils/builtins.h"

#include "compat.h"
#include "ddl/ddl.h"
#include "dialog/route.h"

static ListenerState
read_state(const char *state)
{
	if (pg_strcasecmp(state, "started") == 0)
		return LISTENER_STARTED;
	if (pg_strcasecmp(state, "stopped") == 0)
		return LISTENER_STOPPED;
	if (pg_strcasecmp(state, "disabled") == 0)
		return LISTENER_DISABLED;
	ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("invalid endpoint state \"%s\"", state),
					errhint("Use started, stopped or disabled.")));
}

void
listener_create(const char *name, const char *state, bool forwarding, bool if_not_exists)
{
	Listener listener = {{KIND_LISTENER, 0, pstrdup(name)},
						 read_state(state),
						 forwarding};

	if (!ddl_start_create(KIND_LISTENER, name, if_not_exists))
		return;

	/* None has the empty name, so its lock can stand for all. */
	definition_lock(KIND_LISTENER, "", AccessExclusiveLock);
	(void) definitions_refresh();
	if (listener_get() != NULL)
		ereport(ERROR, (errcode(ERRCODE_DUPLICATE_OBJECT),
						errmsg("this database already has the endpoint \"%s\"",
							   listener_get()->base.name),
						errhint("A database has at most one.  Alter or drop it.")));
	definition_save(&listener.base);
}

void
listener_alter(const char *name, const char *state, const bool *forwarding, List *reset)
{
	Listener  listener = *(Listener *) ddl_start_change(KIND_LISTENER, name, false);
	ListCell *cell;

	foreach(cell, reset)
	{
		if (pg_strcasecmp(lfirst(cell), "state") == 0)
			listener.state = LISTENER_STARTED;
		else if (pg_strcasecmp(lfirst(cell), "forwarding") == 0)
			listener.forwarding = false;
		else
			ddl_report_unknown_reset(lfirst(cell), "state or forwarding");
	}
	if (state != NULL)
		listener.state = read_state(state);
	if (forwarding != NULL)
		listener.forwarding = *forwarding;
	definition_save(&listener.base);
}

void
listener_drop(const char *name, bool if_exists)
{
	const Definition *listener = ddl_start_change(KIND_LISTENER, name, if_exists);

	if (listener != NULL)
		definition_delete(listener);
}

/*
 * The right is the database owner's to give, but the procedure belongs to
 * whoever installed the extension.  Only a superuser can have made an event
 * trigger that the command fires; its function gets no search path to abuse.
 */
void
listener_grant(const char *role, bool grant)
{
	bool everyone = strcmp(role, "public") == 0 || strcmp(role, "PUBLIC") == 0;
	Oid	 user;
	int	 context;
	int	 level;

	ddl_check_database_owner();
	if (!everyone && !OidIsValid(get_role_oid(role, true)))
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT),
						errmsg("role \"%s\" does not exist", role),
						errhint("Name the role that the peer logs in as, or public.")));

	GetUserIdAndSecContext(&user, &context);
	SetUserIdAndSecContext(BOOTSTRAP_SUPERUSERID, context | SECURITY_LOCAL_USERID_CHANGE |
													  SECURITY_RESTRICTED_OPERATION);
	level = NewGUCNestLevel();
	(void) set_config_option("search_path", "pg_catalog, pg_temp", PGC_USERSET,
							 PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	SPI_connect();
	if (SPI_execute(psprintf("%s EXECUTE ON PROCEDURE broker.deliver(bytea, boolean) %s %s",
							 grant ? "GRANT" : "REVOKE", grant ? "TO" : "FROM",
							 everyone ? "PUBLIC" : quote_identifier(role)),
					false, 0) != SPI_OK_UTILITY)
		elog(ERROR, "could not change the connect right");
	SPI_finish();
	AtEOXact_GUC(false, level);
	SetUserIdAndSecContext(user, context);
}
