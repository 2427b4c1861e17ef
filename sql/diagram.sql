\getenv srcdir PG_ABS_SRCDIR
\i :srcdir/sql/support/setup.sql

SELECT broker_send(broker_begin_dialog('client', 'server'), 'waiting');
SELECT broker_send(broker_begin_dialog('client', E'"];\n<b>&amp;|`#35; \\N é direction TB'), 'held');
SELECT broker_create_queue('jobs', status => false);
SELECT FROM broker_enqueue('jobs', delay => '1 day');
CALL await($$EXISTS (SELECT FROM broker_health() WHERE code = 'held_no_service')$$);

SELECT broker_diagram();
SELECT broker_diagram('DOT');

-- A user sees the queues that the views would show in detail.
CREATE ROLE regress_stranger;
SET ROLE regress_stranger;
SELECT broker_diagram();
RESET ROLE;
DROP ROLE regress_stranger;

SELECT try($$broker_diagram('png')$$, hint => true);
SELECT try($$broker_diagram(NULL)$$);

\i :teardown
