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

-- The routine follows its own renames and moves, and no namesake's.
CREATE SCHEMA here;
CREATE SCHEMA there;
CREATE PROCEDURE here.p(broker.message) LANGUAGE sql AS '';
CREATE FUNCTION here.p(integer) RETURNS integer LANGUAGE sql AS 'SELECT 1';
SELECT broker_create_queue('here.q', activation_procedure => 'here.p', activation_status => false);
PREPARE routine AS SELECT activation_procedure FROM broker.service_queues WHERE name = 'q';
ALTER FUNCTION here.p(integer) RENAME TO namesake;
EXECUTE routine;
ALTER PROCEDURE here.p RENAME TO "P2";
EXECUTE routine;
ALTER ROUTINE here."P2" SET SCHEMA there;
EXECUTE routine;
CREATE EXTENSION tcn SCHEMA there;
ALTER EXTENSION tcn ADD PROCEDURE there."P2";
ALTER EXTENSION tcn SET SCHEMA here;
EXECUTE routine;
DROP EXTENSION tcn;

-- It can still be dropped and created again.
CREATE PROCEDURE here."P2"(broker.message) LANGUAGE sql AS '';
SELECT count(*) FROM broker_health() WHERE code = 'activation_routine_missing';

-- The role follows a rename, and a new role of its name inherits nothing.
CREATE ROLE regress_first LOGIN;
PREPARE runs_as AS
SELECT execute_as, execute_as_principal_id::regrole FROM broker.service_queues WHERE name = 'q';
SELECT broker_alter_queue('here.q', execute_as => 'regress_first');
ALTER ROLE regress_first RENAME TO regress_second;
CREATE ROLE regress_first LOGIN;
EXECUTE runs_as;
DROP ROLE regress_second, regress_first;
CREATE ROLE regress_first LOGIN;
CREATE ROLE regress_second LOGIN;
EXECUTE runs_as;
SELECT broker_alter_queue('here.q', activation_status => true);

-- REASSIGN OWNED passes it on.
SELECT broker_alter_queue('here.q', execute_as => 'regress_first');
REASSIGN OWNED BY regress_first TO regress_second;
EXECUTE runs_as;

-- A new owner alone does not change it.
ALTER VIEW here.q OWNER TO regress_second;
ALTER VIEW here.q OWNER TO regress_first;
EXECUTE runs_as;

-- Nor is it passed on if a third role could replace the routine.
CREATE ROLE regress_third;
ALTER VIEW here.q OWNER TO regress_second;
ALTER PROCEDURE here."P2" OWNER TO regress_third;
REASSIGN OWNED BY regress_second TO regress_first;
EXECUTE runs_as;

DROP SCHEMA here, there CASCADE;
DROP ROLE regress_first, regress_second, regress_third;
