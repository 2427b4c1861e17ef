# Runs the SQL examples of the README and the manual, each page in a new database.
#
# A "text" block right after a "sql" block is the output of its last statement. A block
# that only reads is repeated until that appears, as it may be waiting for a worker.
use strict;
use warnings;

use BrokerTest;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(sleep time);

my $node = new_node('docs', extension => 0);

# Cell values only, without the padding and rules of psql's table.
sub cells
{
	my ($table) = @_;
	my @rows = grep { /\S/ && !/^[-+]+$/ } split /\n/, $table;
	return join "\n", map { s/\s*[|]\s*/|/gr =~ s/^\s+|\s+$//gr } @rows;
}

sub last_table
{
	my ($session, $sql) = @_;
	my $output = $session->query($sql);
	my @tables = split /\n\n/, $output;
	return cells($tables[-1] // q{});
}

my $number = 0;
for my $page ('README.md', glob 'docs/*.md')
{
	my $text = slurp_file($page);
	next if $text !~ /^```sql$/m;

	my $database = 'page' . ++$number;
	query($node, "CREATE DATABASE $database");
	query($node, 'CREATE EXTENSION broker', dbname => $database)
	  if $text !~ /^```sql\nCREATE EXTENSION/m;
	my $session = $node->background_psql($database);
	$session->query("\\pset format aligned\n\\pset tuples_only off\n\\pset footer off");

	my $example = 0;
	while ($text =~ /^```sql\n(.*?)^```\n(?:```text\n(.*?)^```\n)?/msg)
	{
		my ($sql, $shown) = ($1, $2);
		my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;
		my $actual = last_table($session, $sql);
		$example++;
		next if !defined $shown;

		while ($actual ne cells($shown) && $sql !~ /broker_\w+[(]/ && time < $deadline)
		{
			sleep 0.05;
			$actual = last_table($session, $sql);
		}
		is($actual, cells($shown), "$page, example $example");
	}
	ok($session->quit, "$page runs without an error");
}

done_testing();
