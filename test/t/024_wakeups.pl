# A message that arrives just as a waiter goes to sleep, or just as the last reader leaves,
# is not left lying.  No other message follows it until it has been taken.
use strict;
use warnings;

use BrokerLoad;
use BrokerTest;
use Test::More;

my $QUEUES = 12;

my $node = new_node('main', settings => { max_worker_processes => $QUEUES + 4 });

# A waiter also looks again each second, but so many rounds would not end in time that way.
create_services($node);
query(
	$node, q{
	SELECT broker_send(broker_begin_dialog('initiator', 'target'));

	CREATE PROCEDURE rally(way text, client int) LANGUAGE plpgsql AS $$
	DECLARE
		queue regclass := (ARRAY['initiator_queue', 'target_queue'])[client + 1];
		handle uuid := conversation_handle FROM broker.conversation_endpoints
		               WHERE is_initiator = (client = 0);
	BEGIN
		FOR i IN 1 .. 1000 LOOP
			CASE way
				WHEN 'receive' THEN
					PERFORM broker_receive(queue, wait => NULL);
				WHEN 'filtered receive' THEN
					PERFORM broker_receive(queue, wait => NULL, conversation_handle => handle);
				WHEN 'get_conversation_group' THEN
					PERFORM broker_get_conversation_group(queue, wait => NULL);
					PERFORM broker_receive(queue);
				WHEN 'wait' THEN
					LOOP
						CALL broker_wait(queue);
						PERFORM broker_receive(queue);
						EXIT WHEN FOUND;
					END LOOP;
			END CASE;
			ASSERT FOUND;
			PERFORM broker_send(handle);
			COMMIT;
			PERFORM count(*) FROM generate_series(1, (random() * 500)::int);
		END LOOP;
	END $$;
});
run_clients($node, 2, "CALL rally('$_', :client_id)", "a waiter in $_ misses no message")
  for 'receive', 'filtered receive', 'get_conversation_group', 'wait';

query(
	$node, qq{
	CREATE TABLE handled (queue text, at timestamptz DEFAULT clock_timestamp());
	CREATE FUNCTION handle(m broker.message) RETURNS void LANGUAGE sql AS
	'INSERT INTO public.handled VALUES (m.message_text)';
	SELECT broker_create_queue('queue_' || n, activation_procedure => 'handle')
	FROM generate_series(0, $QUEUES - 1) n;} . q{

	-- Makes no broker call while it waits, since that might start a reader.
	CREATE PROCEDURE send_and_await(name text) LANGUAGE plpgsql AS $$
	DECLARE
		before bigint := count(*) FROM handled WHERE queue = name;
	BEGIN
		PERFORM broker_enqueue(name, name);
		COMMIT;
		WHILE (SELECT count(*) FROM handled WHERE queue = name) = before LOOP
			PERFORM pg_sleep(0.002);
		END LOOP;
	END $$;

	-- An idle reader stays for five seconds.  Each client aims at another instant near then.
	CREATE PROCEDURE meet_idle_reader(client int) LANGUAGE plpgsql AS $$
	BEGIN
		CALL send_and_await('queue_' || client);
		PERFORM pg_sleep_until(at + interval '4998 ms' + client * interval '0.5 ms')
		FROM handled WHERE queue = 'queue_' || client;
		CALL send_and_await('queue_' || client);
	END $$;

	CREATE PROCEDURE trickle(client int) LANGUAGE plpgsql AS $$
	BEGIN
		FOR i IN 1 .. 25 LOOP
			CALL send_and_await('queue_' || client);
			PERFORM pg_sleep(random() * 0.01);
		END LOOP;
	END $$;
});
run_clients($node, $QUEUES, 'CALL meet_idle_reader(:client_id)',
	'a reader that leaves for lack of work strands no message');

# With fewer slots than queues, readers leave all the time.
$node->append_conf('postgresql.conf', 'max_worker_processes = 5');
$node->restart;
run_clients($node, 4, 'CALL trickle(:client_id)',
	'a reader that gives up its slot strands no message');

done_testing();
