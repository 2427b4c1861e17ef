# DDL anywhere on the server is reported exactly once if it commits, and else never.

use strict;
use warnings;

use BrokerEvents;
use BrokerFixtures;
use BrokerSession;
use BrokerTest;
use List::Util qw(first);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = new_node(
	'main',
	preload => 1,
	init => { allows_streaming => 1 },
	settings => { max_prepared_transactions => 2, allow_in_place_tablespaces => 'on' });
create_audit($node);
query(
	$node, q{
	CREATE DATABASE plain;
	CREATE DATABASE latin TEMPLATE template0 ENCODING 'LATIN1';
	SELECT broker_create_event_notification('ddl', '{DDL_TABLE_EVENTS, DDL_SERVER_LEVEL_EVENTS}', 'audit', 'server')});

my @PATHS = qw(EventType DatabaseName ObjectName);
my $SPOOL = $node->data_dir . '/pg_broker';

sub in_plain
{
	my ($sql) = @_;

	return query($node, $sql, dbname => 'plain');
}

sub spool_is_emptied
{
	my ($test_name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return eventually_is($node, q{SELECT pg_ls_dir('pg_broker')}, 'subscribers', $test_name, dbname => 'plain');
}

sub spool_file_of
{
	my ($table) = @_;

	return first { slurp_file($_) =~ /<ObjectName>$table</ } glob "$SPOOL/*-*";
}

sub set_format
{
	my ($path, $format) = @_;

	open my $file, '+<:raw', $path or die "could not open $path: $!";
	seek $file, 4, 0;
	print {$file} pack 'L', $format;
	return close $file;
}

sub restart_with
{
	my ($setting, $mode) = @_;

	$node->append_conf('postgresql.conf', $setting);
	$node->stop($mode // 'fast');
	return $node->start;
}

is( query(
		$node, q{SELECT name, parent_class_desc, count(*) > 10 FROM broker.server_event_notifications
		JOIN broker.server_events USING (object_id) GROUP BY 1, 2}),
	'ddl|SERVER|t',
	'the views show the notification');

in_plain(
	q{CREATE TABLE a (); CREATE VIEW unwatched AS SELECT 1;
	BEGIN; CREATE TABLE undone (); ROLLBACK;
	BEGIN; ALTER TABLE a ADD x int; SAVEPOINT s; CREATE TABLE undone (); ROLLBACK TO s; DROP TABLE a; COMMIT});
query($node, 'CREATE TABLE here ()');
query($node, q{DO $$ BEGIN EXECUTE format('CREATE TABLE %I ()', 'caf' || chr(233)); END $$}, dbname => 'latin');
events_are(
	$node, \@PATHS,
	[   'CREATE_TABLE plain a', 'ALTER_TABLE plain a', 'DROP_TABLE plain a', 'CREATE_TABLE postgres here',
		"CREATE_TABLE latin caf\xc3\xa9"
	],
	'DDL is reported from every database, in any encoding');

# The events have been written by the time this transaction fails.
my $session = BrokerSession->new($node);
query($node, 'INSERT INTO here DEFAULT VALUES');
$session->query('BEGIN ISOLATION LEVEL SERIALIZABLE; TABLE here; INSERT INTO here DEFAULT VALUES; CREATE TABLE undone ()');
query($node, 'BEGIN ISOLATION LEVEL SERIALIZABLE; TABLE here; INSERT INTO here DEFAULT VALUES; COMMIT');
like(eval { $session->query('COMMIT') } // $@, qr/could not serialize/, 'a commit fails');
$session->quit;

in_plain(
	q{CREATE ROLE r PASSWORD 'one'; ALTER ROLE r PASSWORD $$two$$; ALTER ROLE r SET work_mem = '1MB';
	GRANT pg_monitor TO r WITH ADMIN OPTION; REVOKE ADMIN OPTION FOR pg_monitor FROM r;
	REVOKE pg_monitor FROM r; ALTER ROLE r RENAME TO s; COMMENT ON ROLE s IS 'x';
	CREATE DATABASE d; ALTER DATABASE d SET work_mem = '1MB'; GRANT CREATE ON DATABASE d TO s; DROP DATABASE d;
	CREATE TABLESPACE t LOCATION ''; DROP TABLESPACE t; REASSIGN OWNED BY s TO CURRENT_USER; DROP ROLE s;
	ALTER SYSTEM SET primary_conninfo = 'password=three'});
poll_until($node, 'SELECT count(*) >= 17 FROM events');
is( query($node, q{SELECT value(event, './/CommandText') FROM events WHERE event::text ~* 'password|conninfo' ORDER BY queuing_order}),
	join("\n",
		q{CREATE ROLE r PASSWORD '******'},
		q{ALTER ROLE r PASSWORD '******'},
		q{ALTER SYSTEM SET primary_conninfo = '******'}),
	'passwords are withheld');
events_are(
	$node,
	[qw(EventType ObjectType ObjectName NewObjectName UserName)],
	[   'CREATE_ROLE ROLE r', 'ALTER_ROLE ROLE r', 'ALTER_ROLE ROLE r', 'ADD_ROLE_MEMBER ROLE pg_monitor',
		'ALTER_ROLE ROLE pg_monitor', 'DROP_ROLE_MEMBER ROLE pg_monitor', 'ALTER_ROLE ROLE r s', 'ALTER_ROLE ROLE s',
		'CREATE_DATABASE DATABASE d', 'ALTER_DATABASE DATABASE d', 'GRANT_SERVER DATABASE d',
		'DROP_DATABASE DATABASE d', 'CREATE_TABLESPACE TABLESPACE t', 'DROP_TABLESPACE TABLESPACE t',
		'REASSIGN_OWNED ROLE s', 'DROP_ROLE ROLE s', 'ALTER_INSTANCE PARAMETER primary_conninfo'
	],
	'so is DDL on roles, databases and tablespaces, and not what failed to commit');
spool_is_emptied('no file is left');

in_plain(q{ALTER SYSTEM SET ssl_passphrase_command = 'echo four'; ALTER SYSTEM SET primary_conninfo = "password=five"});
events_are(
	$node, ['.//CommandText'],
	[ map { "ALTER SYSTEM SET $_ = '******'" } qw(ssl_passphrase_command primary_conninfo) ],
	'so are a passphrase, and a password that is quoted as a name');

in_plain(q{CREATE TABLESPACE t LOCATION ''; CREATE TABLE x (a text) TABLESPACE t; CREATE TABLE y () TABLESPACE t});
events_are($node, ['ObjectName'], [qw(t x y)], 'two tables in a tablespace');
in_plain('ALTER TABLE ALL IN TABLESPACE t SET TABLESPACE pg_default; DROP TABLESPACE t');
events_are($node, [qw(EventType ObjectName)], [ 'ALTER_TABLE x', 'ALTER_TABLE y', 'DROP_TABLESPACE t' ],
	'each have an event when they move');

# The database's own event can be neither sent nor kept.
query($node, q{SELECT broker_create_event_notification('own', '{CREATE_TABLE}', 'audit')});
$session = BrokerSession->new($node);
$session->query('BEGIN; LOCK audit, broker_internal.event_backlog IN EXCLUSIVE MODE');
my (undef, undef, $warning) = $node->psql('postgres', q{SET lock_timeout = '10ms'; CREATE TABLE impatient ()});
$session->quit;
like($warning, qr/WARNING:  could not send an event notification/, 'a database loses an event');
events_are($node, ['ObjectName'], ['impatient'], 'and the server still gets its own');
query($node, q{SELECT broker_drop_event_notification('own')});

# With no worker to deliver them, the events must wait through a crash.
restart_with('max_worker_processes = 1');
in_plain(
	q{CREATE TABLE b ();
	BEGIN; CREATE TABLE kept (); PREPARE TRANSACTION 'kept';
	BEGIN; CREATE TABLE undone (); PREPARE TRANSACTION 'undone';
	CREATE TABLE c (); CREATE TABLE torn (); CREATE TABLE from_later_version ()});
$node->backup('backup');

# A later release must read what this one leaves, so a change here needs a new format.
my ($torn, $later) = map { spool_file_of($_) } qw(torn from_later_version);
my ($magic, $format, undef, undef, $code, $size, undef, $body) = unpack 'L L L q l L L a*', slurp_file($later);
is(sprintf('%x %d %d %d', $magic, $format, $code, $size - length $body), '42524b45 1 21 4', 'a file has the layout of format 1');
truncate $torn, (-s $torn) - 1 or die "could not truncate $torn: $!";
set_format($later, 2);

restart_with('max_worker_processes = 8', 'immediate');
events_are($node, [qw(ObjectName DroppedEvents)], [qw(b c 2)],
	'a crash loses no event, a prepared transaction holds up no other, and a file that cannot be used is counted');
like(slurp_file($node->logfile), qr/It is damaged.*It has format 2,/s, 'the log says why');
in_plain(q{ROLLBACK PREPARED 'undone'; COMMIT PREPARED 'kept'});
events_are($node, ['ObjectName'], ['kept'], 'a prepared transaction is reported when it commits');

# A delivery that is cut short is done again.
$session = BrokerSession->new($node);
spool_is_emptied('nor is one left now');
$session->query('BEGIN; LOCK broker_internal.message, broker_internal.event_backlog IN SHARE MODE');
in_plain('CREATE TABLE d ()');
poll_until($node, q{SELECT count(*) FROM pg_ls_dir('pg_broker') f WHERE f ~ '-[1-9]\d*$'}, 1, dbname => 'plain');
$node->stop('immediate');
$session->quit;
$node->start;
in_plain('CREATE TABLE e ()');
events_are($node, ['ObjectName'], [qw(d e)], 'a crash in the middle of a delivery neither loses nor repeats');

# /dev/full stands in for a full disk, on which a file can be created but not written.
SKIP:
{
	skip 'there is no /dev/full', 2 if !-c '/dev/full';
	spool_is_emptied('the delivered files go');
	restart_with('max_worker_processes = 1');
	$session = BrokerSession->new($node);
	my ($name) = $session->query(
		q{BEGIN; CREATE TABLE no_room ();
		SELECT format('%s-%s-0', oid, pg_current_xact_id()) FROM pg_database WHERE datname = 'postgres'});
	symlink '/dev/full', "$SPOOL/$name" or die "could not link: $!";
	$session->query('SET LOCAL client_min_messages = error; COMMIT');
	$session->quit;
	restart_with('max_worker_processes = 8', 'immediate');
	events_are($node, [qw(EventType DroppedEvents)], ['ERRORLOG 1'], 'a loss to a full disk is reported after a crash too');
}

SKIP:
{
	skip 'root can write anywhere', 3 if $> == 0;
	spool_is_emptied('the files go');
	chmod 0500, $SPOOL;
	my ($status, undef, $stderr) = $node->psql('plain', 'CREATE TABLE f ()');
	chmod 0700, $SPOOL;
	like("$status $stderr", qr/^0 .*WARNING:  could not write file/, 'DDL commits though its event cannot be written');
	events_are($node, [qw(EventType DroppedEvents)], ['ERRORLOG 1'], 'and the loss is reported');
}

my $copy = PostgreSQL::Test::Cluster->new('copy');
$copy->init_from_backup($node, 'backup');
$copy->append_conf('postgresql.conf', 'max_worker_processes = 8');
$copy->start;
query($copy, 'CREATE TABLE g ()', dbname => 'plain');
events_are($copy, ['ObjectName'], ['g'], 'a server from a base backup watches too, and repeats nothing');
$copy->stop;

# Subscriptions follow the definitions.

my %OTHER = (dbname => 'other');
query($node, 'CREATE DATABASE other');
query($node, 'CREATE EXTENSION broker', %OTHER);
create_audit($node, %OTHER);
query($node, 'CREATE ROLE tenant; ALTER DATABASE other OWNER TO tenant');
like(($node->psql('other', q{SELECT broker_create_event_notification('n', '{CREATE_TABLE}', 'audit', 'server')}))[2],
	qr/needs a database that a superuser owns/, "an ordinary role's database cannot watch the server");
query($node, 'ALTER DATABASE other OWNER TO CURRENT_USER');
query($node, q{SELECT broker_create_event_notification('n', '{CREATE_TABLE, CREATE_QUEUE}', 'audit', 'server')}, %OTHER);
query($node, q{SELECT broker_create_queue('q'); CREATE TABLE h ()});
events_are($node, \@PATHS, [ 'CREATE_QUEUE postgres q', 'CREATE_TABLE postgres h' ], 'two databases can watch', %OTHER);
events_are($node, \@PATHS, [ 'CREATE_DATABASE other other', 'CREATE_ROLE postgres tenant', ('ALTER_DATABASE other other') x 2, 'CREATE_TABLE postgres h' ],
	'each for its own events');

query($node, 'ALTER DATABASE other ALLOW_CONNECTIONS false');
poll_until($node, q{SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE datname = 'other'}, 0);
in_plain('CREATE TABLE i ()');
query($node, 'DROP DATABASE other');
spool_is_emptied('a dropped database takes its waiting events with it');

query($node, 'DROP EXTENSION broker CASCADE');
in_plain('CREATE TABLE j ()');
spool_is_emptied('and so does a dropped extension');

stop_quietly($node, qr/could not serialize/, qr/could not write file/, qr/short of background worker slots/,
	qr/too many background workers/, qr/not currently accepting connections/, qr/lock timeout/, qr/needs a database that a superuser owns/);
done_testing();
