# broker_check() raises no false alarm while clients and workers change everything that it
# reads, with a new snapshot or with an old one.
use strict;
use warnings;

use BrokerFixtures;
use BrokerLoad;
use BrokerTest;
use Test::More;

my $rounds = $ENV{BROKER_TEST_STEPS} // 300;
my $node = new_node('main');

create_services($node);
create_jobs($node);
query(
	$node, q{
	SELECT broker_alter_queue('target_queue', on_poison => 'dead_letter', max_attempts => 2,
		retry_delay => '1 ms', retention => true);
	SELECT broker_alter_queue('initiator_queue', activation_procedure => 'broker_end_dialogs');
	CREATE TABLE finished ();
	CREATE TABLE findings AS SELECT * FROM broker_check();

	CREATE FUNCTION produce() RETURNS void LANGUAGE plpgsql AS $$
	DECLARE
		handle uuid := broker_begin_dialog('initiator', 'target',
			lifetime => CASE WHEN random() < 0.3 THEN interval '20 ms' END);
	BEGIN
		PERFORM broker_enqueue_batch('jobs', '{1,2,3}', key => nullif(floor(random() * 3), 0)::text,
			delay => floor(random() * 2) * interval '2 ms');
		PERFORM broker_send_batch(handle, '{1,2,3}');
		PERFORM broker_begin_conversation_timer(handle, '3 ms') WHERE random() < 0.5;
		PERFORM broker_end_conversation(handle) WHERE random() < 0.3;
	EXCEPTION WHEN SQLSTATE 'SB002' OR invalid_parameter_value THEN
	END $$;

	CREATE FUNCTION consume() RETURNS void LANGUAGE plpgsql AS $$
	BEGIN
		PERFORM broker_end_conversation(conversation_handle)
		FROM broker_receive('target_queue') WHERE random() < 0.3;
		PERFORM broker_retry('target_queue') WHERE random() < 0.05;
		PERFORM 1 / floor(random() * 4);
	EXCEPTION WHEN SQLSTATE 'SB004' OR division_by_zero OR deadlock_detected THEN
	END $$;

	CREATE PROCEDURE work(client int, rounds int) LANGUAGE plpgsql AS $$
	BEGIN
		IF client = 0 THEN
			FOR i IN 1 .. rounds LOOP
				PERFORM produce();
				PERFORM broker_alter_queue('target_queue', status => i % 50 > 5) WHERE i % 5 = 0;
				IF random() < 0.1 THEN ROLLBACK; ELSE COMMIT; END IF;
				PERFORM pg_sleep(0.002);
			END LOOP;
			INSERT INTO finished DEFAULT VALUES;
		END IF;
		IF client = 1 THEN
			SET default_transaction_isolation = 'repeatable read';
		END IF;
		COMMIT;
		WHILE NOT EXISTS (TABLE finished) LOOP
			IF client <= 2 THEN
				INSERT INTO findings SELECT * FROM broker_check();
				INSERT INTO findings SELECT * FROM broker_check();
			ELSE
				PERFORM consume(), pg_sleep(0.001);
			END IF;
			IF client > 2 AND random() < 0.1 THEN ROLLBACK; ELSE COMMIT; END IF;
		END LOOP;
	END $$;
});

run_clients($node, 5, "CALL work(:client_id, $rounds)", 'the load runs');
is(query($node, 'SELECT * FROM findings LIMIT 20'), q{}, 'no check found anything meanwhile');
is(query($node, 'SELECT * FROM broker_check()'), q{}, 'nor does one afterwards');

done_testing();
