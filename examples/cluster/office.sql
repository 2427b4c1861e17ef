-- The head office books each sale that a shop sends.
CREATE EXTENSION broker;

CREATE TABLE takings (id serial, shop text, sale integer, amount numeric);

CREATE PROCEDURE book(m broker.message) LANGUAGE sql AS $$
    INSERT INTO takings (shop, sale, amount)
    SELECT m.far_service, id, amount FROM jsonb_to_record(m.message_text::jsonb) AS (id integer, amount numeric)
$$;

SELECT broker_create_service('Office', broker_create_queue('office', activation_procedure => 'book'), '{DEFAULT}');

CREATE ROLE shop_link LOGIN;
SELECT broker_create_endpoint('main'), broker_grant_connect('shop_link');
GRANT INSERT ON office TO shop_link;
