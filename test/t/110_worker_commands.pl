# broker-worker: its command line, what a command is given, and what its exit means.
use strict;
use warnings;

use BrokerTest;
use BrokerWorker;
use Digest::MD5 qw(md5_hex);
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'needs /proc' unless -e "/proc/$$/stat";

my $node = new_node('main');

command_like([qw(broker-worker --help)], qr/^Usage:.*--activate/ms, '--help');
command_like([qw(broker-worker --version)], qr/^broker-worker \d+[.]\d+[.]\d+$/, '--version');

my @post = qw(-q q --post http://127.0.0.1:1/);
for my $case (
	[ 'no queue was named', qw(-- true) ],
	[ 'nothing to run', qw(-q q true) ],
	[ 'argument 5 belongs to no option', qw(-q q -j 2 SECRET) ],
	[ 'the name of a queue cannot be empty', '-q', q{}, qw(-- true) ],
	[ 'cannot serve more than 100 queues', '-q', 1 .. 101, qw(-- true) ],
	[ '-j needs a number from 1 to 1000', qw(-q q -j 0 -- true) ],
	[ '-j needs a number from 1 to 1000', qw(-q q -j 2x -- true) ],
	[ '--lease must be between 1s and 365d', qw(-q q --lease 999ms -- true) ],
	[ '--grace needs a duration', qw(-q q --grace -1s -- true) ],
	[ '--timeout needs a duration', qw(-q q --timeout 3weeks -- true) ],
	[ '--timeout needs a duration', qw(-q q --timeout nan -- true) ],
	[ '-d number 1 is not a valid connection string', qw(-d postgresql://u:SECRET%zz@/db -q q -- true) ],
	[ 'command "no-such-command" was not found', qw(-q q -- no-such-command) ],
	[ '"/" is not an executable file', qw(-q q -- /) ],
	[ 'cannot use --lease together with --activate', qw(-q q --lease 5s --activate -- true) ],
	[ 'cannot use -H without --post', qw(-q q -H A:SECRET -- true) ],
	[ 'cannot use --post together with a command', @post, qw(-- true) ],
	[ 'cannot use --post together with --activate', @post, '--activate' ],
	[ '--post needs a valid URL', qw(-q q --post file:///SECRET) ],
	[ '--post needs a valid URL', qw(-q q --post 127.0.0.1/SECRET) ],
	[ '-H number 1 is not one line', @post, '-H', "A: SECRET\r\nB: c" ],
	[ '-H number 1 is not one line', @post, '-H', 'Bearer SECRET' ],
	[ '-H cannot set broker-token', @post, '-H', 'broker-token: SECRET' ],
	[ 'invalid option --password', '--password=SECRET' ],
	[ 'invalid option --drain', '--drain=SECRET' ],
	[ 'invalid option -W', qw(-d password=SECRET -WSECRET) ],
	[ '--lease needs a value', qw(-q q --lease) ])
{
	my ($message, @arguments) = @$case;
	my $worker = start_worker($node, @arguments);

	like($worker->finish . $worker->output, qr/\A2(?!.*SECRET).*error: \Q$message\E/s, $message);
}

my $limited = start_program('sh', '-c', 'ulimit -n 100 && exec broker-worker -q q -j 50 -- true');
like($limited->finish . $limited->output, qr/\A2.*-j 50 needs \d+ open files/, 'a -j that the system cannot bear is refused');

create_services($node);
query($node, 'CREATE ROLE stranger LOGIN');
new_queue($node, 'facts');
for my $case (
	[ 'relation "missing" does not exist', qw(-q missing) ],
	[ 'permission denied', qw(-q facts -d user=stranger) ],
	[ 'target_queue', qw(-q target_queue) ],
	[ 'extension "broker" is not installed', qw(-q facts -d template1) ])
{
	my ($message, @arguments) = @$case;
	my $worker = start_worker($node, @arguments, qw(-- true));

	like($worker->finish . $worker->output, qr/\A1broker-worker: error: .*\Q$message\E/,
		"a mistake is fatal at the start: $message");
}

my $id = query(
	$node, q{
	SELECT broker_create_message_type('a type') \g /dev/null
	SELECT broker_enqueue('facts', '\x00ff0a'::bytea, 'a type', E'$(touch pwned)\n"', headers => '{"a": "b"}')});
my $log = do
{
	local @ENV{qw(BROKER_KEY INHERITED)} = qw(stale kept);
	drain(
		$node, qw(-d postgres -q facts -- sh -c), q{
		cat >body
		printf '%s|' "$BROKER_QUEUE" "$BROKER_JOB_ID" "$BROKER_KEY" "$BROKER_MESSAGE_TYPE" "$BROKER_ATTEMPT" \
			"$BROKER_HEADERS" "$BROKER_DATABASE" "$INHERITED" "$0" >facts
		psql -XAtc "SELECT broker_extend('$BROKER_TOKEN')" >>facts}, '*; $HOME');
};
is(file_text('body'), "\0\xff\n", 'the body is the standard input');
is( file_text('facts'),
	qq{facts|$id|\$(touch pwned)\n"|a type|1|{"a": "b"}|postgres|kept|*; \$HOME|ok\n},
	'the facts are in the environment, and no shell has read them or the arguments');
like($log, qr/\Abroker-worker: job $id of facts, attempt 1: done after [\d.]+ s\n\z/, 'a job has one line in the log');

enqueue(
	$node, new_queue($node, 'exits'),
	'echo SECRET >&2', 'echo SECRET >&2; exit 3', 'exit 4', 'echo SECRET >&2; exit 65',
	'echo last words >&2; kill -KILL $$', q{printf 'caf\303\251 \377\000"\\\\{,}\303' >&2; exit 1});
$log = drain($node, qw(-q exits -j 3 -- sh));
is( query($node, job_states('exits')), <<~"END" =~ s/\n\z//r, 'the exit status decides, and the standard error is the error');
	done|1
	retrying|1|SECRET
	retrying|1|exit status 4
	dead|1|SECRET
	retrying|1|terminated by signal 9 (Killed): last words
	retrying|1|caf\xc3\xa9 \\xff\\x00"\\{,}\\xc3
	END
unlike($log, qr/SECRET|[0-9a-f]{32}/, 'the log has no body, error text or token');
is($log =~ tr/\n//, 6, 'and one line for each job');

enqueue($node, new_queue($node, 'later'), 'echo $BROKER_ATTEMPT >>later; [ $(wc -l <later) = 2 ] || exit 75');
my $worker = start_worker($node, qw(-q later -- sh));
eventually_is($node, job_states('later'), 'done|1|exit status 75', 'status 75 retries a job');
is(file_text('later'), "1\n1\n", 'without counting the attempt');
is(query($node, q{SELECT finished_at - message_enqueue_time >= '1 s' FROM broker.jobs WHERE queue = 'later'::regclass}),
	't', 'after a pause');
is($worker->finish('INT'), 0, 'SIGINT ends the worker');

# The first command fills its standard error before it reads, and the second reads nothing.
new_queue($node, 'big');
query($node, q{SELECT broker_enqueue('big', repeat('0123456789', 1000000), key => k) FROM unnest('{reads,deaf}'::text[]) k});
drain(
	$node, qw(-q big -j 2 -- sh -c), q{
	[ $BROKER_KEY = reads ] || exit 0
	head -c 5000000 /dev/zero >&2; md5sum >&2; exit 1});
my $digest = md5_hex('0123456789' x 1_000_000);
like(query($node, job_states('big')), qr/\Aretrying[|]1[|].{2000,2900}$digest  -\ndone[|]1\z/, 'large bodies and errors flow');

enqueue($node, new_queue($node, 'strays'), 'sleep 600 & echo $! >stray.pid');
drain($node, qw(-q strays -- sh));
ok(wait_until('it dies', sub { !is_running(pid_of('stray')) }), 'what a command leaves running is killed');

append_to_file("$scratch/broken", "#!/bin/sh\r\n");
chmod 0755, "$scratch/broken";
enqueue($node, new_queue($node, 'unstarted'), 1 .. 3);
$worker = start_worker($node, qw(-q unstarted -- ./broken));
like($worker->finish . $worker->output, qr/\A1.*could not execute "[.]\/broken": No such file.*Windows line end/s,
	'a command that cannot be executed ends the worker');
append_to_file("$scratch/bare", "true\n");
chmod 0755, "$scratch/bare";
$worker = start_worker($node, qw(-q unstarted -- ./bare));
like($worker->finish . $worker->output, qr/\A1.*a script must start with "#!"/s, 'so does a script that names no interpreter');
is(query($node, job_states('unstarted')), "ready|0\nready|0\nready|0", 'and neither costs an attempt');

# Each of these jobs enqueues the next in another queue, which has been empty until then.
new_queue($node, $_) for qw(ping pong);
query($node, q{SELECT broker_enqueue('ping', '3'), broker_enqueue('ping', '0', delay => '1 hour')});
drain(
	$node, qw(-q ping pong -j 2 -- sh -c), q{
	n=$(cat); [ $BROKER_QUEUE = ping ] && next=pong || next=ping
	[ $n = 0 ] || psql -Xqc "SELECT broker_enqueue('$next', '$((n - 1))')" >/dev/null});
is( query($node, job_states('ping') . q{;} . job_states('pong')),
	"done|1\ndelayed|0\ndone|1\ndone|1\ndone|1",
	'--drain runs the jobs that jobs enqueue, and leaves those that are not due');

query($node, q{SELECT broker_declare_queue('limited', keep_finished => '1 day', rate_limit => 1, rate_period => '0.3 s')});
enqueue($node, 'limited', 1 .. 3);
query($node, 'GRANT DELETE ON limited TO stranger');
drain($node, qw(-d user=stranger -q limited -- true));
is(query($node, job_states('limited')), "done|1\ndone|1\ndone|1", '--drain waits for a rate limit, with no right but DELETE');

query($node, q{SELECT broker_pause('unstarted')});
is(drain($node, qw(-q unstarted -- true)), q{}, 'but not for a pause');
query($node, q{SELECT broker_alter_queue('limited', status => false)});
is(start_worker($node, qw(-q limited --drain -- true))->finish, 1, 'and fails if the queue is off');

enqueue($node, new_queue($node, 'no_nulls'), 'true', 'exit 3');
drain($node, qw(-d options=-carray_nulls=off -q no_nulls -- sh));
is(query($node, job_states('no_nulls')), "done|1\nretrying|1|exit status 3", 'reports do not depend on array_nulls');

# The names need quotes, and the extension is not on the search path.
query($node, qq{CREATE DATABASE \L$_\E ENCODING '$_' TEMPLATE template0}) for qw(WIN1252 SQL_ASCII);
for my $case ([ 'win1252', "\xc3\xa9", "\xc3\xa9\n\\xc3\\xa9\\xd0\\xb6" ], [ 'sql_ascii', "\xe9", "\xc3\xa9\n\xc3\xa9\xd0\xb6" ])
{
	my ($database, $key, $errors) = @$case;

	query(
		$node, q{
		CREATE SCHEMA "Odd %s schema";
		CREATE EXTENSION broker SCHEMA "Odd %s schema";
		SET search_path = "Odd %s schema";
		SELECT broker_declare_queue('public."a,""b\"', retry_delay => '1 hour');
		SELECT broker_enqueue('public."a,""b\"', body, key => E'\xe9' || n)
		FROM unnest(ARRAY['printf ''\303\251''', 'printf ''\303\251\320\266''']) WITH ORDINALITY AS t (body, n)},
		dbname => $database);
	drain($node, '-d', $database, '-q', '"a,""b\"', qw(-- sh -c), qq{printf %s "\$BROKER_KEY" >>$database; sh >&2; exit 1});
	is(file_text($database), "${key}1${key}2", "$database: a key arrives");
	is(query($node, q{SET client_encoding = UTF8; SELECT last_error FROM broker.jobs ORDER BY queuing_order}, dbname => $database),
		$errors, "$database: an error is stored");
}

# Linux takes no variable of more than 128 kB, and these headers grow threefold as UTF-8.
query(
	$node, q{
	SET search_path = "Odd %s schema";
	SELECT broker_enqueue(broker_create_queue('public.oversized', retry_delay => '1 hour'),
		headers => jsonb_build_object('a', repeat(E'\x80', 60000)))},
	dbname => 'win1252');
like(drain($node, qw(-d win1252 -q oversized -- true)), qr/attempt 1: failed .*could not start the command/,
	'a job that is too large for the environment fails alone');

# UTF-8 lacks the character in the first job's type, and WIN1252 the one in the second job's body.
query(
	$node, q{
	SET search_path = "Odd %s schema";
	SELECT broker_create_queue('public.unreadable', retry_delay => '1 hour');
	SELECT broker_create_message_type(E'\x81');
	SELECT broker_enqueue('public.unreadable', '', E'\x81');
	SELECT broker_enqueue('public.unreadable', '\xd0b6'::bytea, headers => jsonb_build_object('a', E'\x80'))},
	dbname => 'win1252');
like(
	drain($node, qw(-d win1252 -q unreadable -j 2 -- sh -c), 'echo "$(cat) $BROKER_HEADERS" >>readable'),
	qr/attempt 1: failed .*could not be converted to UTF-8/,
	'so does one whose type has a name that cannot be converted');
is(file_text('readable'), qq{\xd0\xb6 {"a": "\xe2\x82\xac"}\n}, 'and it does not block its queue');

# Such a character in a header or a tenant would fail the leases of other clients.
for my $database (qw(win1252 sql_ascii))
{
	my $path = q{SET search_path = "Odd %s schema", public};

	query($node, "$path; SELECT broker_create_queue('public.plain'), broker_create_topic('public.news')", dbname => $database);
	for my $case (
		[ headers => q{broker_enqueue('plain', headers => E'{"a": "\x81"}')} ],
		[ headers => q{broker_enqueue_batch('plain', '{a}', headers => E'{"\x81": 1}')} ],
		[ headers => q{broker_schedule('s', '@daily', 'plain', headers => E'{"a": "\x81"}')} ],
		[ headers => q{broker_publish('news', E'a.\x81', '')} ],
		[ tenant => q{broker_enqueue('plain', tenant => E'\x81')} ])
	{
		my ($what, $call) = @$case;

		like(($node->psql($database, "$path; SELECT $call"))[2],
			qr/0x81.*HINT:  A job's $what can have only/s, "$database: $call is refused");
	}
}

done_testing();
