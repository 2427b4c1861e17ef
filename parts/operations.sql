

-- Operations

CREATE FUNCTION @extschema@.broker_health(
    older_than interval DEFAULT '5 minutes', expiring_within interval DEFAULT '30 days')
RETURNS TABLE (severity text, code text, object text, problem text, remedy text)
LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_health IS
'Lists what is wrong with the broker in this database, worst first, each with a remedy in SQL';

CREATE FUNCTION @extschema@.broker_diagnose(
    from_service text, to_service text, contract text DEFAULT 'DEFAULT',
    broker_instance text DEFAULT NULL, encryption boolean DEFAULT false)
RETURNS TABLE (severity text, code text, object text, problem text, remedy text)
LANGUAGE c ROWS 2 AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_diagnose IS
'Lists what would stop a dialog between two services, by following its route and asking the far side';

CREATE FUNCTION @extschema@.broker_cleanup_conversations(
    service text DEFAULT NULL, states text[] DEFAULT '{DI,ER}', older_than interval DEFAULT '0',
    max_count bigint DEFAULT NULL, force boolean DEFAULT false, dry_run boolean DEFAULT false)
RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_cleanup_conversations IS
'Removes leaked endpoints without telling their far sides, and returns how many';

CREATE FUNCTION @extschema@.broker_diagram(format text DEFAULT 'mermaid') RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_diagram IS
'Draws services, queues, contracts and routes with their depths and faults, as mermaid or dot';

CREATE FUNCTION broker_internal.queue_stats() RETURNS TABLE (
    id integer, queue regclass, name text, is_enabled boolean, depth bigint, oldest timestamptz,
    delayed bigint, dead_letters bigint, blocked bigint,
    enqueued bigint, received bigint, rollbacks bigint, readers integer, waiters integer)
LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'broker_queue_stats';

CREATE VIEW broker.queue_stats WITH (security_barrier) AS
SELECT s.queue, s.name, s.is_enabled, s.depth, clock_timestamp() - s.oldest AS oldest_age,
       s.delayed, s.dead_letters, s.blocked, s.enqueued, s.received, s.rollbacks,
       s.readers, s.waiters, e.description AS last_error, e.logged_at AS last_error_time
FROM broker_internal.queue_stats() s
LEFT JOIN (SELECT DISTINCT ON (queue_id) queue_id, description, logged_at
           FROM broker_internal.error_log ORDER BY queue_id, id DESC) e ON e.queue_id = s.id;
COMMENT ON VIEW broker.queue_stats IS
'For each queue: what waits in it, its totals since the server started, its readers and its last error';
GRANT SELECT ON broker.queue_stats TO PUBLIC;

CREATE FUNCTION broker_internal.counters() RETURNS TABLE (name text, value bigint, description text)
LANGUAGE c ROWS 40 AS 'MODULE_PATHNAME', 'broker_counters';

CREATE VIEW broker.counters AS SELECT * FROM broker_internal.counters();
COMMENT ON VIEW broker.counters IS 'Totals for this database since the server started';
GRANT SELECT ON broker.counters TO pg_monitor;
