# Runs the shell examples of the pages on routing and on dialog security, on two servers.
use strict;
use warnings;

use BrokerNetwork;
use BrokerTest;
use PostgreSQL::Test::Utils;
use Test::More;

my %nodes = map { $_ => new_listening_node($_, extension => 0) } qw(shop hq);
my ($shop, $hq) = @nodes{qw(shop hq)};
my $directory = PostgreSQL::Test::Utils::tempdir();

local $ENV{SHOP} = $shop->connstr('postgres');
local $ENV{HQ} = $hq->connstr('postgres');

for my $case ([ 'routing', '12 mugs', 'none' ], [ 'security', '3 teapots', 'full' ])
{
	my ($page, $body, $security) = @$case;
	my ($script) = slurp_file("docs/$page.md") =~ /^```sh\n(.*?)^```/ms;

	cmp_ok($script =~ tr/\n//, '<', 20, 'the example is under 20 lines') if $page eq 'security';
	$script =~ s/host '(\w+)[.]example'/host '127.0.0.1', port '${\ $nodes{$1}->port}'/g;
	$script =~ s/^psql /psql -X -v ON_ERROR_STOP=1 /gm;
	command_ok([ 'sh', '-ec', "cd '$directory'\n$script" ], "the example of $page.md runs");
	is( query(
			$hq, q{SELECT message_text, broker_send(conversation_handle, 'thanks')
			FROM broker_receive('orders', wait => '50 s')}),
		"$body|0",
		'its message arrives');
	eventually_is($shop, 'SELECT security FROM till JOIN broker.conversation_endpoints USING (conversation_handle)',
		$security, "and a reply, with security $security");
	query($shop, q{SELECT broker_receive('till')});
}

command_like([ 'examples/cluster/run' ], qr/^ +0 [|] +0 [|] +0$/m, 'the cluster demo loses and repeats nothing');

done_testing();
