-- Everything that a program may rely on.  A release may add to this output, but only at the
-- end of a list of arguments or columns, and may change nothing that is in it.
\pset format unaligned
\pset tuples_only on
SET intervalstyle = postgres;

CREATE TEMP VIEW member AS
SELECT classid, objid AS oid FROM pg_depend, pg_identify_object(classid, objid, 0)
WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'broker')
  AND schema IS DISTINCT FROM 'broker_internal';

-- Those who may use an object, other than its owner.
CREATE FUNCTION pg_temp.users(acl aclitem[], owner oid) RETURNS text LANGUAGE sql AS $$
    SELECT coalesce(string_agg(CASE grantee WHEN 0 THEN 'public' ELSE grantee::regrole::text END, ', '), 'nobody')
    FROM aclexplode(acl) WHERE grantee <> owner
$$;

-- Routines
SELECT format(E'%s.%s(%s)\n    %s', pronamespace::regnamespace, proname, pg_get_function_arguments(oid),
              concat_ws('; ', coalesce('returns ' || pg_get_function_result(oid), 'procedure'),
                        CASE provolatile WHEN 's' THEN 'stable' WHEN 'i' THEN 'immutable' END,
                        CASE proparallel WHEN 's' THEN 'parallel safe' WHEN 'r' THEN 'parallel restricted' END,
                        CASE WHEN proisstrict THEN 'strict' END,
                        CASE WHEN prosecdef THEN 'security definer' END,
                        'for ' || nullif(pg_temp.users(coalesce(proacl, acldefault('f', proowner)), proowner), 'public')))
FROM pg_proc JOIN member USING (oid) WHERE classid = 'pg_proc'::regclass
ORDER BY pronamespace::regnamespace::text COLLATE "C", proname, oid::regprocedure::text COLLATE "C";

CREATE FUNCTION pg_temp.columns(relation regclass) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(concat(E'\n    ', attname, ' ', format_type(atttypid, atttypmod)), '' ORDER BY attnum)
    FROM pg_attribute WHERE attrelid = relation AND attnum > 0
$$;

-- Views
SELECT format('%s, for %s%s', oid::regclass, pg_temp.users(relacl, relowner), pg_temp.columns(oid))
FROM pg_class JOIN member USING (oid) WHERE classid = 'pg_class'::regclass ORDER BY relname;

-- The type of a message, and what a queue's view adds to it
SELECT 'broker.message' || pg_temp.columns('broker.message');
SELECT replace(pg_temp.columns(broker_create_queue('sample')), pg_temp.columns('broker.message'), 'queue');

-- A dump holds this call.
SELECT pg_get_viewdef('sample') ~ 'SELECT broker\.queue_messages\(''[-0-9a-f]{36}''::uuid\)';
SELECT broker_drop_queue('sample');

-- Other objects
SELECT type, identity FROM member, pg_identify_object(classid, oid, 0)
WHERE type NOT IN ('function', 'procedure', 'view', 'type', 'event trigger') ORDER BY type, identity COLLATE "C";

-- Settings.  broker.event_buffer_size exists only with preloading.
SELECT name, context, vartype, unit, boot_val, min_val, max_val
FROM pg_settings WHERE name LIKE 'broker.%' AND context <> 'postmaster' ORDER BY name COLLATE "C";

-- Built-in definitions
SELECT message_type_id, name, validation FROM broker.service_message_types WHERE principal_id IS NULL ORDER BY 1;
SELECT service_contract_id, name, message_type_id, is_sent_by_initiator, is_sent_by_target
FROM broker.service_contracts JOIN broker.service_contract_message_usages USING (service_contract_id)
WHERE principal_id IS NULL ORDER BY 1, 3;

-- Counters
SELECT name FROM broker.counters ORDER BY name COLLATE "C";

-- Events and their groups, whose numbers are stored
SELECT type, type_name, parent_type, scope FROM broker.event_notification_event_types ORDER BY type;
