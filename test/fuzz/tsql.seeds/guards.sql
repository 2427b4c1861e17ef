IF NOT EXISTS (SELECT TOP 1 * FROM sys.service_queues q JOIN sys.schemas s ON q.schema_id = s.schema_id
  WHERE q.name = N'q' AND s.name = 'dbo' AND is_receive_enabled = 1) OR (OBJECT_ID('[dbo].q', 'SQ') IS NULL AND 'a' <> 'b')
BEGIN DROP QUEUE q; END ELSE IF (SELECT is_broker_enabled FROM sys.databases WHERE name = DB_NAME()) = 0 RETURN
IF (SELECT COUNT(*) FROM sys.objects WHERE object_id = OBJECT_ID('p') AND type IN ('P', 'PC')) > 0 DROP QUEUE q
IF EXISTS (SELECT 1 FROM sys.event_notifications WHERE parent_class = 1 AND parent_id = OBJECT_ID('q')) DROP QUEUE q
IF EXISTS (SELECT 1 FROM sys.endpoints WHERE type_desc = 'SERVICE_BROKER') OR SCHEMA_ID('s') IS NOT NULL DROP ENDPOINT e
