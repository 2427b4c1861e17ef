\getenv srcdir PG_ABS_SRCDIR
\i :srcdir/sql/support/setup.sql

SELECT broker_create_contract('other', sent_by_any => '{DEFAULT}');
SELECT try($$broker_create_service('server', 'server')$$);
SELECT broker_create_service('server', 'client', if_not_exists => true);
SELECT try($$broker_create_service('s', 'server', '{other, other}')$$);
SELECT try($$broker_create_service('s', 'server', '{missing}')$$);
SELECT try($$broker_create_service('s', 'dialogs')$$);
SELECT try($$broker_alter_service('server')$$);
SELECT try($$broker_alter_service('server', add_contracts => '{DEFAULT}')$$);
SELECT try($$broker_alter_service('server', drop_contracts => '{other}')$$);
SELECT broker_drop_service('missing', if_exists => true);

-- A service that lists no contract accepts none, not even DEFAULT.
CALL dialog('refused', broker_begin_dialog('server', 'client'));
SELECT broker_send(i('refused'), 'x');
SELECT states('refused'), take('server'), take('client'), held();
CALL forget();

-- Services share a queue.  One that moves takes its messages along, in order.
SELECT broker_create_service('second', 'server', '{DEFAULT, other}'), broker_create_queue('annex');
CALL dialog('a');
CALL dialog('b', broker_begin_dialog('client', 'second'));
SELECT broker_send(i('b'), 'one'), broker_send(i('a'), 'one'), broker_send(i('b'), 'two');
SELECT service_name, far_service FROM server ORDER BY queuing_order;
SELECT broker_alter_service('second', 'annex');
SELECT broker_send(i('b'), 'three');
SELECT peek('server'), take('annex');

-- Dropping a contract from a service fails the dialogs it accepted on it, and new ones.
CALL dialog('c', broker_begin_dialog('client', 'second', 'other'));
SELECT broker_send(i('c'), 'one');
SELECT broker_alter_service('second', drop_contracts => '{other}');
SELECT states('b'), states('c'), take('client'), take('annex');
CALL dialog('d', broker_begin_dialog('client', 'second', 'other'));
SELECT broker_send(i('d'), 'one');
SELECT states('d'), take('client');

-- A priority keeps a service.  Open dialogs do not: the far sides get an Error.
SELECT broker_create_priority('p', local_service => 'server');
SELECT try($$broker_drop_service('server')$$);
SELECT broker_drop_priority('p');
CALL dialog('e', broker_begin_dialog('server', 'second'));
CALL dialog('f', broker_begin_dialog('server', 'second'));
SELECT broker_send(i('e'), 'one');
SELECT broker_drop_service('server');
SELECT states('a'), states('e'), states('f'), peek('server'), take('client'), take('annex');
SELECT broker_end_conversation(i('a')), broker_end_conversation(t('e'));
SELECT states('a'), states('e');

\i :teardown
