# Failover of either side, a side restored to an earlier time, and a dump beside its original.
use strict;
use warnings;

use BrokerNetwork;
use BrokerTest;
use PostgreSQL::Test::Cluster;
use Test::More;

my %options = (preload => 1, init => { allows_streaming => 1 }, settings => { synchronous_commit => 'off' });
my $shop = new_peer('shop', %options);
my $hq = new_peer('hq', %options);

add_service($shop, 'till');
add_service($hq, 'office');
add_route($shop, 'office', $hq);
add_route($hq, 'till', $shop);
my $handle = begin_dialog($shop, q{'till', 'office'}, '0');
poll_until($hq, 'SELECT count(*) FROM office_queue', '1');

my $arrived = q{SELECT string_agg(message_text, ' ' ORDER BY queuing_order) FROM office_queue WHERE message_type_id = 14};
my $held = 'SELECT count(*) FROM broker.transmission_queue';

sub standby_of
{
	my ($node, $name) = @_;
	my $standby = PostgreSQL::Test::Cluster->new($name);

	$node->backup($name);
	$standby->init_from_backup($node, $name, has_streaming => 1);
	$standby->append_conf('postgresql.conf', q{listen_addresses = '127.0.0.1'});
	$standby->start;
	$node->append_conf('postgresql.conf', q{synchronous_standby_names = '*'});
	$node->reload;
	poll_until($node, 'SELECT sync_state FROM pg_stat_replication', 'sync');
	return $standby;
}

sub fail_over
{
	my ($primary, $standby) = @_;

	$primary->stop('immediate');
	$standby->start;
	$standby->promote;
	return $standby;
}

# The receiver has a message that its standby lacks, and must not acknowledge it.
my $standby = standby_of($hq, 'hq2');
declare_server($shop, 'hq2', $standby->port);
query($shop, sprintf q{SELECT broker_alter_route('office', 'hq2', 'office', '%s', mirror_address => 'hq')}, broker_id($hq));
query($shop, "SELECT broker_send('$handle', '1')");
eventually_is($shop, $held, '0', 'a mirrored route finds the primary');
$standby->stop;
query($shop, "SELECT broker_send('$handle', '2')");
poll_until($hq, $arrived, '0 1 2');
is(query($shop, $held), '1', 'a message is not acknowledged before the standby has it');
$hq = fail_over($hq, $standby);
eventually_is($hq, $arrived, '0 1 2', "so the receiver's failover loses nothing");
poll_until($shop, $held, '0');

# The sender has a message that its standby lacks, and must not send it.
$standby = standby_of($shop, 'shop2');
query($hq, sprintf q{ALTER SERVER shop OPTIONS (SET host '127.0.0.1,127.0.0.1', SET port '%d,%d')}, $shop->port, $standby->port);
$standby->stop;
query($shop, "SELECT broker_send('$handle', 'lost')");
status_like($shop, $handle, 'synchronous standby has not confirmed', 'a message waits for the standby');
$shop = fail_over($shop, $standby);
query($shop, "SELECT broker_send('$handle', '3')");
eventually_is($hq, $arrived, '0 1 2 3', "so after the sender's failover both agree");
query($hq, q{SELECT broker_send((array_agg(conversation_handle))[1], 'reply') FROM broker_receive('office_queue', NULL)});
eventually_is($shop, 'SELECT message_text FROM till_queue', 'reply', 'a server with several hosts follows the primary');
poll_until($hq, $held, '0');

# A dump beside its original
my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
my @copy = (dbname => 'copy');
query($shop, q{SELECT broker_drop_route('AutoCreatedLocal'), broker_disable()} . ", broker_send('$handle', '4')");
$shop->command_ok([ 'pg_dump', '-Fc', '-f', $dump, 'postgres' ], 'dump');
query($shop, 'CREATE DATABASE copy');
$shop->command_ok([ 'pg_restore', '-j2', '-d', 'copy', $dump ], 'restore');
is(query($shop, 'SELECT name FROM broker.routes', @copy), 'office', 'a dropped AutoCreatedLocal stays dropped');
query($shop, 'UPDATE broker_internal.identity SET enabled = true', @copy);
query($shop, "SELECT broker_send('$handle', '5')", @copy);
status_like($shop, $handle, 'restored or copied', 'the copy sends nothing', @copy);
query($hq, q{ALTER SERVER shop OPTIONS (SET dbname 'copy')});
my $far = query($hq, q{SELECT conversation_handle FROM broker.conversation_endpoints, broker_send(conversation_handle, 'more')});
status_like($hq, $far, 'restored or copied', 'and accepts nothing');
is(query($hq, $arrived), q{}, 'nothing has arrived from it');
query($shop, 'SELECT broker_enable()', @copy);
query($hq, q{SELECT broker_alter_route('till', lifetime => '1 day')});
eventually_is($hq, $arrived, '4 5', 'once enabled it carries the dialog on');
eventually_is($shop, q{SELECT count(*) FROM till_queue WHERE message_text = 'more'}, '1', 'in both directions', @copy);

# Back in time. The forgotten message and the new one have the same number and body.
sub error_on
{
	my ($queue, $conversation) = @_;

	return "SELECT code FROM $queue, broker_error_details(message_body)
		WHERE message_type_id = 1 AND conversation_id = '$conversation'";
}

for my $case ([ 'sender', 1 ], [ 'sender', 3 ], [ 'receiver', 1 ])
{
	my ($side, $new) = @$case;
	my $node = $side eq 'sender' ? $shop : $hq;
	my $saved = PostgreSQL::Test::Utils::tempdir() . '/data';

	$handle = begin_dialog($shop, q{'till', 'office'}, 'start', @copy);
	poll_until($shop, $held, '0', @copy);
	my $conversation = query($shop, "SELECT conversation_id FROM broker.conversation_endpoints WHERE conversation_handle = '$handle'", @copy);
	$node->stop;
	PostgreSQL::Test::Utils::system_or_bail('cp', '-a', $node->data_dir, $saved);
	$node->start;
	query($shop, "SELECT broker_send_batch('$handle', '{same,same}')", @copy);
	poll_until($shop, $held, '0', @copy);
	$node->stop;
	PostgreSQL::Test::Utils::system_or_bail('rm', '-r', $node->data_dir);
	PostgreSQL::Test::Utils::system_or_bail('mv', $saved, $node->data_dir);
	$node->start;

	query($shop, "SELECT broker_send_batch('$handle', array_fill(text 'same', '{$new}'))", @copy);
	eventually_is($shop, error_on('till_queue', $conversation), '-28010', "a restored $side with $new new: the sender gets an Error", @copy);
	eventually_is($hq, error_on('office_queue', $conversation), '-28010', 'and so does the receiver');
	query($shop, "SELECT broker_end_conversation('$handle')", @copy);
}

done_testing();
