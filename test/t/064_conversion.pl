# Takes a folder of T-SQL files to a running application with scripts/migrate, and checks what
# needs more than one session: activation, locks, and a reader that waits without a timeout.
use strict;
use warnings;

use BrokerTest;
use Encode qw(encode);
use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = new_node('main');
my $folder = PostgreSQL::Test::Utils::tempdir();

sub save
{
	my ($name, $bytes) = @_;
	open my $file, '>:raw', "$folder/$name" or die "could not write $name: $!";
	print {$file} $bytes;
	close $file or die "could not write $name: $!";
	return;
}

sub migrate
{
	my ($command, @options) = @_;
	my ($out, $err);
	my $ok = IPC::Run::run([ 'scripts/migrate', $command, $folder, '-d', $node->connstr('postgres'), @options ],
		'>', \$out, '2>', \$err);
	return ($ok, $out . $err);
}

save('a queue.sql', <<'SQL');
CREATE QUEUE dbo.Gate WITH ACTIVATION (PROCEDURE_NAME = dbo.Pour, MAX_QUEUE_READERS = 1, EXECUTE AS OWNER)
CREATE SERVICE Barn ON QUEUE Gate ([DEFAULT])
SQL
save("b's reader.sql", "\xFF\xFE" . encode('UTF-16LE', <<'SQL' =~ s/\n/\r\n/gr));
CREATE PROCEDURE [dbo].[Pour] AS
DECLARE @h uniqueidentifier, @text nvarchar(9)
WHILE 1 = 1 BEGIN
    BEGIN TRANSACTION
    BEGIN TRY
        WAITFOR (RECEIVE TOP (1) @h = conversation_handle, @text = message_body FROM Gate)
        INSERT Shares VALUES (10 / @text)
    END TRY
    BEGIN CATCH
        INSERT Shares VALUES (-ERROR_NUMBER())
    END CATCH
    COMMIT
END
SQL
save('c.sql', "-- caf\xE9\nCREATE TABLE Shares (Share int)\nGO\nCREATE PROC Jump AS there: GOTO there");

my @code_page = ('-v', 'code_page=WIN1252');
like((migrate('assess'))[1], qr/not valid UTF-8.*T-SQL in c\.sql/s, 'an error names its file');
like((migrate('assess', @code_page))[1], qr/4 \| CREATE PROC Jump +\| manual +\| In c\.sql\.  GOTO/,
	'the assessment lists what is manual');
like((migrate('translate', @code_page))[1], qr/CREATE PROCEDURE public\.pour\(\)/, 'the translation has the reader');
symlink 'nowhere', "$folder/link.sql" or die "could not make a link: $!";
like((migrate('assess', @code_page))[1], qr/cannot read .*link\.sql/, 'a file that cannot be read is not passed over');
unlink "$folder/link.sql";
mkdir "$folder/closed", 0 or die "could not make a folder: $!";
ok(!(migrate('assess', @code_page))[0], 'nor is a folder');
rmdir "$folder/closed";
ok(!(migrate('apply', @code_page))[0], 'a manual routine stops the whole');
is(query($node, q{SELECT to_regclass('shares')}), q{}, 'and nothing is applied');
ok((migrate('apply', @code_page, '-v', 'skip_unsupported=true'))[0], 'the rest can be applied');

query($node, q{SELECT broker_send_batch(broker_begin_dialog('Barn', 'Barn'), '{5,0,2}'::text[])});
eventually_is($node, q{SELECT string_agg(share::text, ' ' ORDER BY share) FROM shares}, '-8134 2 5',
	'the reader is activated, and a failure costs no other message');
eventually_is(
	$node, q{SELECT backend_xmin IS NULL AND backend_xid IS NULL
		FROM pg_stat_activity JOIN broker.dm_broker_activated_tasks ON pid = spid},
	't', 'it waits inside its transaction without holding back vacuum');
query($node, q{SELECT broker_send(broker_begin_dialog('Barn', 'Barn'), '1')});
eventually_is($node, 'SELECT max(share) FROM shares', '10', 'and takes the next message');

query($node, <<'SQL');
SELECT broker_exec($$
CREATE QUEUE Lane WITH ACTIVATION (PROCEDURE_NAME = Careless, MAX_QUEUE_READERS = 1, EXECUTE AS OWNER)
CREATE SERVICE Dairy ON QUEUE Lane ([DEFAULT])
GO
CREATE PROC Careless AS BEGIN TRAN; RECEIVE TOP (1) * FROM Lane
$$, convert => true)
SQL
query($node, q{SELECT broker_send(broker_begin_dialog('Dairy', 'Dairy'), '1')});
eventually_is($node, q{SELECT count(*) > 0 FROM broker.errors e WHERE e::text LIKE '%left a transaction open%'},
	't', 'a reader that leaves its transaction open fails');
is(query($node, 'SELECT count(*) FROM lane'), '1', 'and its message is given back');

my $lock = q{CALL broker_run_tsql('DECLARE @r int EXEC @r = sp_getapplock ''pail'', ''Exclusive'', ''Session'', 20
	INSERT Shares VALUES (100 + @r)')};
my $holder = open_psql($node, 'postgres');
$holder->query_safe($lock);
query($node, $lock);
is(query($node, q{SELECT string_agg(share::text, ' ' ORDER BY share) FROM shares WHERE share > 90}),
	'99 100', 'an application lock keeps another session out until its timeout');

is( query(
		$node, q{CALL broker_run_tsql($$
		EXEC sp_getapplock 'churn', 'Shared', 'Session'
		EXEC sp_getapplock 'churn', 'Exclusive', 'Session'
		EXEC sp_releaseapplock 'churn', 'Session'$$);
		SELECT mode FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()}),
	'AccessExclusiveLock',
	'it keeps its strongest mode until the last release');

$holder->query_safe('BEGIN; UPDATE shares SET share = 200 WHERE share = 100');
my $waiter = open_psql($node, 'postgres');
$waiter->query_until(qr/started/,
	"\\echo started\nCALL broker_run_tsql('UPDATE TOP (1) Shares SET Share += 1 WHERE Share >= 100');\n");
poll_until($node, q{SELECT count(*) = 1 FROM pg_locks WHERE locktype = 'transactionid' AND NOT granted});
$holder->query_safe('COMMIT');
$waiter->quit;
is(query($node, 'SELECT max(share) FROM shares'), '201', 'UPDATE TOP changes the row that it has waited for');
$holder->quit;

# Most drivers use the extended protocol, in which the server has an error context of its own.
sub run_as_driver
{
	my ($script) = @_;
	my $output;
	save('script', $script);
	IPC::Run::run(
		[   $node->installed_command('pgbench'), qw(--no-vacuum --protocol=extended --transactions=1),
			"--file=$folder/script", $node->connstr('postgres')
		],
		'>&', \$output);
	return $output;
}

is_deeply([ run_as_driver(q{CALL broker_run_tsql('SELECT 1 AS one EXEC (''SELECT 2 AS two'')')}) =~ /cursor (\w+) has 1 row/g ],
	[qw(result_1 result_2)], 'a driver is shown each result set once');
query($node, q{SELECT broker_enqueue(broker_create_queue('churns'), 'job')});
like(run_as_driver(<<'SQL'), qr{processed: 1/1}, 'its rollback to a savepoint ends a doom, also after it has received');
SELECT * FROM broker_receive('churns');
BEGIN;
SAVEPOINT sound;
CALL broker_run_tsql('SET XACT_ABORT ON BEGIN TRY PRINT 1 / 0 END TRY BEGIN CATCH PRINT XACT_STATE() END CATCH');
ROLLBACK TO sound;
COMMIT;
SQL

$node->safe_psql('postgres', 'CREATE DATABASE copy');
query($node, <<'SQL');
SELECT broker_exec($$CREATE TABLE Pails (Tag binary(2), Price money, Filled datetime DEFAULT GETDATE(),
	Checked datetime DEFAULT SYSDATETIME())$$, convert => true)
SQL
system_or_bail('pg_dump', '--no-sync', '-Fc', '-f', "$folder/dump", $node->connstr('postgres'));
command_ok([ 'pg_restore', '--exit-on-error', '--schema-only', '-d', $node->connstr('copy'), "$folder/dump" ],
	'a table whose default calls a support function is restored');
is( $node->safe_psql(
		'copy', q{CALL broker_run_tsql('INSERT Pails (Tag, Price) VALUES (0x01, 2) UPDATE Pails SET Price = Price / 3');
		SELECT tag, price, num_nonnulls(filled, checked) FROM pails}),
	'\x0100|0.6666|2',
	'and keeps its defaults and its types of T-SQL');

done_testing();
