# Work with an XML schema can be cancelled however long it would take, and outlives no session.
use strict;
use warnings;

use BrokerFixtures;
use BrokerSession;
use BrokerTest;
use PostgreSQL::Test::Utils;
use Test::More;

sub each_of { my ($count, $text) = @_; return join q{}, map { $text->($_) } 1 .. $count }
sub xsd { my ($content) = @_; return qq{<schema xmlns="http://www.w3.org/2001/XMLSchema" xmlns:t="t" targetNamespace="t">$content</schema>} }
sub root { my ($content) = @_; return qq{<element name="r"><complexType>$content</complexType></element>} }
sub pattern { my ($pattern) = @_; return qq{<simpleType name="p"><restriction base="string"><pattern value="$pattern"/></restriction></simpleType>} }

# libxml2 takes far longer to compile each of these than the tests wait.
my %slow = (
	'optional elements' => root('<sequence>' . each_of(3000, sub { qq{<element name="e$_" minOccurs="0"/>} }) . '</sequence>'),
	'counted elements' =>
	  root('<sequence>' . each_of(6000, sub { qq{<element name="e$_" minOccurs="0" maxOccurs="unbounded"/>} }) . '</sequence>'),
	'nested groups' => root('<group ref="t:g40"/>')
	  . '<group name="g0"><sequence/></group>'
	  . each_of(40, sub { sprintf '<group name="g%d"><sequence><group ref="t:g%2$d"/><group ref="t:g%2$d"/></sequence></group>', $_, $_ - 1 }),
	'a substitution group' => root('<sequence>' . '<element ref="t:h" minOccurs="0"/>' x 300 . '</sequence>')
	  . '<element name="h"/>'
	  . each_of(3000, sub { qq{<element name="m$_" substitutionGroup="t:h"/>} }),
	'a pattern' => pattern('(a?|b?)' x 5000));

my $node = new_node('main');
my $session = BrokerSession->new($node);
my $busy = q{FROM pg_stat_activity WHERE wait_event = 'Extension' AND query LIKE '%slow%' AND backend_type = 'client backend'};

sub validator_of
{
	my ($backend) = @_;
	open my $children, '<', "/proc/$backend/task/$backend/children" or die "$backend: $!\n";
	my ($pid) = split q{ }, readline($children) // q{};
	close $children;
	return $pid;
}

# An orphan that has ended stays a zombie where nothing waits for it.
sub has_ended
{
	my ($pid, $name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return eventually_is($node, "SELECT coalesce(pg_read_file('/proc/$pid/stat', 0, 99, true) ~ '\\) Z', true)", 't', $name);
}

sub times_out
{
	my ($sql, $name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return like(error_of($node, "SET statement_timeout = '200ms'; $sql"), qr/57014/, $name);
}

# A list of values, each of which takes the pattern many steps to reject before it passes as a name.
my $list =
	pattern('(a|aa|a{1,2})*b')
  . '<element name="l"><simpleType><list><simpleType><union memberTypes="t:p Name"/></simpleType></list></simpleType></element>';
my $slow_body = q{'<l xmlns="t">' || repeat(repeat('a', 14) || 'c ', 100000) || '</l>'};
my $good = q{SELECT broker_enqueue('q', '<l xmlns="t">ab</l>', 'list') > 0};
$session->query(
	qq{SELECT broker_create_queue('q'), broker_create_xml_schema_collection('list', '@{[ xsd($list) ]}');
	SELECT broker_create_message_type('list', 'valid_xml', 'list')});

times_out("SELECT broker_create_xml_schema_collection('slow', '@{[ xsd($slow{$_}) ]}')", "compiling is cancelled: $_")
  for sort keys %slow;
times_out("SELECT broker_enqueue('q', $slow_body, 'list')", 'checking a body is cancelled');

is_deeply(
	[   $session->query(
			qq{$good;
			SET statement_timeout = '200ms';
			DO \$\$ BEGIN PERFORM broker_enqueue('q', $slow_body, 'list'); EXCEPTION WHEN query_canceled THEN NULL; END \$\$;
			RESET statement_timeout;
			$good})
	],
	[ 't', 't' ],
	'the session can use its collection after that');

# A collection that an earlier version stored, loaded as a dump loads it.
query(
	$node, qq{SET allow_system_table_mods = on;
	COPY broker_internal.schema_collection (id, name, sources) FROM STDIN;
1000000\tstored\t{"@{[ xsd($slow{'optional elements'}) =~ s/"/'/gr ]}"}
\\.
	SELECT broker_create_message_type('slow', 'valid_xml', 'stored')});
my $slow_send = q{SELECT broker_enqueue('q', '<r xmlns="t"/>', 'slow')};
times_out($slow_send, 'compiling a stored collection is cancelled');

SKIP:
{
	skip 'a process does not list its children here', 4 if !-r "/proc/$$/task/$$/children";

	$session->query($good);
	my ($backend) = $session->query('SELECT pg_backend_pid()');
	my $validator = validator_of($backend);
	$session->query("SELECT broker_create_queue('other'); $good");
	query($node, "SELECT pg_cancel_backend($backend)");
	$session->query($good);
	is(validator_of($backend), $validator, 'one validator serves a session, through changes and stray signals');

	kill 'KILL', $validator;
	poll_until($node, "SELECT pg_read_file('/proc/$validator/stat', 0, 99) ~ '\\) Z'");
	is(($session->query($good))[0], 't', 'one that is killed while idle is replaced');

	my $victim = start_query($node, $slow_send);
	poll_until($node, "SELECT count(*) $busy", 1);
	kill 'KILL', validator_of(query($node, "SELECT pid $busy"));
	$victim->query(q{});
	like(slurp_file($node->logfile), qr/ERROR:  the XML schema validator ended unexpectedly/,
		'one that is killed at work fails only its statement');
	$victim->quit;

	$victim = start_query($node, $slow_send);
	poll_until($node, "SELECT count(*) $busy", 1);
	$validator = validator_of(query($node, "SELECT pid $busy"));
	$node->stop('immediate');
	$node->start;
	has_ended($validator, 'a validator at work does not outlive a crash');
}
$session->quit;

my $sender = start_query($node, $slow_send);
poll_until($node, "SELECT count(*) $busy", 1);
ok($node->stop('fast', fail_ok => 1), 'compiling does not block a shutdown');

done_testing();
