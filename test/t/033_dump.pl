# pg_dump and every way of restoring, with work of every kind in the dump.

use strict;
use warnings;

use BrokerFixtures;
use BrokerTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $source = new_node('source', settings => { max_worker_processes => 0 });
my $target = new_node('target', preload => 1);
my $directory = PostgreSQL::Test::Utils::tempdir;

query($_, 'CREATE ROLE alice LOGIN; CREATE ROLE backup LOGIN IN ROLE pg_read_all_data')
  for $source, $target;
leave_work($source);
query(
	$source, q{
	CREATE SCHEMA extra AUTHORIZATION alice;
	SET ROLE alice;
	SELECT broker_create_queue('extra.queue');
	SELECT broker_enqueue('extra.queue', 'kept');
	GRANT INSERT ON extra.queue TO backup;
	COMMENT ON VIEW extra.queue IS 'of alice';
});
my $state = broker_state($source);
my $guid = query($source, 'SELECT service_broker_guid FROM broker.databases');
my $identity = "SELECT has_moved, service_broker_guid = '$guid' FROM broker.databases";

create_jobs($target);

sub run_ok
{
	my ($test_name, @command) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return command_checks_all(\@command, 0, [qr/^/], [qr/\A\z/], $test_name);
}

sub dump_to
{
	my ($file, $node, $dbname, @options) = @_;

	return run_ok("dump $file", 'pg_dump', '--no-sync', '-f', "$directory/$file", @options,
		'-d', $node->connstr($dbname));
}

sub restore
{
	my ($file, $dbname, @options) = @_;

	query($target, "CREATE DATABASE $dbname STRATEGY file_copy")
	  unless query($target, "SELECT 1 FROM pg_database WHERE datname = '$dbname'");
	return run_ok(
		"restore $file into $dbname @options",
		$file =~ /\.sql$/ ? qw(psql -Xq -v ON_ERROR_STOP=1 -f) : qw(pg_restore --exit-on-error),
		"$directory/$file", @options, '-d', $target->connstr($dbname));
}

# By the time another database has had workers, any that were due here have had their chance.
sub let_workers_run
{
	query($target, q{TRUNCATE handled; SELECT broker_enqueue('jobs', 'x', delay => '200 ms')});
	poll_until($target, 'SELECT count(*) FROM handled', 1);
	return;
}

sub comes_to_life
{
	my ($dbname) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	is(query($target, $identity, dbname => $dbname), 't|t', "$dbname: it knows that it has moved");
	query($target, q{SELECT broker_receive('target_queue', top => 0)}, dbname => $dbname);
	work_resumes($target, $dbname, dbname => $dbname);
	dialogs_carry_on($target, $dbname, dbname => $dbname);
	return;
}

dump_to('all.sql', $source, 'postgres');
dump_to('all', $source, 'postgres', '--format=directory', '--jobs=2');
dump_to('reader.sql', $source, 'postgres', '--role=backup', '--inserts');
dump_to('less.sql', $source, 'postgres', '--exclude-schema=extra');
dump_to('schema.sql', $source, 'postgres', '--schema-only');

restore('all.sql', 'plain');
restore('all', 'parallel', '--jobs=3');
restore('all', 'ownerless', '--no-owner', '--single-transaction');
restore('reader.sql', 'inserts');
for my $section (qw(pre-data data post-data))
{
	restore('all', 'sections', "--section=$section");
	let_workers_run();
	is(query($target, count_workers('reader', q{datname = 'sections'})),
		0, "no reader runs after section $section");
}

# A restored database that has not been used is dumped in its turn.
dump_to('again', $target, 'plain', '--format=custom');
restore('again', 'twice');

for my $dbname (qw(plain parallel ownerless inserts sections twice))
{
	is(broker_state($target, dbname => $dbname), $state, "$dbname: everything is as it was dumped");
	comes_to_life($dbname);
}

my $rights = q{
	SELECT relowner = 'alice'::regrole, has_table_privilege('backup', oid, 'INSERT'), obj_description(oid)
	FROM pg_class WHERE oid = 'extra.queue'::regclass};
is(query($target, $rights, dbname => 'plain'), 't|t|of alice', 'a queue keeps its owner and grants');
is(query($target, $rights, dbname => 'ownerless'), 'f|t|of alice', 'unless owners are left out');

# --clean, over a database whose workers are present

query($target, q{SELECT broker_enqueue('jobs', 'overwritten', delay => '1 ms')}, dbname => 'parallel');
poll_until($target, 'SELECT count(*) FROM handled', 52, dbname => 'parallel');
restore('all', 'parallel', '--clean');
let_workers_run();
is(broker_state($target, dbname => 'parallel'), $state, '--clean brings back the dumped state');
comes_to_life('parallel');

# Having moved

query($target, 'SELECT broker_disable()', dbname => 'twice');
dump_to('disabled', $target, 'twice', '--format=custom');
restore('disabled', 'thrice');
is( query($target, "$identity WHERE NOT is_broker_enabled", dbname => 'thrice'),
	't|t', 'a moved and disabled database is restored as such');

query($target, 'SELECT broker_enable()', dbname => 'plain');
is(query($target, $identity, dbname => 'plain'), 'f|t', 'broker_enable() makes a copy the original');
query($target, 'SELECT broker_new_identity()', dbname => 'sections');
is( query($target, "$identity; SELECT count(*) FROM broker.conversation_endpoints", dbname => 'sections'),
	"f|f\n0", 'broker_new_identity() makes it another broker, without the dialogs');

dump_to('settled', $target, 'plain', '--format=custom');
restore('settled', 'plain', '--clean', '--if-exists');
is(query($target, $identity, dbname => 'plain'), 't|t', 'a database restored in place has moved too');

# An error's text can end inside a character, and a restore refuses a table that has such a row.

query($target, 'CREATE DATABASE failing');
query(
	$target, q{
	CREATE EXTENSION broker;
	CREATE FUNCTION misread(m broker.message) RETURNS date LANGUAGE sql
		RETURN to_date(m.message_text, 'YYYYMM');
	SELECT broker_enqueue(broker_create_queue(policy, activation_procedure => 'misread',
		on_poison => policy, max_attempts => 1), U&'a\00e9\00e9')
	FROM unnest('{disable,dead_letter}'::text[]) policy;
	SELECT broker_create_service('strict', broker_create_queue('strict', activation_procedure => 'misread',
		on_poison => 'end_with_error', max_attempts => 1), '{DEFAULT}');
	SELECT broker_create_service('sender', broker_create_queue('sender'));
	SELECT broker_send(broker_begin_dialog('sender', 'strict'), U&'a\00e9\00e9')}, dbname => 'failing');
eventually_is(
	$target, q{
	SELECT count(last_error) FROM broker_internal.message;
	SELECT count(disabled_reason) FROM broker_internal.queue},
	"2\n1", 'each policy deals with an error that is not valid text', dbname => 'failing');
dump_to('failing.sql', $target, 'failing');
restore('failing.sql', 'failed');

# Without one schema

restore('less.sql', 'partial');
comes_to_life('partial');
is( query(
		$target, q{SELECT schema_name, name FROM broker.service_queues WHERE queue IS NULL},
		dbname => 'partial'),
	'extra|queue', 'the queue of an excluded schema has no view');
is( query(
		$target, q{
		CREATE SCHEMA extra;
		SELECT broker_create_queue('extra.queue');
		SELECT message_text FROM broker_receive('extra.queue')}, dbname => 'partial'),
	"extra.queue\nkept", 'and creating it again recovers its messages');

# Without data

restore('schema.sql', 'hollow');
is( query($target, "$identity; SELECT count(*) FROM broker.service_queues", dbname => 'hollow'),
	"f|f\n0", 'a schema-only restore is a new broker without queues');
like(error_of($target, q{SELECT broker_enqueue('jobs', 'x')}, dbname => 'hollow'),
	qr/42704: "jobs" is not a queue/, 'a view alone takes no messages');
is( query(
		$target, qq{
		SELECT broker_create_queue('jobs', activation_procedure => 'handle');
		SELECT broker_enqueue('jobs', 'adopted') > 0;
		SET ROLE alice;
		SELECT broker_create_queue('extra.queue', if_not_exists => true);
		SELECT broker_enqueue('extra.queue', 'new') > 0;
		SELECT message_text FROM extra.queue;
		$rights}, dbname => 'hollow'),
	"jobs\nt\nextra.queue\nt\nnew\nt|t|of alice",
	'its owner adopts it, with its grants');
eventually_is($target, 'SELECT body FROM handled', 'adopted', 'an adopted queue activates',
	dbname => 'hollow');

restore('schema.sql', 'halves');
restore('all', 'halves', '--data-only');
is(broker_state($target, dbname => 'halves'), $state, 'the data can follow the schema');
comes_to_life('halves');

stop_quietly($source, qr/short of background worker slots/);
stop_quietly($target, qr/short of background worker slots/, qr/"jobs" is not a queue/,
	qr/invalid value .* for "YYYY"/);

done_testing();
