# The sizes and durations of a full and of a quick run.
package Bench::Settings;

use strict;
use warnings FATAL => 'all';

use Hash::Util qw(lock_hash);

use Bench::Queue::Pgmq;

# Each entry is [full, quick]. Durations are in seconds.
my %SIZES = (
	seconds => [ 1, 0.15 ],
	rounds => [ 5, 3 ],
	turn_messages => [ 100_000, 20_000 ],
	large_backlog => [ 1_000_000, 50_000 ],
	small_backlog => [ 10_000, 4_000 ],
	locked_group => [ 100_000, 10_000 ],
	long_transaction => [ 100_000, 10_000 ],
	body_megabytes => [ 100, 20 ],
	hold => [ 300, 10 ],
	remote_messages => [ 200_000, 20_000 ],
	remote_backlog => [ 1_000_000, 100_000 ],
	slot_dialogs => [ 10_000, 1_000 ],
	open_dialogs => [ 1_000_000, 50_000 ],
	view_dialogs => [ 100_000, 10_000 ],
	activated_queues => [ 10_000, 1_000 ],
	durable_handled => [ 50_000, 2_000 ],
	growth_messages => [ 1_000_000, 50_000 ],
	steady => [ 600, 24 ],
	autovacuum_naptime => [ 5, 2 ],
	idle => [ 10, 2 ],
	first_deadline => [ 7, 1 ],
	deadlines => [ 40, 10 ],);

# These are multiplied by --scale.
my %SCALED_SIZES = (
	leases_out => [ 10_000, 1_000 ],
	delayed_jobs => [ 1_000_000, 50_000 ],
	subscriptions => [ 10_000, 1_000 ],
	tenants => [ 10_000, 1_000 ],
	schedules => [ 10_000, 1_000 ],);

sub new
{
	my ($class, %options) = @_;
	my $column = $options{quick} ? 1 : 0;
	my $scale = $options{scale} // 1;
	my %self = (
		(map { $_ => $SIZES{$_}[$column] } keys %SIZES),
		(map { $_ => $SCALED_SIZES{$_}[$column] * $scale } keys %SCALED_SIZES),
		scale => 1,
		quick => 0,
		pin => 1,
		output => 'build/bench',
		%options);

	$self{$_} > 0 or die "--$_ must be above zero\n" for qw(seconds rounds scale);
	$self{pgmq} &&= Bench::Queue::Pgmq::find_script($self{pgmq});

	my $self = bless \%self, $class;
	lock_hash(%self);
	return $self;
}

# A copy with some values changed.
sub with
{
	my ($self, %changes) = @_;
	return ref($self)->new(%$self, %changes);
}

# A copy with about half the rounds, for slow work or figures with no target.
sub with_fewer_rounds
{
	my ($self) = @_;
	return $self->with(rounds => int(($self->{rounds} + 1) / 2));
}

1;
