-- Messages that belong to no dialog.
\pset format unaligned
\pset tuples_only on

-- Everything that can be received, a call to a line.
CREATE FUNCTION pg_temp.drain(queue regclass, top bigint DEFAULT NULL) RETURNS SETOF text
LANGUAGE plpgsql AS $$
DECLARE
    bodies text;
BEGIN
    LOOP
        SELECT string_agg(message_text, ' ') INTO bodies FROM broker_receive(queue, top);
        EXIT WHEN bodies IS NULL;
        RETURN NEXT bodies;
    END LOOP;
END $$;

-- Three calls move a job.
SELECT broker_create_queue('jobs');
SELECT broker_enqueue('jobs', jsonb_build_object('job', 1)) AS first \gset
SELECT message_text::jsonb ->> 'job', queuing_order = :first, message_type_name, priority, attempt,
       num_nonnulls(conversation_handle, conversation_id, service_name, far_service, message_key)
FROM broker_receive('jobs');

-- Every kind of body
SELECT count(*) FROM (VALUES
    (broker_enqueue('jobs', 'untyped')), (broker_enqueue('jobs', 'é'::text)),
    (broker_enqueue('jobs', '{"a":  1}'::json)), (broker_enqueue('jobs', '{"a":  1}'::jsonb)),
    (broker_enqueue('jobs', '<a/>'::xml)), (broker_enqueue('jobs', '\x00ff'::bytea)),
    (broker_enqueue_batch('jobs', '{untyped,"a,b"}')), (broker_enqueue_batch('jobs', ARRAY['t1', 't2'])),
    (broker_enqueue_batch('jobs', ARRAY['[1,  2]', '3']::json[])),
    (broker_enqueue_batch('jobs', ARRAY['[1,  2]', '3']::jsonb[])),
    (broker_enqueue_batch('jobs', ARRAY['<a/>', '<b/>']::xml[])),
    (broker_enqueue_batch('jobs', ARRAY['\x41', '\x80']::bytea[]))) v;
SELECT coalesce(message_text, message_body::text) FROM broker_receive('jobs', NULL);

-- A batch returns its first queuing order.
SELECT broker_enqueue_batch('jobs', '{1,2,3,4,5}') AS first \gset
SELECT message_text FROM jobs WHERE queuing_order = :first;
SELECT pg_temp.drain('jobs', 2);
SELECT broker_enqueue_batch('jobs', '{}') IS NULL;
BEGIN;
SELECT broker_enqueue('jobs', 'undone') > 0;
ROLLBACK;
SELECT count(*) FROM jobs;

-- Higher priorities go first.
SELECT count(broker_enqueue('jobs', 'p' || p, priority => p)) FROM unnest('{5,1,10,7}'::int[]) p;
SELECT pg_temp.drain('jobs');

-- A key is a group, and keeps its order whatever the priorities.
SELECT count(broker_enqueue('jobs', body, key => key, priority => priority))
FROM (VALUES ('a1', 'a', 5), ('b1', 'b', 1), ('A1', 'A', 5), ('b2', 'b', 10), ('a2', 'a', 5), ('e1', '', 2))
     v (body, key, priority);
SELECT count(DISTINCT conversation_group_id), count(DISTINCT (conversation_group_id, message_key)) FROM jobs;
SELECT conversation_group_id AS a FROM jobs WHERE message_text = 'a1' \gset
SELECT pg_temp.drain('jobs');

-- The group's id comes from the key, and works as a filter.
SELECT count(broker_enqueue_batch('jobs', ARRAY[key || 1, key || 2], key => key)) FROM unnest('{b,a,c}'::text[]) key;
SELECT message_key, message_text FROM broker_receive('jobs', NULL, conversation_group_id => :'a');
SELECT count(*) FROM broker_receive('jobs', conversation_group_id => :'a');
SELECT broker_get_conversation_group('jobs') AS next \gset
SELECT DISTINCT message_key FROM jobs WHERE conversation_group_id = :'next';
SELECT message_text FROM broker_receive('jobs', 3, max_groups => 2);
SELECT pg_temp.drain('jobs');

-- A delayed message holds up nothing, is not early, and joins the back of its key's line.
SELECT count(*) FROM (VALUES (broker_enqueue('jobs', 'tomorrow', key => 'k', delay => '1 day')),
                             (broker_enqueue('jobs', 'today', key => 'k'))) v;
SELECT pg_temp.drain('jobs');
SELECT clock_timestamp() AS start \gset
BEGIN;
SELECT count(*) FROM (VALUES (broker_enqueue('jobs', 'soon', key => 'k', delay => '100 ms')),
                             (broker_enqueue('jobs', 'now', key => 'k'))) v;
COMMIT;
SELECT message_text FROM broker_receive('jobs');
SELECT message_text, clock_timestamp() >= :'start'::timestamptz + '100 ms' FROM broker_receive('jobs', wait => '1 min');

-- A purge takes delayed messages too, and leaves dialogs and other queues alone.
SELECT broker_create_queue('other');
SELECT count(*) FROM (VALUES (broker_enqueue('jobs', 'plain')), (broker_enqueue('jobs', 'keyed', key => 'k')),
                             (broker_enqueue('other', 'kept'))) v;
SELECT broker_create_service('jobs', 'jobs', '{DEFAULT}');
SELECT broker_send(broker_begin_dialog('jobs', 'jobs'), 'on a dialog');
SELECT broker_purge('jobs');
SELECT broker_purge('jobs');
SELECT pg_temp.drain('jobs') UNION ALL SELECT pg_temp.drain('other');

-- Refusals
SELECT broker_enqueue('jobs', 'bypass');
SELECT broker_drop_service('jobs');
\set VERBOSITY sqlstate
SELECT broker_enqueue('jobs', '', 'http://schemas.microsoft.com/SQL/ServiceBroker/EndDialog');
SELECT broker_enqueue('jobs', '<a/>', 'http://schemas.microsoft.com/SQL/ServiceBroker/Error');
SELECT broker_enqueue('jobs', '', 'http://schemas.microsoft.com/SQL/ServiceBroker/DialogTimer');
SELECT broker_enqueue('jobs', 'x', 'unknown');
SELECT broker_enqueue('pg_class', 'x');
SELECT broker_enqueue(NULL, 'x');
SELECT broker_enqueue('jobs', 'x', NULL);
SELECT broker_enqueue('jobs', 'x', delay => NULL);
SELECT broker_enqueue('jobs', 'x', priority => NULL);
SELECT broker_enqueue_batch('jobs', NULL::text[]);
SELECT broker_purge(NULL);
SELECT broker_enqueue('jobs', 'x', delay => '-1 s');
SELECT broker_enqueue('jobs', 'x', priority => 0);
SELECT broker_enqueue('jobs', 'x', priority => 11);
SELECT broker_enqueue('jobs', 'x', key => repeat('é', 257));
SELECT broker_enqueue('other', 'x', key => repeat('é', 256)) > 0;
BEGIN READ ONLY;
SELECT broker_enqueue('jobs', 'x');
ROLLBACK;

-- Validation
SELECT broker_create_message_type('document', 'well_formed_xml'), broker_create_message_type('signal', 'empty');
SELECT broker_enqueue('jobs', '<a>', 'document');
SELECT broker_enqueue('jobs', 'x', 'signal');
SELECT broker_enqueue_batch('jobs', '{<a/>,<b>}', 'document');
SELECT broker_enqueue('jobs', '<a/>', 'document') < broker_enqueue('jobs', message_type => 'signal');
SELECT message_type_name, validation, message_text FROM broker_receive('jobs', NULL);

-- A queue that is off keeps what is enqueued.
SELECT broker_alter_queue('jobs', status => false);
SELECT broker_enqueue('jobs', 'kept') > 0;
SELECT broker_receive('jobs');
SELECT broker_alter_queue('jobs', status => true);
SELECT pg_temp.drain('jobs');

-- The trigger
CREATE TABLE "Items" (id int, gone int, note text);
ALTER TABLE "Items" DROP gone;
CREATE TRIGGER changes AFTER INSERT OR UPDATE OR DELETE ON "Items"
FOR EACH ROW EXECUTE FUNCTION broker_queue_changes('jobs', 'id');
INSERT INTO "Items" VALUES (1, 'a "b"'), (NULL, NULL);
UPDATE "Items" SET note = 'c' WHERE id = 1;
DELETE FROM "Items" WHERE id = 1;
SELECT message_key, message_text::jsonb FROM broker_receive('jobs', NULL, max_groups => 2);

-- It has the rights of the table's owner, not the writer's.
CREATE ROLE regress_table_owner;
CREATE ROLE regress_writer;
ALTER TABLE "Items" OWNER TO regress_table_owner;
GRANT INSERT ON "Items", jobs TO regress_writer;
SET ROLE regress_writer;
INSERT INTO "Items" VALUES (2);
RESET ROLE;
REVOKE INSERT ON jobs FROM regress_writer;
GRANT INSERT ON jobs TO regress_table_owner;
SET ROLE regress_writer;
SET search_path = '';
INSERT INTO public."Items" VALUES (3);
RESET search_path;
RESET ROLE;
SELECT message_key FROM broker_receive('jobs', NULL, max_groups => 2);

-- The writer's settings do not change a key.
CREATE TABLE keyed (moment timestamptz, span interval, fraction float8, bytes bytea, relation regclass);
SELECT format('CREATE TRIGGER %1$s AFTER INSERT ON keyed FOR EACH ROW EXECUTE FUNCTION broker_queue_changes(jobs, %1$s)', attname)
FROM pg_attribute WHERE attrelid = 'keyed'::regclass AND attnum > 0 ORDER BY attnum \gexec
BEGIN;
SET LOCAL datestyle = German;
SET LOCAL timezone = 'Asia/Tokyo';
SET LOCAL intervalstyle = iso_8601;
SET LOCAL extra_float_digits = -14;
SET LOCAL bytea_output = escape;
INSERT INTO keyed VALUES ('2020-01-02 03:04+00', '1 day', 0.125, 'a', 'keyed');
SHOW timezone;
COMMIT;
SELECT message_key FROM broker_receive('jobs', NULL, max_groups => 5);
DROP TABLE keyed;

-- Without a key, and wrongly declared
CREATE OR REPLACE TRIGGER changes AFTER INSERT ON "Items" FOR EACH ROW EXECUTE FUNCTION broker_queue_changes('public.jobs');
INSERT INTO "Items" VALUES (4);
SELECT message_key IS NULL, message_text::jsonb -> 'new' FROM broker_receive('jobs');
\set VERBOSITY terse
CREATE OR REPLACE TRIGGER changes AFTER INSERT ON "Items" FOR EACH ROW EXECUTE FUNCTION broker_queue_changes('unknown');
INSERT INTO "Items" VALUES (5);
CREATE OR REPLACE TRIGGER changes AFTER INSERT ON "Items" FOR EACH ROW EXECUTE FUNCTION broker_queue_changes('jobs', 'gone');
INSERT INTO "Items" VALUES (5);
CREATE OR REPLACE TRIGGER changes AFTER INSERT ON "Items" FOR EACH ROW EXECUTE FUNCTION broker_queue_changes();
INSERT INTO "Items" VALUES (5);
CREATE OR REPLACE TRIGGER changes AFTER INSERT ON "Items" EXECUTE FUNCTION broker_queue_changes('jobs');
INSERT INTO "Items" VALUES (5);
SELECT broker_queue_changes();

DROP TABLE "Items";
DROP VIEW jobs, other;
SELECT count(broker_drop_queue(format('%I.%I', schema_name, name))) FROM broker.service_queues WHERE queue IS NULL;
DROP ROLE regress_table_owner, regress_writer;
SELECT broker_drop_message_type('document'), broker_drop_message_type('signal');
