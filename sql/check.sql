\getenv srcdir PG_ABS_SRCDIR
\i :srcdir/sql/support/setup.sql

-- Something of every kind, and nothing for the housekeeper to do.
DO $$
BEGIN
    PERFORM broker_create_queue('jobs'), broker_create_queue('drained');
    PERFORM broker_alter_queue('client', retention => true);
    PERFORM broker_create_xml_schema_collection('forms', '<schema xmlns="http://www.w3.org/2001/XMLSchema"/>');
    CALL accept('form', 'valid_xml', 'forms');
    PERFORM broker_create_priority('urgent', 9, 'form', 'server');
    CALL dialog('open', broker_begin_dialog('client', 'server', lifetime => '1 day'));
    PERFORM broker_send_batch(i('open'), '{0,1,2}');
    PERFORM broker_begin_conversation_timer(i('open'), '1 hour');
    PERFORM broker_create_service('shut', broker_create_queue('shut', status => false), '{DEFAULT}');
    CALL dialog('away', broker_begin_dialog('client', 'elsewhere'));
    PERFORM broker_send_batch(i('away'), '{x,y}');
    CALL dialog('held', broker_begin_dialog('client', 'shut'));
    PERFORM broker_send_batch(i('held'), '{a,b,c}');
    CALL dialog('half');
    PERFORM broker_send(i('half')), t('half'), t('open'), broker_end_conversation(i('half'));
    PERFORM broker_enqueue('jobs', 'keyed', key => 'k'), broker_enqueue('jobs', 'later', delay => '1 day');
END
$$;
CALL await($$EXISTS (SELECT FROM broker_internal.task WHERE due > '8999-01-01')$$);
SELECT * FROM broker_check();

-- Lists the codes that a change to the private tables provokes, and undoes it.
CREATE FUNCTION damage(change text, OUT codes text) LANGUAGE plpgsql
SET search_path = broker_internal, test, public SET allow_system_table_mods = on AS $$
BEGIN
    EXECUTE change;
    SELECT string_agg(DISTINCT code, ', ') INTO codes FROM broker_check();
    RAISE SQLSTATE 'UNDO0';
EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
END
$$;

-- Definitions
SELECT damage($$DELETE FROM installation$$);
SELECT damage($$DELETE FROM schema_collection$$);
SELECT damage($$DELETE FROM message_type WHERE name = 'form'$$);
SELECT damage($$DELETE FROM contract WHERE name = 'form'$$);
SELECT damage($$DELETE FROM queue WHERE name = 'server'$$);
SELECT damage($$DELETE FROM service WHERE name = 'server'$$);
SELECT damage($$SELECT broker_alter_service('server', add_contracts => ARRAY[name]) FROM contract WHERE id = 2;
                SELECT broker_create_event_notification('off', '{BROKER_QUEUE_DISABLED}', 'server', 'queue', 'drained');
                DELETE FROM queue WHERE name = 'drained'$$);

-- Groups and endpoints
SELECT damage($$UPDATE conversation_group SET members = 2$$);
SELECT damage($$UPDATE conversation_group SET service_id = 1$$);
SELECT damage($$DELETE FROM conversation_group$$);
SELECT damage($$INSERT INTO claim VALUES (-1, 0)$$);
SELECT damage($$DELETE FROM endpoint WHERE handle = i('half')$$);
SELECT damage($$DELETE FROM endpoint WHERE handle = t('open')$$);
SELECT damage($$UPDATE endpoint SET conversation_id = handle WHERE handle = t('open')$$);
SELECT damage($$UPDATE endpoint SET phase = 'e' WHERE handle = t('half')$$);
SELECT damage($$UPDATE endpoint SET handle = overlay(handle::text PLACING left(i('open')::text, 13) FROM 1)::uuid
                WHERE handle = i('half')$$) ~ 'endpoint_id';

-- Held messages and tasks
SELECT damage($$DELETE FROM transmission WHERE sequence = 1$$);
SELECT damage($$DELETE FROM transmission$$);
SELECT damage($$UPDATE transmission SET handle = i('half') WHERE handle = i('held')$$);
SELECT damage($$UPDATE endpoint SET first_held = NULL$$);
SELECT damage($$DELETE FROM task$$);

-- Peers in other databases
SELECT damage($$DELETE FROM endpoint WHERE handle = i('away')$$);
SELECT damage($$DELETE FROM remote$$);
SELECT damage($$UPDATE remote SET acknowledged = 1$$);
SELECT damage($$UPDATE remote SET farewell = true$$);

-- Messages
SELECT damage($$DELETE FROM message WHERE body = '1' AND lane < 0$$);
SELECT damage($$DELETE FROM message WHERE body = '2' AND lane < 0$$);
SELECT damage($$UPDATE message SET position = 1 WHERE body = '0' AND lane < 0$$);
SELECT damage($$UPDATE endpoint SET send_sequence = 2 WHERE handle = i('open')$$);
SELECT damage($$UPDATE message SET lane = -11 WHERE body = 'keyed'$$);
SELECT damage($$UPDATE message SET key = 'other' WHERE body = 'keyed'$$);
SELECT damage($$UPDATE message SET queue_id = (SELECT id FROM queue WHERE name = 'jobs') WHERE body = '0'$$);
SELECT damage($$UPDATE message SET queuing_order = 1e15 WHERE body = 'later'$$);
SELECT damage($$INSERT INTO event_backlog VALUES (1, 1e15, '')$$);

-- A row that is written past the triggers is not announced, so the hints hide it.
SELECT count(broker_enqueue('drained', 'x', key => 'k')) FROM generate_series(1, 20);
BEGIN;
SELECT count(*) FROM broker_receive('drained', top => 18);
SELECT count(*) FROM broker_receive('drained');
COMMIT;
SELECT count(*) FROM generate_series(1, 2) n, broker_receive('drained', top => n - n + 1);
SELECT count(*) FROM (SELECT broker_enqueue('drained', 'hidden', key => 'k')) e;
SELECT damage($$ALTER TABLE message DISABLE TRIGGER guard;
                UPDATE message SET place = 0 WHERE body = 'hidden'$$);
SELECT damage($$ALTER TABLE message DISABLE TRIGGER guard;
                UPDATE message SET lane = -1, priority = 1 WHERE body = 'hidden'$$);
SELECT damage($$ALTER TABLE message DISABLE TRIGGER guard;
                UPDATE message SET position = 0 WHERE body = 'hidden'$$);
SELECT damage($$ALTER TABLE message DISABLE TRIGGER guard;
                UPDATE message SET place = 0, position = 0 WHERE body = 'hidden';
                SELECT forget_hints()$$);
SELECT broker_begin_conversation_timer(i('open'), '1 ms');
SELECT take('client', '30s');
SELECT damage($$ALTER TABLE task DISABLE TRIGGER guard;
                UPDATE task SET due = '2000-01-01' WHERE kind = 'h'$$);

-- A finding names its object, and there are at most 100 of a kind.
BEGIN;
UPDATE broker_internal.service SET contracts = '{1}' WHERE name = 'client';
SELECT * FROM broker_check();
SET LOCAL allow_system_table_mods = on;
INSERT INTO broker_internal.claim SELECT -1, generate_series(1, 200);
SELECT count(*) FROM broker_check() WHERE code = 'claim';
ROLLBACK;

-- It is for monitors, only reads, and runs nothing of its caller's.
CREATE ROLE regress_broker_monitor IN ROLE pg_monitor;
CREATE ROLE regress_broker_nobody;
CREATE FUNCTION replace(text, text, text) RETURNS text LANGUAGE sql AS 'SELECT (1 / 0)::text';
GRANT USAGE ON SCHEMA test TO PUBLIC;
BEGIN READ ONLY;
SET LOCAL search_path = test, pg_catalog, public;
SET LOCAL ROLE regress_broker_monitor;
SELECT * FROM broker_check();
SET LOCAL ROLE regress_broker_nobody;
SELECT * FROM broker_check();
ROLLBACK;
DROP ROLE regress_broker_monitor, regress_broker_nobody;

\i :teardown
