-- Checks the ledgers of workshop.sql, once its queues are empty.  It asks the broker nothing.

-- The jobs whose writes must be there exactly once.
CREATE VIEW owed AS
SELECT queue, name, number FROM ordered
WHERE queue NOT IN ('once', 'digests') AND (queue <> 'commands' OR number % 4 = 0)
UNION ALL
SELECT DISTINCT queue, name, number FROM ordered WHERE queue = 'once'
UNION ALL
SELECT queue, name, max(number) FROM ordered WHERE queue = 'digests' GROUP BY queue, name, job
UNION ALL
SELECT 'ticks', name, extract(epoch FROM generate_series(first, last, period))::bigint FROM timetable;

-- The stretches in which a job of a key was certainly being worked on.  A command that was killed has no end.
CREATE VIEW spell AS
SELECT queue, name, number, extract(epoch FROM got) AS first, extract(epoch FROM until) AS last
FROM hand_out WHERE name LIKE 'key%'
UNION ALL
SELECT 'commands', name, number, min(line), max(line) FROM command_log GROUP BY name, number, run;

CREATE VIEW fault (kind, queue, name, number) AS
SELECT CASE WHEN sum(debts) = 0 THEN 'invented' WHEN sum(debts) > sum(deeds) THEN 'lost' ELSE 'repeated' END,
       queue, name, number
FROM (SELECT *, 1 AS debts, 0 AS deeds FROM owed UNION ALL SELECT queue, name, number, 0, 1 FROM done) j
GROUP BY queue, name, number HAVING sum(debts) <> sum(deeds)

-- A command may run again, but must once have run to its end.
UNION
SELECT 'lost', 'commands', * FROM (
    SELECT name, number FROM ordered WHERE queue = 'commands'
    EXCEPT SELECT name, number FROM command_log WHERE event = 'end') j

-- Every producer of a unique key must have been told of the same job.
UNION
SELECT 'repeated', queue, name, number FROM ordered WHERE queue = 'once'
GROUP BY queue, name, number HAVING min(job) <> max(job)

UNION
SELECT 'reordered', queue, name, number
FROM (SELECT *, lag(number) OVER (PARTITION BY queue, name ORDER BY turn) FROM done WHERE name LIKE 'key%') d
WHERE number < lag

UNION
SELECT CASE WHEN first < busy_until THEN 'overlapping' ELSE 'reordered' END, queue, name, number
FROM (SELECT *, max(last) OVER earlier AS busy_until, max(number) OVER earlier AS highest FROM spell
      WINDOW earlier AS (PARTITION BY queue, name ORDER BY first ROWS UNBOUNDED PRECEDING EXCLUDE CURRENT ROW)) s
WHERE first < busy_until OR number < highest

UNION
SELECT 'over max_leases', queue, name, number
FROM (SELECT *, sum(change) OVER (PARTITION BY queue ORDER BY time, change, id) AS leases
      FROM hand_out JOIN promise USING (queue), LATERAL (VALUES (got, 1), (until, -1)) e (time, change)
      WHERE token IS NOT NULL) h
WHERE change = 1 AND leases > max_leases

-- Each hand-out is the first of a period, and counts those that certainly fell within it.
UNION
SELECT 'over rate_limit', queue, name, number
FROM (SELECT *, array_agg(got) OVER (PARTITION BY queue, life ORDER BY asked
                                     RANGE BETWEEN CURRENT ROW AND (SELECT rate_period FROM promise) FOLLOWING) AS grants
      FROM hand_out JOIN promise USING (queue)) h
WHERE rate_limit < (SELECT count(*) FROM unnest(grants) time WHERE time < asked + rate_period);

CREATE VIEW finding AS
SELECT format('%s in %s', kind, queue) AS what, count(*), min(name || ' ' || number) AS example
FROM fault GROUP BY kind, queue ORDER BY 1;

-- A run that has none of one of these has not shown what it should.
CREATE VIEW tally (what, count) AS VALUES
    ('leases', (SELECT count(token) FROM hand_out)),
    ('receives', (SELECT count(*) - count(token) FROM hand_out)),
    ('retries', (SELECT count(*) - count(DISTINCT job) FROM hand_out)),
    ('duplicates', (SELECT count(*) - count(DISTINCT number) FROM ordered WHERE queue = 'once')),
    ('replacements', (SELECT count(*) - count(DISTINCT job) FROM ordered WHERE queue = 'digests')),
    ('copies', (SELECT count(*) FROM done WHERE queue IN ('archive', 'sales', 'freight'))),
    ('scheduled times', (SELECT count(*) FROM done WHERE queue = 'ticks')),
    ('commands', (SELECT count(*) FROM command_log WHERE event = 'end'));
