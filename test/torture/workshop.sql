-- A workshop that uses every feature of jobs, and keeps ledgers of what it does.  Each entry is
-- written in the transaction that it describes.  inspection.sql checks them.

-- A job's body is a name and a number.  Where the name is its key too, the numbers rise.
CREATE TABLE ordered (queue text, name text, number bigint, job bigint);
CREATE TABLE done (queue text, name text, number bigint, turn bigint GENERATED ALWAYS AS IDENTITY);

-- A lease or a receive.  It was granted between "asked" and "got", and has lasted at least until
-- "until".  "life" tells apart the server's runs, each of which counts a rate afresh.
CREATE TABLE hand_out (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, queue text, job bigint, name text, number bigint,
    token text, asked timestamptz, got timestamptz, until timestamptz, life timestamptz);

-- The lines that command.sh has written to a file.
CREATE TABLE command_log (
    event text, run text, name text, number bigint, line bigint GENERATED ALWAYS AS IDENTITY);

-- The stretch of time for which a schedule has run.
CREATE TABLE timetable (name text, period interval, first timestamptz, last timestamptz);

CREATE TABLE promise AS
SELECT 'work' AS queue, 6 AS max_leases, 12 AS rate_limit, interval '50 ms' AS rate_period;

CREATE TABLE counter (name text PRIMARY KEY, next bigint);

-- Locks the name until the commit, so that its numbers are in the order of the commits.
CREATE FUNCTION draw(name text, count integer DEFAULT 1) RETURNS bigint LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO counter AS c VALUES (name, count)
    ON CONFLICT (name) DO UPDATE SET next = c.next + count RETURNING c.next - count;
END;

CREATE FUNCTION below(bound integer) RETURNS integer LANGUAGE sql RETURN floor(random() * bound);

CREATE FUNCTION name_in(body text) RETURNS text LANGUAGE sql IMMUTABLE RETURN split_part(body, ' ', 1);

-- A scheduled job's number is its time.
CREATE FUNCTION number_in(body text, headers jsonb) RETURNS bigint LANGUAGE sql STABLE
RETURN coalesce(extract(epoch FROM (headers->>'scheduled_at')::timestamptz), nullif(split_part(body, ' ', 2), '')::numeric);

CREATE FUNCTION life() RETURNS timestamptz LANGUAGE sql STABLE
RETURN (SELECT backend_start FROM pg_stat_activity WHERE backend_type = 'checkpointer');


-- Producers

-- Names that begin with "key" are keys.  A key's jobs may belong to different tenants.
CREATE PROCEDURE order_jobs(queue text, name text, count integer) LANGUAGE plpgsql AS $$
DECLARE
    first bigint := draw(queue || name, count);
    numbers bigint[] := ARRAY(SELECT generate_series(first, first + count - 1));
BEGIN
    PERFORM broker_enqueue_batch(queue::regclass, ARRAY(SELECT name || ' ' || unnest(numbers)),
        key => CASE WHEN name LIKE 'key%' THEN name END, tenant => nullif('tenant ' || below(4), 'tenant 0'));
    INSERT INTO ordered SELECT queue, name, unnest(numbers);
END
$$;

-- All producers ask for the same few unique keys at about the same time.
CREATE PROCEDURE order_once(number bigint) LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO ordered VALUES ('once', 'once', number,
        broker_enqueue('once'::text::regclass, 'once ' || number, unique_key => number::text, unique_for => '1 day'));
END;

-- A job must run with the last body that it was given.
CREATE PROCEDURE edit(name text) LANGUAGE plpgsql AS $$
DECLARE
    number bigint := draw(name);
BEGIN
    INSERT INTO ordered VALUES ('digests', name, number,
        broker_enqueue('digests', name || ' ' || number, unique_key => name, on_duplicate => 'replace',
                       delay => below(3) * interval '10 ms'));
END
$$;

-- The conditions here say what the subscriptions below mean.
CREATE PROCEDURE announce(name text) LANGUAGE plpgsql AS $$
DECLARE
    number bigint := draw('news' || name);
    thing text := ('{order,stock}'::text[])[1 + below(2)];
    event text := ('{created,paid}'::text[])[1 + below(2)];
    size integer := below(10);
BEGIN
    PERFORM broker_publish('news', thing || '.' || event, name || ' ' || number, key => name,
        headers => jsonb_build_object('size', size));
    INSERT INTO ordered SELECT queue, name, number
    FROM (VALUES ('archive', true), ('sales', thing = 'order' OR event = 'paid'),
                 ('freight', thing = 'stock' AND size > 4)) s (queue, is_wanted)
    WHERE is_wanted;
END
$$;

-- One transaction.  Odd producers commit without waiting for the disk.  All ease off while jobs pile up.
CREATE PROCEDURE produce(who integer) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('synchronous_commit', CASE who % 2 WHEN 0 THEN 'on' ELSE 'off' END, true);
    CASE below(10)
    WHEN 0, 1, 2 THEN
        IF (SELECT count(*) FROM work) < 100 THEN
            CALL order_jobs('work', CASE WHEN random() < 0.8 THEN 'key' || below(12) ELSE 'loose' END, 1 + below(8));
        END IF;
    WHEN 3, 4 THEN
        CALL order_once(floor(extract(epoch FROM clock_timestamp()) * 10)::bigint - below(30));
    WHEN 5, 6 THEN
        CALL edit('page' || below(3));
    WHEN 7, 8 THEN
        IF (SELECT count(*) FROM sales) < 100 THEN
            CALL announce('key' || below(5));
        END IF;
    ELSE
        IF (SELECT count(*) FROM commands) < 20 THEN
            CALL order_jobs('commands', 'key' || below(6), 1 + below(2));
        END IF;
    END CASE;
    IF random() < 0.03 THEN
        ROLLBACK;
    END IF;
END
$$;

CREATE PROCEDURE start_schedule(name text, cron text, period interval) LANGUAGE sql
BEGIN ATOMIC
    SELECT broker_schedule(name, cron, 'ticks'::text::regclass, name, missed => 'all', overlap => 'allow');
    INSERT INTO timetable SELECT s.name, period, next_time FROM broker.schedules s WHERE s.name = start_schedule.name;
END;

-- Lets each schedule reach the present first.  The lock keeps it from firing once its next time has been read.
CREATE PROCEDURE stop_schedules() LANGUAGE plpgsql AS $$
DECLARE
    stop timestamptz := clock_timestamp();
BEGIN
    WHILE EXISTS (SELECT FROM broker.schedules WHERE next_time <= stop) LOOP
        PERFORM pg_sleep(0.01);
    END LOOP;
    UPDATE timetable t SET last = s.next_time - period
    FROM (SELECT name, next_time FROM broker_internal.schedule FOR UPDATE) s WHERE s.name = t.name;
    PERFORM broker_unschedule(name) FROM broker.schedules;
END
$$;


-- Consumers

CREATE FUNCTION leased_queues() RETURNS regclass[] LANGUAGE sql STABLE
RETURN '{work,once,digests,sales,freight,ticks}'::text::regclass[];

-- Returns the ids of the hand-outs.
CREATE FUNCTION lease_jobs(queues regclass[], top integer, length interval, wait interval DEFAULT '0')
RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    asked timestamptz := clock_timestamp();
    ids bigint[];
BEGIN
    WITH noted AS (
        INSERT INTO hand_out (queue, job, name, number, token, asked, got, until, life)
        SELECT queue, queuing_order, name_in(message_text), number_in(message_text, headers), token,
               asked, leased_until - length, leased_until, life()
        FROM broker_lease_any(queues, top, length, wait) RETURNING id)
    SELECT coalesce(array_agg(id), '{}') INTO ids FROM noted;
    RETURN ids;
END
$$;

CREATE PROCEDURE receive_job() LANGUAGE plpgsql AS $$
DECLARE
    asked timestamptz := clock_timestamp();
BEGIN
    WITH noted AS (
        INSERT INTO hand_out (queue, job, name, number, asked, got, life)
        SELECT 'work', queuing_order, name_in(message_text), number_in(message_text, NULL), asked, clock_timestamp(), life()
        FROM broker_receive('work') RETURNING queue, name, number)
    INSERT INTO done TABLE noted;
END
$$;

-- One transaction.  Some leases are so short that they run out while their jobs are being finished.
CREATE PROCEDURE take_jobs(OUT ids bigint[]) LANGUAGE plpgsql AS $$
BEGIN
    ids := '{}';
    IF random() < 0.1 THEN
        CALL receive_job();
    ELSE
        ids := lease_jobs(CASE WHEN random() < 0.3 THEN '{work}' ELSE leased_queues() END, 1 + below(5),
            CASE WHEN random() < 0.2 THEN 1 + below(10) ELSE 400 END * interval '1 ms',
            CASE WHEN random() < 0.1 THEN interval '20 ms' ELSE '0' END);
    END IF;
    IF random() < 0.03 THEN
        ids := '{}';
        ROLLBACK;
    END IF;
END
$$;

-- Acknowledges all of the jobs, or none.
CREATE PROCEDURE acknowledge(ids bigint[]) LANGUAGE plpgsql AS $$
DECLARE
    tokens text[];
BEGIN
    WITH ended AS (UPDATE hand_out SET until = least(until, clock_timestamp()) WHERE id = ANY (ids) RETURNING *),
         noted AS (INSERT INTO done SELECT queue, name, number FROM ended ORDER BY id)
    SELECT array_agg(token) INTO tokens FROM ended;
    IF cardinality(ids) <> (CASE cardinality(ids) WHEN 1 THEN broker_ack(tokens[1])::integer ELSE broker_ack_batch(tokens) END) THEN
        RAISE SQLSTATE 'TLOST';
    END IF;
EXCEPTION WHEN SQLSTATE 'TLOST' THEN
    NULL;
END
$$;

-- Most jobs are acknowledged, some after an extension.  Others fail, are handed back, or are abandoned.
CREATE PROCEDURE finish_jobs(ids bigint[]) LANGUAGE plpgsql AS $$
DECLARE
    h hand_out;
    moment timestamptz;
BEGIN
    IF cardinality(ids) > 1 AND random() < 0.2 THEN
        CALL acknowledge(ids);
        RETURN;
    END IF;
    FOR h IN SELECT * FROM hand_out WHERE id = ANY (ids) ORDER BY random() LOOP
        moment := clock_timestamp();
        IF random() < 0.1 AND broker_extend(h.token, '50 ms') = 'ok' THEN
            UPDATE hand_out SET until = moment + '50 ms' WHERE id = h.id;
            COMMIT;
        END IF;
        IF random() < 0.1 THEN
            UPDATE hand_out SET until = least(until, clock_timestamp()) WHERE id = h.id;
            PERFORM broker_nack(h.token, 'it failed', CASE WHEN random() < 0.5 THEN interval '0' END, random() < 0.7);
        ELSE
            CALL acknowledge(ARRAY[h.id]);
        END IF;
        IF random() < (CASE WHEN h.until - h.got < '100 ms' THEN 0.3 ELSE 0.005 END) THEN
            ROLLBACK;
        END IF;
        COMMIT;
    END LOOP;
END
$$;

-- Does whatever jobs the labourers have left, and waits for the handler to do its own.
CREATE PROCEDURE clear_up() LANGUAGE plpgsql AS $$
DECLARE
    ids bigint[];
BEGIN
    WHILE EXISTS (SELECT FROM broker.jobs WHERE queue <> 'commands') LOOP
        ids := lease_jobs(leased_queues(), 1, '1 hour', '10 ms');
        COMMIT;
        IF ids <> '{}' THEN
            CALL acknowledge(ids);
        END IF;
        COMMIT;
    END LOOP;
END
$$;

-- command.sh calls this for every fourth job, and leaves the others to broker-worker.
CREATE PROCEDURE finish_command(token text, name text, number bigint) LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO done VALUES ('commands', name, number);
    IF NOT broker_ack(token) THEN
        RAISE 'the lease is lost';
    END IF;
END
$$;

CREATE PROCEDURE file(m broker.message) LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO done VALUES ('archive', name_in(m.message_text), number_in(m.message_text, NULL));
END;

SELECT broker_create_queue(name, on_poison => 'dead_letter', max_attempts => 1000,
                           retry_delay => '2 ms', max_retry_delay => '20 ms', retry_jitter => 0.2)
FROM unnest('{work,once,digests,archive,sales,freight,ticks,commands}'::text[]) name;
SELECT broker_alter_queue(queue::regclass, max_leases => max_leases, rate_limit => rate_limit, rate_period => rate_period)
FROM promise;
SELECT broker_alter_queue('archive', activation_procedure => 'file');

SELECT broker_create_topic('news');
SELECT broker_subscribe('news', 'archive');
SELECT broker_subscribe('news', 'sales', pattern) FROM unnest('{order.*,#.paid,order.paid.#}'::text[]) pattern;
SELECT broker_subscribe('news', 'freight', 'stock.#', '$.headers.size > 4');
