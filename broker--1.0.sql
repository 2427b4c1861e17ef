/* broker--1.0.sql */

\echo Use "CREATE EXTENSION broker" to load this file. \quit

-- Nothing that a user has put in the target schema may be run by this script.
SET LOCAL search_path = pg_catalog, pg_temp;

-- The functions may themselves be installed in a schema named broker.
DO $$
BEGIN
    IF '@extschema@' <> 'broker' THEN
        CREATE SCHEMA broker;
    END IF;
END
$$;
GRANT USAGE ON SCHEMA broker TO PUBLIC;
CREATE SCHEMA broker_internal;


-- Private tables.  src/store/tables.c repeats their shapes.  They hold no OID
-- of another object, no transaction id and no foreign key, so that they can be
-- restored anywhere and in any order.

CREATE SEQUENCE broker_internal.definition_id AS integer START 65536;
CREATE SEQUENCE broker_internal.dialog_id MAXVALUE 140737488355327;
CREATE SEQUENCE broker_internal.arrival;
CREATE SEQUENCE broker_internal.error_id;

CREATE TABLE broker_internal.installation (
    token uuid PRIMARY KEY
) USING heap;

CREATE TABLE broker_internal.identity (
    token uuid PRIMARY KEY,
    guid uuid NOT NULL,
    database_oid bigint NOT NULL,       -- only ever compared, to notice a copy
    enabled boolean NOT NULL,
    honor_priority boolean NOT NULL,
    default_route boolean NOT NULL      -- AutoCreatedLocal has been neither altered nor dropped
) USING heap;

CREATE TABLE broker_internal.schema_collection (
    id integer PRIMARY KEY,
    name text COLLATE "C" NOT NULL UNIQUE,
    sources text[] NOT NULL
) USING heap;

CREATE TABLE broker_internal.message_type (
    id integer PRIMARY KEY,
    name text COLLATE "C" NOT NULL UNIQUE,
    validation "char" NOT NULL,
    collection_id integer
) USING heap;

CREATE TABLE broker_internal.contract (
    id integer PRIMARY KEY,
    name text COLLATE "C" NOT NULL UNIQUE,
    sent_by_initiator integer[] NOT NULL,
    sent_by_target integer[] NOT NULL
) USING heap;

CREATE TABLE broker_internal.queue (
    id integer PRIMARY KEY,
    uuid uuid NOT NULL UNIQUE,
    schema_name text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    enabled boolean NOT NULL,
    generation integer NOT NULL,
    disabled_reason text,
    poison_message bigint,
    retention boolean NOT NULL,
    routine_schema text,
    routine_name text,
    routine_kind "char" NOT NULL,
    activation boolean NOT NULL,
    max_readers integer NOT NULL,
    execute_as text,
    on_poison "char" NOT NULL,
    max_attempts integer NOT NULL,
    retry_delay bigint NOT NULL,        -- microseconds
    handle_system_messages boolean NOT NULL,
    created timestamptz NOT NULL,
    modified timestamptz NOT NULL,
    UNIQUE (schema_name, name)
) USING heap;

CREATE TABLE broker_internal.service (
    id integer PRIMARY KEY,
    name text COLLATE "C" NOT NULL UNIQUE,
    queue_id integer NOT NULL,
    contracts integer[] NOT NULL
) USING heap;
CREATE INDEX service_queue ON broker_internal.service (queue_id);

CREATE TABLE broker_internal.priority (
    id integer PRIMARY KEY,
    name text COLLATE "C" NOT NULL UNIQUE,
    level smallint NOT NULL,
    contract_id integer,
    local_service_id integer,
    remote_service text COLLATE "C"
) USING heap;

CREATE TABLE broker_internal.notification (
    id integer PRIMARY KEY,
    scope "char" NOT NULL,
    queue_id integer NOT NULL,          -- 0 unless the scope is a queue
    name text COLLATE "C" NOT NULL,
    events integer[] NOT NULL,
    groups integer[] NOT NULL,          -- the group that each event was named by, or 0
    service text COLLATE "C" NOT NULL,
    broker uuid,                        -- NULL for this database
    min_severity integer,
    creator text COLLATE "C" NOT NULL,
    created timestamptz NOT NULL,
    UNIQUE (scope, queue_id, name)
) USING heap;

CREATE TABLE broker_internal.event_dialog (
    endpoint_id bigint PRIMARY KEY,
    notification_id integer NOT NULL,
    principal text NOT NULL
) USING heap;
CREATE INDEX event_dialog_notification ON broker_internal.event_dialog (notification_id, endpoint_id);

CREATE TABLE broker_internal.event_backlog (
    notification_id integer,
    number bigint,
    body bytea NOT NULL,
    PRIMARY KEY (notification_id, number)
) USING heap;

CREATE TABLE broker_internal.route (
    id integer PRIMARY KEY,
    name text COLLATE "C" NOT NULL UNIQUE,
    service text COLLATE "C",
    broker uuid,
    expires timestamptz,
    address text NOT NULL,
    mirror text
) USING heap;

CREATE TABLE broker_internal.listener (
    id integer PRIMARY KEY,
    name text COLLATE "C" NOT NULL UNIQUE,
    state "char" NOT NULL,
    forwarding boolean NOT NULL
) USING heap;

CREATE TABLE broker_internal.certificate (
    id integer PRIMARY KEY,
    name text COLLATE "C" NOT NULL UNIQUE,
    pem text NOT NULL,
    private_key text,
    private_key_file text,
    role text COLLATE "C" NOT NULL,
    active boolean NOT NULL,
    fingerprint bytea NOT NULL,
    subject text NOT NULL,
    issuer text NOT NULL,
    valid_from timestamptz NOT NULL,
    valid_until timestamptz NOT NULL
) USING heap;
ALTER TABLE broker_internal.certificate ALTER private_key SET STATISTICS 0;

CREATE TABLE broker_internal.binding (
    id integer PRIMARY KEY,
    name text COLLATE "C" NOT NULL UNIQUE,
    service text COLLATE "C" NOT NULL,
    role text COLLATE "C" NOT NULL,
    anonymous boolean NOT NULL
) USING heap;

CREATE TABLE broker_internal.conversation_group (
    id uuid PRIMARY KEY,
    service_id integer NOT NULL,
    members integer NOT NULL
) USING heap;

-- The lock on a key.  No row outlives the statement that inserts it.
CREATE TABLE broker_internal.claim (
    line bigint,
    number bigint,
    PRIMARY KEY (line, number)
) USING heap;

CREATE TABLE broker_internal.endpoint (
    handle uuid PRIMARY KEY,
    conversation_id uuid NOT NULL,
    group_id uuid NOT NULL,
    send_sequence bigint NOT NULL,
    start_time timestamptz NOT NULL,
    service_id integer NOT NULL,
    contract_id integer NOT NULL,
    priority smallint NOT NULL,
    phase "char" NOT NULL,
    failed boolean NOT NULL,
    encryption boolean NOT NULL,
    far_service text COLLATE "C" NOT NULL,
    far_broker uuid,
    lifetime timestamptz,
    first_held bigint
) USING heap WITH (fillfactor = 85);
CREATE INDEX endpoint_group ON broker_internal.endpoint (group_id, handle);

-- src/store/messages.h explains lanes, places, lines and positions.
CREATE TABLE broker_internal.message (
    place bigint NOT NULL,
    queuing_order bigint NOT NULL,
    enqueued_at timestamptz NOT NULL,
    queue_id integer NOT NULL,
    message_type_id integer NOT NULL,
    lane smallint NOT NULL,
    priority smallint NOT NULL,
    attempts integer NOT NULL,
    line bigint,
    "position" bigint,
    body bytea,
    key text,
    last_error text,
    -- Set only for a dead letter whose dialog has been ended.
    handle uuid,
    conversation_id uuid,
    group_id uuid,
    service_id integer,
    contract_id integer,
    far_service text,
    PRIMARY KEY (queue_id, lane, place, queuing_order) WITH (deduplicate_items = off)
) USING heap WITH (toast_tuple_target = 8160);
CREATE INDEX message_line ON broker_internal.message (line, "position")
WITH (deduplicate_items = off) WHERE line IS NOT NULL;

CREATE TABLE broker_internal.transmission (
    handle uuid,
    sequence bigint,
    enqueued_at timestamptz NOT NULL,
    message_type_id integer NOT NULL,
    body bytea,
    PRIMARY KEY (handle, sequence)
) USING heap WITH (toast_tuple_target = 8160);

-- A body is written once and read once, so compressing it would not pay.
ALTER TABLE broker_internal.message ALTER body SET STORAGE EXTERNAL;
ALTER TABLE broker_internal.transmission ALTER body SET STORAGE EXTERNAL;

-- What an endpoint knows of a peer in another database; see src/store/remotes.h.
CREATE TABLE broker_internal.remote (
    endpoint_id bigint PRIMARY KEY,
    acknowledged bigint NOT NULL,
    acknowledged_stamp timestamptz NOT NULL,
    received bigint NOT NULL,
    received_stamp timestamptz NOT NULL,
    conversation_id uuid NOT NULL,
    token uuid NOT NULL,
    is_initiator boolean NOT NULL,
    far_phase "char" NOT NULL,
    failed boolean NOT NULL,
    farewell boolean NOT NULL,
    settled boolean NOT NULL,
    security "char" NOT NULL,
    far_broker uuid,
    last_principal text,
    own_role text,
    far_role text,
    secret bytea,
    status text,
    CONSTRAINT remote_conversation UNIQUE (conversation_id, is_initiator)
) USING heap WITH (fillfactor = 85);
ALTER TABLE broker_internal.remote ALTER token SET STATISTICS 0, ALTER secret SET STATISTICS 0;

CREATE TABLE broker_internal.task (
    endpoint_id bigint,
    due timestamptz NOT NULL,
    kind "char",
    PRIMARY KEY (endpoint_id, kind)
) USING heap;
CREATE INDEX task_due ON broker_internal.task (due, endpoint_id);

CREATE TABLE broker_internal.error_log (
    id bigint PRIMARY KEY,
    logged_at timestamptz NOT NULL,
    queue_id integer NOT NULL,
    handle uuid,
    code integer,
    description text NOT NULL
) USING heap;

INSERT INTO broker_internal.installation VALUES (gen_random_uuid());
INSERT INTO broker_internal.identity
SELECT token, gen_random_uuid(), d.oid::bigint, true, false, true
FROM broker_internal.installation, pg_database d
WHERE d.datname = current_database();

INSERT INTO broker_internal.message_type VALUES
    (1, 'http://schemas.microsoft.com/SQL/ServiceBroker/Error', 'X'),
    (2, 'http://schemas.microsoft.com/SQL/ServiceBroker/EndDialog', 'E'),
    (4, 'http://schemas.microsoft.com/SQL/Notifications/EventNotification', 'X'),
    (5, 'http://schemas.microsoft.com/SQL/ServiceBroker/DialogTimer', 'E'),
    (7, 'http://schemas.microsoft.com/SQL/ServiceBroker/BrokerConfigurationNotice/MissingRoute', 'X'),
    (8, 'http://schemas.microsoft.com/SQL/ServiceBroker/BrokerConfigurationNotice/MissingRemoteServiceBinding', 'X'),
    (14, 'DEFAULT', 'N');
INSERT INTO broker_internal.contract VALUES
    (2, 'http://schemas.microsoft.com/SQL/Notifications/PostEventNotification', '{4}', '{}'),
    (3, 'http://schemas.microsoft.com/SQL/ServiceBroker/BrokerConfigurationNotice', '{7, 8}', '{}'),
    (6, 'DEFAULT', '{14}', '{14}');

CREATE FUNCTION broker_internal.guard_table() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_guard_table';

DO $$
DECLARE
    r record;
BEGIN
    FOR r IN
        SELECT oid::regclass AS relation, relname, relkind FROM pg_class
        WHERE relnamespace = 'broker_internal'::regnamespace AND relkind IN ('r', 'S')
    LOOP
        IF r.relkind = 'r' THEN
            EXECUTE format(
                'CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %1$s '
                'EXECUTE FUNCTION broker_internal.guard_table(); '
                'ALTER TABLE %1$s ENABLE ALWAYS TRIGGER guard', r.relation);
        END IF;

        IF r.relname IN ('conversation_group', 'claim', 'endpoint', 'message', 'transmission',
                         'remote', 'task') THEN
            EXECUTE format(
                'ALTER TABLE %s SET (autovacuum_vacuum_scale_factor = 0.02, '
                'autovacuum_vacuum_threshold = 1000, autovacuum_vacuum_cost_limit = 2000, '
                'vacuum_index_cleanup = on)', r.relation);
        ELSIF r.relkind = 'r' THEN
            -- Autovacuum may never come to a table of few rows, and until then the planner
            -- takes it for ten pages.  Joins of such estimates would start the JIT.
            EXECUTE format('ANALYZE %s', r.relation);
        END IF;

        IF r.relname NOT IN ('installation', 'claim') THEN
            PERFORM pg_extension_config_dump(r.relation, CASE
                WHEN r.relname IN ('message_type', 'contract') THEN 'WHERE id >= 65536'
                WHEN r.relname = 'identity' THEN
                    'WHERE token NOT IN (SELECT token FROM broker_internal.installation) '
                    'OR (SELECT pg_catalog.count(*) FROM broker_internal.identity) = 1'
                ELSE '' END);
        END IF;
    END LOOP;
END
$$;

CREATE FUNCTION broker_internal.forget_hints() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_forget_hints';


-- Messages

CREATE TYPE broker.message AS (
    status smallint,
    priority smallint,
    queuing_order bigint,
    conversation_group_id uuid,
    conversation_handle uuid,
    message_sequence_number bigint,
    service_name text,
    service_id integer,
    service_contract_name text,
    service_contract_id integer,
    message_type_name text,
    message_type_id integer,
    validation text,
    message_body bytea,
    message_enqueue_time timestamptz,
    message_text text,
    conversation_id uuid,
    far_service text,
    message_key text,
    attempt integer
);

CREATE FUNCTION broker.queue_messages(queue uuid) RETURNS SETOF broker.message
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'broker_queue_messages';
COMMENT ON FUNCTION broker.queue_messages IS 'Lists a queue''s messages, for its view';


-- Definitions

CREATE FUNCTION @extschema@.broker_create_xml_schema_collection(name text, xsd text, if_not_exists boolean DEFAULT false)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_create_xml_schema_collection IS
    'Creates a set of XML schemas for valid_xml message types';

CREATE FUNCTION @extschema@.broker_alter_xml_schema_collection(name text, add_xsd text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_alter_xml_schema_collection IS
    'Adds schemas to an XML schema collection';

CREATE FUNCTION @extschema@.broker_drop_xml_schema_collection(name text, if_exists boolean DEFAULT false)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_drop_xml_schema_collection IS
    'Drops an XML schema collection';

CREATE FUNCTION @extschema@.broker_create_message_type(
    name text, validation text DEFAULT 'none', schema_collection text DEFAULT NULL,
    if_not_exists boolean DEFAULT false)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_create_message_type IS
    'Creates a message type, validated as none, empty, well_formed_xml or valid_xml';

CREATE FUNCTION @extschema@.broker_alter_message_type(
    name text, validation text DEFAULT NULL, schema_collection text DEFAULT NULL,
    reset text[] DEFAULT NULL)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_alter_message_type IS
    'Changes a message type; an argument left out keeps its value';

CREATE FUNCTION @extschema@.broker_drop_message_type(name text, if_exists boolean DEFAULT false)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_drop_message_type IS 'Drops a message type';

CREATE FUNCTION @extschema@.broker_create_contract(
    name text, sent_by_initiator text[] DEFAULT '{}', sent_by_target text[] DEFAULT '{}',
    sent_by_any text[] DEFAULT '{}', if_not_exists boolean DEFAULT false)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_create_contract IS
    'Creates a contract, which says which side of a dialog may send which types';

CREATE FUNCTION @extschema@.broker_drop_contract(name text, if_exists boolean DEFAULT false)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_drop_contract IS 'Drops a contract';

CREATE FUNCTION @extschema@.broker_create_queue(
    name text,
    status boolean DEFAULT true,
    retention boolean DEFAULT false,
    activation_procedure text DEFAULT NULL,
    activation_status boolean DEFAULT true,
    max_readers integer DEFAULT 1,
    execute_as text DEFAULT NULL,
    on_poison text DEFAULT 'disable',
    max_attempts integer DEFAULT 5,
    retry_delay interval DEFAULT '0',
    handle_system_messages boolean DEFAULT false,
    if_not_exists boolean DEFAULT false)
RETURNS regclass
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_create_queue IS
    'Creates a queue, and optionally names the routine that workers run for it';

CREATE FUNCTION @extschema@.broker_alter_queue(
    queue regclass,
    status boolean DEFAULT NULL,
    retention boolean DEFAULT NULL,
    activation_procedure text DEFAULT NULL,
    activation_status boolean DEFAULT NULL,
    max_readers integer DEFAULT NULL,
    execute_as text DEFAULT NULL,
    on_poison text DEFAULT NULL,
    max_attempts integer DEFAULT NULL,
    retry_delay interval DEFAULT NULL,
    handle_system_messages boolean DEFAULT NULL,
    reset text[] DEFAULT NULL)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_alter_queue IS
    'Changes a queue; an argument left out keeps its value';

CREATE FUNCTION @extschema@.broker_drop_queue(name text, if_exists boolean DEFAULT false)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_drop_queue IS 'Drops a queue';

CREATE FUNCTION @extschema@.broker_create_service(
    name text, queue regclass, contracts text[] DEFAULT '{}', if_not_exists boolean DEFAULT false)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_create_service IS
    'Creates a named party to dialogs, with its queue and the contracts that it accepts';

CREATE FUNCTION @extschema@.broker_alter_service(
    name text, queue regclass DEFAULT NULL,
    add_contracts text[] DEFAULT NULL, drop_contracts text[] DEFAULT NULL)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_alter_service IS
    'Moves a service to another queue, or changes the contracts that it accepts';

CREATE FUNCTION @extschema@.broker_drop_service(name text, if_exists boolean DEFAULT false)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_drop_service IS 'Drops a service';

CREATE FUNCTION @extschema@.broker_create_priority(
    name text, level integer DEFAULT 5, contract text DEFAULT NULL,
    local_service text DEFAULT NULL, remote_service text DEFAULT NULL,
    if_not_exists boolean DEFAULT false)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_create_priority IS
    'Creates a rule that gives new dialogs a priority from 1 to 10';

CREATE FUNCTION @extschema@.broker_alter_priority(
    name text, level integer DEFAULT NULL, contract text DEFAULT NULL,
    local_service text DEFAULT NULL, remote_service text DEFAULT NULL,
    reset text[] DEFAULT NULL)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_alter_priority IS
    'Changes a priority rule; an argument left out keeps its value';

CREATE FUNCTION @extschema@.broker_drop_priority(name text, if_exists boolean DEFAULT false)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_drop_priority IS 'Drops a priority rule';

CREATE FUNCTION @extschema@.broker_enable() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_enable IS
    'Resumes delivery and activation, and makes a restored database take its original''s place';

CREATE FUNCTION @extschema@.broker_disable() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_disable IS
    'Holds this database''s dialog messages, and stops activation';

CREATE FUNCTION @extschema@.broker_new_identity() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_new_identity IS
    'Gives this database a new broker id, and removes all its dialogs';

CREATE FUNCTION @extschema@.broker_error_conversations() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_error_conversations IS
    'Ends every dialog of this database with an Error';

CREATE FUNCTION @extschema@.broker_honor_priority(honor boolean) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_honor_priority IS
    'Says whether held messages leave in order of priority';


-- Routes and security

CREATE FUNCTION broker_internal.check_options(text[], oid) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_check_options';

CREATE FOREIGN DATA WRAPPER broker VALIDATOR broker_internal.check_options;

CREATE FUNCTION @extschema@.broker_create_route(
    name text, address text, service_name text DEFAULT NULL, broker_instance text DEFAULT NULL,
    lifetime interval DEFAULT NULL, mirror_address text DEFAULT NULL,
    if_not_exists boolean DEFAULT false)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_create_route IS
    'Creates a route, which says where messages for a service go';

CREATE FUNCTION @extschema@.broker_alter_route(
    name text, address text DEFAULT NULL, service_name text DEFAULT NULL,
    broker_instance text DEFAULT NULL, lifetime interval DEFAULT NULL,
    mirror_address text DEFAULT NULL, reset text[] DEFAULT NULL)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_alter_route IS
    'Changes a route; an argument left out keeps its value';

CREATE FUNCTION @extschema@.broker_drop_route(name text, if_exists boolean DEFAULT false)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_drop_route IS 'Drops a route';

CREATE FUNCTION @extschema@.broker_create_endpoint(
    name text, state text DEFAULT 'started', forwarding boolean DEFAULT false,
    if_not_exists boolean DEFAULT false)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_create_endpoint IS
    'Lets other servers with the connect right deliver to this database';

CREATE FUNCTION @extschema@.broker_alter_endpoint(
    name text, state text DEFAULT NULL, forwarding boolean DEFAULT NULL, reset text[] DEFAULT NULL)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_alter_endpoint IS
    'Changes the database''s endpoint; an argument left out keeps its value';

CREATE FUNCTION @extschema@.broker_drop_endpoint(name text, if_exists boolean DEFAULT false)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_drop_endpoint IS 'Drops the database''s endpoint';

CREATE FUNCTION @extschema@.broker_grant_connect(role text)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_grant_connect IS
    'Lets a role deliver messages from another server';

CREATE FUNCTION @extschema@.broker_revoke_connect(role text)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_revoke_connect IS
    'Takes back the right to deliver messages from another server';

CREATE PROCEDURE broker.deliver(INOUT batch bytea, more boolean DEFAULT false)
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_deliver';
COMMENT ON PROCEDURE broker.deliver IS
    'Takes a batch of messages from the broker of another server, and answers it';
REVOKE ALL ON PROCEDURE broker.deliver FROM PUBLIC;

CREATE FUNCTION @extschema@.broker_create_certificate(
    name text, certificate_pem text, private_key_pem text DEFAULT NULL, role text DEFAULT NULL,
    active_for_begin_dialog boolean DEFAULT true, private_key_file text DEFAULT NULL,
    if_not_exists boolean DEFAULT false)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_create_certificate IS
    'Installs an X.509 certificate that stands for a role in secured dialogs';

CREATE FUNCTION @extschema@.broker_alter_certificate(
    name text, private_key_pem text DEFAULT NULL, role text DEFAULT NULL,
    active_for_begin_dialog boolean DEFAULT NULL, private_key_file text DEFAULT NULL,
    reset text[] DEFAULT NULL)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_alter_certificate IS
    'Changes a certificate; an argument left out keeps its value';

CREATE FUNCTION @extschema@.broker_drop_certificate(name text, if_exists boolean DEFAULT false)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_drop_certificate IS 'Drops a certificate';

CREATE FUNCTION @extschema@.broker_create_remote_service_binding(
    name text, to_service text, role text, anonymous boolean DEFAULT false,
    if_not_exists boolean DEFAULT false)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_create_remote_service_binding IS
    'Secures dialogs to a service on another server with a role''s certificate';

CREATE FUNCTION @extschema@.broker_alter_remote_service_binding(
    name text, role text DEFAULT NULL, anonymous boolean DEFAULT NULL, reset text[] DEFAULT NULL)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_alter_remote_service_binding IS
    'Changes a remote service binding; an argument left out keeps its value';

CREATE FUNCTION @extschema@.broker_drop_remote_service_binding(name text, if_exists boolean DEFAULT false)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_drop_remote_service_binding IS
    'Drops a remote service binding';


-- Conversations

CREATE FUNCTION @extschema@.broker_begin_dialog(
    from_service text, to_service text, contract text DEFAULT 'DEFAULT',
    lifetime interval DEFAULT NULL,
    related_conversation uuid DEFAULT NULL, related_conversation_group uuid DEFAULT NULL,
    broker_instance text DEFAULT NULL, encryption boolean DEFAULT false)
RETURNS uuid
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_begin_dialog IS
    'Begins a dialog between two services, and returns its handle';

CREATE FUNCTION @extschema@.broker_send(
    conversation_handle uuid, body text DEFAULT '', message_type text DEFAULT 'DEFAULT')
RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_send_text';

CREATE FUNCTION @extschema@.broker_send(
    conversation_handle uuid, body xml, message_type text DEFAULT 'DEFAULT')
RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_send_text';

CREATE FUNCTION @extschema@.broker_send(
    conversation_handle uuid, body json, message_type text DEFAULT 'DEFAULT')
RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_send_text';

CREATE FUNCTION @extschema@.broker_send(
    conversation_handle uuid, body jsonb, message_type text DEFAULT 'DEFAULT')
RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_send_jsonb';

CREATE FUNCTION @extschema@.broker_send(
    conversation_handle uuid, body bytea, message_type text DEFAULT 'DEFAULT')
RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_send_bytea';

CREATE FUNCTION @extschema@.broker_send_batch(
    conversation_handle uuid, bodies text[], message_type text DEFAULT 'DEFAULT')
RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION @extschema@.broker_send_batch(
    conversation_handle uuid, bodies xml[], message_type text DEFAULT 'DEFAULT')
RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION @extschema@.broker_send_batch(
    conversation_handle uuid, bodies json[], message_type text DEFAULT 'DEFAULT')
RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION @extschema@.broker_send_batch(
    conversation_handle uuid, bodies jsonb[], message_type text DEFAULT 'DEFAULT')
RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION @extschema@.broker_send_batch(
    conversation_handle uuid, bodies bytea[], message_type text DEFAULT 'DEFAULT')
RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME';

-- An untyped argument resolves to this one, which reads an array literal.
CREATE FUNCTION @extschema@.broker_send_batch(
    conversation_handle uuid, bodies text, message_type text DEFAULT 'DEFAULT')
RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_send_batch_literal';

CREATE FUNCTION @extschema@.broker_multicast(
    conversation_handles uuid[], body text DEFAULT '', message_type text DEFAULT 'DEFAULT')
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_multicast_text';

CREATE FUNCTION @extschema@.broker_multicast(
    conversation_handles uuid[], body xml, message_type text DEFAULT 'DEFAULT')
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_multicast_text';

CREATE FUNCTION @extschema@.broker_multicast(
    conversation_handles uuid[], body json, message_type text DEFAULT 'DEFAULT')
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_multicast_text';

CREATE FUNCTION @extschema@.broker_multicast(
    conversation_handles uuid[], body jsonb, message_type text DEFAULT 'DEFAULT')
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_multicast_jsonb';

CREATE FUNCTION @extschema@.broker_multicast(
    conversation_handles uuid[], body bytea, message_type text DEFAULT 'DEFAULT')
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_multicast_bytea';

CREATE FUNCTION broker_internal.receive_support(internal) RETURNS internal
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'broker_receive_support';

CREATE FUNCTION @extschema@.broker_receive(
    queue regclass, top bigint DEFAULT 1, wait interval DEFAULT '0',
    conversation_handle uuid DEFAULT '00000000-0000-0000-0000-000000000000',
    conversation_group_id uuid DEFAULT '00000000-0000-0000-0000-000000000000',
    max_groups integer DEFAULT 1)
RETURNS SETOF broker.message
LANGUAGE c ROWS 10 SUPPORT broker_internal.receive_support AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_receive IS
    'Takes messages of one conversation group from a queue, and locks that group until the transaction ends';

CREATE FUNCTION @extschema@.broker_get_conversation_group(queue regclass, wait interval DEFAULT '0')
RETURNS uuid
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_get_conversation_group IS
    'Locks the next group that has messages, and returns its id';

CREATE PROCEDURE @extschema@.broker_wait(queue regclass, wait interval DEFAULT NULL)
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON PROCEDURE @extschema@.broker_wait IS
    'Waits until a queue may have work, without holding a snapshot';

CREATE FUNCTION @extschema@.broker_end_conversation(
    conversation_handle uuid, error integer DEFAULT NULL, description text DEFAULT NULL,
    cleanup boolean DEFAULT false)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_end_conversation IS
    'Ends this side of a dialog: plainly, with an error, or without telling the far side';

CREATE FUNCTION @extschema@.broker_move_conversation(conversation_handle uuid, to_group uuid)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_move_conversation IS
    'Moves a dialog to another conversation group of its service';

CREATE FUNCTION @extschema@.broker_begin_conversation_timer(conversation_handle uuid, timeout interval)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_begin_conversation_timer IS
    'Arranges a DialogTimer message for this side of a dialog';

CREATE FUNCTION @extschema@.broker_get_transmission_status(conversation_handle uuid) RETURNS text
LANGUAGE c STABLE AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_get_transmission_status IS
    'Says why a dialog''s held messages wait; empty if there are none';

CREATE FUNCTION @extschema@.broker_error_details(message_body bytea, OUT code integer, OUT description text)
LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_error_details IS
    'Reads the code and description from the body of an Error message';


-- Handlers and failures

CREATE FUNCTION @extschema@.broker_end_dialogs(message broker.message) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_end_dialogs IS
    'A handler for a queue that expects no replies: ends each dialog when the far side has';

CREATE FUNCTION @extschema@.broker_retry(queue regclass, queuing_order bigint DEFAULT NULL)
RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_retry IS
    'Releases dead letters, or the message that stopped a queue, and returns how many';

CREATE FUNCTION @extschema@.broker_discard(
    queue regclass, queuing_order bigint,
    error integer DEFAULT NULL, description text DEFAULT NULL)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_discard IS
    'Removes a dead letter, or the message that stopped a queue';


-- One-way messages

CREATE FUNCTION @extschema@.broker_enqueue(
    queue regclass, body text DEFAULT '', message_type text DEFAULT 'DEFAULT',
    key text DEFAULT NULL, delay interval DEFAULT '0', priority integer DEFAULT 5)
RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_enqueue_text';

CREATE FUNCTION @extschema@.broker_enqueue(
    queue regclass, body xml, message_type text DEFAULT 'DEFAULT',
    key text DEFAULT NULL, delay interval DEFAULT '0', priority integer DEFAULT 5)
RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_enqueue_text';

CREATE FUNCTION @extschema@.broker_enqueue(
    queue regclass, body json, message_type text DEFAULT 'DEFAULT',
    key text DEFAULT NULL, delay interval DEFAULT '0', priority integer DEFAULT 5)
RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_enqueue_text';

CREATE FUNCTION @extschema@.broker_enqueue(
    queue regclass, body jsonb, message_type text DEFAULT 'DEFAULT',
    key text DEFAULT NULL, delay interval DEFAULT '0', priority integer DEFAULT 5)
RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_enqueue_jsonb';

CREATE FUNCTION @extschema@.broker_enqueue(
    queue regclass, body bytea, message_type text DEFAULT 'DEFAULT',
    key text DEFAULT NULL, delay interval DEFAULT '0', priority integer DEFAULT 5)
RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_enqueue_bytea';

CREATE FUNCTION @extschema@.broker_enqueue_batch(
    queue regclass, bodies text[], message_type text DEFAULT 'DEFAULT',
    key text DEFAULT NULL, delay interval DEFAULT '0', priority integer DEFAULT 5)
RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION @extschema@.broker_enqueue_batch(
    queue regclass, bodies xml[], message_type text DEFAULT 'DEFAULT',
    key text DEFAULT NULL, delay interval DEFAULT '0', priority integer DEFAULT 5)
RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION @extschema@.broker_enqueue_batch(
    queue regclass, bodies json[], message_type text DEFAULT 'DEFAULT',
    key text DEFAULT NULL, delay interval DEFAULT '0', priority integer DEFAULT 5)
RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION @extschema@.broker_enqueue_batch(
    queue regclass, bodies jsonb[], message_type text DEFAULT 'DEFAULT',
    key text DEFAULT NULL, delay interval DEFAULT '0', priority integer DEFAULT 5)
RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION @extschema@.broker_enqueue_batch(
    queue regclass, bodies bytea[], message_type text DEFAULT 'DEFAULT',
    key text DEFAULT NULL, delay interval DEFAULT '0', priority integer DEFAULT 5)
RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME';

-- An untyped argument resolves to this one, which reads an array literal.
CREATE FUNCTION @extschema@.broker_enqueue_batch(
    queue regclass, bodies text, message_type text DEFAULT 'DEFAULT',
    key text DEFAULT NULL, delay interval DEFAULT '0', priority integer DEFAULT 5)
RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_enqueue_batch_literal';

-- Each of these has several overloads.
DO $$
DECLARE
    r record;
BEGIN
    FOR r IN
        SELECT p.oid::regprocedure AS routine, c.comment
        FROM (VALUES
            ('broker_send', 'Sends a message on a dialog, and returns its sequence number'),
            ('broker_send_batch', 'Sends messages on a dialog, and returns the sequence number of the first'),
            ('broker_multicast', 'Sends one message on each of several dialogs'),
            ('broker_enqueue', 'Puts a one-way message on a queue, and returns its queuing order'),
            ('broker_enqueue_batch', 'Puts one-way messages on a queue, and returns the queuing order of the first')
        ) c (name, comment)
        JOIN pg_proc p ON p.proname = c.name
        JOIN pg_depend d ON (d.classid, d.objid, d.deptype) = ('pg_proc'::regclass, p.oid, 'e')
        JOIN pg_extension e ON e.oid = d.refobjid AND e.extname = 'broker'
    LOOP
        EXECUTE format('COMMENT ON FUNCTION %s IS %L', r.routine, r.comment);
    END LOOP;
END
$$;

CREATE FUNCTION @extschema@.broker_purge(queue regclass) RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_purge IS
    'Removes the one-way messages of a queue, and returns how many';

CREATE FUNCTION @extschema@.broker_queue_changes() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_queue_changes IS
    'A row trigger that enqueues each change as JSON; its arguments are a queue and optionally a key column';


-- Views.  Their functions apply the rights of the current user.

CREATE FUNCTION broker_internal.queue_facts(
    id integer, OUT relation regclass, OUT owner oid, OUT is_on boolean,
    OUT stop_reason text, OUT culprit bigint,
    OUT may_list boolean, OUT may_watch boolean, OUT may_read boolean)
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'broker_queue_facts';

CREATE FUNCTION broker_internal.endpoint_facts(
    handle uuid, OUT state text, OUT state_desc text, OUT receive_sequence bigint,
    OUT end_dialog_sequence bigint, OUT dialog_timer timestamptz, OUT far_broker uuid,
    OUT security text, OUT far_role text)
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'broker_endpoint_facts';

CREATE FUNCTION broker_internal.transmission_status(handle uuid) RETURNS text
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'broker_get_transmission_status';

CREATE FUNCTION broker_internal.identity_facts(
    OUT guid uuid, OUT enabled boolean, OUT honor_priority boolean, OUT moved boolean,
    OUT default_route boolean)
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'broker_identity';

CREATE FUNCTION broker_internal.dead_letters() RETURNS TABLE (
    status smallint, priority smallint, queuing_order bigint,
    conversation_group_id uuid, conversation_handle uuid, message_sequence_number bigint,
    service_name text, service_id integer, service_contract_name text,
    service_contract_id integer, message_type_name text, message_type_id integer,
    validation text, message_body bytea, message_enqueue_time timestamptz,
    message_text text, conversation_id uuid, far_service text,
    message_key text, attempt integer, queue regclass,
    attempts integer, last_error text)
LANGUAGE c STABLE ROWS 100 AS 'MODULE_PATHNAME', 'broker_dead_letters';

CREATE FUNCTION broker_internal.activated_tasks() RETURNS TABLE (
    spid integer, database_id oid, queue_id oid, procedure_name text, execute_as oid)
LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'broker_activated_tasks';

CREATE FUNCTION broker_internal.queue_monitors() RETURNS TABLE (
    database_id oid, queue_id oid, state text, last_empty_rowset_time timestamptz,
    last_activated_time timestamptz, tasks_waiting integer, wait_reason text)
LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'broker_queue_monitors';

CREATE FUNCTION broker_internal.connections() RETURNS TABLE (
    connection_id uuid, state smallint, state_desc text, connect_time timestamptz,
    login_time timestamptz, principal_name text, remote_user_name text,
    last_activity_time timestamptz, is_accept boolean, sends_posted integer,
    total_bytes_sent bigint, total_bytes_received bigint, total_sends bigint,
    total_receives bigint, database_id oid, spid integer, address text, is_local boolean,
    is_encrypted boolean, last_error text, next_attempt_time timestamptz)
LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'broker_connections';

CREATE FUNCTION broker_internal.forwarded_messages() RETURNS TABLE (
    conversation_id uuid, is_initiator boolean, to_service_name text, to_broker_instance text,
    from_service_name text, from_broker_instance text, adjacent_broker_address text,
    message_sequence_number bigint, hops_remaining smallint, message_count integer,
    database_id oid)
LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'broker_forwarded_messages';

CREATE VIEW broker_internal.queues AS
SELECT q.*, f.* FROM broker_internal.queue q, broker_internal.queue_facts(q.id) f;

-- The service that sends event notifications, and its queue, have no rows; see store/definitions.c.
CREATE VIEW broker_internal.services AS
SELECT s.*, q.relation, q.owner, q.may_list, q.may_watch, q.may_read
FROM broker_internal.service s JOIN broker_internal.queues q ON q.id = s.queue_id
UNION ALL
SELECT 2, 'http://schemas.microsoft.com/SQL/Notifications/EventNotificationService', 2, '{}',
       NULL, NULL, false, may_watch, may_read
FROM broker_internal.queue_facts(2);

CREATE VIEW broker_internal.database_owner AS
SELECT datdba FROM pg_database WHERE datname = current_database();

CREATE VIEW broker.databases AS
SELECT current_database() AS name, enabled AS is_broker_enabled,
       guid AS service_broker_guid, honor_priority AS is_broker_priority_honored,
       moved AS has_moved
FROM broker_internal.identity_facts();
COMMENT ON VIEW broker.databases IS 'This database''s broker id and switches';

CREATE VIEW broker.xml_schema_collections AS
SELECT name, id AS xml_collection_id, datdba AS principal_id, sources
FROM broker_internal.schema_collection, broker_internal.database_owner;
COMMENT ON VIEW broker.xml_schema_collections IS 'XML schema collections';

CREATE VIEW broker.service_message_types AS
SELECT name, id AS message_type_id, CASE WHEN id >= 65536 THEN datdba END AS principal_id,
       validation::text,
       CASE validation WHEN 'N' THEN 'NONE' WHEN 'E' THEN 'EMPTY' ELSE 'XML' END AS validation_desc,
       collection_id AS xml_collection_id
FROM broker_internal.message_type, broker_internal.database_owner;
COMMENT ON VIEW broker.service_message_types IS 'Message types';

CREATE VIEW broker.service_contracts AS
SELECT name, id AS service_contract_id, CASE WHEN id >= 65536 THEN datdba END AS principal_id
FROM broker_internal.contract, broker_internal.database_owner;
COMMENT ON VIEW broker.service_contracts IS 'Contracts';

CREATE VIEW broker.service_contract_message_usages AS
SELECT c.id AS service_contract_id, t.id AS message_type_id,
       t.id = ANY (c.sent_by_initiator) AS is_sent_by_initiator,
       t.id = ANY (c.sent_by_target) AS is_sent_by_target
FROM broker_internal.contract c,
     LATERAL (SELECT unnest(c.sent_by_initiator)
              UNION SELECT unnest(c.sent_by_target)) t (id);
COMMENT ON VIEW broker.service_contract_message_usages IS
    'Which side may send each message type of a contract';

CREATE VIEW broker.service_queues WITH (security_barrier) AS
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
       CASE q.on_poison WHEN 'd' THEN 'disable' WHEN 'i' THEN 'ignore'
                        WHEN 'e' THEN 'end_with_error' ELSE 'dead_letter' END AS on_poison,
       q.max_attempts, q.retry_delay::float8 * interval '1 microsecond' AS retry_delay,
       q.handle_system_messages
FROM broker_internal.queues q
LEFT JOIN pg_class c ON c.oid = q.relation::oid
LEFT JOIN pg_roles r ON r.rolname::text = q.execute_as COLLATE "C"
WHERE q.may_list;
COMMENT ON VIEW broker.service_queues IS 'Queues, with their activation and failure settings';

CREATE VIEW broker.services WITH (security_barrier) AS
SELECT name, id AS service_id, owner AS principal_id, relation::oid AS service_queue_id
FROM broker_internal.services WHERE may_list;
COMMENT ON VIEW broker.services IS 'Services';

CREATE VIEW broker.service_contract_usages WITH (security_barrier) AS
SELECT id AS service_id, unnest(contracts) AS service_contract_id
FROM broker_internal.services WHERE may_list;
COMMENT ON VIEW broker.service_contract_usages IS 'The contracts that each service accepts';

CREATE VIEW broker.service_queue_usages AS
SELECT service_id, service_queue_id FROM broker.services;
COMMENT ON VIEW broker.service_queue_usages IS 'The queue of each service';

-- The subqueries of this view and the next keep them from being updatable.
CREATE VIEW broker.conversation_priorities AS
SELECT id AS priority_id, name, contract_id AS service_contract_id, local_service_id,
       remote_service AS remote_service_name, level AS priority
FROM (TABLE broker_internal.priority) p;
COMMENT ON VIEW broker.conversation_priorities IS 'Priority rules';

CREATE VIEW broker.conversation_groups WITH (security_barrier) AS
SELECT id AS conversation_group_id, service_id, service_id < 65536 AS is_system
FROM (TABLE broker_internal.conversation_group) g
WHERE service_id IN (SELECT id FROM broker_internal.services WHERE may_watch);
COMMENT ON VIEW broker.conversation_groups IS 'Conversation groups';

-- The lowest bit of an endpoint's id, which ends the handle's sixth byte, is 0 for an initiator.
CREATE VIEW broker.conversation_endpoints WITH (security_barrier) AS
WITH s AS MATERIALIZED (SELECT id, owner FROM broker_internal.services WHERE may_watch)
SELECT e.handle AS conversation_handle, e.conversation_id,
       get_byte(uuid_send(e.handle), 5) % 2 = 0 AS is_initiator,
       e.contract_id AS service_contract_id, e.group_id AS conversation_group_id, e.service_id,
       e.lifetime,
       (broker_internal.endpoint_facts(e.handle)).state,
       (broker_internal.endpoint_facts(e.handle)).state_desc,
       e.far_service,
       (broker_internal.endpoint_facts(e.handle)).far_broker::text AS far_broker_instance,
       s.owner AS principal_id,
       (broker_internal.endpoint_facts(e.handle)).dialog_timer,
       e.send_sequence,
       (broker_internal.endpoint_facts(e.handle)).end_dialog_sequence,
       (broker_internal.endpoint_facts(e.handle)).receive_sequence,
       e.service_id < 65536 AS is_system, e.priority, e.start_time,
       (broker_internal.endpoint_facts(e.handle)).security,
       to_regrole(quote_ident((broker_internal.endpoint_facts(e.handle)).far_role))::oid AS far_principal_id
FROM broker_internal.endpoint e JOIN s ON s.id = e.service_id
WHERE e.phase IN ('o', 'd');
COMMENT ON VIEW broker.conversation_endpoints IS 'The open sides of dialogs, with their states';

CREATE VIEW broker.transmission_queue WITH (security_barrier) AS
WITH s AS MATERIALIZED (SELECT id, name, may_read FROM broker_internal.services WHERE may_watch)
SELECT t.handle AS conversation_handle, e.far_service AS to_service_name,
       e.far_broker::text AS to_broker_instance, s.name AS from_service_name,
       c.name AS service_contract_name, t.enqueued_at AS enqueue_time,
       t.sequence AS message_sequence_number, m.name AS message_type_name,
       t.message_type_id = 1 AS is_conversation_error, t.message_type_id = 2 AS is_end_of_dialog,
       CASE WHEN s.may_read THEN t.body END AS message_body,
       broker_internal.transmission_status(t.handle) AS transmission_status, e.priority
FROM broker_internal.transmission t
JOIN broker_internal.endpoint e ON e.handle = t.handle
JOIN s ON s.id = e.service_id
LEFT JOIN broker_internal.contract c ON c.id = e.contract_id
LEFT JOIN broker_internal.message_type m ON m.id = t.message_type_id;
COMMENT ON VIEW broker.transmission_queue IS
    'Messages that have been sent but not delivered, and why';

CREATE VIEW broker.errors WITH (security_barrier) AS
WITH q AS MATERIALIZED (SELECT id, relation FROM broker_internal.queues WHERE may_watch
                        UNION ALL SELECT 2, NULL FROM broker_internal.queue_facts(2) WHERE may_watch)
SELECT e.logged_at, q.relation AS queue, e.handle AS conversation_handle, e.code, e.description
FROM broker_internal.error_log e JOIN q ON q.id = e.queue_id;
COMMENT ON VIEW broker.errors IS 'Recent refusals, handled Error messages and failures of readers';

CREATE VIEW broker.dead_letters AS SELECT * FROM broker_internal.dead_letters();
COMMENT ON VIEW broker.dead_letters IS 'Messages that were parked after failing';

GRANT SELECT ON
    broker.databases, broker.xml_schema_collections, broker.service_message_types,
    broker.service_contracts, broker.service_contract_message_usages, broker.service_queues,
    broker.services, broker.service_contract_usages, broker.service_queue_usages,
    broker.conversation_priorities, broker.conversation_groups, broker.conversation_endpoints,
    broker.transmission_queue, broker.errors, broker.dead_letters
TO PUBLIC;

CREATE VIEW broker.routes AS
SELECT 'AutoCreatedLocal'::text COLLATE "C" AS name, 1 AS route_id, datdba AS principal_id,
       NULL::text COLLATE "C" AS remote_service_name, NULL::text AS broker_instance,
       NULL::timestamptz AS lifetime, 'LOCAL'::text AS address, NULL::text AS mirror_address
FROM broker_internal.identity_facts(), broker_internal.database_owner WHERE default_route
UNION ALL
SELECT name, id, datdba, service, broker::text, expires, address, mirror
FROM broker_internal.route, broker_internal.database_owner;
COMMENT ON VIEW broker.routes IS 'Routes';

CREATE VIEW broker.service_broker_endpoints AS
SELECT name, id AS endpoint_id, datdba AS principal_id,
       (CASE state WHEN 'a' THEN 0 WHEN 's' THEN 1 ELSE 2 END)::smallint AS state,
       CASE state WHEN 'a' THEN 'STARTED' WHEN 's' THEN 'STOPPED' ELSE 'DISABLED' END AS state_desc,
       forwarding AS is_message_forwarding_enabled
FROM broker_internal.listener, broker_internal.database_owner;
COMMENT ON VIEW broker.service_broker_endpoints IS
    'This database''s endpoint for other servers, if it has one';

CREATE VIEW broker.certificates AS
SELECT c.name, c.id AS certificate_id, r.oid AS principal_id, c.role,
       c.active AS is_active_for_begin_dialog,
       c.private_key IS NOT NULL OR c.private_key_file IS NOT NULL AS has_private_key,
       c.private_key_file, c.subject, c.issuer AS issuer_name,
       c.valid_from AS start_date, c.valid_until AS expiry_date,
       c.fingerprint AS thumbprint, c.pem AS certificate_pem
FROM broker_internal.certificate c LEFT JOIN pg_roles r ON r.rolname::text = c.role;
COMMENT ON VIEW broker.certificates IS 'Certificates, without their private keys';

CREATE VIEW broker.remote_service_bindings AS
SELECT b.name, b.id AS remote_service_binding_id, datdba AS principal_id,
       b.service AS remote_service_name, 0 AS service_contract_id, r.oid AS remote_principal_id,
       b.role, b.anonymous AS is_anonymous_on
FROM broker_internal.binding b LEFT JOIN pg_roles r ON r.rolname::text = b.role,
     broker_internal.database_owner;
COMMENT ON VIEW broker.remote_service_bindings IS 'Remote service bindings';

GRANT SELECT ON
    broker.routes, broker.service_broker_endpoints, broker.certificates,
    broker.remote_service_bindings
TO PUBLIC;

CREATE VIEW broker.dm_broker_activated_tasks AS SELECT * FROM broker_internal.activated_tasks();
COMMENT ON VIEW broker.dm_broker_activated_tasks IS
    'Readers that are inside their routine, in any database';
CREATE VIEW broker.dm_broker_queue_monitors AS SELECT * FROM broker_internal.queue_monitors();
COMMENT ON VIEW broker.dm_broker_queue_monitors IS
    'The state of activation for each queue, in any database';
CREATE VIEW broker.dm_broker_connections AS SELECT * FROM broker_internal.connections();
COMMENT ON VIEW broker.dm_broker_connections IS
    'Connections to and from other brokers, in any database';
CREATE VIEW broker.dm_broker_forwarded_messages AS SELECT * FROM broker_internal.forwarded_messages();
COMMENT ON VIEW broker.dm_broker_forwarded_messages IS
    'Messages that this server is passing on now';
GRANT SELECT ON
    broker.dm_broker_activated_tasks, broker.dm_broker_queue_monitors,
    broker.dm_broker_connections, broker.dm_broker_forwarded_messages
TO pg_monitor;


-- Event notifications

CREATE FUNCTION @extschema@.broker_create_event_notification(
    name text, events text[], to_service text, scope text DEFAULT 'database', queue regclass DEFAULT NULL,
    broker_instance text DEFAULT 'current database', min_severity integer DEFAULT NULL,
    if_not_exists boolean DEFAULT false)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_create_event_notification IS
    'Sends a message to a service for each chosen event of the database, the server or a queue';

CREATE FUNCTION @extschema@.broker_drop_event_notification(
    name text, if_exists boolean DEFAULT false, scope text DEFAULT 'database', queue regclass DEFAULT NULL)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_drop_event_notification IS
    'Drops an event notification, and ends its dialog';

CREATE FUNCTION @extschema@.broker_eventdata() RETURNS SETOF xml
LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_eventdata IS
    'In an event trigger, an EVENT_INSTANCE document for each object of the command';

CREATE FUNCTION broker_internal.event_types()
RETURNS TABLE (type integer, type_name text, parent_type integer, scope text)
LANGUAGE c IMMUTABLE PARALLEL SAFE ROWS 250 AS 'MODULE_PATHNAME', 'broker_event_types';

CREATE VIEW broker_internal.notifications AS
SELECT n.*, q.relation, coalesce(n.broker, i.guid)::text AS broker_instance, r.oid AS principal_id
FROM broker_internal.notification n
CROSS JOIN broker_internal.identity_facts() i
CROSS JOIN broker_internal.database_owner d
LEFT JOIN broker_internal.queues q ON q.id = n.queue_id
LEFT JOIN pg_roles r ON r.rolname::text = n.creator COLLATE "C"
WHERE pg_has_role('pg_monitor', 'USAGE') OR q.may_list OR (n.scope = 'd' AND pg_has_role(d.datdba, 'USAGE'));

CREATE VIEW broker_internal.events AS
SELECT n.id, n.scope, e.type, t.type_name, g.type AS group_type, g.type_name AS group_name
FROM broker_internal.notifications n
CROSS JOIN unnest(n.events, n.groups) e (type, group_type)
JOIN broker_internal.event_types() t ON t.type = e.type
LEFT JOIN broker_internal.event_types() g ON g.type = e.group_type;

CREATE VIEW broker.event_notification_event_types AS SELECT * FROM broker_internal.event_types();
COMMENT ON VIEW broker.event_notification_event_types IS 'The events and groups that can be watched';

CREATE VIEW broker.event_notifications WITH (security_barrier) AS
SELECT name, id AS object_id, (scope = 'q')::integer::smallint AS parent_class,
       CASE scope WHEN 'q' THEN 'OBJECT_OR_COLUMN' ELSE 'DATABASE' END AS parent_class_desc,
       coalesce(relation::oid, 0) AS parent_id, created AS create_date, created AS modify_date,
       service AS service_name, broker_instance, principal_id, relation AS queue,
       broker IS NULL AS is_current_database
FROM broker_internal.notifications WHERE scope <> 's';
COMMENT ON VIEW broker.event_notifications IS 'Event notifications on this database and its queues';

CREATE VIEW broker.server_event_notifications WITH (security_barrier) AS
SELECT name, id AS object_id, 100::smallint AS parent_class, 'SERVER'::text AS parent_class_desc,
       0::oid AS parent_id, created AS create_date, created AS modify_date,
       service AS service_name, broker_instance, principal_id, min_severity,
       broker IS NULL AS is_current_database
FROM broker_internal.notifications WHERE scope = 's';
COMMENT ON VIEW broker.server_event_notifications IS
    'Event notifications on the server that were created in this database';

CREATE VIEW broker.events WITH (security_barrier) AS
SELECT id AS object_id, type, type_name AS type_desc, false AS is_trigger_event,
       group_type AS event_group_type, group_name AS event_group_type_desc
FROM broker_internal.events WHERE scope <> 's';
COMMENT ON VIEW broker.events IS 'The events of each row of broker.event_notifications';

CREATE VIEW broker.server_events WITH (security_barrier) AS
SELECT id AS object_id, type, type_name AS type_desc, false AS is_trigger_event,
       group_type AS event_group_type, group_name AS event_group_type_desc
FROM broker_internal.events WHERE scope = 's';
COMMENT ON VIEW broker.server_events IS 'The events of each row of broker.server_event_notifications';

GRANT SELECT ON
    broker.event_notification_event_types, broker.event_notifications, broker.events,
    broker.server_event_notifications, broker.server_events
TO PUBLIC;


-- T-SQL and scripts

CREATE FUNCTION @extschema@.broker_exec(
    script text, skip_unsupported boolean DEFAULT false, database text DEFAULT NULL,
    variables jsonb DEFAULT NULL)
RETURNS TABLE (line integer, statement text, outcome text, note text)
LANGUAGE c ROWS 20 AS 'MODULE_PATHNAME', 'broker_exec_text';
COMMENT ON FUNCTION @extschema@.broker_exec(text, boolean, text, jsonb) IS
    'Runs Service Broker DDL written in T-SQL';

CREATE FUNCTION @extschema@.broker_exec(
    script bytea, skip_unsupported boolean DEFAULT false, database text DEFAULT NULL,
    variables jsonb DEFAULT NULL)
RETURNS TABLE (line integer, statement text, outcome text, note text)
LANGUAGE c ROWS 20 AS 'MODULE_PATHNAME', 'broker_exec_bytea';
COMMENT ON FUNCTION @extschema@.broker_exec(bytea, boolean, text, jsonb) IS
    'Runs Service Broker DDL from a T-SQL file, as it was saved';

CREATE FUNCTION @extschema@.broker_translate(
    script text, database text DEFAULT NULL, variables jsonb DEFAULT NULL)
RETURNS text
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'broker_translate_text';
COMMENT ON FUNCTION @extschema@.broker_translate(text, text, jsonb) IS
    'Returns Service Broker DDL written in T-SQL as PostgreSQL''s SQL';

CREATE FUNCTION @extschema@.broker_translate(
    script bytea, database text DEFAULT NULL, variables jsonb DEFAULT NULL)
RETURNS text
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'broker_translate_bytea';
COMMENT ON FUNCTION @extschema@.broker_translate(bytea, text, jsonb) IS
    'Returns Service Broker DDL from a T-SQL file as PostgreSQL''s SQL';

CREATE FUNCTION @extschema@.broker_script() RETURNS text
LANGUAGE c STABLE AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_script IS
    'Returns the definitions of this database as SQL that can be run more than once';

CREATE FUNCTION @extschema@.broker_set_activation(
    queue regclass, activation_procedure text DEFAULT NULL, activation_status boolean DEFAULT NULL,
    max_readers integer DEFAULT NULL, execute_as text DEFAULT NULL,
    even_if_missing boolean DEFAULT false)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_set_activation IS
    'Changes a queue''s activation, and accepts a routine that does not exist yet';

CREATE FUNCTION @extschema@.broker_grant_send(
    service text, role text, with_grant_option boolean DEFAULT false)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_grant_send IS 'Grants INSERT on a service''s queue';

CREATE FUNCTION @extschema@.broker_revoke_send(service text, role text, cascade boolean DEFAULT false)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_revoke_send IS 'Revokes INSERT on a service''s queue';

CREATE FUNCTION @extschema@.broker_grant_receive(
    queue regclass, role text, with_grant_option boolean DEFAULT false)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_grant_receive IS 'Grants DELETE on a queue';

CREATE FUNCTION @extschema@.broker_revoke_receive(queue regclass, role text, cascade boolean DEFAULT false)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_revoke_receive IS 'Revokes DELETE on a queue';


-- Operations

CREATE FUNCTION @extschema@.broker_health(
    older_than interval DEFAULT '5 minutes', expiring_within interval DEFAULT '30 days')
RETURNS TABLE (severity text, code text, object text, problem text, remedy text)
LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_health IS
'Lists what is wrong with the broker in this database, worst first, each with a remedy in SQL';

CREATE FUNCTION @extschema@.broker_diagnose(
    from_service text, to_service text, contract text DEFAULT 'DEFAULT',
    broker_instance text DEFAULT NULL, encryption boolean DEFAULT false)
RETURNS TABLE (severity text, code text, object text, problem text, remedy text)
LANGUAGE c ROWS 2 AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_diagnose IS
'Lists what would stop a dialog between two services, by following its route and asking the far side';

CREATE FUNCTION @extschema@.broker_cleanup_conversations(
    service text DEFAULT NULL, states text[] DEFAULT '{DI,ER}', older_than interval DEFAULT '0',
    max_count bigint DEFAULT NULL, force boolean DEFAULT false, dry_run boolean DEFAULT false)
RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_cleanup_conversations IS
'Removes leaked endpoints without telling their far sides, and returns how many';

CREATE FUNCTION @extschema@.broker_diagram(format text DEFAULT 'mermaid') RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_diagram IS
'Draws services, queues, contracts and routes with their depths and faults, as mermaid or dot';

CREATE FUNCTION broker_internal.queue_stats() RETURNS TABLE (
    id integer, queue regclass, name text, is_enabled boolean, depth bigint, oldest timestamptz,
    delayed bigint, dead_letters bigint, blocked bigint,
    enqueued bigint, received bigint, rollbacks bigint, readers integer, waiters integer)
LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'broker_queue_stats';

CREATE VIEW broker.queue_stats WITH (security_barrier) AS
SELECT s.queue, s.name, s.is_enabled, s.depth, clock_timestamp() - s.oldest AS oldest_age,
       s.delayed, s.dead_letters, s.blocked, s.enqueued, s.received, s.rollbacks,
       s.readers, s.waiters, e.description AS last_error, e.logged_at AS last_error_time
FROM broker_internal.queue_stats() s
LEFT JOIN (SELECT DISTINCT ON (queue_id) queue_id, description, logged_at
           FROM broker_internal.error_log ORDER BY queue_id, id DESC) e ON e.queue_id = s.id;
COMMENT ON VIEW broker.queue_stats IS
'For each queue: what waits in it, its totals since the server started, its readers and its last error';
GRANT SELECT ON broker.queue_stats TO PUBLIC;

CREATE FUNCTION broker_internal.counters() RETURNS TABLE (name text, value bigint, description text)
LANGUAGE c ROWS 40 AS 'MODULE_PATHNAME', 'broker_counters';

CREATE VIEW broker.counters AS SELECT * FROM broker_internal.counters();
COMMENT ON VIEW broker.counters IS 'Totals for this database since the server started';
GRANT SELECT ON broker.counters TO pg_monitor;


-- Consistency.  It reads the private tables with their owner's rights, and shows no body.

CREATE FUNCTION @extschema@.broker_check() RETURNS TABLE (code text, object text, problem text)
LANGUAGE c STABLE ROWS 10 SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS 'MODULE_PATHNAME';
REVOKE ALL ON FUNCTION @extschema@.broker_check() FROM PUBLIC;
GRANT EXECUTE ON FUNCTION @extschema@.broker_check() TO pg_monitor;
COMMENT ON FUNCTION @extschema@.broker_check() IS
    'Lists damage to the broker''s private tables, and rows that its hints would hide.';


-- Queues follow DDL on their views.  Change triggers and subscriptions are vetted.

CREATE FUNCTION broker_internal.follow_ddl() RETURNS event_trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_follow_ddl';

CREATE EVENT TRIGGER broker_before_ddl ON ddl_command_start
WHEN TAG IN ('ALTER VIEW', 'ALTER TABLE', 'ALTER INDEX', 'CREATE VIEW', 'CREATE RULE',
             'ALTER EXTENSION', 'DROP EXTENSION')
EXECUTE FUNCTION broker_internal.follow_ddl();

CREATE EVENT TRIGGER broker_after_ddl ON ddl_command_end
WHEN TAG IN ('ALTER VIEW', 'ALTER TABLE', 'ALTER INDEX', 'CREATE VIEW', 'CREATE RULE',
             'ALTER EXTENSION', 'ALTER SCHEMA', 'CREATE TRIGGER',
             'CREATE SUBSCRIPTION', 'ALTER SUBSCRIPTION')
EXECUTE FUNCTION broker_internal.follow_ddl();

CREATE EVENT TRIGGER broker_after_drop ON sql_drop
EXECUTE FUNCTION broker_internal.follow_ddl();

ALTER EVENT TRIGGER broker_before_ddl ENABLE ALWAYS;
ALTER EVENT TRIGGER broker_after_ddl ENABLE ALWAYS;
ALTER EVENT TRIGGER broker_after_drop ENABLE ALWAYS;


-- DDL raises events.

CREATE FUNCTION broker_internal.report_ddl() RETURNS event_trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_report_ddl';

CREATE EVENT TRIGGER broker_events_start ON ddl_command_start EXECUTE FUNCTION broker_internal.report_ddl();
CREATE EVENT TRIGGER broker_events_end ON ddl_command_end EXECUTE FUNCTION broker_internal.report_ddl();
ALTER EVENT TRIGGER broker_events_start ENABLE ALWAYS;
ALTER EVENT TRIGGER broker_events_end ENABLE ALWAYS;


-- Held messages follow DDL on foreign servers.

CREATE FUNCTION broker_internal.follow_servers() RETURNS event_trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_follow_servers';

CREATE EVENT TRIGGER broker_after_server_ddl ON ddl_command_end
WHEN TAG IN ('CREATE SERVER', 'ALTER SERVER', 'DROP SERVER', 'CREATE USER MAPPING',
             'ALTER USER MAPPING', 'DROP USER MAPPING', 'GRANT')
EXECUTE FUNCTION broker_internal.follow_servers();


-- A view calls its functions as the current user, whatever the default privileges allow.
-- pg_read_all_data and pg_write_all_data can name any private function.
GRANT EXECUTE ON FUNCTION broker.queue_messages TO PUBLIC;
GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA broker_internal TO PUBLIC;
REVOKE ALL ON FUNCTION
    broker_internal.guard_table, broker_internal.forget_hints, broker_internal.receive_support,
    broker_internal.check_options, broker_internal.follow_ddl, broker_internal.report_ddl,
    broker_internal.follow_servers
FROM PUBLIC;

-- The installing role's default privileges must not open the private schema, or let peers in.
DO $$
DECLARE
    grantee text;
BEGIN
    FOR grantee IN
        SELECT DISTINCT CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END
        FROM pg_default_acl d, aclexplode(d.defaclacl) a
        WHERE a.grantee <> d.defaclrole AND pg_get_userbyid(d.defaclrole) = CURRENT_USER
    LOOP
        EXECUTE format(
            'REVOKE ALL ON PROCEDURE broker.deliver FROM %1$s; '
            'REVOKE ALL ON SCHEMA broker_internal FROM %1$s; '
            'REVOKE ALL ON ALL TABLES IN SCHEMA broker_internal FROM %1$s; '
            'REVOKE ALL ON ALL SEQUENCES IN SCHEMA broker_internal FROM %1$s', grantee);
    END LOOP;
END
$$;
