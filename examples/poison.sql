-- A reader that survives poison messages.
--
-- It catches what it can, and tells the sender. What cannot be caught, such as an error at
-- COMMIT, undoes the receive; the broker then parks that message and the others flow on.
-- Run it with psql -f in an empty database.

\ir common.sql

CREATE TABLE accounts (name text PRIMARY KEY);
CREATE TABLE payments (
    account text REFERENCES accounts DEFERRABLE INITIALLY DEFERRED,
    amount  numeric NOT NULL CHECK (amount > 0)
);
CREATE TABLE rejected (body text, reason text);

CREATE PROCEDURE read_payments() LANGUAGE plpgsql AS $$
DECLARE
    m broker.message;
BEGIN
    LOOP
        -- The receive is outside the inner block, so an exception does not put the message back.
        SELECT * INTO m FROM broker_receive('payment_queue');
        EXIT WHEN NOT FOUND;

        BEGIN
            IF m.message_type_name = 'DEFAULT' THEN
                INSERT INTO payments SELECT * FROM jsonb_populate_record(NULL::payments, m.message_text::jsonb);
            END IF;
            PERFORM broker_end_conversation(m.conversation_handle);
        EXCEPTION WHEN data_exception OR integrity_constraint_violation THEN
            INSERT INTO rejected VALUES (m.message_text, SQLERRM);
            PERFORM broker_end_conversation(m.conversation_handle, 400, SQLERRM);
        END;

        -- PL/pgSQL cannot commit inside a block that has an EXCEPTION clause.
        COMMIT;
    END LOOP;
END $$;

DO $$
BEGIN
    PERFORM broker_create_queue('payment_queue', activation_procedure => 'read_payments',
                                on_poison => 'dead_letter', max_attempts => 3);
    PERFORM broker_create_service('Payments', 'payment_queue', '{DEFAULT}');
    PERFORM broker_create_service('Till',
        broker_create_queue('till_queue', activation_procedure => 'broker_end_dialogs'));

    INSERT INTO accounts VALUES ('ada');
    PERFORM broker_send(broker_begin_dialog('Till', 'Payments'), body)
    FROM unnest(ARRAY['{"account": "ada", "amount": 10}', 'not JSON', '{"account": "ada", "amount": -1}',
                      '{"account": "bob", "amount": 20}', '{"account": "ada", "amount": 30}']) AS body;
END $$;

CALL wait_until('EXISTS (TABLE broker.dead_letters) AND (SELECT count(*) FROM payments) = 2');

\echo 'The good payments went through:\n'
SELECT * FROM payments ORDER BY amount;

\echo 'The reader rejected two:\n'
SELECT * FROM rejected ORDER BY reason;

\echo 'One failed at every COMMIT, and is parked:\n'
SELECT message_text, attempts, last_error FROM broker.dead_letters;

\echo 'Once its account exists, it is tried again:\n'
INSERT INTO accounts VALUES ('bob');
SELECT broker_retry('payment_queue') AS retried;
CALL wait_until('NOT EXISTS (TABLE broker.conversation_endpoints)');
SELECT count(*) AS payments, sum(amount) AS total FROM payments;
