# Helpers for the TAP tests. Each works in the database "postgres" unless it is given
# dbname => NAME.
package BrokerTest;

use strict;
use warnings;

use Carp qw(croak);
use Exporter qw(import);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(sleep time);

our @EXPORT = qw(new_node create_services query open_psql poll_until eventually_is);

my @nodes;

# This runs before the servers are stopped in immediate mode, which would lose their counts of lines.
END
{
	local $? = $?;
	$_->stop($ENV{BROKER_STOP_MODE}, fail_ok => 1) for $ENV{BROKER_STOP_MODE} ? @nodes : ();
}

# new_node(NAME, OPTIONS): a running UTF-8 server with the extension created.
#
#   preload => 1                         put the library in shared_preload_libraries
#   settings => { NAME => VALUE, ... }   more of postgresql.conf
#   extension => 0                       do not create the extension
#   init => { allows_streaming => 1 }    arguments of PostgreSQL::Test::Cluster::init
sub new_node
{
	my ($name, %options) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name);

	# Logging every statement would swamp the tests that run under load.
	my %settings = (
		log_statement => 'ddl',
		log_line_prefix => '%m [%p] %b %q%a ',
		$options{preload} ? (shared_preload_libraries => 'broker') : (),
		%{ $options{settings} // {} });

	$node->init(extra => [ '--encoding=UTF8', '--no-locale' ], %{ $options{init} // {} });
	for my $setting (sort keys %settings)
	{
		$node->append_conf('postgresql.conf', "$setting = '$settings{$setting}'");
	}
	$node->start;
	push @nodes, $node;
	query($node, 'CREATE EXTENSION broker') if $options{extension} // 1;
	return $node;
}

# create_services(NODE): the services "initiator" and "target", on initiator_queue and
# target_queue. Begin a dialog with broker_begin_dialog('initiator', 'target').
sub create_services
{
	my ($node, %options) = @_;

	query(
		$node, q{
		SELECT broker_create_queue('initiator_queue');
		SELECT broker_create_queue('target_queue');
		SELECT broker_create_service('initiator', 'initiator_queue');
		SELECT broker_create_service('target', 'target_queue', '{DEFAULT}');
	}, %options);
	return;
}

# query(NODE, SQL): psql's unaligned output. Dies on an error.
sub query
{
	my ($node, $sql, %options) = @_;

	return $node->safe_psql($options{dbname} // 'postgres', $sql);
}

# open_psql(NODE, DATABASE, OPTIONS): PostgreSQL::Test::Cluster::background_psql. Its time limit is
# for the whole life of the session, which may span many waits, so it is longer than that of one.
sub open_psql
{
	my ($node, $dbname, %options) = @_;

	return $node->background_psql($dbname, timeout => 10 * $PostgreSQL::Test::Utils::timeout_default, %options);
}

# poll_until(NODE, SQL, EXPECTED): waits until the query gives EXPECTED, by default "t".
# Dies if it has not after timeout => SECONDS, by default PG_TEST_TIMEOUT_DEFAULT.
sub poll_until
{
	my ($node, $sql, $expected, %options) = @_;

	$expected //= 't';
	my $actual = _poll($node, $sql, $expected, %options);
	croak qq(timed out waiting for "$expected", last got "$actual", from: $sql)
	  if $actual ne $expected;
	return;
}

# eventually_is(NODE, SQL, EXPECTED, TEST_NAME): the same wait, as a test.
sub eventually_is
{
	my ($node, $sql, $expected, $test_name, %options) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is(_poll($node, $sql, $expected, %options), $expected, $test_name);
}

# Returns the last output, or the last error. An error does not end the wait, since the
# server may be starting. Pauses begin short, as most waits are, and grow, because each try
# costs a new psql and a new backend.
sub _poll
{
	my ($node, $sql, $expected, %options) = @_;
	my $deadline = time + ($options{timeout} // $PostgreSQL::Test::Utils::timeout_default);
	my $pause = 0.02;
	my $actual;

	while (1)
	{
		# IPC::Run dies of a broken pipe if psql is refused before it has been given the SQL.
		my ($status, $stdout, $stderr) = eval { $node->psql($options{dbname} // 'postgres', $sql) };

		$actual = !defined $status ? $@ : $status == 0 ? $stdout : $stderr;
		last if $actual eq $expected || time > $deadline;
		sleep $pause;
		$pause *= 1.5 if $pause < 0.2;
	}
	return $actual;
}

1;
