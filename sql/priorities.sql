\getenv srcdir PG_ABS_SRCDIR
\i :srcdir/sql/support/setup.sql

CREATE VIEW rules AS
SELECT p.name, priority, c.name AS contract, s.name AS service, remote_service_name
FROM broker.conversation_priorities p LEFT JOIN broker.service_contracts c USING (service_contract_id)
LEFT JOIN broker.services s ON service_id = local_service_id ORDER BY 1;

SELECT broker_create_priority('p');
TABLE rules;
SELECT try(format('broker_create_priority(%s)', arguments)) FROM unnest(ARRAY[
    $$'p', 1, 'DEFAULT'$$, $$'q', 1$$, $$'q', 0, 'DEFAULT'$$, $$'q', 11, 'DEFAULT'$$, $$'q', contract => 'missing'$$,
    $$'q', local_service => 'missing'$$, $$'q', remote_service => ''$$, $$'q', remote_service => repeat('r', 257)$$]) arguments;
SELECT broker_create_priority('p', 9, if_not_exists => true);
SELECT try($$broker_alter_priority('p')$$);
SELECT broker_alter_priority('p', 7, 'DEFAULT', 'client'), broker_alter_priority('p', remote_service => 'anywhere');
TABLE rules;
SELECT broker_alter_priority('p', reset => '{level, local_service}'), broker_create_priority('q', contract => 'DEFAULT');
TABLE rules;
SELECT try($$broker_alter_priority('q', remote_service => 'anywhere')$$);
SELECT broker_drop_priority('p'), broker_drop_priority('q'), broker_drop_priority('q', if_exists => true);

-- The eight steps of matching, in which the level's size plays no part.  Each
-- row begins a dialog and then drops the rule that should have matched it.
SELECT broker_create_contract('other', '{DEFAULT}');
SELECT count(broker_create_priority(name, level, contract, here, there)) FROM (VALUES
    ('8', 9, NULL, NULL, NULL), ('7', 1, NULL, NULL, 'server'), ('6', 8, NULL, 'client', NULL),
    ('5', 2, NULL, 'client', 'server'), ('4', 7, 'DEFAULT', NULL, NULL), ('3', 3, 'DEFAULT', NULL, 'server'),
    ('2', 6, 'DEFAULT', 'client', NULL), ('1', 4, 'DEFAULT', 'client', 'server'),
    ('other contract', 10, 'other', 'client', 'server'), ('other local', 10, 'DEFAULT', 'server', 'server'),
    ('other remote', 10, 'DEFAULT', 'client', 'Server')) v (name, level, contract, here, there);
SELECT step, (endpoint(broker_begin_dialog('client', 'server'))).priority,
       CASE WHEN step <= 8 THEN broker_drop_priority(step::text) END
FROM generate_series(1, 9) step;
CALL forget();
SELECT count(broker_drop_priority(name)) FROM rules;

-- Each side is matched once, as it is created.
SELECT broker_create_priority('in', 2, local_service => 'server', remote_service => 'client');
CALL dialog('low');
CALL dialog('high');
CALL dialog('plain');
SELECT broker_send(i('low'));
SELECT broker_alter_priority('in', 9), broker_send(i('high'));
SELECT broker_drop_priority('in'), broker_send(i('plain'));
SELECT name, (endpoint(i(name))).priority, (endpoint(t(name))).priority FROM unnest('{low, high, plain}'::text[]) name;

-- The highest level goes first.
SELECT broker_get_conversation_group('server') = group_of(t('high'));
SELECT priority, brief(m) FROM broker_receive('server', NULL, max_groups => 9) m;

-- A group ranks by its dialogs that have messages waiting, and returns them in that order.
SELECT broker_move_conversation(t('low'), group_of(t('high')));
SELECT broker_send(i('low')), broker_send(i('plain'));
SELECT take('server'), take('server');
SELECT broker_send(i('low')), broker_send(i('plain')), broker_send(i('high')), broker_send(i('low')), broker_send(i('high'));
SELECT take('server'), take('server');

-- A held message shows its endpoint's level.
SELECT broker_create_priority('out', 9, local_service => 'client');
SELECT broker_send(broker_begin_dialog('client', 'missing'));
SELECT priority FROM broker.transmission_queue;

-- Where priorities are honored, the held messages of the highest level leave first.
SELECT broker_honor_priority(true), broker_drop_priority('out');
SELECT broker_send(broker_begin_dialog('client', 'late'), 'level 5');
SELECT broker_create_priority('out', 9, local_service => 'client');
SELECT broker_send(broker_begin_dialog('client', 'late'), 'level 9');
CALL await($$NOT EXISTS (SELECT FROM broker_internal.task WHERE due < '3000-01-01')
             AND NOT EXISTS (SELECT FROM pg_stat_activity WHERE backend_type = 'broker housekeeper'
                             AND datname = current_database() AND state <> 'idle')$$);
SELECT broker_create_service('late', broker_create_queue('late'), '{DEFAULT}');
CALL await($$(SELECT count(*) FROM late) = 2$$);
SELECT peek('late');
SELECT broker_honor_priority(false);

\i :teardown
