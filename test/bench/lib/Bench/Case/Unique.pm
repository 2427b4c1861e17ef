# Enqueues with a unique key, against plain ones.
package Bench::Case::Unique;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Case';

use Bench::Pgbench;
use Bench::Queue::OneWay;
use Bench::Rounds qw(rates);
use Bench::Row qw(rate_ratio);
use Bench::Util qw(expect_count);

# pgbench counts a client's transactions in :done, and the backend differs from turn to turn.
my $NEW_KEY = q{unique_key => :backend::text || ' ' || :done::text};

# What is enqueued, its arguments, whether all of a turn make one job, and the target.
my @KINDS = (
	[ 'a new unique key', $NEW_KEY, 0, [ 'at least', 0.6 ] ],
	[ 'a new unique key and unique_for', "$NEW_KEY, unique_for => '1 hour'", 0 ],
	[ 'a duplicate, ignored', q{unique_key => :backend::text}, 1 ],
	[ 'a duplicate, replacing', q{unique_key => :backend::text, on_duplicate => 'replace'}, 1 ]);

sub name { return 'unique' }

sub title { return 'Unique jobs' }

sub measure
{
	my ($self) = @_;
	my ($plain, @unique) =
	  rates($self->{settings}, $self->_enqueuing(0), map { $self->_enqueuing(@{$_}[ 2, 1 ]) } @KINDS);

	return map {
		rate_ratio("enqueue with $KINDS[$_][0] / plain", $unique[$_], $plain, target => $KINDS[$_][3])
	} 0 .. $#KINDS;
}

sub _enqueuing
{
	my ($self, $makes_one_job, @arguments) = @_;
	my $queue = Bench::Queue::OneWay->new($self->new_database);
	my $script = $queue->send_sql(1, undef, @arguments);
	my $run = sub {
		my ($steps) = @_;
		my $seconds = Bench::Pgbench->start($queue, $script, $self->pinning, transactions => $steps)->seconds;

		expect_count('jobs', $queue->clear, $makes_one_job ? 1 : $steps);
		$queue->vacuum;
		return $steps / $seconds;
	};
	return { run => $run, messages_per_step => 1 };
}

1;
