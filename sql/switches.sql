\getenv srcdir PG_ABS_SRCDIR
\i :srcdir/sql/support/setup.sql

SELECT service_broker_guid AS guid FROM broker.databases \gset
CREATE VIEW switches AS
SELECT is_broker_enabled, service_broker_guid = :'guid' AS same_guid, is_broker_priority_honored
FROM broker.databases WHERE name = current_database();
TABLE switches;
BEGIN;
SELECT broker_honor_priority(true), broker_disable();
TABLE switches;
SELECT broker_new_identity();
TABLE switches;
ROLLBACK;
TABLE switches;

-- A disabled broker holds every message.  Everything else works.
CALL dialog('a');
SELECT broker_send(i('a'), 'before');
SELECT broker_disable(), broker_create_message_type('new');
CALL dialog('b');
SELECT broker_send(i('a'), 'during'), broker_send(t('a'), 'reply'), broker_send(i('b'), 'first');
SELECT take('server', '30s'), take('client'), states('b'), broker_get_transmission_status(i('a'));
SELECT broker_enable();
CALL await($$held() = 'nothing'$$);
SELECT brief(m) FROM broker_receive('server', NULL, max_groups => 9) m ORDER BY 1;
SELECT take('client'), * FROM switches;

-- Every open side gets one Error, and delivery is enabled.
CALL dialog('c');
CALL dialog('d');
CALL dialog('e');
SELECT broker_send(i('d'));
SELECT broker_end_conversation(i('b')), broker_end_conversation(t('d'), 1, 'no');
SELECT broker_disable();
SELECT broker_send(i('a'), 'held'), broker_send(i('e'), 'held'), broker_end_conversation(i('e'));
SELECT broker_error_conversations();
CALL await($$states('e') = '-/-'$$);
SELECT name, states(name) FROM dialogs ORDER BY 1;
SELECT brief(m) FROM broker_receive('client', NULL, max_groups => 9) m ORDER BY 1;
SELECT brief(m) FROM broker_receive('server', NULL, max_groups => 9) m ORDER BY 1;
SELECT held(), * FROM switches;

-- A new identity removes every dialog without a word, and keeps the definitions.
CALL dialog('f');
SELECT broker_send(i('f'), 'queued'), broker_disable();
SELECT broker_send(i('f'), 'held');
SELECT broker_new_identity();
SELECT peek('client'), peek('server'), held(), (SELECT count(*) FROM broker.conversation_endpoints),
       (SELECT count(*) FROM broker.conversation_groups), * FROM switches;
CALL dialog('g');
SELECT broker_send(i('g'), 'fresh');
SELECT take('server');

-- The old identity is now another broker's.
CALL dialog('h', broker_begin_dialog('client', 'server', broker_instance => :'guid'));
SELECT broker_send(i('h'), 'astray');
SELECT held(), peek('server');

\i :teardown
