-- The start of each example here but orders.sql, which stands alone.

\set ON_ERROR_STOP on
\set QUIET on
\pset footer off

CREATE EXTENSION IF NOT EXISTS broker;

-- Only a demonstration needs to know when the background work is done.
CREATE OR REPLACE PROCEDURE wait_until(condition text) LANGUAGE plpgsql AS $$
DECLARE
    deadline timestamptz := clock_timestamp() + interval '1 minute';
    met      boolean;
BEGIN
    LOOP
        EXECUTE 'SELECT ' || condition INTO met;
        EXIT WHEN met;
        IF clock_timestamp() > deadline THEN
            RAISE 'gave up waiting for %', condition
                USING HINT = 'See broker.errors and the server log.';
        END IF;
        PERFORM pg_sleep(0.02);
        COMMIT;
    END LOOP;
END $$;
