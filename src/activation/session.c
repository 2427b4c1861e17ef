/*
 * session.c
 *	  Makes a reader's session look like a new login to each queue's routine.
 *
 * A reader goes from queue to queue, and no routine may see what the routine of another
 * queue left behind.  There are three kinds of session state:
 *
 * - Most can be reset, much as DISCARD ALL does.
 * - Some cannot, such as a temporary schema or the global variables of PL/Perl.  A reader
 *   that has any of that is bound to its queue.
 * - Some is fixed at login, such as the role's default settings.  A reader that changes
 *   queue exits if a new login would now give a different result.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_db_role_setting.h"
#include "catalog/pg_language.h"
#include "commands/prepare.h"
#include "commands/sequence.h"
#include "common/hashfn.h"
#include "common/pg_prng.h"
#include "replication/origin.h"
#include "storage/bufmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "activation/activation.h"
#include "base/compat.h"

/*
 * A reader that is older than this takes up no other queue.  That limits the growth of
 * its caches.  It also limits how long we can overlook a change to the role that was
 * committed between the login and session_begin().
 */
#define OLD_AGE_MS 60000

#define PLPGSQL_LIBRARY "$libdir/plpgsql"
#define BROKER_LIBRARY "$libdir/broker"

static uint64 login_digest;
static Oid	  role_at_login;	 /* invalid unless a default for "role" has set one */
static int	  settings_at_login; /* SET can add a setting, and nothing removes it */
static bool	  ran_foreign_code;

static needs_fmgr_hook_type next_needs_hook;
static fmgr_hook_type		next_call_hook;

static uint64
add_row(uint64 digest, HeapTuple row)
{
	return hash_combine64(digest, HeapTupleIsValid(row) ?
									  HeapTupleHeaderGetRawXmin(row->t_data) :
									  0);
}

/* Adds a row of pg_db_role_setting to the digest.  InvalidOid stands for "all". */
static uint64
add_settings(uint64 digest, Relation catalog, Oid database, Oid role)
{
	ScanKeyData keys[2];
	SysScanDesc scan;

	ScanKeyInit(&keys[0], Anum_pg_db_role_setting_setdatabase, BTEqualStrategyNumber,
				F_OIDEQ, ObjectIdGetDatum(database));
	ScanKeyInit(&keys[1], Anum_pg_db_role_setting_setrole, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(role));
	scan = systable_beginscan(catalog, DbRoleSettingDatidRolidIndexId, true, NULL,
							  lengthof(keys), keys);
	digest = add_row(digest, systable_getnext(scan));
	systable_endscan(scan);
	return digest;
}

/* Returns a digest of the rights and catalog rows that a login depends on. */
static uint64
read_login(void)
{
	Oid		 role = MyWorker->role;
	Relation catalog = table_open(DbRoleSettingRelationId, AccessShareLock);
	uint64 digest = object_aclcheck(DatabaseRelationId, MyDatabaseId, role, ACL_CONNECT);

	if (OidIsValid(role_at_login))
		digest = hash_combine64(digest, member_can_set_role(role, role_at_login));
	digest = add_row(digest, SearchSysCacheCopy1(AUTHOID, ObjectIdGetDatum(role)));
	digest =
		add_row(digest, SearchSysCacheCopy1(DATABASEOID, ObjectIdGetDatum(MyDatabaseId)));
	digest = add_settings(digest, catalog, MyDatabaseId, role);
	digest = add_settings(digest, catalog, InvalidOid, role);
	digest = add_settings(digest, catalog, MyDatabaseId, InvalidOid);
	digest = add_settings(digest, catalog, InvalidOid, InvalidOid);
	table_close(catalog, AccessShareLock);
	return digest;
}

/*
 * Might the function keep state in the process, such as a connection or a global variable
 * of its language?  We assume that a C function does not if it is stable or immutable, or
 * if it belongs to the broker or to PL/pgSQL.
 */
static bool
may_keep_state(HeapTuple tuple)
{
	Form_pg_proc function = (Form_pg_proc) GETSTRUCT(tuple);
	bool		 isnull;
	char		*name;

	if (function->prolang == INTERNALlanguageId || function->prolang == SQLlanguageId)
		return false;
	if (function->prolang != ClanguageId)
		return function->prolang != GetSysCacheOid1(LANGNAME, Anum_pg_language_oid,
													CStringGetDatum("plpgsql"));
	if (function->provolatile != PROVOLATILE_VOLATILE)
		return false;
	name = TextDatumGetCString(
		SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_probin, &isnull));
	return strcmp(name, BROKER_LIBRARY) != 0 && strcmp(name, PLPGSQL_LIBRARY) != 0;
}

static void
note_function(Oid function)
{
	HeapTuple tuple;

	if (ran_foreign_code)
		return;
	tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	if (HeapTupleIsValid(tuple))
	{
		ran_foreign_code = may_keep_state(tuple);
		ReleaseSysCache(tuple);
	}
}

/*
 * The needs_fmgr_hook.  The server calls it when it looks up a function that is not built
 * in, unless that function has SECURITY DEFINER or a SET clause.
 */
static bool
at_function_lookup(Oid function)
{
	note_function(function);
	return next_needs_hook != NULL && next_needs_hook(function);
}

/* The fmgr_hook.  It sees the functions that at_function_lookup() misses. */
static void
at_function_call(FmgrHookEventType event, FmgrInfo *function, Datum *arg)
{
	if (event == FHET_START)
		note_function(function->fn_oid);
	if (next_call_hook != NULL)
		next_call_hook(event, function, arg);
}

/* Records the state of the session.  Call this just after login. */
void
session_begin(void)
{
	worker_begin_transaction();
	role_at_login = GetCurrentRoleId();
	login_digest = read_login();
	load_file(PLPGSQL_LIBRARY, false);
	settings_at_login = count_settings();
	worker_commit();

	next_needs_hook = needs_fmgr_hook;
	needs_fmgr_hook = at_function_lookup;
	next_call_hook = fmgr_hook;
	fmgr_hook = at_function_call;
}

/* Would a new login be allowed, and get the same settings?  Needs a transaction. */
bool
session_login_is_current(void)
{
	return read_login() == login_digest;
}

/*
 * May this reader go on to another queue?  It may if it is not too old, and if
 * session_reset() would leave nothing for that queue's routine to find.
 */
bool
session_can_be_passed_on(void)
{
	Oid schema;
	Oid toast_schema;

	GetTempNamespaceState(&schema, &toast_schema);
	return !ran_foreign_code && !OidIsValid(schema) && NLocBuffer == 0 &&
		   replorigin_session_origin == InvalidRepOriginId &&
		   !TimestampDifferenceExceeds(MyStartTimestamp, GetCurrentTimestamp(),
									   OLD_AGE_MS) &&
		   count_settings() == settings_at_login;
}

/*
 * Begins a transaction with the role and settings of the login.  We reset the settings
 * before it begins, since they decide its isolation level and whether it is read-only.
 */
void
session_begin_clean_transaction(void)
{
	ResetAllOptions();
	worker_begin_transaction();
	if (GetSessionUserId() != MyWorker->role)
		SetPGVariable("session_authorization", NIL, false);
	if (GetCurrentRoleId() != role_at_login)
		SetPGVariable("role", NIL, false);
}

/*
 * Resets the session as DISCARD ALL would, except that cached plans are kept.  It also
 * drops temporary replication slots, and chooses a new random seed.
 */
void
session_reset(void)
{
	session_begin_clean_transaction();
	PortalHashTableDeleteAll();
	DropAllPreparedStatements();
	LockReleaseAll(USER_LOCKMETHOD, true);
	ResetTempTableNamespace();
	ResetSequenceCaches();
	worker_release_replication_slots();
	DirectFunctionCall1(setseed, Float8GetDatum(pg_prng_double(&pg_global_prng_state)));
	worker_commit();
}
