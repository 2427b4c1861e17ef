# Dialogs between the databases of a server whose launcher has one worker slot to give.
use strict;
use warnings;

use BrokerNetwork;
use BrokerTest;
use Test::More;

my $node = new_node('cluster', settings => { max_worker_processes => 2, max_logical_replication_workers => 0 });
my @hq = (dbname => 'hq');
my @depot = (dbname => 'depot');
my $held = 'SELECT count(*) FROM broker.transmission_queue';

for my $name (qw(hq depot))
{
	query($node, "CREATE DATABASE $name");
	query($node, 'CREATE EXTENSION broker', dbname => $name);
	add_service($node, $name, dbname => $name);
}
add_service($node, 'shop');

my $handle = begin_dialog($node, q{'shop', 'hq'}, 'order');
eventually_is($node, 'SELECT message_text FROM hq_queue', 'order', 'a message arrives', @hq);
eventually_is($node, $held, '0', 'and is acknowledged');
query($node, q{SELECT broker_send(conversation_handle, 'done') FROM broker_receive('hq_queue')}, @hq);
eventually_is($node, 'SELECT message_text FROM shop_queue', 'done', 'the reply comes back');

# More than fits the letters of one turn, with a body for the other lane in the middle.
query(
	$node, qq{SELECT broker_send('$handle', i || repeat(' ', CASE i WHEN 500 THEN 2000000 ELSE 10000 END))
	FROM generate_series(1, 1000) i});
begin_dialog($node, q{'depot', 'shop'}, 'stock', @depot);
begin_dialog($node, q{'hq', 'depot'}, 'count', @hq);
eventually_is($node, 'SELECT array_agg(message_text::int ORDER BY queuing_order) = ARRAY(SELECT generate_series(1, 1000)) FROM hq_queue',
	't', 'a backlog arrives once and in order', @hq);
eventually_is($node, q{SELECT count(*) FROM shop_queue WHERE message_text = 'stock'}, '1', 'three databases take turns');
eventually_is($node, 'SELECT message_text FROM depot_queue', 'count', 'in a ring', @depot);
poll_until($node, $held, '0');

# Dialogs that must wait, and more of them than the letters hold
query($node, q{SELECT broker_alter_queue('hq_queue', status => false)}, @hq);
add_service($node, 'desk', @hq);
query($node, q{SELECT count(broker_send(broker_begin_dialog('shop', 'hq'), 'waiting')) FROM generate_series(1, 3500)});
begin_dialog($node, q{'shop', 'desk'}, 'past');
eventually_is($node, 'SELECT message_text FROM desk_queue', 'past', 'dialogs that must wait hold up no other', @hq);

query(
	$node, q{CREATE TABLE handled (body text);
	CREATE PROCEDURE handle() LANGUAGE sql AS $$ INSERT INTO public.handled SELECT message_text FROM public.broker_receive('public.desk_queue') $$;
	SELECT broker_alter_queue('desk_queue', activation_procedure => 'handle', max_readers => 1, activation_status => true)}, @hq);
eventually_is($node, 'SELECT body FROM handled', 'past', 'nor keep the slot from a reader', @hq);

query($node, q{SELECT broker_alter_queue('hq_queue', status => true)}, @hq);
eventually_is($node, q{SELECT count(*) FROM hq_queue WHERE message_text = 'waiting'}, '3500', 'they arrive in the end', @hq);
eventually_is($node, $held, '0', 'and nothing stays held');

done_testing();
