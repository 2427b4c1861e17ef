# Short dialogs whose two sides send and end at the same moment leave no row behind.
use strict;
use warnings;

use BrokerLoad;
use BrokerTest;
use Test::More;

my $node = new_node('main');

create_services($node);
query(
	$node, q{
	SELECT broker_alter_queue('target_queue', on_poison => 'ignore');
	CREATE TABLE finished_initiator ();

	CREATE FUNCTION dawdle() RETURNS void LANGUAGE sql AS
	$$ SELECT pg_sleep(random() * 0.003) WHERE random() < 0.5 $$;

	CREATE FUNCTION try_send(handle uuid) RETURNS void LANGUAGE plpgsql AS $$
	BEGIN
		PERFORM broker_send(handle, 'x');
	EXCEPTION WHEN SQLSTATE 'SB002' THEN
	END $$;

	CREATE FUNCTION send_and_end(handle uuid) RETURNS void LANGUAGE plpgsql AS $$
	BEGIN
		PERFORM try_send(handle) WHERE random() < 0.7;
		PERFORM dawdle();
		CASE floor(random() * 6)
			WHEN 0 THEN PERFORM broker_end_conversation(handle, 1, 'failed');
			WHEN 1 THEN PERFORM broker_end_conversation(handle, cleanup => true);
			ELSE PERFORM broker_end_conversation(handle);
		END CASE;
		PERFORM dawdle();
	END $$;

	CREATE PROCEDURE initiate(hazard text) LANGUAGE plpgsql AS $$
	DECLARE
		handle uuid;
	BEGIN
		FOR i IN 1 .. 200 LOOP
			handle := broker_begin_dialog('initiator', 'target', lifetime =>
				CASE hazard WHEN 'lifetimes' THEN (1 + random() * 6) * interval '1 ms' END);
			PERFORM try_send(handle);
			PERFORM broker_begin_conversation_timer(handle, (1 + random() * 4) * interval '1 ms')
			WHERE hazard = 'timers';
			COMMIT;
			LOOP
				PERFORM dawdle();
				PERFORM send_and_end(handle);
				EXIT WHEN random() < 0.9;
				ROLLBACK;
			END LOOP;
			COMMIT;
		END LOOP;
		INSERT INTO finished_initiator DEFAULT VALUES;
	END $$;

	CREATE FUNCTION is_over() RETURNS boolean LANGUAGE sql AS
	$$ SELECT count(*) = 4 FROM finished_initiator $$;

	CREATE PROCEDURE answer() LANGUAGE plpgsql AS $$
	BEGIN
		WHILE NOT is_over() OR EXISTS (SELECT FROM broker.conversation_endpoints) LOOP
			BEGIN
				PERFORM send_and_end(conversation_handle)
				FROM broker_receive('target_queue', wait => '20 ms');
			EXCEPTION WHEN SQLSTATE 'SB004' THEN
				PERFORM dawdle();
			END;
			IF random() < 0.1 THEN ROLLBACK; ELSE COMMIT; END IF;
		END LOOP;
	END $$;

	CREATE PROCEDURE switch_off_and_on() LANGUAGE plpgsql AS $$
	BEGIN
		WHILE NOT is_over() LOOP
			PERFORM broker_alter_queue('target_queue', status => false);
			COMMIT;
			PERFORM pg_sleep(random() * 0.01);
			PERFORM broker_alter_queue('target_queue', status => true);
			COMMIT;
			PERFORM pg_sleep(random() * 0.03);
		END LOOP;
	END $$;

	CREATE PROCEDURE work(hazard text, client int) LANGUAGE plpgsql AS $$
	BEGIN
		IF client < 4 THEN
			CALL initiate(hazard);
		ELSIF client = 4 AND hazard = 'a queue going off' THEN
			CALL switch_off_and_on();
		ELSE
			CALL answer();
		END IF;
	END $$;
});

for my $hazard ('nothing else', 'timers', 'lifetimes', 'a queue going off')
{
	query($node, 'TRUNCATE finished_initiator');
	run_clients($node, 9, "CALL work('$hazard', :client_id)", "with $hazard, every side ends");
	eventually_is($node, rows_left(), q{}, "with $hazard, no row is left");
}

done_testing();
