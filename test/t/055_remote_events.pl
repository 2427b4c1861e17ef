# Events reach another database or another server by ordinary routing.

use strict;
use warnings;

use BrokerEvents;
use BrokerNetwork;
use BrokerTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $SENDER = 'http://schemas.microsoft.com/SQL/Notifications/EventNotificationService';
my @PATHS = qw(EventType ObjectName);
my @OTHER = (dbname => 'other');

my $shop = new_peer('shop');
my $hq = new_peer('hq');
query($shop, 'CREATE DATABASE other');
query($shop, 'CREATE EXTENSION broker', @OTHER);
create_audit($shop, @OTHER);
create_audit($hq);
query($hq, 'GRANT INSERT ON audit TO link');

my ($near, $far) = (broker_id($shop, @OTHER), broker_id($hq));
query(
	$shop, qq{
	SELECT broker_create_event_notification('near', '{DDL_TABLE_EVENTS}', 'audit', broker_instance => '$near');
	SELECT broker_create_event_notification('far', '{DDL_SSB_EVENTS, DDL_DATABASE_SECURITY_EVENTS}', 'audit',
		broker_instance => '$far');
	CREATE TABLE a (); DROP TABLE a});
events_are($shop, \@PATHS, [ 'CREATE_TABLE a', 'DROP_TABLE a' ], 'events reach another database', @OTHER);

query($shop, q{SELECT broker_end_conversation(conversation_handle, 7, 'enough') FROM broker.conversation_endpoints},
	@OTHER);
poll_until($shop, q{SELECT count(*) FROM broker.conversation_endpoints WHERE state = 'CO'}, 0);
query($shop, 'CREATE TABLE b ()');
events_are($shop, \@PATHS, ['CREATE_TABLE b'], 'on a new dialog once the receiver has broken one off', @OTHER);

my $directory = PostgreSQL::Test::Utils::tempdir();
system_or_bail('openssl', qw(req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=shop),
	'-keyout', "$directory/key", '-out', "$directory/certificate");
my ($key, $certificate) = map { slurp_file("$directory/$_") } qw(key certificate);

declare_server($shop, 'hq', $hq->port);
declare_server($hq, 'shop', $shop->port);
query($hq, "SELECT broker_create_route('back', 'shop', '$SENDER')");
query(
	$shop, qq{
	SELECT broker_create_certificate('own', '$certificate', '$key');
	SELECT broker_create_remote_service_binding('binding', 'elsewhere', 'link');
	SELECT broker_alter_endpoint('endpoint', forwarding => true);
	SELECT broker_create_route('hq', 'hq', 'audit', '$far')});
poll_until($hq, 'SELECT count(*) FROM events', 6);
is( query($hq, q{SELECT value(event, './/CommandText') FROM events WHERE value(event, 'ObjectName') = 'own'}),
	q{SELECT broker_create_certificate('******', '******', '******')},
	'a private key is withheld');
events_are(
	$hq, \@PATHS,
	[   'CREATE_USER_MAPPING public on server hq', 'GRANT_DATABASE hq', 'CREATE_CERTIFICATE own',
		'CREATE_REMOTE_SERVICE_BINDING binding', 'ALTER_ENDPOINT endpoint', 'CREATE_ROUTE hq'
	],
	'events wait for a route, and then reach another server');

query($shop, q{BEGIN; CREATE SCHEMA last; SELECT broker_drop_event_notification('far'); COMMIT});
eventually_is($hq, 'SELECT message_type_id FROM audit ORDER BY queuing_order',
	"4\n2", 'a dropped notification still delivers its last event, and its end');

done_testing();
