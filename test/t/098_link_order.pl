# Which dialog's messages leave first on a link.
use strict;
use warnings;

use BrokerNetwork;
use BrokerTest;
use Test::More;

my $shop = new_peer('shop');
my $hq = new_peer('hq');

add_service($shop, $_) for qw(bulk urgent);
add_service($hq, 'office');
add_route($shop, 'office', $hq);
query($shop, q{SELECT broker_create_priority('urgent', 10, local_service => 'urgent')});
my ($bulk, $urgent) = map { begin_dialog($shop, "'$_', 'office'", 'hello') } qw(bulk urgent);

# The senders of what arrives from one transaction, in order, once each for a run.
sub arrivals
{
	my ($sends) = @_;
	my $held = 'SELECT count(*) FROM broker.transmission_queue';

	poll_until($shop, $held, '0');
	query($hq, q{SELECT count(*) FROM broker_receive('office_queue', NULL, max_groups => 2)});
	query($shop, "SELECT $sends");
	poll_until($shop, $held, '0');
	return query(
		$hq, q{SELECT string_agg(far_service, ' ' ORDER BY queuing_order)
		FROM (SELECT *, lag(far_service) OVER (ORDER BY queuing_order) FROM office_queue) q
		WHERE far_service IS DISTINCT FROM lag});
}

my $both = join ', ', map { "broker_send_batch('$_', array_fill(repeat('x', 1000), '{2000}'))" } $bulk, $urgent;

like(arrivals($both), qr/^bulk urgent bulk urgent/, 'dialogs take turns');
query($shop, 'SELECT broker_honor_priority(true)');
like(arrivals($both), qr/^urgent bulk\b/, 'a higher priority goes first where it is honored');
query($shop, 'SELECT broker_honor_priority(false)');
is(arrivals("broker_send('$bulk', repeat('x', 50000000)), broker_send('$urgent', 'small')"),
	'urgent bulk', 'a small message passes a large one');

done_testing();
