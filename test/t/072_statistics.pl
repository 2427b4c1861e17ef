# broker.queue_stats and broker.counters count what commits, and each event once.

use strict;
use warnings;

use BrokerFixtures;
use BrokerTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = new_node('main', settings => { max_prepared_transactions => 1 });

sub stats
{
	my ($queue, $columns) = @_;

	return "SELECT $columns FROM broker.queue_stats WHERE queue = '$queue'::regclass";
}

sub counters
{
	my ($pattern) = @_;

	return qq{SELECT string_agg(name || '=' || value, ' ' ORDER BY name)
		FROM broker.counters WHERE value > 0 AND name ~ '$pattern'};
}

is(query($node, 'SELECT count(DISTINCT name) = count(*), count(description) = count(*), max(value) FROM broker.counters'),
	't|t|0', 'each counter has a name and a description, and starts from zero');

query(
	$node, q{
	SELECT broker_create_queue('q', on_poison => 'ignore');
	BEGIN;
	SELECT broker_enqueue_batch('q', '{1,2,3}', priority => 9);
	SAVEPOINT kept;
		SELECT broker_enqueue('q');
		SAVEPOINT undone;
			SELECT broker_enqueue('q');
			SAVEPOINT inner_one;
				SELECT broker_enqueue('q');
			RELEASE inner_one;
		ROLLBACK TO undone;
		SELECT broker_enqueue('q', delay => '1 day');
	COMMIT;
	BEGIN; SELECT broker_enqueue('q'); ROLLBACK;
	BEGIN; SELECT broker_enqueue('q'); PREPARE TRANSACTION 'p'; COMMIT PREPARED 'p';
	BEGIN; SELECT FROM broker_receive('q'); ROLLBACK;
	SELECT FROM broker_receive('q');
	SELECT FROM broker_receive('q', 2);
});
is(query($node, stats('q', q{depth, delayed, enqueued, received, rollbacks, oldest_age > '0'})),
	'2|1|6|3|1|t', 'work that is rolled back does not count');
is( query($node, counters('.')),
	'enqueued_local_messages=6 enqueued_messages=6 enqueued_p5_messages=3 enqueued_p9_messages=3 '
	  . 'received_messages=3 receives=2 rollbacks=1 sends=4',
	'nor does it in the counters');

query($node, q{SELECT FROM broker_receive('q', 2)});
my $waiter = start_query($node, q{SELECT FROM broker_receive('q', wait => NULL)});
eventually_is($node, stats('q', 'waiters, oldest_age'), '1|', 'a waiting receive shows');
eventually_is(
	$node,
	q{SELECT wait_event FROM pg_stat_activity WHERE backend_type ~ 'client' AND wait_event_type = 'Extension'},
	$node->pg_version >= 17 ? 'BrokerReceive' : 'Extension', 'with its wait event');
query($node, q{SELECT broker_enqueue('q')});
$waiter->quit;

create_services($node);
query(
	$node, q{
	SELECT broker_alter_queue('initiator_queue', retention => true);
	SELECT broker_send_batch(broker_begin_dialog('initiator', 'latecomer'), '{a,b}');
	SELECT broker_create_service('latecomer', 'target_queue', '{DEFAULT}')});
eventually_is($node, counters('transmission'),
	'dequeued_transmission_messages=2 enqueued_transmission_messages=2', 'held messages are counted');
is(query($node, stats('target_queue', 'depth, enqueued')), '2|2', 'and so is their arrival');
is(query($node, stats('initiator_queue', 'depth, enqueued')), '0|0', 'retained copies are not');

create_jobs($node);
query(
	$node, q{
	ALTER TABLE handled ADD CONSTRAINT picky CHECK (body <> 'bad');
	SELECT broker_alter_queue('jobs', on_poison => 'dead_letter', max_attempts => 2);
	SELECT broker_enqueue_batch('jobs', '{good,bad,behind}', key => 'k')});
eventually_is($node, stats('jobs', q{depth, dead_letters, blocked, received, rollbacks, last_error ~ 'picky'}),
	'0|1|1|1|2|t', 'failures show in the queue\'s row');
is(query($node, counters('routines|activation')),
	'activation_errors=2 routines_invoked=3', 'and in the counters');
is(query($node, q{SELECT count(*) FROM broker.counters WHERE name ~ 'started|limit' AND value > 0}),
	2, 'as does the start of a reader');

query($node, 'CREATE ROLE stranger; CREATE ROLE watcher IN ROLE pg_monitor; GRANT DELETE ON q TO stranger');
is(query($node, 'SET ROLE stranger; SELECT name FROM broker.queue_stats'),
	'public.q', 'a user sees the rows of the queues that it may read');
like(error_of($node, 'SET ROLE stranger; TABLE broker.counters'), qr/42501/, 'and no counters');
is(query($node, 'SET ROLE watcher; SELECT count(*), (SELECT count(*) > 0 FROM broker.counters) FROM broker.queue_stats'),
	'4|t', 'pg_monitor sees all');

query($node, 'CREATE DATABASE other');
query($node, 'CREATE EXTENSION broker', dbname => 'other');
is(query($node, counters('.'), dbname => 'other'), '', 'each database has counters of its own');

done_testing();
