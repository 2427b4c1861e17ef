\getenv srcdir PG_ABS_SRCDIR
\i :srcdir/sql/support/setup.sql
\i :srcdir/sql/support/tsql.sql

-- Each kind is created, altered and dropped.
CREATE PROCEDURE churn() LANGUAGE sql AS '';
SELECT run($$CREATE XML SCHEMA COLLECTION dbo.FarmForms AS N'<?xml version="1.0" encoding="utf-16"?>
    <schema xmlns="http://www.w3.org/2001/XMLSchema"><element name="litres" type="int"/></schema>';
CREATE MESSAGE TYPE [//farm/Milk] AUTHORIZATION dbo VALIDATION = VALID_XML WITH SCHEMA COLLECTION [dbo].[FarmForms]
CREATE MESSAGE TYPE [//farm/Thanks] VALIDATION = EMPTY
CREATE MESSAGE TYPE [//farm/Gossip]
CREATE CONTRACT [//farm/Delivery] ([//farm/Milk] SENT BY INITIATOR, [//farm/Thanks] SENT BY TARGET, [DEFAULT] SENT BY ANY)
CREATE QUEUE [dbo].[FarmPail] WITH STATUS = ON , RETENTION = ON , POISON_MESSAGE_HANDLING (STATUS = OFF)  ON [PRIMARY]
CREATE QUEUE FarmVat WITH ACTIVATION (PROCEDURE_NAME = dbo.Churn, MAX_QUEUE_READERS = 3, EXECUTE AS N'dbo')
CREATE SERVICE Farm ON QUEUE farmpail
CREATE SERVICE FarmDairy ON QUEUE dbo.FARMVAT ([//farm/Delivery], [DEFAULT])
CREATE BROKER PRIORITY FarmFirst FOR CONVERSATION
    SET (CONTRACT_NAME = [//farm/Delivery], LOCAL_SERVICE_NAME = ANY, REMOTE_SERVICE_NAME = N'FarmDairy', PRIORITY_LEVEL = 9)
CREATE BROKER PRIORITY FarmRest FOR CONVERSATION$$);
SELECT replace(defined('farm'), quote_literal(current_user), 'ME');

SELECT outcome, count(*) FROM broker_exec($$
ALTER XML SCHEMA COLLECTION FarmForms ADD '<schema xmlns="http://www.w3.org/2001/XMLSchema"><element name="fat"/></schema>'
ALTER MESSAGE TYPE [//farm/Milk] VALIDATION = WELL_FORMED_XML
ALTER QUEUE FarmPail WITH STATUS = OFF, RETENTION = OFF, POISON_MESSAGE_HANDLING (STATUS = ON),
    ACTIVATION (PROCEDURE_NAME = Churn, EXECUTE AS SELF)
ALTER QUEUE FarmVat WITH ACTIVATION (DROP)
ALTER QUEUE FarmVat REBUILD WITH (MAXDOP = 2) ALTER QUEUE FarmVat REORGANIZE ALTER QUEUE FarmVat MOVE TO [Fast]
ALTER SERVICE Farm ON QUEUE FarmVat
ALTER SERVICE FarmDairy (DROP CONTRACT [DEFAULT], ADD CONTRACT [https://schemas.microsoft.com/SQL/Notifications/PostEventNotification])
ALTER BROKER PRIORITY FarmFirst FOR CONVERSATION SET (CONTRACT_NAME = ANY, LOCAL_SERVICE_NAME = Farm, PRIORITY_LEVEL = DEFAULT)
$$) GROUP BY 1 ORDER BY 1;
SELECT replace(defined('farm'), quote_literal(current_user), 'ME');

SELECT run($$CREATE EVENT NOTIFICATION FarmWake ON QUEUE FarmVat WITH FAN_IN FOR QUEUE_ACTIVATION TO SERVICE 'FarmDairy', 'Current Database'
CREATE EVENT NOTIFICATION FarmAudit ON DATABASE FOR create_table, DDL_VIEW_EVENTS TO SERVICE N'FarmDairy', N'current database'
IF EXISTS (SELECT * FROM sys.event_notifications WHERE name = N'FarmWake' AND parent_class = 1 AND parent_id = OBJECT_ID(N'[dbo].[FarmVat]'))
    CREATE EVENT NOTIFICATION FarmOff ON QUEUE FarmVat FOR BROKER_QUEUE_DISABLED TO SERVICE 'FarmDairy', 'current database'$$);
SELECT defined('create_event_notification');
BEGIN;
SELECT broker_drop_service('FarmDairy');
SELECT DISTINCT defined('event.notification');
ROLLBACK;
SELECT broker_translate($$CREATE EVENT NOTIFICATION Errors ON SERVER FOR ERRORLOG
    TO SERVICE 'FarmDairy', '8140a771-3c4b-4479-8ac0-81008ab17984' WHERE severity >= 17$$);

SELECT count(*) FROM broker_exec($$
DROP EVENT NOTIFICATION FarmWake, FarmOff ON QUEUE FarmVat DROP EVENT NOTIFICATION FarmAudit ON DATABASE
DROP BROKER PRIORITY FarmFirst DROP BROKER PRIORITY FarmRest DROP SERVICE Farm DROP SERVICE FarmDairy
DROP QUEUE FarmPail DROP QUEUE [dbo].[FarmVat] DROP QUEUE IF EXISTS FarmVat DROP CONTRACT [//farm/Delivery]
DROP MESSAGE TYPE [//farm/Milk] DROP MESSAGE TYPE [//farm/Thanks] DROP MESSAGE TYPE [//farm/Gossip]
DROP XML SCHEMA COLLECTION dbo.FarmForms$$);
SELECT defined('farm');

-- The database's switches.
SELECT run($$ALTER DATABASE Farm SET DISABLE_BROKER, TRUSTWORTHY ON, HONOR_BROKER_PRIORITY ON WITH ROLLBACK IMMEDIATE
ALTER DATABASE Farm SET RECOVERY SIMPLE, FILESTREAM (NON_TRANSACTED_ACCESS = OFF) WITH NO_WAIT
ALTER DATABASE msdb SET ENABLE_BROKER$$);
SELECT is_broker_enabled, is_broker_priority_honored FROM broker.databases;
SELECT broker_translate('ALTER DATABASE CURRENT SET NEW_BROKER ALTER DATABASE CURRENT SET ERROR_BROKER_CONVERSATIONS');
SELECT count(*) FROM broker_exec('ALTER DATABASE CURRENT SET ENABLE_BROKER, HONOR_BROKER_PRIORITY OFF');

-- A missing procedure is remembered, and activation stays off until it is there.
SELECT run($$CREATE QUEUE Late WITH ACTIVATION (STATUS = ON, PROCEDURE_NAME = Later, MAX_QUEUE_READERS = 2, EXECUTE AS OWNER)
ALTER QUEUE Late WITH ACTIVATION (STATUS = ON)$$);
SELECT activation_procedure, is_activation_enabled, max_readers FROM broker.service_queues WHERE name = 'late';
SELECT severity, code FROM broker_health() WHERE code LIKE 'activation%';
CREATE PROCEDURE later() LANGUAGE sql AS '';
SELECT run('ALTER QUEUE Late WITH ACTIVATION (STATUS = ON) ALTER QUEUE Late WITH ACTIVATION (PROCEDURE_NAME = Churn)');
SELECT activation_procedure, is_activation_enabled, max_readers FROM broker.service_queues WHERE name = 'late';
SELECT try($$broker_set_activation('late', 'pg_temp.nothing')$$), try($$broker_set_activation('late', 'dialog')$$);

-- Schemas: the script's own, and dbo where there is one.
BEGIN;
CREATE SCHEMA dbo;
SELECT run($$CREATE SCHEMA Barn AUTHORIZATION dbo CREATE QUEUE [Barn]."Hay ""Loft"""
CREATE QUEUE Both CREATE SERVICE s ON QUEUE dbo.Both CREATE QUEUE Bare CREATE QUEUE Farm.dbo.[a]]b] CREATE QUEUE Farm..[Order]$$);
SELECT run('CREATE SERVICE t ON QUEUE [A]]B]');
SELECT defined('create_queue');
ROLLBACK;

-- A script applies wholly or not at all, and an error says where it was.
\set SHOW_CONTEXT errors
SELECT * FROM broker_exec(E'CREATE QUEUE First\nGO\n  CREATE SERVICE s ON QUEUE First ([default])');
\set SHOW_CONTEXT never
SELECT to_regclass('first');

\i :teardown
