/*
 * definitions_script.c
 *	  Writes a database's definitions as SQL that can be run again and again.
 *
 * It reads the public views as the current user, in one snapshot, so it shows
 * nothing that they would not.  Each query returns the lines of one section.  In
 * it, $1 is the start of a call: "SELECT schema.broker_".
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "ddl/ddl.h"
#include "store/definitions.h"
#include "tsql/output.h"

/* SQL for an argument that is left out when its value is null. */
#define NAMED(name, value) "', " name " => ' || quote_literal(" value ")"
#define NAMED_BARE(name, value) "', " name " => ' || (" value ")::text"
#define CREATE(kind, name, arguments) \
	"concat($1, 'create_" kind "(', quote_literal(" name "), " arguments \
	", ', if_not_exists => true);')"
#define QUEUE_NAME "format('%I.%I', q.schema_name, q.name)"
#define SENT_BY(side, test) \
	NAMED("sent_by_" side, \
		  "(SELECT array_agg(t.name ORDER BY t.name) " \
		  "FROM broker.service_contract_message_usages u " \
		  "JOIN broker.service_message_types t USING (message_type_id) " \
		  "WHERE u.service_contract_id = c.service_contract_id AND " test ")")
#define EVENTS(view) \
	NAMED("events", \
		  "(SELECT array_agg(DISTINCT coalesce(event_group_type_desc, type_desc)) " \
		  "FROM " view " e WHERE e.object_id = n.object_id)")
#define NOTIFIED \
	NAMED("to_service", "service_name") \
	", " NAMED("broker_instance", \
			   "CASE WHEN NOT is_current_database THEN broker_instance END")

/* A notification can outlive its service, but cannot be created without it. */
#define IF_ACCEPTED(line) \
	"CASE WHEN NOT is_current_database OR EXISTS (SELECT FROM broker.services s " \
	"JOIN broker.service_contract_usages USING (service_id) WHERE s.name = service_name " \
	"AND service_contract_id = " CppAsString2( \
		CONTRACT_POST_EVENT) ") THEN " line \
							 " ELSE '-- An event notification is left out, as no service accepts its events.' END"

/* clang-format off */

/* The lines for the view of a queue or a topic, whose row is "q". */
#define OWNER_AND_GRANTS(view) \
	"format('ALTER VIEW %s OWNER TO %s;', " QUEUE_NAME ", principal_id::regrole), " \
	"'COMMENT ON VIEW ' || " QUEUE_NAME " || ' IS ' || " \
	"quote_literal(obj_description(" view ", 'pg_class')) || ';', " \
	"(SELECT string_agg(line, '\n' ORDER BY line COLLATE \"C\") FROM (" \
	"SELECT format('GRANT %s ON %s TO %s%s;', " \
	"string_agg(DISTINCT privilege_type, ', '), " QUEUE_NAME ", " \
	"CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, " \
	"CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END) " \
	"FROM pg_class c, aclexplode(relacl) WHERE c.oid = " view " AND grantee <> relowner " \
	"GROUP BY grantee, is_grantable) grants (line))"

/* A call that records its caller is made as that role, which is "r". */
#define AS_ROLE(call) \
	"format(E'SET ROLE %I;\\n%s\\nRESET ROLE;', r.rolname, " call ")"

static const char *const before_activation[] = {
	"SELECT DISTINCT format('CREATE SCHEMA IF NOT EXISTS %I;', schema_name) "
	"FROM (SELECT schema_name FROM broker.service_queues WHERE queue IS NOT NULL "
	"UNION SELECT schema_name FROM broker.topics WHERE topic IS NOT NULL) s "
	"WHERE schema_name <> 'public' ORDER BY 1",

	"SELECT CASE n WHEN 1 THEN " CREATE("xml_schema_collection", "name", NAMED("xsd", "xsd"))
	" ELSE format('%salter_xml_schema_collection(name, %L)\n"
	"FROM broker.xml_schema_collections WHERE name = %L AND cardinality(sources) = %s;', "
	"$1, xsd, name, n - 1) END "
	"FROM broker.xml_schema_collections, unnest(sources) WITH ORDINALITY s (xsd, n) "
	"ORDER BY name, n",

	"SELECT " CREATE("message_type", "t.name",
		NAMED("validation", "CASE WHEN c.name IS NOT NULL THEN 'valid_xml' "
			  "WHEN validation = 'X' THEN 'well_formed_xml' WHEN validation = 'E' THEN 'empty' END") ", "
		NAMED("schema_collection", "c.name"))
	" FROM broker.service_message_types t "
	"LEFT JOIN broker.xml_schema_collections c USING (xml_collection_id) "
	"WHERE t.principal_id IS NOT NULL ORDER BY t.name",

	"SELECT " CREATE("contract", "name",
		SENT_BY("initiator", "NOT is_sent_by_target") ", "
		SENT_BY("target", "NOT is_sent_by_initiator") ", "
		SENT_BY("any", "is_sent_by_initiator AND is_sent_by_target"))
	" FROM broker.service_contracts c WHERE principal_id IS NOT NULL ORDER BY name",

	/* As JSON, a name cannot end the comment. */
	"SELECT format('-- Queue %s has no view, and is left out with its services.', "
	"to_json(schema_name || '.' || name)) "
	"FROM broker.service_queues WHERE queue IS NULL ORDER BY schema_name, name",

	"SELECT concat_ws('\n', " CREATE("queue", QUEUE_NAME,
		NAMED_BARE("status", "nullif(is_receive_enabled, true)") ", "
		NAMED_BARE("retention", "nullif(is_retention_enabled, false)") ", "
		NAMED("on_poison", "nullif(on_poison, 'disable')") ", "
		NAMED_BARE("max_attempts", "nullif(max_attempts, 5)") ", "
		NAMED("retry_delay", "nullif(retry_delay, '0')") ", "
		NAMED_BARE("handle_system_messages", "nullif(handle_system_messages, false)") ", "
		NAMED("max_retry_delay", "nullif(max_retry_delay, '1 hour')") ", "
		NAMED_BARE("retry_jitter", "nullif(retry_jitter, 0)") ", "
		NAMED("keep_finished", "nullif(keep_finished, '0')") ", "
		NAMED_BARE("rate_limit", "rate_limit") ", "
		NAMED("rate_period", "nullif(rate_period, '1 second')") ", "
		NAMED_BARE("max_leases", "max_leases")) ", "
	"CASE WHEN is_paused THEN format('%spause(%L);', $1, " QUEUE_NAME ") END, "
	OWNER_AND_GRANTS("queue") ") "
	"FROM broker.service_queues q WHERE queue IS NOT NULL ORDER BY schema_name, name",

	"SELECT concat_ws('\n', concat($1, 'create_topic(', quote_literal(" QUEUE_NAME "), "
	"', if_not_exists => true);'), " OWNER_AND_GRANTS("topic::text::regclass") ") "
	"FROM broker.topics q WHERE topic IS NOT NULL ORDER BY schema_name, name",

	"SELECT " AS_ROLE("concat($1, 'subscribe(', quote_literal(topic), ', ', quote_literal(s.queue), "
		NAMED("pattern", "pattern") ", " NAMED("filter", "filter::text") ", ');')")
	" FROM broker.subscriptions s LEFT JOIN broker.service_queues q ON q.queue::text = s.queue::text "
	"JOIN pg_roles r ON r.oid = coalesce(to_regrole(quote_ident(subscriber)), q.principal_id) "
	"WHERE is_active AND s.queue IS NOT NULL ORDER BY topic, s.queue, pattern",

	/* Those whose body the user may not see are left out. */
	"SELECT " AS_ROLE("concat($1, 'schedule(', quote_literal(name), ', ', quote_literal(cron), "
		"', ', quote_literal(queue), "
		"', body => ' || CASE WHEN is_text THEN quote_literal(convert_from(message_body, 'UTF8')) "
		"ELSE quote_literal(message_body) || '::bytea' END, "
		NAMED("time_zone", "nullif(time_zone, 'UTC')") ", " NAMED("missed", "nullif(missed, 'once')") ", "
		NAMED("overlap", "nullif(overlap, 'skip')") ", "
		NAMED("message_type", "nullif(message_type_name, 'DEFAULT')") ", " NAMED("key", "message_key") ", "
		NAMED_BARE("priority", "nullif(priority, 5)") ", " NAMED("headers", "headers") ", ');')")
	" FROM broker.schedules JOIN pg_roles r ON r.rolname = owner "
	"WHERE queue IS NOT NULL AND is_text IS NOT NULL "
	"AND has_table_privilege(r.oid, queue::text, 'INSERT') ORDER BY name",

	"SELECT " CREATE("service", "s.name", NAMED("queue", QUEUE_NAME) ", "
		NAMED("contracts", "(SELECT array_agg(c.name ORDER BY c.name) "
			  "FROM broker.service_contract_usages u "
			  "JOIN broker.service_contracts c USING (service_contract_id) "
			  "WHERE u.service_id = s.service_id)"))
	" FROM broker.services s JOIN broker.service_queues q ON q.object_id = s.service_queue_id "
	"ORDER BY s.name",

	/* A rule for a service that the user cannot see must not become one for any. */
	"SELECT " CREATE("priority", "p.name", NAMED_BARE("level", "priority") ", "
		NAMED("contract", "c.name") ", " NAMED("local_service", "s.name") ", "
		NAMED("remote_service", "remote_service_name"))
	" FROM broker.conversation_priorities p "
	"LEFT JOIN broker.service_contracts c USING (service_contract_id) "
	"LEFT JOIN broker.services s ON s.service_id = local_service_id "
	"WHERE (s.name IS NULL) = (local_service_id IS NULL) ORDER BY p.name",

	/* User mappings are left out, and so is any option that is a secret. */
	"SELECT concat_ws('\n', concat(format('CREATE SERVER IF NOT EXISTS %I', srvname), "
	"' TYPE ' || quote_literal(srvtype), ' VERSION ' || quote_literal(srvversion), "
	"' FOREIGN DATA WRAPPER broker', "
	"(SELECT ' OPTIONS (' || string_agg(format('%I %L', option_name, option_value), ', ') || ')' "
	"FROM pg_options_to_table(srvoptions) WHERE option_name !~ 'password$|secret|^scram'), ';'), "
	"format('ALTER SERVER %I OWNER TO %s;', srvname, srvowner::regrole), "
	"(SELECT string_agg(line, '\n' ORDER BY line COLLATE \"C\") FROM ("
	"SELECT DISTINCT format('GRANT USAGE ON FOREIGN SERVER %I TO %s%s;', srvname, "
	"CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, "
	"CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END) "
	"FROM aclexplode(srvacl) WHERE grantee <> srvowner) grants (line))) "
	"FROM pg_foreign_server s JOIN pg_foreign_data_wrapper w ON w.oid = srvfdw "
	"WHERE fdwname = 'broker' ORDER BY srvname",

	/* A new database has AutoCreatedLocal, which is in the way unless it is unchanged. */
	"SELECT $1 || 'drop_route(''AutoCreatedLocal'', if_exists => true);' WHERE NOT EXISTS ("
	"SELECT FROM broker.routes WHERE name = 'AutoCreatedLocal' AND address = 'LOCAL' "
	"AND num_nonnulls(remote_service_name, broker_instance, lifetime) = 0)",

	/* A route that has expired is given the shortest of lives. */
	"SELECT " CREATE("route", "name", NAMED("address", "address") ", "
		NAMED("service_name", "remote_service_name") ", "
		NAMED("broker_instance", "broker_instance") ", "
		"', lifetime => greatest(' || quote_literal(lifetime) || "
		"'::timestamptz - clock_timestamp(), ''1 microsecond'')', "
		NAMED("mirror_address", "mirror_address"))
	" FROM broker.routes ORDER BY name",

	"SELECT " CREATE("endpoint", "name", NAMED("state", "lower(state_desc COLLATE \"C\")") ", "
		NAMED_BARE("forwarding", "nullif(is_message_forwarding_enabled, false)"))
	" FROM broker.service_broker_endpoints ORDER BY name",

	"SELECT DISTINCT format('%sgrant_connect(%L);', $1, "
	"CASE grantee WHEN 0 THEN 'public' ELSE pg_get_userbyid(grantee) END) "
	"FROM pg_proc, aclexplode(proacl) "
	"WHERE pronamespace = 'broker'::regnamespace AND proname = 'deliver' AND grantee <> proowner "
	"ORDER BY 1",

	"SELECT concat(CASE WHEN has_private_key AND private_key_file IS NULL "
	"THEN '-- This certificate has a private key, which is not shown.\n' END, "
	CREATE("certificate", "name", NAMED("certificate_pem", "certificate_pem") ", "
		NAMED("role", "role") ", "
		NAMED_BARE("active_for_begin_dialog", "nullif(is_active_for_begin_dialog, true)") ", "
		NAMED("private_key_file", "private_key_file"))
	") FROM broker.certificates ORDER BY name",

	"SELECT " CREATE("remote_service_binding", "name",
		NAMED("to_service", "remote_service_name") ", " NAMED("role", "role") ", "
		NAMED_BARE("anonymous", "nullif(is_anonymous_on, false)"))
	" FROM broker.remote_service_bindings ORDER BY name",

	"SELECT $1 || 'honor_priority(true);' FROM broker.databases WHERE is_broker_priority_honored "
	"UNION ALL SELECT $1 || 'disable();' FROM broker.databases WHERE NOT is_broker_enabled",
};

/* The first column is the queue; the signature of its routine goes between the others. */
static const char *const activation =
	"SELECT queue, concat($1, 'set_activation(', quote_literal(" QUEUE_NAME ")), "
	"activation_procedure, concat("
		NAMED_BARE("activation_status", "CASE WHEN activation_procedure IS NOT NULL "
				   "THEN is_activation_enabled END") ", "
		NAMED_BARE("max_readers", "max_readers") ", " NAMED("execute_as", "execute_as") ", "
		NAMED_BARE("even_if_missing", "nullif(is_activation_enabled, false)") ", ');') "
	"FROM broker.service_queues q WHERE queue IS NOT NULL "
	"AND (activation_procedure IS NOT NULL OR execute_as IS NOT NULL OR max_readers <> 1) "
	"ORDER BY schema_name, name";

/* Only the queue's private row says whether it is distributed, and so needs the note. */
static const char *const distribution =
	"SELECT queue, format('-- Queue %s is distributed, but is created on one node.  "
	"Call broker_distribute_queue() for it.', to_json(schema_name || '.' || name)) "
	"FROM broker.service_queues WHERE queue IS NOT NULL ORDER BY schema_name, name";

/* These come last, so that the script's own DDL raises no events. */
static const char *const notifications[] = {
	"SELECT " IF_ACCEPTED(CREATE("event_notification", "name", EVENTS("broker.events") ", "
		NOTIFIED ", ', scope => ''queue'', queue => ' || quote_literal(queue)"))
	" FROM broker.event_notifications n ORDER BY queue::text COLLATE \"C\", name",

	"SELECT " IF_ACCEPTED(CREATE("event_notification", "name", EVENTS("broker.server_events") ", "
		NOTIFIED ", " NAMED("scope", "'server'") ", " NAMED_BARE("min_severity", "min_severity")))
	" FROM broker.server_event_notifications n ORDER BY name",
};
/* clang-format on */

static void
select_rows(const char *query, Datum call_start)
{
	Oid type = TEXTOID;

	if (SPI_execute_with_args(query, 1, &type, &call_start, NULL, true, 0) !=
		SPI_OK_SELECT)
		elog(ERROR, "could not read the broker's definitions");
}

static char *
cell_of(uint64 row, int column)
{
	return SPI_getvalue(SPI_tuptable->vals[row], SPI_tuptable->tupdesc, column);
}

static void
write_section(StringInfo sql, const char *query, Datum call_start)
{
	select_rows(query, call_start);
	for (uint64 row = 0; row < SPI_processed; row++)
		appendStringInfo(sql, "%s%s\n", row == 0 ? "\n" : "", cell_of(row, 1));
	SPI_freetuptable(SPI_tuptable);
}

/* Returns the queue whose view is the row's first column, or NULL. */
static const Queue *
queue_of(uint64 row)
{
	bool is_null;

	return queue_by_relation(DatumGetObjectId(
		SPI_getbinval(SPI_tuptable->vals[row], SPI_tuptable->tupdesc, 1, &is_null)));
}

/* No view says which of a routine's overloads a queue runs. */
static const char *
signature_of(const Queue *queue)
{
	return routine_signature(queue != NULL && queue->routine_kind != ROUTINE_NONE ?
								 queue->routine_kind :
								 ROUTINE_READER);
}

static void
write_activation(StringInfo sql, Datum call_start)
{
	select_rows(activation, call_start);
	definitions_begin();
	for (uint64 row = 0; row < SPI_processed; row++)
	{
		char *routine = cell_of(row, 3);

		appendStringInfo(sql, "%s%s", row == 0 ? "\n" : "", cell_of(row, 2));
		if (routine != NULL)
			appendStringInfo(sql, ", %s",
							 quote_literal_cstr(
								 psprintf("%s%s", routine, signature_of(queue_of(row)))));
		appendStringInfo(sql, "%s\n", cell_of(row, 4));
	}
}

static void
write_distribution(StringInfo sql, Datum call_start)
{
	select_rows(distribution, call_start);
	definitions_begin();
	for (uint64 row = 0; row < SPI_processed; row++)
	{
		const Queue *queue = queue_of(row);

		if (queue != NULL && queue->distributed)
			appendStringInfo(sql, "\n%s\n", cell_of(row, 2));
	}
}

static void
pin_setting(const char *name, const char *value)
{
	(void) set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE,
							 true, 0, false);
}

char *
definitions_script(Oid extension_schema)
{
	const char	  *schema;
	Datum		   call_start;
	int			   level = NewGUCNestLevel();
	StringInfoData sql;

	/* Names come out qualified, and times in forms that every session reads alike. */
	pin_setting("search_path", "pg_catalog, pg_temp");
	pin_setting("quote_all_identifiers", "off");
	pin_setting("timezone", "UTC");
	pin_setting("datestyle", "ISO");
	pin_setting("intervalstyle", "postgres");

	schema = quote_identifier(get_namespace_name(extension_schema));
	call_start = CStringGetTextDatum(psprintf("SELECT %s.broker_", schema));
	initStringInfo(&sql);
	if (strcmp(get_namespace_name(extension_schema), "public") != 0)
		appendStringInfo(&sql, "CREATE SCHEMA IF NOT EXISTS %s;\n", schema);
	appendStringInfo(&sql, "CREATE EXTENSION IF NOT EXISTS broker SCHEMA %s;\n", schema);

	SPI_connect();
	for (size_t i = 0; i < lengthof(before_activation); i++)
		write_section(&sql, before_activation[i], call_start);
	write_activation(&sql, call_start);
	write_distribution(&sql, call_start);
	for (size_t i = 0; i < lengthof(notifications); i++)
		write_section(&sql, notifications[i], call_start);
	SPI_finish();

	AtEOXact_GUC(true, level);
	return sql.data;
}
