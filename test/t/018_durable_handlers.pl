# Each call of a handler is a transaction, which is durable before anybody learns of it.
use strict;
use warnings;

use BrokerSession;
use BrokerTest;
use PostgreSQL::Test::Utils;
use Test::More;

# The WAL writer must not flush in a reader's stead.
my $node = new_node('main', preload => 1, settings => { wal_writer_delay => '10s', autovacuum => 'off' });

sub set_standbys
{
	my ($names) = @_;

	query($node, "ALTER SYSTEM SET synchronous_standby_names = '$names'");
	$node->restart;
	return;
}

query(
	$node, q{
	CREATE TABLE stored (n int, xid xid8 DEFAULT pg_current_xact_id(), earlier bigint);
	CREATE SEQUENCE calls;
	CREATE PROCEDURE store(m broker.message) LANGUAGE plpgsql AS $$
	BEGIN
		PERFORM nextval('calls'), pg_notify('handled', 'the same');
		INSERT INTO stored (n, earlier) SELECT m.message_text::int, count(*) FROM stored;
	END $$;
	SELECT broker_create_queue('q', activation_procedure => 'store');
	SELECT count(broker_enqueue('q', n::text, key => 'k')) FROM generate_series(1, 200) n});
poll_until($node, 'SELECT count(*) FROM stored', 200);
$node->stop('immediate');
$node->append_conf('postgresql.conf', "broker.max_reader_workers = 0\nmax_wal_senders = 1\nwal_level = replica");
$node->start;
is(query($node, 'SELECT count(*), count(DISTINCT xid), bool_and(earlier = n - 1), (SELECT count(*) FROM q) FROM stored'),
	'200|200|t|0', 'a crash undoes nothing that was seen, and each call had its own transaction, in order');

# No standby ever answers, so the first commit waits.
query($node, q{TRUNCATE stored; ALTER SEQUENCE calls RESTART; SELECT broker_enqueue_batch('q', '{1,2,3}')});
set_standbys('absent');
my $listener = BrokerSession->new($node);
$listener->query('LISTEN handled');
query($node, 'ALTER SYSTEM SET broker.max_reader_workers = 1; SELECT pg_reload_conf()');
poll_until($node, q{SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'broker reader' AND wait_event = 'SyncRep'}, 1);
is(query($node, 'SELECT (SELECT count(*) FROM stored), (SELECT count(*) FROM q), last_value FROM calls'),
	'0|3|1', 'until a standby has the commit, nobody sees it and the next call does not start');
is(scalar(grep { /notification/ } $listener->query('SELECT 1')), 0, 'and no notification goes out');

query($node, 'ALTER SYSTEM RESET synchronous_standby_names; SELECT pg_reload_conf()');
eventually_is($node, 'SELECT count(*) FROM stored', 3, 'then the rest follow');
poll_until($node, q{SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'broker reader' AND state <> 'idle'}, 0);
is(scalar(grep { /notification/ } $listener->query('SELECT 1')), 3, 'each with its own notification');
$listener->quit;

done_testing();
