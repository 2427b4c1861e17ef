\getenv srcdir PG_ABS_SRCDIR
\i :srcdir/sql/support/setup.sql

CALL dialog('a');
SELECT broker_send(i('a'), 'kept');

SELECT proname FROM pg_proc WHERE proname LIKE 'broker\_%' AND proisstrict;

-- Calls a function once for each argument, with that one null, and lists those for which
-- this is not error 22004.  The other arguments have their defaults or the values given.
CREATE FUNCTION nullable(function oid, samples jsonb) RETURNS text LANGUAGE plpgsql
SET client_min_messages = error AS $$
DECLARE
    p pg_proc := pg_proc FROM pg_proc WHERE oid = function;
    result text[] := '{}';
    arguments text;
BEGIN
    FOR victim IN 1 .. p.pronargs LOOP
        SELECT string_agg(format('%I => %L::%s', name, CASE WHEN n <> victim THEN samples ->> name END, p.proargtypes[n - 1]::regtype), ', ')
        INTO arguments FROM unnest(p.proargnames[1:p.pronargs]) WITH ORDINALITY u (name, n)
        WHERE n = victim OR n <= p.pronargs - p.pronargdefaults OR samples ? name;
        BEGIN
            EXECUTE format('%s %s(%s)', CASE p.prokind WHEN 'p' THEN 'CALL' ELSE 'SELECT' END, p.proname, arguments);
            RAISE SQLSTATE 'P0001';
        EXCEPTION
            WHEN null_value_not_allowed THEN NULL;
            WHEN raise_exception THEN result := result || p.proargnames[victim];
            WHEN OTHERS THEN result := result || (p.proargnames[victim] || ' ' || SQLSTATE);
        END;
    END LOOP;
    RETURN nullif(array_to_string(result, ', '), '');
END
$$;

SELECT broker_create_queue('spare'), broker_create_message_type('spare'), broker_create_priority('spare', remote_service => 'r'),
       broker_create_service('spare', 'client');
SELECT DISTINCT proname, nullable FROM pg_proc, nullable(oid, jsonb_strip_nulls(jsonb_build_object(
    'name', CASE WHEN proname ~ 'create' THEN 'new' ELSE 'spare' END, 'sent_by_any', '{DEFAULT}',
    'level', 1, 'remote_service', 'other', 'add_contracts', '{DEFAULT}', 'from_service', 'client', 'to_service', 'server',
    'conversation_handle', CASE WHEN proname <> 'broker_receive' THEN i('a') END, 'conversation_handles', ARRAY[i('a')]::text,
    'to_group', group_of(i('a')), 'timeout', '1h', 'body', '1', 'bodies', '{1}',
    'queue', CASE WHEN proname ~ 'receive|get_' THEN 'server' ELSE 'spare' END)))
WHERE proname ~ ('^broker_((create|alter|drop)_(xml|message|contract|queue|service|priority)|honor|begin|send|multicast|'
                 'receive|get_|wait|end_conversation|move|error_details)')
AND nullable IS NOT NULL ORDER BY 1;

SELECT try(command) FROM unnest(ARRAY[
    $$broker_send(NULL)$$, $$broker_send(i('a'), NULL)$$, $$broker_begin_dialog('client', NULL)$$,
    $$broker_begin_dialog('client', 'server', NULL)$$, $$broker_receive('server', conversation_group_id => NULL)$$,
    $$broker_send_batch(i('a'), '{x, NULL}')$$, $$broker_multicast(ARRAY[i('a'), NULL])$$,
    $$broker_create_contract('c', '{NULL}')$$, $$broker_create_service('s', 'server', '{NULL}')$$,
    $$broker_alter_queue('server', reset => '{NULL}')$$]) command;

-- A name has 1 to 256 characters.
SELECT string_agg(left(try(format(command, name)), 5), ' ' ORDER BY length(name)), command
FROM unnest(ARRAY['', repeat('é', 256), repeat('é', 257)]) name, unnest(ARRAY[
    'broker_create_message_type(%L)', $$broker_create_contract(%L, '{DEFAULT}')$$, $$broker_create_service(%L, 'spare')$$,
    'broker_create_priority(%L)', $$broker_begin_dialog('client', %L)$$]) command
GROUP BY command ORDER BY command;

-- Near misses are named.
SELECT try(command, hint => true) FROM unnest(ARRAY[
    $$broker_begin_dialog('Client', 'server')$$, $$broker_begin_dialog('client', 'server', '[DEFAULT]')$$,
    $$broker_send(i('a'), '', ' default ')$$, $$broker_drop_priority('SPARE')$$, $$broker_drop_service('clients')$$]) command;

-- Things that are not queues.
SELECT DISTINCT left(try(format(command, queue)), 5) FROM unnest(ARRAY['dialogs', 'broker.services', '0', '1']) queue, unnest(ARRAY[
    'broker_receive(%L)', 'broker_get_conversation_group(%L)', 'broker_alter_queue(%L)', $$broker_create_service('s', %L)$$,
    $$broker_alter_service('spare', %L)$$]) command;

-- Handles that are unknown, stale, or differ from a real one in the last digit.
CALL dialog('stale');
SELECT broker_send(i('stale')), t('stale') IS NOT NULL, broker_end_conversation(i('stale')), broker_end_conversation(t('stale'));
SELECT try(format(command, handle)) AS outcome, count(*) FROM unnest(ARRAY[
    gen_random_uuid(), 'ffffffff-ffff-ffff-ffff-ffffffffffff', i('stale'), t('stale'),
    (left(i('a')::text, -1) || CASE right(i('a')::text, 1) WHEN '0' THEN '1' ELSE '0' END)::uuid]) handle, unnest(ARRAY[
    'broker_send(%L)', $$broker_send_batch(%L, '{}')$$, 'broker_multicast(ARRAY[%L::uuid])', 'broker_end_conversation(%L)',
    'broker_end_conversation(%L, cleanup => true)', $$broker_move_conversation(%L, group_of(i('a')))$$,
    $$broker_begin_conversation_timer(%L, '1h')$$, $$broker_receive('client', conversation_handle => %L)$$,
    $$broker_begin_dialog('client', 'server', related_conversation => %L)$$]) command
GROUP BY 1;

SELECT try($$broker_send(i('a'), repeat(repeat('x', 1024), 256 * 1024 + 1))$$);

BEGIN READ ONLY;
SELECT left(try(command), 5) FROM unnest(ARRAY[$$broker_send(i('a'))$$, $$broker_receive('server')$$, 'broker_disable()']) command;
ROLLBACK;

-- None of this has done any harm.
SELECT states('a'), take('server'), take('client'), broker_send(i('a'));

\i :teardown
