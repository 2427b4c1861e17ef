# The faults.  Each is given a site, and a function that sets the workload going.  It calls that
# when it is ready, strikes, and leaves the site able to recover.
package Torture::Faults;

use strict;
use warnings;

use Time::HiRes qw(sleep);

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

# By name: how often each is chosen, and its function.
our %FAULTS = (
	'cancel-backend' => [ 1, _signal_one(INT => $BACKENDS) ],
	'end-backend' => [ 2, _signal_one(TERM => $BACKENDS) ],
	'kill-backend' => [ 2, _signal_one(KILL => $BACKENDS) ],
	'cancel-worker' => [ 1, _signal_one(INT => $WORKERS) ],
	'end-worker' => [ 3, _signal_one(TERM => $WORKERS) ],
	'kill-worker' => [ 2, _signal_one(KILL => $WORKERS) ],
	'restart' => [ 1, _stop_server('INT') ],
	'crash' => [ 1, _stop_server('QUIT') ],
	'kill-server' => [ 2, _stop_server('KILL') ],
	'cut' => [ 2, \&_cut ],
	'lose-answers' => [ 2, \&_lose_answers ],
	'failover' => [ 1, \&_fail_over ],
	'full-disk' => [ 1, \&_fill_disk ]);

1;
