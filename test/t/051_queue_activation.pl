# QUEUE_ACTIVATION calls for a worker when one is needed, and not once for each message.

use strict;
use warnings;

use BrokerEvents;
use BrokerFixtures;
use BrokerTest;
use Test::More;

my $node = new_node('main');
create_audit($node);
query(
	$node, q{
	SELECT broker_create_queue('work', on_poison => 'ignore'), broker_create_queue('marker');
	SELECT broker_create_event_notification('marker', '{QUEUE_ACTIVATION}', 'audit', 'queue', 'marker');
	SELECT broker_enqueue('work');
	SELECT broker_create_event_notification('work', '{QUEUE_ACTIVATION}', 'audit', 'queue', 'work')});

my @PATHS = qw(EventType SchemaName ObjectName ObjectType);
my $CALL = 'QUEUE_ACTIVATION public work QUEUE';
my $STATE = q{SELECT state FROM broker.dm_broker_queue_monitors WHERE queue_id = 'work'::regclass};

sub drain
{
	my ($queue) = @_;

	return query($node, "SELECT FROM broker_receive('$queue', NULL); SELECT FROM broker_receive('$queue')");
}

# The housekeeper looks at both queues each time, so the marker's event shows that it has.
sub is_silent
{
	my ($test_name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	query($node, q{SELECT broker_enqueue('marker')});
	events_are($node, ['ObjectName'], ['marker'], $test_name);
	return drain('marker');
}

events_are($node, \@PATHS, [$CALL], 'work that is already waiting calls for a worker');
is(query($node, $STATE), 'NOTIFIED', 'the monitor says so');
query($node, q{SELECT broker_enqueue('work')});
is_silent('more work does not');

drain('work');
is_silent('nor does an empty queue');
is(query($node, $STATE), 'INACTIVE', 'whose monitor is idle');
query($node, q{SELECT broker_enqueue('work')});
events_are($node, \@PATHS, [$CALL], 'after an empty receive, the next message calls at once');
drain('work');

my $waiter = start_query($node, q{SELECT message_text FROM broker_receive('work', wait => NULL)});
poll_until($node, q{SELECT tasks_waiting FROM broker.dm_broker_queue_monitors WHERE queue_id = 'work'::regclass}, 1);
query($node, q{SELECT broker_enqueue('work', 'taken')});
like($waiter->query(q{}), qr/^taken$/m, 'a waiting receive takes a message');
$waiter->quit;
is_silent('and no other worker is called');
drain('work');

query($node, q{SELECT broker_enqueue('work', delay => '100 ms')});
events_are($node, \@PATHS, [$CALL], 'a delayed message calls when it falls due');

$node->append_conf('postgresql.conf', 'broker.queue_activation_timeout = 100ms');
$node->restart;
query($node, q{SELECT FROM broker_receive('audit')});
eventually_is($node, 'SELECT count(*) >= 3 FROM events', 't', 'a call that brings no receive is repeated');

query($node, q{SELECT broker_drop_event_notification('work', scope => 'queue', queue => 'work')});
clear_audit($node);
$node->append_conf('postgresql.conf', 'broker.queue_activation_timeout = 1h');
$node->restart;
is_silent('until the notification is dropped');

stop_quietly($node);
done_testing();
