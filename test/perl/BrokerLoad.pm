# Helpers for tests that run many clients at once.
package BrokerLoad;

use strict;
use warnings;

use Exporter qw(import);
use IPC::Run ();
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT = qw(start_clients run_clients rows_left);

# start_clients(NODE, COUNT, SQL, OUTPUT): starts that many clients, each of which runs the
# statement once with its own :client_id, counted from 0.  Returns an IPC::Run harness.
sub start_clients
{
	my ($node, $count, $sql, $output) = @_;
	my $script = PostgreSQL::Test::Utils::tempdir() . '/script.sql';

	append_to_file($script, "$sql;\n");
	local $ENV{PGOPTIONS} = '-c client_min_messages=error '
	  . "-c statement_timeout=${PostgreSQL::Test::Utils::timeout_default}s";
	return IPC::Run::start(
		[
			$node->installed_command('pgbench'),
			qw(--no-vacuum --transactions=1),
			"--client=$count", "--file=$script", $node->connstr('postgres')
		],
		'>&', $output);
}

# run_clients(NODE, COUNT, SQL, TEST_NAME): the same, as a test that all finish without error.
sub run_clients
{
	my ($node, $count, $sql, $test_name) = @_;
	my $output = q{};
	my $succeeded = start_clients($node, $count, $sql, \$output)->finish;

	# pgbench only counts a deadlock or a serialization failure, and exits with 0.
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return ok($succeeded && $output =~ m{actually processed: $count/$count$}m, $test_name)
	  || diag $output;
}

# A query that shows the rows that dialogs and messages have left.
sub rows_left
{
	return join ' UNION ALL ',
	  map { "(SELECT '$_', t::text FROM broker_internal.$_ t LIMIT 10)" }
	  qw(claim conversation_group endpoint message task transmission);
}

1;
