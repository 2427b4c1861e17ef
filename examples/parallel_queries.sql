-- Runs the parts of a report in parallel, and gathers them through one conversation group.
--
-- Each part has its own dialog, so several readers can work at once. The initiator's sides
-- share a group, so the caller receives its own replies and nobody else's. Run it with
-- psql -f in an empty database.

\ir common.sql

CREATE TABLE sales AS
SELECT (ARRAY['north', 'east', 'south', 'west'])[1 + n % 4] AS region, n % 100 AS amount
FROM generate_series(1, 10000) AS n;

CREATE PROCEDURE total_region(m broker.message) LANGUAGE sql AS $$
    SELECT broker_send(m.conversation_handle, jsonb_build_object(m.message_text, sum(amount)))
    FROM sales WHERE region = m.message_text;
    SELECT broker_end_conversation(m.conversation_handle);
$$;

DO $$
BEGIN
    -- A part that keeps failing ends its dialog with an Error, so the caller is not left waiting.
    PERFORM broker_create_service('Totals',
        broker_create_queue('total_queue', activation_procedure => 'total_region', max_readers => 4,
                            on_poison => 'end_with_error'),
        '{DEFAULT}');
    PERFORM broker_create_service('Reports', broker_create_queue('report_queue'));
END $$;

-- It is a procedure because it must commit its requests before it waits for the replies.
CREATE PROCEDURE report(regions text[], INOUT totals jsonb DEFAULT '{}') LANGUAGE plpgsql AS $$
DECLARE
    gathering uuid := gen_random_uuid();
    pending   integer := cardinality(regions);
    m         broker.message;
BEGIN
    PERFORM broker_send(broker_begin_dialog('Reports', 'Totals', related_conversation_group => gathering), region)
    FROM unnest(regions) AS region;
    COMMIT;

    WHILE pending > 0 LOOP
        SELECT * INTO m
        FROM broker_receive('report_queue', wait => '1 minute', conversation_group_id => gathering);
        IF NOT FOUND THEN
            RAISE '% parts of the report did not finish in time', pending;
        ELSIF m.message_type_name = 'DEFAULT' THEN
            totals := totals || m.message_text::jsonb;
        ELSE
            IF m.message_type_name LIKE '%/Error' THEN
                RAISE WARNING 'a part failed: %', (broker_error_details(m.message_body)).description;
            END IF;
            PERFORM broker_end_conversation(m.conversation_handle);
            pending := pending - 1;
        END IF;
        COMMIT;
    END LOOP;
END $$;

\echo 'Four regions, totalled by background workers:\n'
CALL report('{north, east, south, west}');
