# Runs the real exporter and Prometheus with the files of examples/prometheus, on loopback, and
# sees each alert come. Only the connection and the intervals are changed.

use strict;
use warnings;

use BrokerTest;
use HTTP::Tiny;
use IPC::Run;
use JSON::PP qw(decode_json);
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(sleep time);

my $node = new_node('main', settings => { listen_addresses => '127.0.0.1' });
my $dir = PostgreSQL::Test::Utils::tempdir();
my ($exporter, $prometheus) = map { '127.0.0.1:' . PostgreSQL::Test::Cluster::get_free_port() } 1 .. 2;
my $http = HTTP::Tiny->new(no_proxy => '127.0.0.1');
my @daemons;

END
{
	local $? = $?;
	$_->kill_kill for @daemons;
}

sub start_daemon
{
	my @command = @_;

	push @daemons, IPC::Run::start(\@command, '>&', "$PostgreSQL::Test::Utils::log_path/$command[0].log");
	return;
}

sub eventually_like
{
	my ($probe, $pattern, $test_name) = @_;
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;
	my $actual;

	sleep 0.1 while ($actual = $probe->()) !~ $pattern && time < $deadline;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return like($actual, $pattern, $test_name);
}

sub metrics
{
	return join "\n", grep { /^sql_/ } split /\n/, $http->get("http://$exporter/metrics")->{content};
}

# The alerts that are pending or firing, a line each.
sub alerts
{
	my $response = $http->get("http://$prometheus/api/v1/alerts");

	return 'no answer' if !$response->{success};
	return join "\n", sort map { "@{$_->{labels}}{qw(alertname severity)} $_->{annotations}{summary}" }
	  @{ decode_json($response->{content})->{data}{alerts} };
}

command_ok([qw(promtool check rules --lint-fatal examples/prometheus/alerts.yml)], 'the rules are well formed');

query($node, 'CREATE ROLE prometheus LOGIN IN ROLE pg_monitor');
my $port = $node->port;
my $queries = slurp_file('examples/prometheus/sql_exporter.yml');
$queries =~ s{localhost:5432/shop}{127.0.0.1:$port/postgres} or die 'no connection to replace';
$queries =~ s{interval: 30s}{interval: 100ms} or die 'no interval to replace';
append_to_file("$dir/exporter.yml", $queries);
append_to_file("$dir/alerts.yml", slurp_file('examples/prometheus/alerts.yml'));
append_to_file("$dir/prometheus.yml", <<~"END");
	global: {scrape_interval: 500ms, evaluation_interval: 200ms}
	rule_files: [alerts.yml]
	scrape_configs: [{job_name: broker, static_configs: [{targets: ['$exporter']}]}]
	END

start_daemon('prometheus', "--config.file=$dir/prometheus.yml", "--storage.tsdb.path=$dir/data",
	"--web.listen-address=$prometheus");
eventually_like(\&alerts, qr/\ABrokerUnwatched warning .*\z/, 'without the exporter, an alert says so');

start_daemon('prometheus-sql-exporter', "-config.file=$dir/exporter.yml", "-web.listen-address=$exporter");
eventually_like(\&alerts, qr/\A\z/, 'a healthy database has no alert');

query(
	$node, q{
	SELECT broker_create_queue('jobs', max_attempts => 1);
	SELECT broker_create_queue('mail', max_attempts => 1, on_poison => 'dead_letter');
	SELECT broker_enqueue_batch('jobs', '{a,b,c}'), broker_enqueue('mail')});
eventually_like(\&metrics, qr/^sql_broker_queue\{col="depth",.*queue="public.jobs".*\} 3$/m, 'depth is exported');
eventually_like(\&metrics, qr/^sql_broker_counter\{.*counter="enqueued_messages".*\} 4$/m, 'so are counters');

# An increase needs a sample from before it.
eventually_like(sub { $http->get("http://$prometheus/api/v1/query?query=sql_broker_queue")->{content} },
	qr/public.jobs/, 'Prometheus has them');
query($node, "BEGIN; SELECT FROM broker_receive('$_'); ROLLBACK") for qw(jobs mail);
eventually_like(\&alerts, qr/^BrokerError critical poison_message: public.jobs in postgres$/m, 'an error alerts');
eventually_like(\&alerts, qr/^BrokerWarning warning dead_letters: public.mail in postgres$/m, 'so does a warning');
eventually_like(\&alerts, qr/^BrokerRollbacks warning Receives from public.jobs in postgres/m, 'and so do rollbacks');

query($node, q{SELECT broker_retry('jobs'), broker_retry('mail')});
eventually_like(\&alerts, qr/\A(?:BrokerRollbacks .*\n?)*\z/, 'the first two go with their faults');
unlike(metrics(), qr/^sql_exporter_last_scrape_failed.* 1$/m, 'no query fails');

done_testing();
