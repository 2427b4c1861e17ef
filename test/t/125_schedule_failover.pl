# Schedules through what commonly makes them fire twice or not at all: many copies of an application
# that declare them, a standby beside the primary, a failover, and times that pass meanwhile.
use strict;
use warnings;

use BrokerLoad;
use BrokerTest;
use Test::More;

my $primary = new_node('primary', preload => 1, init => { allows_streaming => 1 });

query(
	$primary, q{
	SELECT broker_create_queue('ticks'), broker_create_queue('closed');
	CREATE ROLE leaver;
	GRANT INSERT ON closed TO leaver;
	CREATE VIEW fired AS
	SELECT message_text AS name, (headers->>'scheduled_at')::timestamptz AS time FROM broker.jobs WHERE queue = 'ticks'});
$primary->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($primary, 'base', has_streaming => 1);
$standby->start;

my $declare = q{
	SELECT broker_schedule(m, '1 second', 'ticks', m, missed => m, overlap => 'allow') FROM unnest('{all,once,skip}'::text[]) m};
run_clients($primary, 5, $declare, 'five copies of an application declare the same schedules at once');
query(
	$primary, q{
	SELECT broker_schedule('slow', '1 second', 'ticks', 'slow');
	SET ROLE leaver;
	SELECT broker_schedule('broken', '1 second', 'closed');
	RESET ROLE;
	REVOKE INSERT ON closed FROM leaver});

# Each poll declares them again, far more often than they fire.
eventually_is($primary, "SELECT count(DISTINCT name) = 4 FROM fired, ($declare) d WHERE broker_schedule = 'unchanged'",
	't', 'declaring a schedule again does not put off its time');
eventually_is($primary, q{SELECT name FROM broker.schedules WHERE last_error IS NOT NULL},
	'broken', 'a schedule that fails says so, and holds up no other');

# The primary fires once more than the standby hears of.
$primary->wait_for_catchup($standby, 'replay', $primary->lsn('insert'));
query($standby, q{ALTER SYSTEM SET primary_conninfo = ''; SELECT pg_reload_conf()});
poll_until($standby, 'SELECT count(*) = 0 FROM pg_stat_wal_receiver');
my $cut = query($standby, 'SELECT now()');
poll_until($primary, "SELECT max(time) > '$cut' FROM fired");
$primary->stop('immediate');
poll_until($standby, "SELECT now() > timestamptz '$cut' + '3 seconds'");
is(query($standby, "SELECT count(*) FROM fired WHERE time > '$cut'"), 0, 'a standby fires nothing');

my $promotion = query($standby, 'SELECT now()');
$standby->promote;
poll_until($standby, "SELECT count(DISTINCT name) = 3 FROM fired WHERE time > timestamptz '$promotion' + '1 second'");

is(query($standby, 'SELECT name, time FROM fired GROUP BY 1, 2 HAVING count(*) > 1'), q{}, 'no time has two jobs');
is(query($standby, q{SELECT max(time) - min(time) = (count(*) - 1) * interval '1 second' FROM fired WHERE name = 'all'}),
	't', "with missed => 'all', every time has one, those that only the old primary fired included");

# The last missed time may lie on either side of the moment that was noted before the promotion.
my $missed = "SELECT count(*) FROM fired WHERE time BETWEEN '$cut' AND '$promotion' AND name =";
cmp_ok(query($standby, "$missed 'once'"), '<=', 1, "with 'once', the missed times have no more than one");
is( query($standby, "SELECT min(time) FILTER (WHERE name = 'skip') - min(time) FILTER (WHERE name = 'once') > '0'
		FROM fired WHERE time > '$cut'"),
	't', 'which comes before the first that was not missed');
is(query($standby, "$missed 'skip'"), 0, "with 'skip' they have none");
is(query($standby, q{SELECT count(*) FROM fired WHERE name = 'slow'}), 1, 'a job from before the failover still prevents an overlap');
is(query($standby, 'SELECT * FROM broker_check()'), q{}, 'broker_check() finds nothing');

# While the file for large bodies is away, a job with such a body cannot be stored.
query(
	$standby, q{
	SELECT broker_unschedule(name) FROM broker.schedules;
	SELECT broker_purge('ticks');
	SELECT broker_schedule('large', '1 second', 'ticks', string_agg(md5(n::text), ''), missed => 'all', overlap => 'allow')
	FROM generate_series(1, 1000) n});
poll_until($standby, 'SELECT count(*) > 0 FROM fired');
my $file = $standby->data_dir . '/'
  . query($standby, q{SELECT pg_relation_filepath(reltoastrelid) FROM pg_class WHERE oid = 'broker_internal.message'::regclass});
$standby->stop;
rename $file, "$file.away" or die "cannot rename $file: $!";
$standby->start;
eventually_is($standby, q{SELECT last_error LIKE 'could not open file%' FROM broker.schedules}, 't', 'a fault of the server is reported');
my $mended = query($standby, 'SELECT now()');
rename "$file.away", $file or die "cannot rename $file.away: $!";
poll_until($standby, "SELECT last_time > '$mended' AND last_error IS NULL FROM broker.schedules");
is(query($standby, q{SELECT max(time) - min(time) = (count(*) - 1) * interval '1 second' FROM fired}), 't', 'and costs no time its job');

done_testing();
