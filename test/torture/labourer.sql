-- A script for pgbench: a client that leases jobs of the workshop, and may be killed while it has them.
CALL take_jobs(NULL) \gset
\set effort random(0, 4)
\sleep :effort ms
CALL finish_jobs(':ids');
SELECT (':ids' = '{}')::integer AS is_idle \gset
\if :is_idle
CALL broker_wait_any(leased_queues(), :pause * interval '2 ms');
\endif
