-- Keeps a log of schema changes, written in the background.
--
-- An event trigger sends the documents of each command to a queue, in the command's own
-- transaction, and a handler takes them apart. Run it with psql -f as a superuser.

\set ON_ERROR_STOP on

CREATE EXTENSION IF NOT EXISTS broker;

CREATE TABLE public.schema_log (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    posted     timestamp NOT NULL,
    login      text,
    event_type text NOT NULL,
    object     text,
    command    text
);

CREATE FUNCTION public.log_schema_change(message broker.message) RETURNS void LANGUAGE sql AS $$
    INSERT INTO public.schema_log (posted, login, event_type, object, command)
    SELECT posted, login, event_type, concat_ws('.', schema_name, object_name), command
    FROM xmltable('/EVENT_INSTANCE' PASSING (message.message_text::xml) COLUMNS
        posted      timestamp PATH 'PostTime',
        login       text PATH 'LoginName',
        event_type  text PATH 'EventType',
        schema_name text PATH 'SchemaName',
        object_name text PATH 'ObjectName',
        command     text PATH 'TSQLCommand/CommandText')
$$;

SELECT broker_create_queue('public.schema_changes', activation_procedure => 'public.log_schema_change');

-- It runs as its owner, so that those who change the schema need no right on the queue.
-- The one key keeps the changes in order.
CREATE FUNCTION public.send_schema_change() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM public.broker_enqueue('public.schema_changes', event, key => 'schema')
    FROM public.broker_eventdata() AS event;
END
$$;

CREATE EVENT TRIGGER send_schema_change ON ddl_command_end EXECUTE FUNCTION public.send_schema_change();

-- Three rows appear in schema_log.
CREATE TABLE products (id integer);
ALTER TABLE products ADD name text;
DROP TABLE products;
