\getenv srcdir PG_ABS_SRCDIR
\i :srcdir/sql/support/setup.sql

SELECT broker_create_message_type(name) FROM unnest('{ask, answer, note}'::text[]) name;
SELECT broker_create_contract('talk', '{ask}', '{answer}', '{note}');
SELECT c.name, CASE WHEN service_contract_id < 65536 THEN service_contract_id END, t.name,
       is_sent_by_initiator, is_sent_by_target
FROM broker.service_contracts c JOIN broker.service_contract_message_usages USING (service_contract_id)
JOIN broker.service_message_types t USING (message_type_id) ORDER BY 1, 3;

SELECT try($$broker_create_contract('talk', '{ask}')$$);
SELECT broker_create_contract('talk', '{ask}', if_not_exists => true);
SELECT try($$broker_create_contract('c')$$);
SELECT try($$broker_create_contract('c', sent_by_target => '{answer}')$$);
SELECT try($$broker_create_contract('c', '{ask, ask}')$$);
SELECT try($$broker_create_contract('c', '{ask}', '{ask}')$$);
SELECT try($$broker_create_contract('c', '{missing}')$$);
SELECT try($$broker_drop_contract('DEFAULT')$$);

-- Who may send what.  The client need not list the contract.
SELECT broker_alter_service('server', add_contracts => '{talk}');
CALL dialog('a', broker_begin_dialog('client', 'server', 'talk'));
SELECT broker_send(i('a'), '', 'note');
SELECT side, try(format($$broker_send(%s('a'), '', %L)$$, side, type))
FROM unnest('{i, t}'::text[]) side, unnest('{ask, answer, note, DEFAULT, missing}'::text[]) WITH ORDINALITY u (type, n)
ORDER BY side, n;
SELECT try(format($$broker_send(i('a'), '', %L)$$, name))
FROM broker.service_message_types WHERE message_type_id IN (1, 2, 5) ORDER BY message_type_id;
SELECT take('server'), take('client');

-- A service or a priority keeps a contract.
SELECT try($$broker_drop_contract('talk')$$);
SELECT broker_create_contract('spare', '{ask}'), broker_create_priority('p', contract => 'spare');
SELECT try($$broker_drop_contract('spare')$$);
SELECT broker_drop_priority('p');

-- An open dialog does not, and fails.
CALL dialog('b', broker_begin_dialog('client', 'server', 'spare'));
SELECT broker_drop_contract('spare');
SELECT states('b'), take('client');
SELECT try($$broker_send(i('b'), '', 'ask')$$);
SELECT broker_end_conversation(i('b'));
SELECT broker_drop_contract('spare', if_exists => true);

-- Messages that wait can still be received when their contract and type are gone.
SELECT broker_send(i('a'), 'waiting', 'ask');
SELECT broker_alter_service('server', drop_contracts => '{talk}'), broker_drop_contract('talk'),
       broker_drop_message_type('ask');
SELECT take('server');

\i :teardown
