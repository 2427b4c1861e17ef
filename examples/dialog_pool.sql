-- A pool of dialogs, each recycled by a timer.
--
-- Senders reuse a dialog instead of beginning one for each message. When its timer fires,
-- the dialog leaves the pool and the target is told to end it. The target ends first, so the
-- initiator stays to hear of any error. Run it with psql -f in an empty database.

\ir common.sql

CREATE TABLE dialog_pool (handle uuid PRIMARY KEY);
CREATE TABLE audit_log (dialog uuid, number bigint, entry text);

-- The lock on the row keeps other senders off the dialog, so none waits for another.
CREATE PROCEDURE audit(entry text) LANGUAGE plpgsql AS $$
DECLARE
    dialog uuid;
BEGIN
    SELECT handle INTO dialog FROM dialog_pool LIMIT 1 FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        dialog := broker_begin_dialog('Auditor', 'AuditLog', 'Audit');
        INSERT INTO dialog_pool VALUES (dialog);
        -- A real pool would keep it for an hour or so.
        PERFORM broker_begin_conversation_timer(dialog, '0.2 seconds');
    END IF;
    PERFORM broker_send(dialog, entry, 'Entry');
END $$;

CREATE PROCEDURE recycle(m broker.message) LANGUAGE plpgsql AS $$
BEGIN
    IF m.message_type_name NOT LIKE '%/DialogTimer' THEN
        DELETE FROM dialog_pool WHERE handle = m.conversation_handle;
        RETURN;
    END IF;

    -- A sender that holds the row may be waiting for this dialog, so do not wait for it.
    DELETE FROM dialog_pool
    WHERE handle = (SELECT handle FROM dialog_pool WHERE handle = m.conversation_handle FOR UPDATE SKIP LOCKED);
    IF FOUND THEN
        PERFORM broker_send(m.conversation_handle, message_type => 'EndOfStream');
    ELSE
        PERFORM broker_begin_conversation_timer(m.conversation_handle, '0.2 seconds');
    END IF;
END $$;

CREATE PROCEDURE write_entry(m broker.message) LANGUAGE plpgsql AS $$
BEGIN
    IF m.message_type_name = 'Entry' THEN
        INSERT INTO audit_log VALUES (m.conversation_id, m.message_sequence_number, m.message_text);
    ELSE
        PERFORM broker_end_conversation(m.conversation_handle);
    END IF;
END $$;

DO $$
BEGIN
    PERFORM broker_create_message_type('Entry');
    PERFORM broker_create_message_type('EndOfStream', 'empty');
    PERFORM broker_create_contract('Audit', sent_by_initiator => '{Entry, EndOfStream}');
    PERFORM broker_create_service('AuditLog',
        broker_create_queue('audit_queue', activation_procedure => 'write_entry'), '{Audit}');
    PERFORM broker_create_service('Auditor',
        broker_create_queue('pool_queue', activation_procedure => 'recycle', handle_system_messages => true));
END $$;

\echo 'Three entries share a dialog. Once its timer has retired it, a fourth gets a new one:\n'
BEGIN;
CALL audit('signed in');
CALL audit('changed a price');
CALL audit('signed out');
COMMIT;
CALL wait_until('NOT EXISTS (TABLE broker.conversation_endpoints)');
CALL audit('signed in again');
CALL wait_until('NOT EXISTS (TABLE broker.conversation_endpoints)');

SELECT count(*) AS entries, string_agg(entry, ', ' ORDER BY number) AS in_order
FROM audit_log GROUP BY dialog ORDER BY 1 DESC;
SELECT count(*) AS left_in_pool FROM dialog_pool;
