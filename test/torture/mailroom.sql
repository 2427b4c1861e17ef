-- The duties of an updated bank whose messages are not simply handled: they are poison, or wait until something
-- fetches them.  Most use the handler of office.sql, which refuses a poison job with the number 0 until it is pardoned.

-- Jobs that are set aside.  The second job of a key must overtake the first, so it has the lower number.

CREATE PROCEDURE set_job_aside(uuid, integer) LANGUAGE plpgsql AS $$
DECLARE
    id uuid := gen_random_uuid();
    kind text := 'poison job that is set aside';
BEGIN
    CALL pardon_set_aside();
    PERFORM broker_enqueue_batch('sidings', ARRAY[memo(kind, id, 0), memo(kind, id, -1)], key => id::text);
    CALL note_sent(id, kind, 0);
    CALL note_sent(id, kind, -1);
END
$$;

-- The second job can be set aside too, if faults strike it.  The first is pardoned only when the second has gone.
CREATE PROCEDURE pardon_set_aside() LANGUAGE plpgsql AS $$
DECLARE
    job record;
BEGIN
    IF pg_try_advisory_xact_lock(3) THEN
        FOR job IN
            SELECT * FROM broker.dead_letters d WHERE queue = 'sidings'::regclass AND NOT EXISTS (
                SELECT FROM sidings s WHERE s.message_key = d.message_key AND s.message_text LIKE '%,-1,%'
                                        AND s.message_text <> d.message_text)
        LOOP
            INSERT INTO pardon VALUES (job.message_text);
            PERFORM broker_retry('sidings', job.queuing_order);
        END LOOP;
    END IF;
END
$$;

SELECT broker_create_queue('sidings', activation_procedure => 'back_office.read_memo', execute_as => 'teller',
                           on_poison => 'set_aside', max_attempts => 2);


-- Jobs that turn their queue off.  Only the event BROKER_QUEUE_DISABLED turns it on again.

CREATE PROCEDURE blow_fuse(uuid, integer) LANGUAGE plpgsql AS $$
DECLARE
    id uuid := gen_random_uuid();
    kind text := 'poison job that turns its queue off';
BEGIN
    PERFORM broker_enqueue('fuses', memo(kind, id));
    CALL note_sent(id, kind);
END
$$;

CREATE PROCEDURE mend_fuse(broker.message) LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO pardon SELECT message_text FROM fuses;
    PERFORM broker_alter_queue('fuses', status => true);
END
$$;

SELECT broker_create_queue('fuses', activation_procedure => 'back_office.read_memo', execute_as => 'teller',
                           on_poison => 'disable', max_attempts => 2);


-- Messages that end their dialogs.  The desk of office.sql receives the Error.

CREATE PROCEDURE send_to_shredder(uuid, integer) LANGUAGE plpgsql AS $$
DECLARE
    handle uuid := broker_begin_dialog('desk', 'shredder');
BEGIN
    PERFORM broker_send(handle, 'waste');
    CALL note_sent(conversation_of(handle), 'poison message that ends its dialog');
END
$$;

CREATE PROCEDURE shred(broker.message) LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'the message is poison';
END
$$;

SELECT broker_create_service('shredder',
    broker_create_queue('shredder', activation_procedure => 'shred', execute_as => 'teller',
                        on_poison => 'end_with_error', max_attempts => 2),
    '{DEFAULT}');


-- Jobs that are received only when the event QUEUE_ACTIVATION asks for it

CREATE PROCEDURE post_parcel(key uuid, number integer) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM broker_enqueue('parcels', number::text, key => key::text);
    CALL note_sent(key, 'job that an event announces', number);
END
$$;

CREATE PROCEDURE fetch_parcels(broker.message) LANGUAGE plpgsql AS $$
BEGIN
    LOOP
        INSERT INTO received SELECT message_key::uuid, 'job that an event announces', message_text::integer, 0
        FROM broker_receive('parcels', 10);
        EXIT WHEN NOT FOUND;
    END LOOP;
END
$$;

SELECT broker_create_queue('parcels', on_poison => 'ignore');


-- The events of those two queues.  Each goes to a service that is named after its handler.

INSERT INTO watched VALUES
    ('mend_fuse', '{BROKER_QUEUE_DISABLED}', 'queue', 'fuses'), ('fetch_parcels', '{QUEUE_ACTIVATION}', 'queue', 'parcels');

SELECT broker_create_service(name,
    broker_create_queue(name, activation_procedure => name, execute_as => 'teller', on_poison => 'ignore'),
    '{http://schemas.microsoft.com/SQL/Notifications/PostEventNotification}')
FROM watched WHERE scope = 'queue';


-- Jobs whose handler runs only in broker_drain

CREATE PROCEDURE write_draft(key uuid, number integer) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM broker_enqueue('drafts', memo('drained job', key, number), key => key::text);
    CALL note_sent(key, 'drained job', number);
    PERFORM broker_drain('drafts') WHERE random() < 0.3;
END
$$;

SELECT broker_create_queue('drafts', activation_procedure => 'back_office.read_memo', activation_status => false,
                           on_poison => 'ignore');


-- A job whose reader is killed at its last attempt is parked, and does not turn its queue off.
CREATE PROCEDURE close_mailroom() LANGUAGE plpgsql AS $$
BEGIN
    WHILE EXISTS (TABLE sidings UNION ALL TABLE fuses UNION ALL TABLE shredder UNION ALL TABLE parcels UNION ALL TABLE drafts) LOOP
        CALL pardon_set_aside();
        PERFORM broker_retry(queue, queuing_order) FROM broker.dead_letters WHERE queue = 'fuses'::regclass;
        PERFORM broker_discard(queue, queuing_order) FROM broker.dead_letters WHERE queue = 'shredder'::regclass;
        PERFORM broker_drain('drafts');
        COMMIT;
        PERFORM pg_sleep(0.05);
    END LOOP;
END
$$;

INSERT INTO duty VALUES
    ('set_job_aside', 'poison job that is set aside'), ('blow_fuse', 'poison job that turns its queue off'),
    ('send_to_shredder', 'poison message that ends its dialog'), ('post_parcel', 'job that an event announces'),
    ('write_draft', 'drained job');
