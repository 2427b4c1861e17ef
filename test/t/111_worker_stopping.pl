# broker-worker renews leases, and stops a job when it must.
use strict;
use warnings;

use BrokerTest;
use BrokerWorker;
use POSIX ();
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'needs /proc' unless -e "/proc/$$/stat";

my $node = new_node('main');

sub dies
{
	my @pids = @_;

	return wait_until('the processes die', sub { !grep { is_running($_) } @pids });
}

# A command with a child, neither of which heeds SIGTERM.
sub stubborn_script
{
	my ($name) = @_;

	return "trap '' TERM; sleep 600 & echo \$! >${name}_child.pid; echo \$\$ >$name.pid; wait";
}

sub family_of
{
	my ($name) = @_;

	return (pid_of($name), pid_of("${name}_child"));
}

sub guardian_of
{
	my $parent = shift->pid;

	return map { (eval { slurp_file($_) } // q{}) =~ /^(\d+) [(]broker-guardian[)] . $parent / } glob '/proc/[0-9]*/stat';
}

# These take seconds, and so run beside the rest.
enqueue($node, new_queue($node, 'slow'), q{trap 'echo tidied >&2; exit 0' TERM; sleep 600 & wait}, stubborn_script('slow'));
my $timing = start_worker($node, qw(-q slow -j 2 --timeout 1s --lease 2s --drain -- sh));

# The second job acknowledges itself, and keeps its row locked by not committing.
enqueue(
	$node, new_queue($node, 'long'), held_script('long'), q{
	psql -Xq -c BEGIN -c "SELECT broker_ack('$BROKER_TOKEN')" -c '\! echo $PPID >locker.pid; exec sleep 600' >/dev/null});
my $renewing = start_worker($node, qw(-q long -j 2 --lease 2s -- sh));
pid_of($_) for qw(long locker);
my $first_end = query($node, q{SELECT max(leased_until) FROM broker.jobs WHERE queue = 'long'::regclass});

my $id = enqueue($node, new_queue($node, 'cancels'), q{trap 'echo TERM >cancelled; exit' TERM;} . held_script('cancelled'));
my $worker = start_worker($node, qw(-q cancels --lease 2s -- sh));
pid_of('cancelled');
query($node, "SELECT broker_cancel('cancels', $id)");
eventually_is($node, job_states('cancels'), 'cancelled|0', 'a cancelled job ends');
is(file_text('cancelled'), "TERM\n", 'its command has had SIGTERM');

enqueue($node, 'cancels', 'echo $BROKER_TOKEN >token;' . stubborn_script('lost'));
my @family = family_of('lost');
query($node, sprintf q{SELECT broker_nack('%s', 'taken away')}, file_text('token') =~ s/\n//r);
ok(dies(@family), 'a job that has lost its lease is killed');
ok($worker->logs(qr/stopped after .*: its lease was lost$/m), 'and the log says so');
$worker->finish('TERM');

enqueue($node, new_queue($node, 'grace'), held_script('quick'), held_script('endless'), 'echo >unwanted');
$worker = start_worker($node, qw(-q grace -j 2 --grace 1.5s -- sh));
pid_of($_) for qw(quick endless);
kill 'TERM', $worker->pid;
$worker->logs(qr/shutting down/);
let_go('quick');
is($worker->finish, 0, 'SIGTERM ends the worker');
is(query($node, job_states('grace')), "done|1\nready|0\nready|0",
	'it lets a job finish, hands back one that does not without counting, and takes no more');
is(is_running(pid_of('endless')) . file_text('unwanted'), 0, 'nothing is left running');

enqueue($node, new_queue($node, 'twice'), held_script('twice'));
$worker = start_worker($node, qw(-q twice --grace 1h -- sh));
my $pid = pid_of('twice');
kill 'INT', -$worker->pid;
$worker->logs(qr/shutting down/);
ok(is_running($pid), "a signal to the worker's process group spares its commands");
is($worker->finish('TERM') . query($node, job_states('twice')), '0ready|0', 'a second signal ends the grace period');

my $blocked = POSIX::SigSet->new(POSIX::SIGTERM, POSIX::SIGCHLD);
enqueue($node, new_queue($node, 'masked'), 'exec 2>&-; sleep 0.1');
POSIX::sigprocmask(POSIX::SIG_BLOCK, $blocked);
$worker = start_worker($node, qw(-q masked -- sh));
POSIX::sigprocmask(POSIX::SIG_UNBLOCK, $blocked);
$worker->logs(qr/done after/);
is($worker->finish('TERM'), 0, 'a worker hears signals that its parent had blocked');

# The lease is too long for its end to explain the deaths.
enqueue($node, new_queue($node, 'killed'), stubborn_script('killed'));
$worker = start_worker($node, qw(-q killed --lease 1h -- sh));
@family = (family_of('killed'), guardian_of($worker));
is(scalar @family, 3, 'a worker has a guardian');
kill 'KILL', -$worker->pid;
$worker->finish;
ok(dies(@family), "SIGKILL takes the command, the command's child and the guardian too");

enqueue($node, new_queue($node, 'unguarded'), held_script('unguarded'));
$worker = start_worker($node, qw(-q unguarded -- sh));
pid_of('unguarded');
kill 'KILL', guardian_of($worker);
is($worker->finish . query($node, job_states('unguarded')), '1ready|0', 'a worker does not go on without its guardian');

enqueue($node, new_queue($node, 'frozen'), '[ $BROKER_ATTEMPT = 1 ] || exit 0;' . stubborn_script('frozen'));
$worker = start_worker($node, qw(-q frozen --lease 2s -- sh));
@family = family_of('frozen');
kill 'STOP', $worker->pid;
wait_until('the job is handed out again',
	sub { query($node, q{SELECT broker_nack(token, count_attempt => false) FROM broker_lease('frozen', wait => '1 s')}) });
is((grep { is_running($_) } @family), 0, "a suspended worker's command is dead before its job is handed out again");
kill 'CONT', $worker->pid;
eventually_is($node, job_states('frozen'), 'done|2|the lease ran out', 'and the worker goes on when it can');
$worker->finish('TERM');

is($timing->finish, 0, 'jobs that pass --timeout are stopped');
is( query($node, job_states('slow')),
	"retrying|1|timed out: tidied\nretrying|1|timed out",
	'that is a failure whatever their status, and the lease is kept until they are gone');
ok(dies(family_of('slow')), 'SIGKILL follows SIGTERM');

poll_until($node, "SELECT now() > '$first_end'::timestamptz + '1 s'");
let_go('long');
eventually_is(
	$node, job_states('long'),
	"done|1\nretrying|1|its lease could not be renewed",
	'a job outlasts its first lease, while one that cannot be renewed is stopped before its lease runs out');
$renewing->finish('TERM');

done_testing();
