-- Leases: jobs that are worked on outside a transaction.
\getenv srcdir PG_ABS_SRCDIR
\i :srcdir/sql/support/jobs.sql

SELECT broker_declare_queue('q', retry_delay => '0', max_attempts => 3, keep_finished => '1 hour');
SELECT broker_enqueue('q', '{"a": 1}'::jsonb, key => 'k', priority => 7, headers => '{"h": 2}', tenant => 't') AS id \gset
SELECT queue, queuing_order = :id, message_key, message_type_name, message_text, message_body, headers, tenant,
       priority, attempt, leased_until - now() BETWEEN '30 s' AND '5 min', broker_ack(token, '{"sent": true}')
FROM broker_lease('q');
SELECT state, attempts, result, finished_at BETWEEN run_at AND now(), leased_until FROM broker.jobs;

-- One job of a key at a time, spread over keys, by priority and then by age
SELECT broker_alter_queue('q', keep_finished => '0');
CALL await($$jobs('q') = 'nothing'$$);
SELECT count(broker_enqueue('q', body, key => nullif(left(body, 1), 'x'), priority => CASE body WHEN 'c1' THEN 9 ELSE 5 END))
FROM unnest('{a1,a2,x1,b1,b2,x2,c1}'::text[]) body;
SELECT lease('q', 2), lease('q'), lease('q');
SELECT jobs('q');
SELECT peek('q');
SELECT receive('q'), (SELECT count(*) FROM broker_receive('q', key => 'a'));
SELECT depth, leased, blocked FROM broker.queue_stats WHERE name = 'test.q';
SELECT broker_ack(token('a1')), broker_ack(token('a1')), broker_nack(token('a1')), broker_extend(token('a1'));
SELECT receive('q');
SELECT broker_ack_batch(ARRAY[token('x1'), token('x2'), token('x2'), token('c1'), token('a1')]), broker_ack_batch('{}');

-- A failure keeps the key, and the old token is void.
SELECT broker_nack(token('b1'), 'first');
SELECT jobs('q'), broker_ack(token('b1'));
SELECT lease('q');
SELECT broker_ack(token('b1', 1)), broker_nack(token('b1', 1)), broker_extend(token('b1', 1));
SELECT broker_nack(token('b1'), 'busy', retry_after => '1 hour', count_attempt => false);
SELECT jobs('q'), lease('q'), receive('q');
SELECT last_error, run_at > now() + '59 min' FROM broker.jobs WHERE message_text = 'b1';
SELECT broker_reschedule('q', now(), id('b1'));
SELECT lease('q');
SELECT broker_nack(token('b1'), repeat('é', 5000));
SELECT lease('q');
SELECT length(last_error) FROM broker.jobs WHERE message_text = 'b1';
SELECT broker_nack(token('b1'));
SELECT jobs('q'), lease('q');
SELECT message_text, attempts, last_error FROM broker.dead_letters;
SELECT broker_retry('q');
SELECT lease('q');
SELECT broker_ack(token('b1')), receive('q');

-- All of it is undone by a rollback, and a lease that is undone is no failure.
SELECT FROM broker_enqueue('q', 'r', key => 'r');
BEGIN; SELECT lease('q'); ROLLBACK;
SELECT lease('q');
BEGIN; SELECT broker_ack(token('r')); SELECT jobs('q'); ROLLBACK;
BEGIN; SAVEPOINT s; SELECT broker_nack(token('r'), give_up => true); ROLLBACK TO s; SELECT lease('q'); COMMIT;
SELECT jobs('q');

-- Extending keeps the token and the last length, and shows progress.
SELECT broker_extend(token('r'), '1 day', '{"percent": 40}');
SELECT broker_extend(token('r'));
SELECT progress, leased_until > now() + '23 hours' FROM broker.jobs;

-- A lease that runs out is a failure.  Its worker may still finish until the job goes out again.
SELECT broker_extend(token('r'), '1 ms');
CALL await($$jobs('q') = 'r:ready:1'$$);
SELECT last_error FROM broker.jobs;
SELECT broker_extend(token('r')), broker_nack(token('r'));
SELECT lease('q', length => '1 ms');
CALL await($$jobs('q') = 'r:ready:2'$$);
BEGIN; SELECT broker_ack(token('r')); ROLLBACK;
SELECT jobs('q'), broker_ack(token('r', 1)), broker_ack(token('r'));
SELECT FROM broker_enqueue('q', 'late');
SELECT lease('q', length => '1 ms');
CALL await($$jobs('q') = 'late:ready:1'$$);
BEGIN; SELECT receive('q'); ROLLBACK;
SELECT broker_ack(token('late'));
SELECT lease('q', length => '1 ms');
CALL await($$jobs('q') = 'late:dead:3'$$);
SELECT broker_purge('q');
SELECT acknowledged, lease_failures FROM broker.queue_stats WHERE name = 'test.q';

-- A lease can be ended without its token, with the same effects.  A job that was cancelled then goes.
SELECT broker_enqueue('q', 'orphan', key => 'k', unique_key => 'u') AS id \gset
SELECT FROM broker_enqueue('q', 'next', key => 'k');
SELECT broker_end_lease('q', :id), lease('q', length => '1 day');
BEGIN; SELECT broker_end_lease('q', :id); ROLLBACK;
SELECT jobs('q');
SELECT broker_end_lease('q', :id), broker_extend(token('orphan'));
SELECT message_text, state, attempts, last_error FROM broker.jobs ORDER BY queuing_order;
SELECT lease('q', length => '1 day');
SELECT broker_cancel('q', :id), broker_end_lease('q', unique_key => 'u'), broker_end_lease('q', :id);
SELECT jobs('q');
SELECT broker_purge('q');

-- The delay doubles up to its limit, and jitter spreads it.
SELECT broker_declare_queue('slow', retry_delay => '1 hour', max_retry_delay => '3 hours', retry_jitter => 0);
SELECT FROM broker_enqueue('slow', 's');
CREATE FUNCTION next_wait() RETURNS integer LANGUAGE sql AS $$
    SELECT broker_reschedule('slow', now(), id('s'));
    SELECT broker_nack(token) FROM broker_lease('slow');
    SELECT round(extract(epoch FROM run_at - now()) / 3600) FROM broker.jobs WHERE queue = 'slow';
$$;
SELECT next_wait() FROM generate_series(1, 4);
SELECT broker_purge('slow'), broker_alter_queue('slow', retry_jitter => 0.5);
SELECT FROM broker_enqueue_batch('slow', array_fill('j'::text, '{200}'));
SELECT count(*) FILTER (WHERE broker_nack(token)) FROM broker_lease('slow', NULL);
SELECT min(run_at) - now() BETWEEN '25 min' AND '40 min', max(run_at) - now() BETWEEN '80 min' AND '90 min'
FROM broker.jobs WHERE queue = 'slow';

-- Giving up applies on_poison at once.
CREATE FUNCTION give_up(policy text) RETURNS text LANGUAGE sql AS $$
    SELECT broker_declare_queue(policy, on_poison => policy, retry_delay => '0');
    SELECT broker_enqueue_batch(policy, '{p1,p2}', key => 'k');
    SELECT broker_nack(token, 'no', give_up => true) FROM broker_lease(policy);
    SELECT jobs(policy);
$$;
SELECT policy, give_up(policy) FROM unnest('{dead_letter,end_with_error,set_aside,ignore,disable}'::text[]) policy;
SELECT try($$lease('disable')$$), regexp_replace(disabled_reason, '\d+', 'N') FROM broker.service_queues WHERE name = 'disable';
SELECT message_text FROM broker_lease_any('{disable,ignore}');
SELECT broker_retry('disable'), lease('disable');

-- A job that was set aside returns behind the others of its key, also after a failed receive.
SELECT FROM broker_enqueue('set_aside', 'p3', key => 'k');
SELECT lease('set_aside'), broker_retry('set_aside'), lease('set_aside');
SELECT broker_alter_queue('set_aside', max_attempts => 1), broker_ack(token('p2'));
BEGIN; SELECT receive('set_aside', 1); ROLLBACK;
SELECT message_text FROM broker_receive('set_aside', wait => '1 min');
SELECT jobs('set_aside');

-- Several queues take turns, within a call and from one call to the next.
SELECT count(broker_enqueue_batch(broker_create_queue(name), array_fill(name, ARRAY[n])))
FROM (VALUES ('u', 9), ('v', 2), ('w', 9)) v (name, n);
SELECT (broker_lease_any('{u,v,w,u}')).queue FROM generate_series(1, 4);
SELECT queue, count(*) FROM broker_lease_any(ARRAY['u', 'v', 'w'], 9) GROUP BY 1 ORDER BY 1;
CALL broker_wait_any('{q,u}');
CALL broker_wait_any('{q,v}', '10 ms');
SELECT count(*) FROM broker_lease_any('{q,v}', wait => '10 ms');

-- max_leases counts leases however they end, and does not limit receives.
SELECT broker_declare_queue('few', max_leases => 2, retry_delay => '0');
SELECT FROM broker_enqueue_batch('few', '{f1,f2,f3,f4,f5,f6}');
BEGIN; SELECT lease('few'); ROLLBACK;
SELECT lease('few', 1), lease('few'), lease('few'), receive('few', 1);
SELECT broker_extend(token('f1')), lease('few');
BEGIN; SELECT broker_ack(token('f1')); SELECT broker_ack(token('f2')); SELECT lease('few', 1); ROLLBACK;
SELECT lease('few');
SELECT broker_ack(token('f1')), broker_nack(token('f2'));
SELECT lease('few');
SELECT broker_alter_queue('few', reset => '{max_leases}');
SELECT lease('few');

-- rate_limit is for receives and leases together, and a waiter goes on when it allows.
SELECT broker_declare_queue('paced', rate_limit => 3, rate_period => '1 hour');
SELECT FROM broker_enqueue_batch('paced', '{1,2,3,4,5}');
SELECT receive('paced', 1), lease('paced'), receive('paced'), lease('paced');
SELECT broker_alter_queue('paced', rate_limit => 1, rate_period => '50 ms');
SELECT message_text FROM broker_lease('paced', 5, wait => '1 min');
SELECT message_text FROM broker_receive('paced', 5, wait => '1 min');

-- Bad input
SELECT try(call, true) FROM unnest(ARRAY[
    $$broker_ack('nonsense')$$, $$broker_ack(NULL)$$, $$broker_ack_batch(ARRAY[token('f2'), 'x'])$$,
    $$broker_lease('q', lease => '0')$$, $$broker_lease('q', -1)$$, $$broker_lease('server')$$,
    $$broker_lease_any('{}')$$, $$broker_lease_any('{q,server}')$$, $$broker_lease_any('{q,NULL}')$$,
    $$broker_lease_any(array_fill('q'::regclass, '{101}'))$$, $$CALL broker_wait_any('{q}')$$,
    $$broker_ack(token('f2'), to_jsonb(repeat('x', 1100000)))$$]) call;
SELECT broker_ack(repeat('0', 68)), broker_ack(repeat('f', 68)),
       broker_ack(overlay(token('f2') PLACING '00000000' FROM 40)),
       broker_ack(overlay(token('f2') PLACING 'ffffffff' FROM 25));

-- A token is not enough without the right to receive.
CREATE ROLE regress_onlooker;
GRANT USAGE ON SCHEMA test TO regress_onlooker;
GRANT SELECT, INSERT ON few, leases TO regress_onlooker;
SET ROLE regress_onlooker;
SELECT try(call) FROM unnest(ARRAY[
    $$broker_lease('few')$$, $$broker_ack(token('f4'))$$, $$broker_nack(token('f4'))$$,
    $$broker_extend(token('f4'))$$, $$broker_cancel('few', 1)$$, $$broker_reschedule('few', now(), 1)$$,
    $$broker_drain('few')$$, $$broker_pause('few')$$, $$broker_replay('q')$$,
    $$broker_end_lease('few', 1)$$]) call;
SELECT DISTINCT queue FROM broker.jobs;
RESET ROLE;
DROP OWNED BY regress_onlooker;
DROP ROLE regress_onlooker;

SELECT * FROM broker_check();
SELECT broker_drop_queue('few'), broker_ack(token('f4'));
\i :teardown
