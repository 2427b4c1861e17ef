\getenv srcdir PG_ABS_SRCDIR
\i :srcdir/sql/support/setup.sql

CREATE VIEW options AS
SELECT queue, is_receive_enabled, is_enqueue_enabled, is_retention_enabled, is_poison_message_handling_enabled,
       is_activation_enabled, activation_procedure, max_readers, on_poison, max_attempts, retry_delay
FROM broker.service_queues WHERE name = 'q';

-- Defaults.  Altering keeps what it does not name.
SELECT broker_create_queue('Q');
TABLE options;
SELECT broker_alter_queue('q', status => false, retention => true, max_attempts => 2, on_poison => 'IGNORE');
SELECT broker_alter_queue('q', retry_delay => '2s', status => NULL);
TABLE options;
SELECT broker_alter_queue('q', reset => '{status, retention, On_Poison, max_attempts, retry_delay}');
TABLE options;
SELECT broker_alter_queue('q', status => false, retention => true, reset => '{status, retention}');
TABLE options;
SELECT try(format($$broker_alter_queue('q', %s)$$, option)) FROM unnest(ARRAY[
    'reset => ''{size}''', 'on_poison => ''x''', 'max_readers => -1', 'max_readers => 32768', 'max_attempts => 0',
    'retry_delay => ''-1s''']) option;

-- Names are those of tables, but are never cut.
SELECT broker_create_queue('test."Odd ""name"".x"'), broker_create_queue(repeat('n', 63));
SELECT try(format('broker_create_queue(%L)', name)) FROM unnest(ARRAY[
    'q', 'dialogs', 'options', repeat('n', 64), repeat('é', 32), '', 'a b', '"a', 'a.b.c.d', 'missing.q', 'pg_temp.q']) name;
SELECT try(format('broker_drop_queue(%L)', name)) FROM unnest(ARRAY[repeat('n', 64), 'dialogs', 'missing', 'missing.q', 'server']) name;
SELECT broker_create_queue('q', if_not_exists => true);
SELECT broker_drop_queue('missing.q', if_exists => true);
SELECT broker_drop_queue('"Odd ""name"".x"'), broker_drop_queue(repeat('n', 63));
BEGIN;
SELECT broker_drop_queue('q'), broker_create_queue('undone');
ROLLBACK;
SELECT string_agg(name, ',' ORDER BY name) FROM broker.service_queues;

-- SELECT consumes nothing, and nothing else is allowed.
CALL dialog('a');
SELECT broker_send(i('a'), 'one');
SELECT message_text, enqueue_time = message_enqueue_time FROM server;
SELECT left(try(command), 5), command FROM unnest(ARRAY[
    'INSERT INTO server (status) VALUES (1)', 'UPDATE server SET status = 0', 'DELETE FROM server', 'TRUNCATE server',
    'CREATE INDEX ON server (status)']) command;
SELECT try($$CREATE OR REPLACE VIEW server AS SELECT * FROM client$$);
CREATE TEMP TABLE server ();
SELECT try($$CREATE OR REPLACE VIEW server AS SELECT * FROM client$$);
DROP TABLE pg_temp.server;

-- A queue that is off keeps its messages, and its services can still send.
SELECT broker_alter_queue('server', status => false);
SELECT try($$broker_receive('server')$$);
SELECT try($$broker_get_conversation_group('server')$$);
SELECT broker_send(t('a'), 'reply');
SELECT peek('server'), take('client');
SELECT broker_alter_queue('server', status => true);

-- The queue follows its view.
CREATE SCHEMA other;
COMMENT ON VIEW server IS 'orders';
ALTER VIEW server RENAME TO renamed;
ALTER TABLE renamed SET SCHEMA other;
ALTER SCHEMA other RENAME TO another;
BEGIN;
ALTER VIEW another.renamed RENAME TO undone;
ROLLBACK;
SELECT queue, schema_name, name, obj_description(object_id, 'pg_class') FROM broker.service_queues WHERE schema_name <> 'test';
SELECT broker_send(i('a'), 'two');
SELECT peek('another.renamed');

-- A copy of the view is no queue, and dropping it harms nothing.
DO $$ BEGIN EXECUTE 'CREATE VIEW server AS ' || pg_get_viewdef('another.renamed'); END $$;
SELECT try($$broker_receive('server')$$);
ALTER VIEW server RENAME TO twin;
DROP VIEW twin;
DO $$ BEGIN EXECUTE 'CREATE VIEW twin AS ' || pg_get_viewdef('another.renamed'); END $$;
SELECT broker_create_queue('twin');
SELECT peek('twin'), peek('another.renamed');

-- Dropping the schema, or a queue that has lost its view, drops the services too.
DROP SCHEMA another CASCADE;
SELECT states('a'), take('client');
SELECT broker_create_service('s1', 'q'), broker_create_service('s2', 'q'), broker_create_priority('p', local_service => 's1');
DROP VIEW q;
SELECT broker_drop_queue('q');
SELECT (SELECT string_agg(name, ',' ORDER BY name) FROM broker.service_queues),
       (SELECT string_agg(name, ',') FROM broker.services), (SELECT count(*) FROM broker.conversation_priorities);

\i :teardown
