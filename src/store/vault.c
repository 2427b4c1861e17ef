/*
 * vault.c
 *	  Keeps secrets where PostgreSQL keeps the passwords of foreign servers.
 *
 * An entry is a foreign server of the wrapper broker_vault, with a user mapping
 * for PUBLIC whose one option is the secret.  A catalog is never decoded or
 * published, and pg_user_mappings shows such an option only to the server's
 * owner, who is the bootstrap superuser.  An entry is no member of the extension,
 * since pg_dump would then leave it out.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_extension.h"
#include "commands/defrem.h"
#include "foreign/foreign.h"
#include "nodes/makefuncs.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "store/vault.h"

#define WRAPPER "broker_vault"

/* Whoever may use any wrapper can give a server any name, so the wrapper must match. */
static Oid
find_entry(const char *name)
{
	ForeignServer *server = GetForeignServerByName(name, true);

	return server != NULL &&
				   server->fdwid == get_foreign_data_wrapper_oid(WRAPPER, true) ?
			   server->serverid :
			   InvalidOid;
}

/* The name must be new.  No command is run, so no event trigger sees the secret. */
void
vault_put(const char *name, const char *secret)
{
	CreateForeignServerStmt *server = makeNode(CreateForeignServerStmt);
	CreateUserMappingStmt	*mapping = makeNode(CreateUserMappingStmt);
	Oid						 oid;
	Oid						 user;
	int						 context;

	server->servername = mapping->servername = pstrdup(name);
	server->fdwname = WRAPPER;
	mapping->user = makeNode(RoleSpec);
	mapping->user->roletype = ROLESPEC_PUBLIC;
	mapping->options =
		list_make1(makeDefElem("secret", (Node *) makeString(pstrdup(secret)), -1));

	GetUserIdAndSecContext(&user, &context);
	SetUserIdAndSecContext(BOOTSTRAP_SUPERUSERID, context | SECURITY_LOCAL_USERID_CHANGE);
	oid = CreateForeignServer(server).objectId;
	CommandCounterIncrement();
	(void) CreateUserMapping(mapping);
	SetUserIdAndSecContext(user, context);

	/* An extension's script makes a member of whatever is created while it runs. */
	(void) deleteDependencyRecordsForClass(ForeignServerRelationId, oid,
										   ExtensionRelationId, DEPENDENCY_EXTENSION);
	CommandCounterIncrement();
}

/* NULL if there is no such entry, or it was restored from a dump that lacked its secret. */
char *
vault_get(const char *name)
{
	Oid	  server = find_entry(name);
	List *options;

	if (!SearchSysCacheExists2(USERMAPPINGUSERSERVER, ObjectIdGetDatum(InvalidOid),
							   ObjectIdGetDatum(server)))
		return NULL;
	options = GetUserMapping(InvalidOid, server)->options;
	return options != NIL ? defGetString(linitial(options)) : NULL;
}

/* The entry need not exist. */
void
vault_remove(const char *name)
{
	ObjectAddress server = {ForeignServerRelationId, find_entry(name), 0};

	if (!OidIsValid(server.objectId))
		return;
	performDeletion(&server, DROP_CASCADE,
					PERFORM_DELETION_INTERNAL | PERFORM_DELETION_QUIETLY);
	CommandCounterIncrement();
}

List *
vault_names(void)
{
	Oid			wrapper = get_foreign_data_wrapper_oid(WRAPPER, true);
	Relation	catalog = table_open(ForeignServerRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	List	   *names = NIL;
	HeapTuple	tuple;

	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_foreign_server server = (Form_pg_foreign_server) GETSTRUCT(tuple);

		if (server->srvfdw == wrapper)
			names = lappend(names, pstrdup(NameStr(server->srvname)));
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return names;
}
