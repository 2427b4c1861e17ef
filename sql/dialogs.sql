\getenv srcdir PG_ABS_SRCDIR
\i :srcdir/sql/support/setup.sql

-- Beginning creates the initiator alone, and the first message creates the target.
CALL dialog('a');
SELECT states('a'), peek('server');
SELECT broker_send(i('a'), 'one'), broker_send(i('a'), 'two');
SELECT states('a'), i('a') <> t('a'), group_of(i('a')) <> group_of(t('a'));

-- Each direction counts from 0, and a rollback uses no number.
BEGIN;
SELECT broker_send(t('a'), 'undone');
SELECT peek('client');
ROLLBACK;
SELECT broker_send(t('a'), 'reply');
BEGIN;
SAVEPOINT s;
SELECT broker_send(i('a'), 'undone');
ROLLBACK TO s;
SELECT broker_send_batch(i('a'), ARRAY['three', 'four']);
COMMIT;
SELECT take('server'), take('client');

-- Rollback undoes a beginning, a first message and an end.
CALL dialog('b');
BEGIN;
SELECT broker_send(i('b')), broker_end_conversation(i('a')), broker_begin_dialog('client', 'server') IS NOT NULL;
ROLLBACK;
SELECT states('a'), states('b'), peek('server'), count(*) FROM broker.conversation_endpoints;

-- One service can be on both ends.
CALL dialog('self', broker_begin_dialog('server', 'server', encryption => true));
SELECT broker_send(i('self'), 'ping');
SELECT broker_send(t('self'), 'pong');
SELECT take('server'), take('server');

-- Only the near side is checked at the beginning.
SELECT try($$broker_begin_dialog('missing', 'server')$$);
SELECT try($$broker_begin_dialog('client', 'server', 'missing')$$);
SELECT try($$broker_begin_dialog('client', 'missing')$$);

-- A dialog that names this broker is refused if the service is not here.
SELECT upper(service_broker_guid::text) AS guid FROM broker.databases \gset
CALL dialog('c', broker_begin_dialog('client', 'server', broker_instance => :'guid'));
CALL dialog('d', broker_begin_dialog('client', 'missing', broker_instance => 'Current Database'));
SELECT broker_send(i('c'), 'here'), broker_send(i('d'), 'here');
SELECT states('d'), take('server'), take('client');
SELECT try(format($$broker_begin_dialog('client', 'server', broker_instance => %L)$$, instance))
FROM unnest(ARRAY['', 'elsewhere', repeat('a', 32) || 'x', '{' || repeat('a', 32), '-' || repeat('a', 32),
                  'a-' || repeat('a', 31)]) instance;

-- A multicast reaches every dialog or none.
SELECT broker_multicast(ARRAY[i('a'), i('b')], 'all');
SELECT try($$broker_multicast(ARRAY[i('a'), i('b'), i('a')], 'repeated')$$);
SELECT try($$broker_multicast(ARRAY[i('a'), i('d')], 'failed')$$);
SELECT broker_multicast('{}', 'nobody');
SELECT peek('server');

-- The functions work under any search_path, and inside other functions.
SET search_path = '';
SELECT public.broker_send(public.broker_begin_dialog('client', 'server'), 'qualified');
SELECT message_text FROM public.broker_receive('test.server', 9, max_groups => 9);
SET search_path = test, public;

-- The broker leaves lastval() alone.
CREATE SEQUENCE own START 7000000;
SELECT nextval('own');
SELECT count(broker_send(broker_begin_dialog('client', 'server'))) FROM generate_series(1, 1100);
SELECT broker_create_queue('another');
SELECT lastval();

\i :teardown
