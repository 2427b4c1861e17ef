# What the library and the extension cost work that has nothing to do with them.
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
CREATE VIEW churned AS SELECT id, amount FROM churn WHERE amount > 0;
ALTER VIEW churned RENAME TO renamed;
CREATE FUNCTION total() RETURNS bigint LANGUAGE sql AS 'SELECT sum(amount) FROM churn';
ALTER FUNCTION total RENAME TO grand_total;
DROP FUNCTION grand_total;
DROP VIEW renamed;
ALTER TABLE churn DROP amount;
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
	return @rows, map { $self->_unrelated_ddl($plain, $_) } 1, 1000;
}

# The rate of the DDL loop beside some queues, against a database without the extension.
sub _unrelated_ddl
{
	my ($self, $cluster, $queues) = @_;
	my @databases = map { $self->_database($cluster, $_) } 1, 0;

	$databases[0]->admin->query("SELECT count(broker_create_queue('q' || n)) FROM generate_series(1, $queues) n");

	# As many views, so that both sides have catalogs of one size.
	$databases[1]->admin->query(
		"DO 'BEGIN FOR n IN 1 .. $queues LOOP EXECUTE format(''CREATE VIEW q%s AS TABLE pg_class'', n); END LOOP; END'");

	my @rates = rates($self->{settings}, map { $self->_workload($_, $DDL) } @databases);
	my $row = rate_ratio("DDL loop, queues: $queues / no extension", @rates, target => $WITHIN_NOISE);

	$row->{absolute} =~ s/messages/transactions/;
	return $row;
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
