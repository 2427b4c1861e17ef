\set ECHO none
-- Drops every definition, and complains of anything that is left behind.
SET client_min_messages = warning;
DO $$
DECLARE
    private text;
    remaining bigint;
BEGIN
    DROP SCHEMA test CASCADE;
    PERFORM broker_drop_priority(name) FROM broker.conversation_priorities;
    PERFORM broker_drop_contract(name) FROM broker.service_contracts WHERE principal_id IS NOT NULL;
    PERFORM broker_drop_message_type(name) FROM broker.service_message_types WHERE principal_id IS NOT NULL;
    PERFORM broker_drop_xml_schema_collection(name) FROM broker.xml_schema_collections;

    FOREACH private IN ARRAY '{queue, service, conversation_group, endpoint, message, transmission,
                               unique_window, subscription, schedule}'::text[] LOOP
        EXECUTE format('SELECT count(*) FROM broker_internal.%I', private) INTO remaining;
        IF remaining > 0 THEN
            RAISE WARNING '% rows are left in broker_internal.%', remaining, private;
        END IF;
    END LOOP;
END
$$;
