\getenv srcdir PG_ABS_SRCDIR
\i :srcdir/sql/support/setup.sql

-- A timer needs no message to have been sent, changes no state, and fires once.
CALL dialog('a');
SELECT broker_begin_conversation_timer(i('a'), '1h');
SELECT (endpoint(i('a'))).dialog_timer - now() BETWEEN '50min' AND '1h';
SELECT broker_begin_conversation_timer(i('a'), '1ms');
SELECT message_type_name, message_type_id, validation, message_sequence_number, message_body
FROM broker_receive('client', wait => '30s');
SELECT states('a'), (endpoint(i('a'))).dialog_timer, peek('client'), peek('server');

-- A timer that is replaced, rolled back or ended never fires.  The last one set here is due last.
CALL dialog('replaced');
CALL dialog('undone');
CALL dialog('ended');
BEGIN;
SELECT broker_begin_conversation_timer(i('undone'), '1ms');
ROLLBACK;
SELECT broker_begin_conversation_timer(i('replaced'), '1ms'), broker_begin_conversation_timer(i('replaced'), '1h'),
       broker_begin_conversation_timer(i('ended'), '1ms'), broker_end_conversation(i('ended')),
       broker_begin_conversation_timer(i('a'), '20ms');
SELECT take('client', '30s'), peek('client');

-- DialogTimer overtakes waiting messages.  It still fires after EndDialog, but not after an Error.
CALL dialog('b');
SELECT broker_send(i('a'), 'one'), broker_send(i('b'), 'one');
SELECT broker_begin_conversation_timer(t('b'), '1ms'), broker_end_conversation(i('b'), 1, 'no'),
       broker_begin_conversation_timer(t('a'), '20ms'), broker_end_conversation(i('a'));
CALL await($$peek('server') ~ 'Timer'$$);
SELECT take('server'), take('server');

-- It overtakes an Error too.
CALL dialog('c');
SELECT broker_send(i('c'), 'one');
SELECT broker_begin_conversation_timer(t('c'), '1ms');
CALL await($$peek('server') ~ 'Timer'$$);
SELECT broker_end_conversation(i('c'), 1, 'no');
SELECT take('server');

-- Limits.
CALL dialog('d', broker_begin_dialog('client', 'server', lifetime => '1h'));
SELECT broker_send(i('d'));
SELECT lifetime - start_time, lifetime = (endpoint(t('d'))).lifetime FROM endpoint(i('d'));
SELECT try(format($$broker_begin_conversation_timer(t('d'), %L)$$, timeout)) FROM unnest('{0, -1s, 100 years, 2h}'::interval[]) timeout;
SELECT try(format($$broker_begin_dialog('client', 'server', lifetime => %L)$$, lifetime))
FROM unnest('{0, -1s, 100 years}'::interval[]) lifetime;
CALL forget();

-- A side that has ended gives up its held messages when the lifetime ends, and says so.
SELECT broker_send(h), broker_end_conversation(h) FROM broker_begin_dialog('client', 'missing', lifetime => '1s') h;
CALL await($$NOT EXISTS (SELECT FROM broker.conversation_endpoints)$$);
SELECT code, description FROM broker.errors;

-- When the lifetime ends, each side that is still open gets an Error.
BEGIN;
CALL dialog('silent', broker_begin_dialog('client', 'server', lifetime => '1s'));
CALL dialog('talking', broker_begin_dialog('client', 'server', lifetime => '1s'));
CALL dialog('half', broker_begin_dialog('client', 'server', lifetime => '1s'));
CALL dialog('failed', broker_begin_dialog('client', 'server', lifetime => '1s'));
CALL dialog('held', broker_begin_dialog('client', 'missing', lifetime => '1s'));
SELECT count(broker_send(i(name))) FROM unnest('{talking, half, failed, held}'::text[]) name;
SELECT broker_end_conversation(i('half')), broker_end_conversation(i('failed'), 1, 'no');
COMMIT;
CALL await($$(SELECT count(*) FROM client) = 3 AND (SELECT count(*) FROM server) = 7$$);
SELECT name, states(name) FROM dialogs ORDER BY 1;
SELECT brief(m) FROM broker_receive('client', NULL, max_groups => 9) m ORDER BY 1;
SELECT brief(m) FROM broker_receive('server', NULL, max_groups => 9) m ORDER BY 1;
SELECT held();
SELECT try($$broker_send(i('talking'))$$);
SELECT broker_end_conversation(i('talking'));
SELECT states('talking'), peek('server');

-- Months and years are the calendar's, in UTC whatever the session's zone.
SET timezone = 'Pacific/Auckland';
CREATE FUNCTION is_after(moment timestamptz, span interval) RETURNS boolean LANGUAGE sql SET timezone = 'UTC'
AS $$ SELECT moment BETWEEN now() + span AND clock_timestamp() + span $$;
BEGIN;
CALL dialog('year', broker_begin_dialog('client', 'server', lifetime => '1 year'));
SELECT broker_begin_conversation_timer(i('year'), '6 months 170 days');
SELECT is_after(lifetime, '1 year'), is_after(dialog_timer, '6 months 170 days') FROM endpoint(i('year'));
SELECT broker_create_route('r', 'LOCAL', 'far', lifetime => '68 years');
SELECT is_after(lifetime, '68 years') FROM broker.routes WHERE name = 'r';
SELECT broker_script() ~ '\+00''::timestamptz';
SELECT broker_script() AS script \gset
SET LOCAL quote_all_identifiers = on;
SELECT broker_script() = :'script';
SET LOCAL quote_all_identifiers = off;
SELECT broker_create_queue('later', retry_delay => '1 year');
SELECT retry_delay FROM broker.service_queues WHERE name = 'later';
SELECT broker_enqueue('later', delay => '1 year') > 0;
SELECT is_after('2000-01-01 00:00+00'::timestamptz + place * interval '1 microsecond', '1 year')
FROM broker_internal.message WHERE queue_id = (SELECT id FROM broker_internal.queue WHERE name = 'later');
ROLLBACK;
SELECT try($$broker_begin_dialog('client', 'server', lifetime => '69 years')$$);
SELECT try($$broker_begin_dialog('client', 'server', lifetime => '100000000 years')$$);

-- An age is counted backwards.
CALL dialog('old');
UPDATE broker_internal.endpoint SET start_time = now() - interval '363 days' WHERE handle = i('old');
SELECT broker_cleanup_conversations('client', '{SO}', age, force => true, dry_run => true)
FROM unnest('{1 year,11 months}'::interval[]) age;

\i :teardown
