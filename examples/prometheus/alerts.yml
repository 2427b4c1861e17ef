# Alert rules for the metrics of sql_exporter.yml.
groups:
  - name: broker
    rules:
      - alert: BrokerError
        expr: sql_broker_health{severity="error"} > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.code }}: {{ $labels.object }} in {{ $labels.database }}"
          description: SELECT * FROM broker_health() gives the cause and the remedy.

      - alert: BrokerWarning
        expr: sql_broker_health{severity="warning"} > 0
        for: 10m
        annotations:
          summary: "{{ $labels.code }}: {{ $labels.object }} in {{ $labels.database }}"
          description: SELECT * FROM broker_health() gives the cause and the remedy.

      - alert: BrokerRollbacks
        expr: |
          increase(sql_broker_queue{col="rollbacks_total"}[10m])
            > ignoring (col) 0.1 * increase(sql_broker_queue{col="received_total"}[10m])
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Receives from {{ $labels.queue }} in {{ $labels.database }} keep being rolled back"
          description: last_error in broker.queue_stats may say why.

      - alert: BrokerUnwatched
        expr: time() - sql_broker_checked > 300 or absent(sql_broker_checked)
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: The broker's metrics are missing or out of date
          description: See the log of prometheus-sql-exporter.
