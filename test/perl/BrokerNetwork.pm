# Helpers for tests with several servers. Each has its broker in the database "postgres".
package BrokerNetwork;

use strict;
use warnings;

use BrokerTest;
use Exporter qw(import);
use Test::More;

our @EXPORT = qw(new_listening_node new_peer declare_server add_route add_service begin_dialog broker_id
  status_of status_like);

# new_listening_node(NAME, OPTIONS): as new_node, and taking passwords on loopback too.
sub new_listening_node
{
	my ($name, %options) = @_;
	my $node = new_node($name, %options,
		settings => { listen_addresses => '127.0.0.1', %{ $options{settings} // {} } });

	unlink $node->data_dir . '/pg_hba.conf';
	$node->append_conf('pg_hba.conf',
		"local all all trust\nlocal replication all trust\nhost all all 127.0.0.1/32 scram-sha-256");
	$node->reload;
	return $node;
}

# new_peer(NAME, OPTIONS): the same, with an endpoint, and a role "link" that has the
# password "secret" and the connect right.
#
#   forwarding => 1   the endpoint forwards
sub new_peer
{
	my ($name, %options) = @_;
	my $node = new_listening_node($name, %options);
	my $forwarding = $options{forwarding} ? 'true' : 'false';

	query(
		$node, qq{
		CREATE ROLE link LOGIN PASSWORD 'secret';
		SELECT broker_create_endpoint('endpoint', forwarding => $forwarding);
		SELECT broker_grant_connect('link');
	});
	return $node;
}

# declare_server(FROM, NAME, PORT, OPTIONS): a foreign server that anybody may use as "link".
sub declare_server
{
	my ($from, $name, $port, %options) = @_;
	my $dbname = $options{to_dbname} // 'postgres';

	query(
		$from, qq{
		CREATE SERVER $name FOREIGN DATA WRAPPER broker
			OPTIONS (host '127.0.0.1', port '$port', dbname '$dbname');
		CREATE USER MAPPING FOR PUBLIC SERVER $name OPTIONS (user 'link', password 'secret');
		GRANT USAGE ON FOREIGN SERVER $name TO PUBLIC;
	}, %options);
	return;
}

# add_route(FROM, SERVICE, TO): a route named after the service, through a server named after TO.
sub add_route
{
	my ($from, $service, $to, %options) = @_;
	my $server = $to->name;

	declare_server($from, $server, $to->port, %options)
	  if !query($from, "SELECT count(*) FROM pg_foreign_server WHERE srvname = '$server'", %options);
	query($from, "SELECT broker_create_route('$service', '$server', '$service')", %options);
	return;
}

# add_service(NODE, NAME): a service on NAME_queue, to which anybody may send.
sub add_service
{
	my ($node, $name, %options) = @_;

	query(
		$node, qq{
		SELECT broker_create_queue('${name}_queue');
		SELECT broker_create_service('$name', '${name}_queue', '{DEFAULT}');
		GRANT INSERT ON ${name}_queue TO PUBLIC;
	}, %options);
	return;
}

# begin_dialog(NODE, ARGUMENTS, BODY): begins a dialog, sends the body, and returns the handle.
sub begin_dialog
{
	my ($node, $arguments, $body, %options) = @_;

	return query($node,
		"SELECT h FROM broker_begin_dialog($arguments) h, broker_send(h, '$body')", %options);
}

sub broker_id
{
	my ($node, %options) = @_;

	return query($node, 'SELECT service_broker_guid FROM broker.databases', %options);
}

sub status_of
{
	my ($node, $handle, %options) = @_;

	return query($node, "SELECT broker_get_transmission_status('$handle')", %options);
}

# status_like(NODE, HANDLE, PATTERN, TEST_NAME): waits for a status that matches, as a test.
sub status_like
{
	my ($node, $handle, $pattern, $test_name, %options) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return eventually_is(
		$node,
		"SELECT CASE WHEN s ~ \$p\$$pattern\$p\$ THEN 'matches' ELSE s END
		FROM broker_get_transmission_status('$handle') s", 'matches', $test_name, %options);
}

1;
