# The ways in which job queues commonly disappoint: a debounce that drops a change, a retry that
# collides with a duplicate, a limit that leaks, and work that starves behind other work.
use strict;
use warnings;

use BrokerLoad;
use BrokerSession;
use BrokerTest;
use Test::More;

my $node = new_node('main');
my ($session, $other) = map { BrokerSession->new($node) } 1, 2;

sub ask { my ($sql) = @_; return join ' ', $session->query($sql) }

sub new_queue
{
	my ($name, @options) = @_;
	return ask('SELECT broker_declare_queue(' . join(', ', "'$name'", @options) . ')');
}

sub lease { my ($queue, $length) = @_; return ask("SELECT token FROM broker_lease('$queue', lease => '${\ ($length // '1 hour')}')") }

# Does that many jobs, one at a time, and returns their bodies.
sub work
{
	my ($queue, $count) = @_;
	return join ' ', grep { length } map { ask("SELECT message_text FROM broker_receive('$queue')") } 1 .. $count;
}

sub edit
{
	my ($queue, $body, @options) = @_;
	return ask('SELECT broker_enqueue(' . join(', ', "'$queue', '$body', unique_key => 'page', on_duplicate => 'replace'", @options) . ')');
}

new_queue('burst');
edit('burst', "edit$_", "delay => '$_ days'") for 1 .. 6;
is(ask(q{SELECT message_text, run_at > now() + '5 days 12 hours' FROM broker.jobs WHERE queue = 'burst'}),
	'edit6|t', 'a burst of edits leaves one job, with the last body and the last time');

edit('burst', 'first');
my $token = lease('burst');
edit('burst', "during$_") for 1 .. 5;
is(ask("SELECT broker_ack('$token')") . ' ' . work('burst', 3), 't during5', 'edits during a run make exactly one more');

# Four producers find the job of a fifth, or make it, and roll back.
new_queue('undone');
query(
	$node, q{
	CREATE PROCEDURE produce(who integer) LANGUAGE plpgsql AS $$
	BEGIN
		FOR i IN 1 .. 50 LOOP
			PERFORM broker_enqueue('undone', i::text, unique_key => i::text);
			IF who = i % 5 THEN COMMIT; ELSE ROLLBACK; END IF;
		END LOOP;
	END $$});
run_clients($node, 5, 'CALL produce(:client_id)', 'producers race for the same unique keys');
is(ask('SELECT count(*), count(DISTINCT message_text) FROM undone'), '50|50', 'and none is lost with a rival that rolls back');

new_queue('retries');
for my $body (qw(older newer))
{
	edit('retries', $body);
	ask("SELECT broker_nack('${\ lease('retries')}', retry_after => '1 hour')");
}
edit('retries', 'newest', q{delay => '1 hour'});
ask(q{SELECT broker_reschedule('retries', now() + '50 ms', unique_key => 'page'), broker_enqueue('retries', 'bystander', delay => '50 ms')});
poll_until($node, q{SELECT count(*) = 4 FROM broker.jobs WHERE queue = 'retries' AND state = 'ready'});
is(join(' ', sort split / /, work('retries', 5)), 'bystander newer newest older',
	'two retries and a new job of one unique key fall due together, and hold up nothing');

new_queue('revived', q{keep_finished => '1 hour'});
edit('revived', 'finished');
work('revived', 1);
edit('revived', 'dead');
ask("SELECT broker_nack('${\ lease('revived')}', give_up => true)");
edit('revived', 'waiting');
is(ask(q{SELECT broker_retry('revived'), broker_replay('revived')}), '1|1', 'a dead and a finished job return beside a newer duplicate');
is(join(' ', sort split / /, work('revived', 4)), 'dead finished waiting', 'and all three run');

new_queue('late', 'max_attempts => 2');
ask(q{SELECT broker_enqueue('late')});
$token = lease('late', '1 ms');
ask(q{SELECT broker_nack(token, 'second') FROM broker_lease('late', wait => '1 min')});
is( ask("SELECT broker_nack('$token', 'first'), broker_ack('$token');
		SELECT state, attempts, last_error FROM broker.jobs WHERE queue = 'late'"),
	'f|f dead|2|second', 'a slow first attempt cannot undo the verdict on the last');

new_queue('narrow', 'max_leases => 1');
ask(q{SELECT broker_enqueue_batch('narrow', '{a,b,c}'::text[])});
$other->query(q{BEGIN; SELECT FROM broker_lease('narrow')});
is(lease('narrow'), q{}, 'a lease counts towards max_leases before it commits');
$other->query('ROLLBACK');
isnt(lease('narrow', '1 ms'), q{}, 'and not once it has rolled back');
$token = ask(q{SELECT token FROM broker_lease('narrow', 3, '1 hour', wait => '1 min')});
like($token, qr/^\w+$/, 'a worker that has vanished gives its place to one that waits');
$other->query("BEGIN; SELECT broker_ack('$token'); ROLLBACK");
is(lease('narrow'), q{}, 'an acknowledgement that rolls back frees no place');

# Returns how many jobs are done before a new one of a small tenant.
sub wait_of_newcomer
{
	my ($queue) = @_;

	ask("SELECT broker_enqueue('$queue', 'small', tenant => 'small')");
	my @bodies = split / /, work($queue, 10);
	return (grep { $bodies[$_] eq 'small' } 0 .. $#bodies)[0] // 'Inf';
}

sub import_jobs
{
	my ($queue, @options) = @_;

	return ask('SELECT broker_enqueue_batch('
		  . join(', ', "'$queue', array_fill('big'::text, '{3000}'), tenant => 'big'", @options) . ')');
}

new_queue($_) for qw(import postponed failed keyed untagged rounds);
import_jobs('import');
cmp_ok(wait_of_newcomer('import'), '<=', 2, 'an import of one tenant delays another by a job or two');
work('import', 50);
cmp_ok(wait_of_newcomer('import'), '<=', 2, 'also when it is under way');

import_jobs('postponed', q{delay => '1 ms'});
poll_until($node, q{SELECT delayed = 0 FROM broker.queue_stats WHERE queue = 'postponed'::regclass});
cmp_ok(wait_of_newcomer('postponed'), '<=', 2, 'or has just fallen due');

import_jobs('failed');
ask(q{SELECT count(broker_nack(token, retry_after => '0')) FROM broker_lease('failed', 3000)});
cmp_ok(wait_of_newcomer('failed'), '<=', 2, 'or has failed as a whole');

import_jobs('keyed', q{key => 'one'});
cmp_ok(wait_of_newcomer('keyed'), '<=', 2, 'or has a single key');

wait_of_newcomer('untagged');
ask(q{SELECT broker_enqueue_batch('untagged', array_fill('big'::text, '{3000}'))});
cmp_ok(wait_of_newcomer('untagged'), '<=', 2, 'or names no tenant, in a queue that has had one');

ask(q{SELECT broker_enqueue_batch('rounds', array_fill(t, '{200}'), tenant => t) FROM unnest('{a,b,c}'::text[]) t});
is( ask(q{SELECT count(*) BETWEEN 29 AND 31 FROM broker_lease('rounds', 90) GROUP BY tenant}),
	't t t', 'tenants with backlogs share a large lease equally');

new_queue('quiet');
ask(q{SELECT broker_enqueue('quiet')});
like(join(' ', map { ask(q{SELECT queue FROM broker_lease_any('{import,quiet}')}) } 1, 2),
	qr/quiet/, 'a busy queue does not starve a quiet one of the same worker');

$_->quit for $session, $other;
$node->restart;
$session = BrokerSession->new($node);
cmp_ok(wait_of_newcomer('import'), '<=', 2, 'a small tenant goes first after a restart too');
is(ask('SELECT * FROM broker_check()'), q{}, 'broker_check() finds nothing');

$session->quit;
done_testing();
