\set ECHO none
-- Helpers for the tests of T-SQL, after setup.sql.

-- Runs a script and returns its report, or its error.
CREATE FUNCTION run(script text, skip boolean DEFAULT false, database text DEFAULT NULL, variables jsonb DEFAULT NULL)
RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT concat_ws(' ', line, outcome, statement, '-- ' || note)
    FROM broker_exec(script, skip, database, variables);
EXCEPTION WHEN OTHERS THEN
    RETURN NEXT SQLSTATE || ' ' || SQLERRM;
END
$$;

-- The statements that a script applies.  It is then undone.
CREATE FUNCTION applied(script text, skip boolean DEFAULT false, database text DEFAULT NULL, variables jsonb DEFAULT NULL)
RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RAISE '%', (SELECT coalesce(string_agg(statement, '; '), 'nothing')
                FROM broker_exec(script, skip, database, variables) WHERE outcome = 'applied');
EXCEPTION WHEN OTHERS THEN
    RETURN concat_ws(' ', nullif(SQLSTATE, 'P0001'), SQLERRM);
END
$$;

-- The lines of broker_script() that match, without what they all have.
CREATE FUNCTION defined(pattern text) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT regexp_replace(line, 'SELECT public.broker_|, if_not_exists => true', '', 'g')
    FROM string_to_table(broker_script(), E'\n') line WHERE line ~* pattern AND line !~ 'OWNER TO'
$$;
\set ECHO all
