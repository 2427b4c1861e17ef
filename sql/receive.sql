\getenv srcdir PG_ABS_SRCDIR
\i :srcdir/sql/support/setup.sql

CALL dialog('a');
CALL dialog('b');
SELECT take('server'), broker_get_conversation_group('server');
SELECT take('server', '10ms'), broker_get_conversation_group('server', '10ms');

-- The columns.
SELECT string_agg(attname || ' ' || atttypid::regtype, E'\n' ORDER BY attnum) FROM pg_attribute WHERE attrelid = 'broker.message'::regclass;
SELECT broker_send(i('a'), 'x');
SELECT status, priority, conversation_group_id = group_of(t('a')), conversation_handle = t('a'), message_sequence_number,
       service_name, service_id = (endpoint(t('a'))).service_id, service_contract_name, service_contract_id,
       message_type_name, message_type_id, validation, message_body, now() - message_enqueue_time BETWEEN '0' AND '1h',
       message_text, conversation_id = (endpoint(i('a'))).conversation_id, far_service, message_key, attempt
FROM broker_receive('server');

-- One call takes from the group with the oldest message: one message, unless told otherwise.
SELECT broker_send(i('b')), broker_send_batch(i('a'), '{"","",""}'), broker_send_batch(i('b'), '{"","",""}');
SELECT brief(m) FROM broker_receive('server', 0) m;
SELECT brief(m) FROM broker_receive('server') m;
SELECT brief(m) FROM broker_receive('server', 2) m;
SELECT brief(m) FROM broker_receive('server', 100) m;
SELECT broker_send_batch(i('a'), '{"",""}');
SELECT brief(m) FROM broker_receive('server', 4, max_groups => 5) m;

-- A rollback puts a message back in its place.
SELECT broker_send(i('b'));
BEGIN;
SELECT take('server');
ROLLBACK;
SELECT brief(m), attempt FROM broker_receive('server', NULL) m;
SELECT take('server');

-- A group's dialogs come whole, one after the other.
SELECT broker_move_conversation(t('b'), group_of(t('a')));
SELECT broker_send(i('a')), broker_send(i('b')), broker_send(i('a')), broker_send(i('b'));
SELECT take('server');

-- Filters.
CALL dialog('c');
SELECT broker_send(i('c')), broker_send(i('a')), broker_send(i('b')), broker_send(i('a'));
SELECT brief(m) FROM broker_receive('server', NULL, conversation_handle => t('b')) m;
SELECT brief(m) FROM broker_receive('server', NULL, conversation_handle => t('b')) m;
SELECT broker_send(i('b'));
SELECT brief(m) FROM broker_receive('server', NULL, conversation_group_id => group_of(t('b'))) m;
SELECT brief(m) FROM broker_receive('server', conversation_group_id => gen_random_uuid()) m;
SELECT try(format($$broker_receive('server', %s)$$, arguments)) FROM unnest(ARRAY[
    'conversation_handle => gen_random_uuid()', $$conversation_handle => i('a')$$,
    $$conversation_group_id => group_of(i('a'))$$,
    $$conversation_handle => t('a'), conversation_group_id => group_of(t('a'))$$,
    'top => -1', 'max_groups => 0', $$wait => '-1s'$$]) arguments;

-- A WHERE on either filter column would discard other dialogs' messages.
SELECT * FROM broker_receive('server') WHERE conversation_handle = t('a');
SELECT left(try(command), 5) FROM unnest(ARRAY[
    $$SELECT * FROM broker_receive('server') m WHERE m.conversation_group_id IN (SELECT id FROM dialogs)$$,
    $$SELECT * FROM broker_receive('server') m WHERE NOT EXISTS (SELECT FROM dialogs WHERE target = conversation_handle)$$,
    $$SELECT * FROM broker_receive('server') WHERE conversation_handle = t('a') AND far_service IN (SELECT name FROM dialogs)$$,
    $$SELECT * FROM broker_receive('server') m, dialogs d WHERE m.conversation_handle = d.target$$,
    $$SELECT * FROM (SELECT * FROM broker_receive('server') WHERE conversation_handle = t('a')) s$$,
    $$SELECT * FROM broker_receive('server') WITH ORDINALITY WHERE conversation_handle = t('a')$$,
    $$SELECT * FROM broker_receive('server') m JOIN dialogs d ON d.name = 'a' WHERE conversation_handle = d.target$$,
    $$WITH m AS (SELECT * FROM broker_receive('server') WHERE conversation_handle = t('a')) TABLE m$$,
    $$DO 'DECLARE h uuid := t(''a''); BEGIN PERFORM FROM broker_receive(''server'') WHERE conversation_handle = h; END'$$]) command;
SELECT peek('server');

-- A join only warns if the call may wait.
SELECT name FROM broker_receive('server') m JOIN dialogs ON id = m.conversation_id;
SELECT name FROM broker_receive('server', wait => '1ms') m JOIN dialogs ON id = m.conversation_id;
UPDATE dialogs SET name = message_text FROM broker_receive('server', wait => '1ms') WHERE id = conversation_id;
INSERT INTO dialogs SELECT message_text FROM broker_receive('server', wait => '1ms');

-- Waiting for the reply to an uncommitted request.
BEGIN;
SELECT broker_send(i('a'), 'request');
SELECT count(*) FROM broker_receive('client', wait => '10ms', conversation_handle => i('a'));
SELECT count(*) FROM broker_receive('client', wait => '10ms');
COMMIT;

-- An Error overtakes the dialog's other messages, and receiving it changes no state.
SELECT broker_end_conversation(i('a'), 1, 'stop');
SELECT states('a'), take('server'), states('a');

-- broker_wait consumes nothing, and runs only between transactions.
CALL broker_wait('server', '10ms');
SELECT broker_send(i('b'), 'work');
CALL broker_wait('server');
BEGIN;
CALL broker_wait('server');
ROLLBACK;
DO $$ BEGIN DELETE FROM dialogs WHERE name = 'c'; CALL broker_wait('server'); END $$;
SELECT take('server');

-- An endless wait obeys statement_timeout.
SET statement_timeout = '50ms';
SELECT count(*) FROM broker_receive('server', wait => NULL);
CALL broker_wait('server');
SET statement_timeout = :'patience';

-- A cursor must not outlive a rollback of its receive.
SELECT broker_enqueue_batch(broker_create_queue('cursor_queue'), '{1,2}') > 0;
BEGIN;
DECLARE c CURSOR FOR SELECT message_text FROM broker_receive('cursor_queue', 2);
SAVEPOINT s;
FETCH c;
ROLLBACK;
BEGIN;
DECLARE c CURSOR FOR SELECT message_text FROM broker_receive('cursor_queue', 2);
FETCH c;
SAVEPOINT s;
FETCH c;
COMMIT;

-- A receive fills only the columns that its query reads.  Each is right when read alone.
CREATE FUNCTION wrong_when_alone(queue regclass, send text) RETURNS SETOF name LANGUAGE plpgsql AS $$
DECLARE
    column_name name;
    shown text;
    received text;
BEGIN
    FOR column_name IN SELECT attname FROM pg_attribute WHERE attrelid = 'broker.message'::regclass LOOP
        EXECUTE send;
        EXECUTE format('SELECT %I::text FROM %s', column_name, queue) INTO STRICT shown;
        EXECUTE format('SELECT %I::text FROM broker_receive($1)', column_name) INTO STRICT received USING queue;
        IF received IS DISTINCT FROM shown THEN
            RETURN NEXT column_name;
        END IF;
    END LOOP;
END $$;
SELECT wrong_when_alone('server', $$SELECT broker_send(i('b'), 'body')$$);
SELECT wrong_when_alone('cursor_queue', $$SELECT broker_enqueue('cursor_queue', 'body', key => 'k')$$);
DROP FUNCTION wrong_when_alone;

\i :teardown
