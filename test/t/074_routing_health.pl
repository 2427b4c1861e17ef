# As 070_health.pl, for the faults of routes and certificates, and of dialogs between servers.

use strict;
use warnings;

use BrokerHealth;
use BrokerNetwork;
use BrokerTest;
use PostgreSQL::Test::Utils;
use Test::More;

my ($shop, $hq) = map { new_peer($_) } qw(shop hq);
my $dir = PostgreSQL::Test::Utils::tempdir();

add_service($shop, 'till');
add_service($hq, 'office');
declare_server($shop, 'hq', $hq->port);
add_route($hq, 'till', $shop);

sub arrives
{
	my ($body) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return eventually_is($hq, "SELECT count(*) FROM office_queue WHERE message_text = '$body'",
		1, "\"$body\" then arrives");
}

# Returns psql expressions for the certificate and its key.
sub certificate
{
	my ($name, $days) = @_;

	system_or_bail(qw(openssl genrsa -out), "$dir/$name.key", 2048);
	system_or_bail(qw(openssl x509 -new -subj), "/CN=$name", -days => $days,
		-signkey => "$dir/$name.key", -out => "$dir/$name.crt");
	return (certificate_pem => "`cat $dir/$name.crt`", private_key_pem => "`cat $dir/$name.key`");
}

sub create_certificate
{
	my ($name, $days, $role) = @_;
	my %pem = certificate($name, $days);

	query(
		$shop, "\\set pem $pem{certificate_pem}\n\\set key $pem{private_key_pem}\n"
		  . "SELECT broker_create_certificate('$name', :'pem', :'key', '$role')");
	return;
}

# Routes.

query($shop, q{SELECT broker_drop_route('AutoCreatedLocal')});
begin_dialog($shop, q{'till', 'office'}, 'unrouted');
is_cured($shop, 'error', 'held_no_route', 'till', '1 message .* No route matches',
	with => { name => 'head_office', server => 'hq' });
arrives('unrouted');
eventually_is($shop, q{SELECT * FROM broker_health('0')}, '', 'an acknowledged message is not held');

query($shop, q{SELECT broker_alter_route('head_office', address => 'TCP://hq.invalid:4022')});
begin_dialog($shop, q{'till', 'office'}, 'astray');
is_named($shop, 'warning', 'held_undelivered', 'till', '1 message .* No foreign server', older_than => '1 h');
like(
	query($shop, 'SELECT broker_diagram()'),
	qr{(n\d+)\(\["office"\]\) .* (n\d+)\{\{"head_office<br/>at\ TCP\S+<br/>!\ route_no_server" .* \1\ -->\ \2\n}sx,
	'the diagram has the route and its fault');
is_cured($shop, 'error', 'route_no_server', 'head_office', 'hq.invalid:4022', with => { server => 'hq' });
arrives('astray');

query($shop, q{SELECT broker_alter_route('head_office', lifetime => '40 days')});
is_well($shop, 'a route that expires in 40 days is no fault');
query($shop, q{SELECT broker_alter_route('head_office', lifetime => '50 hours')});
is_cured($shop, 'warning', 'route_expiring', 'head_office', 'expires in 2 days');
query($shop, q{SELECT broker_alter_route('head_office', lifetime => '1 s')});
is_cured($shop, 'warning', 'route_expired', 'head_office', 'expired .* ago');

# What the far side says. The remedy there cures both.

query($hq, q{SELECT broker_alter_endpoint('endpoint', state => 'stopped')});
begin_dialog($shop, q{'till', 'office'}, 'refused');
my $remedy = is_named($shop, 'error', 'held_undelivered', 'till', 'endpoint "endpoint" is not started');
like(query($shop, $remedy), qr/is not started/, 'its remedy is a diagnosis, which finds the cause');
is(query($shop, 'SELECT broker_cleanup_conversations(states => NULL, dry_run => true)'),
	2, 'clean-up would spare the dialog that has yet to deliver');
is_cured($hq, 'warning', 'endpoint_stopped', 'endpoint', 'not started');
arrives('refused');

query($hq, q{SELECT broker_end_conversation(conversation_handle) FROM broker.conversation_endpoints});
is_cured($shop, 'warning', 'half_ended', 'till', '3 ended by the far side');
is( query(
		$shop, q{SELECT count(*) FROM broker.counters WHERE value > 0 AND name IN
		('connections_opened', 'transport_bytes_sent', 'enqueued_transport_messages')}),
	3, 'the transport is counted');

# Certificates and bindings.

query($shop, 'CREATE ROLE soon; CREATE ROLE late');
create_certificate('soon', 10, 'soon');
is_cured($shop, 'warning', 'certificate_expiring', 'soon', 'expires in 9 days',
	with => { name => 'soon_again', certificate('soon_again', 365) });
create_certificate('late', 0, 'late');
is_cured($shop, 'error', 'certificate_expired', 'late', 'expired .* ago',
	with => { name => 'late_again', certificate('late_again', 365) });
is_well($shop, 'a certificate with a successor is no fault');

begin_dialog($shop, q{'till', 'office', encryption => true}, 'secret');
is_cured($shop, 'error', 'held_no_binding', 'till', 'no remote service binding',
	with => { name => 'office', role => 'soon' });

# Without workers, the search of the server's other databases cannot end.

my $lone = new_node('lone', settings => { max_worker_processes => 0 });
query($lone, 'CREATE DATABASE other');
query($lone, 'CREATE EXTENSION broker', dbname => 'other');
query($lone, q{SELECT broker_create_service('office', broker_create_queue('office'), '{DEFAULT}')},
	dbname => 'other');
query(
	$lone, q{
	SELECT broker_create_service('till', broker_create_queue('till'));
	SELECT broker_send(broker_begin_dialog('till', name)) FROM unnest('{office,ofice}'::text[]) name});
my $held = q{SELECT code, problem ~ '"ofice"' FROM broker_health() WHERE code ~ '^held'};
is(query($lone, $held), '', 'a service that is still being sought is not called missing');
query($lone, 'ALTER SYSTEM SET max_worker_processes = 8');
$lone->restart;
query($lone, 'SELECT broker_cleanup_conversations(max_count => 0)');
eventually_is($lone, $held, 'held_no_service|t', 'one that no database has is');

done_testing();
