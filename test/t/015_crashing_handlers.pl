# A message whose handler kills its process, and so the server, is parked after max_attempts.
use strict;
use warnings;

use BrokerTest;
use PostgreSQL::Test::Utils;
use Test::More;

# With so slow a WAL writer, a crash undoes whatever has been committed without a flush.
my $node = new_node('main', preload => 1, settings => { restart_after_crash => 'on', wal_writer_delay => '10s' });

query(
	$node, q{
	CREATE TABLE handled (queue text, body text);
	CREATE PROCEDURE work(queue text, body text) LANGUAGE plpgsql AS $$
	BEGIN
		INSERT INTO handled VALUES (queue, body);
		IF body = 'fatal' THEN
			EXECUTE format('COPY (SELECT) TO PROGRAM %L', 'kill -9 ' || pg_backend_pid());
		END IF;
		WHILE body = 'slow' AND NOT EXISTS (SELECT FROM broker.dead_letters) LOOP
			PERFORM pg_sleep(0.01);
		END LOOP;
	END $$;
	CREATE PROCEDURE single(m broker.message) LANGUAGE plpgsql AS $$
	BEGIN
		CALL work('single', m.message_text);
	END $$;
	CREATE PROCEDURE batch(all_of broker.message[]) LANGUAGE plpgsql AS $$
	DECLARE
		m broker.message;
	BEGIN
		FOREACH m IN ARRAY all_of LOOP
			CALL work('batch', m.message_text);
		END LOOP;
	END $$;
	CREATE PROCEDURE looping() LANGUAGE plpgsql AS $$
	DECLARE
		body text;
	BEGIN
		LOOP
			SELECT message_text INTO body FROM broker_receive('looping');
			EXIT WHEN NOT FOUND;
			CALL work('looping', body);
			COMMIT;
		END LOOP;
	END $$;
	SELECT broker_create_queue(name, activation_procedure => name, on_poison => policy, max_attempts => 2,
		max_readers => readers)
	FROM (VALUES ('single', 'dead_letter', 2), ('batch', 'disable', 1), ('looping', 'ignore', 1))
		v (name, policy, readers)});

# In the first, "slow" is in the hands of another reader at every crash.  The crash of the batch counts as an
# attempt at "fatal" only if the WAL of its receive happens to have been written.
for my $case ([ 'single', 'slow', 2 ], [ 'batch', 'b', '2|3' ], [ 'looping', 'b', 2 ])
{
	my ($queue, $second, $crashes) = @$case;
	my $log_start = -s $node->logfile;

	# The crash may come before the answer.
	$node->psql('postgres', "SELECT broker_enqueue_batch('$queue', '{a,$second,fatal,y,z}')");
	eventually_is(
		$node, qq{
		SELECT message_text, attempts, last_error ~ 'crashed', lane FROM broker.dead_letters
		JOIN broker_internal.message m USING (queuing_order, attempts, last_error) WHERE queue = '$queue'::regclass;
		SELECT string_agg(body, ' ' ORDER BY body) FROM handled WHERE queue = '$queue'},
		"fatal|2|t|3\na $second y z", "$queue: the message is parked, and its neighbours are handled once");
	like(scalar(() = slurp_file($node->logfile, $log_start) =~ /was terminated by signal 9/g),
		qr/^(?:$crashes)$/, "$queue: the server crashed $crashes times");
}

# With 'ignore', ordinary failures do not count towards the limit.  The delay moves the message after each crash.
query(
	$node, q{
	CREATE PROCEDURE relapsing(m broker.message) LANGUAGE plpgsql AS $$
	BEGIN
		CALL work('relapsing', CASE WHEN m.attempt IN (3, 5) THEN 'fatal' END);
		RAISE 'not yet';
	END $$;
	SELECT broker_create_queue('relapsing', activation_procedure => 'relapsing', on_poison => 'ignore',
		max_attempts => 2, retry_delay => '50 ms', max_retry_delay => '50 ms')});
$node->psql('postgres', q{SELECT broker_enqueue('relapsing')});
eventually_is($node, q{SELECT attempts FROM broker.dead_letters WHERE queue = 'relapsing'::regclass},
	5, 'a message that is retried without end is parked at its second crash');

# The first crash may undo the step that made a delayed job ready, and so go uncounted.
query($node, q{SELECT broker_create_queue('late', activation_procedure => 'single', max_attempts => 2)});
my $before_late = -s $node->logfile;
$node->psql('postgres', q{SELECT broker_enqueue('late', 'fatal', delay => '100 ms')});
eventually_is($node, q{SELECT attempts FROM broker.dead_letters WHERE queue = 'late'::regclass}, 2, 'a delayed job is parked');
cmp_ok(scalar(() = slurp_file($node->logfile, $before_late) =~ /was terminated by signal 9/g),
	'<=', 3, 'after at most one extra crash');

# The process that dies is a parallel worker of the reader, or has also received from another queue.
my $force_parallel = $node->pg_version >= 16 ? 'debug_parallel_query' : 'force_parallel_mode';
query(
	$node, qq{
	CREATE FUNCTION die() RETURNS int LANGUAGE plpgsql PARALLEL SAFE AS \$\$
	BEGIN
		COPY (SELECT) TO PROGRAM 'kill -9 \$PPID';
		RETURN 0;
	END \$\$;
	CREATE PROCEDURE parallel(m broker.message) LANGUAGE plpgsql SET $force_parallel = on
		AS 'BEGIN PERFORM die(); END';
	CREATE PROCEDURE nested(m broker.message) LANGUAGE plpgsql
		AS 'BEGIN PERFORM broker_receive(''pool''); PERFORM die(); END';
	SELECT broker_enqueue_batch(broker_create_queue('pool', max_attempts => 1), '{a,b}');
	SELECT broker_create_queue(name, activation_procedure => name, max_attempts => 2)
	FROM unnest('{parallel,nested}'::text[]) name});
for my $queue (qw(parallel nested))
{
	$node->psql('postgres', "SELECT broker_enqueue('$queue', 'fatal')");
	eventually_is($node, "SELECT queue, attempts FROM broker.dead_letters WHERE queue IN ('$queue', 'pool')",
		"$queue|2", "$queue: the handler's message is parked, and no other");
}

# A reader that is in a parallel query when another process dies is not to blame.
query(
	$node, qq{
	CREATE FUNCTION linger() RETURNS void LANGUAGE sql PARALLEL SAFE
		AS 'SELECT pg_sleep(600) WHERE current_setting(''max_parallel_workers'') <> ''0''';
	CREATE PROCEDURE bystander(m broker.message) LANGUAGE plpgsql SET $force_parallel = on
		AS 'BEGIN PERFORM linger(); CALL work(''bystander'', ''done''); END';
	SELECT broker_enqueue(broker_create_queue('bystander', activation_procedure => 'bystander', max_attempts => 1))});
poll_until($node, q{SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND leader_pid IS NOT NULL}, 1);
$node->psql('postgres', 'SELECT die()');
eventually_is($node, q{SELECT body FROM handled WHERE queue = 'bystander'}, 'done', 'its message is handled');

query($node, 'SELECT broker_discard(queue, queuing_order) FROM broker.dead_letters');
$node->restart;
poll_until($node, q{SELECT count(*) FROM pg_ls_dir('pg_broker_readers')}, 0);
is(query($node, 'SELECT * FROM broker_check()'), q{}, 'nothing is left or damaged');

done_testing();
