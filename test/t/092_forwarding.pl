# Forwarders, peers that are dead or misbehave, and routes that are asked for.
use strict;
use warnings;

use BrokerNetwork;
use BrokerTest;
use BrokerWire;
use IO::Socket::INET;
use Test::More;

my $shop = new_peer('shop');
my $hub = new_peer('hub');
my $hq = new_peer('hq');

add_service($shop, 'till');
add_service($hq, 'office');
add_service($hub, 'office');
add_service($hub, 'depot');
declare_server($shop, 'hub', $hub->port);
query($shop, q{SELECT broker_create_route('all', 'hub')});
add_route($hub, 'office', $hq);
add_route($hub, 'till', $shop);
add_route($hq, 'till', $hub);

sub retry_now { query($shop, q{SELECT broker_alter_route('all', lifetime => '1 day')}); return }

my $handle = begin_dialog($shop, q{'till', 'office'}, 'request');
status_like($shop, $handle, 'forwarding is off', "a route for the service outranks the hub's own service");
begin_dialog($shop, q{'till', 'depot'}, 'stock');
eventually_is($hub, 'SELECT message_text FROM depot_queue', 'stock', 'a service without such a route is served');

query($hub, q{SELECT broker_alter_endpoint('endpoint', forwarding => true)});
retry_now();
poll_until($hq, 'SELECT count(*) FROM office_queue', '1');
query($hq, q{SELECT broker_send(conversation_handle, 'reply') FROM broker_receive('office_queue')});
eventually_is($shop, 'SELECT message_text FROM till_queue', 'reply', 'a request and reply pass the forwarder');
is(query($hub, 'SELECT count(*) FROM broker_internal.endpoint'), '1', 'which stores nothing of them');

# A port that takes connections and never answers.
my $silent = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 16) or die "listen: $!";
for my $node ($shop, $hub)
{
	declare_server($node, 'silent', $silent->sockport);
	query($node, q{ALTER SERVER silent OPTIONS (connect_timeout '600')});
}
query($shop, q{SELECT broker_create_route('near', 'silent', 'near')});
query($hub, q{SELECT broker_create_route('far', 'silent', 'far')});
query($shop, q{SELECT count(broker_send(broker_begin_dialog('till', 'near'))) FROM generate_series(1, 5000)});
my $stuck = begin_dialog($shop, q{'till', 'far'}, 'never');
eventually_is($hub, 'SELECT DISTINCT to_service_name, from_service_name, hops_remaining FROM broker.dm_broker_forwarded_messages',
	'far|till|8', 'the forwarder shows what is in transit');
status_like($shop, $stuck, '"silent", has not answered', 'the sender hears of a silent hop');
begin_dialog($shop, q{'till', 'office'}, 'past');
eventually_is($hq, 'SELECT message_text FROM office_queue', 'past', 'silent peers hold up no other');
query($shop, q{SELECT count(broker_end_conversation(conversation_handle, cleanup => true))
	FROM broker.conversation_endpoints WHERE far_service IN ('near', 'far')});

# A hop that takes longer to log in than a forwarder waits.
query($hub, q{ALTER SERVER hq OPTIONS (options '-c post_auth_delay=2')});
query($shop, "SELECT broker_send('$handle', 'slow')");
status_like($shop, $handle, '^$', 'a slow hop gets its message in the end');
query($hub, 'ALTER SERVER hq OPTIONS (DROP options)');

# A silent first host is passed over.
query($shop, sprintf q{ALTER SERVER hub OPTIONS (SET host '127.0.0.1,127.0.0.1', SET port '%d,%d', connect_timeout '2')},
	$silent->sockport, $hub->port);
query($shop, "SELECT broker_send('$handle', 'again')");
eventually_is($hq, 'SELECT count(*) FROM office_queue', '3', 'the next host is tried after a timeout');
query($shop, sprintf q{ALTER SERVER hub OPTIONS (SET host '127.0.0.1', SET port '%d', DROP connect_timeout)}, $hub->port);

query($hq, q{SELECT broker_alter_endpoint('endpoint', forwarding => true)});
add_route($hub, 'ring', $hq);
add_route($hq, 'ring', $hub);
$stuck = begin_dialog($shop, q{'till', 'ring'}, 'round');
status_like($shop, $stuck, 'forwarded too often', 'the hop limit breaks a loop');
query($shop, "SELECT broker_end_conversation('$stuck', cleanup => true)");

# A peer that has the connect right, and plays false.
query($hq, q{SELECT count(*) FROM broker_receive('office_queue', NULL, max_groups => 9)});
my $state = 'SELECT (SELECT count(*) FROM broker_internal.message), md5(array_agg(r ORDER BY r::text)::text) FROM broker_internal.remote r';
my $before = query($hq, $state);
my $conversation = query($shop, "SELECT conversation_id FROM broker.conversation_endpoints WHERE conversation_handle = '$handle'");
my $frame = new_frame(broker_id($hq), to_service => 'office', messages('DEFAULT', 'one', 'two'));

for my $kind ('m', 'f')
{
	my $answer = deliver($hq, pack_frame($frame, kind => $kind, conversation => pack('H*', $conversation =~ s/-//gr), start => 2,
		$kind eq 'f' ? (payload => pack 'l> Z*', 1, 'stop') : ()));
	is($answer->{verdict}, 'r', "a frame of kind $kind cannot enter another's dialog");
}
is(deliver($hq, pack_frame($frame, messages('http://schemas.microsoft.com/SQL/ServiceBroker/DialogTimer', q{})))->{code},
	-8498, "nor send the broker's own types");
like(deliver($hq, pack_frame($frame, count => 3))->{text}, qr/malformed/, 'a false count is noticed');
like(deliver($hq, pack_frame($frame, sent_at => 0))->{text}, qr/too old/, 'an old opening is not taken');

my $batch = pack_frame($frame);
my $cuts = join q{}, map { 'CALL broker.deliver(\'\\x' . unpack('H*', substr $batch, 0, $_) . "');\n" } 5 .. length($batch) - 1;
my (undef, undef, $errors) = $hq->psql('postgres', $cuts, on_error_stop => 0);
is(scalar(() = $errors =~ /ERROR:  malformed broker batch/g), length($batch) - 5, 'every truncated batch is refused');
is(query($hq, $state), $before, 'and none of it changed anything');

is(deliver($hq, $batch)->{received}, 2, 'the whole batch is taken');
is(deliver($hq, $batch)->{received}, 2, 'a copy is acknowledged again');
is(deliver($hq, pack_frame($frame, start => 3, start_stamp => 1))->{verdict}, 'b', 'what follows a gap is left');
is(deliver($hq, pack_frame($frame, start => 1, start_stamp => 1, messages('DEFAULT', 'two', 'three')))->{received},
	3, 'an overlap adds what is new');
is(query($hq, q{SELECT string_agg(message_text, ' ' ORDER BY queuing_order) FROM office_queue}), 'one two three', 'once each');

# Ended on this side only, it is kept as long as its opening may come again.
$hq->append_conf('postgresql.conf', q{broker.replay_window = '4s'});
$hq->reload;
poll_until($hq, 'SHOW broker.replay_window', '4s');
query($hq, q{SELECT broker_drop_service('office'); SELECT broker_create_service('office', 'office_queue', '{DEFAULT}')});
poll_until($hq, q{SELECT bool_and(due > now() + '1 day') FROM broker_internal.task WHERE kind = 'c'});
deliver($hq, pack_frame(new_frame(broker_id($hq), %$frame, sent_at => new_frame('00')->{sent_at})));
is(query($hq, 'SELECT count(*) FROM office_queue'), '0', 'a late opening does not run the dialog again');

# A false answer
create_tap($hub);
declare_server($shop, 'tap', $hub->port, to_dbname => 'tap');
query($shop, q{SELECT broker_create_route('tap', 'tap', 'tapped')});
$stuck = begin_dialog($shop, q{'till', 'tapped'}, 'x');
status_like($shop, $stuck, 'answer from "tap" is malformed', 'a malformed answer is not believed');

# What a later release may add
query($shop, "SELECT broker_end_conversation('$stuck', cleanup => true)");
my $later = new_frame(broker_id($hq), to_service => 'office', extension => 'news', messages('DEFAULT', 'later'));
my $answer = deliver($hub, pack_frame($later));
is("$answer->{verdict} $answer->{received} [$answer->{extension}]", 't 1 []', 'an extension is ignored, and not echoed');
for my $field (qw(kind security))
{
	like(deliver($hub, pack_frame($later, $field => 'z', salt => $field eq 'kind' ? q{} : 'x' x 32))->{text},
		qr/needs a later release/, "a frame of an unknown $field waits, and fails no batch");
}
declare_server($hub, 'tap', $hub->port, to_dbname => 'tap');
query($hub, q{SELECT broker_create_route('tap', 'tap', 'tapped')});
set_reply($hub, verdict => 't', extension => 'reply');
$batch = pack_frame($later, to_service => 'tapped', kind => 'z');
is(deliver($hub, $batch)->{extension}, 'reply', "a forwarder passes on an answer's extension");
is(query($hub, q{SELECT encode(batch, 'hex') FROM batches WHERE get_byte(batch, 4) < 8}, dbname => 'tap'),
	unpack('H*', $batch =~ s/\x08/\x07/r), 'and a frame that it does not understand');
like(($hq->psql('postgres', q{CALL broker.deliver('SBW\002')}, extra_params => [ '-v', 'VERBOSITY=sqlstate' ]))[2],
	qr/ERROR:  0A000/, 'a later version of the format has an error of its own');

# A hop that needs longer for a part of a large batch than a forwarder first allows for all of it.
query(
	$hub, q{
	CREATE OR REPLACE PROCEDURE broker.deliver(INOUT batch bytea, more boolean) LANGUAGE sql SECURITY DEFINER
	AS 'SELECT pg_sleep(3.5) WHERE more; SELECT CASE WHEN NOT more THEN reply END FROM public.reply'}, dbname => 'tap');
$batch = unpack 'H*', pack_frame($later, to_service => 'tapped', messages('DEFAULT', 'x' x 2_100_000));
is( query(
		$hub, qq{
		SET log_statement = none;
		CREATE PROCEDURE insist(batch bytea, INOUT verdict text) LANGUAGE plpgsql AS \$\$
		DECLARE
			answer bytea;
		BEGIN
			FOR attempt IN 1 .. 8 LOOP
				answer := batch;
				CALL broker.deliver(answer, false);
				verdict := chr(get_byte(answer, 4));
				EXIT WHEN verdict <> 'p';
				PERFORM pg_sleep(0.3);	-- as a transmitter does
			END LOOP;
		END \$\$;
		SET ROLE link;
		CALL insist('\\x$batch', NULL)}),
	't',
	'a slow hop gets a large batch in the end');

# The configuration service
add_service($shop, 'config');
query(
	$shop, q{
	SELECT broker_create_service('SQL/ServiceBroker/BrokerConfiguration', 'config_queue',
		'{http://schemas.microsoft.com/SQL/ServiceBroker/BrokerConfigurationNotice}');
	SELECT broker_end_conversation(conversation_handle, cleanup => true) FROM broker.conversation_endpoints;
	SELECT broker_create_route('config', 'LOCAL', 'SQL/ServiceBroker/BrokerConfiguration');
});
query($hub, q{SELECT broker_create_service('a<b', 'depot_queue', '{DEFAULT}')});
$handle = begin_dialog($shop, q{'till', 'a<b'}, 'asked') for 1 .. 2;
eventually_is($shop, q{SELECT xpath('/*[local-name() = "MissingRoute"]/*/text()', message_text::xml) FROM config_queue},
	'{a&lt;b}', 'a missing route is asked for, once');
like(status_of($shop, $handle), qr/has been asked for a route/, 'and the dialog waits');
query($shop, q{SELECT broker_create_route('found', 'hub', 'a<b'), broker_end_conversation(conversation_handle) FROM broker_receive('config_queue')});
eventually_is($hub, q{SELECT count(*) FROM depot_queue WHERE message_text = 'asked'}, '2', 'until the route is made');
eventually_is($shop, 'SELECT count(*) FROM broker.conversation_endpoints WHERE is_system', '0', 'the request is then ended');

done_testing();
