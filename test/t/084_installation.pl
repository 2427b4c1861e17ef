# A new installation is usable under strict default privileges, plans its views cheaply, and
# withstands careless changes to its schemas and sequences.
use strict;
use warnings;

use BrokerTest;
use Test::More;

my $node = new_node('main', extension => 0, preload => 1);

query(
	$node, q{
	CREATE ROLE monitor IN ROLE pg_monitor;
	CREATE ROLE writer IN ROLE pg_write_all_data;
	ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC;
	CREATE EXTENSION broker;
	GRANT EXECUTE ON FUNCTION broker_receive TO writer});
create_services($node);
query($node, 'GRANT SELECT ON target_queue TO monitor');

my @views = split /\n/,
  query($node, q{SELECT oid::regclass FROM pg_class WHERE relnamespace = 'broker'::regnamespace AND relkind = 'v'});

cmp_ok(scalar @views, '>', 25, 'the views are found');

my (undef, undef, $errors) =
  $node->psql('postgres', join(q{;}, 'SET ROLE monitor', map { "TABLE $_" } @views, 'target_queue'),
	on_error_stop => 0);
is($errors, q{}, 'the views need no grant on a function');

is( query(
		$node, q{
		SELECT string_agg(proname, ' ') FROM pg_proc
		WHERE pronamespace = 'broker_internal'::regnamespace AND has_function_privilege('writer', oid, 'EXECUTE')
		  AND prorettype IN ('trigger'::regtype, 'event_trigger'::regtype, 'void'::regtype)}),
	q{},
	'no private function that acts is open to all');

# A subquery that is run for each row multiplies the estimates of two views.
is( query(
		$node, q{
		CREATE FUNCTION plan_of(view regclass, OUT plan json) LANGUAGE plpgsql AS $$
		BEGIN
			EXECUTE format('EXPLAIN (FORMAT JSON) TABLE %s', view) INTO plan;
			plan := plan -> 0 -> 'Plan';
		END $$;
		WITH estimate AS (
			SELECT oid::regclass AS view, (plan ->> 'Plan Rows')::float AS rows, (plan ->> 'Total Cost')::float AS cost
			FROM pg_class, plan_of(oid) WHERE relnamespace = 'broker'::regnamespace AND relkind = 'v')
		SELECT * FROM estimate a, estimate b
		WHERE a.rows * b.cost > current_setting('jit_above_cost')::float / 2 LIMIT 5}),
	q{},
	'no pair of views is costed high enough for the JIT');

is( query(
		$node, q{
		SELECT name, vartype, unit, boot_val, min_val, max_val FROM pg_settings
		WHERE name LIKE 'broker.%' AND context = 'postmaster'}),
	'broker.event_buffer_size|integer|kB|1024|64|524288',
	'preloading adds one setting to those that the test "interface" lists');

for my $schema (qw(broker broker_internal))
{
	(undef, undef, $errors) = $node->psql('postgres', "ALTER SCHEMA $schema RENAME TO other");
	like($errors, qr/cannot rename schema "$schema"/, "$schema keeps its name");
}

# Numbers are drawn 1,024 at a time, so it takes more than that to read a sequence again.
query(
	$node, q{
	SELECT broker_enqueue(broker_create_queue('jobs'), 'unkeyed');
	SELECT broker_enqueue_batch('jobs', array_fill('early'::text, '{10}'), key => 'k');
	SELECT broker_begin_dialog('initiator', 'target');
	SET ROLE writer;
	SELECT setval(oid, seqstart, false) FROM pg_class JOIN pg_sequence ON seqrelid = oid
	WHERE relnamespace = 'broker_internal'::regnamespace;
	RESET ROLE;
	SELECT broker_enqueue_batch('jobs', array_fill('late'::text, '{1100}'), key => 'k');
	SELECT broker_begin_dialog('initiator', 'target') FROM generate_series(1, 1100);
	SELECT broker_create_queue('another')});
is( query(
		$node, q{
		SELECT * FROM broker_check();
		SELECT message_text FROM broker_receive('jobs');
		SELECT DISTINCT message_text FROM broker_receive('jobs', 10)}),
	"unkeyed\nearly",
	'a running server repeats no number after its sequences are set back');

done_testing();
