# A client that goes while it waits for a message, a key or its queue takes nothing.
use strict;
use warnings;

use BrokerSession;
use BrokerTest;
use IPC::Run;
use Test::More;

my $node = new_node('main');
my $other = BrokerSession->new($node);
my $ghosts = q{FROM pg_stat_activity WHERE application_name = 'ghost'};

query($node, q{SELECT broker_create_queue('q', max_attempts => 1)});

sub kill_while_waiting
{
	my ($sql) = @_;
	my $client = IPC::Run::start([ 'psql', '-X', '-d', $node->connstr('postgres') . ' application_name=ghost', '-c', $sql ]);

	poll_until($node, "SELECT wait_event_type IN ('Extension', 'Lock') $ghosts");
	$client->signal('KILL');
	$client->finish;
	return;
}

sub job_is_untouched
{
	my ($test_name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	poll_until($node, "SELECT count(*) $ghosts", 0);
	return is(query($node, q{SELECT message_text, attempt FROM broker_receive('q')}), 'job|1', $test_name);
}

for my $begin (q{}, 'BEGIN;')
{
	my $mode = $begin ? 'in a transaction' : 'in autocommit';

	for my $filter (q{}, q{, key => 'k'})
	{
		kill_while_waiting("$begin SELECT * FROM broker_receive('q', wait => NULL$filter)");
		$other->query(q{SELECT broker_enqueue('q', 'job', key => 'k')});
		job_is_untouched("waiting for a message $mode$filter");
	}

	$other->query(q{SELECT broker_enqueue_batch('q', '{first,job}', key => 'k'); BEGIN; SELECT broker_receive('q')});
	kill_while_waiting("$begin SELECT * FROM broker_receive('q', key => 'k')");
	$other->query('COMMIT');
	job_is_untouched("waiting for a key $mode");

	$other->query(q{SELECT broker_enqueue('q', 'job'); BEGIN; LOCK q});
	kill_while_waiting("$begin SELECT * FROM broker_receive('q')");
	$other->query('COMMIT');
	job_is_untouched("waiting for the queue's lock $mode");
}

kill_while_waiting(q{CALL broker_wait('q')});
eventually_is($node, "SELECT count(*) $ghosts", 0, 'a waiter leaves even if no message comes');

$other->quit;
done_testing();
