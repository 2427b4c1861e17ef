# A secured dialog between servers of two major versions and two encodings.

use strict;
use warnings;

use BrokerNetwork;
use BrokerTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $new_bindir = $ENV{BROKER_NEW_BINDIR};
my $old = new_peer('old');
my $keys = PostgreSQL::Test::Utils::tempdir();

# These helpers know how to run only the older version, so the newer is run directly.
my $new = PostgreSQL::Test::Cluster->new('new');
my $data = $new->data_dir;

system_or_bail("$new_bindir/initdb", qw(--no-sync --encoding=LATIN1 --no-locale),
	qw(--auth-local=trust --auth-host=scram-sha-256 -D), $data);
$new->append_conf(
	'postgresql.conf', qq{
	listen_addresses = '127.0.0.1'
	unix_socket_directories = '${\ $new->host}'
	port = ${\ $new->port}});
system_or_bail("$new_bindir/pg_ctl", '-D', $data, '-l', $new->logfile, '-w', 'start');
END { local $? = $?; system_log("$new_bindir/pg_ctl", '-D', $data, qw(-m immediate stop)) if $data }

query(
	$new, q{CREATE EXTENSION broker; CREATE ROLE link LOGIN PASSWORD 'secret';
	SELECT broker_create_endpoint('endpoint'), broker_grant_connect('link')});
isnt(query($new, 'SHOW server_version_num'), query($old, 'SHOW server_version_num'), 'the versions differ');

for my $name (qw(old new))
{
	system_or_bail('openssl', qw(req -x509 -newkey rsa:2048 -nodes -subj), "/CN=$name",
		'-keyout', "$keys/$name.key", '-out', "$keys/$name.crt");
}
for my $pair ([ $old, $new ], [ $new, $old ])
{
	my ($node, $peer) = @$pair;
	my ($own, $far) = map { $_->name } @$pair;

	add_service($node, $own);
	declare_server($node, 'peer', $peer->port);
	query(
		$node, qq{
		SELECT broker_create_route('peer', 'peer');
		SELECT broker_create_service(U&'$own \\00e9', '${own}_queue', '{DEFAULT}');
		SELECT broker_create_certificate('own', pg_read_file('$keys/$own.crt'), pg_read_file('$keys/$own.key'));
		SELECT broker_create_certificate('peer', pg_read_file('$keys/$far.crt'), role => 'link');
		SELECT broker_create_remote_service_binding('peer', U&'$far \\00e9', 'link');
	});
}

for my $pair ([ $old, $new ], [ $new, $old ])
{
	my ($node, $peer) = @$pair;
	my ($own, $far) = map { $_->name } @$pair;

	query($node, qq{SELECT broker_send(broker_begin_dialog(U&'$own \\00e9', U&'$far \\00e9'), U&'cr\\00e8me')});
	is( query(
			$peer, qq{SELECT far_service = U&'$own \\00e9', broker_send(conversation_handle, message_text)
			FROM broker_receive('${far}_queue', wait => '50 s')}),
		't|0',
		"a request goes from $own to $far");
	is(query($node, qq{SELECT message_text = U&'cr\\00e8me' FROM broker_receive('${own}_queue', wait => '50 s')}),
		't', 'and its text comes back');
}

done_testing();
