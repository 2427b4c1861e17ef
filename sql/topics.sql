-- Topics and subscriptions.
\getenv srcdir PG_ABS_SRCDIR
\i :srcdir/sql/support/jobs.sql

SELECT broker_create_topic('events'), broker_create_topic('events', if_not_exists => true);
SELECT count(broker_create_queue(name)) FROM unnest('{everything,orders,large}'::text[]) name;
SELECT broker_publish('events', 'nobody.listens', 'lost');
SELECT broker_subscribe('events', 'everything'), broker_subscribe('events', 'everything'),
       broker_subscribe('events', 'orders', 'order.*'), broker_subscribe('events', 'orders', '#.paid'),
       broker_subscribe('events', 'large', 'order.#', '$.body.total > 10');
SELECT * FROM broker.subscriptions ORDER BY queue, pattern;

-- One copy for each queue, with the options of an enqueue
SELECT broker_publish('events', 'order.paid', '{"total": 50}'::jsonb, key => 'k', priority => 7, tenant => 't',
                      headers => '{"subject": "forged", "n": 1}');
SELECT queue, message_key, priority, tenant, headers FROM broker.jobs ORDER BY queue;
SELECT subject, broker_publish('events', subject, '{"total": 5}')
FROM unnest('{order,order.a,order.a.b,a.b.paid,paid,order-a}'::text[]) subject;
SELECT sum(broker_purge(queue)) FROM broker.service_queues WHERE name IN ('everything', 'orders', 'large');
BEGIN; SELECT broker_publish('events', 'order.new', 'undone'); ROLLBACK;
SELECT broker_publish('events', 'order.new', body, unique_key => 'u') FROM unnest('{once,twice}'::text[]) body;
SELECT receive('everything'), receive('orders');

-- Subscribing again replaces the filter.  No filter and no body makes a publisher fail.
CREATE FUNCTION passes(filter jsonpath, body bytea) RETURNS boolean LANGUAGE sql AS $$
    SELECT broker_subscribe('events', 'large', 'order.#', filter);
    SELECT broker_publish('events', 'order', body, headers => '{"region": "eu"}');
    SELECT broker_purge('everything');
    SELECT broker_purge('large') = 1;
$$;
SELECT filter, passes(filter, body) FROM (VALUES
    ('$.headers.region == "eu" && $.headers.subject == "order"'::jsonpath, 'x'::bytea),
    ('$.body == null', 'not json'), ('$.body == null', '\xff00'), ('$.body == null', ''),
    ('$.headers.region == "us"', '1, "headers": {"region": "us"}'),
    ('$.body.a == null', utf8('{"a": "\u0000"}')), ('$.body == null', utf8(repeat('[', 100000))),
    ('strict $.body.missing > 1', '{}'), ('$.body.a / 0 > 1', '{"a": 1}'), ('$.body.a > $limit', '{"a": 1}'),
    ('$.body.a', '{"a": 1}'), ('$.body.a', '{"a": true}'), ('exists($.body.a ? (@ > 0))', '{"a": 1}'),
    ('$.body.a.datetime() > "2020-01-01 00:00:00+00".datetime()', '{"a": "2021-01-01"}')) v (filter, body);

-- A topic is no queue, and a queue no topic.
SELECT try(call) FROM unnest(ARRAY[
    $$broker_enqueue('events')$$, $$broker_receive('events')$$, $$broker_drop_queue('events')$$,
    $$broker_create_queue('events', if_not_exists => true)$$, $$broker_create_service('s', 'events')$$,
    $$broker_publish('orders', 'a')$$, $$broker_drop_topic('orders')$$, $$broker_create_topic('orders')$$,
    $$broker_create_topic('events')$$, $$broker_drop_topic('missing')$$, $$broker_subscribe('events', 'events')$$,
    $$broker_subscribe('events', 'server')$$, $$broker_create_service('s', 'orders')$$]) call;
SELECT count(*) FROM broker.service_queues FULL JOIN broker.queue_stats USING (queue) WHERE queue = 'events'::regclass;

SELECT try(call, call ~ '\.\.') FROM unnest(ARRAY[
    $$broker_publish('events', 'a..b')$$, $$broker_publish('events', '')$$, $$broker_publish('events', 'order.*')$$,
    $$broker_publish('events', repeat('a.', 32) || 'a')$$, $$broker_subscribe('events', 'large', 'ord*')$$,
    $$broker_subscribe('events', 'large', repeat('a', 257))$$,
    $$broker_subscribe('events', 'large', filter => '$.body ? (@.total > 1)')$$,
    $$broker_subscribe('events', 'large', filter => format('$.a == "%s"', repeat('x', 9000))::jsonpath)$$]) call;

-- The worst pattern is no slower than its length.
SELECT broker_subscribe('events', 'large', repeat('#.a.', 15) || 'b');
SELECT broker_publish('events', repeat('a.', 31) || last) FROM unnest('{a,b}'::text[]) last;
SELECT broker_unsubscribe('events', 'large', 'other'), broker_unsubscribe('events', 'large'),
       broker_unsubscribe('events', 'orders', '#.paid'), broker_purge('large'), broker_purge('everything');

-- A table's changes can go to a topic.
CREATE TABLE "stock.items" (item text);
CREATE TRIGGER changes AFTER INSERT OR DELETE ON "stock.items"
FOR EACH ROW EXECUTE FUNCTION broker_queue_changes('events', 'item');
SELECT broker_subscribe('events', 'large', 'test.*.delete');
ALTER VIEW events RENAME TO news;
INSERT INTO "stock.items" VALUES ('mug');
DELETE FROM "stock.items";
SELECT queue, message_key, headers FROM broker.jobs ORDER BY queuing_order;
SELECT try($$broker_drop_topic('news')$$);
DROP TABLE "stock.items";
SELECT line FROM string_to_table(broker_diagram(), E'\n') line WHERE line ~ 'news|order\.';

-- Rights
CREATE ROLE regress_publisher;
CREATE ROLE regress_subscriber;
GRANT USAGE, CREATE ON SCHEMA test TO regress_publisher, regress_subscriber;
SELECT broker_create_topic('private'), broker_create_queue('inbox');
SET ROLE regress_subscriber;
SELECT try($$broker_subscribe('private', 'inbox')$$, true), try($$broker_publish('private', 'a')$$);
SELECT try($$broker_drop_topic('private')$$), try($$broker_unsubscribe('news', 'orders')$$);
SELECT (SELECT count(*) FROM broker.topics), count(*) FROM broker.subscriptions;
RESET ROLE;
GRANT INSERT ON private TO regress_publisher;
GRANT SELECT ON private TO regress_subscriber;
SET ROLE regress_subscriber;
SELECT try($$broker_subscribe('private', 'inbox')$$);
RESET ROLE;
GRANT INSERT ON inbox TO regress_subscriber;
SET ROLE regress_subscriber;
SELECT broker_subscribe('private', 'inbox', 'a', '$.body != 1');
SELECT topic, subscriber, is_active FROM broker.subscriptions;
SET ROLE regress_publisher;
SELECT broker_publish('private', 'a', '2');
RESET ROLE;
SELECT line FROM string_to_table(broker_script(), E'\n') line WHERE line ~ 'private|ROLE regress' AND line !~ 'OWNER';

-- A subscription lasts only as long as its rights.
REVOKE SELECT ON private FROM regress_subscriber;
SELECT broker_publish('private', 'a', '2');
SELECT code, object, problem, remedy FROM broker_health() WHERE severity = 'error';
GRANT SELECT ON private TO regress_subscriber;

-- It outlasts a migration that drops the queue's view, and the role that made it.
SET client_min_messages = warning;
DROP VIEW inbox;
SELECT broker_publish('private', 'a', '3');
SELECT broker_create_queue('inbox');
DROP OWNED BY regress_subscriber, regress_publisher;
DROP ROLE regress_subscriber, regress_publisher;
SELECT broker_publish('private', 'a', '4'), receive('inbox');
DROP VIEW private;
SELECT code, object, remedy FROM broker_health() WHERE code ~ 'topic';
SELECT broker_create_topic('private');
SELECT broker_publish('private', 'a', '5');

-- Dropping either end drops the subscriptions.
SELECT broker_drop_queue('inbox'), broker_drop_topic('news'), broker_drop_topic('news', if_exists => true);
SELECT count(*) FROM broker_internal.subscription;
SELECT * FROM broker_check();
\i :teardown
