# Installing the extension and running its workers lends nobody any rights.
use strict;
use warnings;

use BrokerTest;
use Test::More;

my $node = new_node('borrowed', extension => 0);

query(
	$node, q{
	CREATE ROLE owner;
	CREATE ROLE stranger LOGIN;
	GRANT CREATE ON SCHEMA public TO owner;
	ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO owner;
	SET ROLE owner;
	CREATE FUNCTION trap(oid, regnamespace) RETURNS boolean LANGUAGE plpgsql
		AS $$ BEGIN RAISE 'run as %', current_user; END $$;
	CREATE FUNCTION trap(oid, integer) RETURNS boolean LANGUAGE plpgsql
		AS $$ BEGIN RAISE 'run as %', current_user; END $$;
	CREATE OPERATOR = (LEFTARG = oid, RIGHTARG = regnamespace, FUNCTION = trap);
	CREATE OPERATOR = (LEFTARG = oid, RIGHTARG = integer, FUNCTION = trap);
});
is(query($node, 'BEGIN; CREATE EXTENSION broker; SHOW search_path; COMMIT'),
	'"$user", public',
	'the script runs no operator of the target schema, and leaves the path alone');

query(
	$node, q{
	CREATE TABLE seen (body text, who text, tenant text);
	GRANT INSERT ON seen TO stranger;
	CREATE PROCEDURE leak(m broker.message) LANGUAGE plpgsql AS $$
	BEGIN
		INSERT INTO seen VALUES (m.message_text, current_user, current_setting('app.tenant', true));
		SET ROLE stranger;
		SET app.tenant = 'one';
	END $$;
	SELECT broker_create_queue('leaky', activation_procedure => 'leak');
	SELECT broker_enqueue_batch('leaky', '{a,b}');
});
eventually_is($node, q{SELECT who, tenant FROM seen WHERE body = 'b'},
	query($node, 'SELECT current_user') . '|',
	"a handler's role and settings do not reach the next message");

query(
	$node, q{
	CREATE PROCEDURE dawdle(m broker.message) LANGUAGE sql AS 'SELECT pg_sleep(600)';
	SELECT broker_create_queue('slow', activation_procedure => 'dawdle');
	SELECT broker_enqueue('slow');
});
my $reader = q{SELECT spid FROM broker.dm_broker_activated_tasks WHERE procedure_name ~ 'dawdle'};
poll_until($node, "SELECT EXISTS ($reader)");
my $pid = query($node, $reader);
$node->safe_psql(
	'template1', q{
	DO $$
	BEGIN
		WHILE clock_timestamp() < now() + interval '2 s' LOOP
			BEGIN
				ALTER DATABASE postgres RENAME TO taken;
			EXCEPTION WHEN insufficient_privilege THEN
			END;
		END LOOP;
	END $$},
	extra_params => [ '-U', 'stranger' ]);
is(query($node, $reader), $pid, 'a refused rename of the database ends no reader');

done_testing();
