# A server killed under load loses no committed message, repeats no committed effect, and
# keeps its timers.
use strict;
use warnings;

use BrokerLoad;
use BrokerTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = new_node(
	'main',
	preload => 1,
	settings => { restart_after_crash => 'on', max_worker_processes => 16 });

create_services($node);
query(
	$node, q{
	CREATE TABLE sent (id bigserial, line text);
	CREATE TABLE effect (turn bigserial, id bigint);
	CREATE TABLE timer (handle uuid);
	CREATE TABLE fired (handle uuid);

	CREATE FUNCTION handle(m broker.message) RETURNS void LANGUAGE plpgsql AS $$
	BEGIN
		IF m.message_type_name LIKE '%/DialogTimer' THEN
			INSERT INTO public.fired VALUES (m.conversation_handle);
		ELSE
			INSERT INTO public.effect (id) VALUES (m.message_text::bigint);
			PERFORM pg_sleep(0.002) WHERE random() < 0.1;
		END IF;
	END $$;

	CREATE PROCEDURE read() LANGUAGE plpgsql AS $$
	BEGIN
		LOOP
			PERFORM public.handle(m) FROM public.broker_receive('public.target_queue', 5, '50 ms') m;
			EXIT WHEN NOT FOUND;
			COMMIT;
		END LOOP;
	END $$;

	SELECT broker_alter_queue('target_queue', activation_procedure => 'read', max_readers => 3);
	SELECT broker_alter_queue('initiator_queue', activation_procedure => 'handle');
	SELECT broker_create_queue('jobs', activation_procedure => 'handle', max_readers => 3);

	CREATE TABLE dialog AS
	SELECT n, broker_begin_dialog('initiator', 'target') AS handle FROM generate_series(0, 19) n;

	-- Each dialog and key has one sender.
	CREATE PROCEDURE send(client int) LANGUAGE plpgsql AS $$
	DECLARE
		chosen int;
		new_id bigint;
	BEGIN
		FOR i IN 1 .. 50000 LOOP
			chosen := client + 4 * floor(random() * 5);
			INSERT INTO sent (line) VALUES ('dialog ' || chosen) RETURNING id INTO new_id;
			PERFORM broker_send(handle, new_id::text) FROM dialog WHERE n = chosen;
			INSERT INTO sent (line) VALUES ('key ' || chosen) RETURNING id INTO new_id;
			PERFORM broker_enqueue('jobs', new_id::text, key => chosen::text);
			PERFORM pg_sleep(0.001) WHERE random() < 0.5;
			IF random() < 0.1 THEN ROLLBACK; ELSE COMMIT; END IF;
		END LOOP;
	END $$;
});

sub stop_at_once
{
	$node->stop('immediate');
	$node->start;
	return;
}

# The server then ends its other processes, and recovers.
sub kill_reader
{
	my $log_start = -s $node->logfile;
	my $pid = query($node, 'SELECT spid FROM broker.dm_broker_activated_tasks LIMIT 1');

	return kill_reader() if $pid eq q{};
	kill 'KILL', $pid;
	$node->wait_for_log(qr/ready to accept connections/, $log_start);
	return;
}

for my $crash (\&stop_at_once, \&kill_reader, \&stop_at_once)
{
	my $goal = 1000 + query($node, 'SELECT count(*) FROM effect');
	my $clients = start_clients($node, 4, 'CALL send(:client_id)', \my $output);

	poll_until($node, "SELECT count(*) > $goal FROM effect");
	my $committed = query(
		$node, q{
		WITH t AS (INSERT INTO timer SELECT broker_begin_dialog('initiator', 'target') RETURNING handle)
		SELECT FROM t, broker_begin_conversation_timer(handle, '1 s');
		SELECT count(*) FROM sent});
	$crash->();
	$clients->finish;

	# These queries make no broker call, so the work has to resume by itself.
	cmp_ok(query($node, 'SELECT count(*) FROM sent'), '>=', $committed, 'commits survive');
	eventually_is($node, 'SELECT count(*) FROM broker_internal.message', 0, 'the queues drain');
	is( query(
			$node, q{
			SELECT count(*) FILTER (WHERE e.id IS NULL), count(*) FILTER (WHERE s.id IS NULL),
			       count(*) - count(DISTINCT id)
			FROM sent s FULL JOIN effect e USING (id)}),
		'0|0|0',
		'no effect is lost, invented or repeated');
}

is( query(
		$node, q{
		SELECT count(*) FILTER (WHERE id < previous)
		FROM (SELECT id, lag(id) OVER (PARTITION BY line ORDER BY turn) AS previous
		      FROM sent JOIN effect USING (id)) e}),
	0,
	'each dialog and key keeps its order');
eventually_is($node, 'SELECT count(*), count(DISTINCT handle) FROM timer JOIN fired USING (handle)',
	'3|3', 'each timer fires once');

done_testing();
