# broker_cleanup_conversations() neither waits for traffic nor makes it wait.

use strict;
use warnings;

use BrokerSession;
use BrokerTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = new_node('main', settings => { lock_timeout => '30s' });
my ($reader, $sweeper) = map { BrokerSession->new($node) } 1 .. 2;

create_services($node);
query(
	$node, q{
	SELECT count(broker_send(broker_begin_dialog('initiator', 'target'))) FROM generate_series(1, 5000);
	SELECT count(broker_end_conversation(conversation_handle))
	FROM broker_receive('target_queue', NULL, max_groups => 5000)});

$reader->query(q{BEGIN; SELECT FROM broker_receive('initiator_queue')});
is_deeply([ $sweeper->query('BEGIN; SELECT broker_cleanup_conversations()') ],
	[4999], 'a dialog that is being read is passed over');
is(query($node, 'SELECT broker_cleanup_conversations()'), 0, 'as are those that another clean-up has');

is( query(
		$node, q{
		SELECT broker_send(broker_begin_dialog('initiator', 'target'), 'ping');
		SELECT broker_send(conversation_handle, 'pong') FROM broker_receive('target_queue');
		SELECT message_text FROM broker_receive('initiator_queue')}),
	"0\n0\npong", 'dialogs go on while the clean-up is not yet committed');

$_->query('COMMIT') for $reader, $sweeper;
$_->quit for $reader, $sweeper;
is(query($node, 'SELECT broker_cleanup_conversations()'), 1, 'the next call takes what was left');
is( query(
		$node, q{
		SELECT (SELECT count(*) FROM broker_internal.endpoint),
			(SELECT count(*) FROM broker_internal.conversation_group),
			(SELECT count(*) FROM broker_internal.message)}),
	'2|2|0', 'only the open dialog remains');

done_testing();
