\set ECHO none
-- Gives a test the services "client" and "server", on queues of the same names, and
-- short names for dialogs.  Results are printed bare, one row a line.
\pset format unaligned
\pset tuples_only on
\pset null (null)
\set SHOW_CONTEXT never
SET intervalstyle = postgres;
\set patience 60
\getenv patience PG_TEST_TIMEOUT_DEFAULT
\set patience :patience s
SET statement_timeout = :'patience';
CREATE SCHEMA test;
SET search_path = test, public;

DO $$
BEGIN
    PERFORM broker_create_service('client', broker_create_queue('client', on_poison => 'ignore'));
    PERFORM broker_create_service('server', broker_create_queue('server', on_poison => 'ignore'), '{DEFAULT}');
END
$$;

CREATE TABLE dialogs (name text PRIMARY KEY, id uuid, initiator uuid, target uuid);

-- Names the dialog that has this initiator.
CREATE PROCEDURE dialog(name text, handle uuid DEFAULT broker_begin_dialog('client', 'server'))
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO dialogs SELECT name, conversation_id, handle
    FROM broker.conversation_endpoints WHERE conversation_handle = handle;
END
$$;

-- The handles of a dialog's initiator and target.  They are remembered after it ends.
CREATE FUNCTION i(text) RETURNS uuid LANGUAGE sql AS 'SELECT initiator FROM dialogs WHERE name = $1';
CREATE FUNCTION t(text) RETURNS uuid LANGUAGE sql AS $$
    UPDATE dialogs SET target = conversation_handle FROM broker.conversation_endpoints
    WHERE name = $1 AND conversation_id = id AND NOT is_initiator AND target IS NULL;
    SELECT target FROM dialogs WHERE name = $1;
$$;

CREATE FUNCTION endpoint(uuid) RETURNS broker.conversation_endpoints LANGUAGE sql
AS 'SELECT * FROM broker.conversation_endpoints WHERE conversation_handle = $1';
CREATE FUNCTION group_of(uuid) RETURNS uuid LANGUAGE sql AS 'SELECT (endpoint($1)).conversation_group_id';

-- The states of initiator and target, with "-" for one that does not exist.
CREATE FUNCTION states(text) RETURNS text LANGUAGE sql AS $$
    SELECT coalesce((endpoint(i($1))).state, '-') || '/' || coalesce((endpoint(t($1))).state, '-')
$$;

-- A message as "dialog #number type body".  The broker's own Errors show only their code.
CREATE FUNCTION brief(id uuid, number bigint, type text, body bytea, body_text text) RETURNS text
LANGUAGE sql AS $$
    SELECT concat_ws(' ', (SELECT name FROM dialogs d WHERE d.id = $1), '#' || number,
        nullif(regexp_replace(type, '^http.*/', ''), 'DEFAULT'),
        CASE WHEN type LIKE 'http%/Error'
             THEN (SELECT concat_ws(' ', code, CASE WHEN code > 0 THEN description END)
                   FROM broker_error_details(body))
             ELSE coalesce(body_text, body::text) END)
$$;
CREATE FUNCTION brief(m broker.message) RETURNS text LANGUAGE sql AS $$
    SELECT brief(m.conversation_id, m.message_sequence_number, m.message_type_name, m.message_body, m.message_text)
$$;

-- Receives one group.
CREATE FUNCTION take(queue regclass, wait interval DEFAULT '0') RETURNS text LANGUAGE sql AS $$
    SELECT coalesce(string_agg(brief(m), ', '), 'nothing') FROM broker_receive(queue, NULL, wait) m
$$;

-- Lists a queue in order of arrival.
CREATE FUNCTION peek(queue regclass, OUT list text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format($q$
        SELECT coalesce(string_agg(
            brief(conversation_id, message_sequence_number, message_type_name, message_body, message_text) ||
            CASE status WHEN 1 THEN '' ELSE ' [status ' || status || ']' END, ', ' ORDER BY queuing_order), 'nothing')
        FROM %s$q$, queue) INTO list;
END
$$;

-- Lists the transmission queue.
CREATE FUNCTION held() RETURNS text LANGUAGE sql AS $$
    SELECT coalesce(string_agg(brief(id, message_sequence_number, message_type_name, message_body,
                                     encode(message_body, 'escape')),
                               ', ' ORDER BY name, message_sequence_number), 'nothing')
    FROM broker.transmission_queue LEFT JOIN dialogs ON conversation_handle IN (initiator, t(name))
$$;

CREATE FUNCTION mask(text) RETURNS text LANGUAGE sql
AS $$ SELECT regexp_replace($1, '[0-9a-f]{8}-[0-9a-f-]{27}', 'UUID', 'g') $$;

-- Runs a command, or a bare call, and returns "ok" or the SQLSTATE, the message and
-- SQL Server's number for it.
CREATE FUNCTION try(command text, hint boolean DEFAULT false) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    detail text;
    advice text;
BEGIN
    EXECUTE CASE WHEN command ~ '^[a-z]' THEN 'SELECT ' ELSE '' END || command;
    RETURN 'ok';
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, advice = PG_EXCEPTION_HINT;
    RETURN mask(concat_ws(' ', SQLSTATE, SQLERRM, '(' || substring(detail FROM 'SQL Server\D*(\d+)') || ')',
                          CASE WHEN hint THEN 'HINT: ' || advice END));
END
$$;

-- Polls until the background worker has made a condition true.
CREATE PROCEDURE await(condition text) LANGUAGE plpgsql AS $$
DECLARE
    met boolean;
BEGIN
    FOR attempt IN 1 .. 3000 LOOP
        EXECUTE 'SELECT ' || condition INTO met;
        IF met THEN
            RETURN;
        END IF;
        COMMIT;
        PERFORM pg_sleep(0.01);
    END LOOP;
    RAISE 'timed out waiting for %', condition;
END
$$;

-- Removes every dialog.
CREATE PROCEDURE forget() LANGUAGE plpgsql AS $$
BEGIN
    PERFORM broker_end_conversation(conversation_handle, cleanup => true) FROM broker.conversation_endpoints;
    DELETE FROM dialogs;
END
$$;

-- Sends a body on a dialog of its own, and returns "accepted" or the code of the Error.
CREATE FUNCTION verdict(type text, body bytea) RETURNS text LANGUAGE plpgsql
SET client_min_messages = error AS $$
DECLARE
    handle uuid := broker_begin_dialog('client', 'server', type);
    result text;
BEGIN
    PERFORM broker_send(handle, body, type);
    SELECT code INTO result FROM broker_receive('client'), broker_error_details(message_body);
    IF NOT FOUND THEN
        SELECT CASE WHEN coalesce(message_body, '') = body THEN 'accepted' ELSE 'changed' END
        INTO result FROM broker_receive('server');
    END IF;
    CALL forget();
    RETURN result;
END
$$;

-- Creates a message type, and a contract of the same name that the server accepts.
CREATE PROCEDURE accept(type text, validation text, collection text DEFAULT NULL) LANGUAGE sql AS $$
    SELECT broker_create_message_type(type, validation, collection);
    SELECT broker_create_contract(type, sent_by_any => ARRAY[type]);
    SELECT broker_alter_service('server', add_contracts => ARRAY[type]);
$$;

CREATE FUNCTION utf8(text) RETURNS bytea LANGUAGE sql AS $$ SELECT convert_to($1, 'UTF8') $$;
CREATE FUNCTION utf16(string text, big_endian boolean DEFAULT false) RETURNS bytea LANGUAGE sql AS $$
    SELECT decode(string_agg(CASE WHEN big_endian THEN h ELSE right(h, 2) || left(h, 2) END, '' ORDER BY n), 'hex')
    FROM unnest(string_to_array(chr(65279) || string, NULL)) WITH ORDINALITY u (c, n),
         lpad(to_hex(ascii(c)), 4, '0') h
$$;
\set teardown :srcdir/sql/support/teardown.sql
\set ECHO all
