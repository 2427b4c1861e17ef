# Dialogs between the databases of one cluster, with nothing configured and nothing preloaded.
use strict;
use warnings;

use BrokerNetwork;
use BrokerTest;
use Test::More;

my $node = new_node('cluster', settings => { 'broker.replay_window' => '4s' });
my @hq = (dbname => 'hq');
my $leftovers = 'SELECT (SELECT count(*) FROM broker_internal.endpoint)
	+ (SELECT count(*) FROM broker_internal.remote) + (SELECT count(*) FROM broker_internal.task)
	+ (SELECT count(*) FROM broker_internal.transmission)';

query($node, 'CREATE DATABASE hq');
query($node, 'CREATE EXTENSION broker', @hq);
add_service($node, 'shop');

my $handle = begin_dialog($node, q{'shop', 'office'}, 'order');
status_like($node, $handle, 'service "office" does not exist', 'held while no database has the service');
add_service($node, 'office', @hq);
eventually_is($node, 'SELECT message_text, far_service FROM office_queue', 'order|shop',
	'delivered once another database has it', @hq);
eventually_is($node, 'SELECT count(*) FROM broker.transmission_queue', '0', 'and acknowledged');
is(query($node, 'SELECT far_broker_instance FROM broker.conversation_endpoints'),
	broker_id($node, @hq), 'the dialog is tied to that broker');

query(
	$node, q{SELECT broker_send(conversation_handle, 'done'), broker_end_conversation(conversation_handle)
	FROM broker_receive('office_queue')}, @hq);
eventually_is($node,
	q{SELECT string_agg(message_sequence_number || ' ' || coalesce(message_text, 'end'), ', ' ORDER BY queuing_order) FROM shop_queue},
	'0 done, 1 end', 'the reply and the end come back in order');
is(query($node, 'SELECT state FROM broker.conversation_endpoints'), 'DI', 'the state follows');
query($node, "SELECT broker_end_conversation('$handle')");

# Send and end, in more dialogs than a link has room for.
query(
	$node, q{SELECT count(broker_end_conversation(h)) FROM generate_series(1, 5000) i,
	broker_begin_dialog('shop', 'office' || repeat('x', i * 0)) h, broker_send(h, i::text)});
eventually_is($node, 'SELECT count(DISTINCT message_text), count(*) FROM office_queue',
	'5000|10000', 'send-and-end delivers each message and each end once', @hq);
query($node, 'SELECT count(broker_end_conversation(conversation_handle)) FROM broker.conversation_endpoints', @hq);
eventually_is($node, $leftovers, '0', 'closed initiators are removed unaided');
eventually_is($node, $leftovers, '0', 'and so are closed targets', @hq);

# Errors cross in both directions.
$handle = begin_dialog($node, q{'shop', 'office'}, 'bad');
poll_until($node, 'SELECT count(*) FROM office_queue', '1', @hq);
query($node, q{SELECT broker_end_conversation(conversation_handle, 50001, 'no <such> thing') FROM broker_receive('office_queue')}, @hq);
eventually_is($node, 'SELECT e.* FROM shop_queue, broker_error_details(message_body) e',
	'50001|no <such> thing', "an application's error arrives");
query($node, "SELECT broker_end_conversation('$handle')");

$handle = begin_dialog($node, q{'shop', 'office'}, 'doomed');
poll_until($node, 'SELECT count(*) FROM office_queue', '1', @hq);
query($node, q{SELECT broker_drop_service('office')}, @hq);
eventually_is($node, 'SELECT code FROM shop_queue, broker_error_details(message_body)', '-8470',
	'dropping the far service fails the dialog');
query($node, "SELECT broker_end_conversation('$handle')");

# An Error waits for its peer, however long after this side has closed.
query($node, q{SELECT broker_create_service('office', 'office_queue', '{DEFAULT}')}, @hq);
$handle = begin_dialog($node, q{'shop', 'office'}, 'patient');
poll_until($node, 'SELECT count(*) FROM broker.transmission_queue', '0');
query($node, 'ALTER DATABASE hq ALLOW_CONNECTIONS false');
query($node, "SELECT broker_error_conversations(), broker_end_conversation('$handle')");
poll_until($node, q{SELECT count(*) FROM broker_internal.task WHERE due > now() + '29 days'}, '1');
like(query($node, 'SELECT transmission_status FROM broker.transmission_queue'),
	qr/database "hq" .* takes no connections/, 'a closed database is named');
query($node, 'ALTER DATABASE hq ALLOW_CONNECTIONS true');
eventually_is($node, 'SELECT code FROM office_queue, broker_error_details(message_body) WHERE message_type_id = 1',
	'-9719', 'and gets the Error once it opens', @hq);
query($node, q{SELECT broker_drop_service('office')}, @hq);

query($node, q{CREATE DATABASE ascii ENCODING 'SQL_ASCII' TEMPLATE template0});
query($node, q{CREATE EXTENSION broker; SELECT broker_create_service('a', broker_create_queue('a'))}, dbname => 'ascii');
begin_dialog($node, q{'a', E'caf\351'}, 'x', dbname => 'ascii');
is(query($node, q{SELECT transmission_status ~ 'does not exist' FROM broker.transmission_queue}, dbname => 'ascii'),
	't', 'a name that is not UTF-8 is merely not found');

# Another owner's database must be named.
query($node, 'CREATE ROLE stranger; CREATE ROLE clerk; CREATE DATABASE theirs OWNER stranger');
my @theirs = (dbname => 'theirs');
query($node, 'CREATE EXTENSION broker', @theirs);
add_service($node, 'office', @theirs);
my $captured = begin_dialog($node, q{'shop', 'office'}, 'private');
my $their_id = broker_id($node, @theirs);
begin_dialog($node, "'shop', 'office', broker_instance => '$their_id'", 'named');
eventually_is($node, 'SELECT message_text FROM office_queue', 'named',
	"a stranger's database gets only what names it", @theirs);
like(status_of($node, $captured), qr/does not exist/, 'the other message waits');

query($node, 'ALTER VIEW shop_queue OWNER TO clerk; REVOKE CONNECT ON DATABASE theirs FROM PUBLIC');
$handle = begin_dialog($node, "'shop', 'office', broker_instance => '$their_id'", 'rights');
status_like($node, $handle, 'Role "clerk" lacks the CONNECT privilege', "the queue's owner needs CONNECT");
query($node, 'REVOKE INSERT ON office_queue FROM PUBLIC; GRANT CONNECT ON DATABASE theirs TO clerk', @theirs);
eventually_is($node, 'SELECT code FROM shop_queue, broker_error_details(message_body)', '-8494', 'and INSERT');
query($node, "SELECT broker_end_conversation('$handle'); ALTER VIEW shop_queue OWNER TO CURRENT_USER");

# A dialog that has found no peer can still find one here.
add_service($node, 'office');
eventually_is($node, 'SELECT message_text FROM office_queue', 'private', 'a held dialog comes home');

# Two enabled databases cannot share an id.
query($node, 'CREATE DATABASE twin TEMPLATE hq');
my (undef, undef, $error) = $node->psql('twin', 'SELECT broker_enable()');
like($error, qr/database "hq" has the same broker id/, 'a copy cannot be enabled beside its original');
query($node, 'SELECT broker_disable()', @hq);
query($node, 'SELECT broker_enable()', dbname => 'twin');
is(query($node, 'SELECT has_moved FROM broker.databases', dbname => 'twin'), 'f', 'until that is disabled');

eventually_is($node, q{SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'broker transmitter'},
	'0', 'idle transmitters leave');

done_testing();
