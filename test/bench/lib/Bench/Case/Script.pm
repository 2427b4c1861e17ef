# The memory that a backend takes for T-SQL scripts of the largest size, in
# several shapes. Each is given to a new backend, whose peak is read from /proc.
package Bench::Case::Script;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Case';

use Bench::Row qw(worst_cost);
use Bench::Util qw(literal read_file);

my $BYTES = 16 * 1024 * 1024 - 100;

# A script is a start, one piece as often as it fits, and an end.
my @SHAPES = (
	[ 'short definitions', q{}, "CREATE MESSAGE TYPE [//shop/m];\n", q{} ],
	[ 'a batch for each statement', q{}, "SET QUOTED_IDENTIFIER ON\nGO\n", q{} ],
	[
		'guarded definitions', q{},
		"IF NOT EXISTS (SELECT * FROM sys.services WHERE name = 's') CREATE SERVICE s ON QUEUE q (c)\n",
		q{}
	],
	[ 'one block', 'IF 1 = 0 BEGIN ', "CREATE ROUTE r WITH ADDRESS = 'LOCAL'\n", 'END' ],
	[ 'skipped statements', q{}, "INSERT INTO dbo.t VALUES (1, 'some text')\n", q{} ],
	[ 'the shortest statements', q{}, "PRINT 'a message'\n", q{} ],
	[ 'comments', 'CREATE QUEUE q ', "-- a comment\n", q{} ],
	[ 'one literal', q{CREATE XML SCHEMA COLLECTION x AS '}, 'text ', q{'} ],
	[ 'one list', 'CREATE SERVICE s ON QUEUE q (', 'c,', 'c)' ],);

sub name { return 'script' }

sub title { return 'Memory for a T-SQL script of 16 MB' }

sub measure
{
	my ($self) = @_;
	my $database = $self->new_database;

	$database->owner->query('CREATE TABLE script AS SELECT NULL::text AS source');
	return map { _shape($database, @$_) } @SHAPES;
}

sub _shape
{
	my ($database, $name, $start, $piece, $end) = @_;
	my $count = int($BYTES / length $piece);

	# After its RETURN, a script is read and reported but not run.
	$database->owner->query(
		sprintf q{UPDATE script SET source = concat('RETURN ', %s, repeat(%s, %d), %s)},
		literal($start), literal($piece), $count, literal($end));

	my @peaks = map { _peak($database, $_) }
	  'count(*) FROM script, broker_exec(source, true)',
	  'octet_length(broker_translate(source)) FROM script';
	my $refused = grep { $_->{refused} } @peaks;

	return worst_cost(
		"peak memory, $name", [ map { $_->{megabytes} } @peaks ], 'MB',
		target => [ 'at most', 150 ],
		absolute => $refused ? "$refused of 2 calls refused as too large" : q{});
}

# What the backend took beyond what it had when it started.
sub _peak
{
	my ($database, $call) = @_;
	my $session = $database->session;
	my $status = '/proc/' . $session->pid . '/status';
	my $high_water = sub { (read_file($status) =~ /^VmHWM:\s*(\d+)/m)[0] / 1024 };

	$session->query('SET client_min_messages = error');
	$session->query(
		qq{CREATE FUNCTION pg_temp.refused() RETURNS boolean LANGUAGE plpgsql AS \$f\$
		   BEGIN PERFORM $call; RETURN false;
		   EXCEPTION WHEN program_limit_exceeded THEN RETURN true; END \$f\$});

	my $before = $high_water->();
	my $refused = $session->value('SELECT pg_temp.refused()::integer');
	return { refused => $refused, megabytes => $high_water->() - $before };
}

1;
