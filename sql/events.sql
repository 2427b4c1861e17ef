\getenv srcdir PG_ABS_SRCDIR
\i :srcdir/sql/support/setup.sql
SET client_min_messages = warning;

\set contract '{http://schemas.microsoft.com/SQL/Notifications/PostEventNotification}'
SELECT broker_create_service('audit', broker_create_queue('audit', on_poison => 'ignore'), :'contract');

CREATE FUNCTION element(event xml, name text) RETURNS text LANGUAGE sql AS $$
    SELECT value FROM xmltable('/EVENT_INSTANCE' PASSING event COLUMNS value text PATH './/' || name)
$$;
CREATE FUNCTION documents() RETURNS SETOF xml LANGUAGE sql AS $$
    SELECT message_text::xml FROM broker_receive('audit', NULL, max_groups => 100) WHERE message_type_id = 4
$$;
-- Receives the events, each as "event: type schema.name".
CREATE FUNCTION events() RETURNS SETOF text LANGUAGE sql AS $$
    SELECT concat(element(e, 'EventType'), ': ', element(e, 'ObjectType'), ' ', element(e, 'SchemaName') || '.',
                  element(e, 'ObjectName'), ' on ' || element(e, 'TargetObjectName'), ' to ' || element(e, 'NewObjectName'))
    FROM documents() e
$$;
CREATE FUNCTION commands() RETURNS SETOF text LANGUAGE sql AS $$ SELECT element(e, 'CommandText') FROM documents() e $$;
CREATE FUNCTION steady(event xml) RETURNS text LANGUAGE sql AS $$
    SELECT regexp_replace(regexp_replace(event::text, '\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}', 'TIME'),
                          '<(SPID|ServerName|LoginName|UserName|DatabaseName)>[^<]+', '<\1>X', 'g')
$$;

-- What cannot be defined.
SELECT try(format('broker_create_event_notification(%s)', arguments), true) FROM unnest(ARRAY[
    $$'', '{CREATE_TABLE}', 'audit'$$, $$'n', '{}', 'audit'$$, $$'n', '{NULL}', 'audit'$$,
    $$'n', '{MAKE_TABLE}', 'audit'$$, $$'n', '{ERRORLOG}', 'audit'$$, $$'n', '{DDL_EVENTS}', 'audit'$$,
    $$'n', '{QUEUE_ACTIVATION}', 'audit'$$, $$'n', '{CREATE_TABLE}', 'audit', 'queue', 'server'$$,
    $$'n', '{CREATE_TABLE}', 'audit', 'table'$$, $$'n', '{QUEUE_ACTIVATION}', 'audit', 'queue'$$,
    $$'n', '{CREATE_TABLE}', 'audit', queue => 'server'$$, $$'n', '{CREATE_TABLE}', 'Audit'$$,
    $$'n', '{CREATE_TABLE}', 'server'$$, $$'n', '{CREATE_TABLE}', 'audit', broker_instance => 'here'$$,
    $$'n', '{CREATE_TABLE}', 'audit', min_severity => 16$$, $$'n', '{ERRORLOG}', 'audit', 'server', min_severity => 26$$,
    $$'n', '{ERRORLOG}', 'audit', 'server'$$]) arguments;
SELECT try($$broker_drop_event_notification('n')$$), try($$broker_drop_event_notification('n', true)$$);
SELECT try('broker_eventdata()');

-- Groups are expanded, and names are unique within a scope.
SELECT broker_create_event_notification('n', '{create_table, DDL_INDEX_EVENTS}', 'audit');
SELECT broker_create_event_notification('n', '{BROKER_QUEUE_DISABLED}', 'audit', 'QUEUE', 'server');
SELECT try($$broker_create_event_notification('n', '{DROP_TABLE}', 'audit')$$),
       try($$broker_create_event_notification('n', '{DROP_TABLE}', 'audit', if_not_exists => true)$$);
SELECT name, parent_class, parent_class_desc, queue, service_name, broker_instance = service_broker_guid::text,
       pg_get_userbyid(principal_id) = current_user, type, type_desc, event_group_type_desc
FROM broker.event_notifications JOIN broker.events USING (object_id), (SELECT service_broker_guid FROM broker.databases) d
ORDER BY object_id, type;
SELECT count(*) = count(DISTINCT type), count(*) = count(DISTINCT type_name),
       bool_and(parent_type IS NULL OR parent_type IN (SELECT type FROM broker.event_notification_event_types))
FROM broker.event_notification_event_types;

-- The document, and the message that carries it.
CREATE TABLE t (a int); CREATE VIEW unwatched AS SELECT 1; CREATE INDEX i ON t (a);
SELECT message_type_name, service_contract_name, far_service FROM audit LIMIT 1;
SELECT steady(e) FROM documents() e;
SELECT is_initiator, is_system, state FROM broker.conversation_endpoints ORDER BY 1;

-- An event belongs to its transaction.
BEGIN; CREATE TABLE undone (); SELECT count(*) FROM audit; ROLLBACK;
BEGIN; CREATE TABLE kept (); SAVEPOINT s; CREATE TABLE undone (); ROLLBACK TO s; COMMIT;
SELECT try('CREATE TABLE kept ()');
BEGIN ISOLATION LEVEL SERIALIZABLE; CREATE TABLE serial (); COMMIT;
CALL await('count(*) = 2 FROM audit');
SELECT events();

-- When the receiver ends the dialog, the next event opens another.
CREATE PROCEDURE hang_up(error int DEFAULT NULL, description text DEFAULT NULL) LANGUAGE sql AS $$
    SELECT broker_end_conversation(conversation_handle, error, description) FROM broker.conversation_endpoints WHERE NOT is_initiator
$$;
CALL hang_up();
SELECT * FROM broker_check();
CREATE TABLE after_end ();
SELECT events();
CALL hang_up(7, 'enough');
CREATE TABLE after_error ();
SELECT events();
SELECT count(*) FROM broker.conversation_endpoints;
SELECT code, description FROM broker.errors WHERE queue IS NULL;

-- A queue that is off only delays events, and a refusal does not fail the statement.
SELECT broker_alter_queue('audit', status => false);
CREATE TABLE held ();
SELECT to_service_name, mask(transmission_status) FROM broker.transmission_queue;
SELECT broker_alter_queue('audit', status => true);
CALL await('count(*) = 1 FROM audit');
SELECT events();
SELECT broker_alter_service('audit', drop_contracts => :'contract');
CALL hang_up();
\set VERBOSITY terse
CREATE TABLE refused ();
SELECT broker_alter_service('audit', add_contracts => :'contract');
CREATE TABLE accepted ();
SELECT events();
SELECT code, description FROM broker.errors WHERE queue IS NULL ORDER BY logged_at OFFSET 1;

-- An event that fires before a drop is sent, and EndDialog follows.
BEGIN; CREATE TABLE last (); SELECT broker_drop_event_notification('n'); CREATE TABLE too_late (); COMMIT;
SELECT message_type_id FROM broker_receive('audit', NULL);
CALL hang_up();

-- Every kind of command.
SELECT broker_create_event_notification('all', '{DDL_DATABASE_LEVEL_EVENTS}', 'audit');
CREATE SCHEMA s CREATE TABLE a (id serial PRIMARY KEY, b text) CREATE INDEX a_b ON a (b) CREATE VIEW v AS TABLE a;
CREATE TABLE IF NOT EXISTS s.a (); ALTER TABLE IF EXISTS s.none ADD x int; DROP TABLE IF EXISTS s.none;
CREATE TABLE s.copy AS TABLE s.a; SELECT 1 AS x INTO s.one;
CREATE OR REPLACE VIEW s.v AS TABLE s.a;
CREATE MATERIALIZED VIEW s.m AS SELECT 1 AS x; CREATE UNIQUE INDEX CONCURRENTLY m_x ON s.m (x);
REFRESH MATERIALIZED VIEW CONCURRENTLY s.m; DROP INDEX CONCURRENTLY s.m_x;
CREATE TABLE s.p (k int) PARTITION BY LIST (k); CREATE TABLE s.p1 PARTITION OF s.p DEFAULT; CREATE INDEX p_k ON s.p (k);
CREATE SEQUENCE s.q; ALTER SEQUENCE s.q RESTART; CREATE STATISTICS s.st ON id, b FROM s.a; ALTER STATISTICS s.st SET STATISTICS 5;
SELECT events();
CREATE TYPE s.pair AS (a int); ALTER TYPE s.pair ADD ATTRIBUTE b int; CREATE TYPE s.e AS ENUM (); ALTER TYPE s.e ADD VALUE 'x';
CREATE TYPE s.r AS RANGE (subtype = int); CREATE DOMAIN s.d int; ALTER DOMAIN s.d ADD CONSTRAINT c CHECK (VALUE > 0);
CREATE FUNCTION s.f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN END'; ALTER ROUTINE s.f STABLE;
CREATE OR REPLACE FUNCTION s.f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
CREATE PROCEDURE s.run() LANGUAGE sql AS ''; CREATE AGGREGATE s.total (int) (sfunc = int4pl, stype = int);
CREATE TRIGGER tr BEFORE DELETE ON s.a EXECUTE FUNCTION s.f(); CREATE RULE ru AS ON UPDATE TO s.a DO NOTHING;
CREATE POLICY po ON s.a; ALTER POLICY po ON s.a USING (true); CREATE CAST (s.e AS int) WITH INOUT; DROP CAST (s.e AS int);
CREATE OPERATOR s.=== (function = int4eq, leftarg = int, rightarg = int); CREATE COLLATION s.co FROM "C";
CREATE OPERATOR FAMILY s.fam USING hash; ALTER OPERATOR FAMILY s.fam USING hash ADD OPERATOR 1 s.=== (int, int);
CREATE TEXT SEARCH CONFIGURATION s.ts (copy = simple); ALTER TEXT SEARCH CONFIGURATION s.ts DROP MAPPING FOR word;
SELECT events();
ALTER TABLE s.copy RENAME TO copied; ALTER TABLE s.a RENAME b TO c; ALTER TABLE s.a RENAME CONSTRAINT a_pkey TO pk;
ALTER INDEX s.a_b RENAME TO a_c; ALTER TRIGGER tr ON s.a RENAME TO tg; ALTER PROCEDURE s.run RENAME TO walk;
ALTER TYPE s.pair RENAME TO couple; ALTER DOMAIN s.d RENAME CONSTRAINT c TO positive; ALTER SCHEMA s RENAME TO z;
ALTER TABLE z.one SET SCHEMA test; ALTER TYPE z.e OWNER TO CURRENT_USER;
COMMENT ON COLUMN z.a.c IS 'x'; COMMENT ON FUNCTION z.f IS 'x'; COMMENT ON CONSTRAINT pk ON z.a IS 'x';
GRANT SELECT ON z.a, z.v TO PUBLIC; REVOKE USAGE ON TYPE z.e FROM PUBLIC; GRANT SELECT ON ALL TABLES IN SCHEMA z TO PUBLIC;
ALTER DEFAULT PRIVILEGES IN SCHEMA z GRANT SELECT ON TABLES TO PUBLIC;
SELECT events();
ALTER TABLE z.a ADD d int UNIQUE, ADD CHECK (id > 0), ALTER c SET NOT NULL, DISABLE TRIGGER tg;
ALTER TABLE z.a DROP d, DROP CONSTRAINT a_id_check, ENABLE TRIGGER tg;
SELECT substring(e::text FROM '<AlterTableActionList>(.*)</AlterTableActionList>') FROM documents() e;
DROP TRIGGER tg ON z.a; DROP TABLE z.p, one;
SELECT events();
DROP SCHEMA z CASCADE;
SELECT * FROM events() ORDER BY 1;

-- Rarer commands.
CREATE ROLE regress_leaver;
CREATE SCHEMA rare AUTHORIZATION regress_leaver; ALTER SCHEMA rare OWNER TO regress_leaver;
ALTER DEFAULT PRIVILEGES FOR ROLE regress_leaver GRANT SELECT ON TABLES TO PUBLIC;
SELECT lo_create(4242); ALTER LARGE OBJECT 4242 OWNER TO regress_leaver; GRANT SELECT ON LARGE OBJECT 4242 TO PUBLIC;
CREATE TABLE rare.p (k int PRIMARY KEY) PARTITION BY LIST (k); CREATE TABLE rare.p1 (k int NOT NULL);
ALTER TABLE rare.p ATTACH PARTITION rare.p1 FOR VALUES IN (1); ALTER TABLE rare.p DETACH PARTITION rare.p1 CONCURRENTLY;
ALTER TABLE rare.p1 ALTER k TYPE bigint; CLUSTER rare.p1 USING p1_pkey; REINDEX TABLE CONCURRENTLY rare.p1;
SET client_min_messages = error; CREATE PUBLICATION regress_pub; SET client_min_messages = warning;
ALTER PUBLICATION regress_pub ADD TABLE rare.p1; DROP PUBLICATION regress_pub;
CREATE OPERATOR CLASS rare.ops FOR TYPE int USING hash AS OPERATOR 1 =, FUNCTION 1 hashint4(int);
ALTER OPERATOR CLASS rare.ops USING hash RENAME TO class;
CREATE CONVERSION rare.conv FOR 'LATIN1' TO 'UTF8' FROM iso8859_1_to_utf8;
CREATE ACCESS METHOD regress_am TYPE TABLE HANDLER heap_tableam_handler; DROP ACCESS METHOD regress_am;
ALTER EXTENSION plpgsql UPDATE; ALTER EXTENSION plpgsql ADD CONVERSION rare.conv; ALTER EXTENSION plpgsql DROP CONVERSION rare.conv;
SELECT events();
DROP OWNED BY regress_leaver CASCADE; DROP ROLE regress_leaver;
SELECT * FROM events() ORDER BY 1;

-- A command that changes nothing still names its object, and one that IF EXISTS skips has no event.
CREATE TYPE mood AS ENUM ('calm'); CREATE COLLATION bytes FROM "POSIX"; CREATE FUNCTION one() RETURNS int RETURN 1;
CREATE TRIGGER same BEFORE UPDATE ON t EXECUTE FUNCTION suppress_redundant_updates_trigger(); SELECT lo_create(3000000000);
SELECT count(*) FROM events();
ALTER TYPE mood ADD VALUE IF NOT EXISTS 'calm'; ALTER COLLATION bytes REFRESH VERSION; ALTER TYPE mood SET SCHEMA test;
ALTER FUNCTION one DEPENDS ON EXTENSION plpgsql; ALTER INDEX i NO DEPENDS ON EXTENSION plpgsql;
ALTER TRIGGER same ON t DEPENDS ON EXTENSION plpgsql; COMMENT ON LARGE OBJECT 3000000000 IS 'x';
ALTER TABLE IF EXISTS none RENAME a TO b; ALTER TABLE IF EXISTS none RENAME TO b; ALTER TABLE IF EXISTS none SET SCHEMA public;
SELECT events();
DROP COLLATION bytes; SELECT lo_unlink(3000000000);
SELECT count(*) FROM events();

-- EXPLAIN ANALYZE fires no event trigger.
DO $$ BEGIN EXECUTE 'EXPLAIN ANALYZE CREATE TABLE explained AS SELECT 1'; END $$;
SELECT events();

-- Temporary objects raise nothing, and hide nothing.
CREATE TEMP TABLE shadow (a int PRIMARY KEY); CREATE INDEX ON shadow (a); ALTER TABLE shadow ADD b int;
CREATE FUNCTION pg_temp.f() RETURNS int RETURN 1; ALTER INDEX shadow_pkey NO DEPENDS ON EXTENSION plpgsql;
CREATE TABLE shadow (); DROP TABLE shadow; DROP TABLE shadow;
SELECT events();

-- The broker's own DDL.  A queue takes its notifications with it.
SELECT broker_create_message_type('m'), broker_alter_message_type('m', 'empty'), broker_drop_message_type('m');
SELECT broker_create_priority('p'), broker_drop_priority('p'), broker_create_contract('c', '{DEFAULT}');
SELECT broker_create_queue('q')::text, broker_alter_queue('server', retention => true), broker_drop_queue('q');
SELECT broker_drop_service('server'), broker_drop_queue('server');
SELECT events();

-- The text of a command is its own, even in a function or among others.
DO $$ BEGIN EXECUTE 'CREATE TABLE ' || 'inner_table ()'; END $$;
SELECT 1 \; CREATE TABLE second () \; SELECT broker_drop_contract('c');
SELECT commands();

-- Any name gives well-formed XML.
DO $$ BEGIN EXECUTE format('CREATE TABLE %I ()', E'<a b="c">&\'\x01\r]]>é'); END $$;
SELECT to_json(element(e, 'ObjectName')), to_json(element(e, 'CommandText')) FROM documents() e;

-- Secrets are withheld.
CREATE FOREIGN DATA WRAPPER regress_wrapper; CREATE SERVER regress_server FOREIGN DATA WRAPPER regress_wrapper OPTIONS (host 'h');
DO $do$ BEGIN EXECUTE $sql$
CREATE USER MAPPING FOR PUBLIC SERVER regress_server OPTIONS ("it's" 'one''one', password E'two\'two' -- two'
  'two\'two', b $x$three$$'$x$ /* 'four /* four */ four */, c U&'five')
$sql$; END $do$;
ALTER USER MAPPING FOR PUBLIC SERVER regress_server OPTIONS (SET password $$six$$);
SET client_min_messages = error;
CREATE SUBSCRIPTION regress_sub CONNECTION 'password=seven' PUBLICATION p WITH (connect = false, slot_name = NONE);
ALTER SUBSCRIPTION regress_sub CONNECTION 'postgres://u:eight@/db';
DROP SUBSCRIPTION regress_sub;
ALTER SERVER regress_server OPTIONS (uri 'postgres://u:ten@h/db'); ALTER SERVER regress_server OPTIONS (url 'http://h:80/@');
CREATE FOREIGN TABLE far () SERVER regress_server OPTIONS (pwd 'eleven'); ALTER TABLE far OPTIONS (password 'twelve');
CREATE FUNCTION link() RETURNS text RETURN 'host=h password=thirteen';
SELECT broker_create_message_type('k'), length('-----BEGIN PRIVATE KEY----- nine');
SELECT commands();

-- A foreign partition is a table like any other.
CREATE TABLE whole (k int) PARTITION BY LIST (k); CREATE FOREIGN TABLE part PARTITION OF whole DEFAULT SERVER regress_server;
DROP TABLE whole;
DROP FOREIGN DATA WRAPPER regress_wrapper CASCADE;
SELECT events();

-- A long command with many objects is not quoted in full for each.
DO $$ BEGIN EXECUTE format('GRANT SELECT ON t%s /* %s */ TO PUBLIC', repeat(', t', 99), repeat('x', 500000)); END $$;
SELECT count(*), pg_size_pretty(sum(length(message_body))) FROM broker_receive('audit', NULL);

-- An event trigger gets the same documents.
CREATE TABLE seen (event xml);
CREATE FUNCTION see() RETURNS event_trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO test.seen SELECT * FROM public.broker_eventdata();
END
$$;
SELECT count(*) FROM events();
CREATE EVENT TRIGGER see ON ddl_command_end EXECUTE FUNCTION see();
DROP TABLE kept, held;
SELECT (SELECT array_agg(event::text) FROM seen) = array_agg(e::text), count(*) FROM documents() e;

-- Both work in the command that loads the library.  REINDEX may fire the trigger, and has no event.
TRUNCATE seen;
REINDEX TABLE t;
\c
REINDEX INDEX CONCURRENTLY test.i;
\c
SELECT 1 \; CREATE TABLE test.first ();
\c
DO $$ BEGIN DROP TABLE test.first; END $$;
SET search_path = test, public;
SELECT element(event, 'CommandText') FROM seen;
SELECT commands();

-- And the trigger needs no notification.
SELECT broker_drop_event_notification('all');
TRUNCATE seen;
DROP TABLE last;
SELECT element(event, 'EventType'), element(event, 'ObjectName') FROM seen;
DROP EVENT TRIGGER see;
CALL hang_up();

-- Rights.
CREATE ROLE regress_watcher;
GRANT USAGE, CREATE ON SCHEMA test TO regress_watcher;
SELECT broker_create_event_notification('tables', '{CREATE_TABLE}', 'audit');
SET ROLE regress_watcher;
SELECT broker_create_queue('own');
SELECT try($$broker_create_event_notification('n', '{CREATE_TABLE}', 'audit')$$);
SELECT try($$broker_create_event_notification('n', '{CREATE_TABLE}', 'audit', 'server')$$);
SELECT try($$broker_create_event_notification('n', '{QUEUE_ACTIVATION}', 'audit', 'queue', 'client')$$);
SELECT try($$broker_create_event_notification('n', '{QUEUE_ACTIVATION}', 'audit', 'queue', 'own')$$);
SELECT try($$broker_drop_event_notification('tables')$$);
SELECT try($$broker_begin_dialog('http://schemas.microsoft.com/SQL/Notifications/EventNotificationService', 'audit')$$);
CREATE TABLE by_a_stranger ();
SELECT (SELECT count(*) FROM broker.event_notifications), (SELECT count(*) FROM broker.events),
       (SELECT count(*) FROM broker.conversation_endpoints), (SELECT count(*) FROM broker.errors);
RESET ROLE;
SELECT element(e, 'ObjectName'), element(e, 'UserName'), element(e, 'LoginName') = session_user FROM documents() e;
SELECT broker_drop_event_notification('tables');
CALL hang_up();

-- A creator who loses the right gets no more events.
ALTER ROLE regress_watcher SUPERUSER;
SET ROLE regress_watcher;
SELECT broker_create_event_notification('former', '{CREATE_TABLE}', 'audit');
RESET ROLE;
ALTER ROLE regress_watcher NOSUPERUSER;
CREATE TABLE unseen ();
SELECT count(*) FROM audit;
SELECT code, description FROM broker.errors WHERE queue IS NULL ORDER BY logged_at DESC LIMIT 1;
SELECT broker_drop_event_notification('former');
DROP OWNED BY regress_watcher;
DROP ROLE regress_watcher;

-- A queue has a procedure or outside workers, not both.
SELECT broker_alter_queue('client', activation_procedure => 'broker_end_dialogs');
SELECT try($$broker_create_event_notification('n', '{QUEUE_ACTIVATION}', 'audit', 'queue', 'client')$$);
SELECT broker_alter_queue('client', activation_status => false);
SELECT broker_create_event_notification('n', '{QUEUE_ACTIVATION}', 'audit', 'queue', 'client');
SELECT try($$broker_alter_queue('client', activation_status => true)$$);
SELECT broker_drop_event_notification('n', scope => 'queue', queue => 'client');

-- Poison raises BROKER_QUEUE_DISABLED, and switching a queue off does not.
SELECT broker_create_queue('jobs', max_attempts => 1);
SELECT broker_create_event_notification('off', '{BROKER_QUEUE_DISABLED}', 'audit', 'queue', 'jobs');
SELECT broker_alter_queue('jobs', status => false), broker_alter_queue('jobs', status => true);
SELECT broker_enqueue('jobs') > 0;
BEGIN; SELECT count(*) FROM broker_receive('jobs'); ROLLBACK;
CALL await('count(*) > 0 FROM audit');
SELECT steady(e) FROM documents() e;
SELECT broker_drop_queue('jobs');
CALL hang_up();

-- The next change of a queue clears away what is left.
SELECT broker_drop_service('audit'), broker_drop_queue('audit');
CALL await('NOT EXISTS (TABLE broker_internal.event_dialog)');
SELECT count(*) FROM broker_internal.notification;
DELETE FROM broker_internal.error_log WHERE queue_id = 2;

\i :teardown
