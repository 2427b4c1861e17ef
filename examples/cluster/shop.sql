-- A shop sends each sale to the head office, in the transaction that records it.
CREATE EXTENSION broker;

CREATE SERVER office FOREIGN DATA WRAPPER broker OPTIONS (host :'host', port '5432', dbname 'postgres');
CREATE USER MAPPING FOR CURRENT_USER SERVER office OPTIONS (user 'shop_link');
SELECT broker_create_route('office', 'office', service_name => 'Office');

SELECT broker_create_service(current_database(), broker_create_queue('replies'));
CREATE TABLE dialog AS SELECT broker_begin_dialog(current_database(), 'Office') AS handle;

CREATE TABLE sales (id serial, amount numeric);

CREATE FUNCTION report() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM broker_send(handle, to_jsonb(NEW)) FROM dialog;
    RETURN NULL;
END
$$;

CREATE TRIGGER report AFTER INSERT ON sales FOR EACH ROW EXECUTE FUNCTION report();
