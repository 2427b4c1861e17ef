# Compares what the banks have written down, once nothing is under way.  It asks the broker nothing.
package Torture::Checker;

use strict;
use warnings;

use Exporter qw(import);
use File::Temp qw(tempdir);
use List::Util qw(sum);

our @EXPORT = qw(audit);

# Returns a line such as "lost 3: EXAMPLE" for each kind of fault, or nothing.
sub audit
{
	my ($auditor, @banks) = @_;
	my $directory = tempdir(CLEANUP => 1);
	my @load;

	for my $bank (@banks)
	{
		for my $table (qw(sent received))
		{
			my $file = "$directory/$table-" . $bank->name;

			$bank->query("COPY $table TO '$file'");
			push @load, "COPY $table FROM '$file'";
		}
	}
	my @findings = split /\n/, $auditor->query(
		'CREATE TEMP TABLE sent (conversation uuid, is_change boolean, number integer, amount integer)',
		'CREATE TEMP TABLE received (LIKE sent, turn bigint)',
		@load, q{SET work_mem = '256MB'}, q{
		WITH tally AS (
			SELECT conversation, is_change, number, sum(sends) AS sends, sum(receipts) AS receipts
			FROM (SELECT *, 1 AS sends, 0 AS receipts FROM sent
				  UNION ALL SELECT conversation, is_change, number, amount, 0, 1 FROM received) m
			GROUP BY conversation, is_change, number, amount),
		fault AS (
			SELECT CASE WHEN sends = 0 THEN 'invented' WHEN receipts < sends THEN 'lost' ELSE 'repeated' END AS kind,
				conversation, is_change, number
			FROM tally WHERE sends <> receipts
			UNION ALL
			SELECT 'reordered', conversation, is_change, number
			FROM (SELECT *, lag(number) OVER (PARTITION BY conversation, is_change ORDER BY turn) FROM received) r
			WHERE number < lag)
		SELECT format('%s %s: %s', kind, count(*),
			min(format('%s %s of conversation %s', CASE WHEN is_change THEN 'change' ELSE 'payment' END,
				number, conversation)))
		FROM fault GROUP BY kind ORDER BY kind});
	my $money = sum map { $_->query('SELECT sum(balance) FROM account') } @banks;

	return @findings, $money ? "unbalanced by $money" : ();
}

1;
