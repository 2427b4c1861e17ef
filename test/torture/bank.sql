-- A bank that pays others.  Each dialog carries payments one way, and change for every tenth
-- the other way.  Whoever sends or receives writes that down in the same transaction.

CREATE TABLE account AS SELECT generate_series(0, 99) AS id, 0::bigint AS balance;
ALTER TABLE account ADD PRIMARY KEY (id);

CREATE FUNCTION bank() RETURNS text LANGUAGE sql IMMUTABLE RETURN :'name';

-- Within a conversation and a kind, the numbers rise.  Messages that are not payments have an amount of 0.
CREATE TABLE sent (conversation uuid, kind text, number integer, amount integer);
CREATE TABLE received (LIKE sent, turn bigint GENERATED ALWAYS AS IDENTITY);

-- The broken promises that a comparison of those two would not show.
CREATE TABLE breach (what text, example text);

-- The services that it pays, and the dialogs by which it has been paid.
CREATE TABLE payee (service text, weight float);
CREATE TABLE paid_by (payer text, payee text, security "char");

-- Procedures that a payer calls now and then, with its key and a rising number.  Most send a kind of message.
-- A kind without a procedure comes from elsewhere.
CREATE TABLE duty (routine text, kind text);

-- The dialog that a payer has open, and how many payments it has made in that and in all, and its chores' key.
-- Payer 2 is for prepared transactions.
CREATE TABLE payer (id integer PRIMARY KEY, handle uuid, conversation uuid, number integer, total integer, key uuid);
INSERT INTO payer (id, total, key) SELECT id, 0, gen_random_uuid() FROM generate_series(0, 2) id;

-- A body is "kind number amount filler".  One in a thousand is too long for a page.
CREATE FUNCTION body(kind text, number integer, amount integer) RETURNS text LANGUAGE sql
RETURN concat_ws(' ', kind, number, amount, repeat('x', CASE WHEN random() < 0.001 THEN 20000 ELSE 50 END));

CREATE FUNCTION credit(amount bigint) RETURNS void LANGUAGE sql
BEGIN ATOMIC
    UPDATE account SET balance = balance + amount WHERE id = (SELECT floor(random() * 100)::integer);
END;

CREATE FUNCTION take(messages broker.message[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    m broker.message;
    words text[];
    kind text;
    gain bigint := 0;
BEGIN
    FOREACH m IN ARRAY messages LOOP
        words := string_to_array(m.message_text, ' ');
        kind := CASE words[1] WHEN 'change' THEN 'change' ELSE 'payment' END;
        INSERT INTO received VALUES (m.conversation_id, kind, words[2]::integer, words[3]::integer);
        gain := gain + words[3]::integer;
        IF kind = 'payment' AND words[2]::integer % 10 = 9 THEN
            PERFORM broker_send(m.conversation_handle, body('change', words[2]::integer, 1));
            INSERT INTO sent VALUES (m.conversation_id, 'change', words[2]::integer, 1);
            gain := gain - 1;
        END IF;
        IF words[1] = 'last' THEN
            INSERT INTO paid_by SELECT m.far_service, m.service_name, security FROM broker_internal.remote
            WHERE conversation_id = m.conversation_id;
            PERFORM broker_end_conversation(m.conversation_handle);
        END IF;
    END LOOP;
    PERFORM credit(gain);
END
$$;

-- The inbox's handler.  Nothing else calls it, so it can be renamed.
CREATE PROCEDURE read_inbox(messages broker.message[]) LANGUAGE sql AS 'SELECT take(messages)';

-- A chore is a job, and its key counts as its conversation.
CREATE PROCEDURE assign(queue regclass, key uuid, number integer) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM broker_enqueue(queue, number::text, key => key::text);
    INSERT INTO sent VALUES (key, 'chore', number, 0);
END
$$;

-- Makes that many payments, and may order a chore and do a duty.  A new dialog goes to the service given,
-- or else to any.  The payee ends it at the last payment, and the broker then ends this side.
CREATE PROCEDURE pay(who integer, count integer, is_last boolean, target text DEFAULT NULL) LANGUAGE plpgsql AS $$
DECLARE
    p payer;
    amounts integer[] := ARRAY(SELECT 1 + random() * 999 FROM generate_series(1, count));
BEGIN
    SELECT * INTO p FROM payer WHERE id = who FOR UPDATE;
    IF p.handle IS NULL THEN
        p.handle := broker_begin_dialog(bank(),
            coalesce(target, (SELECT service FROM payee ORDER BY random() ^ (1 / weight) DESC LIMIT 1)));
        p.number := 0;
        SELECT conversation_id INTO p.conversation FROM broker_internal.endpoint WHERE handle = p.handle;
    END IF;

    PERFORM broker_send_batch(p.handle, array_agg(
        body(CASE WHEN is_last AND n = count THEN 'last' ELSE 'pay' END, p.number + n - 1, amounts[n]) ORDER BY n))
    FROM generate_series(1, count) n;
    INSERT INTO sent SELECT p.conversation, 'payment', p.number + n - 1, amounts[n] FROM generate_series(1, count) n;
    UPDATE payer SET handle = CASE WHEN NOT is_last THEN p.handle END, conversation = p.conversation,
        number = p.number + count, total = total + count
    WHERE id = who;
    IF target IS NULL AND count > 1 THEN
        CALL assign('chores', p.key, p.total);
        IF random() < 0.5 THEN
            EXECUTE format('CALL %I($1, $2)', (SELECT routine FROM duty WHERE routine IS NOT NULL ORDER BY random() LIMIT 1)) USING p.key, p.total;
        END IF;
    END IF;
    PERFORM credit(-sum(a)) FROM unnest(amounts) a;
END
$$;

-- Payer 1 commits without waiting for the disk.  Both pause while too many dialogs are under way.
CREATE PROCEDURE pay_up_to(quota bigint, who integer) LANGUAGE plpgsql AS $$
BEGIN
    WHILE (SELECT total FROM payer WHERE id = who) < quota LOOP
        IF (SELECT count(*) FROM broker_internal.conversation_group) > 60 THEN
            PERFORM pg_sleep(0.02);
        ELSE
            PERFORM set_config('synchronous_commit', CASE who WHEN 0 THEN 'on' ELSE 'off' END, true);
            CALL pay(who, 1 + floor(random() ^ 2 * 100)::integer, random() < 0.1);
            IF random() < 0.02 THEN
                ROLLBACK;
            END IF;
        END IF;
        COMMIT;
        PERFORM pg_sleep(0.004);
    END LOOP;
END
$$;

CREATE PROCEDURE close_dialogs() LANGUAGE plpgsql AS $$
DECLARE
    who integer;
BEGIN
    FOR who IN SELECT id FROM payer WHERE handle IS NOT NULL LOOP
        CALL pay(who, 1, true);
        COMMIT;
    END LOOP;
    WHILE EXISTS (TABLE chores) OR EXISTS (TABLE errands) LOOP
        INSERT INTO received SELECT message_key::uuid, 'chore', message_text::integer, 0
        FROM unnest('{chores,errands}'::regclass[]) queue, broker_receive(queue, NULL);
        COMMIT;
    END LOOP;
END
$$;

SELECT broker_create_queue('inbox', activation_procedure => 'read_inbox', max_readers => 2, on_poison => 'ignore');
SELECT broker_create_service(bank() || suffix, 'inbox', '{DEFAULT}') FROM unnest('{"",/secured,/anonymous}'::text[]) suffix;

-- The inbox, whatever it is called now.
CREATE FUNCTION inbox() RETURNS regclass LANGUAGE sql
RETURN (SELECT service_queue_id FROM broker.services WHERE name = bank());

-- Clerks do the chores.  Only a client that has vanished waits for errands.
SELECT broker_create_queue(name, on_poison => 'ignore') FROM unnest('{chores,errands}'::text[]) name;

-- Job 1 of each key kills its reader.
CREATE PROCEDURE risk(m broker.message) LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO received VALUES (m.message_key::uuid, 'chore', m.message_text::integer, 0);
    IF m.message_text = '1' THEN
        EXECUTE format('COPY (SELECT) TO PROGRAM %L', 'kill -9 ' || pg_backend_pid());
    END IF;
END
$$;
SELECT broker_create_queue('risks', activation_procedure => 'risk', on_poison => 'dead_letter', max_attempts => 2);
