-- Messages whose receive keeps being undone.
\pset format unaligned
\pset tuples_only on
\set VERBOSITY sqlstate

SELECT broker_create_queue('work');

-- Receives, as "body#attempt".
CREATE FUNCTION pg_temp.take(top bigint DEFAULT 1, wait interval DEFAULT '0') RETURNS text LANGUAGE sql
AS $$ SELECT string_agg(message_text || '#' || attempt, ' ') FROM broker_receive('work', top, wait) $$;

-- The same, undone by a caught exception.
CREATE FUNCTION pg_temp.fail(top bigint DEFAULT 1, wait interval DEFAULT '0') RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    taken text;
BEGIN
    taken := pg_temp.take(top, wait);
    RAISE 'undo';
EXCEPTION WHEN raise_exception THEN
    RETURN taken;
END $$;

CREATE FUNCTION pg_temp.put(bodies text[], key text DEFAULT NULL) RETURNS void LANGUAGE sql
AS $$ SELECT broker_enqueue_batch('work', bodies, key => key) $$;

CREATE FUNCTION pg_temp.await(condition text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    done boolean;
BEGIN
    FOR i IN 1..6000 LOOP
        EXECUTE 'SELECT ' || condition INTO done;
        EXIT WHEN done;
        PERFORM pg_sleep(0.01);
    END LOOP;
    RETURN done;
END $$;

CREATE TEMP VIEW state AS
SELECT is_receive_enabled, regexp_replace(disabled_reason, '[0-9a-f-]{36}|(?<=order )\d+', 'N', 'g')
FROM broker.service_queues WHERE name = 'work';
CREATE TEMP VIEW dead AS
SELECT message_text, attempts, last_error FROM broker.dead_letters WHERE queue = 'work'::regclass
ORDER BY queuing_order;

-- Every way of undoing a receive counts, and the fifth stops the very next one.
SELECT pg_temp.put('{bad,good}');
BEGIN;
SELECT pg_temp.take();
ROLLBACK;
BEGIN;
SAVEPOINT s;
SELECT pg_temp.take();
ROLLBACK TO s;
COMMIT;
SELECT pg_temp.fail();
BEGIN;
SELECT pg_temp.take();
PREPARE TRANSACTION 'regress_poison';
ROLLBACK PREPARED 'regress_poison';
SELECT message_text, attempt FROM work ORDER BY queuing_order;
SELECT * FROM state;
SELECT message_text::int FROM broker_receive('work');
SELECT pg_temp.take();
SELECT broker_get_conversation_group('work');
SELECT * FROM state;
SELECT message_text FROM work ORDER BY queuing_order;
SELECT pg_temp.await($$EXISTS (SELECT FROM broker.errors WHERE queue = 'work'::regclass AND description ~ 'disabled')$$);
SELECT * FROM state;

-- Switching it on starts the count again, and so does broker_retry.
SELECT broker_alter_queue('work', status => true, max_attempts => 2);
SELECT * FROM state;
SELECT pg_temp.fail() FROM generate_series(1, 2);
SELECT * FROM state;
SELECT broker_retry('work');
SELECT pg_temp.fail() FROM generate_series(1, 2);

-- broker_discard removes the culprit and switches the queue on.
SELECT min(queuing_order) AS bad, max(queuing_order) AS good FROM work \gset
SELECT broker_discard('work', :good);
SELECT broker_discard('work', :bad);
SELECT * FROM state;
SELECT pg_temp.take(NULL);

-- Counts are per message.
SELECT pg_temp.put('{1,2,3}');
SELECT pg_temp.fail(), pg_temp.take() FROM generate_series(1, 3);

-- These do not count: an empty receive, a group lock, a purge, an end.
SELECT count(pg_temp.fail()) FROM generate_series(1, 3);
SELECT broker_alter_queue('work', max_attempts => 3), pg_temp.put('{one-way}', 'k');
CREATE FUNCTION pg_temp.undo(call text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE 'SELECT ' || call;
    RAISE 'undo';
EXCEPTION WHEN raise_exception THEN
END $$;
SELECT count(pg_temp.undo($$broker_get_conversation_group('work')$$)) FROM generate_series(1, 3);
SELECT count(pg_temp.undo($$broker_purge('work')$$)) FROM generate_series(1, 3);
SELECT pg_temp.fail();

-- Nor do they, or a vacuum, wipe out what has been counted.
SELECT pg_temp.undo($$broker_purge('work')$$);
SELECT pg_temp.fail();
VACUUM (FREEZE) broker_internal.message;
SELECT pg_temp.take();

SELECT broker_create_queue('front');
SELECT broker_create_service('front', 'front'), broker_create_service('work', 'work', '{DEFAULT}');
SELECT broker_send(broker_begin_dialog('front', 'work'), 'on a dialog');
SELECT count(pg_temp.undo(format('broker_end_conversation(%L)', conversation_handle))) FROM work, generate_series(1, 3);
SELECT pg_temp.take();
SELECT broker_drop_service('work');

-- A batch that fails comes again one message at a time.
SELECT pg_temp.put('{1,2,3}', 'k');
SELECT pg_temp.fail(NULL);
SELECT pg_temp.put('{4,5}', 'k');
SELECT pg_temp.take(NULL) FROM generate_series(1, 4);

-- A transaction counts against every queue that it received from.
SELECT broker_create_queue('second', max_attempts => 1), broker_alter_queue('work', max_attempts => 1);
SELECT pg_temp.put('{1}'), broker_enqueue('second', '2') > 0;
SELECT pg_temp.undo($$broker_receive('work'), broker_receive('second')$$);
SELECT name, is_receive_enabled FROM broker.service_queues WHERE name IN ('work', 'second') ORDER BY 1;

-- 'ignore'
SELECT broker_alter_queue('work', status => true, on_poison => 'IGNORE');
SELECT max(pg_temp.fail()) FROM generate_series(1, 8);
SELECT pg_temp.take();

-- 'dead_letter' parks the message and those behind it.  All others flow.
SELECT broker_alter_queue('work', on_poison => 'dead_letter', max_attempts => 2);
SELECT pg_temp.put('{a1,a2}', 'a'), pg_temp.put('{b1}', 'b');
SELECT pg_temp.fail();
SELECT message_text::int FROM broker_receive('work');
SELECT * FROM dead;
SELECT pg_temp.put('{a3}', 'a'), pg_temp.put('{keyless,other}');
SELECT pg_temp.take(NULL);
SELECT pg_temp.fail() FROM generate_series(1, 2);
SELECT pg_temp.take(NULL) FROM generate_series(1, 2);
SELECT * FROM dead;
SELECT broker_retry('work', queuing_order) FROM broker.dead_letters WHERE message_text = 'a1';
SELECT pg_temp.take(NULL);
SELECT broker_retry('work');
SELECT pg_temp.take(NULL);
SELECT broker_retry('work');

-- Discarding frees the line, and a purge takes dead letters.
SELECT pg_temp.put('{a1,a2,a3}', 'a');
SELECT pg_temp.fail() FROM generate_series(1, 2);
SELECT queuing_order AS bad FROM broker.dead_letters WHERE message_text = 'a1' \gset
SELECT pg_temp.undo(format($$broker_discard('work', %s)$$, :bad));
SELECT pg_temp.take();
SELECT * FROM dead;
SELECT broker_discard('work', :bad);
SELECT broker_discard('work', :bad);
SELECT broker_retry('work', :bad);
SELECT broker_discard('work', NULL);
SELECT pg_temp.fail() FROM generate_series(1, 2);
SELECT broker_purge('work');
SELECT * FROM dead;

-- A dead letter can be seen and retried at once, wherever the housekeeper has got to.
SELECT broker_alter_queue('work', max_attempts => 1), pg_temp.put('{again}');
DO $$
BEGIN
    FOR i IN 1..300 LOOP
        ASSERT pg_temp.fail() = 'again#1';
        COMMIT;
        PERFORM count(*) FROM generate_series(1, i * 10);
        ASSERT (SELECT count(*) FROM dead) = 1;
        ASSERT broker_retry('work') = 1;
        COMMIT;
    END LOOP;
END $$;
SELECT broker_alter_queue('work', max_attempts => 2), pg_temp.take();

-- Of several receives that are undone together, the last is blamed.
SELECT pg_temp.put(array_agg(i::text)) FROM generate_series(1, 3000) i;
SELECT count(pg_temp.undo($$count(pg_temp.take()) FROM generate_series(1, 3000)$$)) FROM generate_series(1, 2);
SELECT * FROM dead;
SELECT count(pg_temp.take()) FROM generate_series(1, 3000);
SELECT broker_purge('work');

-- Discarding with an error ends the dialog.
SELECT broker_create_service('work', 'work', '{DEFAULT}');
SELECT broker_begin_dialog('front', 'work') AS h \gset
SELECT broker_send_batch(:'h', '{d1,d2}');
SELECT pg_temp.fail() FROM generate_series(1, 2);
SELECT broker_discard('work', queuing_order, 42, 'cannot be done') FROM broker.dead_letters WHERE message_text = 'd1';
SELECT (broker_error_details(message_body)).* FROM broker_receive('front', conversation_handle => :'h');
SELECT count(*) FROM work;

-- 'end_with_error' ends the dialog and keeps its unread messages.
SELECT broker_alter_queue('work', on_poison => 'end_with_error');
SELECT broker_begin_dialog('front', 'work') AS h \gset
SELECT broker_send_batch(:'h', '{e1,e2,e3}');
SELECT broker_send(broker_begin_dialog('front', 'work'), 'other');
SELECT pg_temp.fail();
SELECT message_text::int FROM broker_receive('work');
SELECT pg_temp.take(NULL) FROM generate_series(1, 2);
SELECT (broker_error_details(message_body)).* FROM broker_receive('front', wait => '1 min', conversation_handle => :'h');
SELECT broker_end_conversation(:'h');
SELECT message_text, message_sequence_number, service_name, far_service, attempts, last_error
FROM broker.dead_letters WHERE queue = 'work'::regclass ORDER BY queuing_order;
SELECT broker_discard('work', queuing_order) FROM broker.dead_letters WHERE message_text = 'e1';
SELECT broker_retry('work');
SELECT pg_temp.take(NULL);
SELECT broker_drop_service('work');

-- A one-way message has no dialog to end, and is parked.
SELECT pg_temp.put('{one-way}');
SELECT pg_temp.fail() FROM generate_series(1, 3);
SELECT * FROM dead;
SELECT broker_purge('work');

-- retry_delay doubles, and later messages of the key wait behind.
SELECT broker_alter_queue('work', on_poison => 'dead_letter', max_attempts => 4, retry_delay => '50 ms');
SELECT pg_temp.put('{a1,a2}', 'a');
SELECT clock_timestamp() AS start \gset
SELECT pg_temp.fail(1, '1 min'), clock_timestamp() >= :'start'::timestamptz + interval '0 ms';
SELECT pg_temp.fail(1, '1 min'), clock_timestamp() >= :'start'::timestamptz + interval '50 ms';
SELECT pg_temp.fail(1, '1 min'), clock_timestamp() >= :'start'::timestamptz + interval '150 ms';
SELECT pg_temp.fail(1, '1 min'), clock_timestamp() >= :'start'::timestamptz + interval '350 ms';
SELECT * FROM dead;
SELECT broker_retry('work');
SELECT broker_alter_queue('work', retry_delay => '1 hour');
SELECT pg_temp.put('{b1}', 'b');
SELECT pg_temp.fail();
SELECT pg_temp.take(NULL) FROM generate_series(1, 2);
SELECT * FROM dead;

-- The last receive is blamed, so a dead letter can have a message before it.  The rest keep their order.
SELECT broker_create_service('twice', broker_create_queue('twice', on_poison => 'dead_letter', max_attempts => 1), '{DEFAULT}');
SELECT broker_send_batch(broker_begin_dialog('twice', 'twice'), '{1,2,3}');
BEGIN;
SELECT message_text FROM broker_receive('twice');
SELECT message_text FROM broker_receive('twice');
ROLLBACK;
SELECT message_text, broker_discard(queue, queuing_order) FROM broker.dead_letters WHERE queue = 'twice'::regclass;
SELECT code FROM broker_check();
SELECT message_text FROM broker_receive('twice');
SELECT message_text FROM broker_receive('twice');
SELECT count(*) FROM broker_check();
SELECT broker_drop_service('twice'), broker_drop_queue('twice');

-- Bad settings
SELECT broker_alter_queue('work', on_poison => 'explode');
SELECT broker_alter_queue('work', max_attempts => 0);
SELECT broker_alter_queue('work', retry_delay => '-1 s');

DROP VIEW state, dead, work, front, second;
SELECT count(broker_drop_queue(format('%I.%I', schema_name, name))) FROM broker.service_queues WHERE queue IS NULL;
