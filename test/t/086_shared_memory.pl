# Queues that come and go do not make shared memory grow.
use strict;
use warnings;

use BrokerFixtures;
use BrokerTest;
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

stop_quietly($node);

done_testing();
