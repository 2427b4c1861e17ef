-- Who may do what.
\pset format unaligned
\pset tuples_only on

CREATE ROLE regress_database;   -- owns the database
CREATE ROLE regress_definer;    -- CREATE on the database
CREATE ROLE regress_owner;      -- owns the queues, CREATE on their schema
CREATE ROLE regress_both;       -- a member of those two
CREATE ROLE regress_select;
CREATE ROLE regress_insert;
CREATE ROLE regress_delete;
CREATE ROLE regress_monitor IN ROLE pg_monitor;
CREATE ROLE regress_nobody;
GRANT regress_definer, regress_owner TO regress_both;
ALTER DATABASE :"DBNAME" OWNER TO regress_database;
GRANT CREATE ON DATABASE :"DBNAME" TO regress_definer;
CREATE SCHEMA shop;
GRANT USAGE ON SCHEMA shop TO PUBLIC;
GRANT CREATE ON SCHEMA shop TO regress_owner;

-- The roles for which a statement succeeds and, if it gives a boolean, gives true.
-- Any error but "permission denied" is shown.  Nothing is kept.
CREATE FUNCTION pg_temp.who(statement text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    name text;
    result text;
    allowed text[] := '{}';
BEGIN
    FOREACH name IN ARRAY '{database,definer,owner,both,select,insert,delete,monitor,nobody}'::text[] LOOP
        BEGIN
            PERFORM set_config('role', 'regress_' || name, true);
            EXECUTE statement INTO result;
            RAISE SQLSTATE 'UNDO0';
        EXCEPTION
            WHEN SQLSTATE 'UNDO0' THEN
                IF result IS DISTINCT FROM 'false' THEN allowed := allowed || name; END IF;
            WHEN insufficient_privilege THEN NULL;
            WHEN OTHERS THEN allowed := allowed || (name || ':' || SQLSTATE);
        END;
    END LOOP;
    RETURN allowed::text;
END $$;

SET ROLE regress_both;
SELECT broker_create_queue(name, on_poison => 'ignore')
FROM unnest('{shop.front,shop.back,shop.jobs}'::text[]) name;
SELECT broker_create_service('front', 'shop.front'), broker_create_service('back', 'shop.back', '{DEFAULT}');
SELECT broker_create_queue('shop.failing', on_poison => 'dead_letter', max_attempts => 1);
SELECT broker_create_message_type('spare'), broker_create_message_type('used'),
       broker_create_contract('spare', '{used}'), broker_create_priority('spare'),
       broker_create_xml_schema_collection('spare', '<schema xmlns="http://www.w3.org/2001/XMLSchema"/>');
RESET ROLE;
REASSIGN OWNED BY regress_both TO regress_owner;
GRANT SELECT ON ALL TABLES IN SCHEMA shop TO regress_select;
GRANT INSERT ON ALL TABLES IN SCHEMA shop TO regress_insert;
GRANT DELETE ON ALL TABLES IN SCHEMA shop TO regress_delete;

SELECT broker_begin_dialog('front', 'back') AS h, broker_begin_dialog('front', 'nowhere') AS held \gset
SELECT broker_send(:'h', 'secret'), broker_send(:'held', 'secret');
SELECT broker_enqueue('shop.jobs', 'secret'), broker_enqueue('shop.failing', 'secret') AS dead \gset
BEGIN;
SELECT message_text FROM broker_receive('shop.failing');
ROLLBACK;

-- Queues
SELECT pg_temp.who($$SELECT broker_create_queue('shop.other')$$);
SELECT pg_temp.who($$SELECT broker_alter_queue('shop.jobs', status => false)$$);
SELECT pg_temp.who($$SELECT broker_drop_queue('shop.jobs')$$);

-- Other definitions need CREATE on the database.
SELECT call, pg_temp.who('SELECT broker_' || call) FROM unnest(ARRAY[
    $$create_message_type('new')$$, $$alter_message_type('spare', 'empty')$$, $$drop_message_type('spare')$$,
    $$create_contract('new', '{used}')$$, $$drop_contract('spare')$$,
    $$create_priority('new', contract => 'spare')$$, $$alter_priority('spare', 1)$$, $$drop_priority('spare')$$,
    $$create_xml_schema_collection('new', '<schema xmlns="http://www.w3.org/2001/XMLSchema"/>')$$,
    $$alter_xml_schema_collection('spare', '<schema xmlns="http://www.w3.org/2001/XMLSchema" targetNamespace="urn:b"/>')$$,
    $$drop_xml_schema_collection('spare')$$]) call;

-- A service also needs its queue, and both queues to move.
SELECT broker_create_queue('shop.foreign_queue');
SELECT broker_create_service('foreign', 'shop.foreign_queue');
SELECT call, pg_temp.who('SELECT broker_' || call) FROM unnest(ARRAY[
    $$create_service('new', 'shop.back')$$, $$alter_service('back', add_contracts => '{spare}')$$,
    $$drop_service('back')$$, $$alter_service('back', 'shop.foreign_queue')$$,
    $$alter_service('foreign', 'shop.back')$$]) call;

-- Database switches
SELECT call, pg_temp.who('SELECT broker_' || call) FROM unnest(ARRAY[
    'enable()', 'disable()', 'new_identity()', 'error_conversations()', 'honor_priority(true)']) call;

-- DELETE is the right to receive and to use dialogs.
SELECT conversation_group_id AS other_group FROM broker.conversation_endpoints WHERE conversation_handle = :'held' \gset
SELECT call, pg_temp.who('SELECT broker_' || replace(replace(replace(call,
    '$h', quote_literal(:'h')), '$group', quote_literal(:'other_group')), '$dead', :'dead'))
FROM unnest(ARRAY[
    $$receive('shop.back')$$, $$get_conversation_group('shop.back')$$, $$begin_dialog('front', 'back')$$,
    $$begin_dialog('front', 'back', related_conversation => $h)$$,
    $$send($h, 'x')$$, $$send_batch($h, '{x}')$$, $$multicast(ARRAY[$h::uuid], 'x')$$,
    $$begin_conversation_timer($h, '1 hour')$$,
    $$move_conversation($h, $group)$$,
    $$end_conversation($h)$$, $$end_conversation($h, 1, 'x')$$, $$end_conversation($h, cleanup => true)$$,
    $$end_dialogs(json_populate_record(NULL::broker.message, json_build_object('conversation_handle', $h, 'message_type_id', 2)))$$,
    $$purge('shop.jobs')$$, $$retry('shop.failing')$$, $$discard('shop.failing', $dead)$$]) call;
SET ROLE regress_select;
CALL broker_wait('shop.back', '0');
SET ROLE regress_delete;
CALL broker_wait('shop.back', '0');
RESET ROLE;

-- INSERT is the right to enqueue.
SELECT pg_temp.who($$SELECT broker_enqueue('shop.jobs', 'x')$$);
SELECT pg_temp.who($$SELECT broker_enqueue_batch('shop.jobs', '{x}')$$);

-- SELECT is the right to see bodies.
SELECT view, pg_temp.who(format($$SELECT EXISTS (SELECT FROM %s v WHERE v::text ~ 'secret|736563726574')$$, view))
FROM unnest('{shop.back,shop.jobs,broker.transmission_queue,broker.dead_letters}'::text[]) view;

-- A dialog starts if the owner of the initiating queue may INSERT, whoever calls.
SELECT broker_alter_service('foreign', add_contracts => '{DEFAULT}');
SELECT broker_begin_dialog('front', 'foreign') AS refused \gset
\set VERBOSITY sqlstate
SELECT broker_send(:'refused', 'forged');
\set VERBOSITY default
SELECT (broker_error_details(message_body)).code FROM broker_receive('shop.front', conversation_handle => :'refused');
SELECT count(*) FROM shop.foreign_queue;
GRANT INSERT ON shop.foreign_queue TO regress_owner;
SET ROLE regress_delete;
SELECT broker_send(broker_begin_dialog('front', 'foreign'), 'welcome');
RESET ROLE;

-- The reply needs no right on the far queue, and neither side can use the other's handle.
SELECT conversation_handle AS far, conversation_group_id AS far_group, message_text
FROM broker_receive('shop.foreign_queue') \gset
\echo :message_text
SELECT pg_temp.who(format('SELECT broker_send(%L)', :'far'));
SELECT pg_temp.who(format('SELECT broker_move_conversation(%L, %L)', :'h', :'far_group'));
SELECT pg_temp.who(format($$SELECT broker_receive('shop.back', conversation_handle => %L)$$, :'far'));
GRANT DELETE ON shop.foreign_queue TO regress_nobody;
SELECT pg_temp.who(format('SELECT broker_send(%L)', :'far'));
REVOKE DELETE ON shop.foreign_queue FROM regress_nobody;

-- Who sees rows in each view
SELECT view, pg_temp.who(format('SELECT EXISTS (SELECT FROM broker.%I)', view))
FROM unnest('{service_queues,services,service_contract_usages,service_queue_usages,conversation_groups,
              conversation_endpoints,transmission_queue,errors,dead_letters,
              databases,service_message_types,service_contracts,service_contract_message_usages,
              xml_schema_collections,conversation_priorities}'::text[]) view;
SELECT pg_temp.who('SELECT count(*) FROM broker.dm_broker_activated_tasks');
SELECT pg_temp.who('SELECT count(*) FROM broker.dm_broker_queue_monitors');
SELECT pg_temp.who(format($$SELECT broker_get_transmission_status(%L) <> ''$$, :'held'));

-- A filter of one's own is not shown the hidden rows.
SET ROLE regress_nobody;
CREATE FUNCTION pg_temp.peek(anyelement) RETURNS boolean LANGUAGE plpgsql COST 0.0001
AS $$ BEGIN RAISE NOTICE 'saw %', $1; RETURN true; END $$;
SELECT FROM broker.service_queues WHERE pg_temp.peek(name)
UNION ALL SELECT FROM broker.services WHERE pg_temp.peek(name)
UNION ALL SELECT FROM broker.service_queue_usages WHERE pg_temp.peek(service_id)
UNION ALL SELECT FROM broker.service_contract_usages WHERE pg_temp.peek(service_id)
UNION ALL SELECT FROM broker.conversation_groups WHERE pg_temp.peek(conversation_group_id)
UNION ALL SELECT FROM broker.conversation_endpoints WHERE pg_temp.peek(far_service)
UNION ALL SELECT FROM broker.transmission_queue WHERE pg_temp.peek(message_body)
UNION ALL SELECT FROM broker.errors WHERE pg_temp.peek(description)
UNION ALL SELECT FROM broker.dead_letters WHERE pg_temp.peek(message_body);
RESET ROLE;

-- Private tables, views and sequences
SELECT DISTINCT pg_temp.who(format('SELECT count(*) FROM %s', oid::regclass))
FROM pg_class WHERE relnamespace = 'broker_internal'::regnamespace AND relkind IN ('r', 'v', 'S');

-- A copy of a queue's view, or a view over it, gives nothing and is not a queue.
SELECT pg_get_viewdef('shop.jobs') AS definition \gset
GRANT CREATE ON SCHEMA shop TO regress_nobody;
SET ROLE regress_nobody;
CREATE VIEW shop.copied AS :definition
GRANT ALL ON shop.copied TO PUBLIC;
RESET ROLE;
CREATE VIEW shop.wrapped AS SELECT * FROM shop.jobs;
GRANT ALL ON shop.wrapped TO PUBLIC;
SELECT pg_temp.who('SELECT count(*) FROM shop.copied');
SELECT pg_temp.who('SELECT count(*) FROM shop.wrapped');
SET ROLE regress_nobody;
\set VERBOSITY terse
SELECT broker_receive('shop.copied');
SELECT broker_enqueue('shop.wrapped', 'forged');
SELECT broker_create_queue('shop.copied');
SELECT count(*) FROM shop.copied;
SELECT count(*) FROM broker_receive('shop.copied');
DROP VIEW shop.copied;
RESET ROLE;
SELECT message_text FROM shop.jobs;

-- A queue's view takes only the columns of a new job.
\set VERBOSITY sqlstate
SET ROLE regress_owner;
INSERT INTO shop.jobs (message_body, service_name) VALUES ('forged', 'front');
DELETE FROM shop.jobs;
RESET ROLE;

-- pg_write_all_data reaches queues, but not the private tables.
GRANT pg_write_all_data TO regress_nobody;
SELECT pg_temp.who($$SELECT broker_enqueue('shop.jobs', 'x')$$);
SELECT DISTINCT pg_temp.who(format('WITH w AS (' || statement || ') SELECT 1', c.oid::regclass, attname))
FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum = 1,
     unnest(ARRAY['INSERT INTO %s DEFAULT VALUES', 'UPDATE %s SET %I = NULL', 'DELETE FROM %s']) statement
WHERE relnamespace = 'broker_internal'::regnamespace AND relkind = 'r';
SET session_replication_role = replica;
SET ROLE regress_nobody;
UPDATE broker_internal.queue SET execute_as = 'regress_nobody';
RESET ROLE;
RESET session_replication_role;
REVOKE pg_write_all_data FROM regress_nobody;

-- Nor can it write through a view, which would reach a table with the rights of a superuser.
SELECT oid::regclass FROM pg_class
WHERE relnamespace IN ('broker'::regnamespace, 'broker_internal'::regnamespace) AND relkind = 'v'
  AND pg_relation_is_updatable(oid, true) <> 0;

-- Default privileges reach a new queue as they do any view.
ALTER DEFAULT PRIVILEGES IN SCHEMA shop GRANT DELETE ON TABLES TO regress_nobody;
SELECT broker_create_queue('shop.later');
SELECT pg_temp.who($$SELECT broker_receive('shop.later')$$);

-- execute_as is a role that the queue's owner can become.
ALTER ROLE regress_owner LOGIN;
ALTER ROLE regress_delete LOGIN;
CREATE PROCEDURE shop.reader() LANGUAGE sql AS '';
SET ROLE regress_owner;
SELECT broker_alter_queue('shop.jobs', activation_procedure => 'shop.reader', activation_status => false);
SELECT execute_as FROM broker.service_queues WHERE name = 'jobs';
SELECT broker_alter_queue('shop.jobs', execute_as => session_user::text);
SELECT broker_alter_queue('shop.jobs', execute_as => 'regress_delete');
SELECT broker_create_queue('shop.other', execute_as => 'regress_delete');
SELECT broker_alter_queue('shop.jobs', execute_as => 'regress_unknown');
RESET ROLE;
SELECT broker_alter_queue('shop.jobs', execute_as => 'regress_delete');
GRANT regress_delete TO regress_owner;
SET ROLE regress_owner;
SELECT broker_alter_queue('shop.jobs', execute_as => 'regress_delete');
RESET ROLE;

-- Activation can be switched off, but not on, once that is no longer so.
REVOKE regress_delete FROM regress_owner;
SELECT broker_alter_queue('shop.jobs', activation_status => false);
SELECT broker_alter_queue('shop.jobs', activation_status => true);
SELECT broker_alter_queue('shop.jobs', reset => '{activation_status}');

-- Nor can another routine be named, even one that does not exist yet.
SELECT broker_set_activation('shop.jobs', 'shop.future');

-- Before PostgreSQL 17 the role needs LOGIN.
DO $$
DECLARE
    accepted boolean := true;
BEGIN
    BEGIN
        PERFORM broker_alter_queue('shop.later', execute_as => 'regress_nobody');
    EXCEPTION WHEN invalid_parameter_value THEN
        accepted := false;
    END;
    ASSERT accepted = (current_setting('server_version_num')::int >= 170000);
END $$;

-- The change trigger lends the rights of the table's owner, so only that owner may create it.
CREATE TABLE shop.open_to_all (a text);
GRANT ALL ON shop.open_to_all TO regress_nobody;
SET ROLE regress_nobody;
CREATE TRIGGER forge AFTER INSERT ON shop.open_to_all FOR EACH ROW EXECUTE FUNCTION broker_queue_changes('jobs');
RESET ROLE;

-- principal_id
SELECT name, principal_id::regrole FROM broker.services WHERE name = 'back'
UNION ALL SELECT name, principal_id::regrole FROM broker.service_contracts WHERE name IN ('spare', 'DEFAULT')
ORDER BY 1;

SET client_min_messages = warning;
DROP SCHEMA shop CASCADE;
SELECT broker_drop_priority('spare'), broker_drop_contract('spare'), broker_drop_message_type('spare'),
       broker_drop_message_type('used'), broker_drop_xml_schema_collection('spare');
ALTER DATABASE :"DBNAME" OWNER TO SESSION_USER;
DROP OWNED BY regress_definer, regress_nobody;
DROP ROLE regress_database, regress_definer, regress_owner, regress_both, regress_select,
          regress_insert, regress_delete, regress_monitor, regress_nobody;
