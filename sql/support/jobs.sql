\set ECHO none
-- Short forms for the tests of jobs.  A job is known by its body.
\ir setup.sql
\set ECHO none

CREATE TABLE leases (body text, token text, number serial);

CREATE FUNCTION lease(queue regclass, top bigint DEFAULT NULL, length interval DEFAULT '1 hour')
RETURNS text LANGUAGE sql AS $$
    WITH l AS (SELECT * FROM broker_lease(queue, top, length) WITH ORDINALITY),
         kept AS (INSERT INTO leases SELECT message_text, token FROM l)
    SELECT coalesce(string_agg(concat(message_text, '#' || nullif(attempt, 1)), ' ' ORDER BY ordinality), 'nothing')
    FROM l
$$;

-- The token of the job's last lease, or of an earlier one.
CREATE FUNCTION token(body text, back integer DEFAULT 0) RETURNS text LANGUAGE sql
AS 'SELECT token FROM leases WHERE body = $1 ORDER BY number DESC OFFSET $2 LIMIT 1';

CREATE FUNCTION id(body text) RETURNS bigint LANGUAGE sql STABLE
AS 'SELECT max(queuing_order) FROM broker.jobs WHERE message_text = $1';

CREATE FUNCTION jobs(queue regclass) RETURNS text LANGUAGE sql AS $$
    SELECT coalesce(string_agg(concat_ws(':', message_text, state, nullif(attempts, 0)), ' ' ORDER BY queuing_order),
                    'nothing')
    FROM broker.jobs j WHERE j.queue = $1
$$;

CREATE FUNCTION receive(queue regclass, top bigint DEFAULT NULL) RETURNS text LANGUAGE sql AS $$
    SELECT coalesce(string_agg(message_text, ' '), 'nothing') FROM broker_receive(queue, top, max_groups => 1000)
$$;
\set ECHO all
