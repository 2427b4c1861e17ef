\getenv srcdir PG_ABS_SRCDIR
\i :srcdir/sql/support/setup.sql

SELECT broker_alter_queue('client', retention => true), broker_alter_queue('server', retention => true);
CALL dialog('a');

-- Both what is sent (status 3) and what is received (status 0) stay in the queue.
SELECT broker_send_batch(i('a'), '{one, two}');
SELECT status, brief(m) FROM broker_receive('server') m;
SELECT broker_send(t('a'), 'reply');
SELECT peek('server');
SELECT peek('client');
SELECT bool_and(conversation_handle = i('a') AND service_name = 'client') FROM client;
BEGIN;
SELECT take('server');
ROLLBACK;
SELECT peek('server');

-- Only SELECT sees them.
SELECT take('server'), take('client');
SELECT take('server'), take('client'), broker_get_conversation_group('server');
SELECT count(*) FROM broker_receive('server', conversation_handle => t('a'));

-- They move with the service.
SELECT broker_create_queue('annex', retention => true);
SELECT broker_alter_service('server', 'annex');
SELECT peek('server'), peek('annex'), take('annex');

-- A queue that is off cannot retain.
SELECT broker_alter_queue('client', status => false);
SELECT try($$broker_send(i('a'))$$);

-- Turning retention off affects only what comes later.
SELECT broker_alter_queue('client', status => true, retention => false);
SELECT broker_send(i('a'), 'three'), broker_send(t('a'), 'again');
SELECT take('client'), peek('client');

-- Each side's copies go when it ends.
SELECT broker_end_conversation(i('a'));
SELECT take('annex'), peek('client');
SELECT peek('annex');
SELECT broker_end_conversation(t('a'));
SELECT peek('annex');

\i :teardown
