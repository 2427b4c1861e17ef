# Peers whose names do not resolve, or that accept and stay silent, hold up no other.
# Neither ends by itself here, so whatever waited for one would wait for ever.
use strict;
use warnings;

use BrokerNetwork;
use BrokerTest;
use IO::Socket::INET;
use MockResolver;
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'the mock resolver needs LD_PRELOAD' if $^O ne 'linux';

my $resolver = MockResolver->new(PostgreSQL::Test::Utils::tempdir);
my $shop = $resolver->with(sub { new_node('shop') });
my $hub = $resolver->with(sub { new_peer('hub', forwarding => 1, settings => { max_files_per_process => 100 }) });
my $hq = new_peer('hq');
my $lookups = "string_to_table(pg_read_file('${\ $resolver->log_path}', 0, 1000000, true), E'\\n') name";

$resolver->check(query($_, q{SELECT split_part(pg_read_file('postmaster.pid'), chr(10), 1)})) for $shop, $hub;

# It has the port of hq, on another address of this machine.
my $silent = IO::Socket::INET->new(LocalAddr => '127.0.0.2', LocalPort => $hq->port, Listen => 512)
  or die "listen: $!";

# Servers PREFIX1 and so on, each with a route for a service of that name. %1$s in HOST is the name too.
sub add_peers
{
	my ($node, $prefix, $count, $host) = @_;

	query(
		$node, qq{
		SELECT format('CREATE SERVER %1\$s FOREIGN DATA WRAPPER broker
				OPTIONS (host ''$host'', port ''${\ $hq->port}'', dbname ''postgres'', connect_timeout ''600'');
			CREATE USER MAPPING FOR PUBLIC SERVER %1\$s OPTIONS (user ''link'', password ''secret'');
			GRANT USAGE ON FOREIGN SERVER %1\$s TO PUBLIC;
			SELECT broker_create_route(''%1\$s'', ''%1\$s'', ''%1\$s'')', '$prefix' || i)
		FROM generate_series(1, $count) i \\gexec});
	return;
}

sub send_to_peers
{
	my ($node, $prefix, $count) = @_;

	query($node, "SELECT broker_send(broker_begin_dialog('till', '$prefix' || i)) FROM generate_series(1, $count) i");
	return;
}

sub arrives
{
	my ($body, $test_name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return eventually_is($hq, "SELECT count(*) FROM office_queue WHERE message_text = '$body'", '1', $test_name);
}

add_service($_, 'till') for $shop, $hub;
add_service($hq, 'office');
query($hq, q{SELECT broker_create_service(s, 'office_queue', '{DEFAULT}') FROM unnest('{late1,depot}'::text[]) s});
add_route($shop, 'office', $hq);
query($shop, q{ALTER SERVER hq OPTIONS (SET host 'hq.test')});
$resolver->answer('hq.test', '127.0.0.1');

# Many at once
add_peers($shop, 'lost', 100, '%1$s.test');
add_peers($shop, 'mute', 100, '127.0.0.2');
send_to_peers($shop, $_, 100) for 'lost', 'mute';
eventually_is($shop, "SELECT count(DISTINCT name) FROM $lookups WHERE name ~ '^lost'", '100', 'many names are looked up at once');
my $handle = begin_dialog($shop, q{'till', 'office'}, 'past');
arrives('past', 'a name that resolves gets past them, and past as many silent peers');

$resolver->answer('lost1.test');
eventually_is($shop, q{SELECT transmission_status ~ 'could not translate host name "lost1.test"'
	FROM broker.transmission_queue WHERE to_service_name = 'lost1'}, 't', 'a name that does not exist becomes the status');
query($shop, q{SELECT broker_end_conversation(conversation_handle, cleanup => true)
	FROM broker.conversation_endpoints WHERE far_service ~ '^mute'});

# A look-up that outlasts the attempts
add_peers($shop, 'late', 1, '%1$s.test');
query($shop, q{ALTER SERVER late1 OPTIONS (SET connect_timeout '1')});
my $late = begin_dialog($shop, q{'till', 'late1'}, 'late');
status_like($shop, $late, 'timeout expired while looking up host name "late1.test"', 'connect_timeout covers the look-up');
query($shop, q{ALTER SERVER late1 OPTIONS (SET connect_timeout '600')});
poll_until($shop, q{SELECT state FROM broker.dm_broker_connections WHERE address = 'late1'}, '2');
$resolver->answer('late1.test', '127.0.0.1');
arrives('late', 'the message goes once the name resolves');
is(query($shop, "SELECT count(*) FROM $lookups WHERE name = 'late1.test'"), '1', 'and the attempts have shared one look-up');

# A mirror
query($shop, q{ALTER SERVER lost2 OPTIONS (SET connect_timeout '1');
	SELECT broker_alter_route('office', 'lost2', mirror_address => 'hq',
		broker_instance => '} . broker_id($hq) . q{')});
query($shop, "SELECT broker_send('$handle', 'mirror')");
arrives('mirror', "the mirror is used while the other's name hangs");
query($shop, q{SELECT broker_alter_route('office', 'hq', reset => '{mirror_address}')});

# A name with several addresses: nothing listens on the first, and the second is silent.
$resolver->answer('several.test', qw(127.0.0.3 127.0.0.2 127.0.0.1));
query($shop, qq{ALTER SERVER hq OPTIONS (SET host 'several.test', connect_timeout '1'); SELECT broker_send('$handle', 'third')});
arrives('third', 'every address of a name gets its turn');

# TLS checks the name, not the address.
my $directory = $hq->data_dir;
system_or_bail('openssl', qw(req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=hq.test),
	'-keyout', "$directory/server.key", '-out', "$directory/server.crt");
chmod 0600, "$directory/server.key";
$hq->append_conf('postgresql.conf', 'ssl = on');
$hq->reload;
$resolver->answer('other.test', '127.0.0.1');
query(
	$shop, qq{ALTER SERVER hq OPTIONS (SET host 'other.test', DROP connect_timeout,
	sslmode 'verify-full', sslrootcert '$directory/server.crt'); SELECT broker_send('$handle', 'secure')});
status_like($shop, $handle, 'does not match host name "other.test"', 'verify-full refuses another name for the same address');
query($shop, q{ALTER SERVER hq OPTIONS (SET host 'hq.test')});
arrives('secure', 'and takes the right one');

# A forwarder
add_route($hub, 'depot', $hq);
query($hub, q{ALTER SERVER hq OPTIONS (SET host 'hq.test')});
add_peers($hub, 'beyond', 10, '%1$s.test');
declare_server($shop, 'hub', $hub->port);
query($shop, q{SELECT broker_create_route('all', 'hub')});
send_to_peers($shop, 'beyond', 10);
eventually_is($shop, q{SELECT count(*) FROM broker.transmission_queue WHERE transmission_status ~ '"beyond\d+", has not answered'},
	'10', 'a forwarder answers for names that hang');
begin_dialog($shop, q{'till', 'depot'}, 'forwarded');
arrives('forwarded', 'and passes on the rest');

# More silent peers than a process has file descriptors for
add_peers($hub, 'mute', 40, '127.0.0.2');
send_to_peers($hub, 'mute', 40);
eventually_is($hub, q{SELECT count(*) > 0 FROM broker.transmission_queue WHERE transmission_status ~ 'max_files_per_process'},
	't', 'a shortage of descriptors is named');
begin_dialog($hub, q{'till', 'depot'}, 'crowded');
arrives('crowded', 'and silent peers make room for one that answers');

ok($_->stop('fast', fail_ok => 1), $_->name . ' shuts down while look-ups hang') for $shop, $hub;
unlike(slurp_file($_->logfile), qr/ERROR|terminated by signal/, $_->name . ' has logged no fault') for $shop, $hub;

done_testing();
