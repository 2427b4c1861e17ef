\getenv srcdir PG_ABS_SRCDIR
\i :srcdir/sql/support/setup.sql

CREATE VIEW groups AS
SELECT string_agg(members, ' ' ORDER BY members), (SELECT count(*) FROM broker.conversation_groups) FROM (
    SELECT string_agg(name || CASE WHEN is_initiator THEN '' ELSE '''' END, '+' ORDER BY name) AS members
    FROM broker.conversation_endpoints JOIN dialogs ON id = conversation_id GROUP BY conversation_group_id) s;

-- A dialog gets a new group, joins another's, or names one.
\set named '\'12345678-0000-0000-0000-000000000000\''
CALL dialog('a');
CALL dialog('b', broker_begin_dialog('client', 'server', related_conversation => i('a')));
CALL dialog('c', broker_begin_dialog('client', 'server', related_conversation_group => :named));
CALL dialog('d', broker_begin_dialog('client', 'server', related_conversation_group => :named));
SELECT *, group_of(i('d')) = :named FROM groups;

-- Each target (marked ') has a group of its own, which its service's initiators can join.
SELECT broker_send(i('b')), broker_send(i('a'));
CALL dialog('e', broker_begin_dialog('server', 'server', related_conversation => t('a')));
TABLE groups;

SELECT try(format($$broker_begin_dialog('client', 'server', %s)$$, arguments)) FROM unnest(ARRAY[
    'related_conversation => gen_random_uuid()', $$related_conversation => t('a')$$,
    $$related_conversation_group => group_of(t('a'))$$,
    $$related_conversation => i('a'), related_conversation_group => group_of(i('a'))$$,
    $$related_conversation_group => '00000000-0000-0000-0000-000000000000'$$]) arguments;

-- Getting a group consumes nothing, so it gives the same one until that is drained.
BEGIN;
SELECT broker_get_conversation_group('server') = group_of(t('b')), broker_get_conversation_group('server') = group_of(t('b'));
SELECT take('server');
SELECT broker_get_conversation_group('server') = group_of(t('a'));
SELECT take('server');
SELECT broker_get_conversation_group('server');
COMMIT;

-- Messages move with their dialog.
SELECT broker_send(t('a'), 'stays'), broker_send(t('b'), 'moves');
BEGIN;
SELECT broker_move_conversation(i('a'), :named);
ROLLBACK;
SELECT broker_move_conversation(i('b'), :named), broker_move_conversation(i('b'), :named);
SELECT message_text, conversation_group_id = :named FROM client ORDER BY queuing_order;
SELECT brief(m) FROM broker_receive('client', NULL, conversation_group_id => :named) m;

-- The destination must exist and belong to the same service, not just the same queue.
SELECT broker_create_service('neighbour', 'client');
CALL dialog('f', broker_begin_dialog('neighbour', 'server'));
SELECT try($$broker_move_conversation(i('a'), gen_random_uuid())$$);
SELECT try($$broker_move_conversation(i('a'), group_of(i('f')))$$);

-- A group goes with its last dialog, and its id can be used again.
SELECT broker_move_conversation(i('a'), :named);
TABLE groups;
SELECT count(broker_end_conversation(i(name))) FROM unnest('{a, b, c, d}'::text[]) name;
TABLE groups;
CALL dialog('g', broker_begin_dialog('server', 'server', related_conversation_group => :named));
TABLE groups;

\i :teardown
