# Producers and consumers take random steps, one at a time, in transactions that overlap.  Each
# result and each wait is compared with a model of the rules for unique keys.
#
# BROKER_TEST_SEED repeats a run, and BROKER_TEST_STEPS sets its length.  The steps are in the test's log.
use strict;
use warnings;

use BrokerRandom;
use BrokerSession;
use BrokerTest;
use List::Util qw(any first);
use Test::More;

my $steps = $ENV{BROKER_TEST_STEPS} // 3000;
my $STEPS_A_ROUND = 40;
my @LEVELS = ('READ COMMITTED', 'REPEATABLE READ', 'SERIALIZABLE');

my $node = new_node('main', settings => { log_statement => 'none', wal_writer_delay => '10s' });
my $admin = { name => 'admin' };
my @producers = map { { name => "producer $_" } } 1 .. 3;
my @consumers = map { { name => "consumer $_" } } 1, 2;

# The model changes at once, and a client keeps a list of functions that undo its changes.  A job has
# an id, a key and a body.  It may be delayed, started, leased under a token, cancelled while leased,
# or finished.  Until a transaction ends, it is the "producer" or the "consumer" of the jobs it has touched.
my %jobs;
my %key_holder;
my %last_job;
my %window_job;
my %seen;
my ($step, $last_id) = (0, 0);

sub run
{
	my ($client, $sql) = @_;
	my $output = join "\n", $client->{session}->query($sql);

	note "$client->{name}: $sql\n    $output";
	return $output =~ s/^psql:\S+ //r;
}

sub expect
{
	my ($actual, $expected, $what) = @_;

	$seen{$what}++;
	die "step $step: $what, so expected \"$expected\", but got \"$actual\"\n" if $actual ne $expected;
	return;
}

sub change
{
	my ($client, $hash, %values) = @_;
	my %old = map { $_ => $hash->{$_} } keys %values;

	@{$hash}{ keys %values } = values %values;
	push @{ $client->{undo} }, sub { @{$hash}{ keys %old } = values %old };
	return;
}

sub jobs { return grep { defined } @jobs{ sort { $a <=> $b } keys %jobs } }

# Keys go out of use, so that not all of them come to have a window.
sub random_key { return 'key ' . (int($step / 100) + between(0, 2)) }

sub begin
{
	my ($client, @levels) = @_;

	return if $client->{undo};
	@{$client}{qw(undo level)} = ([], pick(@levels));
	return expect(run($client, "BEGIN ISOLATION LEVEL $client->{level}; SELECT"), q{}, 'a transaction begins');
}

# PostgreSQL may give up a serializable transaction at any write, or at its commit.
sub is_given_up
{
	my ($client, $output) = @_;
	return $client->{level} eq 'SERIALIZABLE' && $output eq 'ERROR:  40001';
}

sub undo
{
	my ($client, $kept) = @_;

	$_->() for reverse splice @{ $client->{undo} }, $kept;
	return;
}

sub end
{
	my ($client, $command) = @_;

	return if !$client->{undo};
	$command //= chance(0.75) ? 'COMMIT' : 'ROLLBACK';
	my $output = run($client, $command);

	expect($output, q{}, 'a transaction ends') if !is_given_up($client, $output);
	undo($client, 0) if $command eq 'ROLLBACK' || $output;
	delete @{$client}{qw(undo savepoint)};
	for my $job (jobs())
	{
		delete $jobs{ $job->{id} } if $job->{finished} && $job->{consumer} == $client;
		delete @{$job}{ grep { ($job->{$_} // 0) == $client } qw(producer consumer) };
	}
	delete @key_holder{ grep { ($key_holder{$_} // 0) == $client } keys %key_holder };
	return;
}

# Sets a savepoint, or goes back to it.
sub savepoint
{
	my ($client) = @_;
	my $kept = delete $client->{savepoint};

	return if !$client->{undo};
	expect(run($client, defined $kept ? 'ROLLBACK TO s; RELEASE s' : 'SAVEPOINT s'), q{}, 'a savepoint is used');
	return undo($client, $kept) if defined $kept;
	return $client->{savepoint} = @{ $client->{undo} };
}

sub enqueue
{
	my ($client) = @_;
	my ($key, $delayed, $mode) = (random_key(), chance(0.2), pick(qw(ignore ignore replace replace window)));
	my $sql =
		"SELECT broker_enqueue('jobs', 'body $step', unique_key => '$key', delay => '$delayed hours', "
	  . ($mode eq 'window' ? q{unique_for => '1 hour')} : "on_duplicate => '$mode')");

	begin($client, @LEVELS);
	if (($key_holder{$key} // $client) != $client)
	{
		return if chance(0.8);
		my $output = run($client, "SET LOCAL lock_timeout = '1ms'; $sql");

		expect($output, 'ERROR:  55P03', 'a producer waits for another') if !is_given_up($client, $output);
		return end($client, 'ROLLBACK');
	}

	my $newest = first { $_->{key} eq $key } reverse jobs();
	my $waiting = first { $_->{key} eq $key && !$_->{started} && !$_->{consumer} } reverse jobs();
	my $id = run($client, $sql);

	return end($client, 'ROLLBACK') if is_given_up($client, $id);

	# A lease that rolls back can leave a job waiting that is not its key's last.  That one may be passed over.
	if ($waiting && ($waiting->{id} == $last_job{$key} || $waiting->{id} eq $id))
	{
		expect($id, $waiting->{id}, $mode eq 'replace' ? 'a job is replaced' : 'a duplicate is ignored');
		change($client, \%key_holder, $key => $client);
		return change($client, $waiting, producer => $client, $mode eq 'replace' ? (body => "body $step", delayed => $delayed) : ());
	}

	# An open window answers without a write, so other producers have nothing to wait for.
	return expect($id, $window_job{$key}, 'a window is open') if $mode eq 'window' && $window_job{$key};

	expect($id =~ /^\d+$/ && $id > $last_id ? 'a new id' : $id, 'a new id',
		!$newest ? 'a key is free' : $newest->{consumer} ? 'a consumer has the last job' : 'the last job has started');
	$last_id = $id;
	change($client, \%key_holder, $key => $client);
	change($client, \%last_job, $key => $id);
	change($client, \%window_job, $key => $id) if $mode eq 'window';
	return change($client, \%jobs, $id => { id => $id, key => $key, body => "body $step", delayed => $delayed, producer => $client });
}

# The model leaves open which of the free jobs comes.
sub take
{
	my ($client) = @_;
	my $leases = chance(0.7);
	my @free = grep { !$_->{delayed} && !$_->{token} && !$_->{producer} && !$_->{finished} } jobs();
	my @others = grep { !$_->{consumer} } @free;

	begin($client, $LEVELS[0]);
	my ($id, $body, $token) = split /\|/,
	  run($client, 'SELECT queuing_order, message_text' . ($leases ? q{, token FROM broker_lease('jobs', 1, '1 hour')} : q{ FROM broker_receive('jobs')}));
	my $job = first { $_->{id} eq ($id // q{}) && ($_->{consumer} // $client) == $client } @free;

	return expect($id // 'nothing', @others ? 'one of ' . join(' ', map { $_->{id} } @others) : 'nothing', 'no job is free') if !$job;
	expect($body, $job->{body}, 'a job has its last body');

	# A receive that is undone is a failure, and a lease that is undone is nothing.
	$job->{started} = 1 if !$leases;
	return change($client, $job, consumer => $client, $leases ? (started => 1, token => $token) : (finished => 1));
}

sub settle
{
	my ($client) = @_;
	my $job = pick(grep { $_->{token} && !$_->{finished} && ($_->{consumer} // $client) == $client } jobs()) or return;
	my ($fails, $delayed) = (chance(0.4), chance(0.3));
	my $sql = $fails ? "broker_nack('$job->{token}', retry_after => '$delayed hours')" : "broker_ack('$job->{token}')";

	begin($client, $LEVELS[0]);
	expect(run($client, "SELECT $sql"), 't',
		$fails && (any { $_->{key} eq $job->{key} && $_->{id} > $job->{id} } jobs())
		? 'a retry meets a newer duplicate'
		: 'a lease ends');
	return change($client, $job, consumer => $client, token => undef,
		$fails && !$job->{cancelled} ? (delayed => $delayed) : (finished => 1));
}

# Cancels or reschedules by key, when no open transaction has a part in it.
sub control
{
	my $key = random_key();
	my @jobs = grep { $_->{key} eq $key } jobs();
	my @waiting = grep { !$_->{token} } @jobs;

	return if $key_holder{$key} || any { $_->{consumer} } @jobs;
	if (chance(0.7))
	{
		$_->{delayed} = 0 for @waiting;
		return expect(run($admin, "SELECT broker_reschedule('jobs', now(), unique_key => '$key')"), @waiting ? 't' : 'f', 'a key is rescheduled');
	}
	$_->{cancelled} = 1 for @jobs;
	delete @jobs{ map { $_->{id} } @waiting };
	return expect(run($admin, "SELECT broker_cancel('jobs', unique_key => '$key')"), @jobs ? 't' : 'f', 'a key is cancelled');
}

sub compare_view
{
	end($_) for @producers, @consumers;
	return expect(
		run($admin, 'SELECT queuing_order, unique_key, message_text, state FROM broker.jobs ORDER BY 1'),
		join("\n", map {
				join '|', @{$_}{qw(id key body)},
				  $_->{token} ? 'running' : !$_->{delayed} ? 'ready' : $_->{started} ? 'retrying' : 'delayed'
			} jobs()),
		'all transactions have ended');
}

query($node, q{SELECT broker_create_queue('jobs', on_poison => 'ignore')});
for my $client ($admin, @producers, @consumers)
{
	$client->{session} = BrokerSession->new($node);
	$client->{session}->query("\\set ON_ERROR_STOP off\n\\set VERBOSITY sqlstate\nSET client_min_messages = error");
}
seed_random();

my $agrees = eval {
	while (++$step <= $steps)
	{
		my ($client, @actions) =
		  chance(0.55)
		  ? (pick(@producers), (\&enqueue) x 4, (\&end) x 4, \&savepoint, \&control)
		  : (pick(@consumers), (\&take) x 3, (\&settle) x 2, (\&end) x 3, \&savepoint);

		pick(@actions)->($client);
		compare_view() if $step % $STEPS_A_ROUND == 0;
	}
	1;
};
ok($agrees, 'every step agrees with the model') or diag $@;
note explain \%seen;
ok($seen{$_}, "it happened that $_")
  for 'a duplicate is ignored', 'a job is replaced', 'a window is open', 'a producer waits for another',
  'a consumer has the last job', 'the last job has started', 'a retry meets a newer duplicate';

$_->{session}->quit for $admin, @producers, @consumers;
is(query($node, 'SELECT * FROM broker_check()'), q{}, 'broker_check() finds nothing');

# The old snapshot keeps the row of each received job, whose commit has not been flushed.
query($node, q{SELECT broker_create_queue('unflushed')});
my $old = open_psql($node, 'postgres');
$old->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT');
is( query(
		$node, q{SET synchronous_commit = off; SET statement_timeout = '5s';} . q{
		BEGIN;
		SELECT FROM broker_enqueue('unflushed', unique_key => 'u');
		SELECT count(*) FROM broker_receive('unflushed');
		COMMIT;} x 3),
	"1\n1\n1",
	'a producer does not wait for an asynchronous commit to be flushed');
$old->quit;

done_testing();
