# What preloading the library costs a server that has no event notification.
package Bench::Case::Events;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Case';

use Bench::Pgbench;
use Bench::Process;
use Bench::Queue::None;
use Bench::Rounds qw(rates);
use Bench::Row qw(rate_ratio);

my $WITHIN_NOISE = [ 'at least', 0.95 ];

# The script that pgbench calls "tpcb-like", at scale 1.
my $TPCB = <<'END';
\set aid random(1, 100000)
\set tid random(1, 10)
\set delta random(-5000, 5000)
BEGIN;
UPDATE pgbench_accounts SET abalance = abalance + :delta WHERE aid = :aid;
SELECT abalance FROM pgbench_accounts WHERE aid = :aid;
UPDATE pgbench_tellers SET tbalance = tbalance + :delta WHERE tid = :tid;
UPDATE pgbench_branches SET bbalance = bbalance + :delta WHERE bid = 1;
INSERT INTO pgbench_history (tid, bid, aid, delta, mtime) VALUES (:tid, 1, :aid, :delta, CURRENT_TIMESTAMP);
END;
END

my $DDL = <<'END';
CREATE TABLE churn (id integer);
ALTER TABLE churn ADD amount integer;
DROP TABLE churn;
END

sub name { return 'events' }

sub title { return 'The library preloaded, with no event notification' }

sub measure
{
	my ($self) = @_;
	my $plain = $self->new_cluster;
	my $preloaded = $self->new_cluster(shared_preload_libraries => 'broker');
	my @rows;

	for my $installed (1, 0)
	{
		my @databases = map { $self->_database($_, $installed) } $preloaded, $plain;
		my $where = $installed ? 'extension created' : 'no extension';

		for my $work ([ 'pgbench', $TPCB ], [ 'DDL loop', $DDL ])
		{
			my ($label, $script) = @$work;
			my @rates = rates($self->{settings}, map { $self->_workload($_, $script) } @databases);
			my $row = rate_ratio("$label, $where / not preloaded", @rates, target => $WITHIN_NOISE);

			$row->{absolute} =~ s/messages/transactions/;
			push @rows, $row;
		}
	}
	return @rows;
}

sub _database
{
	my ($self, $cluster, $installed) = @_;
	my $database = $self->new_database($cluster);

	$database->admin->query('DROP EXTENSION broker') if !$installed;
	Bench::Process->run(qw(pgbench --initialize --quiet), $database->client_options);
	return $database;
}

sub _workload
{
	my ($self, $database, $script) = @_;
	my $queue = Bench::Queue::None->new($database);
	my $run = sub {
		my ($steps) = @_;
		my $seconds = Bench::Pgbench->start($queue, $script, transactions => $steps, $self->pinning)->seconds;

		$database->admin->query('VACUUM');
		return $steps / $seconds;
	};
	return { run => $run, messages_per_step => 1 };
}

1;
