# The broker works in any schema and encoding, under any settings, and beside a publication.

use strict;
use warnings;

use BrokerFixtures;
use BrokerTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = new_node('main', init => { allows_streaming => 'logical' });

# Sends on a dialog to a handler, and sets a timer. $schema has the broker's functions.
sub works
{
	my ($dbname, $schema, $prologue) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	$prologue //= '';
	is( error_of(
			$node, qq{
			$prologue
			CREATE TABLE public.handled (body pg_catalog.text PRIMARY KEY);
			CREATE FUNCTION public.handle(m broker.message) RETURNS pg_catalog.void LANGUAGE sql
				AS 'INSERT INTO public.handled VALUES (m.message_text)';
			SELECT $schema.broker_create_queue('public.first', activation_procedure => 'public.handle');
			SELECT $schema.broker_create_queue('public.replies');
			ALTER VIEW public.first RENAME TO requests;
			SELECT $schema.broker_create_service('server', 'public.requests', '{DEFAULT}');
			SELECT $schema.broker_create_service('client', 'public.replies');
			SELECT $schema.broker_create_queue('public.spare');
			SELECT $schema.broker_drop_queue('public.spare');
			SELECT $schema.broker_begin_dialog('client', 'server') AS h \\gset
			SELECT $schema.broker_send(:'h', 'hello');
			SELECT $schema.broker_begin_conversation_timer(:'h', '1 s');
			SELECT $schema.broker_send($schema.broker_begin_dialog('client', 'nobody'), 'held');
			SELECT pg_catalog.format('TABLE broker.%I', viewname) FROM pg_catalog.pg_views
			WHERE schemaname OPERATOR(pg_catalog.=) 'broker' \\gexec
		}, dbname => $dbname),
		'', "$dbname: definitions, sends and views work");
	return;
}

query($node, "CREATE DATABASE $_ STRATEGY file_copy")
  for qw(own_schema other_schema odd_path odd_settings published);
query($node, 'CREATE DATABASE latin1 TEMPLATE template0 ENCODING LATIN1');
query($node, 'CREATE EXTENSION broker', dbname => $_) for qw(odd_settings latin1);

works('own_schema', 'broker', 'CREATE SCHEMA broker; CREATE EXTENSION broker SCHEMA broker;');
works('other_schema', '"Other one"',
	'CREATE SCHEMA "Other one"; CREATE EXTENSION broker SCHEMA "Other one";');
works('latin1', 'public');

# Every private table, and the catalogs and operators that the broker might use, have a decoy.
my $decoys = join '',
  map { "CREATE TEMPORARY TABLE $_ (decoy int);\n" } split /\n/, query(
	$node, q{
	SELECT relname FROM pg_class
	WHERE relnamespace = 'broker_internal'::regnamespace AND relkind IN ('r', 'S', 'v')
		OR relname IN ('pg_class', 'pg_database', 'pg_roles', 'pg_default_acl', 'pg_prepared_xacts')
	UNION SELECT unnest('{requests,replies,handled,uuid}'::name[])});
query(
	$node, q{
	CREATE SCHEMA trap;
	CREATE FUNCTION trap.spring(text, text) RETURNS boolean LANGUAGE plpgsql
		AS 'BEGIN RAISE ''trapped''; END';
	CREATE OPERATOR trap.= (LEFTARG = text, RIGHTARG = text, FUNCTION = trap.spring);
	ALTER DATABASE odd_path SET search_path = pg_temp, trap, pg_catalog;
}, dbname => 'odd_path');
works('odd_path', 'public', "$decoys CREATE EXTENSION broker SCHEMA public;");

query(
	$node, q{
	ALTER DATABASE odd_settings SET search_path = '';
	ALTER DATABASE odd_settings SET default_transaction_isolation = serializable;
	ALTER DATABASE odd_settings SET session_replication_role = replica;
	ALTER DATABASE odd_settings SET standard_conforming_strings = off;
	ALTER DATABASE odd_settings SET DateStyle = 'German';
});
works('odd_settings', 'public');

works(
	'published', 'public', q{
	CREATE PUBLICATION everything FOR ALL TABLES;
	SELECT pg_create_logical_replication_slot('slot', 'pgoutput');
	CREATE EXTENSION broker;});

for my $dbname (qw(own_schema other_schema latin1 odd_path odd_settings published))
{
	eventually_is(
		$node, q{
		TABLE public.handled;
		SELECT pg_catalog.count(*) FROM public.replies;
		SELECT name FROM broker.service_queues ORDER BY 1},
		"hello\n1\nreplies\nrequests",
		"$dbname: activation and timers work", dbname => $dbname);
}

for my $dbname (qw(own_schema other_schema))
{
	my $dump = $node->basedir . "/$dbname.dump";

	query($node, "CREATE DATABASE ${dbname}_copy STRATEGY file_copy");
	$node->command_ok([ 'pg_dump', '--no-sync', '-Fc', '-f', $dump, $dbname ], "$dbname: dump");
	$node->command_ok([ 'pg_restore', '-d', "${dbname}_copy", $dump ], "$dbname: restore");
	is(query($node, 'SELECT count(*) FROM replies', dbname => "${dbname}_copy"),
		1, "$dbname: the copy has the messages");
}

is( query(
		$node, q{
		SET client_encoding = LATIN1;
		SELECT broker_create_queue(U&'bo\00EEte') IS NOT NULL;
		SELECT broker_create_message_type(U&'\00E9t\00E9', 'well_formed_xml') IS NOT NULL;
		SELECT broker_enqueue(U&'bo\00EEte', U&'<\00E9/>', U&'\00E9t\00E9') > 0;
		SELECT message_body, message_text = U&'<\00E9/>', message_type_name = U&'\00E9t\00E9'
		FROM broker_receive(U&'bo\00EEte');
		SELECT broker_enqueue(U&'bo\00EEte', '\xe282ac'::bytea) > 0;
		SELECT message_body, message_text IS NULL FROM broker_receive(U&'bo\00EEte');
	}, dbname => 'latin1'),
	"t\nt\nt\n\\x3cc3a92f3e|t|t\nt\n\\xe282ac|t",
	'in LATIN1 text is stored as UTF-8, and what cannot be shown as text is still received');

query($node, q{SELECT broker_enqueue(broker_create_queue('keyed'), 'before', key => U&'caf\00E9')}, dbname => 'latin1');
query($node, 'CREATE DATABASE recoded');
command_ok([ 'pg_dump', '-f', $node->basedir . '/latin1.sql', $node->connstr('latin1') ], 'a dump in LATIN1');
query($node, '\i ' . $node->basedir . '/latin1.sql', dbname => 'recoded');
is( query(
		$node, q{
		SELECT broker_enqueue('keyed', 'after', key => U&'caf\00E9') > 0;
		SELECT message_text FROM broker_receive('keyed', top => NULL);
		SELECT code FROM broker_check()}, dbname => 'recoded'),
	"t\nbefore\nafter", 'restored in UTF-8, a key is the same key');

is( query(
		$node, q{
		SELECT line::bit(64) = B'10' || ('x' || encode(sha256(uuid_send(uuid) || '\x636166c3a9'), 'hex'))::bit(62)
		FROM broker_internal.message JOIN broker_internal.queue q ON q.id = queue_id WHERE name = 'keyed'},
		dbname => 'latin1'),
	't', 'its stored line is the same in every release');

query(
	$node, q{
	SELECT broker_create_queue('bulk');
	SELECT broker_enqueue_batch('bulk', ARRAY['small', repeat('large', 10000)], key => 'k');
	SELECT count(*) FROM broker_receive('bulk', top => NULL);
	SELECT broker_alter_queue('bulk', retention => true), broker_new_identity();
}, dbname => 'published');
is( query(
		$node, q{
		SELECT count(*) FROM pg_class c
		WHERE relnamespace = 'broker_internal'::regnamespace AND relkind = 'r'
			AND pg_get_replica_identity_index(oid) IS NULL;
		SELECT string_agg(DISTINCT chr(get_byte(data, 0)), '')
		FROM pg_logical_slot_get_binary_changes('slot', NULL, NULL,
			'proto_version', '1', 'publication_names', 'everything')
		WHERE chr(get_byte(data, 0)) IN ('D', 'I', 'U')}, dbname => 'published'),
	"0\nDIU", 'every private table has a replica identity, and its changes can be decoded');

stop_quietly($node, qr/short of background worker slots/);

done_testing();
