# A reader that ends its dialog after each event gets every event, in order.

use strict;
use warnings;

use BrokerEvents;
use BrokerNetwork;
use BrokerSession;
use BrokerTest;
use Test::More;

my @OTHER = (dbname => 'other');
my $node = new_node('main', preload => 1);
query($node, 'CREATE DATABASE other');
query($node, 'CREATE EXTENSION broker', @OTHER);

for my $database (qw(postgres other))
{
	create_audit($node, dbname => $database);
	query(
		$node, q{
		CREATE TABLE journal (id serial, entry text);
		CREATE FUNCTION read_one() RETURNS boolean LANGUAGE plpgsql AS $$
		DECLARE
			m broker.message;
		BEGIN
			SELECT * INTO m FROM public.broker_receive('public.audit');
			IF NOT FOUND THEN
				RETURN false;
			END IF;
			IF m.message_type_id = 4 THEN
				INSERT INTO public.journal (entry)
				VALUES (public.value(m.message_text::xml, 'ObjectName | TextData'));
			END IF;
			PERFORM public.broker_end_conversation(m.conversation_handle);
			RETURN true;
		END $$;
		CREATE PROCEDURE read_all() LANGUAGE plpgsql AS $$
		BEGIN
			WHILE public.read_one() LOOP
				COMMIT;
			END LOOP;
		END $$}, dbname => $database);
}

my $JOURNAL = 'SELECT entry FROM journal ORDER BY id';

sub names
{
	my ($prefix) = @_;

	return map { "$prefix$_" } 1 .. 20;
}

sub creates
{
	my ($prefix) = @_;

	return join q{}, map { "CREATE TABLE $_ ();" } names($prefix);
}

sub journal_is
{
	my ($entries, $test_name, %options) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	eventually_is($node, $JOURNAL, join("\n", @$entries), $test_name, %options);
	query($node, 'DELETE FROM journal', %options);
	return;
}

# A client

query($node, q{SELECT broker_create_event_notification('tables', '{CREATE_TABLE}', 'audit')});
query($node, creates('a') . 'CALL read_all()');
journal_is([ names('a') ], 'a client reads the events of many transactions');
query($node, 'BEGIN;' . creates('b') . 'COMMIT; CALL read_all()');
journal_is([ names('b') ], 'and of one');
is(query($node, 'SELECT count(*) FROM broker.conversation_endpoints WHERE NOT is_initiator'),
	0, 'its last end closes its side');

query($node, creates('m'));
is( query(
		$node, q{
		SELECT count(broker_end_conversation(conversation_handle)) FROM broker_receive('audit', top => 20);
		CALL read_all()}),
	20, 'a reader may take them all at once, and end the dialog for each');

my ($reader, $raiser) = map { BrokerSession->new($node) } 1 .. 2;
$raiser->query('CREATE TABLE c1 (); BEGIN; CREATE TABLE c2 ()');
$reader->query('SELECT read_one()');
$raiser->query('COMMIT');
$reader->query('CALL read_all()');
journal_is([qw(c1 c2)], 'an event that commits just after the end is kept');

$raiser->query('CREATE TABLE d1 ()');
$reader->query('BEGIN; SELECT read_one()');
$raiser->query('CREATE TABLE d2 ()');
$reader->query('COMMIT');
eventually_is($node, listing('ObjectName'), 'd2', 'and so is one that commits just before it');
$reader->query('CALL read_all(); DELETE FROM journal');
$_->quit for $reader, $raiser;

# While the broker is disabled, the reader's EndDialog is held.
query(
	$node, q{
	CREATE TABLE e1 (); SELECT broker_disable(); CALL read_all(); CREATE TABLE e2 (); SELECT broker_enable()});
eventually_is($node, listing('ObjectName'), 'e2', 'an event follows an end that is still held');
query($node, 'CALL read_all(); DELETE FROM journal');

query($node, creates('f') . q{SELECT broker_drop_event_notification('tables'); CALL read_all()});
journal_is([ names('f') ], 'the events of a dropped notification are all read');

# An activated reader, which runs while the events come

query(
	$node, q{
	SELECT broker_alter_queue('audit', activation_procedure => 'read_all', max_readers => 2);
	SELECT broker_create_event_notification('errors', '{ERRORLOG}', 'audit', 'server');
	DO $$ BEGIN FOR i IN 1 .. 20 LOOP RAISE WARNING 'alert%', i; END LOOP; END $$});
journal_is([ names('alert') ], 'an activated reader logs every alert');
query(
	$node, q{
	SELECT broker_drop_event_notification('errors', scope => 'server');
	SELECT broker_create_event_notification('tables', '{CREATE_TABLE}', 'audit');} . creates('g'));
journal_is([ names('g') ], 'and every command');
query($node, q{SELECT broker_drop_event_notification('tables')});

# Another database

my $other = broker_id($node, @OTHER);
query($node, q{SELECT broker_alter_queue('audit', activation_procedure => 'read_all')}, @OTHER);
query($node,
	"SELECT broker_create_event_notification('far', '{CREATE_TABLE}', 'audit', broker_instance => '$other');"
	  . 'BEGIN;' . creates('h') . 'COMMIT;' . creates('i'));
journal_is([ names('h'), names('i') ], 'a reader in another database gets every event', @OTHER);
query($node, q{SELECT broker_drop_event_notification('far')});

for my $database (qw(postgres other))
{
	eventually_is($node, 'SELECT count(*) FROM broker.conversation_endpoints',
		0, "no dialog is left in $database", dbname => $database);
	is(query($node, 'SELECT description FROM broker.errors; SELECT * FROM broker_check()', dbname => $database),
		q{}, 'and nothing is amiss');
}

done_testing();
