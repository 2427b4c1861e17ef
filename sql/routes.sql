\getenv srcdir PG_ABS_SRCDIR
\i :srcdir/sql/support/setup.sql

-- No server has a user mapping, so the status names the one that was chosen and
-- nothing connects.
CREATE SERVER a FOREIGN DATA WRAPPER broker OPTIONS (host 'a.example');
CREATE SERVER b FOREIGN DATA WRAPPER broker OPTIONS (host 'b.example,::1', port '1,2');
CREATE SERVER h FOREIGN DATA WRAPPER broker OPTIONS (host 'h.example', alias 'h:4022');
CREATE FUNCTION g(int) RETURNS text LANGUAGE sql AS $$ SELECT '00000000-0000-0000-0000-00000000000' || $1 $$;

-- Sends a message under a table of routes, says where it went, and undoes it all.
-- A route is "service,id,address,mirror", or ACL for AutoCreatedLocal.
CREATE FUNCTION outcome(routes text, target text, id text DEFAULT NULL, OUT result text)
LANGUAGE plpgsql AS $$
DECLARE
    route text;
    part text[];
    handle uuid;
BEGIN
    IF routes !~ 'ACL' THEN
        PERFORM broker_drop_route('AutoCreatedLocal');
    END IF;
    FOREACH route IN ARRAY array_remove(string_to_array(routes, ' '), 'ACL') LOOP
        part := string_to_array(ltrim(route, '~'), ',', '*');
        PERFORM broker_create_route(route, part[3], part[1], g(part[2]::int),
                                    CASE WHEN route ~ '^~' THEN interval '1 microsecond' END, part[4]);
    END LOOP;
    handle := broker_begin_dialog('client', target, broker_instance => id);
    PERFORM broker_send(handle);
    result := broker_get_transmission_status(handle);
    result := CASE WHEN EXISTS (TABLE server) THEN 'here'
                   ELSE coalesce(substring(result FROM 'mapping for foreign server "(.)"'),
                                 'waits ' || substring(result FROM '\((\d+)\)'), result) END;
    RAISE SQLSTATE 'UNDO1';
EXCEPTION WHEN SQLSTATE 'UNDO1' THEN
END
$$;

-- A wildcard route is taken only once the other databases have said what they have.
CALL dialog('search', broker_begin_dialog('client', 'absent'));
SELECT broker_send(i('search'));
CALL await($$outcome('ACL *,*,a', 'absent') = 'a'$$);

SELECT n, routes, target, outcome(routes, target, id) FROM (VALUES
    (1, 'ACL', 'server', NULL),
    (2, 'ACL', 'absent', NULL),
    (3, 'ACL server,*,a', 'server', NULL),
    (4, 'ACL *,*,a', 'server', NULL),
    (4, 'ACL *,*,a', 'absent', NULL),
    (6, 'ACL s,1,a s,2,b', 's', g(2)),
    (7, 'ACL s,1,a s,2,b', 's', g(3)),
    (8, 's,*,a s,1,b', 's', NULL),
    (8, 's,*,a s,1,b', 's', g(1)),
    (8, 's,*,a s,1,b', 's', g(2)),
    (9, 's,*,LOCAL *,*,a', 's', NULL),
    (10, '', 'server', 'current database'),
    (10, '', 'server', NULL),
    (11, 's,1,LOCAL s,1,h s,1,a,b', 's', g(1)),
    (12, 'ACL ~server,*,a', 'server', NULL),
    (13, 'ACL *,*,TRANSPORT', 'TCP://h:4022/s', NULL),
    (13, 'ACL *,*,TRANSPORT', 's', NULL),
    (13, '*,*,TRANSPORT *,*,a', 'TCP://h:4022/s', NULL)
) cases (n, routes, target, id);

-- Dialogs that name no broker are spread over those that the routes name.
SELECT DISTINCT outcome('ACL s,1,a s,2,b', 's') FROM generate_series(1, 60) ORDER BY 1;

-- Spellings of an address
SET client_min_messages = error;
SELECT address, outcome('s,*,' || address, 's') FROM unnest(ARRAY[
    'tcp://H', 'TCP://h:4022/', 'TCP://b.example:1', 'TCP://[::1]:2', 'TCP://b.example:2', 'A']) address;
CREATE SERVER h2 FOREIGN DATA WRAPPER broker OPTIONS (alias 'h');
SELECT outcome('s,*,TCP://h', 's');
RESET client_min_messages;
CALL forget();

-- Definitions
SELECT try(format('broker_create_route(%s)', arguments)) FROM unnest(ARRAY[
    $$'r', ''$$, $$'r', 'TCP://'$$, $$'r', 'TCP://h:0'$$, $$'r', 'TCP://h:65536'$$, $$'r', 'TCP://h x=y'$$,
    $$'r', 'http://h'$$, $$'r', 'a', ''$$, $$'r', 'a', broker_instance => g(1)$$, $$'r', 'a', 's', 'g'$$,
    $$'r', 'TRANSPORT', 's'$$, $$'r', 'a', 's', mirror_address => 'b'$$,
    $$'r', 'LOCAL', 's', g(1), NULL, 'b'$$, $$'r', 'a', 's', g(1), NULL, 'a'$$,
    $$'r', 'a', lifetime => '0'$$, $$'AutoCreatedLocal', 'a'$$]) arguments;
SELECT broker_create_route('r', 'nowhere', 's', g(1), '1 day');
SELECT broker_alter_route('r', 'a', mirror_address => 'b');
CREATE VIEW routes AS
SELECT name, remote_service_name, broker_instance, lifetime > now(), address, mirror_address FROM broker.routes ORDER BY 1;
TABLE routes;
BEGIN;
SELECT broker_alter_route('r', reset => '{lifetime, mirror_address}'), broker_alter_route('AutoCreatedLocal', 'b');
TABLE routes;
ROLLBACK;
SELECT broker_drop_route('r');

SELECT broker_create_endpoint('e', 'STOPPED');
SELECT try($$broker_create_endpoint('f')$$), try($$broker_alter_endpoint('e', 'paused')$$);
SELECT broker_alter_endpoint('e', forwarding => true, reset => '{state}');
SELECT name, state, state_desc, is_message_forwarding_enabled FROM broker.service_broker_endpoints;
SELECT try(format('ALTER SERVER a OPTIONS (%s)', option)) FROM unnest(ARRAY[
    $$password 'p'$$, $$service 's'$$, $$replication 'true'$$, $$port '1,2'$$, $$alias 'TCP://h'$$]) option;

-- They are the database owner's to define, and the delivery procedure is closed.
CREATE ROLE regress_broker_router;
GRANT USAGE ON SCHEMA test TO regress_broker_router;
SET ROLE regress_broker_router;
SELECT replace(try(call), current_database(), 'DB') FROM unnest(ARRAY[
    $$broker_create_route('r', 'a')$$, $$broker_drop_route('AutoCreatedLocal')$$, $$broker_drop_endpoint('e')$$,
    $$broker_grant_connect('public')$$, $$CALL broker.deliver('')$$]) call;
RESET ROLE;
SELECT broker_grant_connect('regress_broker_router');
SET ROLE regress_broker_router;
CALL broker.deliver('SBW' || '\x01'::bytea);
CALL broker.deliver('SBW' || '\x02'::bytea);
CALL broker.deliver('junk');
SELECT try($$CALL broker.deliver('')$$);
RESET ROLE;
DROP OWNED BY regress_broker_router;
DROP ROLE regress_broker_router;

-- A route follows the rename of its server, as address or as mirror.
BEGIN;
SELECT broker_create_route('one', 'a', 'one'), broker_create_route('two', 'b', 'two', gen_random_uuid()::text, mirror_address => 'a');
ALTER SERVER a RENAME TO "New A";
SELECT name, address, mirror_address FROM broker.routes WHERE name IN ('one', 'two') ORDER BY name;
SELECT left(try($$ALTER SERVER "New A" RENAME TO local$$), 5);
ROLLBACK;

SELECT broker_drop_endpoint('e');
DROP SERVER a, b, h, h2;
\i :teardown
