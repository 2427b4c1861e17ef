# What is stored follows renames and REASSIGN OWNED, in sessions that have not loaded the library,
# through a dump, and through the update from 1.0.
use strict;
use warnings;

use BrokerTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = new_node('names', settings => { max_worker_processes => 16 });
my $files = PostgreSQL::Test::Utils::tempdir();

system_or_bail('openssl', qw(req -x509 -newkey rsa:2048 -nodes -subj /CN=clerk),
	'-keyout', "$files/key", '-out', "$files/crt");

# Roles are changed from another database, where the extension is not installed.
sub elsewhere { my ($sql) = @_; return query($node, $sql, dbname => 'template1') }

sub handled_as
{
	my ($role, $name, %options) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	query($node, "SELECT broker_enqueue('jobs', '$name')", %options);
	return eventually_is($node, "SELECT who FROM done WHERE what = '$name'", $role, $name, %options);
}

# The roles of the queue, the certificate, the binding and the notification.
sub roles
{
	my (%options) = @_;

	return query(
		$node, q{
		SELECT (SELECT execute_as FROM broker.service_queues WHERE name = 'jobs'),
			(SELECT concat(role, '=', principal_id::regrole) FROM broker.certificates),
			(SELECT concat(role, '=', remote_principal_id::regrole) FROM broker.remote_service_bindings),
			(SELECT principal_id::regrole FROM broker.event_notifications)}, %options);
}

sub restore_into
{
	my ($database, @switches) = @_;

	elsewhere("CREATE DATABASE $database");
	system_or_bail('pg_restore', @switches, '--exit-on-error', '-d', $node->connstr($database), "$files/dump");
	return (dbname => $database);
}

sub take_dump { return system_or_bail('pg_dump', '-Fc', '-f', "$files/dump", $node->connstr('postgres')) }

elsewhere('CREATE ROLE first LOGIN; CREATE ROLE clerk SUPERUSER');
query(
	$node, qq{
	CREATE TABLE done (what text, who text DEFAULT session_user);
	GRANT INSERT ON done TO PUBLIC;
	GRANT CREATE ON SCHEMA public TO PUBLIC;
	SET ROLE first;
	CREATE PROCEDURE handle(m broker.message) LANGUAGE sql AS 'INSERT INTO done VALUES (m.message_text)';
	SELECT broker_create_queue('jobs', activation_procedure => 'handle');
	SET ROLE clerk;
	SELECT broker_create_certificate('c', pg_read_file('$files/crt'));
	SELECT broker_create_remote_service_binding('b', 'far', 'clerk');
	RESET ROLE;
	SELECT broker_create_service('audit', broker_create_queue('audit'), ARRAY[name])
	FROM broker.service_contracts WHERE name LIKE '%/PostEventNotification';
	SET ROLE clerk;
	SELECT broker_create_event_notification('n', '{CREATE_SEQUENCE}', 'audit');
	CREATE SEQUENCE one;
	DROP SEQUENCE one});

elsewhere(
	'ALTER ROLE first RENAME TO second; CREATE ROLE first LOGIN;
	 ALTER ROLE clerk RENAME TO teller; CREATE ROLE clerk');
handled_as('second', 'a handler follows the rename of its role');
is(roles(), 'second|teller=teller|teller=teller|teller', 'and so does everything else');
query($node, 'CREATE SEQUENCE two');
eventually_is($node, q{SELECT count(*) FROM audit WHERE message_type_name LIKE '%/EventNotification'},
	2, 'events go on');

query($node, 'ALTER PROCEDURE handle RENAME TO take');
handled_as('second', 'a handler follows the rename of its routine');

elsewhere('CREATE ROLE third LOGIN');
query($node, 'REASSIGN OWNED BY second TO third');
handled_as('third', 'a handler follows REASSIGN OWNED');
elsewhere('DROP ROLE second; CREATE ROLE fourth LOGIN');
query($node, 'REASSIGN OWNED BY third TO fourth; DROP ROLE third');
handled_as('fourth', 'and does when the role is dropped at once');

take_dump();
my @restored = restore_into('restored');
is(roles(@restored), 'fourth|teller=teller|teller=teller|teller', 'a dump has the present names');
query($node, 'REASSIGN OWNED BY fourth TO first', @restored);
handled_as('first', 'a restored handler follows REASSIGN OWNED', @restored);
like(roles(restore_into('unowned', '--no-owner')), qr/^fourth\|/, 'the restoring role does not take over');

query($node, 'ALTER VIEW jobs OWNER TO CURRENT_USER');
handled_as('fourth', 'nor does an owner by ALTER VIEW');

query($node, 'ALTER VIEW jobs OWNER TO fourth; ALTER PROCEDURE take OWNER TO first; CREATE ROLE heir LOGIN');
query($node, 'REASSIGN OWNED BY fourth TO heir');
like(roles(), qr/^fourth\|/, 'nor an heir, if a third role could replace the routine');

query(
	$node, q{
	CREATE ROLE reader LOGIN; CREATE ROLE successor LOGIN;
	ALTER VIEW jobs OWNER TO CURRENT_USER; ALTER PROCEDURE take OWNER TO CURRENT_USER;
	SELECT broker_alter_queue('jobs', execute_as => 'reader');
	REASSIGN OWNED BY reader, clerk, teller TO successor; DROP ROLE reader}, @restored);
handled_as('successor', 'a session with the library also passes on a role that owns nothing', @restored);
is(roles(@restored), 'successor|teller=teller|teller=teller|successor',
	'and a notification, but no certificate or binding');

my $gone = 'fourth|pg_dropped:teller=|pg_dropped:teller=|';
elsewhere('DROP ROLE teller');
is(roles(restore_into('roleless')), $gone, 'a role that is missing does not stop a restore');
elsewhere('DROP ROLE clerk; CREATE ROLE clerk SUPERUSER; CREATE ROLE teller SUPERUSER');
is(roles(dbname => 'roleless'), $gone, 'and a new role of its name inherits nothing there');
$gone =~ s/teller/clerk/g;
is(roles(), $gone, 'nor where the role was dropped');
take_dump();
is(roles(restore_into('later')), $gone, 'nor through a later dump');

# Rows and triggers as 1.0 left them.  Its library is not here, so they are written by hand.
elsewhere('CREATE DATABASE old');
my @old = (dbname => 'old');
query(
	$node, q{
	CREATE EXTENSION broker VERSION '1.0';
	ALTER EVENT TRIGGER broker_after_ddl DISABLE;
	CREATE TABLE done (what text, who text DEFAULT session_user);
	GRANT INSERT ON done TO PUBLIC;
	CREATE PROCEDURE handle(m broker.message) LANGUAGE sql
	AS $$ INSERT INTO done VALUES (coalesce(m.message_key, m.message_text)) $$;
	CREATE VIEW jobs AS SELECT (m).*, (m).message_enqueue_time AS enqueue_time
	FROM (SELECT broker.queue_messages('00000000-0000-0000-0000-000000000001'::uuid) AS m) AS queue;
	ALTER VIEW jobs OWNER TO first;
	ALTER TABLE broker_internal.queue DISABLE TRIGGER guard;
	INSERT INTO broker_internal.queue VALUES (nextval('broker_internal.definition_id'),
		'00000000-0000-0000-0000-000000000001', 'public', 'jobs', true, 1, NULL, NULL, false,
		'public', 'handle', 'h', true, 1, 'first', 'd', 5, 0, false, now(), now());
	ALTER TABLE broker_internal.queue ENABLE ALWAYS TRIGGER guard;
	CREATE SCHEMA app;
	CREATE TABLE app.stock (item text);
	CREATE TRIGGER changes AFTER INSERT ON app.stock
		FOR EACH ROW EXECUTE FUNCTION broker_queue_changes('jobs', 'item');
	ALTER EVENT TRIGGER broker_after_ddl ENABLE ALWAYS;
	ALTER EXTENSION broker UPDATE}, @old);
query($node, 'REASSIGN OWNED BY first TO fourth', @old);
query($node, q{SELECT broker_create_queue('app.jobs'); INSERT INTO app.stock VALUES ('mug')}, @old);
eventually_is($node, 'TABLE done', 'mug|fourth',
	'after the update a trigger keeps its queue in public, and the handler follows its role', @old);

done_testing();
