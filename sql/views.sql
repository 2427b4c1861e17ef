\getenv srcdir PG_ABS_SRCDIR
\i :srcdir/sql/support/setup.sql

-- The columns of the catalog views.
SELECT relname || ': ' || string_agg(attname || ' ' || typname, ', ' ORDER BY attnum)
FROM pg_class c JOIN pg_attribute ON attrelid = c.oid JOIN pg_type t ON t.oid = atttypid
WHERE relnamespace = 'broker'::regnamespace AND relkind = 'v' AND relname ~ '^(service|conversation_|transmission_|databases)'
GROUP BY relname ORDER BY relname;

SELECT broker_create_contract('other', '{DEFAULT}'), broker_create_service('second', 'server', '{DEFAULT, other}');
SELECT s.name, service_id >= 65536, s.principal_id = q.principal_id, q.name, q.object_id = q.queue, schema_id::regnamespace,
       type, is_ms_shipped, create_date <= modify_date
FROM broker.services s JOIN broker.service_queue_usages USING (service_id, service_queue_id)
JOIN broker.service_queues q ON object_id = service_queue_id ORDER BY 1;
SELECT s.name, c.name, pg_get_userbyid(c.principal_id) = current_user
FROM broker.service_contract_usages JOIN broker.services s USING (service_id)
JOIN broker.service_contracts c USING (service_contract_id) ORDER BY 1, 2;

CREATE VIEW endpoints AS
SELECT is_initiator, s.name, far_service, far_broker_instance = service_broker_guid::text AS this_broker, state, state_desc,
       send_sequence, receive_sequence, end_dialog_sequence, lifetime, dialog_timer, priority, e.is_system, g.is_system AS system_group
FROM broker.conversation_endpoints e JOIN broker.services s USING (service_id)
JOIN broker.conversation_groups g USING (conversation_group_id, service_id), broker.databases
ORDER BY 1 DESC;

-- An endpoint through its life.
CALL dialog('a');
TABLE endpoints;
SELECT broker_send_batch(i('a'), '{one, two}'), broker_send(t('a'), 'reply');
TABLE endpoints;
SELECT broker_alter_queue('server', status => false);
SELECT broker_send(i('a'), 'held'), broker_end_conversation(i('a'));
TABLE endpoints;
SELECT broker_alter_queue('server', status => true);
CALL await($$states('a') = '-/DI'$$);
TABLE endpoints;
SELECT broker_error_conversations();
SELECT state, state_desc FROM endpoints;

-- No view can be written to.
SELECT relname FROM pg_class WHERE relnamespace = 'broker'::regnamespace AND relkind = 'v'
AND try(format('DELETE FROM broker.%I', relname)) = 'ok';

-- Everything that a user can name has a comment.
SELECT pg_describe_object(classid, objid, 0) FROM pg_depend, pg_identify_object(classid, objid, 0)
WHERE refobjid = (SELECT oid FROM pg_extension WHERE extname = 'broker') AND deptype = 'e'
  AND type IN ('function', 'procedure', 'view') AND schema <> 'broker_internal'
  AND obj_description(objid, classid::regclass::text::name) IS NULL;

\i :teardown
