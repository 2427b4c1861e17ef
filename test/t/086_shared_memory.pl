# Queues that come and go do not make shared memory grow, and work goes on when it cannot grow.
use strict;
use warnings;

use BrokerFixtures;
use BrokerNetwork;
use BrokerTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = new_node('main', settings => { dynamic_shared_memory_type => 'mmap' });
my $size = q{SELECT sum((pg_stat_file('pg_dynshmem/' || file)).size) FROM pg_ls_dir('pg_dynshmem') file};

# Nothing commits here, as in a test suite that rolls back each of its tests.
my $trial = q{
	BEGIN;
	SELECT count(broker_enqueue(broker_create_queue('trial' || i))) FROM generate_series(1, 100) i;
	ROLLBACK;};

create_jobs($node);
query($node, "SELECT broker_enqueue('jobs', 'before'); $trial");
poll_until($node, 'SELECT count(*) FROM handled', 1);
my $before = query($node, $size);

query($node, $trial x 20);
is(query($node, $size), $before, 'queues that are rolled back leave nothing behind');

query($node, q{SELECT broker_enqueue('jobs', 'after')});
eventually_is($node, 'SELECT count(*) FROM handled', 2, 'and a queue that was committed goes on working');

# Each of these keys has a leased job and another behind it, and so needs an entry on the watch list.
my $keys = 9000;
query(
	$node, qq{
	SELECT broker_create_queue('blocked');
	SELECT count(broker_enqueue_batch('blocked', '{first,second}', key => i::text)) FROM generate_series(1, $keys) i;
	CREATE DATABASE hq});
query($node, 'CREATE EXTENSION broker', dbname => 'hq');
add_service($node, 'shop');
add_service($node, 'office', dbname => 'hq');
begin_dialog($node, q{'shop', 'office'}, 'first');
poll_until($node, 'SELECT count(*) FROM office_queue', 1, dbname => 'hq');

my $directory = $node->data_dir . '/pg_dynshmem';
chmod 0500, $directory or die "could not protect $directory: $!";
my $log_start = -s $node->logfile;
is( query(
		$node, q{
		CREATE TABLE leases AS SELECT token FROM broker_lease('blocked', NULL, '1 hour');
		SELECT count(*) FROM leases;
		SELECT FROM broker_enqueue('blocked', 'free');
		SELECT message_text FROM broker_receive('blocked');
		SELECT count(*) FILTER (WHERE broker_ack(token)) FROM leases;
		SELECT count(*) FROM broker_lease('blocked', NULL)}),
	"$keys\nfree\n$keys\n$keys",
	'a receive does without the watch list if that cannot grow');
like(slurp_file($node->logfile, $log_start), qr/LOG:  broker could not get \d+ bytes of shared memory/, 'and says so');

my $large = query($node, q{SELECT h FROM broker_begin_dialog('shop', 'office') h, broker_send(h, repeat('x', 8000000))});
status_like($node, $large, 'no room in shared memory', 'a message for which there is no room says why it waits');
begin_dialog($node, q{'shop', 'office'}, 'small');
eventually_is($node, 'SELECT count(*) FROM office_queue', 2, 'and other dialogs go on', dbname => 'hq');
chmod 0700, $directory or die "could not open up $directory: $!";
is(query($node, 'SELECT * FROM broker_check()'), q{}, 'nothing is damaged');

stop_quietly($node);

done_testing();
