# Leases, limits, unique keys and schedules through a crash, on a standby, after a failover and
# in a copy of the database.  The library is not preloaded.
use strict;
use warnings;

use BrokerTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $primary = new_node('primary', init => { allows_streaming => 1 }, settings => { max_prepared_transactions => 2 });

my $STATES = q{
	SELECT string_agg(concat_ws(':', message_text, state, attempts, last_error), ' ' ORDER BY queuing_order)
	FROM broker.jobs WHERE queue = 'work'};

query(
	$primary, q{
	SELECT broker_declare_queue('work', retry_delay => '1 hour', keep_finished => '1 day', max_leases => 2);
	SELECT broker_enqueue('work', 'failed');
	SELECT broker_nack(token, 'why') FROM broker_lease('work');
	SELECT broker_enqueue('work', 'done', unique_key => 'u', unique_for => '1 day');
	SELECT broker_ack(token) FROM broker_lease('work');
	SELECT broker_enqueue_batch('work', '{held,behind}', key => 'k', tenant => 'a');
	SELECT broker_enqueue_batch('work', '{prepared,spare}', tenant => 'a');
	CREATE TABLE lease AS SELECT * FROM broker_lease('work', 2, '1 hour');
	BEGIN;
	SELECT broker_ack(token) FROM lease WHERE message_text = 'prepared';
	PREPARE TRANSACTION 'ack';

	SELECT broker_declare_queue('brief');
	SELECT broker_enqueue('brief', 'abandoned');
	SELECT broker_declare_queue('ticks');
	SELECT broker_schedule('tick', '1 second', 'ticks', missed => 'all', overlap => 'allow')});
my $before = 'failed:retrying:1:why done:done:1 held:running:1 behind:blocked:0 prepared:running:1 spare:ready:0';
is(query($primary, $STATES), $before, 'jobs are in each state');

$primary->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($primary, 'base', has_streaming => 1);
$standby->start;

query($primary, q{SELECT FROM broker_lease('brief', lease => '500 ms')});
$primary->stop('immediate');
$primary->start;
is(query($primary, $STATES), $before, 'a crash changes no state, count or error');
is(query($primary, q{SELECT count(*) FROM broker_lease('work')}), 0, 'max_leases counts what was leased before it');
is(query($primary, q{SELECT attempt FROM broker_lease('brief', wait => '1 min')}),
	2, 'a lease from before it runs out');

$primary->wait_for_catchup($standby);
is(query($standby, $STATES), $before, 'a standby shows the same');
like(($standby->psql('postgres', 'SELECT broker_ack(token) FROM lease'))[2], qr/during recovery/, 'and takes no ack');

$primary->stop('immediate');
$standby->promote;
is( query(
		$standby, q{
		ROLLBACK PREPARED 'ack';
		SELECT broker_enqueue('work', 'again', unique_key => 'u', unique_for => '1 day') = queuing_order
		FROM broker.jobs WHERE message_text = 'done';
		SELECT broker_ack_batch(array_agg(token)) FROM lease;
		SELECT broker_enqueue('work', 'newcomer', tenant => 'b') > 0;
		SELECT string_agg(message_text, ' ' ORDER BY message_text) FROM broker_receive('work', NULL, max_groups => 9)}),
	"t\n2\nt\nbehind newcomer spare",
	'after a failover, tokens and unique keys hold');

my $TICKS = q{FROM broker.jobs, CAST(headers ->> 'scheduled_at' AS timestamptz) t WHERE queue = 'ticks'};
poll_until($standby, "SELECT max(t) > '" . query($standby, 'SELECT now()') . "' $TICKS");
is(query($standby, "SELECT count(*) = count(DISTINCT t), count(*) = extract(epoch FROM max(t) - min(t)) + 1 $TICKS"),
	't|t', 'each time of a schedule has fired once');
is(query($standby, 'SELECT * FROM broker_check()'), q{}, 'nothing is damaged');

# A delayed job shows that the copy's housekeeper has been at work.
query($standby, 'CREATE DATABASE copy TEMPLATE postgres', dbname => 'template1');
my $count = query($standby, "SELECT count(*) $TICKS", dbname => 'copy');
poll_until($standby, 'SELECT next_time < now() FROM broker.schedules', 't', dbname => 'copy');
is( query(
		$standby, qq{
		SELECT FROM broker_enqueue('work', delay => '10 ms');
		SELECT FROM broker_receive('work', wait => '1 min');
		SELECT count(*) $TICKS}, dbname => 'copy'),
	$count,
	'a copy of the database fires no schedule');
query($standby, 'SELECT broker_new_identity()', dbname => 'copy');
eventually_is($standby, "SELECT count(*) > $count $TICKS", 't', 'until it is enabled', dbname => 'copy');

done_testing();
