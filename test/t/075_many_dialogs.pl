# broker_health() and broker_cleanup_conversations() on dialogs that fill many pages and batches.

use strict;
use warnings;

use BrokerSession;
use BrokerTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = new_node('main');
my ($holder, $sweeper) = map { BrokerSession->new($node) } 1 .. 2;

my $ROW_COUNTS = 'SELECT '
  . join ', ', map { "(SELECT count(*) FROM broker_internal.$_)" }
  qw(endpoint conversation_group message transmission remote task);

create_services($node);

# Each dialog's fate follows from its number, so that every page has all kinds.
query(
	$node, q{
	SELECT broker_alter_queue('target_queue', retention => true);
	CREATE TABLE dialogs AS
	SELECT n, broker_begin_dialog('initiator', 'target',
		lifetime => CASE WHEN n % 7 = 0 THEN interval '1 day' END,
		related_conversation_group => CASE WHEN n % 11 = 0 THEN md5((n % 3)::text)::uuid END) AS i, NULL::uuid AS t
	FROM generate_series(1, 2000) n;
	SELECT count(broker_send(i, n::text)) FROM dialogs WHERE n % 10 <> 0;
	CREATE TABLE opened AS SELECT * FROM broker_receive('target_queue', NULL, max_groups => 2000);
	UPDATE dialogs SET t = conversation_handle FROM opened WHERE message_text = n::text;
	SELECT count(broker_begin_conversation_timer(i, '1 hour')) FROM dialogs WHERE n % 13 = 0;
	SELECT count(broker_send(t, 'unread')) FROM dialogs WHERE n % 10 IN (1, 2);
	SELECT count(broker_end_conversation(t)) FROM dialogs WHERE n % 10 IN (2, 3, 4);
	SELECT count(*) FROM (SELECT i FROM dialogs WHERE n % 10 = 4 OFFSET 0) d,
		broker_receive('initiator_queue', conversation_handle => i);
	SELECT count(broker_end_conversation(t, 1, 'no')) FROM dialogs WHERE n % 10 = 5;
	SELECT count(broker_end_conversation(i)) FROM dialogs WHERE n % 10 = 6;
	SELECT count(broker_end_conversation(i, cleanup => true)) FROM dialogs WHERE n % 10 = 7;
	SELECT broker_alter_queue('target_queue', status => false);
	SELECT count(broker_send(i, 'held')) FROM dialogs WHERE n % 10 = 8});

is( query(
		$node, q{
		SELECT code, object, ARRAY(SELECT (regexp_matches(problem, '\d\d\d+', 'g'))[1] LIMIT 2)
		FROM broker_health(older_than => '0') WHERE code ~ 'end|held|queue' ORDER BY 1, 2}),
	join("\n",
		'half_ended|initiator|{600,400}',
		'half_ended|target|{200,200}',
		'held_queue_off|initiator|{200,200}',
		'queue_disabled|public.target_queue|{200}',
		'unread_end_dialog|initiator|{200}',
		'unread_end_dialog|target|{200}'),
	'the findings count each kind');

# What remains after a statement, which is then undone.
sub left_by
{
	my ($statement) = @_;
	return query(
		$node, qq{
		BEGIN; $statement;
		SELECT conversation_handle, state, dialog_timer FROM broker.conversation_endpoints ORDER BY 1;
		SELECT * FROM broker_internal.conversation_group ORDER BY 1;
		SELECT queuing_order, lane FROM broker_internal.message ORDER BY 1, 2;
		SELECT handle, sequence FROM broker_internal.transmission ORDER BY 1, 2;
		SELECT endpoint_id, kind FROM broker_internal.task WHERE kind <> 'c' ORDER BY 1, 2;
		ROLLBACK});
}

query($node, 'SELECT broker_disable()');
for my $choice (
	[ 'over', q{states => '{DI,ER}'}, q{state IN ('DI', 'ER')} ],
	[ 'initiators', q{'initiator', NULL}, 'is_initiator' ],
	[ 'targets', q{'target', NULL}, 'NOT is_initiator' ],
	[ 'both sides', 'states => NULL', 'true' ])
{
	my ($name, $arguments, $condition) = @$choice;
	is_deeply(
		[ split /\n/, left_by("SELECT broker_cleanup_conversations($arguments, force => true)") ],
		[   split /\n/,
			left_by(
				qq{CREATE TABLE chosen AS SELECT * FROM broker.conversation_endpoints WHERE $condition;
				SELECT count(broker_end_conversation(conversation_handle, cleanup => true)) FROM chosen})
		],
		"a clean-up leaves what ending each side does: $name");
}
query($node, q{SELECT broker_enable(); SELECT broker_alter_queue('target_queue', status => true)});
is(query($node, 'SELECT * FROM broker_check()'), q{}, 'undoing them leaves no damage');

sub nothing_is_left
{
	my ($name) = @_;
	eventually_is($node, "SELECT broker_cleanup_conversations(states => NULL, force => true); $ROW_COUNTS",
		"0\n0|0|0|0|0|0", $name);
	return;
}
nothing_is_left('no row outlasts the dialogs');

# Begins dialogs that the far side has ended, or with "open" has only opened.
sub add_dialogs
{
	my ($count, $open) = @_;
	my $end = $open ? q{} : 'broker_end_conversation';

	query(
		$node, qq{
		SELECT count(broker_send(broker_begin_dialog('initiator', 'target'))) FROM generate_series(1, $count);
		SELECT count($end(conversation_handle)) FROM broker_receive('target_queue', NULL, max_groups => $count)});
	return;
}

# Holds a clean-up at the oldest message of initiator_queue while something else happens.
# Returns how many sides it removed.
sub clean_up_during
{
	my ($arguments, $meanwhile) = @_;

	$holder->query(
		q{BEGIN; SELECT FROM broker_internal.message
		WHERE line = (SELECT min(line) FROM broker_internal.message WHERE line % 2 = 0) FOR UPDATE});
	print { $sweeper->{input} } "SELECT broker_cleanup_conversations($arguments);\n";
	poll_until($node, 'SELECT count(*) FROM pg_locks WHERE NOT granted', 1);
	$meanwhile->();
	$holder->query('ROLLBACK');
	return ($sweeper->query(q{}))[0];
}

query(
	$node, q{
	SELECT broker_alter_queue('target_queue', retention => false);
	TRUNCATE dialogs;
	INSERT INTO dialogs SELECT n, broker_begin_dialog('initiator', 'target', related_conversation_group => md5('')::uuid)
	FROM generate_series(1, 2) n;
	SELECT broker_send(i) FROM dialogs WHERE n = 1;
	SELECT broker_end_conversation(conversation_handle) FROM broker_receive('target_queue');
	SELECT count(*) FROM broker_receive('initiator_queue')});
add_dialogs(1000);
is( clean_up_during(
		q{},
		sub {
			is(query($node, q{SET lock_timeout = '10s'; SELECT broker_send(i) FROM dialogs WHERE n = 2}),
				0, 'a group that has a live dialog is not locked while the others go');
		}),
	1001,
	'and its leaked dialog goes last');
nothing_is_left('the live one can go too');

add_dialogs(1000);
query(
	$node, q{
	TRUNCATE dialogs, opened;
	INSERT INTO dialogs SELECT n, broker_begin_dialog('initiator', 'target') FROM generate_series(1, 5) n;
	SELECT broker_send(i, n::text) FROM dialogs;
	INSERT INTO opened SELECT * FROM broker_receive('target_queue', NULL, max_groups => 5);
	UPDATE dialogs SET t = conversation_handle FROM opened WHERE message_text = n::text});
is( clean_up_during(
		q{'initiator', NULL},
		sub {
			query(
				$node, q{
				SELECT broker_send(t, 'late') FROM dialogs WHERE n = 1;
				SELECT broker_end_conversation(i) FROM dialogs WHERE n = 2;
				SELECT broker_begin_conversation_timer(i, '1 hour') FROM dialogs WHERE n = 3;
				SELECT broker_end_conversation(t, cleanup => true) FROM dialogs WHERE n = 4;
				SELECT broker_send(i) FROM dialogs WHERE n = 5});
		}),
	1003,
	'a side is judged by what it has become since the clean-up began');
is(query($node, q{SELECT message_text FROM broker_receive('initiator_queue')}), 'late', 'so a late message is kept');
nothing_is_left('and no timer or hidden side is left');

add_dialogs(1000);
query(
	$node, q{
	SELECT broker_alter_queue('target_queue', status => false);
	SELECT broker_send(broker_begin_dialog('initiator', 'target')) FROM generate_series(1, 3)});
is( clean_up_during(
		'states => NULL, force => true',
		sub {
			query($node, q{SELECT broker_create_route('away', 'no_such_server', 'target')});
			poll_until($node, 'SELECT count(*) FROM broker_internal.remote', 3);
		}),
	1003,
	'sides that were handed to the transmitter meanwhile are removed');
nothing_is_left('together with what it knew of them');

$_->quit for $holder, $sweeper;
done_testing();
