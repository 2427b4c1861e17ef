-- Declaring, pausing and draining queues; headers, times, cancelling and history.
\getenv srcdir PG_ABS_SRCDIR
\i :srcdir/sql/support/jobs.sql

CREATE TABLE done (body text, headers jsonb, number serial);
CREATE PROCEDURE work(m broker.message) LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO done VALUES (m.message_text, broker_headers(m));
    IF m.message_text = 'hourly' THEN
        PERFORM broker_enqueue('q', 'hourly', delay => '1 hour');
    ELSIF m.message_text = 'bad' THEN
        RAISE 'cannot do that';
    END IF;
END
$$;
CREATE VIEW options AS
SELECT is_receive_enabled, is_paused, activation_procedure, on_poison, max_attempts, retry_delay, max_retry_delay,
       retry_jitter, keep_finished, rate_limit, rate_period, max_leases
FROM broker.service_queues WHERE name = 'q';

-- Declare makes the queue match the call, and leaves its status and pause alone.
SELECT broker_declare_queue('q'), broker_declare_queue('q');
TABLE options;
SELECT broker_declare_queue('q', activation_procedure => 'work', max_attempts => 2, max_retry_delay => '1 min',
                            retry_jitter => 1, keep_finished => '1 day', rate_limit => 5, rate_period => '1 min',
                            max_leases => 7)
FROM generate_series(1, 2);
TABLE options;
SELECT line FROM string_to_table(broker_script(), E'\n') line WHERE line ~ 'create_queue.*test\.q';
SELECT broker_pause('q'), broker_pause('q'), broker_alter_queue('q', status => false);
SELECT broker_declare_queue('q'), broker_declare_queue('q');
TABLE options;
SELECT broker_alter_queue('q', status => true);
SELECT line FROM string_to_table(broker_script(), E'\n') line WHERE line ~ 'pause';

-- A paused queue accepts jobs and hands out none.
SELECT FROM broker_enqueue('q', 'a', key => 'k');
SELECT receive('q'), lease('q'), broker_get_conversation_group('q'),
       (SELECT count(*) FROM broker_receive('q', key => 'k', wait => '10 ms'));
SELECT severity, code, problem, remedy FROM broker_health(older_than => '0') WHERE object = 'test.q';
SELECT broker_resume('q'), broker_resume('q'), receive('q');

-- What is for jobs is refused for dialogs, in either order.
SELECT try(call) FROM unnest(ARRAY[
    $$broker_pause('server')$$, $$broker_declare_queue('server')$$, $$broker_drain('server')$$,
    $$broker_cancel('server', 1)$$, $$broker_reschedule('server', now(), 1)$$, $$broker_replay('server')$$,
    $$broker_alter_queue('server', rate_limit => 1)$$, $$broker_alter_queue('server', on_poison => 'set_aside')$$,
    $$broker_alter_queue('server', max_retry_delay => '1 min', retry_jitter => 0.1)$$,
    $$broker_create_service('s', broker_create_queue('kept', keep_finished => '1 day'))$$,
    $$broker_alter_service('server', broker_create_queue('few', max_leases => 1))$$]) call;

-- Headers, on the queue and after a receive
SELECT FROM broker_enqueue_batch('q', '{h1,h2}', headers => '{"traceparent": "00-ab"}');
SELECT FROM broker_enqueue('q', 'h3');
SELECT message_text, broker_headers(q) FROM q;
SELECT q FROM q LIMIT 1 \gset
SELECT message_text, broker_headers(m) FROM broker_receive('q', NULL) m;
SELECT broker_headers(:'q'::q);
CREATE ROLE regress_guesser;
SELECT broker_enqueue('q', 'secret', headers => '{"password": "x"}') AS id \gset
SET ROLE regress_guesser;
SELECT broker_headers(m) FROM (SELECT :id::bigint AS queuing_order) m;
RESET ROLE;
DROP ROLE regress_guesser;
SELECT broker_purge('q');

-- Drain runs the handler here and now, on what is due within the time.
SELECT try($$broker_drain('q')$$, true);
SELECT broker_declare_queue('q', activation_procedure => 'work', activation_status => false, rate_limit => 1);
BEGIN;
SELECT FROM broker_enqueue_batch('q', '{d1,d2}', headers => '{"n": 1}');
SELECT FROM broker_enqueue('q', 'tomorrow', run_at => now() + '1 day');
SELECT FROM broker_enqueue('q', 'hourly');
SELECT broker_drain('q'), broker_drain('q'), broker_drain('q', '210 min');
SELECT body, headers FROM done ORDER BY number;
SELECT jobs('q');
SELECT FROM broker_enqueue('q', 'bad');
SELECT broker_drain('q');
ROLLBACK;
SELECT broker_declare_queue('q', keep_finished => '1 day', retry_delay => '1 hour');

-- run_at and expires_at
SELECT FROM broker_enqueue('q', 'past', run_at => '-infinity');
SELECT FROM broker_enqueue('q', 'future', run_at => '2090-01-01 UTC');
SELECT jobs('q'), (SELECT run_at = '2090-01-01 UTC' FROM broker.jobs WHERE message_text = 'future');
BEGIN;
SELECT FROM broker_enqueue('q', 'stale', expires_at => '2000-01-01 UTC');
SELECT FROM broker_enqueue('q', 'k1', key => 'k', expires_at => now());
SELECT FROM broker_enqueue('q', 'k2', key => 'k', expires_at => 'infinity');
SELECT receive('q');
COMMIT;
SELECT FROM broker_enqueue('q', 'never', delay => '1 hour', expires_at => now() + '20 ms');
CALL await($$expired = 3 FROM broker.queue_stats WHERE name = 'test.q'$$);
SELECT jobs('q');

-- A job does not expire while it runs.  If it fails then, it does, and frees its key.
BEGIN;
SELECT FROM broker_enqueue('q', 'e1', key => 'e', expires_at => clock_timestamp() + '1 s');
SELECT FROM broker_enqueue('q', 'e2', key => 'e');
SELECT lease('q');
COMMIT;
CALL await($$expires_at < clock_timestamp() FROM broker.jobs WHERE message_text = 'e1'$$);
SELECT lease('q'), broker_nack(token('e1'));
SELECT message_text FROM broker_receive('q', wait => '1 min');

-- Cancel, in each state
SELECT broker_declare_queue('c', keep_finished => '1 day', retry_delay => '1 hour');
SELECT FROM broker_enqueue_batch('c', '{running,retrying,dead,finishing}');
SELECT lease('c'), broker_nack(token('retrying')), broker_nack(token('dead'), give_up => true);
SELECT FROM broker_enqueue('c', 'ready', priority => 1);
SELECT FROM broker_enqueue('c', 'delayed', delay => '1 day');
SELECT broker_cancel('q', id('ready')), broker_cancel('c', 0);
SELECT message_text, broker_reschedule('c', now() + '1 hour', queuing_order) FROM broker.jobs
WHERE queue = 'c' AND state IN ('running', 'dead') ORDER BY queuing_order;
SELECT bool_and(broker_cancel(queue, queuing_order)) FROM broker.jobs WHERE queue = 'c';
SELECT jobs('c');
SELECT broker_extend(token('running')), broker_nack(token('running')), broker_ack(token('finishing'));
SELECT jobs('c'), broker_cancel('c', id('ready')), peek('c');

-- Rescheduling takes a job that has not started out of its key's order.
SELECT FROM broker_enqueue_batch('c', '{r1,r2,r3}', key => 'r');
SELECT broker_reschedule('c', now() + '1 day', id('r1')), broker_reschedule('c', now(), id('r2'));
SELECT receive('c', 1), broker_reschedule('c', now() + '10 ms', id('r1'));
CALL await($$state = 'ready' FROM broker.jobs WHERE message_text = 'r1'$$);

-- One whose receive has failed keeps its count and its place.
BEGIN; SELECT receive('c', 1); ROLLBACK;
CALL await($$jobs('c') LIKE '% r1:blocked r2:done:1 r3:retrying:1'$$);
SELECT broker_reschedule('c', now(), id('r3'));
SELECT message_text, attempt FROM broker_receive('c', NULL);
SELECT receive('c');

-- Replay makes new jobs of finished ones.
SELECT broker_replay('c', id('r2')), broker_replay('c', 0), broker_replay('c', until => '2020-01-01');
SELECT broker_replay('c', since => (SELECT finished_at FROM broker.jobs WHERE message_text = 'r3'));
SELECT message_text, message_key, attempt FROM broker_receive('c', NULL);

-- Finished jobs keep no message type alive, and go when their time is over.
SELECT broker_create_message_type('gone');
SELECT FROM broker_enqueue('c', repeat('long', 100000), 'gone');
SELECT length(receive('c')), broker_drop_message_type('gone');
SELECT length(message_body), message_type_name, regexp_replace(try(format('broker_replay(%L, %s)', queue, queuing_order)), 'job \d+', 'job N')
FROM broker.jobs WHERE message_text LIKE 'long%';
SELECT broker_alter_queue('c', keep_finished => '1 ms');
CALL await($$jobs('c') = 'nothing'$$);

-- Crowds of jobs that fall due or expire at one time
SELECT FROM broker_enqueue_batch('c', array_fill('stale'::text, '{6000}'), expires_at => now());
SELECT FROM broker_enqueue_batch('c', ARRAY(SELECT generate_series(1, 6000)::text), key => 'k', run_at => clock_timestamp() + '50 ms');
CALL await($$(depth, delayed, expired) = (6000, 0, 6000) FROM broker.queue_stats WHERE name = 'test.c'$$);
SELECT count(*), bool_and(message_text = ordinality::text) FROM broker_receive('c', NULL) WITH ORDINALITY;
CALL await($$jobs('c') = 'nothing'$$);

-- A query by id reads a few pages, however long the queue.
SELECT broker_enqueue_batch('c', array_fill('x'::text, '{20000}')) + 10000 AS ready,
       broker_enqueue_batch('c', array_fill('y'::text, '{20000}'), delay => '1 day') + 10000 AS delayed \gset
CREATE FUNCTION pages_read(id bigint) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    plan json;
BEGIN
    FOR i IN 1 .. 2 LOOP
        EXECUTE format('EXPLAIN (ANALYZE, BUFFERS, FORMAT json) SELECT * FROM broker.jobs WHERE queue = %L AND queuing_order = %s',
                       'c', id) INTO plan;
    END LOOP;
    RETURN (plan #>> '{0,Plan,Shared Hit Blocks}')::integer < 50 AND (plan #>> '{0,Plan,Actual Rows}')::numeric = 1;
END
$$;
SELECT pages_read(:ready), pages_read(:delayed);
SELECT current_schema || '.c' AS qualified \gset
SELECT queue = :'qualified', queue <> :'qualified', queue = 'C', queue = 'missing' FROM broker.jobs WHERE queuing_order = :ready;
-- Our operator for a regclass must not change what a query of the catalogs means.
SELECT '1259' = 'pg_class'::regclass, '1259' = 'pg_type'::regclass;
SELECT state FROM broker.jobs WHERE queuing_order IN (:ready, NULL, :delayed, :ready) ORDER BY 1;
SET plan_cache_mode = force_generic_plan;
PREPARE by_id(bigint) AS SELECT state FROM broker.jobs WHERE $1 = queuing_order AND queue = 'c'::regclass;
EXECUTE by_id(:ready);
EXECUTE by_id(NULL);
SELECT (SELECT state FROM broker.jobs WHERE queuing_order = id) FROM unnest(ARRAY[:ready, :delayed, 0]) id;

-- Bad input
SELECT try(call, true) FROM unnest(ARRAY[
    $$broker_enqueue('q', headers => '[]')$$, $$broker_enqueue('q', headers => jsonb_build_object('a', repeat('x', 65536)))$$,
    $$broker_enqueue('q', delay => '1 s', run_at => now())$$, $$broker_enqueue('q', run_at => 'infinity')$$,
    $$broker_enqueue('q', tenant => repeat('x', 257))$$, $$broker_cancel('q')$$, $$broker_cancel('q', 1, 'a')$$,
    $$broker_reschedule('q', NULL, 1)$$, $$broker_headers(ROW(1))$$, $$broker_declare_queue('q', retry_jitter => 'NaN')$$,
    $$broker_declare_queue('q', rate_limit => 0)$$, $$broker_declare_queue('q', rate_period => '0')$$,
    $$broker_declare_queue('done')$$]) call;

SELECT * FROM broker_check();
SET client_min_messages = warning;
\i :teardown
