# A routine finds nothing of what the same reader did for another queue.
use strict;
use warnings;

use BrokerTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = new_node('main',
	settings => { 'broker.max_reader_workers' => 1, log_statement => 'none', wal_level => 'replica' });

# Each message is a statement to run, followed by an expression whose value is recorded.
query(
	$node, q{
	CREATE ROLE regress_reader LOGIN;
	CREATE ROLE regress_other LOGIN ROLE regress_reader;
	CREATE EXTENSION dblink;
	CREATE EXTENSION citext;
	CREATE FUNCTION connections() RETURNS text[] SECURITY DEFINER
	LANGUAGE c AS '$libdir/dblink', 'dblink_get_connections';
	CREATE SEQUENCE numbers;
	CREATE TABLE seen (id serial, pid int DEFAULT pg_backend_pid(), value text);
	GRANT ALL ON numbers, seen, seen_id_seq TO PUBLIC;
	ALTER DATABASE postgres SET app.declared = 'none';

	CREATE FUNCTION outcome(statement text) RETURNS text LANGUAGE plpgsql AS $$
	BEGIN
		EXECUTE statement;
		RETURN '00000';
	EXCEPTION WHEN OTHERS THEN
		RETURN SQLSTATE;
	END $$;
	CREATE PROCEDURE obey(m broker.message) LANGUAGE plpgsql AS $$
	DECLARE
		parts text[] := m.message_text::text[];
	BEGIN
		EXECUTE parts[1];
		EXECUTE format('INSERT INTO public.seen (value) SELECT (%s)::text', parts[2]);
	END $$;
	SELECT broker_create_queue(name, activation_procedure => 'obey', execute_as => role)
	FROM (VALUES ('first', 'regress_reader'), ('second', 'regress_reader'), ('other', 'regress_other'),
				 ('super1', current_user::text), ('super2', current_user::text)) q (name, role)});

my $runs = 0;

# Returns the reader's process id and the value.
sub run_in
{
	my ($queue, $statement, $expression) = @_;

	query($node, "SELECT broker_enqueue('$queue', ARRAY[\$\$$statement\$\$, \$\$$expression\$\$]::text)");
	$runs++;
	poll_until($node, 'SELECT count(*) FROM seen', $runs);
	return split /\|/, query($node, q{SELECT pid, coalesce(value, 'null') FROM seen ORDER BY id DESC LIMIT 1});
}

# The statement changes what the expression gives, but not for the next queue.
sub leaves_nothing
{
	my ($statement, $expression, $fresh, $process, @queues) = @_;
	my ($from, $to) = @queues ? @queues : qw(first second);
	my ($pid, $changed) = run_in($from, $statement, $expression);
	my ($next_pid, $value) = run_in($to, 'SELECT', $expression);

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is_deeply(
		[ $changed ne $fresh, $value, $pid == $next_pid ? 'same' : 'new' ],
		[ 1, $fresh, $process ],
		($statement =~ s/\(.*//r) . ": the next queue starts afresh, in the $process process");
}

leaves_nothing('SET ROLE regress_other', 'current_user', 'regress_reader', 'same');
leaves_nothing(q{SET work_mem = '7MB'}, q{current_setting('work_mem')}, '4MB', 'same');
leaves_nothing('SET default_transaction_read_only = on',
	q{current_setting('default_transaction_read_only')}, 'off', 'same');
leaves_nothing(q{SET app.declared = 'x'}, q{current_setting('app.declared')}, 'none', 'same');
leaves_nothing('PREPARE p AS SELECT', 'SELECT count(*) FROM pg_prepared_statements', 0, 'same');
leaves_nothing('DECLARE c CURSOR WITH HOLD FOR SELECT', 'SELECT count(*) FROM pg_cursors', 0, 'same');
leaves_nothing('SELECT pg_advisory_lock(1)', q{SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'},
	0, 'same');
leaves_nothing(q{SELECT nextval('numbers')}, q{outcome('SELECT currval(''numbers'')')}, '55000', 'same');
leaves_nothing('SET SESSION AUTHORIZATION regress_other', q{session_user ~ '^regress_'},
	'false', 'same', qw(super1 super2));
leaves_nothing(q{SELECT pg_create_physical_replication_slot('passing', temporary => true)},
	'SELECT count(*) FROM pg_replication_slots', 0, 'same', qw(super1 super2));

is(query($node, 'SELECT count(*) FROM broker.errors'), 0, 'none of that gets in the way of its own queue');

# This slot has reserved no WAL, which the server finds out after it has acquired the slot.
query(
	$node, q{
	SELECT pg_create_physical_replication_slot('unreserved');
	SELECT broker_alter_queue('super1', on_poison => 'dead_letter', max_attempts => 1);
	SELECT broker_enqueue('super1', ARRAY[$$SELECT pg_replication_slot_advance('unreserved', '0/1')$$, '1']::text)});
poll_until($node, 'SELECT count(*) FROM broker.dead_letters', 1);
is((run_in('super1', 'SELECT', q{SELECT active FROM pg_replication_slots WHERE slot_name = 'unreserved'}))[1],
	'false', 'an error releases the replication slot that the routine was using');

my $second_draw = query($node, 'DO $$ BEGIN PERFORM setseed(0.5); END $$; SELECT random() FROM generate_series(1, 2) OFFSET 1');
run_in('first', 'SELECT setseed(0.5)', 'random()');
isnt((run_in('second', 'SELECT', 'random()'))[1], $second_draw, 'a seed is not passed on');

leaves_nothing(q{SET app.tenant = 'x'}, q{current_setting('app.tenant', true)}, 'null', 'new');
leaves_nothing('CREATE TEMP TABLE t ()', 'pg_my_temp_schema()', 0, 'new');

my $connect = "SELECT dblink_connect('c', '" . ($node->connstr('postgres') =~ s/'/''/gr) . q{')};
leaves_nothing($connect, 'dblink_get_connections()', 'null', 'new', qw(super1 super2));

for my $case ([ q{SELECT 'a'::citext = 'A'}, 1, 'a session is passed on after an immutable function in C' ],
	[ 'SELECT connections()', 0, 'but not after a volatile one, even with SECURITY DEFINER' ])
{
	my ($statement, $reused, $name) = @$case;
	my ($pid) = run_in('first', $statement, 1);

	is(0 + ($pid == (run_in('second', 'SELECT', 1))[0]), $reused, $name);
}

my ($pid) = run_in('first', 'CREATE TEMP TABLE t ()', 1);
is((run_in('first', 'SELECT', 1))[0], $pid, 'a reader that cannot move still serves its own queue');

($pid) = run_in('second', 'SELECT', 1);
my ($other_pid, $user) = run_in('other', 'RESET SESSION AUTHORIZATION', 'session_user');
ok($other_pid != $pid && $user eq 'regress_other', 'another role logs in for itself');

run_in('first', 'SELECT', 1);
query($node, q{ALTER ROLE regress_reader SET work_mem = '5MB'});
is((run_in('second', 'SELECT', q{current_setting('work_mem')}))[1],
	'5MB', 'the next queue gets the settings of a new login');

query($node, q{ALTER ROLE regress_reader SET default_transaction_isolation = 'repeatable read'});
leaves_nothing(q{SET default_transaction_isolation = 'serializable'},
	q{current_setting('default_transaction_isolation')}, 'repeatable read', 'same');

query($node, 'ALTER ROLE regress_reader SET role = regress_other');
leaves_nothing('SET ROLE NONE', 'current_user', 'regress_other', 'same');

query($node, 'REVOKE regress_other FROM regress_reader');
is((run_in('first', 'SELECT', 'current_user'))[1], 'regress_reader', 'a revoked role is not passed on');

query($node, q{REVOKE CONNECT ON DATABASE postgres FROM PUBLIC; SELECT broker_enqueue('second', '{SELECT,1}')});
eventually_is($node, q{SELECT count(*) > 0 FROM broker.errors e WHERE e::text ~ 'permission denied for database'},
	't', 'and is not served once the role may no longer connect');
is(query($node, 'SELECT count(*) FROM second'), 1, 'so its message stays');

done_testing();
