\getenv srcdir PG_ABS_SRCDIR
\i :srcdir/sql/support/setup.sql

-- A message that is held for a side is refused as soon as that side is cleaned up.
CALL dialog('a');
SELECT broker_send(i('a')), broker_alter_queue('client', status => false), broker_send(t('a'), 'held');
CALL await($$EXISTS (SELECT FROM broker_internal.task WHERE due > '8999-01-01')$$);
SELECT broker_end_conversation(i('a'), cleanup => true);
CALL await($$states('a') = '-/ER'$$);
SELECT take('server');
SELECT broker_alter_queue('client', status => true);
CALL forget();

-- A message that crossed with its side's end goes when that side's service is dropped.
CALL dialog('b');
SELECT broker_send(i('b')), t('b') IS NOT NULL;
BEGIN;
SELECT broker_end_conversation(t('b'));
PREPARE TRANSACTION 'regress_broker_end';
SELECT broker_send(i('b'), 'crosses');
COMMIT PREPARED 'regress_broker_end';
SELECT broker_drop_service('server');
SELECT broker_end_conversation(i('b'));
SELECT * FROM broker_check();

\i :teardown
