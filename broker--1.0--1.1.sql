/* broker--1.0--1.1.sql */

\echo Use "ALTER EXTENSION broker UPDATE TO '1.1'" to load this file. \quit

-- CREATE EXTENSION runs this script too, after broker--1.0.sql.  No function of the broker works
-- until it has ended.  docs/development.md says what belongs in each section.

-- Nothing that a user has put in the target schema may be run by this script.
SET LOCAL search_path = pg_catalog, pg_temp;


-- Preparation.  The last section drops what this one creates.

-- A process keeps the library that it has loaded, and that of 1.0 lacks this function.
DO $$
BEGIN
    CREATE FUNCTION broker_internal.begin_update() RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'broker_begin_update';
EXCEPTION WHEN undefined_function THEN
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = 'another release of the broker library is in use on this server',
        HINT = 'Restart the server to finish the update.';
END
$$;
SELECT broker_internal.begin_update();

-- The private objects that exist already.  No publication includes an unlogged table.
CREATE UNLOGGED TABLE broker_internal.old_object AS
SELECT classid, objid FROM pg_depend
WHERE (refclassid, refobjid) = ('pg_namespace'::regclass, 'broker_internal'::regnamespace);

-- Gives a routine the arguments of broker_internal.longer, and drops that.  The routine keeps
-- its OID, and with it its privileges and whatever depends on it.  A stored call gets the new
-- arguments' defaults when it is planned.
CREATE PROCEDURE broker_internal.add_arguments(routine regprocedure)
LANGUAGE plpgsql AS $$
DECLARE
    old pg_proc;
    new pg_proc;
BEGIN
    SELECT * INTO STRICT old FROM pg_proc WHERE oid = routine;
    SELECT * INTO STRICT new FROM pg_proc WHERE oid = 'broker_internal.longer'::text::regproc;

    IF old.pronargs > 0 AND NOT starts_with(pg_get_function_arguments(new.oid),
                                            pg_get_function_arguments(old.oid) || ', ') THEN
        RAISE invalid_function_definition USING
            MESSAGE = format('the new arguments of %s do not follow its old ones', routine);
    END IF;
    IF new.pronargs - new.pronargdefaults <> old.pronargs - old.pronargdefaults THEN
        RAISE invalid_function_definition USING
            MESSAGE = format('a new argument of %s has no default', routine);
    END IF;
    IF (new.prokind, new.prorettype, pg_get_function_result(new.oid)) IS DISTINCT FROM
       (old.prokind, old.prorettype, pg_get_function_result(old.oid))
       OR cardinality(new.proallargtypes) - new.pronargs <> cardinality(old.proallargtypes) - old.pronargs THEN
        RAISE invalid_function_definition USING
            MESSAGE = format('the result of %s would change', routine);
    END IF;

    UPDATE pg_proc
    SET (pronargs, pronargdefaults, proargtypes, proallargtypes, proargmodes, proargnames, proargdefaults) =
        (new.pronargs, new.pronargdefaults, new.proargtypes, new.proallargtypes, new.proargmodes,
         new.proargnames, new.proargdefaults)
    WHERE oid = old.oid;

    -- A new argument may have one of the extension's own types.
    UPDATE pg_depend d SET objid = old.oid
    WHERE (classid, objid, refclassid) = ('pg_proc'::regclass, new.oid, 'pg_type'::regclass)
      AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, refclassid, refobjid) =
                                                  (d.classid, old.oid, d.refclassid, d.refobjid));
    DROP ROUTINE broker_internal.longer;
END
$$;


-- Private tables: new columns, tables and sequences.  src/store/tables.c repeats their shapes.


-- New arguments of released routines

CREATE FUNCTION broker_internal.longer(
    queue regclass, top bigint DEFAULT 1, wait interval DEFAULT '0',
    conversation_handle uuid DEFAULT '00000000-0000-0000-0000-000000000000',
    conversation_group_id uuid DEFAULT '00000000-0000-0000-0000-000000000000',
    max_groups integer DEFAULT 1, key text DEFAULT NULL)
RETURNS SETOF broker.message
LANGUAGE c AS 'MODULE_PATHNAME', 'broker_receive';
CALL broker_internal.add_arguments(
    '@extschema@.broker_receive(regclass, bigint, interval, uuid, uuid, integer)');


-- New routines, views and triggers

-- A dump of 1.0 grants and revokes by the old argument lists.
CREATE EVENT TRIGGER broker_before_grant ON ddl_command_start
WHEN TAG IN ('GRANT', 'REVOKE')
EXECUTE FUNCTION broker_internal.follow_ddl();
ALTER EVENT TRIGGER broker_before_grant ENABLE ALWAYS;


-- Stored data

-- No event of the database was raised while it awaited this update.
INSERT INTO broker_internal.error_log (id, logged_at, queue_id, code, description)
SELECT nextval('broker_internal.error_id'), clock_timestamp(), 2, 17001,
       format('Event notification "%s" sent nothing for any command that ran while the extension '
              'awaited its update to 1.1.', name)
FROM broker_internal.notification WHERE scope = 'd';


-- Each new private object is closed to all but its owner, whatever the default privileges
-- allow.  A new table is also guarded, and it and a new sequence are dumped.

DO $$
DECLARE
    r record;
    grantee text;
BEGIN
    FOR r IN
        SELECT o.identity, c.oid AS relation, c.relkind, coalesce(c.relowner, p.proowner) AS owner,
               coalesce(c.relacl, p.proacl, acldefault('f', p.proowner)) AS acl
        FROM (SELECT classid, objid FROM pg_depend
              WHERE (refclassid, refobjid) = ('pg_namespace'::regclass, 'broker_internal'::regnamespace)
              EXCEPT TABLE broker_internal.old_object) d
        CROSS JOIN pg_identify_object(classid, objid, 0) o
        LEFT JOIN pg_class c ON (c.tableoid, c.oid) = (classid, objid)
        LEFT JOIN pg_proc p ON (p.tableoid, p.oid) = (classid, objid)
        WHERE c.relkind IN ('r', 'S', 'v') AND c.relname <> 'old_object' OR p.proname <> 'add_arguments'
        ORDER BY objid
    LOOP
        FOR grantee IN
            SELECT DISTINCT CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END
            FROM aclexplode(r.acl) a WHERE a.grantee <> r.owner
        LOOP
            EXECUTE format('REVOKE ALL ON %s %s FROM %s',
                           CASE WHEN r.relation IS NULL THEN 'ROUTINE' ELSE 'TABLE' END, r.identity, grantee);
        END LOOP;

        IF r.relkind = 'r' THEN
            EXECUTE format(
                'CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %1$s '
                'EXECUTE FUNCTION broker_internal.guard_table(); '
                'ALTER TABLE %1$s ENABLE ALWAYS TRIGGER guard', r.identity);
        END IF;
        IF r.relkind IN ('r', 'S') THEN
            PERFORM pg_extension_config_dump(r.relation, '');
        END IF;
    END LOOP;
END
$$;


-- Privileges on new private functions.  A view calls its functions as the current user.
--
-- Never grant or revoke on a released object.  The server would record all its privileges as
-- the extension's own, and dumps would then leave out those that users have set.


-- The end

DROP FUNCTION broker_internal.begin_update;
DROP PROCEDURE broker_internal.add_arguments;
DROP TABLE broker_internal.old_object;
