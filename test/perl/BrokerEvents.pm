# Helpers for the tests of event notifications. As in BrokerTest, dbname => NAME picks
# the database.
package BrokerEvents;

use strict;
use warnings;

use BrokerTest;
use Exporter qw(import);

our @EXPORT = qw(create_audit listing events_are clear_audit);

# create_audit(NODE): the service and queue "audit", and the view "events" over it, in
# which value(event, PATH) reads a document.
sub create_audit
{
	my ($node, %options) = @_;

	query(
		$node, q{
		SELECT broker_create_service('audit', broker_create_queue('audit', on_poison => 'ignore'),
			'{http://schemas.microsoft.com/SQL/Notifications/PostEventNotification}');
		CREATE FUNCTION value(event xml, path text) RETURNS text LANGUAGE sql AS
			$$ SELECT v FROM xmltable('/EVENT_INSTANCE' PASSING event COLUMNS v text PATH path) $$;
		CREATE VIEW events AS
			SELECT queuing_order, message_text::xml AS event FROM audit WHERE message_type_id = 4;
	}, %options);
	return;
}

# listing(PATH...): a query for those values of each waiting event, a line an event.
sub listing
{
	my @paths = @_;
	my $values = join ', ', map { "nullif(value(event, '$_'), '')" } @paths;

	return "SELECT concat_ws(' ', $values) FROM events ORDER BY queuing_order";
}

sub clear_audit
{
	my ($node, %options) = @_;

	query($node, q{SELECT FROM broker_receive('audit', NULL, max_groups => 100)}, %options);
	return;
}

# events_are(NODE, [PATH...], [LINE...], TEST_NAME): waits for exactly those events, and
# receives them.
sub events_are
{
	my ($node, $paths, $lines, $test_name, %options) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	eventually_is($node, listing(@$paths), join("\n", @$lines), $test_name, %options);
	clear_audit($node, %options);
	return;
}

1;
