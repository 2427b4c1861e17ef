-- Faults to plant in an idle workshop, each with what inspection.sql must then find.  They go behind
-- the back of the ledgers: jobs are cancelled, added or sent without their keys, and limits are lifted.

CREATE TABLE plant (id serial, fault text, findings text, statements text);

INSERT INTO plant (fault, findings, statements) VALUES
('lost job', 'lost in work', $$
    CALL order_jobs('work', 'key', 3);
    SELECT broker_cancel('work', min(queuing_order)) FROM work $$),

('write that is made twice', 'repeated in work', $$
    CALL order_jobs('work', 'loose', 1);
    SELECT broker_enqueue('work', message_text) FROM work $$),

('swap within a key', 'reordered in work', $$
    INSERT INTO ordered SELECT 'work', 'key', generate_series(0, 1);
    SELECT broker_enqueue_batch('work', '{key 1,key 0}'::text[], key => 'key') $$),

('pair of jobs of one key that overlap', 'overlapping in work', $$
    INSERT INTO ordered SELECT 'work', 'key', generate_series(0, 1);
    SELECT broker_enqueue_batch('work', '{key 0,key 1}'::text[]);
    CALL exceed_limits(2) $$),

('breach of both limits', 'over max_leases in work, over rate_limit in work', $$
    CALL order_jobs('work', 'loose', 13);
    UPDATE promise SET rate_period = '1 hour';
    CALL exceed_limits(13) $$),

('second job for a unique key', 'repeated in once', $$
    CALL order_once(0);
    SELECT broker_enqueue('once', 'once 0') $$),

('replacement that is dropped', 'invented in digests, lost in digests', $$
    CALL edit('page');
    INSERT INTO ordered SELECT queue, name, draw(name), job FROM ordered $$),

('missing copy for a subscriber', 'lost in archive', $$
    SELECT broker_unsubscribe('news', 'archive');
    CALL announce('key');
    SELECT broker_subscribe('news', 'archive') $$),

('second copy for a subscriber', 'repeated in archive', $$
    CALL announce('key');
    SELECT broker_enqueue('archive', message_text, key => 'key') FROM archive $$),

('scheduled time with no job, and one with two', 'lost in ticks, repeated in ticks', $$
    INSERT INTO timetable VALUES ('hour', '1 hour', '2020-01-01 00:00Z', '2020-01-01 02:00Z');
    SELECT broker_enqueue('ticks', 'hour', headers => jsonb_build_object('scheduled_at', '2020-01-01T' || time))
    FROM unnest('{00:00Z,02:00Z,02:00Z}'::text[]) time $$),

('lost command', 'lost in commands', $$
    INSERT INTO ordered VALUES ('commands', 'key', 1) $$),

('pair of commands that overlap', 'overlapping in commands', $$
    INSERT INTO ordered SELECT 'commands', 'key', generate_series(1, 2);
    SELECT broker_enqueue_batch('commands', '{key 1 together,key 2 together}'::text[]) $$);

CREATE PROCEDURE exceed_limits(count integer) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM broker_alter_queue('work', reset => '{max_leases,rate_limit}');
    CALL acknowledge(lease_jobs('{work}', count, '1 hour'));
    PERFORM broker_alter_queue('work', max_leases => max_leases, rate_limit => rate_limit) FROM promise;
END
$$;

-- Empties the ledgers, plants the fault, and does the jobs that clients would.
CREATE PROCEDURE plant(which integer) LANGUAGE plpgsql AS $$
BEGIN
    TRUNCATE ordered, done, hand_out, command_log, timetable, counter;
    UPDATE promise SET rate_period = q.rate_period FROM broker.service_queues q WHERE q.name = promise.queue;
    EXECUTE (SELECT statements FROM plant WHERE id = which);
    COMMIT;
    CALL clear_up();
END
$$;
