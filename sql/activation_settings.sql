-- Choosing an activation routine.  The readers themselves are tested under test/t.
\pset format unaligned
\pset tuples_only on
\set VERBOSITY sqlstate

CREATE SCHEMA "App";
CREATE PROCEDURE "App"."Read"() LANGUAGE sql AS '';
CREATE FUNCTION "App".twice() RETURNS int LANGUAGE sql AS 'SELECT 1';
CREATE FUNCTION "App".twice(broker.message) RETURNS int LANGUAGE sql AS 'SELECT 1';
CREATE FUNCTION "App".numeric_argument(int) RETURNS int LANGUAGE sql AS 'SELECT 1';
CREATE FUNCTION "App".trigger_function() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN END';
CREATE PROCEDURE pg_temp.fleeting() LANGUAGE sql AS '';
CREATE TEMP VIEW settings AS
SELECT activation_procedure, is_activation_enabled, max_readers, execute_as = current_user,
       EXISTS (SELECT FROM broker.dm_broker_queue_monitors WHERE queue_id = object_id)
FROM broker.service_queues WHERE name = 'work';

-- Without a routine there is nothing to switch on.
SELECT broker_create_queue('"App".work');
SELECT * FROM settings;
SELECT broker_alter_queue('"App".work', activation_status => true);

-- Naming one switches it on, and it is stored with its schema.
SET search_path = "App", public;
SELECT broker_alter_queue('work', activation_procedure => '"Read"');
SELECT * FROM settings;
SELECT broker_alter_queue('work', activation_procedure => 'twice(broker.message)', activation_status => false);
SELECT * FROM settings;
SELECT broker_alter_queue('work', max_readers => 32767);
SELECT * FROM settings;
SELECT broker_alter_queue('work', activation_status => true, max_readers => 0);
SELECT * FROM settings;

-- Refusals
SELECT broker_alter_queue('work', max_readers => -1);
SELECT broker_alter_queue('work', max_readers => 32768);
SELECT broker_alter_queue('work', execute_as => 'regress_unknown');
SELECT broker_alter_queue('work', activation_procedure => 'unknown');
SELECT broker_alter_queue('work', activation_procedure => 'unknown()');
SELECT broker_alter_queue('work', activation_procedure => 'twice');
SELECT broker_alter_queue('work', activation_procedure => 'numeric_argument');
SELECT broker_alter_queue('work', activation_procedure => 'numeric_argument(int)');
SELECT broker_alter_queue('work', activation_procedure => 'trigger_function');
SELECT broker_alter_queue('work', activation_procedure => 'pg_temp.fleeting');

-- The routine may be dropped, and the settings cleared.
DROP FUNCTION twice(broker.message);
SELECT * FROM settings;
SELECT broker_alter_queue('work', reset => '{activation_procedure,max_readers,execute_as}');
SELECT * FROM settings;

SET client_min_messages = warning;
DROP SCHEMA "App" CASCADE;

-- The routine follows a rename of its schema, and a queue follows an extension that moves.
CREATE SCHEMA before;
CREATE PROCEDURE before.p() LANGUAGE sql AS '';
SELECT broker_create_queue('before.q', activation_procedure => 'before.p');
ALTER SCHEMA before RENAME TO after;
SELECT queue, activation_procedure FROM broker.service_queues WHERE name = 'q';
CREATE SCHEMA elsewhere;
CREATE EXTENSION tcn SCHEMA after;
ALTER EXTENSION tcn ADD VIEW after.q;
ALTER EXTENSION tcn SET SCHEMA elsewhere;
SELECT queue FROM broker.service_queues WHERE name = 'q';

-- A routine that could not be called by its name is refused.
CREATE PROCEDURE after.p(a integer DEFAULT 1) LANGUAGE sql AS '';
SELECT broker_alter_queue('elsewhere.q', activation_procedure => 'after.p()');
DROP EXTENSION tcn;
SET client_min_messages = warning;
DROP SCHEMA after, elsewhere CASCADE;
