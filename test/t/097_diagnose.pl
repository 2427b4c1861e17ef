# broker_diagnose() names each fault between two services in turn, and changes nothing.
use strict;
use warnings;

use BrokerNetwork;
use BrokerTest;
use IO::Socket::INET;
use Test::More;

my $shop = new_listening_node('shop');
my $hq = new_peer('hq');

sub finds
{
	my ($expected, $name, $more) = @_;
	my $arguments = q{'till', 'office', 'orders'} . ($more // q{});

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is(query($shop, "SELECT string_agg(code, ' ') FROM broker_diagnose($arguments)"), $expected, $name);
}

sub remedy
{
	my ($code) = @_;

	return query($shop, "SELECT remedy FROM broker_diagnose('till', 'office', 'orders') WHERE code = '$code'");
}

add_service($shop, 'till');
query($_, q{SELECT broker_create_message_type('order')}) for $shop, $hq;
query($shop, q{SELECT broker_create_contract('orders', sent_by_any => '{order}')});
finds('no_service', 'a service that is nowhere');

add_service($shop, 'office');
query($shop, q{SELECT broker_alter_queue('office_queue', status => false)});
finds('contract_not_accepted queue_disabled', 'faults in this database');
query($shop, remedy($_)) for qw(contract_not_accepted queue_disabled);
finds(q{}, 'and none after their remedies');

$shop->psql('postgres', q{SELECT broker_create_route('office', 'hq', 'office')});
finds('no_server', 'a route without a server');
query($shop, "CREATE SERVER hq FOREIGN DATA WRAPPER broker OPTIONS (host '127.0.0.1', port '${\ $hq->port}', dbname 'postgres')");
finds('no_server_access', 'no mapping');
query($shop, q{CREATE USER MAPPING FOR PUBLIC SERVER hq OPTIONS (user 'link', password 'wrong')});
finds('unreachable', 'a refused login');
query($shop, q{ALTER USER MAPPING FOR PUBLIC SERVER hq OPTIONS (SET password 'secret')});
finds('security', 'no binding', ', encryption => true');
finds('unreachable', 'no such service there');
finds('no_service', 'nor in the broker named', ", '${\ broker_id($hq)}'");

query($hq, q{SELECT broker_create_service('office', broker_create_queue('office', status => false))});
finds('far_side_waits', 'a far queue that is off');
query($hq, q{SELECT broker_alter_queue('office', status => true)});
finds('contract_differs', 'no such contract there');
query($hq, q{SELECT broker_create_contract('orders', '{DEFAULT}')});
finds('no_send_right', 'no right to send');
query($hq, 'GRANT INSERT ON office TO link');
query($hq, remedy('contract_not_accepted'));
finds('contract_differs', 'a contract with other types');
query(
	$hq, q{SELECT broker_alter_service('office', drop_contracts => '{orders}'), broker_drop_contract('orders'),
	broker_create_contract('orders', sent_by_any => '{order}'), broker_alter_service('office', add_contracts => '{orders}')});
finds('no_endpoint no_route_back reachable', 'no way back');
query($shop, remedy('no_endpoint'));
add_route($hq, 'till', $shop);
finds('reachable', 'all is well');

my $silent = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 1) or BAIL_OUT("cannot listen: $!");
query($shop, "ALTER SERVER hq OPTIONS (SET port '${\ $silent->sockport}')");
my (undef, $connections, $cancel) = $shop->psql(
	'postgres', q{
	SET statement_timeout = '1s';
	SELECT broker_diagnose('till', 'office', 'orders');
	RESET statement_timeout;
	SELECT count(*) FROM broker.dm_broker_connections WHERE spid = pg_backend_pid()},
	on_error_stop => 0);
like($cancel, qr/statement timeout/, 'a diagnosis can be cancelled');
is($connections, 0, 'and then keeps no connection');

is(query($_, 'SELECT count(*) FROM broker_internal.endpoint'), '0', $_->name . ' has stored nothing') for $shop, $hq;
my (undef, undef, $error) = $shop->psql('postgres',
	q{CREATE ROLE outsider; SET ROLE outsider; SELECT broker_diagnose('till', 'office')});
like($error, qr/permission denied for queue/, 'only one who could send may ask');

done_testing();
