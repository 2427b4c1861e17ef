# Unavailable keys and empty dialogs cost a receive nothing, and none of their messages is hidden.
# Costs are counted in buffers and bytes of WAL.
use strict;
use warnings;

use BrokerLoad;
use BrokerSession;
use BrokerTest;
use Test::More;

my $node = new_node('main', settings => { max_prepared_transactions => 50, autovacuum => 'off', full_page_writes => 'off' });
my $session = BrokerSession->new($node);

sub value { my ($sql) = @_; return join q{ }, $session->query($sql) }

create_services($node);
query(
	$node, q{
	-- The buffers that a receive reads, once earlier ones have learnt the queue's state.
	CREATE FUNCTION buffers(arguments text) RETURNS integer LANGUAGE plpgsql AS $$
	DECLARE
		plan json;
	BEGIN
		FOR i IN 1 .. 15 LOOP
			EXECUTE format('EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) SELECT FROM broker_receive(%s)', arguments) INTO plan;
			ASSERT plan #>> '{0,Plan,Actual Rows}' ~ '^1';
		END LOOP;
		RETURN (plan #>> '{0,Plan,Shared Hit Blocks}')::integer + (plan #>> '{0,Plan,Shared Read Blocks}')::integer;
	END $$;
	SELECT broker_create_queue(name, on_poison => policy, max_attempts => 1)
	FROM (VALUES ('locked', 'ignore'), ('parked', 'dead_letter'), ('busy', 'dead_letter')) v (name, policy)});

# Each of 45 transactions holds a key of 200 messages, dealt out in turn.
value(q{SELECT count(broker_enqueue('locked', n::text, key => (n % 45)::text)) FROM generate_series(0, 8999) n});
value("BEGIN; SELECT FROM broker_receive('locked'); PREPARE TRANSACTION 'key $_'") for 0 .. 44;
value(q{SELECT broker_enqueue_batch('locked', array_fill('free'::text, '{20}'), key => 'free')});
cmp_ok(value(q{SELECT buffers('''locked''')}), '<', 20, 'a receive does not step over the messages of locked keys');
value(q{COMMIT PREPARED 'key 3'; ROLLBACK PREPARED 'key 40'});
is(value(q{SELECT message_text FROM generate_series(1, 4) n, broker_receive('locked', n / n)}),
	'40 48 85 93', 'the keys that are set free come oldest message first');
value("COMMIT PREPARED 'key $_'") for grep { $_ != 3 && $_ != 40 } 0 .. 44;
is(value(q{SELECT count(*) FROM broker_receive('locked', NULL, max_groups => 100)}), 9000 - 44 - 4 + 5, 'and then all the rest');

# A rollback to a savepoint frees a key too.
my $holder = BrokerSession->new($node);
value(q{SELECT broker_enqueue_batch('locked', '{1,2}', key => 'k')});
$holder->query(q{BEGIN; SAVEPOINT s; SELECT FROM broker_receive('locked')});
is(value(q{SELECT count(*) FROM broker_receive('locked')}), 0, 'a locked key is passed over');
$holder->query('ROLLBACK TO s');
is(value(q{SELECT message_text FROM generate_series(1, 2) n, broker_receive('locked', n / n)}),
	'1 2', 'until its holder rolls back to a savepoint');
$holder->query('COMMIT');

# An urgent message is passed over, and then taken by its key.  Only then does an earlier one of that key commit.
value(q{BEGIN; SELECT broker_enqueue('locked', 'late', key => 'k'); PREPARE TRANSACTION 'late'});
value(q{SELECT broker_enqueue_batch('locked', '{first,second}', key => 'k', priority => 9)});
$holder->query(q{BEGIN; SELECT FROM broker_receive('locked')});
value(q{SELECT FROM broker_receive('locked')});
$holder->query(q{SELECT FROM broker_receive('locked', key => 'k'); COMMIT});
value(q{COMMIT PREPARED 'late'; SELECT broker_enqueue('locked', 'urgent', priority => 9)});
is(value(q{SELECT message_text FROM generate_series(1, 2) n, broker_receive('locked', n / n)}),
	'urgent late', 'a key does not keep the turn of a message that has left');

sub wal_of
{
	my ($work) = @_;
	my $start = value('SELECT pg_current_wal_insert_lsn()');

	$work->();
	return value("SELECT pg_current_wal_insert_lsn() - '$start'");
}

value(q{SELECT broker_enqueue_batch('parked', ARRAY(SELECT generate_series(1, 5000)::text), key => 'bad')});
cmp_ok(
	wal_of(
		sub {
			value(q{BEGIN; SELECT FROM broker_receive('parked'); ROLLBACK});
			poll_until($node, 'SELECT count(*) FROM broker_internal.message WHERE lane = 3', 1);
		}),
	'<', 100_000,
	'parking a message rewrites none behind it');
is(value(q{SELECT depth, blocked, (SELECT count(*) FROM parked WHERE status = 2) FROM broker.queue_stats WHERE queue = 'parked'::regclass}),
	'0|4999|5000', 'the views show them as waiting');
value(q{SELECT broker_enqueue_batch('parked', array_fill('free'::text, '{15}'))});
cmp_ok(value(q{SELECT buffers('''parked''')}), '<', 20, 'a receive does not step over them');
cmp_ok(wal_of(sub { value('SELECT broker_discard(queue, queuing_order) FROM broker.dead_letters') }),
	'<', 100_000, 'nor does discarding it rewrite them');
is(value(q{SELECT min(message_text::int), count(*) FROM broker_receive('parked', NULL)}), '2|4999', 'they are then free');

# One group of 500 dialogs, of which the far side of the last has answered.
my $group = value('SELECT gen_random_uuid()');
my $answer = q{SELECT count(broker_send_batch(conversation_handle, array_fill('reply'::text, '{%d}'))) FROM broker_receive('target_queue')};

value("SELECT count(broker_begin_dialog('initiator', 'target', related_conversation_group => '$group')) FROM generate_series(1, 499)");
value("SELECT broker_send(broker_begin_dialog('initiator', 'target', related_conversation_group => '$group')); " . sprintf $answer, 15);
cmp_ok(value("SELECT buffers('''initiator_queue'', conversation_group_id => ''$group''')"),
	'<', 30, 'a receive from a large group does not look at its empty dialogs');

my $take = "SELECT count(*) FROM broker_receive('initiator_queue', NULL, conversation_group_id => '$group')";
is(value($take), 0, 'the group is empty');
value("SELECT broker_send((array_agg(conversation_handle))[250]) FROM broker.conversation_endpoints WHERE is_initiator AND state = 'SO'; "
	  . sprintf $answer, 2);
is(value("BEGIN; $take; $take; ROLLBACK; $take"), '2 0 1', 'a dialog that was empty is found when it has messages, and again after a rollback');
my $outsider = value(q{SELECT broker_begin_dialog('initiator', 'target')});
value("SELECT broker_send('$outsider'); " . sprintf $answer, 3);
is(value("$take; SELECT FROM broker_move_conversation('$outsider', '$group'); $take"), '1 3', 'and so is one that moves in with its messages');

# Everything at once.  Whatever the list wrongly hid would be left at the end.
query(
	$node, qq{
	SELECT broker_alter_queue('initiator_queue', on_poison => 'dead_letter', max_attempts => 1);
	SELECT broker_send(conversation_handle) FROM broker.conversation_endpoints WHERE state = 'SO' LIMIT 12;
	CREATE TABLE answerer AS SELECT row_number() OVER () AS n, conversation_handle AS h
	FROM broker_receive('target_queue', NULL, max_groups => 12);
	CREATE PROCEDURE churn() LANGUAGE plpgsql AS \$\$
	DECLARE
		queue regclass;
		chosen integer;
	BEGIN
		FOR i IN 1 .. 400 LOOP
			queue := CASE WHEN random() < 0.5 THEN 'busy' ELSE 'initiator_queue' END;
			chosen := 1 + floor(random() * 12);
			BEGIN
				CASE floor(random() * 8)
				WHEN 0, 1 THEN
					PERFORM broker_enqueue('busy', key => chosen::text, priority => 4 + i % 2);
					PERFORM broker_send(h) FROM answerer WHERE n = chosen;
				WHEN 2 THEN
					PERFORM broker_receive(queue);
					RAISE 'undo';
				WHEN 3 THEN
					PERFORM broker_retry(d.queue, queuing_order) FROM broker.dead_letters d LIMIT 1;
				WHEN 4 THEN
					PERFORM broker_discard(d.queue, queuing_order) FROM broker.dead_letters d LIMIT 1;
				WHEN 5 THEN
					PERFORM broker_receive('initiator_queue', 2, '1 ms', conversation_group_id => '$group');
				ELSE
					PERFORM broker_receive(queue, n) FROM generate_series(1, 2) n;
				END CASE;
				PERFORM pg_sleep(0.001) WHERE i % 5 = 0;
			EXCEPTION WHEN raise_exception OR undefined_object OR deadlock_detected THEN
			END;
			IF random() < 0.1 THEN
				ROLLBACK;
			END IF;
			COMMIT;
		END LOOP;
	END \$\$});
run_clients($node, 6, 'CALL churn()', 'six clients send, receive, fail, retry and discard');
is(query($node, 'SELECT count(*) FROM answerer; SELECT * FROM broker_check()'), 12, 'no hint hides a message');
eventually_is(
	$node, qq{
	SELECT FROM broker.dead_letters, broker_discard(queue, queuing_order) \\g /dev/null
	SELECT FROM broker_receive('busy', NULL, max_groups => 100) \\g /dev/null
	$take \\g /dev/null
	SELECT count(*) FROM (TABLE busy UNION ALL TABLE initiator_queue) m}, 0, 'and all that is left can be received');

$_->quit for $session, $holder;
done_testing();
