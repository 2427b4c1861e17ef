

-- Consistency.  It reads the private tables with their owner's rights, and shows no body.

CREATE FUNCTION @extschema@.broker_check() RETURNS TABLE (code text, object text, problem text)
LANGUAGE c STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME';
REVOKE ALL ON FUNCTION @extschema@.broker_check() FROM PUBLIC;
GRANT EXECUTE ON FUNCTION @extschema@.broker_check() TO pg_monitor;
COMMENT ON FUNCTION @extschema@.broker_check() IS
    'Lists damage to the broker''s private tables, and rows that its hints would hide.';
