\getenv srcdir PG_ABS_SRCDIR
\i :srcdir/sql/support/setup.sql

-- The built-in types, which cannot change.
SELECT * FROM broker.service_message_types ORDER BY message_type_id;
SELECT try($$broker_alter_message_type('DEFAULT', 'empty')$$);
SELECT try($$broker_drop_message_type('http://schemas.microsoft.com/SQL/ServiceBroker/Error')$$);

-- Names compare as bytes, and options in any case.
SELECT broker_create_message_type('a'), broker_create_message_type('A', 'Empty'),
       broker_create_message_type('#a ', 'WELL_FORMED_XML');
CREATE VIEW types AS SELECT name, message_type_id >= 65536, validation, validation_desc, xml_collection_id
FROM broker.service_message_types WHERE principal_id IS NOT NULL ORDER BY name;
TABLE types;
SELECT try($$broker_create_message_type('a')$$);
SELECT broker_create_message_type('a', 'empty', if_not_exists => true);
SELECT try($$broker_create_message_type('b', 'json')$$);
SELECT try($$broker_create_message_type('b', 'valid_xml')$$);
SELECT try($$broker_create_message_type('b', 'valid_xml', 'missing')$$);

-- An argument left out keeps its value, and reset restores the default.
SELECT broker_alter_message_type('a', 'empty'), broker_alter_message_type('#a '),
       broker_alter_message_type('A', reset => '{validation}');
TABLE types;
SELECT try($$broker_alter_message_type('a', reset => '{name}')$$);

-- Definitions are transactional.
BEGIN;
SELECT broker_drop_message_type('a'), broker_create_message_type('b');
ROLLBACK;
SELECT string_agg(name, ',') FROM types;
SELECT broker_drop_message_type('a');
SELECT try($$broker_drop_message_type('b')$$);
SELECT broker_drop_message_type('b', if_exists => true);

-- What each validation lets through.
CALL accept('any', 'none');
CALL accept('signal', 'empty');
SELECT verdict('any', ''), verdict('any', '\x00ff'), verdict('signal', ''), verdict('signal', ' ');
SELECT try($$broker_drop_message_type('any')$$);

-- A bad first message is sent but never arrives.  The sender is warned and gets an Error.
CALL dialog('first', broker_begin_dialog('client', 'server', 'signal'));
SELECT broker_send(i('first'), 'x', 'signal');
SELECT states('first'), take('server'), take('client'), held();
SELECT queue, conversation_handle = i('first'), code FROM broker.errors ORDER BY logged_at DESC LIMIT 1;
SELECT try($$broker_send(i('first'), '', 'signal')$$);
CALL forget();

-- Altering a type leaves queued messages alone.  A bad later message fails both sides.
CALL dialog('later', broker_begin_dialog('client', 'server', 'any'));
SELECT broker_send(i('later'), 'old', 'any');
SELECT broker_alter_message_type('any', 'empty');
SELECT broker_send_batch(i('later'), ARRAY['', 'bad', ''], 'any');
SELECT states('later'), take('server'), take('client'), held();

\i :teardown
