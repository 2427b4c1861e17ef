

-- T-SQL and scripts

CREATE FUNCTION @extschema@.broker_exec(
    script text, skip_unsupported boolean DEFAULT false, database text DEFAULT NULL,
    variables jsonb DEFAULT NULL)
RETURNS TABLE (line integer, statement text, outcome text, note text)
LANGUAGE c ROWS 20 AS 'MODULE_PATHNAME', 'broker_exec_text';
COMMENT ON FUNCTION @extschema@.broker_exec(text, boolean, text, jsonb) IS
    'Runs Service Broker DDL written in T-SQL';

CREATE FUNCTION @extschema@.broker_exec(
    script bytea, skip_unsupported boolean DEFAULT false, database text DEFAULT NULL,
    variables jsonb DEFAULT NULL)
RETURNS TABLE (line integer, statement text, outcome text, note text)
LANGUAGE c ROWS 20 AS 'MODULE_PATHNAME', 'broker_exec_bytea';
COMMENT ON FUNCTION @extschema@.broker_exec(bytea, boolean, text, jsonb) IS
    'Runs Service Broker DDL from a T-SQL file, as it was saved';

CREATE FUNCTION @extschema@.broker_translate(
    script text, database text DEFAULT NULL, variables jsonb DEFAULT NULL)
RETURNS text
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'broker_translate_text';
COMMENT ON FUNCTION @extschema@.broker_translate(text, text, jsonb) IS
    'Returns Service Broker DDL written in T-SQL as PostgreSQL''s SQL';

CREATE FUNCTION @extschema@.broker_translate(
    script bytea, database text DEFAULT NULL, variables jsonb DEFAULT NULL)
RETURNS text
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'broker_translate_bytea';
COMMENT ON FUNCTION @extschema@.broker_translate(bytea, text, jsonb) IS
    'Returns Service Broker DDL from a T-SQL file as PostgreSQL''s SQL';

CREATE FUNCTION @extschema@.broker_script() RETURNS text
LANGUAGE c STABLE AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_script IS
    'Returns the definitions of this database as SQL that can be run more than once';

CREATE FUNCTION @extschema@.broker_set_activation(
    queue regclass, activation_procedure text DEFAULT NULL, activation_status boolean DEFAULT NULL,
    max_readers integer DEFAULT NULL, execute_as text DEFAULT NULL,
    even_if_missing boolean DEFAULT false)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_set_activation IS
    'Changes a queue''s activation, and accepts a routine that does not exist yet';

CREATE FUNCTION @extschema@.broker_grant_send(
    service text, role text, with_grant_option boolean DEFAULT false)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_grant_send IS 'Grants INSERT on a service''s queue';

CREATE FUNCTION @extschema@.broker_revoke_send(service text, role text, cascade boolean DEFAULT false)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_revoke_send IS 'Revokes INSERT on a service''s queue';

CREATE FUNCTION @extschema@.broker_grant_receive(
    queue regclass, role text, with_grant_option boolean DEFAULT false)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_grant_receive IS 'Grants DELETE on a queue';

CREATE FUNCTION @extschema@.broker_revoke_receive(queue regclass, role text, cascade boolean DEFAULT false)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_revoke_receive IS 'Revokes DELETE on a queue';
