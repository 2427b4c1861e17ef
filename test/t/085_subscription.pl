# A subscription to all the tables of a database with a broker leaves the subscriber's broker alone.
use strict;
use warnings;

use BrokerTest;
use Test::More;

my $publisher = new_node('publisher', init => { allows_streaming => 'logical' });
my $subscriber = new_node('subscriber');
my $conninfo = $publisher->connstr('postgres') =~ s/'/''/gr;

# Both give their rows the same keys.
for my $node ($publisher, $subscriber)
{
	query(
		$node, qq{
		CREATE TABLE orders (id integer PRIMARY KEY);
		SELECT broker_enqueue(broker_create_queue('jobs'), '${\ $node->name}')});
}
query($publisher, 'INSERT INTO orders VALUES (1); CREATE PUBLICATION everything FOR ALL TABLES');

my $STATE = q{
	SELECT string_agg(message_text, ' ') FROM jobs;
	SELECT service_broker_guid, has_moved FROM broker.databases;
	SELECT name FROM broker.service_queues;
	SELECT * FROM broker_check()};
my $before = query($subscriber, $STATE);

sub is_subscribed_to
{
	my ($tables, $test_name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is(query($subscriber, 'SELECT srrelid::regclass::text FROM pg_subscription_rel ORDER BY 1'),
		$tables, $test_name);
}

my (undef, undef, $notices) =
  $subscriber->psql('postgres', "CREATE SUBSCRIPTION mirror CONNECTION '$conninfo' PUBLICATION everything");
like($notices, qr/NOTICE:  subscription "mirror" leaves out the broker's private tables/, 'the user is told');
is_subscribed_to('orders', 'only the tables of users are subscribed to');
eventually_is($subscriber, 'TABLE orders', 1, 'they are copied');

query(
	$publisher, q{
	SELECT broker_receive('jobs'), broker_enqueue('jobs', 'second');
	SELECT broker_create_queue('more'), broker_new_identity();
	SET allow_system_table_mods = on;
	TRUNCATE broker_internal.message;
	INSERT INTO orders VALUES (2)});
eventually_is($subscriber, 'SELECT max(id) FROM orders', 2, 'and followed');
is(query($subscriber, $STATE), $before, "the publisher's broker does not reach the subscriber's");

query($_, 'CREATE TABLE returns (id integer PRIMARY KEY)') for $publisher, $subscriber;
query(
	$subscriber, q{
	ALTER SUBSCRIPTION mirror RENAME TO replica;
	ALTER SUBSCRIPTION replica REFRESH PUBLICATION});
is_subscribed_to("orders\nreturns", 'a refresh adds no private table');
query($publisher, q{SELECT broker_enqueue('jobs', 'third'); INSERT INTO returns VALUES (3)});
eventually_is($subscriber, 'TABLE returns', 3, 'changes still arrive');
is(query($subscriber, $STATE), $before, "and the subscriber's broker is still its own");

done_testing();
