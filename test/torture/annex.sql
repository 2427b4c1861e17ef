-- The duties that a server's main bank takes on once it has been updated from 1.0.  See office.sql.

-- Payments for a program that "broker-worker --activate" starts

CREATE PROCEDURE read_kiosk() LANGUAGE plpgsql AS $$
DECLARE
    messages broker.message[];
BEGIN
    LOOP
        messages := ARRAY(SELECT m FROM broker_receive('kiosk', 100, '200 ms') m);
        EXIT WHEN cardinality(messages) = 0;
        PERFORM take(messages);
        IF random() < 0.02 THEN
            RAISE 'the program fails';
        END IF;
        COMMIT;
    END LOOP;
END
$$;

SELECT broker_create_service(bank() || '/kiosk', broker_create_queue('kiosk', on_poison => 'ignore'), '{DEFAULT}');
GRANT INSERT ON kiosk TO link;


-- Jobs for "broker-worker --post"

-- The requests that the web server has carried out.
CREATE TABLE web_log (idempotency_key text, key uuid, number integer, line bigint GENERATED ALWAYS AS IDENTITY);

CREATE PROCEDURE call_web(key uuid, number integer) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM broker_enqueue('hooks', number::text, key => key::text);
    CALL note_sent(key, 'web request', number);
END
$$;

SELECT broker_declare_queue('hooks', max_attempts => 1000, retry_delay => '2 ms', max_retry_delay => '20 ms');


-- Transfers, for the routines of converted.sql

CREATE TABLE transferee (service text);

CREATE PROCEDURE order_transfer(uuid, integer) LANGUAGE plpgsql AS $$
DECLARE
    id uuid := gen_random_uuid();
BEGIN
    INSERT INTO transfers SELECT id, service FROM transferee ORDER BY random() LIMIT 1;
    DELETE FROM transfers WHERE reference = id;
    INSERT INTO sent SELECT id, 'T-SQL transfer', generate_series(0, 2), 0;
END
$$;


-- Events of the server

CREATE PROCEDURE raise_server_event(key uuid, number integer) LANGUAGE plpgsql AS $$
BEGIN
    CALL pin_up('server', key, number);
END
$$;

INSERT INTO watched VALUES ('server', '{COMMENT}', 'server');


-- Events for a bank on another server

CREATE PROCEDURE raise_remote_event(key uuid, number integer) LANGUAGE plpgsql AS $$
BEGIN
    CALL pin_up('remote', key, number);
END
$$;

CREATE PROCEDURE watch_for(broker text) LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO watched VALUES ('remote', '{COMMENT}', 'database', NULL, broker);
    CALL open_office();
    INSERT INTO duty VALUES ('raise_remote_event', 'remote event');
END
$$;


-- Tenants.  One keeps a backlog, and each of the others has at most one job.

-- "overtaken" counts the jobs of the backlog that were handed out while the tenant's job waited.
CREATE TABLE tenant (name text PRIMARY KEY, waiting integer DEFAULT 0, overtaken integer DEFAULT 0);
INSERT INTO tenant (name) VALUES ('large'), ('small 1'), ('small 2'), ('small 3');

CREATE PROCEDURE order_exports(who text, count integer, tenant text) LANGUAGE plpgsql AS $$
DECLARE
    ids uuid[] := ARRAY(SELECT gen_random_uuid() FROM generate_series(1, count));
BEGIN
    UPDATE tenant SET waiting = count, overtaken = 0 WHERE name = who AND waiting = 0;
    IF FOUND THEN
        PERFORM broker_enqueue_batch('exports', ids::text[], headers => jsonb_build_object('who', who), tenant => tenant);
        INSERT INTO sent SELECT unnest(ids), 'job of a tenant', 0, 0;
    END IF;
END
$$;

-- A job waits for the rest of one round and for the next, and for two more if their receives were undone.
CREATE PROCEDURE do_export() LANGUAGE plpgsql AS $$
DECLARE
    id uuid;
    who text;
BEGIN
    SELECT message_text, broker_headers(m) ->> 'who' INTO id, who FROM broker_receive('exports') m;
    IF FOUND THEN
        CALL note_received(id, 'job of a tenant');
        UPDATE tenant SET waiting = waiting - 1 WHERE name = who;
        UPDATE tenant SET overtaken = overtaken + 1 WHERE who = 'large' AND name <> who;
        INSERT INTO breach SELECT 'starved', format('%s, by %s jobs', name, overtaken)
        FROM tenant WHERE name = who AND overtaken > 4;
    END IF;
END
$$;

-- The lock puts all enqueues and receives in one order.
CREATE PROCEDURE take_turns(uuid, integer) LANGUAGE plpgsql AS $$
DECLARE
    who text := 'small ' || 1 + floor(random() * 3);
BEGIN
    PERFORM pg_advisory_xact_lock(2);
    CALL order_exports('large', 100, 'large');
    CALL order_exports(who, 1, who);
    CALL do_export();
    CALL do_export();
END
$$;

SELECT broker_create_queue('exports', on_poison => 'ignore');


-- What can become of a job of the handler in office.sql

SELECT broker_alter_queue('memos', keep_finished => '2 seconds');

-- Cancels the payer's earlier jobs that have not run, and makes another.
CREATE PROCEDURE cancel_job(key uuid, integer) LANGUAGE plpgsql AS $$
DECLARE
    id uuid := gen_random_uuid();
    job record;
BEGIN
    FOR job IN SELECT * FROM broker.jobs WHERE queue = 'memos' AND message_key = key::text LOOP
        IF broker_cancel('memos', job.queuing_order) THEN
            CALL note_received(split_part(job.message_text, ',', 2)::uuid, 'job or its cancellation');
        END IF;
    END LOOP;
    PERFORM broker_enqueue('memos', memo('job or its cancellation', id), key => key::text, delay => 5 * moment());
    CALL note_sent(id, 'job or its cancellation');
END
$$;

-- The first job is brought forward.  The second expires before it is due, and so must never run.
CREATE PROCEDURE reschedule_job(uuid, integer) LANGUAGE plpgsql AS $$
DECLARE
    id uuid := gen_random_uuid();
    delay interval := moment();
BEGIN
    PERFORM broker_reschedule('memos', now() + delay,
        broker_enqueue('memos', memo('rescheduled job', id, due => delay), run_at => now() + '1 day'));
    PERFORM broker_enqueue('memos', memo('expired job', id), delay => 2 * delay, expires_at => now() + delay);
    CALL note_sent(id, 'rescheduled job');
END
$$;

-- Runs a finished job again, if one is still kept, and otherwise makes one.
CREATE PROCEDURE replay_job(uuid, integer) LANGUAGE plpgsql AS $$
DECLARE
    job bigint;
    id uuid;
BEGIN
    SELECT queuing_order, split_part(message_text, ',', 2) INTO job, id FROM broker.jobs
    WHERE queue = 'memos' AND state = 'done' AND message_text LIKE 'job or its replay%' LIMIT 1;
    IF NOT FOUND OR broker_replay('memos', job) = 0 THEN
        id := gen_random_uuid();
        PERFORM broker_enqueue('memos', memo('job or its replay', id));
    END IF;
    CALL note_sent(id, 'job or its replay');
END
$$;


-- Does one of the things that a monitor would.  Only an error or a crash counts against it.
CREATE PROCEDURE look_around(uuid, integer) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE (SELECT format('SELECT count(r) FROM %s r', source) FROM unnest(ARRAY[
        'broker_health()', 'broker_diagram()', 'broker_script()', 'broker_diagnose(bank(), ''branch'')',
        'broker_cleanup_conversations(dry_run => true)', 'broker.queue_stats', 'broker.counters',
        'broker.conversation_endpoints', 'broker.transmission_queue', 'broker.dm_broker_connections',
        'broker.dm_broker_activated_tasks', 'broker.dm_broker_queue_monitors']) source ORDER BY random() LIMIT 1);
END
$$;

CREATE PROCEDURE close_annex() LANGUAGE plpgsql AS $$
BEGIN
    WHILE EXISTS (TABLE exports) LOOP
        CALL do_export();
        COMMIT;
    END LOOP;
END
$$;

-- Once nothing is under way.  Requests that have one Idempotency-Key count as one.
CREATE PROCEDURE read_web_log() LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO received (conversation, kind, number, amount)
    SELECT key, 'web request', number, 0
    FROM (SELECT DISTINCT ON (idempotency_key) * FROM web_log ORDER BY idempotency_key, line) l ORDER BY line;
    DELETE FROM web_log;
END;

CALL open_office();
SELECT broker_honor_priority(true);
INSERT INTO transferee VALUES (bank() || '/converted');
INSERT INTO duty VALUES
    ('call_web', 'web request'), ('order_transfer', 'T-SQL transfer'), ('raise_server_event', 'server event'),
    ('take_turns', 'job of a tenant'), ('cancel_job', 'job or its cancellation'),
    ('reschedule_job', 'rescheduled job'), ('replay_job', 'job or its replay'), ('look_around', NULL),
    (NULL, 'job from the coordinator');
