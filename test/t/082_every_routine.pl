# Calls every routine of the extension with NULLs and with awkward text, as a superuser, as a
# monitor, as a member of pg_read_all_data and as a role with no grants, and reads every view and
# table.  The lists come from the catalogs, so a new routine or view is covered without a change here.
use strict;
use warnings;

use BrokerSession;
use BrokerTest;
use Test::More;

my $BODY = 'confidential';
my $SHOWS_BODY = qr/$BODY|${\ unpack 'H*', $BODY}/;

# Without workers, nothing changes between calls.
my $node = new_node('main', settings => { max_worker_processes => 0, log_statement => 'none' });
my $session = BrokerSession->new($node);

# An object of each kind is called "sample".  A trap springs if a name is looked up in the
# caller's search_path, or if an argument is run as SQL.
$session->query(
	qq{
	SET client_min_messages = error;
	CREATE ROLE stranger;
	CREATE ROLE monitor IN ROLE pg_monitor;
	CREATE ROLE reader IN ROLE pg_read_all_data;
	SELECT broker_create_xml_schema_collection('sample', '<schema xmlns="http://www.w3.org/2001/XMLSchema"/>');
	SELECT broker_create_message_type('sample');
	SELECT broker_create_contract('sample', sent_by_any => '{sample,DEFAULT}');
	SELECT broker_create_service('sample', broker_create_queue('sample', on_poison => 'ignore'), '{sample}');
	SELECT broker_create_priority('sample');
	SELECT broker_send(broker_begin_dialog('sample', 'nobody'), '$BODY');
	SELECT broker_enqueue(broker_create_queue('parked', on_poison => 'dead_letter', max_attempts => 1), '$BODY');
	BEGIN; SELECT FROM broker_receive('parked'); ROLLBACK;
	SELECT broker_send(broker_begin_dialog('sample', 'sample', 'sample'), '$BODY');
	SELECT broker_create_topic('topic'), broker_schedule('sample', '\@daily', 'parked', '$BODY');
	SELECT broker_subscribe('topic', 'parked');
	SELECT broker_enqueue('parked', '$BODY', headers => jsonb_build_object('h', '$BODY'));

	CREATE SCHEMA traps;
	GRANT USAGE ON SCHEMA traps TO PUBLIC;
	CREATE FUNCTION traps.spring() RETURNS boolean LANGUAGE plpgsql AS
		'BEGIN RAISE ''trap'' USING ERRCODE = ''XX999''; END';
	CREATE FUNCTION traps.current_database() RETURNS name LANGUAGE sql RETURN traps.spring()::text;
	CREATE FUNCTION traps.quote_ident(text) RETURNS text LANGUAGE sql RETURN traps.spring()::text;
	CREATE FUNCTION traps.compare(text, text) RETURNS boolean LANGUAGE sql RETURN traps.spring();
	CREATE FUNCTION traps.compare(int, int) RETURNS boolean LANGUAGE sql RETURN traps.spring();
	CREATE OPERATOR traps.= (FUNCTION = traps.compare, LEFTARG = text, RIGHTARG = text);
	CREATE OPERATOR traps.= (FUNCTION = traps.compare, LEFTARG = int, RIGHTARG = int);

	CREATE TEMP VIEW member AS
	SELECT objid AS oid, classid FROM pg_depend
	WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'broker');
	CREATE TEMP VIEW routine AS
	SELECT p.* FROM pg_proc p JOIN member USING (oid) WHERE classid = 'pg_proc'::regclass;
	CREATE TEMP VIEW relation AS
	SELECT c.* FROM pg_class c JOIN member USING (oid)
	WHERE classid = 'pg_class'::regclass AND relkind IN ('r', 'v')});

my ($handle) = $session->query('SELECT conversation_handle FROM sample');
my ($queue_uuid) = $session->query(q{SELECT uuid FROM broker_internal.queue WHERE name = 'sample'});

my @INJECTIONS = (
	q{x'); SELECT traps.spring(); --},
	q{x" AS SELECT 1; SELECT traps.spring(); --},
	'"x AS SELECT 1; SELECT traps.spring(); --"', '%s%n', q{}, 'x' x 300);

# Values to try for an argument.  The first is meant to be accepted.
sub samples
{
	my ($argument) = @_;
	my $type = $argument->{type};

	return ('sample', 'fresh', @INJECTIONS) if $type eq 'text';
	return ('{sample}', '{NULL}', '{{a},{b}}', '{}') if $type eq 'text[]';
	return ("{$handle}", '{NULL}', '{}') if $type eq 'uuid[]';
	return ('{}', '{NULL}') if $type =~ /\[\]$/;
	return ('integer', 'xml', 'pg_class') if $type eq 'regtype';
	return ($handle, $queue_uuid, 'f' x 32, '0' x 32) if $type eq 'uuid';
	return ('sample', 'parked', 'topic', 'pg_class', 0) if $type eq 'regclass';
	return (1, 0, -1, 2**31 - 1, -2**31) if $type =~ /^(?:integer|bigint)$/;
	return ('1 ms', '-1 s', '178000000 years') if $type eq 'interval';
	return qw(now infinity -infinity) if $type =~ /^timestamp/;
	return qw(true false) if $type eq 'boolean';
	return ('{}', '1') if $type =~ /^jsonb?$/;
	return ('<a/>', q{}) if $type =~ /^(?:xml|bytea)$/;
	return '(' . ',' x ($argument->{columns} - 1) . ')' if $argument->{columns};
	return '1';
}

sub routines
{
	my %routines;

	for my $row (
		$session->query(
			q{SELECT p.oid::regprocedure, format('%s.%I', pronamespace::regnamespace, proname), prokind,
				pronargs - pronargdefaults, a.type::regtype, coalesce(relnatts, 0)
			FROM routine p
			LEFT JOIN unnest(proargtypes) WITH ORDINALITY a (type, n) ON true
			LEFT JOIN pg_class ON reltype = a.type
			WHERE 'internal'::regtype <> ALL (proargtypes) AND 'anyelement'::regtype <> ALL (proargtypes)
			  AND prorettype NOT IN ('trigger'::regtype, 'event_trigger'::regtype, 'fdw_handler'::regtype)
			ORDER BY p.oid, n}))
	{
		my ($signature, $name, $kind, $required, $type, $columns) = split /\|/, $row;
		my $routine = $routines{$signature} //=
		  { name => $name, kind => $kind, required => $required, arguments => [] };

		push @{ $routine->{arguments} }, { type => $type, columns => $columns } if $type;
	}
	return @routines{ sort keys %routines };
}

sub literal
{
	my ($argument, $value) = @_;
	return (defined $value ? "ROW('$value')" : 'NULL::broker.message') if $argument->{type} eq 'record';
	return (defined $value ? "'" . ($value =~ s/'/''/gr) . "'" : 'NULL') . "::$argument->{type}";
}

# The first call has nothing but NULLs.  In the others one argument varies, and as many as
# possible keep their defaults.
sub calls_of
{
	my ($routine) = @_;
	my @arguments = @{ $routine->{arguments} };
	my @names = $session->query(
		"SELECT name FROM pg_proc, unnest(proargnames, proargmodes) a (name, mode)
		WHERE oid = '$routine->{name}(" . join(',', map { $_->{type} } @arguments) . ")'::regprocedure
		AND coalesce(mode, 'i') IN ('i', 'b')");
	my @lists = [ map { literal($_, undef) } @arguments ];

	for my $n (0 .. $#arguments)
	{
		for my $value (undef, samples($arguments[$n]))
		{
			my @list = map { literal($_, (samples($_))[0]) } @arguments[ 0 .. $routine->{required} - 1 ];

			$list[0] = literal($arguments[0], 'fresh') if @list && $routine->{name} =~ /_create_/;
			push @list, "$names[$n] => " . literal($arguments[$n], $value) if $n >= @list;
			$list[$n] = literal($arguments[$n], $value) if $n < $routine->{required};
			push @lists, \@list;
		}
	}
	return map { ($routine->{kind} eq 'p' ? 'CALL' : 'SELECT * FROM') . " $routine->{name}(@{[ join ', ', @$_ ]})" } @lists;
}

# Runs a statement and undoes it.  Returns its SQLSTATE or "ok", whether it wrote, and its output.
sub attempt
{
	my ($role, $sql) = @_;
	my @lines = $session->query(
		"BEGIN; SET LOCAL ROLE $role; SET LOCAL search_path = traps, pg_catalog, public;
		$sql;
		SELECT 'wrote' WHERE pg_current_xact_id_if_assigned() IS NOT NULL;
		ROLLBACK");
	my $output = join "\n", @lines;

	return ($output =~ /ERROR:  (\w{5}): / ? $1 : 'ok', scalar($output =~ /^wrote$/m), $output);
}

sub none
{
	my ($offenders, $test_name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is(join("\n", grep { defined } @{ $offenders // [] }[ 0 .. 19 ]), q{}, $test_name);
}

none(
	[   $session->query(
			q{SELECT oid::regprocedure FROM routine
			WHERE proisstrict <> ('{internal,cstring}'::regtype[]::oid[] && (proargtypes::oid[] || prorettype)
				OR oid IN (SELECT typsend FROM pg_type))})
	],
	'no routine is strict, but for those that would take NULL for a pointer');
none(
	[   $session->query(
			q{SELECT oid::regprocedure FROM routine
			WHERE (prosecdef OR prosqlbody IS NULL AND prolang <> (SELECT oid FROM pg_language WHERE lanname = 'c'))
			  AND NOT coalesce(proconfig, '{}') @> '{"search_path=pg_catalog, pg_temp"}'})
	],
	'a routine that lends rights, or parses its body when called, pins its search_path');

my @routines = routines();
my @relations = $session->query('SELECT oid::regclass FROM relation ORDER BY 1');
my ($superuser) = $session->query('SELECT quote_ident(current_user)');
my %offenders;

cmp_ok(scalar @routines, '>', 60, 'the routines are found');
cmp_ok(scalar @relations, '>', 30, 'so are the views and tables');

$session->query("\\set ON_ERROR_STOP off\n\\set VERBOSITY verbose\n\\set SHOW_CONTEXT never");

for my $routine (@routines, undef)
{
	my @statements = $routine ? calls_of($routine) : map { ("TABLE $_", "DELETE FROM $_") } @relations;

	for my $sql (@statements)
	{
		for my $role ($superuser, qw(monitor reader stranger))
		{
			next if $role eq $superuser && $sql =~ /^DELETE/;
			my ($state, $wrote, $output) = attempt($role, $sql);
			my $case = "as $role, $sql: " . substr $output, 0, 200;

			push @{ $offenders{internal} }, $case if $state =~ /^XX/;
			push @{ $offenders{null} }, $case
			  if $state eq 'ok' && $sql eq $statements[0] && $routine && $routine->{required}
			  && $routine->{name} =~ /^public/ && $routine->{name} !~ /error_details/;
			push @{ $offenders{read_only} }, $case
			  if $wrote && (attempt($role, "SET TRANSACTION READ ONLY; $sql"))[0] ne '25006';
			next if $role eq $superuser;
			push @{ $offenders{write} }, $case if $wrote || ($state eq 'ok' && $sql =~ /^DELETE/);
			push @{ $offenders{body} }, $case if $role ne 'reader' && $output =~ $SHOWS_BODY;
			push @{ $offenders{handle} }, $case
			  if $role eq 'stranger' && $output =~ /$handle/ && $sql !~ /$handle/;
			push @{ $offenders{view} }, $case
			  if $role eq 'monitor' && $state ne 'ok' && $sql =~ /^TABLE broker\./;
		}
	}
}

none($offenders{internal}, 'nothing raises an internal error, or springs a trap');
none($offenders{null}, 'a call with nothing but NULLs is refused');
none($offenders{read_only}, 'whatever writes is refused in a read-only transaction');
none($offenders{write}, 'without a grant, nothing can be written');
none($offenders{body}, 'nor, without pg_read_all_data, a body seen');
none($offenders{handle}, 'nor, by a stranger, a handle');
none($offenders{view}, 'a monitor can read every view');
is(query($node, 'SELECT * FROM broker_check()'), q{}, 'no damage is done');

$session->quit;
done_testing();
