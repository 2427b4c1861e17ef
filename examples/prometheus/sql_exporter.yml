# Queries for prometheus-sql-exporter. Give each database that has the extension a connection,
# as a role in pg_monitor. If the extension is not in "public", change the schema of broker_health.
#
# Each query becomes the metric sql_NAME, with the labels "host" and "database", its own
# labels, and "col" for the name of the value.
jobs:
  - name: broker
    interval: 30s
    connections:
      - postgres://prometheus@localhost:5432/shop?sslmode=disable
    queries:
      - name: broker_queue
        help: What waits in each queue, its readers, and its totals since the server started.
        labels: [queue]
        values:
          [enabled, depth, oldest_age_seconds, delayed, dead_letters, blocked, readers, waiters,
           paused, leased, enqueued_total, received_total, rollbacks_total, acknowledged_total,
           lease_failures_total, expired_total, cancelled_total, duplicates_total]
        allow_zero_rows: true
        query: |
          SELECT name AS queue, is_enabled::int AS enabled, depth,
                 coalesce(extract(epoch FROM oldest_age), 0)::float8 AS oldest_age_seconds,
                 delayed, dead_letters, blocked, readers, waiters,
                 enqueued AS enqueued_total, received AS received_total, rollbacks AS rollbacks_total,
                 is_paused::int AS paused, leased, acknowledged AS acknowledged_total,
                 lease_failures AS lease_failures_total, expired AS expired_total,
                 cancelled AS cancelled_total, duplicates AS duplicates_total
          FROM broker.queue_stats

      - name: broker_counter
        help: Totals for the database since the server started.
        labels: [counter]
        values: [total]
        query: SELECT name AS counter, value AS total FROM broker.counters

      - name: broker_health
        help: The findings of broker_health(). A healthy database has none.
        labels: [severity, code, object]
        values: [findings]
        allow_zero_rows: true
        query: |
          SELECT severity, code, object, count(*) AS findings
          FROM public.broker_health() GROUP BY 1, 2, 3

      # The exporter keeps serving its last values when it cannot reach the database.
      - name: broker_checked
        help: When the database last answered.
        values: [timestamp_seconds]
        query: SELECT extract(epoch FROM now())::float8 AS timestamp_seconds FROM broker.databases
