# Dialogs between two servers: logins, TLS, rights, and what the status says at each fault.
use strict;
use warnings;

use BrokerNetwork;
use BrokerTest;
use POSIX ();
use PostgreSQL::Test::Utils;
use Test::More;

my $shop = new_peer('shop');
my $hq = new_peer('hq', settings => { 'broker.trace' => 'on' });
my $port = $hq->port;

add_service($shop, 'till');
add_service($hq, 'office');
query($shop, 'CREATE ROLE clerk LOGIN; ALTER VIEW till_queue OWNER TO clerk');

# Each fault in turn, with one message waiting behind them all.
query($shop, q{SELECT broker_drop_route('AutoCreatedLocal')});
my $handle = begin_dialog($shop, q{'till', 'office'}, 'first');
status_like($shop, $handle, 'No route matches the service "office"', 'no route');
$shop->psql('postgres', q{SELECT broker_create_route('office', 'TCP://hq.example:4022', 'office')});
status_like($shop, $handle, 'No foreign server .* hq.example:4022', 'no server');
query(
	$shop, qq{CREATE SERVER hq FOREIGN DATA WRAPPER broker
	OPTIONS (host '127.0.0.1', port '$port', dbname 'postgres', alias 'HQ.example:4022')});
status_like($shop, $handle, 'Role "clerk" lacks the USAGE privilege', 'a server that was not granted');
query($shop, 'GRANT USAGE ON FOREIGN SERVER hq TO clerk');
status_like($shop, $handle, 'Role "clerk" has no user mapping', 'no mapping');
query($shop, q{CREATE USER MAPPING FOR clerk SERVER hq OPTIONS (user 'link')});
status_like($shop, $handle, 'needs a password', 'no password');
query($shop, q{ALTER USER MAPPING FOR clerk SERVER hq OPTIONS (password 'mistaken')});
status_like($shop, $handle, 'password authentication failed', 'a refused login');
unlike(status_of($shop, $handle), qr/mistaken/, 'the status has no password');
is(query($shop, q{SELECT state_desc IN ('CLOSED', 'CONNECTING'), address, last_error ~ 'authentication failed' FROM broker.dm_broker_connections}),
	't|hq|t', 'the connection view agrees');

query($hq, q{SELECT broker_revoke_connect('link'), broker_alter_endpoint('endpoint', state => 'stopped'),
	broker_alter_queue('office_queue', status => false), broker_disable()});
query($shop, q{ALTER USER MAPPING FOR clerk SERVER hq OPTIONS (SET password 'secret')});
status_like($shop, $handle, 'lacks the connect right', 'no connect right');

# Any change of a route cuts the back-off short.
sub retry_now { query($shop, q{SELECT broker_alter_route('office', lifetime => '1 day')}); return }

query($hq, q{SELECT broker_grant_connect('link')});
retry_now();
status_like($shop, $handle, 'endpoint "endpoint" is not started', 'a stopped endpoint');
query($hq, q{SELECT broker_alter_endpoint('endpoint', state => 'started')});
retry_now();
status_like($shop, $handle, 'broker is disabled in the target database', 'a disabled broker');
query($hq, 'SELECT broker_enable()');
retry_now();
status_like($shop, $handle, 'queue public.office_queue is disabled', 'a queue that is off');
is(query($hq, 'SELECT count(*) FROM broker.conversation_endpoints'), '0', 'nothing has changed there');
query($hq, q{SELECT broker_alter_queue('office_queue', status => true)});
retry_now();
eventually_is($hq, 'SELECT message_text FROM office_queue', 'first', 'the message arrives over SCRAM');
status_like($shop, $handle, '^$', 'and the status is empty');

my $far = query($hq, q{SELECT conversation_handle FROM broker_receive('office_queue'), broker_send(conversation_handle, 'reply')});
status_like($hq, $far, 'no route to the broker instance', 'a reply needs a route of its own');
add_route($hq, 'till', $shop);
eventually_is($shop, 'SELECT message_text FROM till_queue', 'reply', 'and then arrives');
like(slurp_file($hq->logfile), qr/broker: conversation \S+ is held: There is no route/, 'broker.trace logs routing');

# An ordinary role cannot borrow the server's own identity.
query($shop, 'GRANT USAGE ON FOREIGN DATA WRAPPER broker TO clerk');
for my $option (q{password_required 'false'}, q{sslkey 'server.key'}, q{passfile '.pgpass'})
{
	my (undef, undef, $error) = $shop->psql('postgres',
		"SET ROLE clerk; ALTER USER MAPPING FOR clerk SERVER hq OPTIONS ($option)");
	like($error, qr/only a superuser may set option/, "$option is for superusers");
}
query($shop, q{ALTER SERVER hq OPTIONS (SET host '} . $hq->host . q{'); } . "SELECT broker_send('$handle', 'second')");
status_like($shop, $handle, 'asked for no password', 'a login without a password is not used');

query(
	$shop, q{ALTER SERVER hq OWNER TO clerk; CREATE USER MAPPING FOR PUBLIC SERVER hq;
	SELECT broker_create_service('admin', broker_create_queue('admin'))});
my $admin = begin_dialog($shop, q{'admin', 'office'}, 'x');
status_like($shop, $admin, 'needs a password', "not even for a superuser's queue, on another's server");
query($shop, "SELECT broker_end_conversation('$admin', cleanup => true)");

# TLS
my $directory = $hq->data_dir;
system_or_bail('openssl', qw(req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=hq.example),
	'-keyout', "$directory/server.key", '-out', "$directory/server.crt");
chmod 0600, "$directory/server.key";
$hq->append_conf('postgresql.conf', 'ssl = on');
$hq->restart;
query(
	$shop, qq{ALTER SERVER hq OPTIONS (SET host 'other.example', hostaddr '127.0.0.1',
	sslmode 'verify-full', sslrootcert '$directory/server.crt')});
status_like($shop, $handle, 'does not match host name', 'verify-full refuses the wrong name');

# libpq would wait for ever on a pipe, and no other route would be served.
my $pipe = "$directory/pipe";
POSIX::mkfifo($pipe, oct 600) or die "could not create $pipe: $!";
for my $options ("SET sslrootcert '$pipe'", "SET sslrootcert '$directory/server.crt', sslcrl '$pipe'")
{
	my ($option) = $options =~ /(\w+) '\Q$pipe\E'/;

	query($shop, "SET ROLE clerk; ALTER SERVER hq OPTIONS ($options)");
	status_like($shop, $handle, "option $option does not name a regular file", "$option cannot be a pipe");
}
query($shop, q{ALTER SERVER hq OPTIONS (SET host 'hq.example', DROP sslcrl)});
eventually_is($hq, 'SELECT message_text FROM office_queue', 'second', 'and delivers to the right one');
eventually_is($shop, "SELECT broker_send('$handle') > 0, bool_or(is_encrypted) FROM broker.dm_broker_connections", 't|t', 'over TLS');

# A large body goes in parts, on a link of its own, and keeps its place in its dialog.
query($hq, q{SELECT count(*) FROM broker_receive('office_queue', top => NULL)});
$handle = query(
	$shop, q{SELECT h FROM broker_begin_dialog('till', 'office') h,
	unnest(ARRAY['before', repeat('0123456789', 2000000), 'after']) body, broker_send(h, body) OFFSET 2});
eventually_is($hq, q{SELECT string_agg(length(message_body)::text, ' ' ORDER BY queuing_order),
		bool_or(message_text = repeat('0123456789', 2000000)) FROM office_queue WHERE message_body IS NOT NULL},
	'6 20000000 5|t', 'a 20 MB body arrives whole and in order');

# The far side checks contracts and bodies for itself.
my $types = q{SELECT broker_create_message_type('order', validation => '%s');
	SELECT broker_create_contract('%s', sent_by_initiator => '{order}')};
query($shop, sprintf $types, 'none', 'orders');
query($shop, q{SELECT broker_create_contract('unknown', sent_by_initiator => '{order}')});
query($hq, sprintf($types, 'well_formed_xml', 'orders') . q{; SELECT broker_alter_service('office', add_contracts => '{orders}')});
for my $case ([ 'unknown', '-8425' ], [ 'orders', '-9615' ])
{
	my ($contract, $code) = @$case;

	$handle = query(
		$shop, qq{SELECT h FROM broker_begin_dialog('till', 'office', '$contract') h,
		broker_send_batch(h, ARRAY['<a/>', '<a>'], 'order')});
	eventually_is($shop, "SELECT code FROM till_queue, broker_error_details(message_body)
		WHERE conversation_handle = '$handle' AND message_type_id = 1", $code, "refusal $code fails the dialog");
}
is(query($hq, q{SELECT string_agg(message_type_id::text, ' ' ORDER BY queuing_order) ~ '^\d{5} 1$' FROM office_queue WHERE service_contract_name = 'orders'}),
	't', 'the target has the valid message and an Error');

# Names and texts cross between encodings.
query($hq, q{CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0});
my @latin = (dbname => 'latin');
query($hq, 'CREATE EXTENSION broker', @latin);
add_service($hq, 'cafe', @latin);
query($hq, q{SELECT broker_create_service(U&'caf\00e9', 'cafe_queue', '{DEFAULT}')}, @latin);
query($shop, q{SELECT broker_alter_route('office', reset => '{service_name}')});
query($hq, q{SELECT broker_create_endpoint('closed', 'stopped')}, @latin);
$handle = query($shop, q{SELECT h FROM broker_begin_dialog('till', U&'caf\00e9') h, broker_send(h, U&'cr\00e8me')});
status_like($shop, $handle, 'endpoint of the target database is not started', 'a stopped endpoint keeps out what comes by another');
query($hq, q{SELECT broker_drop_endpoint('closed')}, @latin);
eventually_is($hq, q{SELECT message_text = U&'cr\00e8me' FROM cafe_queue}, 't',
	'a message goes on to a LATIN1 database of the far cluster', @latin);
query($shop, "SELECT broker_end_conversation('$handle', 1, U&'\\00e9\\4e16')");
eventually_is($hq, q{SELECT description = U&'\00e9?' FROM cafe_queue, broker_error_details(message_body) WHERE message_type_id = 1},
	't', 'and so does an error that it cannot wholly spell', @latin);

done_testing();
