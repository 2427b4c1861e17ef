-- A bank's duties, which use the features of 1.0 that its payments do not.  See bank.sql for the ledgers.

CREATE PROCEDURE note_sent(conversation uuid, kind text, number integer DEFAULT 0) LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO sent VALUES (conversation, kind, number, 0);
END;

CREATE PROCEDURE note_received(conversation uuid, kind text, number integer DEFAULT 0) LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO received VALUES (conversation, kind, number, 0);
END;

CREATE FUNCTION moment() RETURNS interval LANGUAGE sql RETURN (1 + random() * 300) * interval '1 ms';

-- The handlers are here, and run as "teller".  renames.sql renames both.
CREATE SCHEMA back_office;


-- A change trigger

CREATE TABLE diary (key uuid PRIMARY KEY, who integer, number integer);
INSERT INTO diary SELECT key, id FROM payer;

CREATE PROCEDURE change_row(key uuid, number integer) LANGUAGE plpgsql AS $$
BEGIN
    UPDATE diary SET number = change_row.number FROM payer WHERE who = id AND payer.key = change_row.key;
    CALL note_sent(key, 'row change', number);
END
$$;

CREATE PROCEDURE back_office.read_change(m broker.message) LANGUAGE plpgsql AS $$
BEGIN
    CALL note_received(m.message_key::uuid, 'row change', (m.message_text::jsonb #>> '{new,number}')::integer);
END
$$;

SELECT broker_create_queue('changes', activation_procedure => 'back_office.read_change', execute_as => 'teller',
                           on_poison => 'ignore');
CREATE TRIGGER changes AFTER UPDATE ON diary FOR EACH ROW EXECUTE FUNCTION broker_queue_changes('changes', 'key');


-- Event notifications.  Each has a service of the same name, which heeds only its own comments.

CREATE TABLE noticeboard ();
CREATE TABLE watched (name text, events text[], scope text, queue regclass, broker text DEFAULT 'current database');
INSERT INTO watched VALUES ('database', '{COMMENT}', 'database');

-- Any crash may lose these, so no ledger has them.
INSERT INTO watched SELECT 'server', '{ERRORLOG,AUDIT_LOGIN}', 'server' WHERE bank() = 'branch';

CREATE TABLE posted (key uuid, kind text, number integer, time timestamptz);

-- The times at which the disk was filled under 1.0, which does not report every loss.
CREATE TABLE outage (time timestamptz);

CREATE PROCEDURE pin_up(name text, key uuid, number integer) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('COMMENT ON TABLE noticeboard IS %L', format('[%s %s %s]', name, key, number));
    CALL note_sent(key, name || ' event', number);
    INSERT INTO posted VALUES (key, name || ' event', number, now());
END
$$;

-- The events that may be missing from the ledgers of what was received.
CREATE TABLE excused (conversation uuid, kind text, number integer);

-- A full disk may lose any event, and a failover or an upgrade those of the server.  The broker must then say so
-- soon afterwards.  This lists such events, once nothing is under way.
CREATE PROCEDURE excuse_reported_losses() LANGUAGE sql AS $$
    WITH report AS MATERIALIZED (SELECT logged_at, description FROM broker.errors WHERE code = 17001)
    INSERT INTO excused SELECT key, kind, number FROM posted p
    WHERE EXISTS (SELECT FROM outage o WHERE p.time BETWEEN o.time AND o.time + '30 seconds')
        OR EXISTS (SELECT FROM report WHERE logged_at BETWEEN p.time AND p.time + '30 seconds'
                   AND (description ~ 'No space left' OR kind = 'server event' AND description ~ '^Server events'));
    TRUNCATE posted, outage;
$$;

CREATE PROCEDURE raise_database_event(key uuid, number integer) LANGUAGE plpgsql AS $$
BEGIN
    CALL pin_up('database', key, number);
END
$$;

CREATE PROCEDURE back_office.read_event(m broker.message) LANGUAGE plpgsql AS $$
DECLARE
    words text[] := regexp_match(m.message_text, '\[(\w+) (\S+) (\d+)\]');
BEGIN
    IF words[1] = m.service_name THEN
        CALL note_received(words[2]::uuid, words[1] || ' event', words[3]::integer);
    END IF;
END
$$;

SELECT broker_create_queue('notices', activation_procedure => 'back_office.read_event', execute_as => 'teller',
                           on_poison => 'ignore');
SELECT broker_create_service(name, 'notices', '{http://schemas.microsoft.com/SQL/Notifications/PostEventNotification}')
FROM unnest('{database,server,remote}'::text[]) name;
GRANT INSERT ON notices TO link;


-- Dialogs from the desk to itself, which has retention and a priority

CREATE FUNCTION conversation_of(handle uuid) RETURNS uuid LANGUAGE sql AS
    'SELECT conversation_id FROM broker_internal.endpoint WHERE handle = $1';

CREATE PROCEDURE set_timer(uuid, integer) LANGUAGE plpgsql AS $$
DECLARE
    handle uuid := broker_begin_dialog('desk', 'desk');
BEGIN
    PERFORM broker_begin_conversation_timer(handle, '1 hour');
    PERFORM broker_begin_conversation_timer(handle, moment());
    CALL note_sent(conversation_of(handle), 'timer');
END
$$;

CREATE PROCEDURE outlive_dialog(uuid, integer) LANGUAGE plpgsql AS $$
BEGIN
    CALL note_sent(conversation_of(broker_begin_dialog('desk', 'desk', lifetime => moment())), 'end of a lifetime');
END
$$;

-- Three dialogs of one group carry the same request, and each is refused with an Error.
CREATE PROCEDURE multicast(uuid, integer) LANGUAGE plpgsql AS $$
DECLARE
    group_id uuid := gen_random_uuid();
    handles uuid[] := ARRAY[broker_begin_dialog('desk', 'desk', related_conversation_group => group_id),
                            broker_begin_dialog('desk', 'desk')];
BEGIN
    handles := handles || broker_begin_dialog('desk', 'desk', related_conversation => handles[1]);
    PERFORM broker_move_conversation(handles[2], group_id);
    PERFORM broker_multicast(handles, 'request');
    INSERT INTO sent SELECT conversation_of(handle), kind, 0, 0
    FROM unnest(handles) handle, unnest('{multicast,refusal}'::text[]) kind;
END
$$;

-- It receives by itself.
CREATE PROCEDURE back_office.read_desk() LANGUAGE plpgsql AS $$
DECLARE
    m broker.message;
BEGIN
    LOOP
        SELECT * INTO m FROM broker_receive('desk');
        EXIT WHEN NOT FOUND;
        IF m.message_type_name = 'DEFAULT' THEN
            CALL note_received(m.conversation_id, 'multicast');
            PERFORM broker_end_conversation(m.conversation_handle, 1, 'refused');
        ELSE
            CALL note_received(m.conversation_id, CASE
                WHEN m.message_type_name LIKE '%/DialogTimer' THEN 'timer'
                WHEN (broker_error_details(m.message_body)).code = 1 THEN 'refusal'
                WHEN (broker_error_details(m.message_body)).code = 500 THEN 'poison message that ends its dialog'
                WHEN (broker_error_details(m.message_body)).code = -8489 THEN 'end of a lifetime'
                ELSE m.message_text END);
            PERFORM broker_end_conversation(m.conversation_handle);
        END IF;
        IF random() < 0.03 THEN
            ROLLBACK;
        END IF;
        COMMIT;
    END LOOP;
END
$$;

SELECT broker_create_service('desk',
    broker_create_queue('desk', retention => true, activation_procedure => 'back_office.read_desk',
                        execute_as => 'teller', max_readers => 2, on_poison => 'ignore'),
    '{DEFAULT}');
SELECT broker_create_priority('desk', 8, local_service => 'desk');


-- Jobs for a handler.  A body is "kind,conversation,number,the earliest time to run".

CREATE FUNCTION memo(kind text, conversation uuid, number integer DEFAULT 0, due interval DEFAULT '0') RETURNS text
LANGUAGE sql RETURN concat_ws(',', kind, conversation, number, now() + due);

CREATE PROCEDURE delay_job(uuid, integer) LANGUAGE plpgsql AS $$
DECLARE
    id uuid := gen_random_uuid();
    delay interval := moment();
BEGIN
    PERFORM broker_enqueue('memos', memo('delayed job', id, due => delay), delay => delay);
    CALL note_sent(id, 'delayed job');
END
$$;

-- The jobs that have been dead letters.  The handler refuses a poison job until it is among them.
CREATE TABLE pardon (body text);

CREATE PROCEDURE pardon_dead_letters() LANGUAGE plpgsql AS $$
BEGIN
    IF pg_try_advisory_xact_lock(1) THEN
        INSERT INTO pardon SELECT message_text FROM broker.dead_letters WHERE queue = 'memos'::regclass;
        PERFORM broker_retry('memos');
    END IF;
END
$$;

-- The second job must wait behind the first.
CREATE PROCEDURE poison_job(uuid, integer) LANGUAGE plpgsql AS $$
DECLARE
    id uuid := gen_random_uuid();
BEGIN
    CALL pardon_dead_letters();
    PERFORM broker_enqueue_batch('memos', ARRAY[memo('poison job', id, 0), memo('poison job', id, 1)], key => id::text);
    CALL note_sent(id, 'poison job', 0);
    CALL note_sent(id, 'poison job', 1);
END
$$;

CREATE PROCEDURE back_office.read_memo(m broker.message) LANGUAGE plpgsql AS $$
DECLARE
    words text[] := string_to_array(m.message_text, ',');
BEGIN
    CALL note_received(words[2]::uuid, words[1], words[3]::integer);
    IF clock_timestamp() < words[4]::timestamptz THEN
        INSERT INTO breach VALUES ('early', m.message_text);
    END IF;
    IF words[1] LIKE 'poison job%' AND words[3] = '0' AND m.message_text NOT IN (TABLE pardon) THEN
        RAISE 'the job is poison';
    END IF;
END
$$;

SELECT broker_create_queue('memos', activation_procedure => 'back_office.read_memo', execute_as => 'teller',
                           on_poison => 'dead_letter', max_attempts => 2, retry_delay => '10 ms');


INSERT INTO duty VALUES
    ('change_row', 'row change'), ('raise_database_event', 'database event'), ('set_timer', 'timer'),
    ('outlive_dialog', 'end of a lifetime'), ('multicast', 'multicast'), ('delay_job', 'delayed job'),
    ('poison_job', 'poison job');

CREATE PROCEDURE open_office() LANGUAGE sql AS $$
    SELECT broker_create_event_notification(name, events, name, scope, queue, broker, if_not_exists => true) FROM watched
$$;

-- Dropping a notification sends the events that wait, and ends its dialog.
CREATE PROCEDURE close_office() LANGUAGE plpgsql AS $$
BEGIN
    PERFORM broker_drop_event_notification(name, true, scope, queue) FROM watched;
    COMMIT;
    WHILE EXISTS (TABLE memos) LOOP
        CALL pardon_dead_letters();
        COMMIT;
        PERFORM pg_sleep(0.05);
    END LOOP;
    TRUNCATE pardon;
END
$$;

CALL open_office();
