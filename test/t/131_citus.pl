# One queue over a Citus cluster: a coordinator, two nodes, and a third that joins under load.
use strict;
use warnings;

use BrokerCluster;
use BrokerTest;
use BrokerWorker qw(wait_until);
use PostgreSQL::Test::Utils;
use Test::More;

my ($sharedir) = run_command([ 'pg_config', '--sharedir' ]);
plan skip_all => 'Citus is not installed for this PostgreSQL, so distributed queues are not tested'
  if !-e "$sharedir/extension/citus.control";

sub new_citus_node
{
	my ($name) = @_;
	my $node = new_node(
		$name,
		extension => 0,
		settings => {
			shared_preload_libraries => 'citus, broker',
			wal_level => 'logical',
			max_wal_senders => 10,
			max_worker_processes => 16,
			max_connections => 100,
			log_statement => 'none',
			statement_timeout => "${PostgreSQL::Test::Utils::timeout_default}s",
			'citus.shard_count' => 6,
			'citus.recover_2pc_interval' => '200ms',
			'citus.local_hostname' => $ENV{PGHOST},
		});

	query($node, 'CREATE EXTENSION citus');
	return $node;
}

my $coordinator = new_citus_node('coordinator');
my @nodes = map { new_citus_node("node$_") } 1 .. 3;

sub address { my ($node) = @_; return sprintf q{'%s', %d}, $node->host, $node->port }

# The SQLSTATE and message of the error, or the output if there is none.
sub outcome
{
	my ($node, $sql) = @_;
	my (undef, $output, $error) = $node->psql('postgres', "\\set VERBOSITY verbose\n$sql");

	return $error =~ /ERROR: +(.*)/ ? $1 : $output;
}

sub on_nodes
{
	my ($sql, @some) = @_;
	return join q{ }, map { outcome($_, $sql) } @some;
}

sub shard_of { my ($key) = @_; return "get_shard_id_for_distribution_column('account', '$key')" }

sub node_of
{
	my ($key) = @_;
	my $port = query($coordinator, 'SELECT nodeport FROM pg_dist_shard_placement WHERE shardid = ' . shard_of($key));

	return (grep { $_->port == $port } @nodes)[0];
}

sub move
{
	my ($key, $to, $mode) = @_;

	query($coordinator, 'CALL citus_cleanup_orphaned_resources()');
	query(
		$coordinator, sprintf q{SELECT citus_move_shard_placement(%s, %s, %s, '%s')},
		shard_of($key), address(node_of($key)), address($to), $mode // 'block_writes');
	return;
}

sub another_node { my ($key) = @_; my $own = node_of($key); return (grep { $_ != $own } @nodes)[0] }

sub await_open_shards
{
	query($coordinator, 'CALL citus_cleanup_orphaned_resources()');
	poll_until($coordinator,
		q{SELECT count(*) FROM broker_cluster_health() WHERE problems ~ 'shard_handover|unreachable'}, 0);
	return;
}

query($coordinator, 'SELECT citus_set_coordinator_host(' . address($coordinator) . ')');
query($coordinator, 'SELECT citus_add_node(' . address($_) . ')') for @nodes[ 0, 1 ];

run_cluster_examples('With Citus', $coordinator, @nodes[ 0, 1 ]);
eventually_is($coordinator, 'SELECT shipped FROM orders', 't', 'its order is shipped');

# The owner is no superuser, and the producer has only INSERT on the queue.
query(
	$coordinator, qq{
	CREATE ROLE owner LOGIN;
	CREATE ROLE producer LOGIN;
	GRANT CREATE ON SCHEMA public TO owner});
my $as_owner = 'SET ROLE owner;';
query(
	$coordinator, qq{$as_owner
	CREATE TABLE account $account_columns;
	ALTER TABLE account ADD PRIMARY KEY (key);
	SELECT create_distributed_table('account', 'key');
	INSERT INTO account SELECT n, 0, 0, 0 FROM generate_series(1, $keys) n;
	$handler;
	SELECT broker_declare_queue('work', $queue_options);
	SELECT broker_distribute_queue('work', 'account');
	SELECT broker_declare_queue('mail');
	SELECT broker_enqueue('mail', 'before', key => '1');
	GRANT INSERT ON mail TO producer});
is( query(
		$coordinator, qq{$as_owner
		SELECT broker_distribute_queue('mail', 'account');
		SELECT broker_distribute_queue('mail', 'account');
		SELECT broker_enqueue('mail', 'after', key => '1') IS NULL}),
	"created\nunchanged\nt",
	'a queue that has jobs is distributed, twice');

my $take = q{SELECT string_agg(message_text, ',') FROM broker_receive('mail', 100, max_groups => 100)};
my $home = node_of(1);
poll_until($home, q{SELECT delayed FROM broker.queue_health WHERE queue = 'public.mail_handover'}, 1);
is(on_nodes($take, $home, $coordinator), ' before', 'a new job waits for the one that was on the coordinator');
await_open_shards();
is(query($home, $take), 'after', 'and then arrives');

is( query(
		$coordinator, qq{$as_owner
		CREATE TABLE letter (account bigint);
		CREATE TRIGGER letter AFTER INSERT ON letter FOR EACH ROW EXECUTE FUNCTION broker_queue_changes('mail', 'account');
		GRANT INSERT ON letter TO producer;
		SET ROLE producer;
		SET search_path = public;
		BEGIN; INSERT INTO letter VALUES (1); SELECT current_user, current_setting('search_path'); COMMIT}),
	'producer|public',
	"a change trigger enqueues as its table's owner, and leaves the session as it was");
like(query($home, $take), qr/"account":1/, "its job reaches the key's node");

# Options and rights
my $options = q{SELECT max_attempts, rate_limit, is_paused FROM broker.service_queues WHERE name = 'mail'};
query($coordinator, "$as_owner BEGIN; SELECT broker_alter_queue('mail', max_attempts => 2); ROLLBACK");
is(on_nodes($options, @nodes[ 0, 1 ]), '10||f 10||f', 'a change that is rolled back reaches no node');
query($coordinator,
	"$as_owner SELECT broker_declare_queue('mail', max_attempts => 3, rate_limit => 500), broker_pause('mail')");
is(on_nodes($options, @nodes[ 0, 1 ]), '3|500|t 3|500|t', 'one that commits reaches all');
query($coordinator, "$as_owner SELECT broker_resume('mail')");

my $produce = q{SET ROLE producer; INSERT INTO mail (message_key, message_text) VALUES ('1', 'allowed')};
is(outcome($coordinator, $produce) . query($home, $take), 'allowed', 'INSERT on the queue is enough to enqueue');
query($coordinator, "$as_owner REVOKE INSERT ON mail FROM producer");
like(outcome($_, q{SET ROLE producer; INSERT INTO mail_inbox (message_key) VALUES ('1')}),
	qr/^42501/, 'REVOKE closes the inbox too')
  for $coordinator, $home;
query($coordinator, "$as_owner GRANT INSERT ON mail TO producer");

query(
	$coordinator, q{
	SELECT broker_enqueue('mail', '\x00ff'::bytea, key => '1', priority => 8, headers => '{"a": 1}', tenant => 't',
		delay => '1 day', expires_at => now() + '2 days', unique_key => 'u', unique_for => '1 hour')
	FROM generate_series(1, 2)});
my $delayed = q{SELECT message_body, priority, headers, tenant, state, unique_key,
	round(extract(epoch FROM expires_at - run_at) / 3600) FROM broker.jobs WHERE queue = 'mail'};
my $delayed_row = '\x00ff|8|{"a": 1}|t|delayed|u|24';
is(query($home, $delayed), $delayed_row, 'every option travels');

# Citus would commit each of these statements by itself, if it took it for a whole transaction.
like(outcome($coordinator, "COPY mail (message_key, priority) FROM stdin;\n1\t5\n1\t11\n\\."),
	qr/^22023/, 'COPY with a bad row fails');
is(query($home, q{SELECT count(*) FROM mail WHERE status = 1}), 0, 'and leaves none of the good ones');

like(outcome($coordinator, $_->[0]), $_->[1], "refused: $_->[0]")
  for (
	[ q{SELECT broker_enqueue('shipping', 'a', key => 'no number')}, qr/^22P02/ ],
	[ q{SELECT broker_distribute_queue('mail', 'orders')}, qr/^55000: .* colocated with other/ ],
	[ q{SELECT broker_distribute_queue('mail', 'pg_class')}, qr/^42809/ ],
	[ q{SET ROLE producer; SELECT broker_distribute_queue('mail', 'account')}, qr/^42501/ ],
	[ q{SELECT broker_create_topic('news'); SELECT broker_subscribe('news', 'mail')}, qr/^0A000: a topic/ ],
	[ q{SELECT broker_schedule('s', '@daily', 'mail', key => '1')}, qr/^0A000: a schedule/ ],
	[ q{SELECT broker_create_service('s', 'mail')}, qr/^55000: .* been distributed/ ]);
like(outcome($home, q{SELECT broker_drop_queue('mail')}), qr/^55000: cannot drop/, 'only the coordinator drops it');

# A third node joins, and shards move to and fro, while nodes crash.
my $producers = start_producers($coordinator);
await_progress($coordinator, 'handled');
query($coordinator, 'SELECT citus_add_node(' . address($nodes[2]) . ')');
is(outcome($nodes[2], "$options; SELECT has_table_privilege('producer', 'mail', 'INSERT')"),
	"3|500|f\nt", 'a new node has the queue, with its options and grants');

# The pause leaves the old node a backlog, which the new node's jobs must not overtake.
query($home, q{SELECT broker_pause('work')});
await_progress($coordinator, 'sent');
move(1, $nodes[2], 'force_logical');
poll_until($coordinator, 'SELECT count(*) > 10 FROM work_inbox');
like(query($coordinator, q{SELECT string_agg(problems, ',') FROM broker_cluster_health()}),
	qr/warning shard_handover: [^,]* [1-9]\d+ jobs/, 'the health check counts the waiting jobs');
move(1, (grep { $_ != $home } @nodes)[0]);
await_progress($coordinator, 'sent');
query($home, q{SELECT broker_resume('work')});
await_open_shards();
is(on_nodes($delayed, $home, node_of(1)), " $delayed_row", 'a delayed job has followed its shard');

move(1, $nodes[2]);
for my $victim ($nodes[2], $coordinator, $nodes[0])
{
	await_progress($coordinator, 'handled');
	$victim->stop('immediate');
	like(query($coordinator, q{SELECT problems FROM broker_cluster_health() WHERE queue IS NULL}),
		qr/^error node_unreachable/, 'the health check names a node that is down')
	  if $victim == $nodes[0];
	$victim->start;
}
query($coordinator, q{SELECT isolate_tenant_to_new_shard('account', '2', 'CASCADE', 'block_writes')});
move(2, another_node(2));
await_progress($coordinator, 'handled');
stop_producers($producers);
all_handled_in_order($coordinator, 'through rollbacks, crashes, moves and a split, each job is handled once and in order');
await_open_shards();

query(
	$coordinator, q{
	UPDATE account SET sent = sent + 1;
	INSERT INTO work_inbox (message_key, message_text) SELECT key, sent FROM account});
all_handled_in_order($coordinator, 'INSERT ... SELECT loads the inbox');
is( query(
		$coordinator, q{
		SELECT count(*) FILTER (WHERE node <> nodeport), count(DISTINCT node)
		FROM (SELECT * FROM account OFFSET 0) a
		JOIN pg_dist_shard_placement ON shardid = get_shard_id_for_distribution_column('account', key)}),
	'0|3',
	'each handler now runs where its rows are');

# A job's end and a write on just one other node need a commit in two phases. Citus records each.
query($coordinator, 'ALTER SYSTEM SET citus.recover_2pc_interval = -1');
$coordinator->restart;
for my $case (
	[ 'an enqueue without a key', q{SELECT broker_enqueue('mail', 'a'), broker_enqueue('mail', 'b')} ],
	[ 'a cancel', q{SELECT broker_cancel('mail', broker_enqueue('mail', 'c'))} ],
	[ 'a receive', q{SELECT broker_receive('mail')} ],
	[ 'an acknowledgement', q{SELECT broker_ack(token) FROM broker_lease('mail')} ])
{
	my $count = 'SELECT count(*) FROM pg_dist_transaction';
	my $before = query($coordinator, $count);

	query($coordinator, "BEGIN; $case->[1]; UPDATE account SET node = 0 WHERE key = '1'; COMMIT");
	cmp_ok(query($coordinator, $count), '>', $before, "$case->[0] commits in two phases");
}

# A job of key 1 is on its old node, and one of the same key waits in the inbox.
sub start_handover
{
	my $old = node_of(1);

	query($coordinator, q{SELECT broker_enqueue('mail', 'old', key => '1')});
	move(1, another_node(1));
	query($coordinator, q{SELECT broker_enqueue('mail', 'new', key => '1')});
	return $old;
}

my $find_new = q{SELECT count(*) FROM mail WHERE message_text = 'new'};
my $last_error = q{SELECT last_error FROM broker.queue_stats WHERE name = 'public.mail_handover'};
query($_, q{SELECT broker_purge('mail')}) for $coordinator, @nodes;

my $old = start_handover();
query($coordinator, "$as_owner REVOKE SELECT ON mail FROM owner");
eventually_is(node_of(1), "SELECT ($last_error) LIKE '%permission denied%'", 't', 'an owner who cannot see the old jobs');
is(query(node_of(1), $find_new), 0, 'does not take them for finished');
query($coordinator, "$as_owner GRANT SELECT ON mail TO owner; ALTER TABLE mail_inbox RENAME TO mail_in");
query(node_of(1), q{SELECT broker_purge('mail_handover')});
query($coordinator, "$as_owner SELECT broker_distribute_queue('mail', 'account')");
query($old, $take);
await_open_shards();
is(query(node_of(1), $take), 'new', 'a handover outlasts a rename, and distributing again repeats a purged one');

# The neighbour is another key of the same shard.
my $neighbour = query($coordinator,
	    "SELECT min(n) FROM generate_series(3, 1000) n WHERE get_shard_id_for_distribution_column('account', n::text) = "
	  . shard_of(1));
$old = start_handover();
query(node_of(1), q{SELECT broker_create_message_type('rare')});
query($coordinator, q{SELECT broker_enqueue('mail', 'typed', 'rare', key => '1')});
query(node_of(1), q{SELECT broker_drop_message_type('rare')});
query($old, $take);
poll_until(node_of(1), "SELECT ($last_error) LIKE '%rare%'");
query($coordinator, "SELECT broker_enqueue('mail', 'other', key => '$neighbour')");
eventually_is(node_of(1), 'SELECT message_text FROM mail', 'other', 'a row that is refused holds up only its key');
query(node_of(1), q{SELECT broker_create_message_type('rare')});
await_open_shards();
is(query(node_of(1), $take), 'other,new,typed', 'until the cause is gone');

# The reader holds alter_distributed_table() back after it has copied the waiting row.
$old = start_handover();
my $reader = open_psql($coordinator, 'postgres');
my $alterer = open_psql($coordinator, 'postgres');
$reader->query('BEGIN; SELECT count(*) FROM mail_in');
$alterer->query_until(
	qr/started/, q{SET citus.enable_unsafe_triggers = on; SET client_min_messages = error;
	\echo started
	SELECT alter_distributed_table('account', shard_count => 2, cascade_to_colocated => true);
});
poll_until($coordinator, q{SELECT count(*) > 0 FROM pg_locks WHERE relation = 'mail_in'::regclass AND NOT granted});
query($old, $take);
wait_until(
	'the handover has waited or acted',
	sub {
		on_nodes(qq{SELECT count(*) + ($find_new) FROM pg_locks WHERE mode = 'RowExclusiveLock' AND NOT granted},
			$coordinator, @nodes) =~ /[1-9]/;
	});
$reader->quit;
$alterer->quit;
await_open_shards();
is(on_nodes($find_new, @nodes) =~ tr/ 0//dr, 1, 'a change of the number of shards neither loses nor repeats a waiting job');

query(
	$coordinator, qq{
	SET client_min_messages = error;
	SELECT undistribute_table('mail_in');
	CREATE ROLE heir LOGIN;
	GRANT CREATE ON SCHEMA public TO heir;
	ALTER VIEW mail OWNER TO heir});
like(outcome($coordinator, q{SELECT broker_pause('mail')}), qr/^55000: .* has no inbox/, 'the parts must have one owner');
query(
	$coordinator, q{
	ALTER TABLE mail_in OWNER TO heir;
	ALTER TABLE mail_commit OWNER TO heir;
	ALTER VIEW mail_handover OWNER TO heir;
	SELECT broker_distribute_queue('mail', 'account');
	SELECT broker_enqueue('mail', 'mended', key => '1')});
eventually_is(node_of(1), q{SELECT count(*) FROM mail WHERE message_text = 'mended'},
	1, 'distributing again mends a new owner and an inbox that is no longer distributed');

query(
	$coordinator, q{
	CREATE TABLE country (code char(3));
	SELECT create_distributed_table('country', 'code', shard_count => 2);
	SELECT broker_distribute_queue(broker_create_queue('customs'), 'country');
	SELECT broker_enqueue('customs', key => 'NOR');
	CREATE TABLE forged (message_key text);
	CREATE TRIGGER declaration BEFORE UPDATE ON forged EXECUTE FUNCTION broker.inbox_row('', 'x', 'x');
	GRANT SELECT ON forged TO producer});
eventually_is($coordinator, q{SELECT sum(depth) FROM broker_cluster_health() WHERE queue = 'public.customs'},
	1, 'a key of a fixed length arrives, and a forged declaration disturbs nothing');

query($coordinator, 'SELECT citus_set_node_property(' . address(node_of(1)) . q{, 'shouldhaveshards', false)});
like(query($coordinator, q{SELECT problems FROM broker_cluster_health() WHERE queue = 'public.mail'}),
	qr/warning node_draining/, 'a node that is being drained reports its jobs');

my (undef, undef, $hint) = $coordinator->psql(
	'postgres', q{
	BEGIN;
	SELECT count(*) FROM account;
	SELECT broker_distribute_queue(broker_create_queue('late'), 'account')});
like($hint, qr/HINT: .*SET LOCAL citus.multi_shard_modify_mode = 'sequential'/, 'a migration is told what it lacks');

query($coordinator, q{SELECT broker_drop_queue('mail')});
is( on_nodes(
		q{SELECT (SELECT count(*) FROM broker_internal.queue WHERE name LIKE 'mail%')
		       + (SELECT count(*) FROM pg_class WHERE relname LIKE 'mail%')},
		$coordinator, @nodes),
	'0 0 0 0',
	'a drop leaves nothing on any node');
is(on_nodes('SELECT count(*) FROM broker_check()', $coordinator, @nodes), '0 0 0 0', 'all nodes are consistent');

done_testing();
