-- One queue over two servers, which is made of each bank's queue "memos".  See office.sql.
--
-- postgres_fdw is atomic on each node, but not across them.  So the ledger is partitioned in the same way as
-- the queue, and a job goes to the same node as its row there.

CREATE EXTENSION postgres_fdw;

CREATE TABLE memos (message_key text, message_text text) PARTITION BY HASH (message_key);
CREATE TABLE spread (conversation text, kind text, number integer, amount integer) PARTITION BY HASH (conversation);

CREATE PROCEDURE add_node(number integer) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format($ddl$
        CREATE USER MAPPING FOR CURRENT_USER SERVER node%1$s OPTIONS (user 'postgres');
        CREATE FOREIGN TABLE memos%1$s PARTITION OF memos FOR VALUES WITH (MODULUS 2, REMAINDER %1$s)
            SERVER node%1$s OPTIONS (table_name 'memos', batch_size '10');
        CREATE FOREIGN TABLE spread%1$s PARTITION OF spread FOR VALUES WITH (MODULUS 2, REMAINDER %1$s)
            SERVER node%1$s OPTIONS (table_name 'sent', batch_size '10')$ddl$, number);
END
$$;

-- Each transaction has a job for each of four new keys.
CREATE PROCEDURE spread_jobs() LANGUAGE plpgsql AS $$
DECLARE
    keys text[] := ARRAY(SELECT gen_random_uuid() FROM generate_series(1, 4));
    kind text := 'job from the coordinator';
BEGIN
    FOR number IN 1 .. 20 LOOP
        INSERT INTO memos SELECT key, concat_ws(',', kind, key, number) FROM unnest(keys) key;
        INSERT INTO spread SELECT key, kind, number, 0 FROM unnest(keys) key;
        IF random() < 0.05 THEN
            ROLLBACK;
        END IF;
        COMMIT;
        PERFORM pg_sleep(0.02);
    END LOOP;
END
$$;
