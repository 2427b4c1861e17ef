# Frames and answers that are wrong, and faults of one dialog that must not spread to others.
use strict;
use warnings;

use BrokerNetwork;
use BrokerTest;
use BrokerWire;
use Test::More;

my $shop = new_node('shop');
my $hq = new_peer('hq');
my $hq_id = broker_id($hq);
my $held = 'SELECT count(*) FROM broker_internal.transmission';

add_service($shop, 'till');
add_service($hq, 'office');
add_route($shop, 'office', $hq);
create_tap($hq);
declare_server($shop, 'tap', $hq->port, to_dbname => 'tap');

sub opening
{
	my (%fields) = @_;

	return new_frame($hq_id, to_service => 'office', messages('DEFAULT', 'hello'), %fields);
}

sub verdict_on
{
	my ($frame, %changes) = @_;
	my $answer = deliver($hq, pack_frame($frame, %changes));

	return "$answer->{verdict} $answer->{code} $answer->{text}";
}

sub handle_of
{
	my ($frame) = @_;

	return query($hq, sprintf q{SELECT handle FROM broker_internal.endpoint WHERE conversation_id = '%s'},
		unpack 'H*', $frame->{conversation});
}

# Openings that are not taken
query(
	$hq, q{SELECT broker_create_message_type('receipt'), broker_create_contract('sale', '{DEFAULT}', '{receipt}'),
	broker_alter_service('office', add_contracts => '{sale}')});
for my $case (
	[ 'an unknown type', qr/^r -8428/, messages('unknown', q{}) ],
	[ "a type that is the target's to send", qr/^r -8457/, contract => 'sale', messages('receipt', q{}) ],
	[ 'an initiator without a name', qr/^r -8490/, from_service => q{} ],
	[ 'a lifetime that has expired', qr/^r -8489/, lifetime => 1 ],
	[ 'a frame of a dialog that is gone', qr/^r -8462/, acknowledged => 1 ],
	[ 'an envelope that is none', qr/^w 0 The envelope .* malformed/, security => 'f', salt => 'x' x 32 ],
	[ 'an anonymous reply to nothing', qr/^w 0 .* no longer has the dialog/, security => 'a', salt => 'x' x 32, flags => 0 ])
{
	my ($name, $expected, %fields) = @$case;

	like(verdict_on(opening(%fields)), $expected, $name);
}
query($hq, q{UPDATE broker_internal.service SET queue_id = -queue_id; SELECT broker_enable()});
like(verdict_on(opening()), qr/^w 0 .* is being dropped/, 'a service whose queue has gone');
query($hq, q{UPDATE broker_internal.service SET queue_id = -queue_id; SELECT broker_enable()});
is(query($hq, 'SELECT count(*) FROM broker_internal.endpoint'), '0', 'none of them has left anything');

# The index has no room for the second body.
query($hq, 'CREATE INDEX tight ON broker_internal.message (body)');
my @answers = deliver_all($hq,
	map { pack_frame(opening(messages('DEFAULT', $_))) } 'before', pack('N*', map { rand 2**32 } 1 .. 1000), 'after');
is(join(q{ }, map { $_->{verdict} } @answers), 't w t', 'a frame that raises an error holds up no other');
like($answers[1]{text}, qr/could not store the message: index row size/, 'and its sender hears why');
is(query($hq, q{SELECT string_agg(message_text, ' ' ORDER BY queuing_order) FROM office_queue}),
	'before after', 'the others are stored once');
query($hq, 'DROP INDEX broker_internal.tight');

# Frames for a dialog that is open
my $frame = opening();
my @next = (start => 1, start_stamp => 1);
deliver($hq, pack_frame($frame));
my $handle = handle_of($frame);
like(verdict_on($frame, kind => 'p'), qr/^t/, 'a late probe is answered');
query($hq, q{SELECT broker_alter_queue('office_queue', status => false)});
like(verdict_on($frame, @next), qr/^w 0 .* is disabled/, 'a queue that is off makes it wait');
query($hq, qq{SELECT broker_alter_queue('office_queue', status => true), broker_send('$handle', 'reply')});

my @farewell = (kind => 'f', count => 0, payload => pack 'l> Z*', 1, 'stop');
my $stamp = query($hq, q{SELECT (extract(epoch FROM enqueued_at - '2000-01-01Z') * 1e6)::bigint FROM broker_internal.transmission});
deliver($hq, pack_frame($frame, @farewell));
deliver($hq, pack_frame($frame, @farewell, received => 1, received_stamp => $stamp));
is(query($hq, "SELECT ($held), sum(acknowledged), (SELECT count(*) FROM broker_check()) FROM broker_internal.remote"),
	'0|1|0', 'what a second farewell acknowledges is recorded');

$frame = opening();
deliver($hq, pack_frame($frame));
query($hq, "SELECT broker_end_conversation('${\ handle_of($frame)}', cleanup => true)");
like(verdict_on($frame, @next), qr/^r -8462/, 'a side that was cleaned up takes no more');

$frame = opening();
deliver($hq, pack_frame($frame));
like(verdict_on($frame, @next, acknowledged => 2), qr/^r -28010/, 'a side that has less than it acknowledged fails');

# Answers that would have the sender ask again at once, for ever
$handle = begin_dialog($shop, q{'till', 'office'}, 'first');
poll_until($shop, $held, '0');
set_reply($hq, verdict => 't', broker => pack 'H*', $hq_id =~ s/-//gr);
query($shop, "SELECT broker_alter_route('office', 'tap'), broker_send('$handle', 'second')");
status_like($shop, $handle, 'took fewer messages', 'an answer that takes nothing makes the sender wait');
my $named = begin_dialog($shop, q{'till', 'office', broker_instance => gen_random_uuid()::text}, 'x');
query($shop, "SELECT broker_end_conversation('$handle', cleanup => true)");
status_like($shop, $named, 'from another broker', 'so does one from a broker that was not asked');
query($shop, "SELECT broker_end_conversation('$named', cleanup => true), broker_alter_route('office', 'hq')");

# What follows a refused part of a batch starts inside a body, and must not be read as a batch.
$handle = begin_dialog($shop, q{'till', 'office'}, 'first');
poll_until($shop, $held, '0');
query(
	$hq, q{
	CREATE SEQUENCE refusals;
	CREATE OR REPLACE PROCEDURE broker.deliver(INOUT batch bytea, more boolean) LANGUAGE plpgsql SECURITY DEFINER AS $$
	BEGIN
		IF more THEN
			RAISE 'refusal % %', nextval('public.refusals'), pg_sleep(0.05);
		END IF;
		INSERT INTO public.batches (batch) VALUES (batch);
	END $$}, dbname => 'tap');
query($shop, "SELECT broker_alter_route('office', 'tap'), broker_send('$handle', repeat('x', 2 * 1024 * 1024))");
poll_until($hq, 'SELECT last_value > 2 FROM refusals', 't', dbname => 'tap');
is(query($hq, q{SELECT count(*) FROM batches WHERE position('SBW' IN batch) <> 1}, dbname => 'tap'),
	'0', 'no part is sent after one that was refused');
query($shop, q{SELECT broker_alter_route('office', 'hq')});
eventually_is($hq, 'SELECT max(length(message_body)) FROM office_queue', 2 * 1024 * 1024, 'the whole arrives later');

# The rest is between two databases of one server.
my @jis = (dbname => 'jis');
my $to_shop = "broker_instance => '${\ broker_id($shop)}'";
query($shop, q{CREATE DATABASE jis ENCODING 'EUC_JIS_2004' TEMPLATE template0});
query($shop, 'CREATE EXTENSION broker', @jis);
add_service($shop, 'kiosk', @jis);

# Held messages that raise an error whenever they are read
my @handles = map { begin_dialog($shop, q{'kiosk', 'till'}, 'first', @jis) } 1 .. 3;
poll_until($shop, $held, '0', @jis);
query(
	$shop, qq{BEGIN;
	SELECT broker_multicast('{${\ join ',', @handles}}', 'sound');
	UPDATE broker_internal.transmission SET message_type_id = 99999 WHERE handle <> '$handles[2]';
	COMMIT;
	SELECT broker_enable()}, @jis);
eventually_is($shop, q{SELECT count(*) FROM till_queue WHERE message_text = 'sound'}, '1', 'damaged dialogs hold up no other');
is(query($shop, q{SELECT count(*) FROM broker.transmission_queue WHERE transmission_status ~ 'could not be sent: message type'}, @jis),
	'2', 'and each has the error as its status');

# Text that has no place on the wire as it is.  This character takes six bytes in UTF-8, and
# roles are shared by databases of any encoding.
begin_dialog($shop, qq{'kiosk', repeat(E'\\xa4\\xf7', 256), $to_shop}, 'x', @jis);
eventually_is($shop, 'SELECT code FROM kiosk_queue, broker_error_details(message_body)',
	'-8490', 'a name that grows too long is merely not found', @jis);
query(
	$shop, q{REVOKE CONNECT ON DATABASE postgres FROM PUBLIC;
	DO $$ BEGIN EXECUTE format('CREATE ROLE %1$s; ALTER VIEW kiosk_queue OWNER TO %1$s', E'\xa4\xf7'); END $$}, @jis);
$handle = begin_dialog($shop, "'kiosk', 'till', $to_shop", 'x', @jis);
status_like($shop, $handle, 'lacks the CONNECT privilege', "a role's name in another encoding spoils no answer", @jis);

# LOCAL comes first, so this dialog waits until every database has said what it has.
query($shop, 'CREATE DATABASE damaged');
query($shop, 'CREATE EXTENSION broker; ALTER TABLE broker_internal.remote RENAME TO mislaid', dbname => 'damaged');
query($shop, q{SELECT broker_alter_route('office', reset => '{service_name}')});
begin_dialog($shop, q{'till', 'office'}, 'past');
eventually_is($hq, q{SELECT count(*) FROM office_queue WHERE message_text = 'past'}, '1',
	'a database that cannot be read holds up no search');

done_testing();
