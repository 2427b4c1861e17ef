# Work resumes after a restart or a crash, and so does what a prepared transaction holds.

use strict;
use warnings;

use BrokerFixtures;
use BrokerTest;
use Test::More;

my $node = new_node('main',
	settings => { max_worker_processes => 0, max_prepared_transactions => 50 });

for my $dbname ('on_demand', 'preloaded')
{
	# With one owner, the one would find a missing service in the other.
	query($node, "CREATE ROLE $dbname; CREATE DATABASE $dbname OWNER $dbname");
	query($node, 'CREATE EXTENSION broker', dbname => $dbname);
	leave_work($node, dbname => $dbname);
}
query($node, 'CREATE DATABASE unrelated');
my $state = broker_state($node, dbname => 'preloaded');

$node->append_conf('postgresql.conf', 'max_worker_processes = 8');
$node->restart;
query($node, q{SELECT broker_receive('target_queue', top => 0)}, dbname => 'on_demand');
work_resumes($node, 'at the first call', dbname => 'on_demand');
dialogs_carry_on($node, 'after a restart', dbname => 'on_demand');
is(broker_state($node, dbname => 'preloaded'), $state, 'each database waits for a call of its own');

# Prepared transactions

create_services($node);
create_jobs($node);
my $handled = q{SELECT string_agg(body, ',' ORDER BY body) FROM handled};

sub prepare
{
	my ($name, $sql) = @_;

	return query($node, "BEGIN; $sql; PREPARE TRANSACTION '$name'");
}

prepare('kept', q{SELECT broker_enqueue('jobs', 'kept')});
prepare('undone', q{SELECT broker_enqueue('jobs', 'undone')});
query($node, q{ROLLBACK PREPARED 'undone'; COMMIT PREPARED 'kept'});
eventually_is($node, $handled, 'kept', 'COMMIT PREPARED starts a reader');

my $waiter = start_query($node, q{SELECT message_text FROM broker_receive('target_queue', wait => NULL)});
prepare('send', q{SELECT broker_send_batch(broker_begin_dialog('initiator', 'target'), '{a,b,c}')});
query($node, q{COMMIT PREPARED 'send'});
like($waiter->query(''), qr/^a$/m, 'and ends a wait');
$waiter->quit;

is(prepare('receive', q{SELECT message_text FROM broker_receive('target_queue')}),
	'b', 'a receive can be prepared');
prepare('timer',
	q{SELECT broker_begin_conversation_timer(broker_begin_dialog('initiator', 'target'), '1 s')});

# There are more of these than the launcher watches at once.
my @names = map { "job_$_" } 10 .. 49;
query($node, join '',
	map { "BEGIN; SELECT broker_enqueue('jobs', '$_'); PREPARE TRANSACTION '$_';\n" } @names);

$node->append_conf('postgresql.conf', 'shared_preload_libraries = broker');
$node->stop('immediate');
$node->start;
work_resumes($node, 'after a crash, unprompted', dbname => 'preloaded');
dialogs_carry_on($node, 'after a crash', dbname => 'preloaded');
is(query($node, 'SELECT has_moved FROM broker.databases'), 'f', 'a restart is not a move');

query($node, "COMMIT PREPARED '$names[-1]'");
eventually_is($node, $handled, "$names[-1],kept",
	'a transaction prepared before the crash starts a reader when it commits');
query($node, join '', map { "COMMIT PREPARED '$_';\n" } 'timer', @names[ 0 .. $#names - 1 ]);
eventually_is($node, $handled, join(',', @names, 'kept'), 'and so do all the others');
eventually_is($node, 'SELECT count(*) FROM initiator_queue', 1, 'a prepared timer fires');

is(query($node, q{SELECT count(*) FROM broker_receive('target_queue')}),
	0, 'the prepared receive still locks its group');
is( query(
		$node, q{
		ROLLBACK PREPARED 'receive';
		SELECT message_text, attempt FROM broker_receive('target_queue');
		SELECT message_text, attempt FROM broker_receive('target_queue')}),
	"b|2\nc|1", 'and ROLLBACK PREPARED puts its message back');

stop_quietly($node, qr/short of background worker slots/);

done_testing();
