-- Copies the server's serious errors, of severity 17 and up, to a table.
--
-- The server needs shared_preload_libraries = 'broker'. Run it with psql -f as a
-- superuser, and try it with
--
--   DO $$ BEGIN RAISE 'the disk is full' USING ERRCODE = 'disk_full'; END $$;

\set ON_ERROR_STOP on

CREATE EXTENSION IF NOT EXISTS broker;

CREATE TABLE public.alerts (
    posted        timestamp NOT NULL,
    severity      integer NOT NULL,
    sqlstate      text NOT NULL,
    database_name text,
    login         text,
    message       text
);

-- An error in here is logged, but raises no further alert.
CREATE FUNCTION public.record_alerts(messages broker.message[]) RETURNS void LANGUAGE sql AS $$
    INSERT INTO public.alerts
    SELECT event.*
    FROM unnest(messages) AS m, xmltable('/EVENT_INSTANCE' PASSING (m.message_text::xml) COLUMNS
        posted        timestamp PATH 'PostTime',
        severity      integer PATH 'Severity',
        sqlstate      text PATH 'Error',
        database_name text PATH 'DatabaseName',
        login         text PATH 'LoginName',
        message       text PATH 'TextData') AS event
$$;

SELECT broker_create_queue('public.error_events', activation_procedure => 'public.record_alerts');
SELECT broker_create_service('alerts', 'public.error_events',
    '{http://schemas.microsoft.com/SQL/Notifications/PostEventNotification}');
SELECT broker_create_event_notification('serious errors', '{ERRORLOG}', 'alerts',
    scope => 'server', min_severity => 17);
