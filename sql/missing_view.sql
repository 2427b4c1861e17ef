-- A queue's row without its view, as after a restore without its schema, and the reverse.
\getenv srcdir PG_ABS_SRCDIR
\i :srcdir/sql/support/setup.sql
CREATE ROLE regress_user;
GRANT ALL ON SCHEMA test TO regress_user;
GRANT CREATE ON DATABASE :"DBNAME" TO regress_user;

SELECT broker_create_service('lost', broker_create_queue('lost'), '{DEFAULT}');
SELECT broker_create_service('other', 'lost');
SELECT broker_send(broker_begin_dialog('client', 'lost'), 'waiting');
DO $$ BEGIN EXECUTE 'CREATE VIEW copy AS ' || pg_get_viewdef('lost'); END $$;
BEGIN;
ALTER EVENT TRIGGER broker_after_drop DISABLE;
DROP VIEW lost;
ALTER EVENT TRIGGER broker_after_drop ENABLE ALWAYS;
COMMIT;
SELECT queue FROM broker.service_queues WHERE name = 'lost';

-- Nobody else can take its name, its services, or a view that is not theirs.
SET ROLE regress_user;
SELECT broker_create_queue('mine');
SELECT try(command) FROM unnest(ARRAY[
    $$broker_create_queue('lost')$$, 'ALTER VIEW mine RENAME TO lost', $$broker_drop_queue('test.lost')$$,
    $$broker_alter_service('lost', 'mine')$$, $$broker_drop_service('lost')$$,
    $$broker_create_queue('copy')$$]) command;

-- Nor can they drop it by dropping another view of that name.
CREATE VIEW lost AS SELECT 1;
DROP VIEW lost;

-- A command that has failed leaves nothing behind that could let the next one through.
SELECT 'CREATE OR REPLACE VIEW lost AS ' || rtrim(pg_get_viewdef('copy'), ';') AS replace \gset
BEGIN;
CREATE VIEW lost AS SELECT 1;
SAVEPOINT before;
:replace;
ROLLBACK TO before;
DROP VIEW lost;
:replace;
ROLLBACK;
RESET ROLE;
SELECT name FROM broker.services ORDER BY 1;

-- A superuser can drop its services, and the queue with all that is left.
SELECT broker_drop_service('other');
SELECT broker_drop_queue('test.lost');
SELECT name FROM broker.service_queues WHERE name = 'lost' UNION ALL SELECT name FROM broker.services ORDER BY 1;
SELECT take('client');
SELECT try('TABLE copy');

DROP OWNED BY regress_user;
DROP ROLE regress_user;
\i :teardown
