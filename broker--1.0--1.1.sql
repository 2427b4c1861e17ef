/* broker--1.0--1.1.sql */

\echo Use "ALTER EXTENSION broker UPDATE TO '1.1'" to load this file. \quit

-- CREATE EXTENSION runs this script too, after broker--1.0.sql.  No function of the broker works
-- until it has ended.  docs/development.md says what belongs in each section.

-- Nothing that a user has put in the target schema may be run by this script.
SET LOCAL search_path = pg_catalog, pg_temp;


-- Preparation.  The last section drops what this one creates.

-- A process keeps the library that it has loaded, and that of 1.0 lacks this function.
DO $$
BEGIN
    CREATE FUNCTION broker_internal.begin_update() RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'broker_begin_update';
EXCEPTION WHEN undefined_function THEN
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = 'another release of the broker library is in use on this server',
        HINT = 'Restart the server to finish the update.';
END
$$;
SELECT broker_internal.begin_update();

-- The private objects that exist already.  No publication includes an unlogged table.
CREATE UNLOGGED TABLE broker_internal.old_object AS
SELECT classid, objid FROM pg_depend
WHERE (refclassid, refobjid) = ('pg_namespace'::regclass, 'broker_internal'::regnamespace);

-- Gives a routine the arguments of broker_internal.longer, and drops that.  The routine keeps
-- its OID, and with it its privileges and whatever depends on it.  A stored call gets the new
-- arguments' defaults when it is planned.
CREATE PROCEDURE broker_internal.add_arguments(routine regprocedure)
LANGUAGE plpgsql AS $$
DECLARE
    old pg_proc;
    new pg_proc;
BEGIN
    SELECT * INTO STRICT old FROM pg_proc WHERE oid = routine;
    SELECT * INTO STRICT new FROM pg_proc WHERE oid = 'broker_internal.longer'::text::regproc;

    IF old.pronargs > 0 AND NOT starts_with(pg_get_function_arguments(new.oid),
                                            pg_get_function_arguments(old.oid) || ', ') THEN
        RAISE invalid_function_definition USING
            MESSAGE = format('the new arguments of %s do not follow its old ones', routine);
    END IF;
    IF new.pronargs - new.pronargdefaults <> old.pronargs - old.pronargdefaults THEN
        RAISE invalid_function_definition USING
            MESSAGE = format('a new argument of %s has no default', routine);
    END IF;
    IF (new.prokind, new.prorettype, pg_get_function_result(new.oid)) IS DISTINCT FROM
       (old.prokind, old.prorettype, pg_get_function_result(old.oid))
       OR cardinality(new.proallargtypes) - new.pronargs <> cardinality(old.proallargtypes) - old.pronargs THEN
        RAISE invalid_function_definition USING
            MESSAGE = format('the result of %s would change', routine);
    END IF;

    UPDATE pg_proc
    SET (pronargs, pronargdefaults, proargtypes, proallargtypes, proargmodes, proargnames, proargdefaults) =
        (new.pronargs, new.pronargdefaults, new.proargtypes, new.proallargtypes, new.proargmodes,
         new.proargnames, new.proargdefaults)
    WHERE oid = old.oid;

    -- A new argument may have one of the extension's own types.
    UPDATE pg_depend d SET objid = old.oid
    WHERE (classid, objid, refclassid) = ('pg_proc'::regclass, new.oid, 'pg_type'::regclass)
      AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, refclassid, refobjid) =
                                                  (d.classid, old.oid, d.refclassid, d.refobjid));
    DROP ROUTINE broker_internal.longer;
END
$$;


-- Keys leave the private tables; see src/transport/stored_keys.c.  This must precede any other
-- change to a row of certificate or remote, which logical decoding would show with its key.

CREATE FOREIGN DATA WRAPPER broker_vault;
COMMENT ON FOREIGN DATA WRAPPER broker_vault IS 'Its servers hold parts of the broker''s keys, and lead nowhere';

CREATE FUNCTION broker_internal.hide_private_key() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_hide_private_key';
CREATE TRIGGER hide_key BEFORE INSERT OR UPDATE ON broker_internal.certificate
FOR EACH ROW EXECUTE FUNCTION broker_internal.hide_private_key();
ALTER TABLE broker_internal.certificate ENABLE ALWAYS TRIGGER hide_key;

CREATE FUNCTION broker_internal.hide_dialog_key() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_hide_dialog_key';
CREATE TRIGGER hide_key BEFORE INSERT OR UPDATE ON broker_internal.remote
FOR EACH ROW EXECUTE FUNCTION broker_internal.hide_dialog_key();
ALTER TABLE broker_internal.remote ENABLE ALWAYS TRIGGER hide_key;

-- The triggers do the work.  Under REPLICA IDENTITY FULL the old rows would be decoded too.
DO $$
DECLARE
    whole regclass[] := ARRAY(
        SELECT oid FROM pg_class WHERE relreplident = 'f'
        AND oid IN ('broker_internal.certificate'::regclass, 'broker_internal.remote'::regclass));
    relation regclass;
BEGIN
    FOREACH relation IN ARRAY whole LOOP
        EXECUTE format('ALTER TABLE %s REPLICA IDENTITY DEFAULT', relation);
    END LOOP;
    UPDATE broker_internal.certificate SET private_key = private_key WHERE private_key IS NOT NULL;
    UPDATE broker_internal.remote SET secret = secret WHERE secret IS NOT NULL AND is_initiator;
    FOREACH relation IN ARRAY whole LOOP
        EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL', relation);
    END LOOP;
END
$$;

CREATE FUNCTION broker_internal.empty_vault() RETURNS event_trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_empty_vault';
CREATE EVENT TRIGGER broker_before_drop_extension ON ddl_command_start WHEN TAG IN ('DROP EXTENSION')
EXECUTE FUNCTION broker_internal.empty_vault();
ALTER EVENT TRIGGER broker_before_drop_extension ENABLE ALWAYS;


-- Private tables: new columns, tables and sequences.  src/store/tables.c repeats their shapes.

-- Roles are stored by OID and dumped by name; see src/store/roles.c.

CREATE TYPE broker_internal.role;
CREATE FUNCTION broker_internal.role_in(cstring) RETURNS broker_internal.role
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'broker_role_in';
CREATE FUNCTION broker_internal.role_out(broker_internal.role) RETURNS cstring
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'broker_role_out';
CREATE FUNCTION broker_internal.role_recv(internal) RETURNS broker_internal.role
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'broker_role_recv';
CREATE FUNCTION broker_internal.role_send(broker_internal.role) RETURNS bytea
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'broker_role_send';
CREATE TYPE broker_internal.role (
    INPUT = broker_internal.role_in, OUTPUT = broker_internal.role_out,
    RECEIVE = broker_internal.role_recv, SEND = broker_internal.role_send, STORAGE = main);

CREATE FUNCTION broker_internal.queue_role(
    role text, queue text, queue_schema text, routine_schema text, routine text)
RETURNS broker_internal.role
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'broker_queue_role';

-- A column's type cannot change under a view, and users' own views may depend on these.
CREATE OR REPLACE VIEW broker_internal.queues AS SELECT (NULL::broker_internal.queues).*;
CREATE OR REPLACE VIEW broker_internal.notifications AS SELECT (NULL::broker_internal.notifications).*;
CREATE OR REPLACE VIEW broker.certificates AS SELECT (NULL::broker.certificates).*;
CREATE OR REPLACE VIEW broker.remote_service_bindings AS SELECT (NULL::broker.remote_service_bindings).*;

ALTER TABLE broker_internal.queue ALTER execute_as TYPE broker_internal.role
    USING broker_internal.queue_role(execute_as, name, schema_name, routine_schema, routine_name);
ALTER TABLE broker_internal.notification
    ALTER creator TYPE broker_internal.role USING creator::broker_internal.role;
ALTER TABLE broker_internal.event_dialog
    ALTER principal TYPE broker_internal.role USING principal::broker_internal.role;
ALTER TABLE broker_internal.certificate
    ALTER role TYPE broker_internal.role USING role::broker_internal.role;
ALTER TABLE broker_internal.binding
    ALTER role TYPE broker_internal.role USING role::broker_internal.role;
ALTER TABLE broker_internal.remote
    ALTER last_principal TYPE broker_internal.role USING last_principal::broker_internal.role,
    ALTER own_role TYPE broker_internal.role USING own_role::broker_internal.role,
    ALTER far_role TYPE broker_internal.role USING far_role::broker_internal.role;

-- The rewrite has discarded the estimates that keep the JIT from starting.
ANALYZE broker_internal.queue, broker_internal.notification, broker_internal.event_dialog,
        broker_internal.certificate, broker_internal.binding;

CREATE OR REPLACE VIEW broker_internal.queues AS
SELECT q.id, q.uuid, q.schema_name, q.name, q.enabled, q.generation, q.disabled_reason,
       q.poison_message, q.retention, q.routine_schema, q.routine_name, q.routine_kind, q.activation,
       q.max_readers, q.execute_as::text, q.on_poison, q.max_attempts, q.retry_delay,
       q.handle_system_messages, q.created, q.modified, f.*
FROM broker_internal.queue q, broker_internal.queue_facts(q.id) f;

CREATE OR REPLACE VIEW broker_internal.notifications AS
SELECT n.id, n.scope, n.queue_id, n.name, n.events, n.groups, n.service, n.broker, n.min_severity,
       n.creator::text COLLATE "C" AS creator, n.created,
       q.relation, coalesce(n.broker, i.guid)::text AS broker_instance, r.oid AS principal_id
FROM broker_internal.notification n
CROSS JOIN broker_internal.identity_facts() i
CROSS JOIN broker_internal.database_owner d
LEFT JOIN broker_internal.queues q ON q.id = n.queue_id
LEFT JOIN pg_roles r ON r.rolname::text = n.creator::text COLLATE "C"
WHERE pg_has_role('pg_monitor', 'USAGE') OR q.may_list OR (n.scope = 'd' AND pg_has_role(d.datdba, 'USAGE'));

CREATE OR REPLACE VIEW broker.remote_service_bindings AS
SELECT b.name, b.id AS remote_service_binding_id, datdba AS principal_id,
       b.service AS remote_service_name, 0 AS service_contract_id, r.oid AS remote_principal_id,
       b.role::text COLLATE "C" AS role, b.anonymous AS is_anonymous_on
FROM broker_internal.binding b LEFT JOIN pg_roles r ON r.rolname::text = b.role::text COLLATE "C",
     broker_internal.database_owner;

-- The sequences' high-water marks; see src/store/high_water.c.  They are overwritten in place,
-- so the UPDATE makes the row hold them.
ALTER TABLE broker_internal.installation
    ADD last_definition_id bigint NOT NULL DEFAULT 0,
    ADD last_dialog_id bigint NOT NULL DEFAULT 0,
    ADD last_arrival bigint NOT NULL DEFAULT 0,
    ADD last_error_id bigint NOT NULL DEFAULT 0;
UPDATE broker_internal.installation SET last_error_id = 0;


-- New arguments of released routines

CREATE FUNCTION broker_internal.longer(
    queue regclass, top bigint DEFAULT 1, wait interval DEFAULT '0',
    conversation_handle uuid DEFAULT '00000000-0000-0000-0000-000000000000',
    conversation_group_id uuid DEFAULT '00000000-0000-0000-0000-000000000000',
    max_groups integer DEFAULT 1, key text DEFAULT NULL)
RETURNS SETOF broker.message
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_receive';
CALL broker_internal.add_arguments(
    '@extschema@.broker_receive(regclass, bigint, interval, uuid, uuid, integer)');


-- New routines, views and triggers

-- src/api/triggers.c says what follows each of these commands.  Others do not call it.
DROP EVENT TRIGGER broker_before_ddl;
CREATE EVENT TRIGGER broker_before_ddl ON ddl_command_start
WHEN TAG IN ('ALTER VIEW', 'ALTER TABLE', 'ALTER INDEX', 'CREATE VIEW', 'CREATE RULE', 'CREATE INDEX',
             'ALTER EXTENSION', 'DROP EXTENSION', 'ALTER FUNCTION', 'ALTER PROCEDURE', 'ALTER ROUTINE',
             'GRANT', 'REVOKE')
EXECUTE FUNCTION broker_internal.follow_ddl();
ALTER EVENT TRIGGER broker_before_ddl ENABLE ALWAYS;

DROP EVENT TRIGGER broker_after_ddl;
CREATE EVENT TRIGGER broker_after_ddl ON ddl_command_end
WHEN TAG IN ('ALTER VIEW', 'ALTER TABLE', 'ALTER INDEX', 'CREATE VIEW', 'CREATE RULE',
             'ALTER EXTENSION', 'CREATE SCHEMA', 'ALTER SCHEMA',
             'CREATE TRIGGER', 'CREATE SUBSCRIPTION', 'ALTER SUBSCRIPTION',
             'ALTER FUNCTION', 'ALTER PROCEDURE', 'ALTER ROUTINE', 'CREATE FUNCTION', 'CREATE PROCEDURE',
             'ALTER FOREIGN TABLE', 'ALTER MATERIALIZED VIEW', 'ALTER TYPE', 'ALTER SERVER')
EXECUTE FUNCTION broker_internal.follow_ddl();
ALTER EVENT TRIGGER broker_after_ddl ENABLE ALWAYS;

-- Fits a queue that is being restored to its view.
CREATE FUNCTION broker_internal.tie_to_view() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    view regclass := to_regclass(format('%I.%I', NEW.schema_name, NEW.name));
    query text := pg_get_viewdef(view);
BEGIN
    -- An extension's script has made the view anew, with another uuid; see src/ddl/restore.c.
    IF strpos(query, 'broker.queue_messages(') > 0 AND EXISTS (
        SELECT FROM pg_depend WHERE (classid, objid, deptype) = ('pg_class'::regclass, view, 'e'))
    THEN
        EXECUTE format('CREATE OR REPLACE VIEW %s AS %s', view,
                       regexp_replace(query, $uuid$'[0-9a-f-]{36}'::uuid$uuid$, format('%L::uuid', NEW.uuid)));
    END IF;

    -- A dump has only the name of the role; see src/ddl/reassign.c.
    NEW.execute_as := broker_internal.queue_role(
        NEW.execute_as::text, NEW.name, NEW.schema_name, NEW.routine_schema, NEW.routine_name);
    RETURN NEW;
END
$$;
CREATE TRIGGER tie_to_view BEFORE INSERT ON broker_internal.queue
FOR EACH ROW EXECUTE FUNCTION broker_internal.tie_to_view();
ALTER TABLE broker_internal.queue ENABLE ALWAYS TRIGGER tie_to_view;

-- An error's text is for those who may read its queue.
CREATE FUNCTION broker_internal.visible_error(queue_id integer, error text) RETURNS text
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'broker_visible_error';

CREATE OR REPLACE VIEW broker.errors WITH (security_barrier) AS
WITH q AS MATERIALIZED (SELECT id, relation FROM broker_internal.queues WHERE may_watch
                        UNION ALL SELECT 2, NULL FROM broker_internal.queue_facts(2) WHERE may_watch)
SELECT e.logged_at, q.relation AS queue, e.handle AS conversation_handle, e.code,
       broker_internal.visible_error(q.id, e.description) AS description
FROM broker_internal.error_log e JOIN q ON q.id = e.queue_id;

CREATE OR REPLACE VIEW broker.queue_stats WITH (security_barrier) AS
SELECT s.queue, s.name, s.is_enabled, s.depth, clock_timestamp() - s.oldest AS oldest_age,
       s.delayed, s.dead_letters, s.blocked, s.enqueued, s.received, s.rollbacks, s.readers, s.waiters,
       broker_internal.visible_error(s.id, e.description) AS last_error, e.logged_at AS last_error_time
FROM broker_internal.queue_stats() s
LEFT JOIN (SELECT DISTINCT ON (queue_id) queue_id, description, logged_at
           FROM broker_internal.error_log ORDER BY queue_id, id DESC) e ON e.queue_id = s.id;

-- Planning any view must load the library, which then keeps JIT off; see src/api/no_jit.c.
-- A view needs a function with this support, or else the condition load_library().
CREATE FUNCTION broker_internal.view_support(internal) RETURNS internal
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'broker_view_support';
CREATE FUNCTION broker_internal.load_library() RETURNS boolean
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'broker_load_library';

ALTER FUNCTION broker.queue_messages SUPPORT broker_internal.view_support;
ALTER FUNCTION broker_internal.queue_facts SUPPORT broker_internal.view_support;
ALTER FUNCTION broker_internal.identity_facts SUPPORT broker_internal.view_support;
ALTER FUNCTION broker_internal.dead_letters SUPPORT broker_internal.view_support;
ALTER FUNCTION broker_internal.activated_tasks SUPPORT broker_internal.view_support;
ALTER FUNCTION broker_internal.queue_monitors SUPPORT broker_internal.view_support;
ALTER FUNCTION broker_internal.connections SUPPORT broker_internal.view_support;
ALTER FUNCTION broker_internal.forwarded_messages SUPPORT broker_internal.view_support;
ALTER FUNCTION broker_internal.event_types SUPPORT broker_internal.view_support;
ALTER FUNCTION broker_internal.queue_stats SUPPORT broker_internal.view_support;
ALTER FUNCTION broker_internal.counters SUPPORT broker_internal.view_support;

CREATE OR REPLACE VIEW broker_internal.database_owner AS
SELECT datdba FROM pg_database WHERE datname = current_database() AND broker_internal.load_library();

CREATE OR REPLACE VIEW broker.service_contract_message_usages AS
SELECT c.id AS service_contract_id, t.id AS message_type_id,
       t.id = ANY (c.sent_by_initiator) AS is_sent_by_initiator,
       t.id = ANY (c.sent_by_target) AS is_sent_by_target
FROM broker_internal.contract c,
     LATERAL (SELECT unnest(c.sent_by_initiator)
              UNION SELECT unnest(c.sent_by_target)) t (id)
WHERE broker_internal.load_library();

CREATE OR REPLACE VIEW broker.conversation_priorities AS
SELECT id AS priority_id, name, contract_id AS service_contract_id, local_service_id,
       remote_service AS remote_service_name, level AS priority
FROM (TABLE broker_internal.priority) p
WHERE broker_internal.load_library();

CREATE OR REPLACE VIEW broker.certificates AS
SELECT c.name, c.id AS certificate_id, r.oid AS principal_id, c.role::text COLLATE "C" AS role,
       c.active AS is_active_for_begin_dialog,
       c.private_key IS NOT NULL OR c.private_key_file IS NOT NULL AS has_private_key,
       c.private_key_file, c.subject, c.issuer AS issuer_name,
       c.valid_from AS start_date, c.valid_until AS expiry_date,
       c.fingerprint AS thumbprint, c.pem AS certificate_pem
FROM broker_internal.certificate c LEFT JOIN pg_roles r ON r.rolname::text = c.role::text COLLATE "C"
WHERE broker_internal.load_library();

-- Under 1.0, a tool that switched all triggers off and on again left the guards weaker.
DO $$
DECLARE
    guarded regclass;
BEGIN
    FOR guarded IN
        SELECT tgrelid FROM pg_trigger
        WHERE tgfoid = 'broker_internal.guard_table'::regproc AND tgenabled <> 'A'
    LOOP
        EXECUTE format('ALTER TABLE %s ENABLE ALWAYS TRIGGER guard', guarded);
    END LOOP;
END
$$;


-- Converting T-SQL

CREATE FUNCTION broker_internal.longer(
    script text, skip_unsupported boolean DEFAULT false, database text DEFAULT NULL,
    variables jsonb DEFAULT NULL, convert boolean DEFAULT false)
RETURNS TABLE (line integer, statement text, outcome text, note text)
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_exec_text';
CALL broker_internal.add_arguments('@extschema@.broker_exec(text, boolean, text, jsonb)');

CREATE FUNCTION broker_internal.longer(
    script text, database text DEFAULT NULL, variables jsonb DEFAULT NULL, convert boolean DEFAULT false)
RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_translate_text';
CALL broker_internal.add_arguments('@extschema@.broker_translate(text, text, jsonb)');

CREATE FUNCTION broker_internal.longer(
    script bytea, skip_unsupported boolean DEFAULT false, database text DEFAULT NULL,
    variables jsonb DEFAULT NULL, convert boolean DEFAULT false)
RETURNS TABLE (line integer, statement text, outcome text, note text)
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_exec_bytea';
CALL broker_internal.add_arguments('@extschema@.broker_exec(bytea, boolean, text, jsonb)');

CREATE FUNCTION broker_internal.longer(
    script bytea, database text DEFAULT NULL, variables jsonb DEFAULT NULL, convert boolean DEFAULT false)
RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_translate_bytea';
CALL broker_internal.add_arguments('@extschema@.broker_translate(bytea, text, jsonb)');

CREATE FUNCTION @extschema@.broker_exec(
    script text[], skip_unsupported boolean DEFAULT false, database text DEFAULT NULL,
    variables jsonb DEFAULT NULL, convert boolean DEFAULT false, file_names text[] DEFAULT NULL)
RETURNS TABLE (line integer, statement text, outcome text, note text)
LANGUAGE c ROWS 20 AS 'MODULE_PATHNAME', 'broker_exec_texts';
COMMENT ON FUNCTION @extschema@.broker_exec(text[], boolean, text, jsonb, boolean, text[]) IS
    'Runs the T-SQL files of a project, in the order of their dependencies';

CREATE FUNCTION @extschema@.broker_translate(
    script text[], database text DEFAULT NULL, variables jsonb DEFAULT NULL,
    convert boolean DEFAULT false, file_names text[] DEFAULT NULL)
RETURNS text
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'broker_translate_texts';
COMMENT ON FUNCTION @extschema@.broker_translate(text[], text, jsonb, boolean, text[]) IS
    'Returns the T-SQL files of a project as PostgreSQL''s SQL';

CREATE FUNCTION @extschema@.broker_assess(
    script text, database text DEFAULT NULL, variables jsonb DEFAULT NULL)
RETURNS TABLE (line integer, object text, outcome text, note text)
LANGUAGE c STABLE ROWS 20 AS 'MODULE_PATHNAME', 'broker_assess_text';
COMMENT ON FUNCTION @extschema@.broker_assess(text, text, jsonb) IS
    'Lists what of some T-SQL is converted, and what is left to do by hand';

CREATE FUNCTION @extschema@.broker_assess(
    script text[], database text DEFAULT NULL, variables jsonb DEFAULT NULL,
    file_names text[] DEFAULT NULL)
RETURNS TABLE (line integer, object text, outcome text, note text)
LANGUAGE c STABLE ROWS 20 AS 'MODULE_PATHNAME', 'broker_assess_texts';
COMMENT ON FUNCTION @extschema@.broker_assess(text[], text, jsonb, text[]) IS
    'Lists what of some T-SQL is converted, and what is left to do by hand';

CREATE PROCEDURE @extschema@.broker_run_tsql(script text, variables jsonb DEFAULT NULL)
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_run_tsql_text';
COMMENT ON PROCEDURE @extschema@.broker_run_tsql(text, jsonb) IS
    'Runs batches of T-SQL, with a commit after each statement outside a transaction';

CREATE FUNCTION @extschema@.broker_exec(
    script bytea[], skip_unsupported boolean DEFAULT false, database text DEFAULT NULL,
    variables jsonb DEFAULT NULL, convert boolean DEFAULT false, file_names text[] DEFAULT NULL)
RETURNS TABLE (line integer, statement text, outcome text, note text)
LANGUAGE c ROWS 20 AS 'MODULE_PATHNAME', 'broker_exec_byteas';
COMMENT ON FUNCTION @extschema@.broker_exec(bytea[], boolean, text, jsonb, boolean, text[]) IS
    'Runs the T-SQL files of a project, in the order of their dependencies';

CREATE FUNCTION @extschema@.broker_translate(
    script bytea[], database text DEFAULT NULL, variables jsonb DEFAULT NULL,
    convert boolean DEFAULT false, file_names text[] DEFAULT NULL)
RETURNS text
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'broker_translate_byteas';
COMMENT ON FUNCTION @extschema@.broker_translate(bytea[], text, jsonb, boolean, text[]) IS
    'Returns the T-SQL files of a project as PostgreSQL''s SQL';

CREATE FUNCTION @extschema@.broker_assess(
    script bytea, database text DEFAULT NULL, variables jsonb DEFAULT NULL)
RETURNS TABLE (line integer, object text, outcome text, note text)
LANGUAGE c STABLE ROWS 20 AS 'MODULE_PATHNAME', 'broker_assess_bytea';
COMMENT ON FUNCTION @extschema@.broker_assess(bytea, text, jsonb) IS
    'Lists what of some T-SQL is converted, and what is left to do by hand';

CREATE FUNCTION @extschema@.broker_assess(
    script bytea[], database text DEFAULT NULL, variables jsonb DEFAULT NULL,
    file_names text[] DEFAULT NULL)
RETURNS TABLE (line integer, object text, outcome text, note text)
LANGUAGE c STABLE ROWS 20 AS 'MODULE_PATHNAME', 'broker_assess_byteas';
COMMENT ON FUNCTION @extschema@.broker_assess(bytea[], text, jsonb, text[]) IS
    'Lists what of some T-SQL is converted, and what is left to do by hand';

CREATE PROCEDURE @extschema@.broker_run_tsql(script bytea, variables jsonb DEFAULT NULL)
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_run_tsql_bytea';
COMMENT ON PROCEDURE @extschema@.broker_run_tsql(bytea, jsonb) IS
    'Runs batches of T-SQL, with a commit after each statement outside a transaction';

-- Converted code calls the rest, so their names, arguments and meanings are frozen.

CREATE TYPE broker.tsql_error AS (
    number integer, message text, severity integer, state integer, line integer, procedure text, sqlstate text);
COMMENT ON TYPE broker.tsql_error IS 'An error as T-SQL''s CATCH block sees it';

CREATE FUNCTION broker.trancount() RETURNS integer
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_trancount';
COMMENT ON FUNCTION broker.trancount IS
    '@@TRANCOUNT';

CREATE FUNCTION broker.xact_state() RETURNS integer
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_xact_state';
COMMENT ON FUNCTION broker.xact_state IS
    'XACT_STATE()';

CREATE FUNCTION broker.nestlevel() RETURNS integer
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_nestlevel';
COMMENT ON FUNCTION broker.nestlevel IS
    '@@NESTLEVEL';

CREATE FUNCTION broker.autocommit() RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_autocommit';
COMMENT ON FUNCTION broker.autocommit IS
    'True if T-SQL would commit after a statement';

CREATE FUNCTION broker.begin_tran(isolation text DEFAULT NULL) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_begin_tran';
COMMENT ON FUNCTION broker.begin_tran IS
    'BEGIN TRANSACTION';

CREATE FUNCTION broker.commit_tran() RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_commit_tran';
COMMENT ON FUNCTION broker.commit_tran IS
    'COMMIT; true if the caller is to commit';

CREATE FUNCTION broker.rollback_tran(cause broker.tsql_error DEFAULT NULL) RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_rollback_tran';
COMMENT ON FUNCTION broker.rollback_tran IS
    'ROLLBACK; true if the caller is to roll back';

CREATE FUNCTION broker.save_tran() RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_save_tran';
COMMENT ON FUNCTION broker.save_tran IS
    'SAVE TRANSACTION; true if nothing precedes the savepoint';

CREATE FUNCTION broker.rollback_to_save(saved_at_start boolean) RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_rollback_to_save';
COMMENT ON FUNCTION broker.rollback_to_save IS
    'ROLLBACK to a savepoint; true if the caller is to roll back';

CREATE PROCEDURE broker.await_message(queue regclass)
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_await_message';
COMMENT ON PROCEDURE broker.await_message IS
    'Waits for a message without a snapshot, if nothing has been written';

CREATE FUNCTION broker.caught(
    sqlstate text, message text, detail text, line integer, procedure text,
    xact_abort boolean DEFAULT false, undoes boolean DEFAULT false)
RETURNS broker.tsql_error
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_caught';
COMMENT ON FUNCTION broker.caught IS
    'Records an error that an EXCEPTION clause has caught';

CREATE FUNCTION broker.new_error(
    number integer, message text, severity integer, state integer, line integer, procedure text,
    xact_abort boolean DEFAULT false)
RETURNS broker.tsql_error
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_new_error';
COMMENT ON FUNCTION broker.new_error IS
    'The error of THROW or RAISERROR';

CREATE FUNCTION broker.error_number(sqlstate text) RETURNS integer
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'broker_error_number';
COMMENT ON FUNCTION broker.error_number IS
    'SQL Server''s number for a SQLSTATE';

CREATE FUNCTION broker.throw(error broker.tsql_error) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_throw';
COMMENT ON FUNCTION broker.throw IS
    'Raises an error';

CREATE FUNCTION broker.defer_error(error broker.tsql_error) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_defer_error';
COMMENT ON FUNCTION broker.defer_error IS
    'Warns of an error that is raised when the routine ends';

CREATE FUNCTION broker.expect_error() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_expect_error';
COMMENT ON FUNCTION broker.expect_error IS
    'Asks the next routine to hand its error over';

CREATE FUNCTION broker.caller_catches() RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_caller_catches';
COMMENT ON FUNCTION broker.caller_catches IS
    'True if the caller has asked for that';

CREATE FUNCTION broker.leave(
    return_code integer, error broker.tsql_error DEFAULT NULL, caller_catches boolean DEFAULT false,
    outputs text[] DEFAULT NULL)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_leave';
COMMENT ON FUNCTION broker.leave IS
    'Ends a routine with a return code, and raises or hands over its error';

CREATE FUNCTION broker.return_code() RETURNS integer
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_return_code';
COMMENT ON FUNCTION broker.return_code IS
    'The return code of the last procedure that set one';

CREATE FUNCTION broker.call_error(xact_abort boolean DEFAULT false) RETURNS broker.tsql_error
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_call_error';
COMMENT ON FUNCTION broker.call_error IS
    'The error that the last routine has handed over';

CREATE FUNCTION broker.call_outputs() RETURNS text[]
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_call_outputs';
COMMENT ON FUNCTION broker.call_outputs IS
    'The values of the arguments after broker.execute_sql';

CREATE FUNCTION broker.set_handled_error(error broker.tsql_error) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_set_handled_error';
COMMENT ON FUNCTION broker.set_handled_error IS
    'Shows the error of a CATCH block to the routines that it calls';

CREATE FUNCTION broker.handled_error() RETURNS broker.tsql_error
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_handled_error';
COMMENT ON FUNCTION broker.handled_error IS
    'That error';

CREATE PROCEDURE broker.execute_sql(
    statement text, parameters text, names text[], arguments text[])
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_execute_sql';
COMMENT ON PROCEDURE broker.execute_sql IS
    'sp_executesql with parameters';

CREATE FUNCTION broker.enter_trigger(name text) RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_enter_trigger';
COMMENT ON FUNCTION broker.enter_trigger IS
    'False if a trigger has fired itself';

CREATE FUNCTION broker.leave_trigger() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_leave_trigger';
COMMENT ON FUNCTION broker.leave_trigger IS
    'Ends what broker.enter_trigger has begun';

CREATE FUNCTION broker.begin_results() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_begin_results';
COMMENT ON FUNCTION broker.begin_results IS
    'Closes the result sets of earlier commands';

CREATE FUNCTION broker.return_rows(rows refcursor, if_any boolean DEFAULT false) RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_return_rows';
COMMENT ON FUNCTION broker.return_rows IS
    'Keeps the rows of a cursor as a result set';

CREATE FUNCTION broker.result_sets() RETURNS SETOF refcursor
LANGUAGE c ROWS 2 AS 'MODULE_PATHNAME', 'broker_result_sets';
COMMENT ON FUNCTION broker.result_sets IS
    'The cursors that hold the result sets of the last call';

CREATE FUNCTION broker.get_applock(
    resource text, mode text, owner text, timeout integer)
RETURNS integer
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_get_applock';
COMMENT ON FUNCTION broker.get_applock IS
    'sp_getapplock';

CREATE FUNCTION broker.release_applock(resource text, owner text) RETURNS integer
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_release_applock';
COMMENT ON FUNCTION broker.release_applock IS
    'sp_releaseapplock';

CREATE FUNCTION broker.to_text(bytes bytea, may_be_utf16 boolean DEFAULT true) RETURNS text
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'broker_to_text';
COMMENT ON FUNCTION broker.to_text IS
    'Reads UTF-8 or UTF-16';

CREATE FUNCTION broker.to_xml(value text) RETURNS xml
LANGUAGE c IMMUTABLE PARALLEL SAFE COST 100 AS 'MODULE_PATHNAME', 'broker_to_xml';
COMMENT ON FUNCTION broker.to_xml IS
    'CAST to xml';

CREATE FUNCTION broker.xml_value(
    value xml, path text, bindings text[] DEFAULT NULL, from_node boolean DEFAULT false)
RETURNS text
LANGUAGE c IMMUTABLE PARALLEL SAFE COST 100 AS 'MODULE_PATHNAME', 'broker_xml_value';
COMMENT ON FUNCTION broker.xml_value IS
    'The method value()';

CREATE FUNCTION broker.xml_exist(
    value xml, path text, bindings text[] DEFAULT NULL, from_node boolean DEFAULT false)
RETURNS boolean
LANGUAGE c IMMUTABLE PARALLEL SAFE COST 100 AS 'MODULE_PATHNAME', 'broker_xml_exist';
COMMENT ON FUNCTION broker.xml_exist IS
    'The method exist()';

CREATE FUNCTION broker.xml_query(
    value xml, path text, bindings text[] DEFAULT NULL, from_node boolean DEFAULT false)
RETURNS xml
LANGUAGE c IMMUTABLE PARALLEL SAFE COST 100 AS 'MODULE_PATHNAME', 'broker_xml_query';
COMMENT ON FUNCTION broker.xml_query IS
    'The method query()';

CREATE FUNCTION broker.xml_nodes(
    value xml, path text, bindings text[] DEFAULT NULL, from_node boolean DEFAULT false)
RETURNS SETOF xml
LANGUAGE c IMMUTABLE PARALLEL SAFE COST 100 ROWS 10 AS 'MODULE_PATHNAME', 'broker_xml_nodes';
COMMENT ON FUNCTION broker.xml_nodes IS
    'The method nodes()';

CREATE FUNCTION broker.format_message(
    format text, VARIADIC arguments text[] DEFAULT '{}')
RETURNS text
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'broker_format_message';
COMMENT ON FUNCTION broker.format_message IS
    'Formats a message as RAISERROR does';

CREATE FUNCTION broker.like_pattern(pattern text, escape text DEFAULT NULL) RETURNS text
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'broker_like_pattern';
COMMENT ON FUNCTION broker.like_pattern IS
    'The regular expression for a pattern of LIKE';

CREATE FUNCTION broker.to_integer(value text, cuts boolean DEFAULT false) RETURNS bigint
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'broker_to_integer';
COMMENT ON FUNCTION broker.to_integer IS
    'Reads an integer; blanks are 0';

CREATE FUNCTION broker.to_timestamp(value text, in_utc boolean DEFAULT false) RETURNS timestamp
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN btrim(value) = '' THEN timestamp '1900-01-01'
            WHEN value ~ E'^ *\\d\\d?:' THEN date '1900-01-01' + value::time
            WHEN in_utc AND value ~ E':\\d\\d(\\.\\d+)? ?[+-]\\d\\d:\\d\\d *$' THEN value::timestamptz AT TIME ZONE 'UTC'
            ELSE regexp_replace(value, E'(:\\d\\d:\\d\\d):(\\d{3})', E'\\1.\\2')::timestamp END;
COMMENT ON FUNCTION broker.to_timestamp IS
    'Reads a date or a time; what is left out is that of 1 January 1900';

CREATE FUNCTION broker.stuff(value text, start integer, count integer, new text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN start BETWEEN 1 AND length(value) AND count >= 0
            THEN overlay(value PLACING coalesce(new, '') FROM start FOR least(count, length(value))) END;
COMMENT ON FUNCTION broker.stuff IS
    'STUFF()';

CREATE FUNCTION broker.fit(value text, size integer, otherwise text DEFAULT NULL) RETURNS text
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF length(rtrim(value)) > size AND otherwise IS NULL THEN
        RAISE string_data_right_truncation USING
            MESSAGE = format('value is longer than %s characters', size), HINT = 'Use a longer type.';
    END IF;
    RETURN CASE WHEN length(rtrim(value)) > size THEN otherwise ELSE left(value, size) END;
END
$$;
COMMENT ON FUNCTION broker.fit IS
    'Refuses a string that is too long';

CREATE FUNCTION broker.to_string(value anyelement, for_xml boolean DEFAULT false) RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    plain text := value::text;
BEGIN
    CASE pg_typeof(value)
    WHEN 'boolean'::regtype THEN RETURN plain::boolean::integer;
    WHEN 'uuid'::regtype THEN RETURN upper(plain);
    WHEN 'date'::regtype THEN RETURN to_jsonb(value) #>> '{}';
    WHEN 'bytea'::regtype THEN
        RETURN CASE WHEN for_xml THEN replace(encode(plain::bytea, 'base64'), chr(10), '')
                    ELSE broker.to_text(plain::bytea) END;
    WHEN 'timestamp'::regtype, 'timestamptz'::regtype THEN
        RETURN CASE WHEN for_xml THEN replace(to_jsonb(value) #>> '{}', '+00:00', 'Z')
                    ELSE regexp_replace(to_char(plain::timestamp, 'Mon DD YYYY HH12:MIAM'), ' 0(?=[0-9][ :])', '  ', 'g') END;
    WHEN 'float8'::regtype, 'real'::regtype THEN
        IF for_xml THEN
            plain := to_char(plain::float8, CASE pg_typeof(value) WHEN 'real'::regtype THEN '9.9999999EEEE'
                                                 ELSE '9.999999999999999EEEE' END);
        ELSIF plain::float8 = 0 OR abs(plain::float8) BETWEEN 1e-4 AND 999999.4 THEN
            RETURN trim_scale(to_char(plain::float8, '9.99999EEEE')::numeric);
        ELSE
            plain := regexp_replace(to_char(plain::float8, '9.99999EEEE'), '[.]?0*e', 'e');
        END IF;
        RETURN regexp_replace(btrim(plain), '(?<=e[+-])(?=..$)', '0');
    ELSE RETURN plain;
    END CASE;
END
$$;
COMMENT ON FUNCTION broker.to_string IS
    'Writes a value of any type as T-SQL does';

CREATE FUNCTION broker.try_cast(value text, type regtype) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    CASE
    WHEN type = ANY ('{smallint,integer,bigint}') THEN value := broker.to_integer(value);
    WHEN type = ANY ('{date,time,timestamp}') THEN value := broker.to_timestamp(value);
    WHEN type = 'xml'::regtype THEN RETURN broker.to_xml(value);
    ELSE NULL;
    END CASE;
    EXECUTE format('SELECT $1::%s', coalesce(type, 'text')) USING value;
    RETURN value;
EXCEPTION WHEN data_exception THEN
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION broker.try_cast IS
    'The value as that type reads it, or NULL if it cannot';

CREATE FUNCTION broker.check_rows(
    rows jsonb, not_null text[] DEFAULT '{}', key text[] DEFAULT '{}')
RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM jsonb_array_elements(rows) r, unnest(not_null) c WHERE r ->> c IS NULL) THEN
        RAISE not_null_violation USING
            MESSAGE = 'null value in a table variable violates a not-null constraint', HINT = 'Give it a value.';
    END IF;
    IF key <> '{}' AND EXISTS (
        SELECT FROM (SELECT ARRAY(SELECT r ->> c FROM unnest(key) c) FROM jsonb_array_elements(rows) r) k (k)
        GROUP BY k HAVING count(*) > 1)
    THEN
        RAISE unique_violation USING
            MESSAGE = 'duplicate key value in a table variable', HINT = 'Insert each key once.';
    END IF;
    RETURN rows;
END
$$;
COMMENT ON FUNCTION broker.check_rows IS
    'Checks the constraints of a table variable';

CREATE FUNCTION broker.ddl_events(events text[]) RETURNS SETOF xml
LANGUAGE sql ROWS 1
BEGIN ATOMIC
    WITH RECURSIVE wanted AS (
        SELECT type, type_name FROM broker.event_notification_event_types
        WHERE type_name IN (SELECT upper(unnest(events)))
        UNION
        SELECT t.type, t.type_name FROM broker.event_notification_event_types t JOIN wanted w ON t.parent_type = w.type)
    SELECT event FROM @extschema@.broker_eventdata() event
    WHERE broker.xml_value(event, '/EVENT_INSTANCE/EventType') IN (SELECT type_name FROM wanted);
END;
COMMENT ON FUNCTION broker.ddl_events IS
    'The documents of broker_eventdata() for some events or groups of them';


-- Stored data

-- Change triggers get the schema of the queue that they have been reaching.
CREATE FUNCTION broker_internal.qualify_change_triggers() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_qualify_change_triggers';
SELECT broker_internal.qualify_change_triggers();
DROP FUNCTION broker_internal.qualify_change_triggers;

-- No event of the database was raised while it awaited this update.
INSERT INTO broker_internal.error_log (id, logged_at, queue_id, code, description)
SELECT nextval('broker_internal.error_id'), clock_timestamp(), 2, 17001,
       format('Event notification "%s" sent nothing for any command that ran while the extension '
              'awaited its update to 1.1.', name)
FROM broker_internal.notification WHERE scope = 'd';


-- Each new private object is closed to all but its owner, whatever the default privileges
-- allow.  A new table is also guarded, and it and a new sequence are dumped.

DO $$
DECLARE
    r record;
    grantee text;
BEGIN
    FOR r IN
        SELECT o.identity, c.oid AS relation, c.relkind, coalesce(c.relowner, p.proowner) AS owner,
               coalesce(c.relacl, p.proacl, acldefault('f', p.proowner)) AS acl
        FROM (SELECT classid, objid FROM pg_depend
              WHERE (refclassid, refobjid) = ('pg_namespace'::regclass, 'broker_internal'::regnamespace)
              EXCEPT TABLE broker_internal.old_object) d
        CROSS JOIN pg_identify_object(classid, objid, 0) o
        LEFT JOIN pg_class c ON (c.tableoid, c.oid) = (classid, objid)
        LEFT JOIN pg_proc p ON (p.tableoid, p.oid) = (classid, objid)
        WHERE c.relkind IN ('r', 'S', 'v') AND c.relname <> 'old_object' OR p.proname <> 'add_arguments'
        ORDER BY objid
    LOOP
        FOR grantee IN
            SELECT DISTINCT CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END
            FROM aclexplode(r.acl) a WHERE a.grantee <> r.owner
        LOOP
            EXECUTE format('REVOKE ALL ON %s %s FROM %s',
                           CASE WHEN r.relation IS NULL THEN 'ROUTINE' ELSE 'TABLE' END, r.identity, grantee);
        END LOOP;

        IF r.relkind = 'r' THEN
            EXECUTE format(
                'CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %1$s '
                'EXECUTE FUNCTION broker_internal.guard_table(); '
                'ALTER TABLE %1$s ENABLE ALWAYS TRIGGER guard', r.identity);
        END IF;
        IF r.relkind IN ('r', 'S') THEN
            PERFORM pg_extension_config_dump(r.relation, '');
        END IF;
    END LOOP;
END
$$;


-- Privileges on new private functions.  A view calls its functions as the current user.
--
-- Never grant or revoke on a released object.  The server would record all its privileges as
-- the extension's own, and dumps would then leave out those that users have set.

GRANT EXECUTE ON FUNCTION broker_internal.visible_error, broker_internal.load_library TO PUBLIC;


-- The end

DROP FUNCTION broker_internal.begin_update;
DROP PROCEDURE broker_internal.add_arguments;
DROP TABLE broker_internal.old_object;
