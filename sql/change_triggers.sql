-- What a change trigger names, and how it spells a row.
\pset format unaligned
\pset tuples_only on
\set SHOW_CONTEXT never

CREATE SCHEMA app;
CREATE SCHEMA parts;
CREATE FUNCTION app.take(queue regclass) RETURNS SETOF text LANGUAGE sql
AS $$ SELECT concat_ws(' ', message_key, message_text) FROM broker_receive(queue, NULL, max_groups => 9) $$;
PREPARE arguments AS
SELECT tgrelid::regclass, substring(pg_get_triggerdef(oid) FROM '\(.*') FROM pg_trigger
WHERE tgname = 'changes' ORDER BY tgrelid;

-- A partition speaks for its root, and uses its root's queue.
SELECT broker_create_queue('app.feed'), broker_create_queue('parts.feed'), broker_create_queue('public.feed');
CREATE TABLE app.items (id integer, note text) PARTITION BY LIST (id);
CREATE TABLE parts.one PARTITION OF app.items FOR VALUES IN (1);
CREATE TRIGGER changes AFTER INSERT ON app.items FOR EACH ROW EXECUTE FUNCTION broker_queue_changes('feed', 'id');
INSERT INTO app.items VALUES (1, 'root');
INSERT INTO parts.one VALUES (1, 'partition');
SELECT app.take('app.feed');

-- It follows the queue, the queue's schema and the key, in later partitions too.
ALTER VIEW app.feed RENAME TO "123";
CREATE SCHEMA queues;
ALTER VIEW app."123" SET SCHEMA queues;
ALTER SCHEMA queues RENAME TO "My Queues";
ALTER TABLE app.items RENAME id TO "Number";
ALTER TABLE app.items RENAME note TO id;
CREATE TABLE parts.two PARTITION OF app.items FOR VALUES IN (2);
EXECUTE arguments;
INSERT INTO app.items VALUES (1, 'renamed'), (2, 'renamed');
SELECT app.take('"My Queues"."123"');
SELECT (SELECT count(*) FROM parts.feed), (SELECT count(*) FROM public.feed);

-- A trigger that is part of CREATE SCHEMA finds its queue in the same way.
CREATE SCHEMA whole
    CREATE TABLE items (id integer)
    CREATE TRIGGER changes AFTER INSERT ON items FOR EACH ROW EXECUTE FUNCTION broker_queue_changes('feed');
INSERT INTO whole.items VALUES (1);
SELECT app.take('public.feed');
DROP SCHEMA whole CASCADE;

-- A statement that is under way follows the queue too.
CREATE FUNCTION app.rename_queue(old text, new text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('ALTER VIEW "My Queues".%I RENAME TO %I', old, new);
    RETURN new;
END
$$;
INSERT INTO parts.one VALUES (1, app.rename_queue('123', 'busy'));
SELECT app.take('"My Queues".busy');
ALTER VIEW "My Queues".busy RENAME TO "123";

-- It outlives the queue's view, and no write passes it meanwhile.
DROP VIEW "My Queues"."123" CASCADE;
INSERT INTO app.items VALUES (1, 'viewless');
SELECT broker_create_queue('"My Queues"."123"');
INSERT INTO app.items VALUES (1, 'watched again');
SELECT app.take('"My Queues"."123"');

-- A drop of the queue is refused, or takes the trigger along.
SELECT broker_drop_queue('"My Queues"."123"');
DROP SCHEMA "My Queues" CASCADE;
CREATE SCHEMA "My Queues";
INSERT INTO app.items VALUES (1, 'unwatched');
EXECUTE arguments;

-- A bare name is looked up once.  A queue that is created later does not capture it.
CREATE TABLE app.plain (id integer, other integer);
CREATE TRIGGER changes AFTER INSERT ON app.plain FOR EACH ROW EXECUTE FUNCTION broker_queue_changes('feed', 'id');
SELECT broker_create_queue('app.feed');
INSERT INTO app.plain VALUES (1);
SELECT app.take('public.feed');

-- The key's type can change.  Its drop is refused, or takes the trigger along.
ALTER TABLE app.plain ALTER id TYPE bigint, DROP other;
ALTER TABLE app.plain DROP id;
ALTER TABLE app.plain DROP id CASCADE;
EXECUTE arguments;

-- A trigger whose queue is yet to be made does not fall back to one in public.
CREATE TRIGGER changes AFTER INSERT ON app.plain FOR EACH ROW EXECUTE FUNCTION broker_queue_changes('later');
SELECT broker_create_queue('public.later');
INSERT INTO app.plain DEFAULT VALUES;
DROP TABLE app.plain;

-- Each type alone, since only the settings that a row needs are fixed.
CREATE TYPE app.pair AS (f float4, r regtype);
CREATE DOMAIN app.bytes AS bytea;
CREATE FUNCTION app.spell(value anyelement) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    EXECUTE format('CREATE TABLE app.sample (v %s)', pg_typeof(value));
    CREATE TRIGGER changes AFTER INSERT ON app.sample
    FOR EACH ROW EXECUTE FUNCTION public.broker_queue_changes('feed', 'v');
    EXECUTE 'INSERT INTO app.sample VALUES ($1)' USING value;
    SELECT message_key || '  ' || (message_text::json -> 'new')::text INTO result
    FROM public.broker_receive('app.feed');
    DROP TABLE app.sample;
    RETURN result;
END
$$;
BEGIN;
SET LOCAL datestyle = German;
SET LOCAL timezone = 'Asia/Tokyo';
SET LOCAL intervalstyle = iso_8601;
SET LOCAL extra_float_digits = -14;
SET LOCAL bytea_output = escape;
SET LOCAL search_path = app;
SET LOCAL quote_all_identifiers = on;
SELECT spell(0.1::float8 + 0.2);
SELECT spell('{0.125}'::float4[]);
SELECT spell('(0.125,2)'::point);
SELECT spell('a'::bytes);
SELECT spell('1 mon 2 days 03:00'::interval);
SELECT spell('2020-01-02'::date);
SELECT spell('2020-01-02 03:04+00'::timestamptz);
SELECT spell('{[2020-01-02 03:04+00,)}'::tstzmultirange);
SELECT spell('[2020-01-02,)'::daterange);
SELECT spell('items'::regclass);
SELECT spell((0.125, 'pair')::pair);
SELECT current_setting('timezone'), current_setting('search_path');
COMMIT;

-- The server reads '123' as an OID.  That must never lead to another queue.
\set VERBOSITY sqlstate
SELECT 'public.feed'::regclass::oid AS digits \gset
SELECT broker_create_queue(:'digits') IS NOT NULL, broker_create_queue('123');
SELECT broker_enqueue(:'digits', 'lost');
SELECT broker_enqueue('123', 'lost');
SELECT broker_enqueue(:'digits'::text, 'as text') < broker_enqueue('"' || :'digits' || '"', 'quoted');
SELECT broker_enqueue('feed', 'by name') > 0;
SELECT message_text FROM broker_receive(:'digits'::text, NULL);
SELECT message_text FROM broker_receive('feed', NULL);

-- A generated column has its value in the body and as the key, even where it is virtual.
SELECT CASE WHEN current_setting('server_version_num')::integer < 180000 THEN 'STORED' ELSE 'VIRTUAL' END AS kind \gset
CREATE TABLE app.generated (n integer, label text GENERATED ALWAYS AS ('k' || n::text) :kind);
CREATE TRIGGER changes AFTER INSERT OR UPDATE OR DELETE ON app.generated
    FOR EACH ROW EXECUTE FUNCTION broker_queue_changes('public.feed', 'label');
INSERT INTO app.generated VALUES (1), (NULL);
UPDATE app.generated SET n = 2 WHERE n = 1;
DELETE FROM app.generated WHERE n = 2;
SELECT app.take('public.feed');
DROP TABLE app.generated;

SET client_min_messages = warning;
DROP VIEW :"digits", "123", public.feed, public.later;
SELECT count(broker_drop_queue(format('%I.%I', schema_name, name))) FROM broker.service_queues WHERE queue IS NULL;
DROP SCHEMA app, parts, "My Queues" CASCADE;
