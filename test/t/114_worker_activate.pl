# broker-worker --activate starts commands that receive for themselves.
use strict;
use warnings;

use BrokerTest;
use BrokerWorker;
use Test::More;

plan skip_all => 'needs /proc' unless -e "/proc/$$/stat";

my $node = new_node('main');

create_services($node);
query($node, 'CREATE TABLE received (queue text, body text)');

sub send_messages
{
	my ($count) = @_;

	query($node, "SELECT broker_send(broker_begin_dialog('initiator', 'target'), n::text) FROM generate_series(1, $count) n");
	return;
}

my $reader = q{
	while [ -n "$(psql -XAtq -d "$BROKER_DATABASE" -c "INSERT INTO received
		SELECT '$BROKER_QUEUE', message_text FROM broker_receive('$BROKER_QUEUE') RETURNING 1")" ]; do :; done};

my $worker = start_worker($node, qw(-d postgres -q target_queue initiator_queue -j 3 --activate -- sh -c),
	'echo $$ >>copies;' . held_script('copies') . ";$reader");
worker_waits($node, 2);
is(file_text('copies'), q{}, 'nothing starts while the queues are empty');

send_messages(5);
wait_until('three copies run', sub { file_text('copies') =~ tr/\n// >= 3 });
poll_until($node, q{SELECT bool_or(state = 'idle' AND now() - state_change > '0.4 s') FROM pg_stat_activity
	WHERE application_name = 'broker-worker'});
is(file_text('copies') =~ tr/\n//, 3, 'copies start while messages wait, up to -j');
let_go('copies');
eventually_is($node, 'SELECT count(*), count(DISTINCT body) FROM received', '5|5', 'they receive for themselves');

query($node, q{SELECT broker_send(conversation_handle, 'reply') FROM broker.conversation_endpoints WHERE NOT is_initiator LIMIT 1});
eventually_is($node, q{SELECT queue FROM received WHERE body = 'reply'}, 'initiator_queue', 'each is told its queue');
is($worker->finish('TERM'), 0, 'the worker ends');
like($worker->output, qr/^broker-worker: reader of target_queue: done after/m, 'it logs each copy');

send_messages(2);
my $log = drain($node, qw(-d postgres -q target_queue --activate -- sh -c),
	"[ -e failed ] || { echo oops >&2; touch failed; exit 3; }; $reader");
is(query($node, 'SELECT count(*) FROM received'), 8, '--drain exits when the queue is empty');
like($log, qr/\Aoops\n.*failed after .* s: exit status 3\n.*done after .*\n\z/, 'a copy that fails is logged, and replaced');

send_messages(1);
$worker = start_worker($node, qw(-q target_queue --timeout 0.2s --activate -- sleep 600));
ok($worker->logs(qr/failed after .*: timed out/), '--timeout applies to a copy');
$worker->finish('TERM');

$worker = start_worker($node, qw(-q target_queue --activate -- sh -c), 'sleep 600 & echo $! >child.pid; wait');
my $child = pid_of('child');
$worker->finish('KILL');
ok(wait_until('it dies', sub { !is_running($child) }), 'a copy dies with the worker');

done_testing();
