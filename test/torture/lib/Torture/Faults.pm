# The faults.  Each is given a site, a function that sets the workload going, and the site's workshop
# if it has one.  It calls the function when it is ready, strikes, and leaves the site able to recover.
package Torture::Faults;

use strict;
use warnings;

use Time::HiRes qw(sleep);
use Torture::Process;

# What a fault returns if it found nothing to strike.
our $MISSED = 'missed';

my $BACKENDS = q{backend_type = 'client backend' AND pid <> pg_backend_pid()};
my $WORKERS = q{backend_type LIKE 'broker %'};

# Sends a signal to one of the server's processes.
sub _signal_one
{
	my ($signal, $condition) = @_;

	return sub {
		my ($site, $start_work) = @_;

		$start_work->();
		for (1 .. 10)
		{
			my $pid = $site->query("SELECT pid FROM pg_stat_activity WHERE $condition ORDER BY random() LIMIT 1");

			return if $pid && $site->server->signal_process($signal, $pid);
		}
		return $MISSED;
	};
}

# Sends a signal to a broker-worker.
sub _signal_program
{
	my ($signal) = @_;

	return sub {
		my (undef, $start_work, $workshop) = @_;

		$start_work->();
		return $workshop && $workshop->signal_program($signal) ? () : $MISSED;
	};
}

sub _stop_server
{
	my ($signal) = @_;

	return sub {
		my ($site, $start_work) = @_;

		$start_work->();
		$site->server->stop($signal);
	};
}

sub _cut
{
	my ($site, $start_work) = @_;

	$start_work->();
	return $site->proxy->cut;
}

sub _lose_answers
{
	my ($site, $start_work) = @_;

	$start_work->();
	$site->proxy->lose_answers;
	sleep rand 0.5;
	return $site->proxy->cut;
}

sub _fail_over
{
	my ($site, $start_work) = @_;
	my $standby = $site->add_standby;

	$start_work->();
	return $site->fail_over($standby);
}

sub _fill_disk
{
	my ($site, $start_work) = @_;

	return $site->while_disk_is_full(sub { $start_work->(); sleep 0.5 + rand 1 });
}

sub _has_bank
{
	my ($site) = @_;
	return $site->query(q{SELECT to_regclass('errands') IS NOT NULL}) eq 't';
}

# A client is killed while it waits, outside a transaction, and then its job comes.
sub _vanish
{
	my ($site, $start_work) = @_;
	my $key = $site->query('SELECT gen_random_uuid()');
	my $receive = "SELECT * FROM broker_receive('errands', wait => NULL, key => '$key')";

	$start_work->();
	return $MISSED if !_has_bank($site);
	my $client = spawn($site->log_file . '.clerks', $site->server->psql('postgres', '-c', $receive));
	wait_until('the client waits',
		sub { $site->query(qq{SELECT wait_event_type FROM pg_stat_activity WHERE query = \$\$$receive\$\$}) eq 'Extension' });
	kill_family($client);
	return $site->query("CALL assign('errands', '$key', 0)");
}

# The job between two others kills its reader until it is parked, and is then discarded.
sub _crash_handler
{
	my ($site, $start_work) = @_;
	my $key = $site->query('SELECT gen_random_uuid()');

	$start_work->();
	return $MISSED if !_has_bank($site);

	# The crash may come before the answer.
	my $answered = eval {
		$site->query(
			"CALL assign('risks', '$key', 0); SELECT broker_enqueue('risks', '1', key => '$key'); CALL assign('risks', '$key', 2)");
		1;
	};
	return wait_until(
		'the job that crashes is parked' . ($answered ? q{} : ', if it was enqueued'),
		sub {
			$site->server->await_ready;
			$site->query(q{SELECT broker_discard(queue, queuing_order) FROM broker.dead_letters WHERE message_text = '1'});
			return $site->query('SELECT count(*) FROM risks') == 0;
		});
}

# By name: how often each is chosen, and its function.
our %FAULTS = (
	'cancel-backend' => [ 1, _signal_one(INT => $BACKENDS) ],
	'end-backend' => [ 2, _signal_one(TERM => $BACKENDS) ],
	'kill-backend' => [ 2, _signal_one(KILL => $BACKENDS) ],
	'cancel-worker' => [ 1, _signal_one(INT => $WORKERS) ],
	'end-worker' => [ 3, _signal_one(TERM => $WORKERS) ],
	'kill-worker' => [ 2, _signal_one(KILL => $WORKERS) ],
	'end-program' => [ 1, _signal_program('TERM') ],
	'kill-program' => [ 2, _signal_program('KILL') ],
	'vanish' => [ 1, \&_vanish ],
	'crash-handler' => [ 1, \&_crash_handler ],
	'restart' => [ 1, _stop_server('INT') ],
	'crash' => [ 1, _stop_server('QUIT') ],
	'kill-server' => [ 2, _stop_server('KILL') ],
	'cut' => [ 2, \&_cut ],
	'lose-answers' => [ 2, \&_lose_answers ],
	'failover' => [ 1, \&_fail_over ],
	'full-disk' => [ 1, \&_fill_disk ]);

1;
