-- Runs a procedure in the background, and keeps its outcome.
--
-- A job starts only if the transaction that submits it commits, and it survives a restart.
-- It runs with the rights of the queue's owner, so only the procedures in one schema can be
-- named. Run it with psql -f in an empty database.

\ir common.sql

CREATE SCHEMA jobs;

CREATE TABLE job_runs (
    id        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    procedure text NOT NULL,
    arguments jsonb NOT NULL,
    started   timestamptz,
    finished  timestamptz,
    error     text
);

-- Nothing replies, so a one-way message will do: there is no dialog to end.
CREATE FUNCTION submit(procedure text, arguments jsonb DEFAULT '{}') RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    job bigint;
BEGIN
    INSERT INTO job_runs (procedure, arguments) VALUES (procedure, arguments) RETURNING id INTO job;
    PERFORM broker_enqueue('job_queue', job::text);
    RETURN job;
END $$;

-- A job's work, its outcome and the removal of its message commit together.
CREATE PROCEDURE run_job(m broker.message) LANGUAGE plpgsql AS $$
DECLARE
    job job_runs;
BEGIN
    UPDATE job_runs SET started = clock_timestamp() WHERE id = m.message_text::bigint RETURNING * INTO job;
    BEGIN
        EXECUTE format('CALL jobs.%I($1)', job.procedure) USING job.arguments;
    EXCEPTION WHEN OTHERS THEN
        job.error := SQLERRM;
    END;
    UPDATE job_runs SET finished = clock_timestamp(), error = job.error WHERE id = job.id;
END $$;

DO $$
BEGIN
    PERFORM broker_create_queue('job_queue', activation_procedure => 'run_job', max_readers => 3,
                                on_poison => 'dead_letter');
END $$;

CREATE TABLE shares (people integer, each_pays numeric);
CREATE PROCEDURE jobs.split_bill(arguments jsonb) LANGUAGE sql AS $$
    INSERT INTO shares
    SELECT people, round(bill / people, 2) FROM jsonb_to_record(arguments) AS a (bill numeric, people integer)
$$;

\echo 'Three jobs, of which one is rolled back:\n'
SELECT submit('split_bill', '{"bill": 90, "people": 4}'), submit('split_bill', '{"bill": 90, "people": 0}');
BEGIN;
SELECT submit('split_bill', '{"bill": 90, "people": 9}');
ROLLBACK;

CALL wait_until('NOT EXISTS (SELECT FROM job_runs WHERE finished IS NULL)');
SELECT id, procedure, coalesce(error, 'done') AS outcome FROM job_runs ORDER BY id;
TABLE shares;
