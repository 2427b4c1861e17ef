\getenv srcdir PG_ABS_SRCDIR
\i :srcdir/sql/support/setup.sql

CREATE VIEW all_states AS SELECT string_agg(name || ' ' || states(name), ', ' ORDER BY name) FROM dialogs;

CALL dialog('new');
CALL dialog('talking');
CALL dialog('ended');
CALL dialog('failed');
CALL dialog('replied');
CALL dialog('forgotten');
CALL dialog('held', broker_begin_dialog('client', 'nowhere'));
SELECT count(broker_send(initiator, name)) FROM dialogs WHERE name <> 'new';
SELECT count(*) FROM broker_receive('server', 4, max_groups => 4);
SELECT broker_end_conversation(t('ended')), broker_end_conversation(t('failed'), 1, 'no');
SELECT broker_send(t('replied'), 'unread'), broker_end_conversation(t('replied'));
SELECT broker_end_conversation(i('forgotten'));
TABLE all_states;

-- What each argument chooses.
SELECT broker_cleanup_conversations(dry_run => true);
SELECT broker_cleanup_conversations(dry_run => true, force => true);
SELECT broker_cleanup_conversations('server', dry_run => true, force => true);
SELECT broker_cleanup_conversations(states => '{er}', dry_run => true);
SELECT broker_cleanup_conversations(states => '{STARTED_OUTBOUND, CD}', dry_run => true);
SELECT broker_cleanup_conversations(states => '{}', dry_run => true);
SELECT broker_cleanup_conversations(states => NULL, dry_run => true);
SELECT broker_cleanup_conversations(older_than => '1 hour'), broker_cleanup_conversations(max_count => 0);
TABLE all_states;

-- It needs the right to receive, and takes only what that covers.
CREATE ROLE regress_sweeper;
GRANT USAGE ON SCHEMA test TO regress_sweeper;
GRANT SELECT ON client TO regress_sweeper;
GRANT DELETE ON server TO regress_sweeper;
SET ROLE regress_sweeper;
SELECT try($$broker_cleanup_conversations('client')$$);
SELECT broker_cleanup_conversations(), broker_cleanup_conversations(force => true);
RESET ROLE;
DROP OWNED BY regress_sweeper;
DROP ROLE regress_sweeper;

-- The oldest go first, and a rollback brings them back.
BEGIN;
SELECT broker_cleanup_conversations(max_count => 1);
TABLE all_states;
ROLLBACK;
SELECT broker_cleanup_conversations();
TABLE all_states;

-- Without force, no message is lost that could still be received.
SELECT broker_cleanup_conversations(states => NULL);
TABLE all_states;
SELECT peek('client'), held();
SELECT broker_cleanup_conversations(states => NULL, force => true);
SELECT count(*) FROM broker_internal.endpoint;

SELECT try(command, hint => true) FROM unnest(ARRAY[
    $$broker_cleanup_conversations('Client')$$,
    $$broker_cleanup_conversations(states => '{XX}')$$,
    $$broker_cleanup_conversations(states => '{NULL}')$$,
    $$broker_cleanup_conversations(older_than => NULL)$$,
    $$broker_cleanup_conversations(max_count => -1)$$,
    $$broker_cleanup_conversations(force => NULL)$$]) command;

\i :teardown
