\getenv srcdir PG_ABS_SRCDIR
\i :srcdir/sql/support/setup.sql

-- Puts the initiator of dialog "x" in a state.  A side stays in DO only while its end is held.
CREATE PROCEDURE reach(state text) LANGUAGE plpgsql AS $$
BEGIN
    CALL forget();
    PERFORM broker_alter_queue('server', status => true);
    CALL dialog('spare');
    CALL dialog('x');
    IF state <> 'SO' THEN
        PERFORM broker_send(i('x'));
        PERFORM t('x'), take('server');
    END IF;
    PERFORM CASE state WHEN 'DI' THEN broker_end_conversation(t('x'))
                       WHEN 'ER' THEN broker_end_conversation(t('x'), 1, 'no')
                       WHEN 'DO' THEN broker_alter_queue('server', status => false) END;
    IF state IN ('DO', 'closed') THEN
        PERFORM broker_end_conversation(i('x'));
    END IF;
END
$$;

-- For each state: the outcome of a call, the states after it, and the server's and client's queues.
CREATE FUNCTION outcomes(command text, among text[] DEFAULT '{SO, CO, DI, ER, DO, closed}') RETURNS SETOF text
LANGUAGE plpgsql AS $$
DECLARE
    state text;
    outcome text;
BEGIN
    FOREACH state IN ARRAY among LOOP
        CALL reach(state);
        outcome := regexp_replace(try(command), ' .* ', ' ');
        RETURN NEXT concat_ws(' | ', state, outcome, states('x'), peek('server'), peek('client'));
    END LOOP;
END
$$;

SELECT outcomes($$broker_send(i('x'))$$);
SELECT outcomes($$broker_end_conversation(i('x'))$$);
SELECT outcomes($$broker_end_conversation(i('x'), 2, 'bad')$$);
SELECT outcomes($$broker_end_conversation(i('x'), cleanup => true)$$);
SELECT outcomes($$broker_begin_conversation_timer(i('x'), '1h')$$);
SELECT outcomes($$broker_move_conversation(i('x'), group_of(i('spare')))$$);

-- What the peer sends to a side that has ended is dropped.
SELECT outcomes($$broker_send(t('x'))$$, '{CO, DO}');
SELECT outcomes($$broker_end_conversation(t('x'))$$, '{CO, closed}');
SELECT outcomes($$broker_end_conversation(t('x'), 2, 'bad')$$, '{CO, closed}');
CALL reach('DO');
SELECT broker_end_conversation(t('x'));
CALL await($$states('x') = '-/-'$$);
CALL reach('DO');
SELECT broker_end_conversation(t('x'), 2, 'bad');
CALL await($$states('x') = '-/-'$$);
SELECT peek('client'), held();

-- A held end is acknowledged when it is delivered.
CALL reach('DO');
SELECT broker_alter_queue('server', status => true);
CALL await($$states('x') = '-/DI'$$);
SELECT take('server');
CALL forget();

-- Ending deletes this side's unread messages.  What it sent stays, with EndDialog behind it.
CALL dialog('a');
SELECT broker_send(i('a'), 'one'), broker_send(i('a'), 'two');
SELECT broker_send(t('a'), 'unread');
SELECT broker_end_conversation(i('a'));
SELECT message_type_name, message_type_id, validation, message_body FROM server WHERE message_sequence_number = 2;
SELECT states('a'), peek('client'), take('server'), states('a');
SELECT broker_end_conversation(t('a'));
SELECT states('a'), (SELECT count(*) FROM broker.conversation_groups), (SELECT count(*) FROM broker_internal.endpoint);

-- The target ends first.
CALL dialog('b');
SELECT broker_send(i('b'), 'unread');
SELECT broker_send(t('b'), 'reply'), broker_end_conversation(t('b'));
SELECT states('b'), peek('server'), take('client');
SELECT try($$broker_end_conversation(t('b'))$$);
SELECT broker_end_conversation(i('b'));
SELECT states('b'), (SELECT count(*) FROM broker_internal.endpoint);

-- Cleanup tells the peer nothing until it sends.
CALL dialog('c');
SELECT broker_send(i('c'), 'one');
SELECT broker_end_conversation(i('c'), cleanup => true);
SELECT states('c'), take('server');
SELECT broker_send(t('c'), 'reply');
SELECT states('c'), take('server'), take('client');

-- A refusal is kept even if the sender ends without looking.
CALL dialog('d', broker_begin_dialog('server', 'client'));
SELECT broker_send(i('d'), 'lost'), broker_end_conversation(i('d'));
SELECT states('d'), peek('server'), queue, code FROM broker.errors WHERE conversation_handle = i('d');

CALL dialog('e');
SELECT try(format($$broker_end_conversation(i('e'), %s)$$, arguments)) FROM unnest(ARRAY[
    '0, ''x''', '-1, ''x''', '1', 'description => ''x''', '1, ''x'', true', '1, repeat(''é'', 3001)',
    '2147483647, repeat(''é'', 3000)']) arguments;

\i :teardown
