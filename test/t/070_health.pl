# Causes each fault of a queue or a dialog that broker_health() knows, sees it named, applies
# the remedy as it is given, and sees it go.

use strict;
use warnings;

use BrokerFixtures;
use BrokerHealth;
use BrokerTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = new_node('main', preload => 1);

sub run { return query($node, $_[0]) }

sub is_handled
{
	my ($body) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return eventually_is($node, "SELECT count(*) FROM handled WHERE body = '$body'",
		1, "\"$body\" is then handled");
}

sub is_delivered
{
	my ($body) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	is( run(q{
			SELECT message_text FROM broker_receive('target_queue', wait => '1 min');
			SELECT FROM broker_cleanup_conversations(states => NULL, force => true)}),
		$body, "\"$body\" is then delivered");
	return;
}

is(run(q{SELECT * FROM broker_health('0')}),
	'', 'a new database has no finding');
create_services($node);
create_jobs($node);
run(q{
	SELECT broker_enqueue('jobs', 'later', delay => '1 day');
	SELECT broker_send(broker_begin_dialog('initiator', 'target'), 'fresh');
	SELECT broker_end_conversation(conversation_handle) FROM broker_receive('target_queue');
});
is(run('SELECT * FROM broker_health()'), '', 'nor has one whose work is recent or not yet due');

# Dialogs that nobody ends.

is_named($node, 'warning', 'half_ended', 'initiator', '1 dialog .* 1 ended by the far side');
is_cured($node, 'warning', 'unread_end_dialog', 'initiator', 'initiator_queue has 1 EndDialog');
run(q{
	SELECT broker_send(broker_begin_dialog('initiator', 'target')) FROM generate_series(1, 5);
	SELECT broker_end_conversation(conversation_handle) FROM broker_receive('target_queue', 3, max_groups => 3);
	SELECT broker_end_conversation(conversation_handle, 7, 'no') FROM broker_receive('target_queue');
	SELECT FROM broker_receive('initiator_queue', 4, max_groups => 4);
	SELECT conversation_handle AS last FROM broker_receive('target_queue') \gset
	SELECT broker_send(:'last', 'unread'), broker_end_conversation(:'last');
});
is_cured($node, 'warning', 'half_ended', 'initiator',
	'4 dialogs .* 3 ended by the far side, and 1 with an error');
is(run(q{SELECT message_text FROM broker_receive('initiator_queue')}),
	'unread', 'a dialog with an unread reply is no leak, and is left alone');
run('SELECT broker_cleanup_conversations()');

# A dialog is old, but has failed just now. Its reader has yet to learn of that.
run(q{
	SELECT broker_send(broker_begin_dialog('initiator', 'target')) FROM generate_series(1, 2);
	SELECT broker_end_conversation(conversation_handle, 7, 'no') FROM broker_receive('target_queue', 2, max_groups => 2);
	SELECT FROM broker_receive('initiator_queue');
	UPDATE broker_internal.endpoint SET start_time = start_time - interval '1 day'});
is_cured($node, 'warning', 'half_ended', 'initiator', '1 dialog ', older_than => '1 h');
is(run(q{SELECT (broker_error_details(message_body)).code FROM broker_receive('initiator_queue')}),
	7, 'the remedy spares an Error that is not overdue');
run('SELECT broker_cleanup_conversations()');

# Held messages.

run(q{SELECT broker_disable(), broker_send(broker_begin_dialog('initiator', 'target'), 'disabled')});
is_named($node, 'error', 'broker_disabled', 'postgres', 'is disabled');
is_cured($node, 'error', 'held_broker_disabled', 'initiator', '1 message on 1 dialog to "target".*9791');
is_delivered('disabled');
run('SELECT broker_disable()');
is_cured($node, 'error', 'broker_disabled', 'postgres', 'is disabled');

run(q{SELECT broker_send(broker_begin_dialog('initiator', '[Target]'), 'misspelt')});
is_cured($node, 'error', 'held_no_service', 'initiator', 'Perhaps "target" was meant');
is_delivered('misspelt');

run(q{SELECT broker_send(broker_begin_dialog('initiator', E'it''s\n\\\\ :queue'), 'odd')});
is_cured($node, 'error', 'held_no_service', 'initiator', 'does not exist',
	with => { queue => 'target_queue' });
is_delivered('odd');

# Dialogs count whether they began before the oldest held message or after it.
run(q{
	SELECT broker_alter_queue('target_queue', status => false);
	SELECT broker_begin_dialog('initiator', 'target') AS first, broker_begin_dialog('initiator', 'target') AS second \gset
	SELECT broker_send(:'second'), broker_send(:'first'), broker_send_batch(broker_begin_dialog('initiator', 'target'), '{a,b}')});
is_named($node, 'error', 'held_queue_off', 'initiator', '4 messages on 3 dialogs');
run(q{
	SELECT broker_cleanup_conversations(states => NULL, force => true);
	SELECT broker_alter_queue('target_queue', status => true)});

run(q{
	SELECT broker_alter_queue('target_queue', status => false);
	SELECT broker_send(broker_begin_dialog('initiator', 'target'), 'off')});
is_cured($node, 'error', 'held_queue_off', 'initiator', 'target_queue is disabled');
is_delivered('off');

run(q{SELECT broker_send_batch(broker_begin_dialog('initiator', 'target', lifetime => '1 s',
		broker_instance => gen_random_uuid()::text), '{a,b}')});
is_named($node, 'warning', 'held_dialog_over', 'initiator', '2 messages on 1 dialog .* expired');
is_well($node, 'a service has time to end a dialog that has just failed');
is_cured($node, 'warning', 'held_dialog_over', 'initiator', '2 messages on 1 dialog .* expired');

run(q{
	SELECT broker_begin_dialog('initiator', 'target') AS h \gset
	SELECT broker_send(:'h');
	SELECT FROM broker_receive('target_queue');
	SELECT broker_alter_queue('target_queue', status => false);
	SELECT broker_send(:'h', 'on its way'), broker_end_conversation(:'h')});
is(run('SELECT broker_cleanup_conversations(states => NULL)'),
	0, 'clean-up spares a side for which its peer holds messages');
run(q{SELECT broker_alter_queue('target_queue', status => true)});
is_delivered('on its way');

# Queues.

run(q{SELECT broker_alter_queue('jobs', status => false), broker_enqueue('jobs', 'switched off')});
is_cured($node, 'error', 'queue_disabled', 'public.jobs', 'switched off.*1 message waiting');
is_handled('switched off');

my $mend = 'ALTER TABLE handled DROP CONSTRAINT picky';
my $break = 'ALTER TABLE handled ADD CONSTRAINT picky CHECK (false) NOT VALID';

run(qq{$break; SELECT broker_enqueue('jobs', 'poison')});
is_cured($node, 'error', 'poison_message', 'public.jobs', 'failed 5 times: .*"picky"', first => $mend);
is_handled('poison');

run(qq{$break; SELECT broker_enqueue('jobs', 'purged')});
poll_until($node, q{SELECT NOT is_enabled FROM broker.queue_stats WHERE name = 'public.jobs'});
run(qq{SELECT broker_purge('jobs'); $mend});
is_cured($node, 'error', 'poison_message', 'public.jobs', '"picky".*no longer on the queue');

run(qq{$break;
	SELECT broker_alter_queue('jobs', on_poison => 'dead_letter');
	SELECT broker_enqueue_batch('jobs', '{dead,behind}', key => 'k')});
is_cured($node, 'warning', 'dead_letters', 'public.jobs',
	'1 dead letter, with 1 message waiting behind.*"picky"', first => $mend);
is_handled('behind');

run(qq{$break;
	SELECT broker_alter_queue('jobs', retry_delay => '1 hour');
	SELECT broker_enqueue_batch('jobs', '{retried,blocked}', key => 'k')});
is_cured($node, 'warning', 'blocked', 'public.jobs', 'same key, which is not to be retried for another .*"picky"', first => $mend);
is_handled('blocked');

run(q{
	SELECT broker_alter_queue('jobs', retry_delay => '0');
	SELECT broker_enqueue_batch(broker_create_queue('lent'), '{abandoned,blocked}', key => 'k');
	SELECT broker_lease('lent', lease => '1 day')});
is_cured($node, 'warning', 'blocked', 'public.lent', 'same key, which is leased for another');
run(q{SELECT broker_drop_queue('lent')});

run(q{SELECT broker_enqueue(broker_create_queue('"Nobody''s"'), 'unattended')});
is_cured($node, 'warning', 'backlog', q{public."Nobody's"}, '1 message waiting',
	with => { routine => 'handle' });
is_handled('unattended');

run(q{
	CREATE FUNCTION dawdle(m broker.message) RETURNS void LANGUAGE sql AS $$
		SELECT pg_advisory_xact_lock(1) WHERE m.message_text = 'slow';
		SELECT public.handle(m) $$;
	SELECT broker_create_queue('narrow', activation_procedure => 'dawdle')});
my $gate = open_psql($node, 'postgres');
$gate->query_safe('SELECT pg_advisory_lock(1)');
run(q{SELECT broker_enqueue_batch('narrow', '{slow,quick}')});
poll_until($node, count_workers('reader', q{wait_event = 'advisory'}), 1);
run(is_named($node, 'warning', 'backlog', 'public.narrow', '2 messages waiting'));
is_handled('quick');
poll_until($node, q{SELECT readers FROM broker.queue_stats WHERE name = 'public.narrow'}, 2);
$gate->quit;
is_handled('slow');

$gate = open_psql($node, 'postgres');
$gate->query_safe('SELECT pg_advisory_lock(1)');
run(q{SELECT broker_enqueue('narrow', 'slow', key => 'k', delay => '2 s')});
poll_until($node, count_workers('reader', q{wait_event = 'advisory'}), 1);
is( run(q{SELECT code FROM narrow, broker_health(clock_timestamp() - enqueue_time) WHERE object = 'public.narrow'}),
	'', 'the time for which a message was delayed is no backlog');
run(q{SELECT broker_enqueue('narrow', 'stuck behind', key => 'k')});
is_named($node, 'warning', 'backlog', 'public.narrow', '2 messages waiting');
$gate->quit;
is_handled('stuck behind');

# Activation.

run(q{SELECT broker_alter_queue('jobs', activation_status => false), broker_enqueue('jobs', 'idle')});
is_cured($node, 'warning', 'activation_off', 'public.jobs', 'Activation is off');
is_handled('idle');
run(q{SELECT broker_alter_queue('jobs', max_readers => 0); SELECT broker_enqueue('jobs', 'none')});
is_cured($node, 'warning', 'activation_off', 'public.jobs', 'max_readers is 0');
is_handled('none');

run(q{
	SELECT broker_drop_queue('"Nobody''s"'), broker_drop_queue('narrow');
	SELECT replace(pg_get_functiondef('handle'::regproc), 'public.handle(', 'public.renamed(') \gexec
	DROP FUNCTION handle;
	SELECT broker_enqueue('jobs', 'orphan')});
is_cured($node, 'error', 'activation_routine_missing', 'public.jobs', 'public.handle does not exist',
	with => { routine => 'renamed' });
is_handled('orphan');

run(q{
	CREATE ROLE leaver LOGIN;
	CREATE ROLE worker LOGIN;
	SELECT broker_alter_queue('jobs', execute_as => 'leaver');
	DROP ROLE leaver;
	GRANT ALL ON handled, handled_id_seq TO worker;
	SELECT broker_enqueue('jobs', 'nameless')});
is_cured($node, 'error', 'activation_role', 'public.jobs', '"leaver" does not exist',
	with => { role => 'worker' });
is_handled('nameless');

run(q{REVOKE EXECUTE ON FUNCTION renamed FROM PUBLIC; SELECT broker_enqueue('jobs', 'denied')});
is_cured($node, 'error', 'activation_failing', 'public.jobs', 'permission denied for routine renamed',
	first => 'GRANT EXECUTE ON FUNCTION renamed TO worker');
is_handled('denied');

run(q{
	CREATE PROCEDURE lazy() LANGUAGE sql AS 'SELECT 1';
	SELECT broker_enqueue(broker_create_queue('stuck', activation_procedure => 'lazy'), 'stalled')});
is_cured(
	$node, 'error', 'activation_stalled', 'public.stuck', 'returned without receiving',
	first => q{CREATE OR REPLACE PROCEDURE lazy() LANGUAGE sql
		AS $$ INSERT INTO handled (body) SELECT message_text FROM broker_receive('stuck') $$});
is_handled('stalled');

# Event notifications.

my $event_contract = 'http://schemas.microsoft.com/SQL/Notifications/PostEventNotification';
run(qq{
	SELECT broker_create_service('audit', broker_create_queue('audit'), ARRAY['$event_contract']);
	SELECT broker_create_event_notification('tables', '{CREATE_TABLE}', 'audit');
	SELECT broker_alter_service('audit', drop_contracts => ARRAY['$event_contract'])});
is_cured($node, 'error', 'event_service', 'tables', '"audit" does not accept');
run(q{SELECT broker_drop_service('audit')});
is_cured($node, 'error', 'event_service', 'tables', '"audit" does not exist', with => { queue => 'audit' });

run(q{SELECT broker_alter_queue('audit', status => false); CREATE TABLE watched ()});
is_cured($node, 'error', 'held_queue_off',
	'http://schemas.microsoft.com/SQL/Notifications/EventNotificationService', '1 message .* to "audit"');
is(run(q{SELECT message_text ~ 'watched' FROM broker_receive('audit', wait => '1 min')}),
	't', 'the event is then delivered');
like(run('SELECT broker_diagram()'), qr/EventNotificationService<br\/>1 dialog/, 'its dialog is drawn');

run(q{
	ALTER VIEW audit OWNER TO worker;
	SET ROLE worker;
	SELECT broker_create_event_notification('mine', '{BROKER_QUEUE_DISABLED}', 'audit', 'queue', 'audit');
	RESET ROLE;
	ALTER VIEW audit OWNER TO CURRENT_USER});
is_cured($node, 'error', 'event_creator', 'mine', '"worker" is gone or has lost');
run(q{SELECT broker_drop_event_notification('tables')});

is_well($node, 'all is well again');

# Who sees what.

run(q{
	CREATE ROLE stranger;
	CREATE ROLE watcher IN ROLE pg_monitor;
	SELECT broker_alter_queue('stuck', status => false);
	SELECT broker_send(broker_begin_dialog('initiator', 'nowhere'), 'secret')});
my $codes = 'SELECT code FROM public.broker_health()';
is(run("SET ROLE stranger; $codes"), '', 'a stranger sees no fault of a queue or a service');
eventually_is($node, "SET ROLE watcher; $codes", "held_no_service\nqueue_disabled", 'pg_monitor sees all');
is( run(qq{
		CREATE TEMP TABLE pg_stat_activity ();
		CREATE FUNCTION public.format(text, integer) RETURNS text LANGUAGE sql AS 'SELECT (1 / 0)::text';
		SET search_path = pg_temp, public, pg_catalog;
		BEGIN READ ONLY; $codes; SHOW search_path}),
	"held_no_service\nqueue_disabled\npg_temp, public, pg_catalog",
	'it only reads, and neither uses nor changes search_path');
like(error_of($node, 'SELECT broker_health(NULL)'), qr/22004: older_than/, 'NULL is refused');
like(error_of($node, q{SELECT broker_health('-1 s')}), qr/22023: older_than/, 'so is a negative age');

# Each of these fails with an error that quotes its message.
run(q{
	CREATE ROLE looker;
	CREATE ROLE taker;
	CREATE PROCEDURE quote(m broker.message) LANGUAGE plpgsql AS $$ BEGIN PERFORM m.message_text::integer; END $$;
	CREATE PROCEDURE peek() LANGUAGE plpgsql AS $$ BEGIN PERFORM message_text::integer FROM quoted_failing; END $$;
	CREATE PROCEDURE idle() LANGUAGE plpgsql AS $$ BEGIN END $$;
	SELECT broker_create_queue('quoted_stopped', activation_procedure => 'quote', max_attempts => 1),
		broker_create_queue('quoted_parked', activation_procedure => 'quote', max_attempts => 1, on_poison => 'dead_letter'),
		broker_create_queue('quoted_failing', activation_procedure => 'peek'),
		broker_create_queue('quoted_stalled', activation_procedure => 'idle');
	GRANT SELECT ON quoted_stopped, quoted_parked, quoted_failing TO looker;
	GRANT DELETE ON quoted_stopped, quoted_parked, quoted_failing TO taker;
	SELECT broker_enqueue(queue, 'PRIVATEBODY', key => 'PRIVATEKEY') FROM broker.service_queues WHERE name ~ '^quoted'});
eventually_is(
	$node, q{
	SET ROLE watcher;
	SELECT string_agg(code, ' ' ORDER BY code) FROM broker_health() WHERE object ~ 'quoted';
	SELECT count(last_error), count(last_error_time) FROM broker.queue_stats WHERE name ~ 'quoted'},
	"activation_failing activation_stalled dead_letters poison_message\n4|4",
	'pg_monitor sees that there were errors');
for my $source (
	'description FROM broker.errors',
	'last_error FROM broker.queue_stats',
	'last_error FROM broker.dead_letters',
	'message_key FROM broker.dead_letters',
	'disabled_reason FROM broker.service_queues',
	map { "problem FROM broker_health() WHERE code = '$_'" } qw(activation_failing dead_letters poison_message))
{
	my $quotes = "SELECT EXISTS (SELECT FROM (SELECT $source) s (text) WHERE text ~ 'PRIVATE');";

	eventually_is($node, join(q{}, map { "SET ROLE $_; $quotes" } qw(looker taker watcher)),
		"t\nt\nf", "only those who may read the queue see a message in $source");
}
is( run(q{
		SET ROLE watcher;
		SELECT last_error, conversation_group_id FROM broker.dead_letters WHERE queue = 'quoted_parked'::regclass;
		SELECT regexp_replace(disabled_reason, '\d+', 'N') FROM broker.service_queues WHERE name = 'quoted_stopped';
		SELECT broker_diagram() ~ 'PRIVATE', broker_script() ~ 'PRIVATE'}),
	"<insufficient privilege>|\npoison message with queuing_order N failed 1 time: <insufficient privilege>\nf|f",
	'pg_monitor is told that the text is withheld');
like(error_of($node, q{SET ROLE watcher; SELECT broker_receive('quoted_stopped')}),
	qr/\A(?!.*PRIVATE).*42501/s, 'and cannot get it from a receive');

done_testing();
