# An event that was committed arrives, or broker.errors tells the notification's owner of its loss.

use strict;
use warnings;

use BrokerEvents;
use BrokerFixtures;
use BrokerNetwork;
use BrokerSession;
use BrokerTest;
use PostgreSQL::Test::Utils;
use Test::More;

my @OTHER = (dbname => 'other');
my @NAME = ('ObjectName');
my $node = new_node('main', preload => 1);
create_audit($node);
query($node, 'CREATE DATABASE other');
query($node, 'CREATE EXTENSION broker', @OTHER);
create_audit($node, @OTHER);

# The housekeeper's own complaints about the locks below have no code.
my $LOSSES = 'SELECT description FROM broker.errors WHERE code IN (17001, 17003) ORDER BY logged_at';
my $seen = 0;

# Waits for exactly those new rows.
sub losses_are
{
	my ($descriptions, $test_name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	eventually_is($node, "$LOSSES OFFSET $seen", join("\n", @$descriptions), $test_name);
	$seen = query($node, "SELECT count(*) FROM ($LOSSES) losses");
	return;
}

sub hang_up
{
	my ($how, %options) = @_;

	return query($node,
		"SELECT broker_end_conversation(conversation_handle, $how) FROM broker.conversation_endpoints WHERE NOT is_initiator",
		%options);
}

sub broken_off
{
	my ($name, $count) = @_;

	return qq{The dialog of event notification "$name" was broken off.  Events not delivered: $count.};
}

# Locks on the broker's tables

query($node, q{SELECT broker_create_event_notification('tables', '{CREATE_TABLE}', 'audit')});
my $locker = BrokerSession->new($node);
for my $table (qw(event_backlog notification))
{
	$locker->query("BEGIN; LOCK broker_internal.$table");
	query($node, "SET lock_timeout = 20; CREATE TABLE behind_$table ()");
	$locker->query('COMMIT');
	losses_are(
		[   "Events were not sent to this database's notifications: CREATE_TABLE public.behind_$table.  "
			  . 'The cause: canceling statement due to lock timeout.'
		],
		"a lock timeout on $table is reported");
}

$locker->query('BEGIN; LOCK broker_internal.event_backlog, broker_internal.error_log');
like(error_of($node, 'SET lock_timeout = 20; CREATE TABLE untold ()'),
	qr/ERROR: .*lock timeout/, 'a statement fails if its loss cannot be reported');
like(error_of($node, 'SET statement_timeout = 300; CREATE TABLE untold ()'),
	qr/ERROR: .*statement timeout/, 'or if its own time runs out');
$locker->query('COMMIT');
is(query($node, q{SELECT to_regclass('untold')}), q{}, 'and then there is no event to lose');

# Dialogs that are broken off

query($node, 'CREATE TABLE a1 (); CREATE TABLE a2 ()');
hang_up('cleanup => true');
losses_are(['Events of event notification "tables" were discarded unread, as the receiver\'s side was closed: 2.'],
	'a clean-up reports the unread events');
query($node, 'CREATE TABLE a3 ()');
events_are($node, \@NAME, ['a3'], 'and the next event arrives');

$locker->query('BEGIN; CREATE TABLE crossing ()');
hang_up(q{7, 'enough'});
$locker->query('COMMIT');
losses_are(['Events of event notification "tables" were discarded unread, as the receiver\'s side was closed: 1.'],
	'an event that crosses with an error is reported');
query($node, 'CREATE TABLE a4 ()');
events_are($node, \@NAME, ['a4'], 'and the next one arrives');
losses_are([ broken_off('tables', 0) ], 'on a new dialog');

query($node, q{SELECT broker_alter_queue('audit', status => false); CREATE TABLE b1 (); CREATE TABLE b2 ()});
hang_up(q{7, 'enough'});
losses_are([ broken_off('tables', 2) ], 'held events are reported when the receiver ends with an error');

query($node, q{CREATE TABLE c (); SELECT broker_new_identity(); SELECT broker_alter_queue('audit', status => true)});
losses_are([ broken_off('tables', 1) ], 'and when every dialog is removed');

# A drop that crosses with an event

query($node, 'CREATE TABLE d1 ()');
$locker->query('BEGIN ISOLATION LEVEL SERIALIZABLE; CREATE TABLE d2 ()');
query($node, q{SELECT broker_drop_event_notification('tables')});
$locker->query('COMMIT');
losses_are(['Events were raised while their event notification was being dropped, and were not sent: 1.'],
	'an event that misses the drop is reported');
clear_audit($node);

# GRANT does not lock the schema, but describing it for the event does.

query(
	$node, q{
	CREATE SCHEMA busy;
	SELECT broker_create_event_notification('grants', '{GRANT_DATABASE}', 'audit', scope)
	FROM unnest('{database, server}'::text[]) scope});
$locker->query('BEGIN; DROP SCHEMA busy');
query($node, 'SET lock_timeout = 20; GRANT SELECT ON ALL TABLES IN SCHEMA busy TO PUBLIC');
losses_are(
	[   "Events were not sent to this database's notifications: those of a GRANT command.  "
		  . 'The cause: canceling statement due to lock timeout.',
		'Server events were dropped before they could be sent: 1.'
	],
	'an event that cannot be made is reported in both scopes');
$locker->quit;
query($node, q{SELECT broker_drop_event_notification('grants', scope => scope) FROM unnest('{database, server}'::text[]) scope});
clear_audit($node);

# Another database

my $other = broker_id($node, @OTHER);
query($node,
	"SELECT broker_create_event_notification('far', '{CREATE_TABLE}', 'audit', broker_instance => '$other'); CREATE TABLE e1 ()"
);
events_are($node, \@NAME, ['e1'], 'an event reaches another database', @OTHER);
query($node, q{SELECT broker_alter_queue('audit', status => false)}, @OTHER);
query($node, 'CREATE TABLE e2 ()');
hang_up(q{7, 'enough'}, @OTHER);
losses_are([ broken_off('far', 1) ], 'which breaks the dialog off, and the sender reports what it held');
query($node, q{SELECT broker_drop_event_notification('far')});

# The owner of a queue's notification need not own the database.

query(
	$node, q{
	CREATE ROLE keeper; GRANT CREATE ON SCHEMA public TO keeper; GRANT INSERT ON audit TO keeper;
	SET ROLE keeper;
	SELECT broker_create_event_notification('work', '{QUEUE_ACTIVATION}', 'audit', 'queue', broker_create_queue('jobs'));
	RESET ROLE;
	REVOKE INSERT ON audit FROM keeper;
	SELECT broker_enqueue('jobs')});
losses_are([ broken_off('work', 1) ], 'a refused event is reported');
is(query($node, 'SET ROLE keeper; SELECT queue, code FROM broker.errors'), 'jobs|17003', 'to the owner of the queue');
query($node, q{SELECT broker_drop_event_notification('work', scope => 'queue', queue => 'jobs')});

# The server's events

query(
	$node, q{
	SELECT broker_create_service('taken', 'audit', '{http://schemas.microsoft.com/SQL/Notifications/PostEventNotification}');
	SELECT broker_create_event_notification('roles', '{CREATE_ROLE}', 'taken', 'server');
	SELECT broker_drop_service('taken');
	GRANT CREATE ON DATABASE postgres TO keeper;
	SET ROLE keeper;
	SELECT broker_create_service('taken', broker_create_queue('taken'),
		'{http://schemas.microsoft.com/SQL/Notifications/PostEventNotification}');
	RESET ROLE;
	CREATE ROLE unseen});
losses_are(
	['Event notification "roles" sends nothing, because its service "taken" has been replaced by one that no superuser owns.'],
	'another role cannot take the place of the target');
query($node, 'ALTER VIEW taken OWNER TO CURRENT_USER; CREATE ROLE seen');
eventually_is($node, q{SELECT value(message_text::xml, 'ObjectName') FROM taken}, 'seen', 'but a superuser can');
query($node, q{SELECT broker_drop_event_notification('roles', scope => 'server')});

query($node, q{SELECT broker_create_event_notification('server', '{CREATE_TABLE, ERRORLOG}', 'audit', 'server', min_severity => 23)});
$node->stop('immediate');
$node->start;
losses_are(['Server events that were waiting when the server last stopped may have been lost.'],
	'a crash, which empties the buffer, is reported');

# A promoted standby may lack the list of the databases that watch, and so does this server now.
$node->stop;
unlink glob $node->data_dir . '/pg_broker/{subscribers,buffer}';
$node->start;
losses_are(['Server events were not sent between a restore, upgrade or promotion and now.'],
	'a time in which nobody was watching is reported');

# With no worker, the events wait.
$node->append_conf('postgresql.conf', 'max_worker_processes = 1');
$node->restart;
query($node, 'CREATE TABLE f1 ()', @OTHER);
error_of($node, q{DO $$ BEGIN RAISE 'f2' USING ERRCODE = 'XX001'; END $$});
query($node, q{BEGIN; CREATE TABLE f3 (); SELECT broker_drop_event_notification('server', scope => 'server'); COMMIT});
is(query($node, listing('ObjectName | TextData')), "f1\nf3\nf2", 'a drop sends the server events that wait');
losses_are([], 'and a clean restart loses none');

done_testing();
