# Runs the workshop of the torture run for a few seconds, without faults: producers and labourers use
# leases, keys, tenants, limits, unique keys, a topic and a schedule at once.  Then its inspection must
# find nothing, and must find each fault that is planted.  BROKER_TEST_STEPS lengthens the run.
use strict;
use warnings;

use BrokerTest;
use IPC::Run ();
use PostgreSQL::Test::Utils;
use Test::More;

my $steps = $ENV{BROKER_TEST_STEPS} // 400;
my $node = new_node('main',
	settings => { log_statement => 'none', statement_timeout => "${PostgreSQL::Test::Utils::timeout_default}s" });

query($node, slurp_file("test/torture/$_.sql")) for qw(workshop inspection plants);

sub start_pgbench
{
	my ($script, $clients) = @_;
	my $output = q{};
	my @command = (
		$node->installed_command('pgbench'), qw(--no-vacuum --define=pause=4),
		"--client=$clients", "--transactions=$steps", "--file=test/torture/$script.sql", $node->connstr('postgres'));

	my $harness = IPC::Run::start(\@command, '>&', \$output);

	# pgbench only counts a deadlock, and exits with 0.
	return sub {
		my $all = $clients * $steps;
		return ok($harness->finish && $output =~ m{actually processed: $all/$all$}m, "no ${script} meets an error")
		  || diag $output;
	};
}

query($node, q{CALL start_schedule('second', '1 second', '1 second')});
$_->() for start_pgbench('producer', 3), start_pgbench('labourer', 5);
poll_until($node, 'SELECT last_time IS NOT NULL FROM broker.schedules');
query($node, 'CALL stop_schedules()');
is(query($node, 'SELECT * FROM broker_check()'), q{}, 'broker_check() finds nothing while jobs are left');

# No broker-worker runs here.
query($node, q{SELECT broker_cancel('commands', queuing_order) FROM commands; DELETE FROM ordered WHERE queue = 'commands'});
query($node, 'CALL clear_up()');

note query($node, 'TABLE tally');
is(query($node, 'TABLE finding'), q{}, 'no job is lost, repeated, reordered or overlapping, and the limits hold');
is(query($node, q{SELECT what FROM tally WHERE count = 0}), 'commands', 'the run had everything else');

for my $plant (split /\n/, query($node, q{SELECT id, fault, findings FROM plant WHERE findings !~ 'commands' ORDER BY id}))
{
	my ($id, $fault, $findings) = split /\|/, $plant;

	is(query($node, "CALL plant($id); SELECT string_agg(what, ', ') FROM finding"), $findings, "the inspection finds a $fault");
}
is(query($node, 'SELECT * FROM broker_check()'), q{}, 'broker_check() finds nothing at the end');

done_testing();
