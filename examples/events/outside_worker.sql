-- Wakes a program outside the database when a queue has work.
--
-- Run this with psql -f, start outside_worker.sh, and try it with
--
--   SELECT broker_enqueue('reports', 'monthly sales');

\set ON_ERROR_STOP on

CREATE EXTENSION IF NOT EXISTS broker;

CREATE TABLE public.finished_reports (name text NOT NULL);

SELECT broker_create_queue('public.reports');

-- One queue of calls can serve any number of work queues: each event names its own.
SELECT broker_create_queue('public.calls');
SELECT broker_create_service('activator', 'public.calls',
    '{http://schemas.microsoft.com/SQL/Notifications/PostEventNotification}');
SELECT broker_create_event_notification('reports wait', '{QUEUE_ACTIVATION}', 'activator',
    scope => 'queue', queue => 'public.reports');
