# The housekeeper waits for no user's lock. What it cannot do now holds up nothing else,
# and is done once the lock has gone.
use strict;
use warnings;

use BrokerFixtures;
use BrokerSession;
use BrokerTest;
use Test::More;

my $node = new_node('main');
my $holder = BrokerSession->new($node);

query($node, q{SELECT broker_create_service('client', broker_create_queue('client')), broker_create_queue('clock')});

# Returns once the housekeeper has done other work that fell due after the given time.
sub housekeeper_passes
{
	my ($delay) = @_;

	for my $each ($delay // '1 ms', '1 ms')
	{
		query($node, "SELECT broker_enqueue('clock', '', delay => '$each')");
		poll_until($node, q{SELECT count(*) FROM broker_receive('clock')}, 1);
	}
	return;
}

# A queue with the given options and a dialog that has sent it "bad" and "next". The holder
# fails on the first, and is left in a transaction that has the dialog's group.
sub fail_and_hold
{
	my ($name, $options) = @_;

	query(
		$node, qq{
		SELECT broker_create_service('$name', broker_create_queue('$name', $options), '{DEFAULT}');
		SELECT broker_send_batch(broker_begin_dialog('client', '$name'), '{bad,next}')});
	$holder->query(
		"BEGIN; SELECT broker_get_conversation_group('$name');
		SAVEPOINT s; SELECT FROM broker_receive('$name'); ROLLBACK TO s");
	housekeeper_passes();
	return;
}

sub receive_all
{
	my ($name) = @_;

	return "SELECT string_agg(message_text || attempt, ' ')
		FROM generate_series(1, 2) i, broker_receive('$name', top => i / i)";
}

sub is_blocked
{
	my ($label) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return eventually_is($node, 'SELECT count(*) FROM pg_locks WHERE NOT granted', 1, $label);
}

my $stored = 'SELECT count(*) FROM broker_internal.message WHERE last_error IS NOT NULL';

fail_and_hold('parking', q{on_poison => 'dead_letter', max_attempts => 1});
is(query($node, $stored), 0, 'a dead letter is not rewritten under its holder');
my $retry = start_query($node, q{SELECT broker_retry('parking')});
is_blocked('broker_retry() waits for the holder');
$holder->query('COMMIT');
is($retry->query(''), 1, 'and then finds the dead letter');
$retry->quit;
is(query($node, receive_all('parking')), 'bad1 next1', 'which keeps its place');

fail_and_hold('pardoned', q{on_poison => 'dead_letter', max_attempts => 1});
query($node, q{SELECT broker_alter_queue('pardoned', on_poison => 'ignore')});
$holder->query('COMMIT');
housekeeper_passes('100 ms');
is(query($node, receive_all('pardoned')), 'bad2 next1', 'a verdict not yet stored follows a change of policy');

fail_and_hold('ending', q{on_poison => 'end_with_error', max_attempts => 1});
is(query($node, 'SELECT count(*) FROM client'), 0, 'a dialog is not ended under its holder');
$holder->query('COMMIT');
eventually_is($node, 'SELECT code FROM client, broker_error_details(message_body)', 500, 'but afterwards');
query($node, q{SELECT broker_end_conversation(conversation_handle) FROM broker_receive('client');
	SELECT broker_drop_service('ending'), broker_drop_queue('ending')});

fail_and_hold('later', q{retry_delay => '1 hour'});
$holder->query('COMMIT');
poll_until($node, $stored, 1);
$holder->query(
	q{BEGIN; SELECT broker_send(conversation_handle, 'hold') FROM broker.conversation_endpoints
	WHERE far_service = 'client' AND service_id = (SELECT service_id FROM broker.services WHERE name = 'later')});
query($node, 'UPDATE broker_internal.message SET place = 0 WHERE last_error IS NOT NULL');
housekeeper_passes();
is(query($node, q{SELECT status FROM later WHERE message_text = 'bad'}), 2, 'a retry that is due waits for its group');
$holder->query('ROLLBACK');
poll_until($node, 'SELECT DISTINCT status FROM later', 1);
is(query($node, receive_all('later')), 'bad2 next1', 'and then comes first');

# Locks on a whole queue
query(
	$node, q{
	SELECT broker_create_service('locked', broker_create_queue('locked'));
	SELECT broker_enqueue(broker_create_queue('shut'), 'delayed', delay => '1 hour');
	SELECT broker_begin_conversation_timer(broker_begin_dialog('locked', 'client'), '1 hour')});
$holder->query('BEGIN; LOCK TABLE locked, shut IN EXCLUSIVE MODE');
query($node, q{UPDATE broker_internal.task SET due = now(); UPDATE broker_internal.message SET place = 0});
housekeeper_passes();
is(query($node, 'SELECT count(*) FROM (TABLE locked UNION ALL TABLE shut) m WHERE status = 1'), 0, 'nothing falls due in a locked queue');
$holder->query('COMMIT');
eventually_is($node, 'SELECT count(*) FROM (TABLE locked UNION ALL TABLE shut) m WHERE status = 1', 2, 'until it is free');

query($node, q{SELECT broker_enqueue(broker_create_queue('stopping', max_attempts => 1), 'bad')});
$holder->query('BEGIN; LOCK TABLE stopping IN SHARE UPDATE EXCLUSIVE MODE');
query($node, q{BEGIN; SELECT FROM broker_receive('stopping'); ROLLBACK});
housekeeper_passes();
like(error_of($node, q{SELECT FROM broker_receive('stopping')}),
	qr/disabled/, 'a queue stops at once, even if that cannot be stored');
$holder->query('COMMIT');
eventually_is($node, q{SELECT enabled FROM broker_internal.queue WHERE name = 'stopping'}, 'f', 'and is stored later');

# Many messages that arrive behind dead letters
query($node, q{SELECT broker_create_queue('crowded', on_poison => 'dead_letter', max_attempts => 1)});
$holder->query(
	"SELECT broker_enqueue('crowded', 'bad', key => '$_'); BEGIN; SELECT FROM broker_receive('crowded'); ROLLBACK")
  for 1 .. 20;
poll_until($node, $stored, 20);
query($node, q{SELECT broker_enqueue('crowded', 'next', key => i::text) FROM generate_series(1, 21) i});
is(query($node, q{SELECT message_key FROM broker_receive('crowded')}), 21, 'a receive passes blocked keys');
eventually_is($node, q{SELECT count(*) > 0 FROM crowded WHERE status = 2 AND message_text = 'next'},
	't', 'and has them moved out of its way');
is( query(
		$node, q{
		SELECT broker_retry('crowded');
		SELECT count(*) FROM (
			SELECT string_agg(message_text, ' ' ORDER BY i) AS bodies
			FROM generate_series(1, 40) i, broker_receive('crowded', top => i / i) GROUP BY message_key) k
		WHERE bodies = 'bad next'}),
	"20\n20", 'they come back in order');

# Two who wait without limit, each for a key that the other holds
my %group = map { split /\|/ } split /\n/,
  query(
	$node, q{
	SELECT FROM broker_create_queue('keys') q, unnest('{a,a,b,b}'::text[]) k, broker_enqueue(q, '', key => k);
	SELECT DISTINCT message_key, conversation_group_id FROM keys}) =~ s/^\n+//r;
my $take = sub { "SELECT count(*) FROM broker_receive('keys', conversation_group_id => '$group{$_[0]}', wait => NULL)" };

$holder->query('BEGIN; ' . $take->('a'));
my $other = start_query($node, q{BEGIN; SET LOCAL deadlock_timeout = '1h'; DO $$ BEGIN EXECUTE $q$}
	  . $take->('b') . '$q$; END $$; ' . $take->('a'));
is_blocked('a filtered receive waits for the holder');
ok(!eval { $holder->query(q{SET deadlock_timeout = '10ms'; } . $take->('b')); 1 }, 'the second to wait fails');
like($@, qr/deadlock detected/, 'with a deadlock');
is($other->query(''), 1, 'and the first gets its message');
$other->quit;
$holder->quit;

stop_quietly($node, qr/deadlock detected/, qr/"stopping"/);

done_testing();
