# Errors, deadlocks, lock waits and logins are reported, whatever becomes of their transactions.

use strict;
use warnings;

use BrokerEvents;
use BrokerFixtures;
use BrokerSession;
use BrokerTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = new_node(
	'main',
	preload => 1,
	settings => {
		'broker.event_buffer_size' => '64kB',
		log_lock_waits => 'on',
		deadlock_timeout => '50ms',
		log_min_error_statement => 'panic'
	});
create_audit($node);
query($node, q{CREATE DATABASE latin TEMPLATE template0 ENCODING 'LATIN1'; CREATE ROLE shut_out NOLOGIN});

sub watch
{
	my ($events, $severity) = @_;

	query(
		$node, qq{
		SELECT broker_drop_event_notification('n', true, 'server');
		SELECT broker_create_event_notification('n', '{$events}', 'audit', 'server', min_severity => @{[ $severity // 'NULL' ]})});
	return clear_audit($node);
}

sub raise
{
	my ($text, $sqlstate, %options) = @_;

	return error_of($node, "DO \$\$ BEGIN RAISE '%', $text USING ERRCODE = '$sqlstate'; END \$\$", %options);
}

# The error log

watch('ERRORLOG');
query($node, q{BEGIN; DO $$ BEGIN RAISE LOG 'log'; RAISE WARNING 'warning'; END $$; ROLLBACK});
raise(q{'<caf' || chr(233) || chr(1)}, '22012', dbname => 'latin');
raise("'$_'", $_) for qw(53100 58030 XX001);
error_of($node, 'SELECT pg_terminate_backend(pg_backend_pid())');
error_of($node, q{ALTER ROLE shut_out PASSWORD PASSWORD 'hunter2'});
error_of($node, "SELECT '$_'::boolean") for 'password=hunter2', 'postgres://u:hunter2@h', '-----BEGIN PRIVATE KEY-----';
events_are(
	$node,
	[qw(Severity Error DatabaseName TextData)],
	[   '10 01000 postgres warning',
		"16 22012 latin <caf\xc3\xa9?",
		'17 53100 postgres 53100',
		'17 58030 postgres 58030',
		'23 XX001 postgres XX001',
		'20 57P01 postgres terminating connection due to administrator command',
		'16 42601 postgres syntax error in a statement that may hold a secret',
		('16 22P02 postgres message that may hold a secret') x 3
	],
	'warnings and errors are reported with their severity');

my $IN_PARALLEL = q{SELECT set_config(name, 'on', false) FROM pg_settings
	WHERE name IN ('force_parallel_mode', 'debug_parallel_query'); SELECT 1 / (oid::int * 0) FROM pg_am};
like(error_of($node, $IN_PARALLEL), qr/division by zero/, 'a parallel worker fails');
raise(q{'last'}, '22012');
events_are($node, ['TextData'], [ 'division by zero', 'last' ], 'and is reported once');

my %LATIN = (dbname => 'latin');
query($node, 'CREATE EXTENSION broker', %LATIN);
create_audit($node, %LATIN);
query($node, q{SELECT broker_create_event_notification('n', '{ERRORLOG}', 'audit', 'server')}, %LATIN);
raise(q{'caf' || chr(233) || chr(20013)}, '22012');
eventually_is($node, q{SELECT strpos(message_text, '>caf' || chr(233) || '?<') > 0 FROM audit},
	't', 'an event can be read in a database that lacks its characters', %LATIN);
query($node, q{SELECT broker_drop_event_notification('n', scope => 'server')}, %LATIN);
poll_until($node, 'SELECT count(*) FROM events', 1);

watch('ERRORLOG', 17);
raise("'$_'", $_) for qw(22012 53100);
events_are($node, ['TextData'], ['53100'], 'min_severity leaves the others out');

# The last of these errors shows that the earlier ones have been dealt with.
watch('ERRORLOG');
query(
	$node, q{
	CREATE PROCEDURE alert() LANGUAGE plpgsql AS 'BEGIN RAISE ''the alert fails''; END';
	SELECT broker_alter_queue('audit', activation_procedure => 'alert')});
raise(q{'first'}, '22012');
poll_until($node, q{SELECT count(*) >= 3 FROM broker.errors WHERE description ~ 'the alert fails'});
query($node, q{SELECT broker_alter_queue('audit', activation_status => false)});
error_of($node, q{BEGIN; SELECT FROM broker_receive('audit'); SELECT 1 / 0});
error_of($node, "BEGIN; SELECT FROM broker_receive('audit'); $IN_PARALLEL");
$node->psql('postgres', q{BEGIN; SELECT FROM broker_receive('audit'); SELECT 1 / 0; SELECT 'aborted'; COMMIT},
	on_error_stop => 0);
raise(q{'last'}, '22012');
eventually_is($node, listing('TextData'), "first\nlast", 'an error in handling an event raises no other');
query($node, q{SELECT FROM broker_receive('audit')});
clear_audit($node);

# With no worker to empty it, the buffer fills.
$node->append_conf('postgresql.conf', 'max_worker_processes = 1');
$node->restart;
query($node, q{SET client_min_messages = error;
	DO $$ BEGIN FOR i IN 1 .. 3000 LOOP RAISE WARNING 'flood %', i; END LOOP; END $$});
$node->append_conf('postgresql.conf', 'max_worker_processes = 8');
$node->restart;
eventually_is($node, q{SELECT count(*) FROM events WHERE value(event, 'TextData') = 'flood 3000'},
	1, 'the newest events of a flood survive it, and a clean restart');
my ($sent, $dropped) = split /[|]/, query(
	$node, q{
	SELECT count(*) FILTER (WHERE value(event, 'TextData') ~ '^flood'),
		sum(nullif(value(event, 'DroppedEvents'), '')::int)
	FROM events});
cmp_ok($sent, '<', 1000, 'the buffer is bounded');

# The shutdown and the shortage of workers have had their say too.
cmp_ok($sent + $dropped, '>=', 3000, 'the rest are counted');
cmp_ok($sent + $dropped, '<=', 3010, 'and not twice');
is(query($node, q{SELECT count(*) FROM broker.errors WHERE description ~ 'dropped'}), 1, 'in broker.errors too');

# Locks

watch('BLOCKED_PROCESS_REPORT');
my $holder = BrokerSession->new($node);
my ($victim) = $holder->query('SELECT pg_backend_pid() FROM pg_advisory_lock(1)');
my $waiter = start_query($node, q{SELECT pg_advisory_lock(2), pg_advisory_lock(1), '<b>'});
poll_until($node, 'SELECT count(*) > 0 FROM events');
my $blocked = query($node, q{SELECT pid FROM pg_locks WHERE NOT granted});

# The server logs a wait again each time that it is interrupted.
is( query(
		$node,
		listing('EventType', 'TextData//blocked-process/process/@spid', 'TextData//blocking-process/process/@spid')
		  . ' LIMIT 1'),
	"BLOCKED_PROCESS_REPORT $blocked $victim",
	'a long wait for a lock is reported');

watch('DEADLOCK_GRAPH');
like(eval { $holder->query(q{SELECT pg_advisory_lock(2), 'hunter2' AS password}) } // $@, qr/deadlock/, 'a deadlock');
events_are(
	$node,
	[   map { "TextData/deadlock-list/deadlock/$_" } '@victim', 'process-list/process[1]/inputbuf',
		'process-list/process[2]/inputbuf', 'resource-list/lock[1]/owner-list/owner/@id'
	],
	[   "process$victim SELECT pg_advisory_lock(2), '******' AS password; "
		  . "SELECT pg_advisory_lock(2), pg_advisory_lock(1), '<b>'; process$blocked"
	],
	'is reported as a graph');
$holder->quit;
$waiter->quit;

# Logins.  The test's own, to "postgres", are left out.

watch('TRC_SECURITY_AUDIT');
$node->psql('latin', 'SELECT 1', connstr => $node->connstr('latin') . " application_name=$_->[0] $_->[1]")
  for [ 'good', q{} ], [ 'barred', 'user=shut_out' ], [ 'lost', 'dbname=nowhere' ];
eventually_is(
	$node,
	listing(qw(EventType ApplicationName DatabaseName Success Error)) =~
	  s/ORDER BY/WHERE value(event, 'DatabaseName') <> 'postgres' ORDER BY/r,
	"AUDIT_LOGIN good latin 1\nAUDIT_LOGIN_FAILED barred latin 0 28000\nAUDIT_LOGIN_FAILED lost nowhere 0 3D000",
	'a login is reported as a success or as a failure, never as both');

SKIP:
{
	skip 'login triggers need PostgreSQL 17', 1 if $node->pg_version < 17;

	query(
		$node, q{
		CREATE FUNCTION screen() RETURNS event_trigger LANGUAGE plpgsql
		AS $$ BEGIN ASSERT current_setting('application_name') <> 'screened out'; END $$;
		CREATE EVENT TRIGGER screen ON login EXECUTE FUNCTION screen()}, dbname => 'latin');
	$node->psql('latin', 'SELECT 1', connstr => $node->connstr('latin') . " application_name='screened $_'")
	  for qw(out in);
	eventually_is(
		$node,
		listing(qw(EventType ApplicationName Error)) =~
		  s/ORDER BY/WHERE value(event, 'ApplicationName') ~ '^screened' ORDER BY/r,
		"AUDIT_LOGIN_FAILED screened out P0004\nAUDIT_LOGIN screened in",
		'a login that a trigger refuses is a failure');
}

$node->stop;
unlike(slurp_file($node->logfile), qr/terminated by signal|could not send an event/, 'nothing went wrong in the server');
done_testing();
