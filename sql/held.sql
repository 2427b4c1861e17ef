\getenv srcdir PG_ABS_SRCDIR
\i :srcdir/sql/support/setup.sql

-- Messages wait for a service that does not exist, and flow when it appears.
CALL dialog('a', broker_begin_dialog('client', '[Server] '));
SELECT broker_get_transmission_status(i('a')) = '', broker_get_transmission_status(gen_random_uuid()) = '';
SELECT broker_send(i('a'), 'one'), broker_send(i('a'));
SELECT conversation_handle = i('a'), to_service_name, to_broker_instance, from_service_name, service_contract_name,
       now() - enqueue_time BETWEEN '0' AND '1h', message_sequence_number, message_type_name, is_conversation_error,
       is_end_of_dialog, message_body, transmission_status, priority
FROM broker.transmission_queue ORDER BY message_sequence_number;
SELECT states('a');
SELECT broker_create_service('[Server] ', 'server', '{DEFAULT}');
SELECT take('server', '30s');
SELECT states('a'), held(), broker_get_transmission_status(i('a')) = '';

-- They wait for a queue that is off, and a later send cannot overtake them.
SELECT broker_alter_queue('server', status => false);
SELECT broker_send(i('a'), 'held');
SELECT peek('server'), broker_get_transmission_status(i('a'));
SELECT broker_alter_queue('server', status => true), broker_send(i('a'), 'later');
CALL await($$held() = 'nothing'$$);
SELECT take('server');

-- A plain end queues behind them.  An end with an error discards them, and so does cleanup.
CALL dialog('b');
CALL dialog('c');
SELECT broker_send(i('b')), broker_send(i('c'));
SELECT take('server'), take('server'), broker_alter_queue('server', status => false);
SELECT broker_multicast(ARRAY[i('a'), i('b'), i('c')], 'held');
SELECT broker_end_conversation(i('a')), broker_end_conversation(i('b'), 1, 'no'), broker_end_conversation(i('c'), cleanup => true);
SELECT states('a'), states('b'), states('c'), held();
SELECT is_conversation_error, is_end_of_dialog FROM broker.transmission_queue ORDER BY 1, 2;
SELECT broker_alter_queue('server', status => true);
CALL await($$held() = 'nothing'$$);
SELECT name, states(name), (SELECT string_agg(brief(m), ', ') FROM broker_receive('server', NULL, conversation_handle => t(name)) m)
FROM unnest('{a, b, c}'::text[]) name;
CALL forget();

-- Once the peer has ended they are never sent, and go when this side ends.
CALL dialog('d');
CALL dialog('e');
SELECT broker_send(i('d')), broker_send(i('e')), broker_alter_queue('server', status => false);
SELECT broker_multicast(ARRAY[i('d'), i('e')], 'held');
SELECT broker_end_conversation(t('d')), broker_end_conversation(t('e'), 1, 'no'), broker_alter_queue('server', status => true);
SELECT name, states(name), broker_get_transmission_status(i(name)) FROM dialogs ORDER BY 1;
SELECT held(), peek('server');
SELECT broker_end_conversation(i('d')), broker_end_conversation(i('e'));
SELECT held(), peek('server');

-- A message that is refused after waiting fails its dialog then.
CALL dialog('f', broker_begin_dialog('client', 'picky'));
CALL dialog('g', broker_begin_dialog('client', 'picky'));
SELECT broker_send(i('f'), 'one'), broker_send(i('g'), 'one'), broker_end_conversation(i('g'));
SELECT broker_create_service('picky', 'server');
SELECT take('client', '30s');
CALL await($$states('g') = '-/-'$$);
SELECT states('f'), held(), code FROM broker.errors WHERE conversation_handle = i('g') AND code IS NOT NULL;
CALL forget();

-- A long backlog arrives whole and in order, with the end of a dialog that was fired and forgotten.
CALL dialog('h', broker_begin_dialog('client', 'late'));
SELECT broker_send_batch(i('h'), array_agg(n::text)), broker_end_conversation(i('h')) FROM generate_series(0, 2499) n;
SELECT broker_create_service('late', 'server', '{DEFAULT}');
CALL await($$states('h') = '-/DI'$$);
SELECT count(*), bool_and(message_sequence_number = ordinality - 1), count(*) FILTER (WHERE message_text::int = ordinality - 1)
FROM broker_receive('server', NULL) WITH ORDINALITY;

\i :teardown
