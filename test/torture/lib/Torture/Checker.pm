# Compares what the banks have written down, once nothing is under way.  It asks the broker nothing.
package Torture::Checker;

use strict;
use warnings;

use Exporter qw(import);
use File::Temp;
use List::Util qw(sum);

our @EXPORT = qw(compare_ledgers);

# Returns a line such as "lost 3: EXAMPLE" for each kind of fault, or nothing.
sub compare_ledgers
{
	my ($auditor, @banks) = @_;
	my $directory = File::Temp->newdir;
	my @load;

	for my $bank (@banks)
	{
		for my $table (qw(sent received excused))
		{
			my $file = "$directory/$table-" . $bank->name;

			$bank->query("COPY $table TO '$file'");
			push @load, "COPY $table FROM '$file'";
		}
	}
	my @findings = split /\n/, $auditor->query(
		'CREATE TEMP TABLE sent (conversation uuid, kind text, number integer, amount integer)',
		'CREATE TEMP TABLE received (LIKE sent, turn bigint)',
		'CREATE TEMP TABLE excused (conversation uuid, kind text, number integer)',
		@load, q{SET work_mem = '256MB'}, q{
		DELETE FROM sent WHERE kind LIKE '% event' AND (conversation, kind, number) IN (
			TABLE excused EXCEPT SELECT conversation, kind, number FROM received WHERE kind LIKE '% event');
		WITH tally AS (
			SELECT conversation, kind, number, sum(sends) AS sends, sum(receipts) AS receipts
			FROM (SELECT *, 1 AS sends, 0 AS receipts FROM sent
				  UNION ALL SELECT conversation, kind, number, amount, 0, 1 FROM received) m
			GROUP BY conversation, kind, number, amount),
		fault AS (
			SELECT CASE WHEN sends = 0 THEN 'invented' WHEN receipts < sends THEN 'lost' ELSE 'repeated' END AS what,
				conversation, kind, number
			FROM tally WHERE sends <> receipts
			UNION ALL
			SELECT 'reordered', conversation, kind, number
			FROM (SELECT *, lag(number) OVER (PARTITION BY conversation, kind ORDER BY turn) FROM received) r
			WHERE number < lag)
		SELECT format('%s %s: %s', what, count(*), min(format('%s %s of conversation %s', kind, number, conversation)))
		FROM fault GROUP BY what ORDER BY what});
	push @findings, split /\n/, $_->query(q{SELECT format('%s %s: %s', what, count(*), min(example)) FROM breach GROUP BY what})
	  for @banks;
	my $money = sum map { $_->query('SELECT sum(balance) FROM account') } @banks;

	return @findings, $money ? "unbalanced by $money" : ();
}

1;
