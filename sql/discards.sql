-- A message leaves its queue only if its row reaches the caller, an aggregate or a table.
\i sql/support/setup.sql

SELECT broker_create_queue('q', max_attempts => 1);
CREATE TABLE items (id integer PRIMARY KEY, total integer DEFAULT 0);
CREATE TABLE few (id integer);
CREATE TABLE log (body text);
INSERT INTO items SELECT generate_series(1, 5);
INSERT INTO few VALUES (2);
ANALYZE items, few;

-- Runs a statement on a queue that holds 1, 2 and 3, with the keys ka, kb and kb if it
-- mentions keys.  Shows its outcome, and what is left with the number of its next attempt.
CREATE FUNCTION outcome(statement text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    PERFORM broker_purge('q');
    PERFORM broker_enqueue('q', n::text, key => CASE WHEN statement ~ 'key' THEN key END)
    FROM unnest('{ka,kb,kb}'::text[]) WITH ORDINALITY v (key, n);
    result := left(try(statement), 5);
    RETURN format('%-5s %-11s %s', result,
                  (SELECT string_agg(message_text || '/' || attempt, ' ') FROM q), statement);
END
$$;

-- The error.  Although one failure would turn the queue off, it stays on.
SELECT broker_enqueue_batch('q', '{a,b}') > 0;
SELECT message_text FROM broker_receive('q') WHERE message_text = 'b';
SELECT message_text, attempt FROM broker_receive('q', 2);

-- Refused
SELECT outcome(statement) FROM unnest(ARRAY[
    $$SELECT * FROM broker_receive('q') WHERE message_key = 'kb'$$,
    $$SELECT * FROM broker_receive('q', 5) WHERE message_type_name = 'other'$$,
    $$SELECT * FROM broker_receive('q', 5) WHERE message_text <> '2'$$,
    $$SELECT * FROM broker_receive('q', 5) WITH ORDINALITY WHERE ordinality > 1$$,
    $$SELECT * FROM broker_receive('q', top => NULL) LIMIT 1$$,
    $$SELECT * FROM broker_receive('q', 5) OFFSET 1$$,
    $$SELECT 1 FROM broker_receive('q', 5) ORDER BY message_text DESC LIMIT 2$$,
    $$SELECT broker_receive('q', 5) LIMIT 2$$,
    $$SELECT * FROM (SELECT (broker_receive('q', 5)).message_text) m WHERE message_text = '1'$$,
    $$SELECT DISTINCT ON (priority) * FROM broker_receive('q', 5)$$,
    $$SELECT DISTINCT message_text FROM broker_receive('q', 5) LIMIT 1$$,
    $$SELECT * FROM (SELECT row_number() OVER () AS n FROM broker_receive('q', 5)) m WHERE n = 1$$,
    $$SELECT EXISTS (SELECT FROM broker_receive('q', 5))$$,
    $$SELECT '1' IN (SELECT message_text FROM broker_receive('q', 5))$$,
    $$SELECT * FROM few WHERE id = (SELECT message_text::int FROM broker_receive('q'))$$,
    $$SELECT message_text FROM broker_receive('q', 5) EXCEPT SELECT '1'$$,
    $$SELECT message_text FROM broker_receive('q') UNION ALL SELECT '0' ORDER BY 1 LIMIT 1$$,
    $$SELECT count(*) FROM broker_receive('q', 5) WHERE message_text = '1'$$,
    $$SELECT * FROM broker_receive('q', 5), generate_series(2, message_text::int)$$,
    $$SELECT * FROM items, LATERAL (SELECT * FROM broker_receive('q', id + 1) LIMIT 1) m$$,
    $$WITH m AS (SELECT * FROM broker_receive('q', 5)) SELECT * FROM m WHERE message_text = '1'$$,
    $$WITH m AS (SELECT * FROM broker_receive('q', 5)) SELECT * FROM m LIMIT 1$$,
    $$INSERT INTO log SELECT message_text FROM broker_receive('q', 5) WHERE message_text = '1'$$,
    $$UPDATE few SET id = id FROM broker_receive('q', 5)$$,
    $$UPDATE few SET id = id WHERE id = (SELECT message_text::int FROM broker_receive('q'))$$,
    $$DELETE FROM few WHERE id = ANY (ARRAY(SELECT message_text::int FROM broker_receive('q')))$$,
    $$SELECT count(*) FROM few WHERE id = (SELECT message_text::int FROM broker_receive('q'))$$,
    $$WITH u AS (UPDATE few SET id = id FROM broker_receive('q', 5)) SELECT 1$$,
    $$MERGE INTO items USING broker_receive('q', 5) ON id = message_text::int WHEN MATCHED AND id = 1 THEN UPDATE SET total = 0$$,
    $$SELECT * FROM (SELECT ARRAY(SELECT message_text FROM broker_receive('q', 5)) x OFFSET 0) s WHERE x IS NULL$$,
    $$WITH m AS (SELECT (SELECT message_text FROM broker_receive('q')) x) SELECT * FROM m WHERE x = 'other'$$,
    $$DO 'DECLARE m broker.message; BEGIN SELECT * INTO m FROM broker_receive(''q'', 5); END'$$]) statement;

-- Allowed, since nothing is dropped
SELECT outcome(statement) FROM unnest(ARRAY[
    $$SELECT * FROM broker_receive('q') WHERE message_key = 'ka' LIMIT 1$$,
    $$SELECT * FROM broker_receive('q', 2) LIMIT 2$$,
    $$SELECT * FROM broker_receive('q', 5) WITH ORDINALITY ORDER BY ordinality DESC LIMIT 3$$,
    $$SELECT (broker_receive('q', 2)).message_text$$,
    $$SELECT DISTINCT priority FROM broker_receive('q', 5)$$,
    $$SELECT count(*) FILTER (WHERE message_text = '1') FROM broker_receive('q', 5)$$,
    $$SELECT row_number() OVER (ORDER BY message_text) FROM broker_receive('q', 5)$$,
    $$SELECT (SELECT message_text FROM broker_receive('q')), ARRAY(SELECT 1 FROM broker_receive('q', 5))$$,
    $$SELECT * FROM generate_series(1, 2) n, broker_receive('q', n / n)$$,
    $$SELECT * FROM broker_receive('q'), items ORDER BY id DESC LIMIT 1$$,
    $$SELECT message_text FROM broker_receive('q') UNION ALL SELECT message_text FROM broker_receive('q')$$,
    $$WITH m AS (SELECT message_text AS t FROM broker_receive('q', 5)), a AS (INSERT INTO log SELECT t FROM m WHERE t = '1') SELECT FROM m WHERE t > '1'$$,
    $$UPDATE items SET total = 1 FROM broker_receive('q', 5) WHERE id = message_text::int$$,
    $$UPDATE items SET total = 1 WHERE id = (SELECT message_text::int FROM broker_receive('q'))$$,
    $$INSERT INTO log VALUES (ARRAY(SELECT message_text FROM broker_receive('q', 5)))$$,
    $$SELECT count(*), (SELECT message_text FROM broker_receive('q')) FROM few$$,
    $$WITH u AS (UPDATE items SET total = 1 FROM broker_receive('q', 5) WHERE id = message_text::int) SELECT 1$$,
    $$MERGE INTO items USING broker_receive('q', 5) ON id = message_text::int WHEN MATCHED THEN UPDATE SET total = 0$$,
    $$DO 'DECLARE m broker.message; BEGIN SELECT * INTO m FROM broker_receive(''q''); END'$$]) statement;

-- Allowed, since it is meant
SELECT outcome($$WITH m AS MATERIALIZED (SELECT * FROM broker_receive('q', 2)) SELECT * FROM m WHERE message_text = '1'$$);
SELECT outcome($$MERGE INTO items USING broker_receive('q', 2) ON id = message_text::int WHEN MATCHED THEN DO NOTHING$$);

-- Joins, by every method: with the first table each message finds a partner.
CREATE FUNCTION joins(nest text, hash text, merge text) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('enable_nestloop', nest, true), set_config('enable_hashjoin', hash, true),
            set_config('enable_mergejoin', merge, true);
    RETURN QUERY SELECT outcome(format(statement, name)) FROM unnest(ARRAY[
        $q$SELECT * FROM broker_receive('q', 5) JOIN %s ON id = message_text::int$q$,
        $q$SELECT * FROM broker_receive('q', 5) LEFT JOIN %s ON id = message_text::int$q$,
        $q$SELECT * FROM %s LEFT JOIN broker_receive('q', 5) ON id = message_text::int$q$,
        $q$SELECT * FROM %s WHERE id IN (SELECT message_text::int FROM broker_receive('q', 5))$q$]) statement,
        unnest('{items,few}'::text[]) name;
END
$$;
SELECT count(*), line FROM (VALUES ('on', 'off', 'off'), ('off', 'on', 'off'), ('off', 'off', 'on')) v (n, h, m),
    joins(n, h, m) line GROUP BY line ORDER BY line;

-- A nested loop runs the subquery again for each row.
BEGIN;
SET LOCAL enable_hashjoin = off;
SET LOCAL enable_mergejoin = off;
SET LOCAL enable_material = off;
SET LOCAL enable_hashagg = off;
SET LOCAL enable_sort = off;
SELECT outcome($$SELECT * FROM items WHERE id > 1 AND id::text IN (SELECT (broker_receive('q')).message_text)$$);
COMMIT;

-- A function that returns one value reads one row.
CREATE FUNCTION first_text(top bigint) RETURNS text LANGUAGE sql AS $$SELECT message_text FROM broker_receive('q', top)$$;
SELECT outcome('SELECT first_text(' || top || ')') FROM generate_series(1, 2) top;

-- A cursor must be read to its last row, even if the error is caught.
BEGIN;
DECLARE c CURSOR FOR SELECT message_text FROM broker_receive('q', 2);
FETCH c;
COMMIT;
BEGIN;
DECLARE c CURSOR FOR SELECT message_text FROM broker_receive('q', 2);
FETCH c;
SELECT try('CLOSE c');
COMMIT;
BEGIN;
DECLARE c CURSOR FOR SELECT 1 / (2 - message_text::int) FROM broker_receive('q', 2);
FETCH c;
SELECT try('FETCH c');
COMMIT;
BEGIN;
DECLARE c CURSOR FOR SELECT message_text, attempt FROM broker_receive('q', 2);
FETCH 2 FROM c;
COMMIT;

-- The key is an argument.
SELECT outcome($$SELECT * FROM broker_receive('q', key => 'kb')$$);
SELECT message_text, message_key FROM broker_receive('q', NULL, key => 'absent');
SELECT message_text, message_key FROM broker_receive('q', NULL, '1 s', key => 'kb');
SELECT try($$broker_receive('q', key => 'ka', conversation_group_id => gen_random_uuid())$$);
SELECT try($$broker_receive('q', key => repeat('k', 257))$$);

-- A conflict with another transaction is no fault of the message either, even if it is caught.
SELECT try(format('DO $$BEGIN PERFORM broker_receive(''q''); RAISE SQLSTATE %L; END$$', state))
FROM unnest('{40001,40P01}'::text[]) state;
BEGIN;
SELECT message_text, attempt FROM broker_receive('q');
DO $$ BEGIN RAISE serialization_failure; END $$;
ROLLBACK;
SELECT try('DO $$BEGIN PERFORM broker_receive(''q''); RAISE ''its own fault''; END$$');
SELECT substring(disabled_reason FROM 'failed.*') FROM broker.service_queues WHERE name = 'q';

\i sql/support/teardown.sql
