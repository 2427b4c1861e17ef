# Joins the brokers of two servers.
package Bench::Link;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);

use Bench::Process;

our @EXPORT_OK = qw(link_servers);

# Takes a superuser's connection to each. The service "sender" of the first can then reach
# "plain" and, with full dialog security, "secured". On both sides the queue is "queue".
sub link_servers
{
	my ($from, $to) = @_;
	my $host = $to->value('SHOW unix_socket_directories');
	my $name = $to->value('SELECT current_database()');
	my $keys = Bench::Process::scratch_path('key');

	for my $side ([ $from, 'near' ], [ $to, 'far' ])
	{
		my ($session, $own) = @$side;

		Bench::Process->run(qw(openssl req -x509 -newkey rsa:2048 -nodes -subj), "/CN=$own",
			'-keyout', "$keys-$own.key", '-out', "$keys-$own.crt");
		$session->query(
			qq{SELECT broker_create_queue('queue');
			SELECT broker_create_certificate('$own', pg_read_file('$keys-$own.crt'), pg_read_file('$keys-$own.key'))}
		);
	}
	$to->query(
		qq{SELECT broker_create_service(name, 'queue', '{DEFAULT}') FROM unnest('{plain,secured}'::text[]) name;
		SELECT broker_create_endpoint('endpoint'), broker_grant_connect('bench');
		SELECT broker_create_certificate('near', pg_read_file('$keys-near.crt'), role => 'bench');
		GRANT INSERT ON queue TO bench});
	$from->query(
		qq{SELECT broker_create_service('sender', 'queue');
		CREATE SERVER far FOREIGN DATA WRAPPER broker OPTIONS (host '$host', dbname '$name');
		CREATE USER MAPPING FOR PUBLIC SERVER far OPTIONS (user 'bench');
		SELECT broker_create_route(name, 'far', name) FROM unnest('{plain,secured}'::text[]) name;
		SELECT broker_create_certificate('far', pg_read_file('$keys-far.crt'), role => 'bench');
		SELECT broker_create_remote_service_binding('secured', 'secured', 'bench')});
	return;
}

1;
