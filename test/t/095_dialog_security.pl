# Secured dialogs through a forwarder, and what a dishonest one cannot do.
use strict;
use warnings;

use BrokerNetwork;
use BrokerTest;
use BrokerWire;
use PostgreSQL::Test::Utils;
use Test::More;

my $shop = new_peer('shop');
my $hq = new_peer('hq');
my $hub = new_peer('hub', forwarding => 1, settings => { log_statement => 'all', 'broker.trace' => 'on' });
my $keys = PostgreSQL::Test::Utils::tempdir();

sub make_certificate
{
	my ($name, $days) = @_;

	system_or_bail('openssl', qw(req -x509 -newkey rsa:2048 -nodes -subj), "/CN=$name", '-days', $days,
		'-keyout', "$keys/$name.key", '-out', "$keys/$name.crt");
	chmod 0600, "$keys/$name.key";
	return;
}

sub install
{
	my ($node, $name, $role, $more) = @_;

	query($node, "SELECT broker_create_certificate('$name', pg_read_file('$keys/$name.crt'), role => '$role'" . ($more ? ", $more)" : ')'));
	return;
}

sub own { my ($name) = @_; return "private_key_file => '$keys/$name.key'" }
sub retry_now { query($shop, q{SELECT broker_alter_route('office', lifetime => '1 day')}); return }

make_certificate($_, 10) for qw(shop hq other);
make_certificate($_, 20) for qw(shop2 hq2);
add_service($shop, 'till');
add_service($hq, 'office');
add_route($shop, 'office', $hub);
add_route($hub, 'office', $hq);
add_route($hq, 'till', $hub);
add_route($hub, 'till', $shop);
query($_, 'CREATE ROLE shop; CREATE ROLE hq; CREATE ROLE other') for $shop, $hq;
query($shop, 'ALTER VIEW till_queue OWNER TO shop');
query($hq, 'ALTER VIEW office_queue OWNER TO hq');

my $take = q{SELECT string_agg(message_text, ' ') FROM broker_receive('office_queue', NULL, '50 s')};
begin_dialog($shop, q{'till', 'office'}, 'PLAINMARK');
is(query($hq, $take), 'PLAINMARK', 'a dialog without a binding has no security');

# Each thing that is missing holds the message.
query($hq, 'REVOKE INSERT ON office_queue FROM PUBLIC; GRANT INSERT ON office_queue TO shop');
my $handle = begin_dialog($shop, q{'till', 'office', encryption => true}, 'SECRETMARK');
status_like($shop, $handle, 'no remote service binding', 'no binding');
query($shop, q{SELECT broker_create_remote_service_binding('office', 'office', 'hq')});
status_like($shop, $handle, 'Role "shop" has no certificate', 'no certificate of our own');
install($shop, 'shop', 'shop');
status_like($shop, $handle, 'has no private key', 'no private key');
query($shop, q{SELECT broker_alter_certificate('shop', } . own('shop') . ')');
install($shop, 'hq', 'hq', 'active_for_begin_dialog => false');
status_like($shop, $handle, '"hq" is not active', 'an inactive certificate');
query($shop, q{UPDATE broker_internal.certificate SET active = true, valid_until = valid_until - interval '1 year' WHERE name = 'hq'});
status_like($shop, $handle, '"hq" has expired', 'an expired one');
query($shop, q{UPDATE broker_internal.certificate SET valid_from = valid_from + interval '1 year' WHERE name = 'hq'});
status_like($shop, $handle, '"hq" is not valid yet', 'one that is too new');
query($shop, q{SELECT broker_drop_certificate('hq')});
chmod 0644, "$keys/shop.key";
install($shop, 'hq', 'hq');
status_like($shop, $handle, 'must be a regular file with permissions 0600', 'a key file that others may read');
chmod 0600, "$keys/shop.key";
retry_now();
status_like($shop, $handle, "receiver's certificate is not installed", 'a wrong certificate for the target');
install($hq, 'hq', 'hq', own('hq'));
retry_now();
status_like($shop, $handle, "sender's certificate is not installed", 'a signer that the target does not know');
rename "$keys/hq.key", "$keys/away.key";
install($hq, 'shop', 'shop');
retry_now();
status_like($shop, $handle, 'private key file cannot be read', "a target's key file that is missing");
query($hq, 'DROP OWNED BY shop; DROP ROLE shop; CREATE ROLE shop; GRANT INSERT ON office_queue TO shop');
rename "$keys/away.key", "$keys/hq.key";
retry_now();
status_like($shop, $handle, 'role "shop" does not exist at the far side', "a signer whose role is gone");
query($hq, q{ALTER VIEW office_queue OWNER TO other; SELECT broker_alter_certificate('shop', role => 'shop')});
retry_now();
status_like($shop, $handle, "may not receive from the target's queue", "a target's certificate of the wrong role");
query($hq, 'ALTER VIEW office_queue OWNER TO hq');
retry_now();
is(query($hq, $take), 'SECRETMARK', "it arrives, with the rights of the certificate's role");

my $secured = q{FROM broker.conversation_endpoints WHERE security = 'full'};

# The open dialog follows a rename, and the certificate of a dropped role to its next one.
query($shop, 'ALTER ROLE hq RENAME TO renamed; CREATE ROLE hq');
is(query($shop, "SELECT far_principal_id::regrole $secured"), 'renamed', "the far side's role can be renamed");
query(
	$shop, q{DROP ROLE renamed;
	SELECT broker_alter_certificate('hq', role => 'hq'), broker_alter_remote_service_binding('office', 'hq')});
is(query($hq, "SELECT far_principal_id::regrole, broker_send(conversation_handle, 'SECRETMARK') $secured"), 'shop|0', 'the target knows who it is');
is(query($shop, q{SELECT message_text FROM broker_receive('till_queue', 1, '50 s')}), 'SECRETMARK', 'and replies');

# Anonymous
query($shop, q{SELECT broker_alter_remote_service_binding('office', anonymous => true)});
begin_dialog($shop, q{'till', 'office'}, 'SECRETMARK');
is(query($shop, q{SELECT code FROM broker_receive('till_queue', 1, '50 s'), broker_error_details(message_body)}),
	'-8494', "an anonymous dialog has only the login's rights");
query($hq, 'GRANT INSERT ON office_queue TO link');
my $anonymous = begin_dialog($shop, q{'till', 'office'}, 'SECRETMARK');
is(query($hq, $take), 'SECRETMARK', 'and arrives given those');

# Rotation, with both dialogs open
for my $case ([ $shop, $hq, 'shop' ], [ $hq, $shop, 'hq' ])
{
	my ($owner, $peer, $role) = @$case;

	install($owner, "${role}2", $role, own("${role}2") . ', active_for_begin_dialog => false');
	install($peer, "${role}2", $role);
	query($owner, "SELECT broker_alter_certificate('${role}2', active_for_begin_dialog => true)");
	query($_, "SELECT broker_drop_certificate('$role')") for $peer, $owner;
}
$_->restart for $shop, $hq;
query($shop, "SELECT broker_multicast('{$handle,$anonymous}', 'SECRETMARK')");
poll_until($hq, 'SELECT count(*) FROM office_queue', '2');
query($hq, q{SELECT broker_send(conversation_handle, security) FROM broker_receive('office_queue', 2, max_groups => 2)
	JOIN broker.conversation_endpoints USING (conversation_handle)});
eventually_is($shop, q{SELECT string_agg(message_text, ' ' ORDER BY message_text) FROM till_queue}, 'anonymous full',
	'open dialogs carry on under new certificates');
poll_until($shop, 'SELECT count(*) FROM broker.transmission_queue WHERE conversation_handle = ' . "'$handle'", '0');

# The forwarder logs every batch whole.
my $log = slurp_file($hub->logfile);
like($log, qr/${\ unpack 'H*', 'PLAINMARK'}/, 'the forwarder sees a plain body');
unlike($log, qr/SECRETMARK|${\ unpack 'H*', 'SECRETMARK'}/, 'but no secured one');
query($hub, 'CHECKPOINT');
ok(!run_log([ 'grep', '-rq', 'SECRETMARK', $hub->data_dir ]), 'nor does it store one');

for my $node ($shop, $hq)
{
	my ($dump) = run_command([ 'pg_dump', '-d', $node->connstr('postgres') ]);

	ok($dump =~ /BEGIN CERTIFICATE/ && $dump !~ /PRIVATE KEY/, 'a dump has no private key');
	is(query($node, 'SELECT security, length(secret) FROM broker_internal.remote WHERE secret IS NOT NULL'),
		'a|304', 'and its only dialog key is sealed');
}

# A forwarder that keeps a frame, and tries what it can with it.
create_tap($hub);
declare_server($shop, 'tap', $hub->port, to_dbname => 'tap');
my $refused = q{SELECT sum(value) FROM broker.counters WHERE name IN ('corrupted_messages', 'dropped_messages')};
install($hq, 'other', 'other');

for my $case ([ 'full', $handle ], [ 'anonymous', $anonymous ])
{
	my ($mode, $dialog) = @$case;

	query($shop, "SELECT broker_alter_route('office', 'tap'), broker_send('$dialog', 'honest')");
	my ($frame) = captured_frames($hub);
	my $stranger = query($hq, q{SELECT encode(thumbprint, 'hex') FROM broker.certificates WHERE name = 'other'});
	my %attacks = (
		'a changed byte' => [ payload => $frame->{payload} ^ "\0\0\0\1" ],
		'a changed header' => [ start => $frame->{start} + 1 ],
		'an added extension' => [ extension => 'x' ],
		'a swapped header' => [ conversation => scalar reverse $frame->{conversation} ],
		'a wrong certificate' => [ envelope => $frame->{envelope} =~ s/(?<=\A.{4}).{32}/pack 'H*', $stranger/ser ],
		'a downgrade' => [ security => 'n', salt => q{}, envelope => q{}, messages('DEFAULT', 'forged') ]);

	for my $attack (sort keys %attacks)
	{
		my $count = query($hq, $refused);

		is(deliver($hq, pack_frame($frame, @{ $attacks{$attack} }))->{verdict}, 'w', "$mode: $attack is refused");
		is(query($hq, $refused), $count + 1, 'and counted');
	}

	my $answer = deliver($hq, pack_frame($frame));
	my $count = query($hq, $refused);
	deliver($hq, pack_frame($frame));
	is(query($hq, $refused), $count + 1, "$mode: a replay is counted");

	# Even the true answer is good only for the frame that it was given to.
	set_reply($hub, %$answer);
	retry_now();
	status_like($shop, $dialog, 'could not be authenticated', "$mode: an acknowledgement cannot be forged");
	query($shop, q{SELECT broker_alter_route('office', 'hub')});
	status_like($shop, $dialog, '^$', 'the true one comes by the honest route');
	is(query($hq, $take), 'honest', 'and the message has arrived once');
}

# More dialogs come and go than a process first keeps keys for.
for my $round (1, 2)
{
	query(
		$shop, qq{SELECT count(broker_end_conversation(h)), broker_send('$handle', 'old') FROM generate_series(1, 80) i,
		broker_begin_dialog('till', 'office' || repeat('x', i * 0)) h, broker_send(h, 'new')});
	eventually_is($hq, 'SELECT count(*), count(message_text) FROM office_queue', '161|81', "round $round of many dialogs arrives");
	query(
		$hq, q{SELECT count(broker_end_conversation(conversation_handle)) FROM office_queue WHERE message_type_id = 2;
		SELECT count(*) FROM broker_receive('office_queue')});
}
poll_until($shop, "SELECT count(*) FROM broker_internal.transmission WHERE message_type_id = 2 OR handle = '$handle'", '0');

# A frame that meets a side's Error is refused with that Error.
my $doomed = begin_dialog($shop, q{'till', 'office'}, 'first');
poll_until($hq, 'SELECT count(*) FROM office_queue', '1');
query($hq, q{SELECT broker_drop_route('till'), broker_end_conversation(conversation_handle, 50, 'SECRETMARK')
	FROM broker_receive('office_queue')});
query($shop, "SELECT broker_alter_route('office', 'tap'), broker_send('$doomed', 'crossing')");
my $refusal = deliver($hq, pack_frame((captured_frames($hub))[-1]));
is("$refusal->{code} $refusal->{text}", '50 ', 'the text of a refusal is not in clear');
query($shop, q{SELECT broker_alter_route('office', 'hub')});
eventually_is($shop, 'SELECT description FROM till_queue, broker_error_details(message_body) WHERE message_type_id = 1',
	'SECRETMARK', 'but reaches the sender');

# A certificate of another role, although installed, cannot speak for this dialog.
query($hq, q{SELECT broker_alter_certificate('shop2', role => 'other')});
query($shop, "SELECT broker_send('$handle', 'impostor')");
status_like($shop, $handle, 'certificate of another role', "a signer must stay the dialog's");
is( query(
		$shop, qq{
		CREATE ROLE watcher IN ROLE pg_monitor;
		SET ROLE watcher;
		SELECT transmission_status FROM broker.transmission_queue WHERE conversation_handle = '$handle';
		SELECT count(*) > 0, bool_or(problem ~ 'another role') FROM broker_health('0') WHERE code = 'held_undelivered'}),
	"The last attempt to deliver the message failed: <insufficient privilege>\nt|f",
	'what the far side says may quote a message, so pg_monitor is not shown it');

# Definitions
my $key = slurp_file("$keys/shop.key");
my $pem = slurp_file("$keys/shop.crt");
query($shop, 'ALTER DATABASE postgres OWNER TO shop');
system_or_bail('openssl', qw(req -x509 -newkey rsa:1024 -nodes -subj /CN=weak -keyout), "$keys/weak.key", '-out', "$keys/weak.crt");
my ($locked) = run_command([ qw(openssl pkey -aes128 -passout pass:secret -in), "$keys/shop.key" ]);
my ($elliptic) = run_command([qw(openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256)]);
for my $case (
	[ "'$pem', '$locked'", 'or has a passphrase' ],
	[ "'$pem', '$elliptic'", 'cannot sign: it is not an RSA key' ],
	[ "'junk', '$key'", 'holds no X.509 certificate' ],
	[ q{'} . slurp_file("$keys/weak.crt") . q{'}, 'not an RSA key of 2048' ],
	[ q{'} . slurp_file("$keys/other.crt") . "', '$key'", 'does not belong to the certificate' ],
	[ "'$pem', " . own('shop'), 'only a superuser may set private_key_file' ],
	[ "'$pem', role => 'hq'", 'must be able to SET ROLE' ],
	[ q{'} . slurp_file("$keys/hq2.crt") . q{'}, 'already installed as "hq2"' ])
{
	my (undef, undef, $error) = $shop->psql('postgres', "SET ROLE shop; SELECT broker_create_certificate('new', $case->[0])");
	like($error, qr/\Q$case->[1]/, "refused: $case->[1]");
}
like(($shop->psql('postgres', q{SET ROLE shop; SELECT broker_alter_certificate('hq2', role => 'shop')}))[2],
	qr/must be able to SET ROLE "hq"/, "a certificate cannot be taken from another role");
like(($shop->psql('postgres', q{SET ROLE shop; SELECT broker_alter_certificate('shop2', role => 'shop')}))[2],
	qr/only a superuser/, 'nor a key file be handed on');
like(($hq->psql('postgres', q{SELECT broker_drop_certificate('hq2')}))[2],
	qr/WARNING:  anonymous dialogs that cannot go on/, "dropping a target's last certificate draws a warning");
query($shop, q{SELECT broker_alter_certificate('shop2', reset => '{private_key_file}')});
is(query($shop, q{SELECT DISTINCT encode(secret, 'escape') ~ 'broker_master_key' FROM broker_internal.remote WHERE secret IS NOT NULL}),
	't', "an anonymous initiator without one keeps its keys under the database's master key");
query($shop, "SELECT broker_create_certificate('both', '$key$pem', '$key')");
is(query($shop, q{SELECT subject, has_private_key, c::text ~ 'PRIVATE', broker_script() ~ 'PRIVATE KEY' FROM broker.certificates c WHERE name = 'both'}),
	'CN=shop|t|f|f', 'no view shows a key, even one pasted with its certificate');
unlike(slurp_file($shop->logfile), qr/PRIVATE KEY/, 'and none was logged');

done_testing();
