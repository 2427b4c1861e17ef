-- Records every CREATE TABLE on the server, in whichever database.
--
-- The other databases need no extension. The server needs
-- shared_preload_libraries = 'broker'. Run it with psql -f as a superuser.

\set ON_ERROR_STOP on

CREATE EXTENSION IF NOT EXISTS broker;

CREATE TABLE public.created_tables (
    posted        timestamp NOT NULL,
    login         text,
    database_name text NOT NULL,
    schema_name   text NOT NULL,
    table_name    text NOT NULL,
    command       text
);

CREATE FUNCTION public.record_table(message broker.message) RETURNS void LANGUAGE sql AS $$
    INSERT INTO public.created_tables
    SELECT * FROM xmltable('/EVENT_INSTANCE[EventType = "CREATE_TABLE"]' PASSING (message.message_text::xml) COLUMNS
        posted        timestamp PATH 'PostTime',
        login         text PATH 'LoginName',
        database_name text PATH 'DatabaseName',
        schema_name   text PATH 'SchemaName',
        table_name    text PATH 'ObjectName',
        command       text PATH 'TSQLCommand/CommandText')
$$;

SELECT broker_create_queue('public.table_events', activation_procedure => 'public.record_table');
SELECT broker_create_service('table audit', 'public.table_events',
    '{http://schemas.microsoft.com/SQL/Notifications/PostEventNotification}');
SELECT broker_create_event_notification('new tables', '{CREATE_TABLE}', 'table audit', scope => 'server');
