\getenv srcdir PG_ABS_SRCDIR
\i :srcdir/sql/support/setup.sql

CALL dialog('a');
CREATE VIEW received AS SELECT message_body, message_text FROM broker_receive('server', NULL);

-- Every kind of body.  Text is stored as UTF-8, and no body is NULL.
SELECT broker_send(i('a'), 'é'), broker_send(i('a'), 'é'::varchar), broker_send(i('a'), '<a/>'::xml),
       broker_send(i('a'), '[1,2]'::json), broker_send(i('a'), '[1,2]'::jsonb), broker_send(i('a'), '\x00ff'::bytea),
       broker_send(i('a'), '\x00'), broker_send(i('a')), broker_send(i('a'), ''), broker_send(i('a'), ''::bytea);
TABLE received;

SELECT broker_send_batch(i('a'), ARRAY['t', '']), broker_send_batch(i('a'), ARRAY['<a/>'::xml]),
       broker_send_batch(i('a'), ARRAY['[1,2]'::json]), broker_send_batch(i('a'), ARRAY['[1,2]'::jsonb]),
       broker_send_batch(i('a'), ARRAY['\xff'::bytea]), broker_send_batch(i('a'), '{u, "v,w"}'),
       broker_send_batch(i('a'), '{}');
TABLE received;
SELECT try($$broker_send_batch(i('a'), 'no array')$$);

SELECT broker_multicast(ARRAY[i('a')], 't'), broker_multicast(ARRAY[i('a')], '<a/>'::xml),
       broker_multicast(ARRAY[i('a')], '[1,2]'::json), broker_multicast(ARRAY[i('a')], '[1,2]'::jsonb),
       broker_multicast(ARRAY[i('a')], '\xff'::bytea), broker_multicast(ARRAY[i('a')]);
TABLE received;

-- Untyped parameters, as drivers send them.
PREPARE one AS SELECT broker_send($1, $2, $3);
PREPARE many AS SELECT broker_send_batch($1, $2);
EXECUTE one(i('a'), 'p', 'DEFAULT');
EXECUTE many(i('a'), '{q, r}');
TABLE received;

-- message_text reads UTF-8, and UTF-16 with a byte order mark.
SELECT broker_send_batch(i('a'), ARRAY[utf16('é'), utf16('é', true), '\xfffe3dd800de', '\xefbbbf41',
                                       '\xfffe3dd8', '\xfffe41', '\xfffe0000', '\x4100', '\xc3', '\xeda080']);
TABLE received;
SELECT broker_send(i('a'), utf16('<?xml version="1.0" encoding="utf-16"?><a>é</a>')),
       broker_send(i('a'), chr(65279) || '<?xml version="1.0" encoding="utf-16"?><a>é</a>');
SELECT message_text::xml FROM received;

-- A body that is stored out of line, or comes compressed from a table, arrives whole.
CREATE TABLE large AS SELECT string_agg(md5(n::text), '') AS body FROM generate_series(1, 20000) n
UNION ALL SELECT repeat('x', 100000);
SELECT broker_send(i('a'), body) FROM large;
TRUNCATE large;
SELECT length(message_body), md5(message_text) IN (md5(repeat('x', 100000)),
       (SELECT md5(string_agg(md5(n::text), '')) FROM generate_series(1, 20000) n)) FROM received;

\i :teardown
