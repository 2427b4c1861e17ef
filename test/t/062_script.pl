# broker_script() rebuilds a database's definitions in an empty one, and T-SQL works in a
# database whose encoding is not UTF8.
use strict;
use warnings;

use BrokerTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = new_node('main', extension => 0, preload => 1);

query($node, 'CREATE ROLE "Farm Hand" LOGIN; CREATE ROLE visitor; CREATE DATABASE empty');
query(
	$node, q{
	CREATE SCHEMA "Tools";
	CREATE EXTENSION broker SCHEMA "Tools";
	SET search_path = "Tools";
	CREATE SCHEMA barn;
	CREATE PROCEDURE barn.milk() LANGUAGE sql AS '';
	CREATE PROCEDURE barn.milk(broker.message[]) LANGUAGE sql AS '';

	SELECT broker_create_queue('barn."Pail"', activation_procedure => 'barn.milk(broker.message[])',
		max_readers => 3, execute_as => 'Farm Hand', on_poison => 'dead_letter', max_attempts => 2,
		retry_delay => '36 hours 0.5 seconds', handle_system_messages => true);
	SELECT broker_create_queue('public.vat', status => false, retention => true, max_readers => 2);
	ALTER VIEW barn."Pail" OWNER TO "Farm Hand";
	GRANT INSERT ON barn."Pail" TO PUBLIC;
	GRANT SELECT, DELETE ON public.vat TO visitor WITH GRANT OPTION;
	COMMENT ON VIEW public.vat IS 'It''s full';

	SELECT broker_create_contract('{a, "b"}', sent_by_initiator => '{DEFAULT}');
	SELECT broker_create_service('Dairy', 'barn."Pail"',
		ARRAY['{a, "b"}', 'http://schemas.microsoft.com/SQL/Notifications/PostEventNotification']);
	SELECT broker_create_priority('First', 9, '{a, "b"}', 'Dairy', 'NULL');
	SELECT broker_honor_priority(true), broker_disable();
	CREATE SERVER "Town's :hall" VERSION '1' FOREIGN DATA WRAPPER broker OPTIONS (host '/nowhere', dbname E'a''b\\\\c');
	ALTER SERVER "Town's :hall" OWNER TO "Farm Hand";
	GRANT USAGE ON FOREIGN SERVER "Town's :hall" TO visitor;
	CREATE USER MAPPING FOR visitor SERVER "Town's :hall" OPTIONS (user 'guest', password 'sesame');
	SELECT broker_exec($$
		ALTER ROUTE AutoCreatedLocal WITH SERVICE_NAME = 'Dairy'
		CREATE ROUTE Town WITH SERVICE_NAME = 'Shop', BROKER_INSTANCE = '8140A771-3C4B-4479-8AC0-81008AB17984',
			LIFETIME = 86400, ADDRESS = 'TCP://town.invalid:4022', MIRROR_ADDRESS = 'TCP://mirror.invalid:4022'
		CREATE ENDPOINT Gate STATE = DISABLED AS TCP (LISTENER_PORT = 4022) FOR SERVICE_BROKER (MESSAGE_FORWARDING = ENABLED)
		GRANT CONNECT ON ENDPOINT::Gate TO Visitor, [public]
		CREATE REMOTE SERVICE BINDING Bond TO SERVICE 'Shop' WITH USER = Visitor, ANONYMOUS = ON
		CREATE EVENT NOTIFICATION Off ON QUEUE [public].Vat FOR BROKER_QUEUE_DISABLED TO SERVICE 'Dairy', 'current database'
		CREATE EVENT NOTIFICATION Log ON SERVER FOR ERRORLOG TO SERVICE 'Dairy', 'current database' WHERE severity >= 20
	$$)});

my $files = PostgreSQL::Test::Utils::tempdir();
system_or_bail('openssl', qw(req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=farm),
	'-keyout', "$files/key", '-out', "$files/certificate");
query(
	$node, qq{SELECT "Tools".broker_create_certificate('Farm', pg_read_file('$files/certificate'),
		pg_read_file('$files/key'), 'Farm Hand', active_for_begin_dialog => false)});

# Every column of the views, with names in place of ids.
my $views = q{
	SELECT to_jsonb(q) - '{object_id, schema_id, create_date, modify_date}'::text[], relacl, obj_description(queue)
	FROM broker.service_queues q JOIN pg_class ON oid = queue ORDER BY name;
	SELECT s.name, s.principal_id, service_queue_id::regclass, c.name
	FROM broker.services s JOIN broker.service_contract_usages USING (service_id)
	JOIN broker.service_contracts c USING (service_contract_id) ORDER BY 1, 4;
	SELECT p.name, priority, c.name, s.name, remote_service_name
	FROM broker.conversation_priorities p JOIN broker.service_contracts c USING (service_contract_id)
	JOIN broker.services s ON service_id = local_service_id;
	SELECT name, queue, service_name, is_current_database, type_desc
	FROM broker.event_notifications JOIN broker.events USING (object_id);
	SELECT name, min_severity, service_name, is_current_database, type_desc
	FROM broker.server_event_notifications JOIN broker.server_events USING (object_id);
	SELECT to_jsonb(r) - '{route_id, lifetime}'::text[], date_trunc('day', lifetime - now() + '1 hour')
	FROM broker.routes r ORDER BY name;
	SELECT to_jsonb(s) - '{oid, srvfdw}'::text[] FROM pg_foreign_server s
	WHERE srvfdw = (SELECT oid FROM pg_foreign_data_wrapper WHERE fdwname = 'broker');
	SELECT to_jsonb(e) - 'endpoint_id' FROM broker.service_broker_endpoints e;
	SELECT to_jsonb(b) - 'remote_service_binding_id' FROM broker.remote_service_bindings b;
	SELECT to_jsonb(c) - '{certificate_id, has_private_key}'::text[] FROM broker.certificates c;
	SELECT array(SELECT unnest(proacl)::text ORDER BY 1) FROM pg_proc WHERE oid = 'broker.deliver'::regproc;
	SELECT is_broker_enabled, is_broker_priority_honored FROM broker.databases;
	SELECT routine_kind FROM broker_internal.queue ORDER BY name;
};
my $script = query($node, q{SET intervalstyle = sql_standard; SELECT "Tools".broker_script()});

for my $time (qw(once twice))
{
	query($node, "SET client_min_messages = error; BEGIN; $script COMMIT", dbname => 'empty');
	is(query($node, $views, dbname => 'empty'), query($node, $views), "run $time, it gives the same views");
}
unlike($script, qr/PRIVATE KEY/, 'it shows no private key');
like($script, qr/^-- This certificate has a private key/m, 'and says so');
unlike($script, qr/sesame/, 'it shows no password');
is( query($node, q{SELECT "Tools".broker_translate('DROP SERVICE s')}),
	qq{SELECT "Tools".broker_drop_service('s');\n},
	'a translation names the extension\'s schema if the search path lacks it');

# This stands in for broker_distribute_queue(), which needs Citus.
unlike($script, qr/is distributed/, 'an ordinary queue has no note on distribution');
query($node, q{UPDATE broker_internal.queue SET distributed = true WHERE name = 'vat'});
like(query($node, q{SELECT "Tools".broker_script()}), qr/^-- Queue "public.vat" is distributed/m,
	'a distributed queue has one');

# A character that the database lacks matters only in what is applied.
query($node, q{CREATE DATABASE latin TEMPLATE template0 ENCODING 'LATIN1'});
query($node, 'CREATE EXTENSION broker', dbname => 'latin');
is( query(
		$node, q{
		SELECT statement FROM broker_exec('CREATE TABLE \342\202\254 (i int) -- \342\202\254'::bytea, true);
		SELECT FROM broker_exec('CREATE MESSAGE TYPE \303\251'::bytea);
		SELECT FROM broker_exec('CREATE MESSAGE TYPE $(a)' || chr(233), variables => jsonb_build_object('a', chr(232)));
		SELECT convert_to(name, 'LATIN1') FROM broker.service_message_types WHERE principal_id IS NOT NULL ORDER BY 1},
		dbname => 'latin'),
	"CREATE TABLE ?\n\\xe8e9\n\\xe9",
	'names are converted to LATIN1');
like(
	($node->psql('latin', q{SELECT broker_exec('CREATE QUEUE \342\202\254'::bytea)}))[2],
	qr/line 1, column 14 has a character that the database's encoding lacks/,
	'or refused');

done_testing();
