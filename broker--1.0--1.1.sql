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

ALTER TABLE broker_internal.queue
    ADD max_retry_delay bigint NOT NULL DEFAULT 3600000000,     -- microseconds, as are all durations here
    ADD retry_jitter double precision NOT NULL DEFAULT 0,
    ADD keep_finished bigint NOT NULL DEFAULT 0,
    ADD rate_limit integer,
    ADD rate_period bigint NOT NULL DEFAULT 1000000,
    ADD max_leases integer,
    ADD paused boolean NOT NULL DEFAULT false,
    ADD is_topic boolean NOT NULL DEFAULT false,
    ADD distributed boolean NOT NULL DEFAULT false;

-- What a job may have besides; see src/store/messages.h.
ALTER TABLE broker_internal.message
    ADD run_at timestamptz,
    ADD expires_at timestamptz,
    ADD lease_length bigint,
    ADD lease_secret uuid,
    ADD ending "char",
    ADD unique_key text COLLATE "C",
    ADD tenant text,
    ADD headers jsonb,
    ADD progress jsonb,
    ADD result jsonb;
ALTER TABLE broker_internal.message ALTER lease_secret SET STATISTICS 0;

-- src/store/partial_indexes.c repeats these conditions.  An ordinary message meets none.
CREATE INDEX message_by_id ON broker_internal.message (queuing_order)
WITH (deduplicate_items = off) WHERE place <> queuing_order OR headers IS NOT NULL;
CREATE INDEX message_unique_key ON broker_internal.message (queue_id, unique_key, queuing_order)
WITH (deduplicate_items = off) WHERE unique_key IS NOT NULL AND lane <> 6;
CREATE INDEX message_expiry ON broker_internal.message (queue_id, expires_at, queuing_order)
WITH (deduplicate_items = off) WHERE expires_at IS NOT NULL AND lane NOT IN (0, 6);

CREATE TABLE broker_internal.unique_window (
    job bigint,
    opened timestamptz NOT NULL,
    closes timestamptz NOT NULL,
    queue_id integer,
    unique_key text COLLATE "C",
    PRIMARY KEY (queue_id, unique_key, job)
) USING heap WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 1000,
                   autovacuum_vacuum_cost_limit = 2000, vacuum_index_cleanup = on);
CREATE INDEX unique_window_closes ON broker_internal.unique_window (queue_id, closes)
WITH (deduplicate_items = off);

CREATE TABLE broker_internal.subscription (
    topic_id integer,
    queue_id integer,
    path text COLLATE "C",              -- the pattern and a dot
    filter jsonpath,
    subscriber broker_internal.role NOT NULL,
    PRIMARY KEY (topic_id, path, queue_id)
) USING heap;
CREATE INDEX subscription_queue ON broker_internal.subscription (queue_id, topic_id, path);

CREATE TABLE broker_internal.schedule (
    next_time timestamptz NOT NULL,
    last_time timestamptz,
    last_job bigint,
    queue_id integer NOT NULL,
    priority smallint NOT NULL,
    missed "char" NOT NULL,
    may_overlap boolean NOT NULL,
    body_is_text boolean NOT NULL,
    name text COLLATE "C" PRIMARY KEY,
    cron text NOT NULL,
    time_zone text NOT NULL,
    owner broker_internal.role NOT NULL,
    message_type text COLLATE "C" NOT NULL,
    key text,
    headers jsonb,
    body bytea,
    last_error text
) USING heap WITH (vacuum_index_cleanup = on);
CREATE INDEX schedule_due ON broker_internal.schedule (next_time) WITH (deduplicate_items = off);
CREATE INDEX schedule_queue ON broker_internal.schedule (queue_id);

-- The rewrite has discarded the estimates that keep the JIT from starting.
ANALYZE broker_internal.queue, broker_internal.notification, broker_internal.event_dialog,
        broker_internal.certificate, broker_internal.binding,
        broker_internal.subscription, broker_internal.schedule;

CREATE OR REPLACE VIEW broker_internal.queues AS
SELECT q.id, q.uuid, q.schema_name, q.name, q.enabled, q.generation, q.disabled_reason,
       q.poison_message, q.retention, q.routine_schema, q.routine_name, q.routine_kind, q.activation,
       q.max_readers, q.execute_as::text, q.on_poison, q.max_attempts, q.retry_delay,
       q.handle_system_messages, q.created, q.modified, f.*,
       q.max_retry_delay, q.retry_jitter, q.keep_finished, q.rate_limit, q.rate_period, q.max_leases,
       q.paused
FROM broker_internal.queue q, broker_internal.queue_facts(q.id) f
WHERE NOT q.is_topic;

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

CREATE FUNCTION broker_internal.longer(
    name text, status boolean DEFAULT true, retention boolean DEFAULT false,
    activation_procedure text DEFAULT NULL, activation_status boolean DEFAULT true,
    max_readers integer DEFAULT 1, execute_as text DEFAULT NULL, on_poison text DEFAULT 'disable',
    max_attempts integer DEFAULT 5, retry_delay interval DEFAULT '0',
    handle_system_messages boolean DEFAULT false, if_not_exists boolean DEFAULT false,
    max_retry_delay interval DEFAULT '1 hour', retry_jitter double precision DEFAULT 0,
    keep_finished interval DEFAULT '0', rate_limit integer DEFAULT NULL,
    rate_period interval DEFAULT '1 second', max_leases integer DEFAULT NULL)
RETURNS regclass
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_create_queue';
CALL broker_internal.add_arguments('@extschema@.broker_create_queue(
    text, boolean, boolean, text, boolean, integer, text, text, integer, interval, boolean, boolean)');

CREATE FUNCTION broker_internal.longer(
    queue regclass, status boolean DEFAULT NULL, retention boolean DEFAULT NULL,
    activation_procedure text DEFAULT NULL, activation_status boolean DEFAULT NULL,
    max_readers integer DEFAULT NULL, execute_as text DEFAULT NULL, on_poison text DEFAULT NULL,
    max_attempts integer DEFAULT NULL, retry_delay interval DEFAULT NULL,
    handle_system_messages boolean DEFAULT NULL, reset text[] DEFAULT NULL,
    max_retry_delay interval DEFAULT NULL, retry_jitter double precision DEFAULT NULL,
    keep_finished interval DEFAULT NULL, rate_limit integer DEFAULT NULL,
    rate_period interval DEFAULT NULL, max_leases integer DEFAULT NULL)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_alter_queue';
CALL broker_internal.add_arguments('@extschema@.broker_alter_queue(
    regclass, boolean, boolean, text, boolean, integer, text, text, integer, interval, boolean, text[])');

-- These have an overload for each type of body, and so have the new broker_publish and broker_schedule.
DO $do$
DECLARE
    schema CONSTANT text := $schema$@extschema@$schema$;
    library CONSTANT text := 'MODULE_PATHNAME';
    options CONSTANT text := $$
        message_type text DEFAULT 'DEFAULT', key text DEFAULT NULL, delay interval DEFAULT '0',
        priority integer DEFAULT 5, headers jsonb DEFAULT NULL, run_at timestamptz DEFAULT NULL,
        expires_at timestamptz DEFAULT NULL, tenant text DEFAULT NULL $$;
    unique_options CONSTANT text := $$
        unique_key text DEFAULT NULL, unique_for interval DEFAULT '0', on_duplicate text DEFAULT 'ignore' $$;
    type text;
    symbol text;
BEGIN
    FOREACH type IN ARRAY '{text[],xml[],json[],jsonb[],bytea[],text}'::text[] LOOP
        EXECUTE format(
            'CREATE FUNCTION broker_internal.longer(queue regclass, bodies %s, %s) RETURNS bigint
             LANGUAGE c AS %L, %L', type, options, library, 'broker_enqueue_batch');
        CALL broker_internal.add_arguments(format(
            '%s.broker_enqueue_batch(regclass, %s, text, text, interval, integer)', schema, type)::regprocedure);
    END LOOP;

    FOREACH type IN ARRAY '{text,xml,json,jsonb,bytea}'::text[] LOOP
        symbol := CASE WHEN type IN ('xml', 'json') THEN 'text' ELSE type END;
        EXECUTE format(
            'CREATE FUNCTION broker_internal.longer(queue regclass, body %s, %s, %s) RETURNS bigint
             LANGUAGE c AS %L, %L',
            replace(type, 'text', $$text DEFAULT ''$$), options, unique_options, library, 'broker_enqueue_text');
        CALL broker_internal.add_arguments(format(
            '%s.broker_enqueue(regclass, %s, text, text, interval, integer)', schema, type)::regprocedure);

        EXECUTE format(
            $$ CREATE FUNCTION %1$s.broker_publish(topic regclass, subject text, body %2$s, %4$s, %5$s)
               RETURNS bigint LANGUAGE c AS %6$L, %7$L;
               COMMENT ON FUNCTION %1$s.broker_publish(regclass, text, %3$s, text, text, interval, integer,
                   jsonb, timestamptz, timestamptz, text, text, interval, text) IS
                   'Enqueues a job on each queue that has subscribed to its subject, and returns how many' $$,
            schema, replace(type, 'text', $$text DEFAULT ''$$), type, options, unique_options, library,
            'broker_publish_' || symbol);

        EXECUTE format(
            $$ CREATE FUNCTION %1$s.broker_schedule(
                   name text, cron text, queue regclass, body %2$s, time_zone text DEFAULT 'UTC',
                   missed text DEFAULT 'once', overlap text DEFAULT 'skip',
                   message_type text DEFAULT 'DEFAULT', key text DEFAULT NULL, priority integer DEFAULT 5,
                   headers jsonb DEFAULT NULL)
               RETURNS text LANGUAGE c AS %4$L, %5$L;
               COMMENT ON FUNCTION %1$s.broker_schedule(
                   text, text, regclass, %3$s, text, text, text, text, text, integer, jsonb) IS
                   'Creates or changes a schedule, which enqueues a job at each time of a cron expression' $$,
            schema, replace(type, 'text', 'text DEFAULT NULL'), type, library, 'broker_schedule_' || symbol);
    END LOOP;
END
$do$;


-- Jobs

CREATE FUNCTION @extschema@.broker_declare_queue(
    name text, status boolean DEFAULT true, retention boolean DEFAULT false,
    activation_procedure text DEFAULT NULL, activation_status boolean DEFAULT true,
    max_readers integer DEFAULT 1, execute_as text DEFAULT NULL, on_poison text DEFAULT 'dead_letter',
    max_attempts integer DEFAULT 10, retry_delay interval DEFAULT '1 second',
    handle_system_messages boolean DEFAULT false,
    max_retry_delay interval DEFAULT '1 hour', retry_jitter double precision DEFAULT 0.2,
    keep_finished interval DEFAULT '0', rate_limit integer DEFAULT NULL,
    rate_period interval DEFAULT '1 second', max_leases integer DEFAULT NULL)
RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_declare_queue IS
    'Creates a queue of jobs, or changes an existing one to match the given options';

CREATE FUNCTION @extschema@.broker_pause(queue regclass)
RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_pause IS
    'Stops a queue from handing out jobs until it is resumed';

CREATE FUNCTION @extschema@.broker_resume(queue regclass)
RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_resume IS
    'Lets a paused queue hand out jobs again';

CREATE FUNCTION @extschema@.broker_drain(queue regclass, due_within interval DEFAULT '0')
RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_drain IS
    'Runs a queue''s handler on its jobs in the caller''s transaction, and returns how many it handled';

CREATE FUNCTION @extschema@.broker_headers(message record)
RETURNS jsonb
LANGUAGE c STABLE AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_headers IS
    'Returns the headers of a job that is on its queue, or that this transaction has received';

CREATE FUNCTION @extschema@.broker_cancel(
    queue regclass, queuing_order bigint DEFAULT NULL, unique_key text DEFAULT NULL)
RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_cancel IS
    'Removes a job, or asks its worker to stop if it is leased';

CREATE FUNCTION @extschema@.broker_end_lease(
    queue regclass, queuing_order bigint DEFAULT NULL, unique_key text DEFAULT NULL)
RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_end_lease IS
    'Ends a job''s lease without its token, as if the lease had run out';

CREATE FUNCTION @extschema@.broker_reschedule(
    queue regclass, run_at timestamptz, queuing_order bigint DEFAULT NULL, unique_key text DEFAULT NULL)
RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_reschedule IS
    'Changes the time at which a waiting job becomes ready';

CREATE FUNCTION @extschema@.broker_replay(
    queue regclass, queuing_order bigint DEFAULT NULL,
    since timestamptz DEFAULT NULL, until timestamptz DEFAULT NULL)
RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_replay IS
    'Enqueues finished jobs again, and returns how many';

CREATE TYPE broker.lease AS (
    token text,
    queue text,
    queuing_order bigint,
    message_key text,
    message_type_name text,
    message_text text,
    message_body bytea,
    headers jsonb,
    tenant text,
    priority smallint,
    attempt integer,
    message_enqueue_time timestamptz,
    leased_until timestamptz
);

CREATE FUNCTION @extschema@.broker_lease(
    queue regclass, top bigint DEFAULT 1, lease interval DEFAULT '30 seconds', wait interval DEFAULT '0')
RETURNS SETOF broker.lease
LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_lease IS
    'Hands out jobs for a limited time, to be worked on outside a transaction';

CREATE FUNCTION @extschema@.broker_lease_any(
    queues regclass[], top bigint DEFAULT 1, lease interval DEFAULT '30 seconds', wait interval DEFAULT '0')
RETURNS SETOF broker.lease
LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_lease_any IS
    'Leases jobs from several queues in turn';

CREATE PROCEDURE @extschema@.broker_wait_any(queues regclass[], wait interval DEFAULT NULL)
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON PROCEDURE @extschema@.broker_wait_any IS
    'Waits until one of the queues may have a job to lease, without holding a snapshot';

CREATE FUNCTION @extschema@.broker_extend(token text, lease interval DEFAULT NULL, progress jsonb DEFAULT NULL)
RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_extend IS
    'Renews a lease, and says whether the worker should go on';

CREATE FUNCTION @extschema@.broker_ack(token text, result jsonb DEFAULT NULL)
RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_ack IS
    'Reports that a leased job is done';

CREATE FUNCTION @extschema@.broker_ack_batch(tokens text[])
RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_ack_batch IS
    'Reports that several leased jobs are done, and returns how many it finished';

CREATE FUNCTION @extschema@.broker_nack(
    token text, error text DEFAULT NULL, retry_after interval DEFAULT NULL,
    count_attempt boolean DEFAULT true, give_up boolean DEFAULT false)
RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_nack IS
    'Hands back a leased job that was not done';

CREATE FUNCTION @extschema@.broker_create_topic(name text, if_not_exists boolean DEFAULT false)
RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_create_topic IS
    'Creates a topic, through which one job reaches many queues';

CREATE FUNCTION @extschema@.broker_drop_topic(name text, if_exists boolean DEFAULT false)
RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_drop_topic IS
    'Drops a topic and its subscriptions';

CREATE FUNCTION @extschema@.broker_subscribe(
    topic regclass, queue regclass, pattern text DEFAULT '#', filter jsonpath DEFAULT NULL)
RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_subscribe IS
    'Gives a queue a copy of each job of a topic whose subject matches a pattern';

CREATE FUNCTION @extschema@.broker_unsubscribe(topic regclass, queue regclass, pattern text DEFAULT NULL)
RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_unsubscribe IS
    'Removes one or all of a queue''s subscriptions to a topic';

CREATE FUNCTION @extschema@.broker_unschedule(name text, if_exists boolean DEFAULT false)
RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_unschedule IS
    'Drops a schedule';

CREATE FUNCTION @extschema@.broker_cron_times(
    cron text, time_zone text DEFAULT 'UTC', after timestamptz DEFAULT now(), count integer DEFAULT 5)
RETURNS SETOF timestamptz
LANGUAGE c STABLE ROWS 5 AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_cron_times IS
    'Lists the next times of a cron expression';


-- New routines, views and triggers

-- src/api/triggers.c says what follows each of these commands.  Others do not call it.
DROP EVENT TRIGGER broker_before_ddl;
CREATE EVENT TRIGGER broker_before_ddl ON ddl_command_start
WHEN TAG IN ('ALTER VIEW', 'ALTER TABLE', 'ALTER INDEX', 'CREATE VIEW', 'CREATE RULE', 'CREATE INDEX',
             'ALTER EXTENSION', 'DROP EXTENSION', 'ALTER FUNCTION', 'ALTER PROCEDURE', 'ALTER ROUTINE',
             'CREATE TRIGGER', 'GRANT', 'REVOKE')
EXECUTE FUNCTION broker_internal.follow_ddl();
ALTER EVENT TRIGGER broker_before_ddl ENABLE ALWAYS;

DROP EVENT TRIGGER broker_after_ddl;
CREATE EVENT TRIGGER broker_after_ddl ON ddl_command_end
WHEN TAG IN ('ALTER VIEW', 'ALTER TABLE', 'ALTER INDEX', 'CREATE VIEW', 'CREATE RULE',
             'ALTER EXTENSION', 'CREATE SCHEMA', 'ALTER SCHEMA',
             'CREATE TRIGGER', 'CREATE SUBSCRIPTION', 'ALTER SUBSCRIPTION',
             'ALTER FUNCTION', 'ALTER PROCEDURE', 'ALTER ROUTINE', 'CREATE FUNCTION', 'CREATE PROCEDURE',
             'ALTER FOREIGN TABLE', 'ALTER MATERIALIZED VIEW', 'ALTER TYPE', 'ALTER SERVER',
             'GRANT', 'REVOKE')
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

ALTER FUNCTION broker_internal.queue_stats RENAME TO old_queue_stats;
CREATE FUNCTION broker_internal.queue_stats() RETURNS TABLE (
    id integer, queue regclass, name text, is_enabled boolean, depth bigint, oldest timestamptz,
    delayed bigint, dead_letters bigint, blocked bigint, is_paused boolean, leased bigint,
    enqueued bigint, received bigint, rollbacks bigint, acknowledged bigint, lease_failures bigint,
    expired bigint, cancelled bigint, duplicates bigint, readers integer, waiters integer)
LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'broker_queue_stats';

CREATE OR REPLACE VIEW broker.queue_stats WITH (security_barrier) AS
SELECT s.queue, s.name, s.is_enabled, s.depth, clock_timestamp() - s.oldest AS oldest_age,
       s.delayed, s.dead_letters, s.blocked, s.enqueued, s.received, s.rollbacks, s.readers, s.waiters,
       broker_internal.visible_error(s.id, e.description) AS last_error, e.logged_at AS last_error_time,
       s.is_paused, s.leased, s.acknowledged, s.lease_failures, s.expired, s.cancelled, s.duplicates
FROM broker_internal.queue_stats() s
LEFT JOIN (SELECT DISTINCT ON (queue_id) queue_id, description, logged_at
           FROM broker_internal.error_log ORDER BY queue_id, id DESC) e ON e.queue_id = s.id;
DROP FUNCTION broker_internal.old_queue_stats;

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

-- The subquery keeps the view from being updatable.  Members of pg_write_all_data could otherwise
-- write pg_database through it.
CREATE OR REPLACE VIEW broker_internal.database_owner AS
SELECT datdba FROM (SELECT datdba FROM pg_database WHERE datname = current_database()) d
WHERE broker_internal.load_library();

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

CREATE OR REPLACE VIEW broker.service_queues WITH (security_barrier) AS
SELECT q.name, q.relation::oid AS object_id, q.owner AS principal_id, c.relnamespace AS schema_id,
       'SQ'::text AS type, 'SERVICE_QUEUE'::text AS type_desc,
       q.created AS create_date, q.modified AS modify_date, false AS is_ms_shipped,
       q.max_readers::smallint,
       quote_ident(q.routine_schema) || '.' || quote_ident(q.routine_name)
           AS activation_procedure,
       r.oid AS execute_as_principal_id,
       q.activation AS is_activation_enabled,
       q.is_on AS is_receive_enabled, q.is_on AS is_enqueue_enabled,
       q.retention AS is_retention_enabled,
       q.on_poison <> 'i' AS is_poison_message_handling_enabled,
       q.relation AS queue, q.schema_name,
       q.stop_reason AS disabled_reason, q.culprit AS poison_queuing_order,
       q.execute_as,
       CASE q.on_poison WHEN 'd' THEN 'disable' WHEN 'i' THEN 'ignore' WHEN 'e' THEN 'end_with_error'
                        WHEN 's' THEN 'set_aside' ELSE 'dead_letter' END AS on_poison,
       q.max_attempts, q.retry_delay::float8 * interval '1 microsecond' AS retry_delay,
       q.handle_system_messages,
       q.max_retry_delay::float8 * interval '1 microsecond' AS max_retry_delay, q.retry_jitter,
       q.keep_finished::float8 * interval '1 microsecond' AS keep_finished,
       q.rate_limit, q.rate_period::float8 * interval '1 microsecond' AS rate_period,
       q.max_leases, q.paused AS is_paused
FROM broker_internal.queues q
LEFT JOIN pg_class c ON c.oid = q.relation::oid
LEFT JOIN pg_roles r ON r.rolname::text = q.execute_as COLLATE "C"
WHERE q.may_list;

-- The views of jobs name a queue or a topic as text, which every driver can read.  The older
-- views have a regclass, so the two can be compared.
CREATE DOMAIN broker.relation_name AS text;

-- The server also chooses this operator for anybody's comparison of an untyped value with a
-- regclass.  Without the operator that value would be read as an OID, so an OID must match too.
CREATE FUNCTION broker.relation_name_eq(broker.relation_name, regclass) RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE RETURN $1::text IN ($2::text, $2::oid::text);
COMMENT ON FUNCTION broker.relation_name_eq IS 'Implements the = operator';
CREATE OPERATOR @extschema@.= (
    LEFTARG = broker.relation_name, RIGHTARG = regclass, FUNCTION = broker.relation_name_eq);

-- A literal finds its queue with or without the schema, as it would as a regclass.
CREATE FUNCTION broker.relation_name_is(broker.relation_name, broker.relation_name) RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE RETURN $1::text = coalesce(to_regclass($2)::text, $2::text);
COMMENT ON FUNCTION broker.relation_name_is IS 'Implements the = operator';
CREATE FUNCTION broker.relation_name_is_not(broker.relation_name, broker.relation_name) RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE RETURN $1::text <> coalesce(to_regclass($2)::text, $2::text);
COMMENT ON FUNCTION broker.relation_name_is_not IS 'Implements the <> operator';
CREATE OPERATOR @extschema@.= (
    LEFTARG = broker.relation_name, RIGHTARG = broker.relation_name, FUNCTION = broker.relation_name_is);
CREATE OPERATOR @extschema@.<> (
    LEFTARG = broker.relation_name, RIGHTARG = broker.relation_name, FUNCTION = broker.relation_name_is_not);

CREATE FUNCTION broker_internal.job_list_support(internal) RETURNS internal
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'broker_job_list_support';
CREATE FUNCTION broker_internal.job_list(queue integer, ids bigint[])
RETURNS TABLE (queuing_order bigint, row_id tid, state text, attempts integer, last_error text)
LANGUAGE c STABLE ROWS 5 SUPPORT broker_internal.job_list_support AS 'MODULE_PATHNAME', 'broker_job_list';
CREATE FUNCTION broker_internal.body_text(bytea) RETURNS text
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'broker_body_text';
CREATE FUNCTION broker_internal.subscription_is_active(topic integer, queue integer, subscriber text)
RETURNS boolean
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'broker_subscription_is_active';

-- src/api/job_list.c says how a job is found by its id.  In lanes 0, 1 and 6 the place is a time.
CREATE VIEW broker.jobs WITH (security_barrier) AS
SELECT q.relation::text::broker.relation_name AS queue, j.queuing_order, j.state,
       CASE lane WHEN 1 THEN t.time ELSE coalesce(m.run_at, m.enqueued_at) END AS run_at,
       m.expires_at, j.attempts, j.last_error,
       CASE lane WHEN 0 THEN t.time END AS leased_until,
       m.progress, m.result,
       CASE lane WHEN 6 THEN t.time END AS finished_at,
       m.key AS message_key, m.tenant, m.unique_key, m.headers,
       broker_internal.body_text(m.body) AS message_text, m.body AS message_body,
       (SELECT name FROM broker_internal.message_type WHERE id = m.message_type_id) AS message_type_name,
       m.priority, m.enqueued_at AS message_enqueue_time
FROM broker_internal.queues q,
     broker_internal.job_list(q.id, NULL) j,
     LATERAL (SELECT run_at, expires_at, enqueued_at, lane, place, priority, message_type_id, key, tenant,
                     unique_key, headers, body, progress, result
              FROM broker_internal.message WHERE ctid = j.row_id OFFSET 0) m,
     LATERAL (SELECT timestamptz '2000-01-01 00:00 UTC' + m.place::float8 * interval '1 microsecond') t (time)
WHERE q.may_read;
COMMENT ON VIEW broker.jobs IS 'Jobs, with their states; finished ones too if their queue keeps them';

CREATE VIEW broker_internal.topics AS
SELECT q.id, q.schema_name, q.name, f.*
FROM broker_internal.queue q, broker_internal.queue_facts(q.id) f
WHERE q.is_topic;

CREATE VIEW broker.topics WITH (security_barrier) AS
SELECT relation::text::broker.relation_name AS topic, schema_name, name, owner AS principal_id
FROM broker_internal.topics WHERE may_list;
COMMENT ON VIEW broker.topics IS 'Topics';

CREATE VIEW broker.subscriptions WITH (security_barrier) AS
SELECT t.relation::text::broker.relation_name AS topic, q.relation::text::broker.relation_name AS queue,
       left(s.path, -1) AS pattern, s.filter, s.subscriber::text AS subscriber,
       broker_internal.subscription_is_active(t.id, q.id, s.subscriber::text) AS is_active
FROM broker_internal.subscription s
JOIN broker_internal.topics t ON t.id = s.topic_id
JOIN broker_internal.queues q ON q.id = s.queue_id
WHERE q.may_watch OR pg_has_role(t.owner, 'USAGE')
   OR pg_has_role(to_regrole(quote_ident(s.subscriber::text)), 'USAGE');
COMMENT ON VIEW broker.subscriptions IS 'The subscriptions of queues to topics';

CREATE VIEW broker.schedules WITH (security_barrier) AS
SELECT s.name, s.cron, q.relation::text::broker.relation_name AS queue, s.time_zone,
       CASE s.missed WHEN 'o' THEN 'once' WHEN 's' THEN 'skip' ELSE 'all' END AS missed,
       CASE WHEN s.may_overlap THEN 'allow' ELSE 'skip' END AS overlap,
       s.owner::text AS owner, s.next_time, s.last_time, s.last_job AS last_queuing_order,
       CASE WHEN is_own OR s.last_error IS NULL THEN s.last_error
            ELSE broker_internal.visible_error(q.id, s.last_error) END AS last_error,
       s.message_type AS message_type_name, s.priority,
       CASE WHEN is_own OR q.may_read THEN s.key END AS message_key,
       CASE WHEN is_own OR q.may_read THEN s.headers END AS headers,
       CASE WHEN is_own OR q.may_read THEN broker_internal.body_text(s.body) END AS message_text,
       CASE WHEN is_own OR q.may_read THEN s.body END AS message_body,
       CASE WHEN is_own OR q.may_read THEN s.body_is_text END AS is_text
FROM broker_internal.schedule s
JOIN broker_internal.queues q ON q.id = s.queue_id,
     pg_has_role(to_regrole(quote_ident(s.owner::text)), 'USAGE') is_own
WHERE is_own OR q.may_watch;
COMMENT ON VIEW broker.schedules IS 'Schedules, with their next and last times';

GRANT SELECT ON broker.jobs, broker.topics, broker.subscriptions, broker.schedules TO PUBLIC;

-- Queues over several servers

CREATE FUNCTION broker.enqueue_row() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_enqueue_row';
COMMENT ON FUNCTION broker.enqueue_row IS 'Enqueues a row that is inserted into a queue''s view';

CREATE FUNCTION broker.check_insert() RETURNS smallint
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_check_insert';
COMMENT ON FUNCTION broker.check_insert IS 'Refuses an INSERT into a queue''s view that would fire no trigger';

CREATE FUNCTION broker.inbox_row() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_inbox_row';
COMMENT ON FUNCTION broker.inbox_row IS 'Enqueues a row that reaches a shard of a distributed queue''s inbox';

CREATE FUNCTION broker.open_shard(message broker.message) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_open_shard';
COMMENT ON FUNCTION broker.open_shard IS
    'Lets a new shard of an inbox enqueue, once other nodes have finished the older jobs of its keys';

CREATE FUNCTION @extschema@.broker_distribute_queue(queue regclass, colocate_with regclass)
RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_distribute_queue IS
    'Spreads a queue''s jobs over a Citus cluster by their keys';

-- Its columns have only built-in types whose text means the same on every server.
CREATE VIEW broker.queue_health AS
SELECT s.name AS queue, s.depth, s.oldest_age, s.leased, s.delayed, s.blocked, s.dead_letters, s.readers,
       s.is_enabled, s.is_paused, h.problems
FROM broker.queue_stats s
FULL JOIN (SELECT coalesce(q.name, '') AS name,
                  string_agg(format('%s %s: %s', f.severity, f.code, f.problem), chr(10) ORDER BY f.ordinality)
           FROM @extschema@.broker_health() WITH ORDINALITY f
           LEFT JOIN broker.queue_stats q ON q.name = f.object
           WHERE f.severity <> 'info' GROUP BY 1) h (name, problems) USING (name);
COMMENT ON VIEW broker.queue_health IS 'The depth and the problems of each queue, for another server to read';
GRANT SELECT ON broker.queue_health TO PUBLIC;

CREATE FUNCTION @extschema@.broker_cluster_health()
RETURNS TABLE (node text, queue text, depth bigint, oldest_age interval, leased bigint, delayed bigint,
               blocked bigint, dead_letters bigint, readers integer, is_enabled boolean, is_paused boolean,
               problems text)
LANGUAGE plpgsql ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF to_regclass('pg_catalog.pg_dist_node') IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'extension "citus" is not installed in this database',
            HINT = 'The view broker.queue_health describes one server, and postgres_fdw can read it.';
    END IF;
    RETURN QUERY
    SELECT format('%s:%s', r.node_name, r.node_port), h.*
    FROM (SELECT array_agg(nodename ORDER BY groupid), array_agg(nodeport ORDER BY groupid),
                 array_agg('SELECT json_agg(h) FROM broker.queue_health h'::text)
          FROM pg_dist_node WHERE noderole = 'primary' HAVING count(*) > 0) n (names, ports, queries),
    master_run_on_worker(n.names, n.ports, n.queries, true) WITH ORDINALITY r,
    json_populate_recordset(NULL::broker.queue_health,
        CASE WHEN r.success THEN nullif(r.result, '')::json
             ELSE json_build_array(json_build_object('problems', 'error node_unreachable: ' || r.result)) END) h
    ORDER BY r.ordinality, h.queue;
END
$$;
COMMENT ON FUNCTION @extschema@.broker_cluster_health IS
    'Shows the depth and the problems of each queue on each node of a Citus cluster';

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
    'Runs a T-SQL script that sets up Service Broker, and optionally converts its tables and routines';

CREATE FUNCTION @extschema@.broker_translate(
    script text[], database text DEFAULT NULL, variables jsonb DEFAULT NULL,
    convert boolean DEFAULT false, file_names text[] DEFAULT NULL)
RETURNS text
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'broker_translate_texts';
COMMENT ON FUNCTION @extschema@.broker_translate(text[], text, jsonb, boolean, text[]) IS
    'Returns the SQL that broker_exec would run for a T-SQL script';

CREATE FUNCTION @extschema@.broker_assess(
    script text, database text DEFAULT NULL, variables jsonb DEFAULT NULL)
RETURNS TABLE (line integer, object text, outcome text, note text)
LANGUAGE c STABLE ROWS 20 AS 'MODULE_PATHNAME', 'broker_assess_text';
COMMENT ON FUNCTION @extschema@.broker_assess(text, text, jsonb) IS
    'Lists which parts of a T-SQL script can be converted, and which must be ported by hand';

CREATE FUNCTION @extschema@.broker_assess(
    script text[], database text DEFAULT NULL, variables jsonb DEFAULT NULL,
    file_names text[] DEFAULT NULL)
RETURNS TABLE (line integer, object text, outcome text, note text)
LANGUAGE c STABLE ROWS 20 AS 'MODULE_PATHNAME', 'broker_assess_texts';
COMMENT ON FUNCTION @extschema@.broker_assess(text[], text, jsonb, text[]) IS
    'Lists which parts of a T-SQL script can be converted, and which must be ported by hand';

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
    'Runs a T-SQL script that sets up Service Broker, and optionally converts its tables and routines';

CREATE FUNCTION @extschema@.broker_translate(
    script bytea[], database text DEFAULT NULL, variables jsonb DEFAULT NULL,
    convert boolean DEFAULT false, file_names text[] DEFAULT NULL)
RETURNS text
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'broker_translate_byteas';
COMMENT ON FUNCTION @extschema@.broker_translate(bytea[], text, jsonb, boolean, text[]) IS
    'Returns the SQL that broker_exec would run for a T-SQL script';

CREATE FUNCTION @extschema@.broker_assess(
    script bytea, database text DEFAULT NULL, variables jsonb DEFAULT NULL)
RETURNS TABLE (line integer, object text, outcome text, note text)
LANGUAGE c STABLE ROWS 20 AS 'MODULE_PATHNAME', 'broker_assess_bytea';
COMMENT ON FUNCTION @extschema@.broker_assess(bytea, text, jsonb) IS
    'Lists which parts of a T-SQL script can be converted, and which must be ported by hand';

CREATE FUNCTION @extschema@.broker_assess(
    script bytea[], database text DEFAULT NULL, variables jsonb DEFAULT NULL,
    file_names text[] DEFAULT NULL)
RETURNS TABLE (line integer, object text, outcome text, note text)
LANGUAGE c STABLE ROWS 20 AS 'MODULE_PATHNAME', 'broker_assess_byteas';
COMMENT ON FUNCTION @extschema@.broker_assess(bytea[], text, jsonb, text[]) IS
    'Lists which parts of a T-SQL script can be converted, and which must be ported by hand';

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

CREATE FUNCTION broker.check_write() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_check_write';
COMMENT ON FUNCTION broker.check_write IS
    'Raises error 3930 in a transaction that an error has doomed';

CREATE FUNCTION broker.begin_tran(isolation text DEFAULT NULL) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_begin_tran';
COMMENT ON FUNCTION broker.begin_tran IS
    'BEGIN TRANSACTION';

CREATE FUNCTION broker.commit_tran() RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_commit_tran';
COMMENT ON FUNCTION broker.commit_tran IS
    'T-SQL''s COMMIT; returns true if the caller is to commit the real transaction';

CREATE FUNCTION broker.rollback_tran(cause broker.tsql_error DEFAULT NULL) RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_rollback_tran';
COMMENT ON FUNCTION broker.rollback_tran IS
    'T-SQL''s ROLLBACK; returns true if the caller is to roll the real transaction back';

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
    sqlstate text, message text, detail text, context text, line integer, procedure text,
    xact_abort boolean DEFAULT NULL, undoes boolean DEFAULT false)
RETURNS broker.tsql_error
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_caught';
COMMENT ON FUNCTION broker.caught IS
    'Records an error that an EXCEPTION clause has caught';

CREATE FUNCTION broker.new_error(
    number integer, message text, severity integer, state integer, line integer, procedure text,
    xact_abort boolean DEFAULT NULL)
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

CREATE FUNCTION broker.expect_error(in_try boolean DEFAULT true) RETURNS integer
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_expect_error';
COMMENT ON FUNCTION broker.expect_error IS
    'Asks the next routine to hand its error over instead of raising it, and returns @@TRANCOUNT';

CREATE FUNCTION broker.caller_catches() RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_caller_catches';
COMMENT ON FUNCTION broker.caller_catches IS
    'True if the caller has just called broker.expect_error';

CREATE FUNCTION broker.caller_tries() RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_caller_tries';
COMMENT ON FUNCTION broker.caller_tries IS
    'True if that call of broker.expect_error was made inside a TRY block';

CREATE FUNCTION broker.pass_xact_abort(setting boolean) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_pass_xact_abort';
COMMENT ON FUNCTION broker.pass_xact_abort IS
    'Gives a setting of XACT_ABORT to the routines that are called next; NULL takes it back';

CREATE FUNCTION broker.xact_abort() RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_xact_abort';
COMMENT ON FUNCTION broker.xact_abort IS
    'The setting of XACT_ABORT that a caller has passed on';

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

CREATE FUNCTION broker.call_error(trancount integer DEFAULT NULL) RETURNS broker.tsql_error
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_call_error';
COMMENT ON FUNCTION broker.call_error IS
    'The error that the last routine has handed over, or error 266 if @@TRANCOUNT is not the one given';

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
    'The error that a CATCH block of a caller is handling';

CREATE PROCEDURE broker.execute_sql(
    statement text, parameters text, names text[], arguments text[])
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_execute_sql';
COMMENT ON PROCEDURE broker.execute_sql IS
    'sp_executesql with parameters';

-- The definition is run with the given search_path.
CREATE PROCEDURE broker.alter_procedure(name text, definition text, path text DEFAULT current_setting('search_path'))
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    old pg_proc;
    new regprocedure;
    command text;
BEGIN
    SELECT * INTO old FROM pg_proc
    WHERE prokind = 'p' AND ARRAY[(SELECT nspname FROM pg_namespace WHERE oid = pronamespace), proname]::text[]
                            = parse_ident(name)
    ORDER BY oid LIMIT 1;
    command := format('DROP PROCEDURE %s', old.oid::regprocedure);

    PERFORM set_config('search_path', path, true);
    BEGIN
        EXECUTE definition;
    EXCEPTION WHEN invalid_function_definition THEN
        IF old.oid IS NULL THEN RAISE; END IF;
        EXECUTE command;
        EXECUTE definition;
    END;
    PERFORM pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);

    -- Of the procedures of that name, the definition has written the one with the newest row.
    SELECT oid INTO new FROM pg_proc WHERE (proname, pronamespace) = (old.proname, old.pronamespace)
    ORDER BY age(xmin) LIMIT 1;
    IF new <> old.oid THEN
        IF EXISTS (SELECT FROM pg_proc WHERE oid = old.oid) THEN EXECUTE command; END IF;
        EXECUTE format('ALTER PROCEDURE %s OWNER TO %s', new, old.proowner::regrole);
        FOR command IN
            SELECT format(CASE WHEN is_old THEN 'GRANT EXECUTE ON PROCEDURE %s TO %s %s'
                               ELSE 'REVOKE ALL ON PROCEDURE %s FROM %s' END,
                          new, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
                          CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
            FROM (SELECT false, proacl FROM pg_proc WHERE oid = new UNION ALL SELECT true, old.proacl) p (is_old, acl),
                 aclexplode(coalesce(acl, acldefault('f', old.proowner)))
            ORDER BY is_old
        LOOP
            EXECUTE command;
        END LOOP;
    END IF;
END
$$;
COMMENT ON PROCEDURE broker.alter_procedure IS
    'ALTER PROCEDURE: replaces a procedure, and keeps its owner and grants even if its parameters change';

CREATE PROCEDURE broker.drop_triggers(function text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    called oid := to_regprocedure(function || '()');
    command text;
BEGIN
    FOR command IN
        SELECT format('DROP TRIGGER %I ON %s', tgname, tgrelid::regclass) FROM pg_trigger
        WHERE tgfoid = called AND tgparentid = 0
        UNION ALL
        SELECT format('DROP EVENT TRIGGER %I', evtname) FROM pg_event_trigger WHERE evtfoid = called
    LOOP
        EXECUTE command;
    END LOOP;
END
$$;
COMMENT ON PROCEDURE broker.drop_triggers IS
    'ALTER TRIGGER: drops the triggers that call a function, and keeps the function';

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

CREATE FUNCTION broker.to_tinyint(value bigint) RETURNS smallint
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'broker_to_tinyint';
COMMENT ON FUNCTION broker.to_tinyint IS
    'Refuses an integer that is not from 0 to 255';

CREATE FUNCTION broker.to_number(value text, type text DEFAULT 'decimal') RETURNS numeric
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'broker_string_to_number';
COMMENT ON FUNCTION broker.to_number(text, text) IS
    'Reads a string as T-SQL reads a decimal, money or a float';

CREATE FUNCTION broker.to_number(value float8) RETURNS numeric
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'broker_float_to_number';
COMMENT ON FUNCTION broker.to_number(float8) IS
    'A float with all the digits that a decimal can hold';

CREATE FUNCTION broker.to_money(value numeric, type text DEFAULT 'money') RETURNS numeric
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'broker_to_money';
COMMENT ON FUNCTION broker.to_money IS
    'Rounds a number to money or smallmoney, and refuses one that is out of range';

CREATE FUNCTION broker.to_timestamp(value text, type text, style integer DEFAULT 0) RETURNS timestamp
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'broker_to_timestamp';
COMMENT ON FUNCTION broker.to_timestamp IS
    'Reads a string as T-SQL reads a date or a time of that type';

CREATE FUNCTION broker.to_datetime(value timestamp, type text DEFAULT 'datetime', scale integer DEFAULT 7)
RETURNS timestamp
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'broker_to_datetime';
COMMENT ON FUNCTION broker.to_datetime IS
    'Rounds a time as T-SQL''s datetime, smalldatetime or datetime2 does';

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

CREATE FUNCTION broker.fit(value bytea, size integer) RETURNS bytea
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'broker_fit_bytes';
COMMENT ON FUNCTION broker.fit(bytea, integer) IS
    'Refuses bytes that are too long for a column';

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

CREATE FUNCTION broker.try_cast(value text, type text, style integer DEFAULT 0) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    CASE
    WHEN type = 'tinyint' THEN PERFORM broker.to_tinyint(broker.to_integer(value));
    WHEN type = 'smallint' THEN PERFORM broker.to_integer(value)::smallint;
    WHEN type = 'int' THEN PERFORM broker.to_integer(value)::integer;
    WHEN type = 'bigint' THEN PERFORM broker.to_integer(value);
    WHEN type = 'bit' AND lower(btrim(value)) IN ('true', 'false') THEN NULL;
    WHEN type = 'bit' THEN PERFORM broker.to_integer(value);
    WHEN type = 'decimal' THEN PERFORM broker.to_number(value);
    WHEN type = 'money' THEN PERFORM broker.to_number(value, 'money')::numeric(19,4);
    WHEN type = 'real' THEN PERFORM broker.to_number(value, 'float')::real;
    WHEN type = 'float' THEN PERFORM broker.to_number(value, 'float')::float8;
    WHEN type = 'xml' THEN PERFORM broker.to_xml(value);
    WHEN type = 'uniqueidentifier' THEN
        RETURN substring(value FROM '^[{]?([[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12})');
    ELSE PERFORM broker.to_timestamp(value, type, style);
    END CASE;
    RETURN value;
EXCEPTION WHEN data_exception THEN
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION broker.try_cast IS
    'The string if it can be cast to that type of T-SQL, and otherwise NULL';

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


-- Comments on released routines.  One that a user has replaced is left as it is.

DO $$
DECLARE
    r record;
BEGIN
    FOR r IN
        SELECT objid::regprocedure AS routine, new
        FROM (VALUES
            ('Lists damage to the broker''s private tables, and rows that its hints would hide.',
             'Lists damage to the tables and shared memory in which the broker keeps its state'),
            ('Removes leaked endpoints without telling their far sides, and returns how many',
             'Removes the sides of dialogs that were never ended, without telling their far sides, and returns how many'),
            ('A handler for a queue that expects no replies: ends each dialog when the far side has',
             'Ends each dialog when its far side has ended, as the handler of a queue that expects no replies'),
            ('In an event trigger, an EVENT_INSTANCE document for each object of the command',
             'Returns an EVENT_INSTANCE document for each object of the command that fired an event trigger'),
            ('Runs Service Broker DDL from a T-SQL file, as it was saved',
             'Runs a T-SQL script that sets up Service Broker, and optionally converts its tables and routines'),
            ('Runs Service Broker DDL written in T-SQL',
             'Runs a T-SQL script that sets up Service Broker, and optionally converts its tables and routines'),
            ('A row trigger that enqueues each change as JSON; its arguments are a queue and optionally a key column',
             'Enqueues each changed row of a table as JSON, when used as a row trigger'),
            ('Returns Service Broker DDL from a T-SQL file as PostgreSQL''s SQL',
             'Returns the SQL that broker_exec would run for a T-SQL script'),
            ('Returns Service Broker DDL written in T-SQL as PostgreSQL''s SQL',
             'Returns the SQL that broker_exec would run for a T-SQL script')
        ) comments (old, new)
        JOIN pg_description ON description = old
        JOIN pg_depend ON (classid, objid) = (classoid, objoid)
        WHERE classid = 'pg_proc'::regclass AND deptype = 'e'
          AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'broker')
    LOOP
        EXECUTE format('COMMENT ON ROUTINE %s IS %L', r.routine, r.new);
    END LOOP;
END
$$;


-- Stored data

-- Change triggers get the schema of the queue that they have been reaching.
CREATE FUNCTION broker_internal.qualify_change_triggers() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_qualify_change_triggers';
SELECT broker_internal.qualify_change_triggers();
DROP FUNCTION broker_internal.qualify_change_triggers;

-- Each queue's view gets the trigger that makes INSERT enqueue.
CREATE FUNCTION broker_internal.add_view_triggers() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_add_view_triggers';
SELECT broker_internal.add_view_triggers();
DROP FUNCTION broker_internal.add_view_triggers;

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

GRANT EXECUTE ON FUNCTION
    broker_internal.visible_error, broker_internal.load_library, broker_internal.queue_stats,
    broker_internal.job_list, broker_internal.body_text, broker_internal.subscription_is_active,
    broker.enqueue_row, broker.check_insert, broker.inbox_row, broker.open_shard,
    broker.relation_name_eq, broker.relation_name_is, broker.relation_name_is_not
TO PUBLIC;


-- The end

DROP FUNCTION broker_internal.begin_update;
DROP PROCEDURE broker_internal.add_arguments;
DROP TABLE broker_internal.old_object;
