/* broker--1.0--1.1.sql */

\echo Use "ALTER EXTENSION broker UPDATE TO '1.1'" to load this file. \quit

-- Nothing that a user has put in the target schema may be run by this script.
SET LOCAL search_path = pg_catalog, pg_temp;
DROP FUNCTION @extschema@.broker_receive;
CREATE FUNCTION @extschema@.broker_receive(
    queue regclass, top bigint DEFAULT 1, wait interval DEFAULT '0',
    conversation_handle uuid DEFAULT '00000000-0000-0000-0000-000000000000',
    conversation_group_id uuid DEFAULT '00000000-0000-0000-0000-000000000000',
    max_groups integer DEFAULT 1, key text DEFAULT NULL)
RETURNS SETOF broker.message
LANGUAGE c ROWS 10 SUPPORT broker_internal.receive_support AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.broker_receive IS 'Takes messages';
