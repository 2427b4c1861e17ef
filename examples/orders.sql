-- Keeps a summary of orders up to date in the background.
--
-- A trigger sends each new order to a service, and the INSERT commits without waiting.
-- An activated procedure adds the order to its customer's summary and replies; another
-- records the reply. Run it with "make demo", or with psql -f in an empty database.

\set ON_ERROR_STOP on
\set QUIET on
\pset footer off

CREATE EXTENSION IF NOT EXISTS broker;

CREATE TABLE orders (
    id       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    customer text NOT NULL,
    amount   numeric(10, 2) NOT NULL
);

CREATE TABLE customer_summary (
    customer text PRIMARY KEY,
    orders   bigint NOT NULL,
    total    numeric NOT NULL
);

CREATE TABLE confirmations (
    order_id bigint PRIMARY KEY,
    reply    text NOT NULL
);

-- The target's side. Receiving a batch, updating the summary and replying commit
-- together, so each order counts exactly once.
CREATE PROCEDURE summarize_orders() LANGUAGE plpgsql AS $$
DECLARE
    message broker.message;
    placed  orders;
    summary customer_summary;
BEGIN
    LOOP
        FOR message IN
            SELECT * FROM broker_receive('summary_queue', top => 100, max_groups => 100)
        LOOP
            IF message.message_type_name = 'OrderPlaced' THEN
                placed := jsonb_populate_record(NULL::orders, message.message_text::jsonb);

                INSERT INTO customer_summary AS s VALUES (placed.customer, 1, placed.amount)
                ON CONFLICT (customer)
                    DO UPDATE SET orders = s.orders + 1, total = s.total + excluded.total
                RETURNING * INTO summary;

                PERFORM broker_send(
                    message.conversation_handle,
                    jsonb_build_object(
                        'order_id', placed.id,
                        'reply', format('%s has now spent %s', summary.customer, summary.total)),
                    'OrderCounted');
            END IF;
            PERFORM broker_end_conversation(message.conversation_handle);
        END LOOP;
        EXIT WHEN NOT FOUND;
        COMMIT;
    END LOOP;
END $$;

-- The initiator's side. After the reply comes the system's message that the target has
-- ended the dialog, and this side ends it too.
CREATE PROCEDURE record_replies() LANGUAGE plpgsql AS $$
DECLARE
    message broker.message;
BEGIN
    LOOP
        FOR message IN
            SELECT * FROM broker_receive('reply_queue', top => 200, max_groups => 100)
        LOOP
            IF message.message_type_name = 'OrderCounted' THEN
                INSERT INTO confirmations
                SELECT * FROM jsonb_populate_record(NULL::confirmations,
                                                    message.message_text::jsonb);
            ELSE
                PERFORM broker_end_conversation(message.conversation_handle);
            END IF;
        END LOOP;
        EXIT WHEN NOT FOUND;
        COMMIT;
    END LOOP;
END $$;

DO $$
BEGIN
    PERFORM broker_create_message_type('OrderPlaced');
    PERFORM broker_create_message_type('OrderCounted');
    PERFORM broker_create_contract('CountOrder',
        sent_by_initiator => '{OrderPlaced}', sent_by_target => '{OrderCounted}');

    PERFORM broker_create_queue('summary_queue', activation_procedure => 'summarize_orders');
    PERFORM broker_create_queue('reply_queue', activation_procedure => 'record_replies');

    PERFORM broker_create_service('Summary', 'summary_queue', '{CountOrder}');
    PERFORM broker_create_service('Shop', 'reply_queue');
END $$;

CREATE FUNCTION send_order() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM broker_send(broker_begin_dialog('Shop', 'Summary', 'CountOrder'),
                        to_jsonb(NEW), 'OrderPlaced');
    RETURN NULL;
END $$;

CREATE TRIGGER send_order AFTER INSERT ON orders
    FOR EACH ROW EXECUTE FUNCTION send_order();

-- Only this demonstration needs to know when the background work is done.
CREATE PROCEDURE wait_for_dialogs_to_end() LANGUAGE plpgsql AS $$
DECLARE
    deadline timestamptz := clock_timestamp() + interval '2 minutes';
BEGIN
    WHILE (SELECT count(*) FROM confirmations) < (SELECT count(*) FROM orders)
        OR EXISTS (SELECT FROM broker.conversation_endpoints)
    LOOP
        IF clock_timestamp() > deadline THEN
            RAISE 'the orders were not all handled in time'
                USING HINT = 'See broker.errors and the server log.';
        END IF;
        PERFORM pg_sleep(0.02);
        COMMIT;
    END LOOP;
END $$;

\echo 'One order. Inside its transaction, the message is on the queue:\n'
BEGIN;
INSERT INTO orders (customer, amount) VALUES ('Ada', 19.90);
SELECT service_name, message_type_name, message_text FROM summary_queue;
COMMIT;

\echo 'The commit starts a background worker, which updates the summary:\n'
CALL wait_for_dialogs_to_end();
TABLE customer_summary;

\echo 'It replied, and both sides ended the dialog:\n'
SELECT *, (SELECT count(*) FROM broker.conversation_endpoints) AS open_endpoints
FROM confirmations;

\echo 'Now 10,000 orders from 100 customers, in one INSERT and a dialog each.'
SELECT clock_timestamp() AS started \gset
INSERT INTO orders (customer, amount)
SELECT 'Customer ' || n % 100, 1 + n % 997 / 10.0 FROM generate_series(1, 10000) AS n;
SELECT round(extract(epoch FROM clock_timestamp() - :'started'), 2) AS seconds \gset
\echo 'Committed after' :seconds 's.'

CALL wait_for_dialogs_to_end();
SELECT round(extract(epoch FROM clock_timestamp() - :'started'), 2) AS seconds \gset
\echo 'All counted, confirmed and ended after' :seconds 's:\n'

SELECT 'orders' AS "table", count(*) AS orders, sum(amount) AS total FROM orders
UNION ALL
SELECT 'customer_summary', sum(orders), sum(total) FROM customer_summary
UNION ALL
SELECT 'confirmations', count(*), NULL FROM confirmations;

DO $$
BEGIN
    IF EXISTS (
        SELECT
        FROM (SELECT customer, count(*), sum(amount) FROM orders GROUP BY customer) AS o
        FULL JOIN customer_summary AS s USING (customer)
        WHERE (o.count, o.sum) IS DISTINCT FROM (s.orders, s.total))
    THEN
        RAISE 'the summary does not match the orders';
    END IF;
END $$;
\echo 'Every customer''s summary matches their orders.'
