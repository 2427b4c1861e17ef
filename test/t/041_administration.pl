# Things that administrators and their tools do, and that must not harm a queue.
use strict;
use warnings;

use BrokerFixtures;
use BrokerTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = new_node('main', preload => 1, init => { allows_streaming => 1 }, settings => { autovacuum => 'off' });

# A procedure that never returns still reports what it has written.
query(
	$node, q{
	CREATE TABLE done (body text);
	SELECT broker_enqueue_batch(broker_create_queue('endless'), array_fill('x'::text, '{100}'))});
my $reader = start_query(
	$node, q{
	DO $$ BEGIN
		LOOP
			INSERT INTO done SELECT message_text FROM broker_receive('endless', wait => NULL);
			COMMIT;
		END LOOP;
	END $$});
eventually_is(
	$node, q{
	SELECT relname, n_tup_ins + n_dead_tup BETWEEN CASE relname WHEN 'done' THEN 99 ELSE 199 END AND 200
	FROM pg_stat_all_tables WHERE relname IN ('done', 'message') ORDER BY 1},
	"done|t\nmessage|t", 'autovacuum hears of the rows of a reader that loops');
query($node, q{SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event_type = 'Extension' AND datname IS NOT NULL
	AND backend_type = 'client backend'});
eventually_is($node, q{SELECT n_tup_ins FROM pg_stat_all_tables WHERE relname = 'done'}, 100, 'and none is counted twice');
$reader->quit;

# The launcher, which is connected to no database, cannot read TOAST data.
query(
	$node, q{
	CREATE DATABASE crowded;
	SET log_statement = none;
	DO $$ BEGIN
		FOR n IN 1 .. 1500 LOOP
			EXECUTE format('CREATE ROLE r%s; GRANT CONNECT ON DATABASE crowded TO r%1$s', n);
		END LOOP;
	END $$});
is(query($node, 'SELECT count(*) > 0 FROM pg_toast.pg_toast_1262'), 't', 'the row of a database with many grants is toasted');
query($node, 'CREATE EXTENSION broker', dbname => 'crowded');
create_jobs($node, dbname => 'crowded');
query($node, q{SELECT broker_enqueue('jobs', 'job')}, dbname => 'crowded');
poll_until($node, 'SELECT count(*) FROM handled', 1, dbname => 'crowded');
query($node, 'ALTER DATABASE crowded RENAME TO renamed');
unlike(slurp_file($node->logfile), qr/launcher.*(?:ERROR|FATAL)/, 'the launcher gets its workers out of it');

SKIP:
{
	skip 'from PostgreSQL 18, the row of a role is never toasted', 2 if query($node, 'SHOW server_version_num') >= 180_000;
	create_jobs($node);
	query(
		$node, q{
		CREATE ROLE wordy LOGIN;
		SELECT broker_create_queue('unread', activation_procedure => 'handle', execute_as => 'wordy');
		SELECT format('ALTER ROLE wordy PASSWORD %L',
			format('SCRAM-SHA-256$4096:%s$%s:%2$s', string_agg(md5(n::text), ''), encode(sha256(''), 'base64')))
		FROM generate_series(1, 400) n \gexec
		SELECT broker_enqueue('unread', 'job')});
	is(query($node, 'SELECT count(*) > 0 FROM pg_toast.pg_toast_1260'), 't', 'so is that of a role with a long password');
	$node->wait_for_log(qr/without having selected a database.*exited with exit code/s);
	unlike(slurp_file($node->logfile), qr/launcher.*(?:ERROR|FATAL|exited)/, 'that role cannot log in, but the launcher goes on');
	query($node, q{SELECT broker_drop_queue('unread')});
}

# What a standby finds out about a queue must not outlive its promotion.
query($node, q{SELECT broker_enqueue(broker_create_queue('later'), 'before')});
$node->backup('backup');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'backup', has_streaming => 1);
$standby->start;
is(query($standby, 'SELECT * FROM broker_check(); SELECT FROM broker_health() LIMIT 0'), q{}, 'a standby is checked');
query($node, q{SELECT broker_enqueue('later', 'after', priority => 9)});
$node->wait_for_catchup($standby);
is(query($standby, 'SELECT * FROM broker_check()'), q{}, 'and again after more has been replayed');
$standby->promote;
is(query($standby, q{SELECT message_text FROM broker_receive('later', 10)}), "after\nbefore", 'no message is hidden after promotion');

done_testing();
