# Follows the manual's steps on a server that runs the released library, with objects that users
# have built on the extension, and with dialogs to a server that has been updated already.
use strict;
use warnings;

use BrokerNetwork;
use BrokerSession;
use BrokerTest;
use BrokerUpdate;
use File::Copy qw(copy);
use PostgreSQL::Test::Utils;
use Test::More;

my $released = $ENV{BROKER_RELEASED_BINDIR};

# pg_ctl starts the server that is beside it.
sub as_released
{
	my ($work) = @_;

	local $ENV{PATH} = "$released:$ENV{PATH}";
	return $work->();
}

# As a package manager does, this leaves the old files to the processes that have them open.
sub install_new_files
{
	for my $files ([ '--pkglibdir', 'broker.so' ], [ '--sharedir', 'extension/broker*' ])
	{
		my ($from, $to) = map { (run_command([ $_, $files->[0] ]))[0] } 'pg_config', "$released/pg_config";

		for my $source (glob "$from/$files->[1]")
		{
			my $target = $to . substr $source, length $from;

			unlink $target;
			copy($source, $target) or die "could not copy $source: $!";
		}
	}
	return;
}

sub errors_of
{
	my ($node, $sql, %options) = @_;

	return ($node->psql($options{dbname} // 'postgres', "\\set VERBOSITY verbose\n$sql"))[2];
}

my $version = q{SELECT extversion FROM pg_extension WHERE extname = 'broker'};
my $old = as_released(sub { new_peer('old', preload => 1) });
my $lazy = as_released(sub { new_node('lazy') });
my $new = new_peer('new');

isnt(query($old, $version), query($new, $version), 'the versions differ');

# Two servers

my $keys = PostgreSQL::Test::Utils::tempdir();
my @directions = ([ $old, $new ], [ $new, $old ]);

system_or_bail('openssl', qw(req -x509 -newkey rsa:2048 -nodes -subj), "/CN=$_",
	'-keyout', "$keys/$_.key", '-out', "$keys/$_.crt")
  for qw(old new);
for my $pair (@directions)
{
	my ($node, $peer) = @$pair;
	my ($own, $far) = map { $_->name } @$pair;

	add_service($node, $_) for $own, "${own}_vault";
	add_route($node, $_, $peer) for $far, "${far}_vault";
	query(
		$node, qq{
		SELECT broker_create_certificate('own', pg_read_file('$keys/$own.crt'), pg_read_file('$keys/$own.key'));
		SELECT broker_create_certificate('peer', pg_read_file('$keys/$far.crt'), role => 'link');
		SELECT broker_create_remote_service_binding('peer', '${far}_vault', 'link')});
}

sub receive
{
	my ($node, $service, $columns) = @_;

	return query($node,
		"SELECT $columns FROM broker_receive('${service}_queue', wait => '$PostgreSQL::Test::Utils::timeout_default s')");
}

for my $pair (@directions)
{
	my ($node, $peer) = @$pair;

	for my $suffix (q{}, '_vault')
	{
		my ($own, $far) = map { $_->name . $suffix } @$pair;

		begin_dialog($node, "'$own', '$far', encryption => " . ($suffix ? 'true' : 'false'), 'request');
		is(receive($peer, $far, q{message_text, broker_send(conversation_handle, 'reply')}),
			'request|0', "a request goes from $own to $far");
		is(receive($node, $own, q{message_text, broker_end_conversation(conversation_handle, 7, 'no')}),
			'reply|', 'its reply comes back');
		is(receive($peer, $far, '(broker_error_details(message_body)).*, broker_end_conversation(conversation_handle)'),
			'7|no|', 'and an Error ends the dialog');
	}
}
eventually_is($_, 'SELECT count(*) FROM broker.transmission_queue', 0, $_->name . ' has its acknowledgements')
  for $old, $new;

# What users have built

query(
	$old, q{
	CREATE ROLE clerk;
	CREATE ROLE stranger;
	CREATE DATABASE empty;
	CREATE DATABASE shop});
query(
	$old, q{
	CREATE SCHEMA "Queue Tools";
	CREATE EXTENSION broker SCHEMA "Queue Tools";
	SET search_path = public, "Queue Tools";
	SELECT broker_create_queue('jobs');
	SELECT broker_enqueue('jobs', 'job ' || n) FROM generate_series(1, 5) n;
	CREATE TABLE archive (one broker.message, many broker.message[]);
	INSERT INTO archive SELECT m, ARRAY[m] FROM broker_receive('jobs') m;

	CREATE VIEW by_position AS
	SELECT * FROM broker_receive('jobs', 1, '0', '00000000-0000-0000-0000-000000000000',
		'00000000-0000-0000-0000-000000000000', 1);
	CREATE VIEW by_name AS SELECT message_text FROM broker_receive(max_groups => 1, queue => 'jobs');
	CREATE VIEW findings AS SELECT code FROM broker_health();
	CREATE VIEW depths AS SELECT name, depth FROM broker.queue_stats;
	CREATE FUNCTION take() RETURNS broker.message
		BEGIN ATOMIC SELECT * FROM broker_receive('jobs'); END;
	CREATE FUNCTION give(body text) RETURNS bigint
		BEGIN ATOMIC SELECT broker_enqueue('jobs', body, key => 'k'); END;
	CREATE FUNCTION make(name text) RETURNS regclass RETURN broker_create_queue(name, retention => true);
	CREATE FUNCTION run(script text) RETURNS SETOF text
		BEGIN ATOMIC SELECT outcome FROM broker_exec(script); END;

	REVOKE EXECUTE ON ALL ROUTINES IN SCHEMA "Queue Tools" FROM PUBLIC;
	GRANT EXECUTE ON ALL ROUTINES IN SCHEMA "Queue Tools" TO clerk;
	GRANT EXECUTE ON FUNCTION broker_receive TO clerk WITH GRANT OPTION;
	REVOKE SELECT ON broker.routes FROM PUBLIC;
	GRANT SELECT ON broker.counters TO clerk;
	CREATE TABLE routines AS
	SELECT proname, proargtypes[0]::regtype::text AS first, proargtypes[1]::regtype::text AS second
	FROM pg_proc WHERE pronamespace = '"Queue Tools"'::regnamespace}, dbname => 'shop');

my $dump = $old->basedir . '/dump';
command_ok([ 'pg_dump', '-Fc', '-f', $dump, $old->connstr('shop') ], 'dump');

sub all_is_kept
{
	my ($node, $database, $label) = @_;

	is( query(
			$node, q{
			SELECT (one).message_text, many[1].message_text FROM archive;
			SELECT message_text FROM by_position;
			TABLE by_name;
			SELECT message_text FROM take();
			SELECT give('more') > 0;
			TABLE depths;
			SELECT make('made');
			SELECT count(*) FROM run('CREATE QUEUE translated');
			SELECT count(*) FROM findings WHERE code = 'queue_view_missing'}, dbname => $database),
		join("\n", 'job 1|job 1', 'job 2', 'job 3', 'job 4', 't', 'public.jobs|2', 'made', 1, 0),
		"$label: users' columns, views and functions work");
	is( query(
			$node, q{
			SELECT count(*) > 60, bool_and(has_function_privilege('clerk', p.oid, 'EXECUTE')),
				bool_or(has_function_privilege('stranger', p.oid, 'EXECUTE')),
				string_agg(p.proname, ' ') FILTER (WHERE has_function_privilege('clerk', p.oid, 'EXECUTE WITH GRANT OPTION'))
			FROM pg_proc p JOIN routines r ON (r.proname, first, second) IS NOT DISTINCT FROM
				(p.proname, proargtypes[0]::regtype::text, proargtypes[1]::regtype::text);
			SELECT has_table_privilege('clerk', 'broker.routes', 'SELECT'),
				has_table_privilege('clerk', 'broker.counters', 'SELECT')}, dbname => $database),
		"t|t|f|broker_receive\nf|t",
		"$label: so do their grants and revokes");
	return;
}

query($new, 'CREATE ROLE clerk; CREATE ROLE stranger');
restore_both_ways($new, $dump);
all_is_kept($new, $_, "restored, $_") for qw(plain parallel);

# Step 1: the files

my $RESTART = qr/ERROR:  55000: another release of the broker library is in use.*\nHINT:  Restart the server/;
my $session = BrokerSession->new($lazy);

$session->query(
	q{CREATE DATABASE empty;
	SELECT broker_enqueue(broker_create_queue('jobs'), 'kept');
	CREATE PROCEDURE handle(broker.message) LANGUAGE sql AS '';
	SELECT broker_create_queue('active', activation_procedure => 'handle')});
poll_until($lazy, q{SELECT count(*) FROM broker.dm_broker_queue_monitors WHERE queue_id = 'active'::regclass}, 1);
install_new_files();

for my $node ($old, $lazy)
{
	like(errors_of($node, 'ALTER EXTENSION broker UPDATE'), $RESTART, $node->name . ': the update asks for a restart');
	like(errors_of($node, 'CREATE EXTENSION broker', dbname => 'empty'), $RESTART, 'and so does CREATE EXTENSION');
}
is(query($old, q{SELECT count(*) FROM jobs}, dbname => 'shop'), 4, 'a preloaded library works on');
like(errors_of($lazy, q{SELECT broker_enqueue('jobs')}), qr/ERROR:  55000: .*\nHINT:  Run ALTER EXTENSION/,
	'without preloading, a new connection is refused');
is(errors_of($lazy, 'CREATE TABLE plain (); DROP TABLE plain; ALTER VIEW jobs RENAME TO chores'),
	q{}, 'but its DDL works');
is(join(q{}, $session->query(q{SELECT message_text FROM broker_receive('chores')})),
	'kept', 'and an old connection works on, with the new name');

# The old launcher now starts workers that load the new library.
my $WAITS = qr/broker reader LOG:  another release of the broker library is in use/;

poll_until($lazy, q{SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'broker reader'}, 0);
$session->query(q{SELECT broker_enqueue('active')});
$session->quit;
$lazy->wait_for_log($WAITS);

# Step 2: the restart

my $open = begin_dialog($new, q{'new_vault', 'old_vault'}, 'before');
is(receive($old, 'old_vault', 'message_text'), 'before', 'a dialog is open');
as_released(sub { $old->restart });
query($new, "SELECT broker_send('$open', 'meanwhile')");
status_like($new, $open, 'until it is updated', 'its next message is held, and the sender learns why');

as_released(sub { $lazy->restart });
is(scalar(() = slurp_file($lazy->logfile) =~ /$WAITS/g), 1, 'a new worker has waited for the restart');

# Step 3: the update

query($lazy, 'ALTER EXTENSION broker UPDATE');
eventually_is($lazy, 'SELECT count(*) FROM active', 0, 'its message is handled after the update');

my $storage = q{SELECT pg_relation_filenode('broker_internal.message')};
my $filenode = query($old, $storage, dbname => 'shop');

query($old, 'ALTER EXTENSION broker UPDATE', dbname => $_) for qw(postgres shop);
is(query($old, $storage, dbname => 'shop'), $filenode, 'the message table is not rewritten');
is_deeply(members($old), members($new), 'the updated extension is as a new one');

command_ok([ 'pg_dump', '-Fc', '-f', $dump, $old->connstr('shop') ], 'dump the updated database');
all_is_kept($old, 'shop', 'updated');
query($new, 'CREATE DATABASE again');
command_ok([ 'pg_restore', '-d', $new->connstr('again'), $dump ], 'restore it');
all_is_kept($new, 'again', 'updated and restored');

is(receive($old, 'old_vault', 'message_text'), 'meanwhile', 'the held message arrives');

done_testing();
