# A database with every kind of object and message state, filled by one version, is opened by
# another: from its data directory, and from a dump.  scripts/test-storage picks the versions.
#
# With BROKER_STORAGE_SAVE this only fills it and writes that archive, and with
# BROKER_STORAGE_OPEN it only opens one.  So the second half must go on working with what the
# first half of every release wrote.
use strict;
use warnings;

use BrokerFixtures;
use BrokerTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $archive = $ENV{BROKER_STORAGE_OPEN} // $ENV{BROKER_STORAGE_SAVE} // PostgreSQL::Test::Utils::tempdir() . '/storage.tar';
my %settings = (max_prepared_transactions => 1);

my $CERTIFICATE = <<'END_OF_PEM';
-----BEGIN CERTIFICATE-----
MIIDBzCCAe+gAwIBAgIUd4nSnmFFk0lhQAb9vSRXC+1CkZ0wDQYJKoZIhvcNAQEL
BQAwEjEQMA4GA1UEAwwHcGFydG5lcjAgFw0yNjEyMjUxNjExMzFaGA8yMTI2MTIw
MTE2MTEzMVowEjEQMA4GA1UEAwwHcGFydG5lcjCCASIwDQYJKoZIhvcNAQEBBQAD
ggEPADCCAQoCggEBAKvTSEhjYOKLXjjT0CA7j5OOVROmPJ9sTGmeKg1cdFvJHuGU
aJHitUjDk9PnzPSUltCeMeR3A2lGSt7JnqWOh+FDIcpAbzKOULzuRmr0LTPY56n7
HfFZMsXVDnGSSqpEuLxie6CmJdFQ/QggTZkYbRqZgDWmYYZ2om5Kn1yAWjjoR9Es
AtE1qUtJlQN2TYPUdwGSWB6jRzERvau9uvUatPbfd1HzwD5k983muHyLKFPazI7h
M+x4N3pKldvA0dVriRtmJc2zNvKTT9QajF99jR/Sj+HmLoS59R7rY/7/Hzc7pO0l
XXL5l+xUPWRsHWWW+4JMu6XJ9/TzLPOhocor5uMCAwEAAaNTMFEwHQYDVR0OBBYE
FJgLvDZ6UEtt90vkAlGQ1djKU7wIMB8GA1UdIwQYMBaAFJgLvDZ6UEtt90vkAlGQ
1djKU7wIMA8GA1UdEwEB/wQFMAMBAf8wDQYJKoZIhvcNAQELBQADggEBAINS703h
CW/jf+5oItwxdsqIVXRO1pT4OIwIRCIeowbroSJYlOK6PpRHpc16DuaYq9PdlxSF
y/yNxFzwNyAaOmFLkwnn47m72Cx8NymrYa+rmCDsWenwsnN7+DRq6dK69V+0Nx4f
lj2YQK6AUpAcYq8sdd93tA+qTkK7BlIBIQHQlxYLiTzvqv+8UQ6mHtq9EXGATFiR
Zpd7rrHfB1gen3XqXS5SsUBSd8vk+EgvJRhNrmwFjgfXisuiivqrxpNdEkNeI/N4
1aqH+twDBeJfb3kzfiC8QWEs97jguXNVBM9s9rNUrg4HDX9d2K5ma/Su7L73r46n
RXdy5V4/NNEjVX8=
-----END CERTIFICATE-----
END_OF_PEM

sub define
{
	my ($node) = @_;

	query(
		$node, q{
		CREATE ROLE clerk LOGIN;
		CREATE SCHEMA "Old Schema" AUTHORIZATION clerk;
		SELECT broker_create_xml_schema_collection('forms', $$
			<xs:schema xmlns:xs="http://www.w3.org/2001/XMLSchema">
				<xs:element name="amount" type="xs:decimal"/>
			</xs:schema>$$);
		SELECT broker_create_message_type('amount', 'valid_xml', 'forms');
		SELECT broker_create_message_type('note', 'well_formed_xml');
		SELECT broker_create_message_type('ping', 'empty');
		SELECT broker_create_contract('claims', '{amount}', '{note}', '{ping}');
		SELECT broker_create_service('near', broker_create_queue('near', retention => true));
		SELECT broker_create_service('far', broker_create_queue('far'), '{claims,DEFAULT}');
		SELECT broker_create_service('shut', broker_create_queue('shut', status => false), '{DEFAULT}');
		SELECT broker_create_priority('urgent', 9, 'claims', 'far', 'near');
		SELECT broker_honor_priority(true);

		SELECT broker_create_queue('keyed'), broker_create_queue('stopped', max_attempts => 1),
			broker_create_queue('parking', on_poison => 'dead_letter', max_attempts => 1),
			broker_create_queue('retrying', retry_delay => '1 hour');
		SELECT broker_create_service('strict',
			broker_create_queue('strict', on_poison => 'end_with_error', max_attempts => 1), '{DEFAULT}');

		SET ROLE clerk;
		CREATE PROCEDURE "Old Schema".batch(m broker.message[]) LANGUAGE sql AS '';
		SELECT broker_create_queue('"Old Schema"."Büro"', activation_procedure => '"Old Schema".batch',
			activation_status => false, max_readers => 3, handle_system_messages => true);
		GRANT INSERT ON "Old Schema"."Büro" TO PUBLIC;
		RESET ROLE;

		CREATE TABLE stock (item text);
		CREATE TRIGGER changes AFTER INSERT ON stock
			FOR EACH ROW EXECUTE FUNCTION broker_queue_changes('keyed', 'item');
	});
	return;
}

sub leave_dialogs_with_others
{
	my ($node) = @_;

	query($node, 'CREATE DATABASE branch');
	query(
		$node, q{
		CREATE EXTENSION broker;
		SELECT broker_create_service('branch', broker_create_queue('branch'), '{DEFAULT}')},
		dbname => 'branch');
	query(
		$node, qq{
		CREATE SERVER partner FOREIGN DATA WRAPPER broker OPTIONS (host '${\ $node->host}', port '${\ $node->port}');
		SELECT broker_create_route('unused', 'partner', 'partner', lifetime => '60 years');
		SELECT broker_create_endpoint('door', 'stopped', forwarding => true), broker_grant_connect('clerk');
		SELECT broker_create_certificate('partner', '$CERTIFICATE', role => 'clerk');
		SELECT broker_create_remote_service_binding('partner', 'partner', 'clerk');

		SELECT broker_create_service('audit', broker_create_queue('audit'), ARRAY[name])
		FROM broker.service_contracts WHERE name LIKE '%/PostEventNotification';
		SELECT broker_create_event_notification('audit', '{CREATE_SEQUENCE}', 'audit');
		CREATE SEQUENCE first;

		CREATE TABLE abroad AS SELECT broker_begin_dialog('near', 'branch') AS handle;
		SELECT broker_send(handle, 'before') FROM abroad});
	poll_until($node, q{SELECT count(*) FROM broker.transmission_queue WHERE to_service_name = 'branch'}, 0);
	return;
}

sub leave_dialogs_and_failures
{
	my ($node) = @_;

	query(
		$node, q{
		CREATE TABLE sides AS
		SELECT name, broker_begin_dialog('near', service, contract) AS near, NULL::uuid AS far
		FROM (VALUES ('unsent', 'far', 'DEFAULT'), ('claim', 'far', 'claims'), ('refused', 'far', 'claims'),
			('ended', 'far', 'DEFAULT'), ('failed', 'far', 'DEFAULT'), ('cleaned', 'far', 'DEFAULT'),
			('ending', 'shut', 'DEFAULT'), ('poisoned', 'strict', 'DEFAULT')) v (name, service, contract);
		INSERT INTO sides SELECT 'related', broker_begin_dialog('near', 'far', related_conversation => near)
		FROM sides WHERE name = 'claim';

		SELECT broker_send(near, '<amount>1</amount>', 'amount') FROM sides WHERE name = 'claim';
		SELECT broker_send(near, '<amount>x</amount>', 'amount') FROM sides WHERE name = 'refused';
		SELECT broker_send_batch(near, ARRAY[name, 'more']) FROM sides
		WHERE name NOT IN ('unsent', 'claim', 'refused');
		UPDATE sides SET far = t.conversation_handle
		FROM broker.conversation_endpoints i JOIN broker.conversation_endpoints t USING (conversation_id)
		WHERE i.conversation_handle = near AND NOT t.is_initiator;

		SELECT broker_send_batch(far, '{<first/>,<second/>}', 'note') FROM sides WHERE name = 'claim';
		SELECT FROM broker_receive('near', conversation_handle => (SELECT near FROM sides WHERE name = 'claim'));
		SELECT broker_end_conversation(near) FROM sides WHERE name IN ('ended', 'ending');
		SELECT broker_end_conversation(near, 7, 'no') FROM sides WHERE name = 'failed';
		SELECT broker_end_conversation(near, cleanup => true) FROM sides WHERE name = 'cleaned';

		SELECT broker_enqueue('keyed', '\x00ff'::bytea, key => 'mug', priority => 1);
		SELECT broker_enqueue_batch(q, '{bad,behind}', key => 'k')
		FROM unnest('{stopped,parking,retrying}'::regclass[]) q;
		BEGIN;
		SELECT FROM unnest('{stopped,parking,retrying,strict}'::regclass[]) q, broker_receive(q);
		ROLLBACK;
	});
	poll_until(
		$node, q{
		SELECT array_agg(lane ORDER BY lane) = '{1,2,3,3,3}' AND EXISTS (
			SELECT FROM broker_internal.queue WHERE name = 'stopped' AND NOT enabled)
		FROM broker_internal.message WHERE lane BETWEEN 1 AND 3});
	return;
}

# Keeps the rows of every view, but for those that show shared memory.
sub record_views
{
	my ($node) = @_;

	query(
		$node, q{
		CREATE FUNCTION rows_of(view text) RETURNS SETOF jsonb LANGUAGE plpgsql AS $$
		BEGIN
			RETURN QUERY EXECUTE format('SELECT to_jsonb(v) FROM %s v', view);
		END $$;
		CREATE TABLE recorded AS
		SELECT view, ARRAY(SELECT r - 'transmission_status' - CASE view WHEN 'broker.databases' THEN 'name' ELSE '' END
						   FROM rows_of(view) r) AS rows
		FROM (SELECT oid::regclass::text FROM pg_class
			  WHERE relkind = 'v' AND relnamespace = 'broker'::regnamespace
				AND relname !~ '^dm_|^counters$|^queue_stats$'
			  UNION ALL SELECT queue::text FROM broker.service_queues) v (view)});
	return;
}

sub fill
{
	my $node = new_node('older', settings => \%settings);

	define($node);
	leave_dialogs_and_failures($node);
	leave_dialogs_with_others($node);
	$node->append_conf('postgresql.conf', 'max_worker_processes = 0');
	$node->restart;
	leave_work($node);
	poll_until($node, 'SELECT max(lifetime) < now() FROM broker.conversation_endpoints');
	record_views($node);

	is( query(
			$node, q{
			SELECT string_agg(DISTINCT phase::text, '') FROM broker_internal.endpoint;
			SELECT string_agg(DISTINCT greatest(lane, 0)::text, '') FROM broker_internal.message}),
		"cdeox\n012345",
		'there is an endpoint in every phase, and a message in every kind of lane');
	is( query(
			$node, q{
			SELECT relname FROM pg_class
			WHERE relnamespace = 'broker_internal'::regnamespace AND relkind = 'r'
			  AND relname NOT IN ('claim', 'event_backlog') AND NOT EXISTS (SELECT rows_of(oid::regclass::text))}),
		q{},
		'every private table has a row, but for two whose rows last only a moment');

	command_ok([ 'pg_dump', '-Fc', '-f', $node->backup_dir . '/dump', $node->connstr('postgres') ], 'dump');
	query($node, q{BEGIN; SELECT broker_enqueue('keyed', 'prepared', key => 'mug'); PREPARE TRANSACTION 'old'});
	$node->stop;
	$node->backup_fs_cold('data');
	command_ok([ 'tar', '-C', $node->backup_dir, '-cf', $archive, qw(data dump) ], 'archive');
	return;
}

# The definitions and privileges of the extension's members, without their OIDs.
sub members
{
	my ($node, %options) = @_;

	return [
		split /\n/, query(
			$node, q{
			SELECT pg_describe_object(classid, objid, 0), md5(concat(
				(SELECT pg_get_functiondef(oid) || coalesce(proacl::text, '') FROM pg_proc
				 WHERE (tableoid, oid) = (classid, objid)),
				(SELECT concat(pg_get_viewdef(oid), relacl, reloptions, oid = ANY (extconfig),
					ARRAY(SELECT (attname, atttypid::regtype, attnotnull, attstorage) FROM pg_attribute
						  WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum),
					ARRAY(SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = c.oid ORDER BY 1))
				 FROM pg_class c WHERE (tableoid, oid) = (classid, objid))))
			FROM pg_depend JOIN pg_extension e ON e.oid = refobjid
			WHERE extname = 'broker' AND deptype = 'e' ORDER BY 1}, %options)
	];
}

# A later version may add columns, and rows for built-in objects.
sub views_are_unchanged
{
	my ($node, $label, $ignored, %options) = @_;

	is( query(
			$node, qq{
			SELECT view, old FROM recorded, unnest(rows) old
			WHERE NOT EXISTS (SELECT FROM rows_of(view) new WHERE new @> (old - ARRAY(
				SELECT key FROM jsonb_object_keys(old) key WHERE key ~ '^($ignored)\$')))
			LIMIT 10}, %options),
		q{},
		"$label: the views show what they did");
	is(query($node, 'SELECT * FROM broker_check()', %options), q{}, "$label: nothing is damaged");
	return;
}

sub work_carries_on
{
	my ($node, $label, %options) = @_;

	is( query(
			$node, q{
			INSERT INTO stock VALUES ('mug');
			SELECT string_agg(left(coalesce(message_text, message_body::text), 6), ' ')
			FROM broker_receive('keyed', NULL) WHERE message_text IS DISTINCT FROM 'prepared';
			SELECT broker_retry('stopped'), broker_retry('parking'), broker_retry('strict');
			SELECT string_agg(message_text, ' ')
			FROM unnest('{stopped,stopped,parking,parking,retrying,strict,strict}'::regclass[]) q,
				broker_receive(q);
			SELECT broker_send(near, '<amount>2</amount>', 'amount') FROM sides WHERE name = 'claim';
			SELECT priority, message_text FROM broker_receive('far', NULL);
			SELECT broker_end_conversation(far) FROM sides WHERE name IN ('ended', 'failed', 'cleaned') \g /dev/null
			SELECT broker_alter_queue('shut', status => true) \g /dev/null
		}, %options),
		join("\n", '\x00ff {"op":', '1|1|2', 'bad behind bad behind poisoned more',
			1, '9|<amount>1</amount>', '9|<amount>2</amount>'),
		"$label: keys keep their order, failed messages can be retried, and contracts hold");
	eventually_is($node, 'SELECT count(*) FROM shut', 3, "$label: an ended side delivers", %options);
	query($node, 'CREATE SEQUENCE second', %options);
	eventually_is($node, 'SELECT count(*), count(DISTINCT conversation_id) FROM audit',
		'2|1', "$label: events go on arriving", %options);
	work_resumes($node, $label, %options);
	dialogs_carry_on($node, $label, %options);
	is(query($node, 'SELECT * FROM broker_check()', %options), q{}, "$label: still nothing is damaged");
	return;
}

sub reopen
{
	my $node = PostgreSQL::Test::Cluster->new('newer');
	my @restored = (dbname => 'restored');

	mkdir $node->backup_dir or die "could not create directory: $!";
	command_ok([ 'tar', '-C', $node->backup_dir, '-xf', $archive ], 'unpack');
	$node->init_from_backup($node, 'data');
	$node->start;
	query(
		$node, q{
		COMMIT PREPARED 'old';
		ALTER EXTENSION broker UPDATE;
		CREATE DATABASE restored;
		CREATE DATABASE fresh});
	query($node, q{CREATE EXTENSION broker; SELECT broker_grant_connect('clerk')}, dbname => 'fresh');
	is_deeply(members($node), members($node, dbname => 'fresh'), 'the updated extension is as a new one');
	command_ok([ 'pg_restore', '-d', $node->connstr('restored'), $node->backup_dir . '/dump' ], 'restore');

	views_are_unchanged($node, 'updated', q{});

	# OIDs change, and a dump lacks the failure count of a message that is still ready.
	views_are_unchanged($node, 'restored',
		'(object|schema|service_queue|parent)_id|has_moved|attempt', @restored);
	is(query($node, q{SELECT count(*) FROM keyed WHERE message_text = 'prepared'}),
		1, 'a prepared transaction delivers');

	$node->append_conf('postgresql.conf', 'max_worker_processes = 16');
	$node->restart;
	work_carries_on($node, 'updated');
	query($node, q{SELECT broker_send(handle, 'after') FROM abroad});
	eventually_is($node, 'SELECT message_sequence_number, message_text FROM branch ORDER BY 1',
		"0|before\n1|after", 'a dialog with another database carries on', dbname => 'branch');
	work_carries_on($node, 'restored', @restored);
	return;
}

fill() if !$ENV{BROKER_STORAGE_OPEN};
reopen() if !$ENV{BROKER_STORAGE_SAVE};

done_testing();
