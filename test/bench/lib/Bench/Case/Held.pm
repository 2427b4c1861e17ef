# Send and receive after a long spell of traffic during which nothing could be
# vacuumed. One spell ages all the queues: an old snapshot is held throughout,
# and some queues also have a slow reader or an uncommitted sender.
#
# The controls are on a second server, because an open transaction that has
# written holds back cleanup in every database of its server.
package Bench::Case::Held;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Case';

use Bench::Pgbench;
use Bench::Queue::Bare;
use Bench::Queue::Dialog;
use Bench::Queue::OneWay;
use Bench::Rounds qw(rates);
use Bench::Row qw(rate_ratio);
use Bench::Util qw(duration expect_count figure);
use Bench::Workload qw(repeating round_trip_script);

# Messages a second through each queue while it ages.
my $RATE = 500;

# The traffic uses a queue's first line, and an obstacle its second.
my $OBSTACLE_LINE = 1;

my @ALL_OBSTACLES = qw(snapshot reader sender);
my @KINDS = (
	{ name => 'dialog', class => 'Dialog', obstacles => \@ALL_OBSTACLES },
	{
		name => 'dialog, filtered',
		class => 'Dialog',
		options => { filter => 'conversation_handle' },
		obstacles => \@ALL_OBSTACLES
	},
	{
		name => 'key',
		class => 'OneWay',
		options => { keyed => 1 },
		obstacles => \@ALL_OBSTACLES
	},
	{
		name => 'key, filtered',
		class => 'OneWay',
		options => { keyed => 1, filter => 'conversation_group_id' },
		obstacles => \@ALL_OBSTACLES
	},
	{ name => 'no key', class => 'OneWay', obstacles => ['snapshot'] },
	{
		name => 'bare table',
		class => 'Bare',
		obstacles => ['snapshot'],
		is_peer => 1
	},);

sub name { return 'held' }

sub title { return 'Send and receive behind a long transaction' }

sub prepare
{
	my ($self) = @_;
	my ($aged, $control) = map { $self->new_database($self->new_cluster) } 1, 2;
	my @groups = map { _group($_, $aged, $control) } @KINDS;

	my $brief =
	  $self->{settings}->with_fewer_rounds->with(seconds => $self->{settings}{seconds} / 2);
	for my $group (@groups)
	{
		my ($without, @with) = $self->_rates($brief, $group);
		$_->{before} = rate_ratio(q{}, shift @with, $without)->{value} for @{ $group->{subjects} };
	}

	$self->{groups} = \@groups;
	$self->{aged_server} = $aged->cluster;
	$self->{snapshot} = $aged->session;
	$self->{snapshot}->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
	$self->_obstruct($_) for $self->_subjects;
	$self->_start_traffic($_) for $self->_subjects;
	return;
}

# A control, and a queue of the same kind for each obstacle.
sub _group
{
	my ($kind, $aged, $control) = @_;
	my $class = "Bench::Queue::$kind->{class}";
	my %options = (lines => 2, %{ $kind->{options} // {} });
	my @subjects =
	  map { { kind => $kind, obstacle => $_, queue => $class->new($aged, %options) } }
	  @{ $kind->{obstacles} };

	return { control => $class->new($control, %options), subjects => \@subjects };
}

sub _subjects
{
	my ($self) = @_;
	return map { @{ $_->{subjects} } } @{ $self->{groups} };
}

sub _obstruct
{
	my ($self, $subject) = @_;
	my ($queue, $obstacle) = @{$subject}{qw(queue obstacle)};
	my $send = sub { $queue->inline($queue->send_sql(@_), $OBSTACLE_LINE) };

	$subject->{depth} = 0;
	return if $obstacle eq 'snapshot';

	my $holder = $subject->{holder} = $queue->database->session;
	if ($obstacle eq 'sender')
	{
		$holder->query('BEGIN; ' . $send->(1));
		return;
	}
	$subject->{depth} = $self->{settings}{locked_group};
	$holder->query($send->($subject->{depth}));
	$holder->value(sprintf q{BEGIN; SELECT queuing_order FROM broker_receive('%s')}, $queue->name);
	return;
}

# The bare table gets its messages in batches. That leaves the same dead rows,
# whereas one at a time it would soon fall behind and occupy a whole core.
sub _start_traffic
{
	my ($self, $subject) = @_;
	my $queue = $subject->{queue};
	my $batch = $subject->{batch} = $subject->{kind}{is_peer} ? 100 : 1;
	my $script =
	  $batch == 1
	  ? round_trip_script($queue)
	  : $queue->send_sql($batch) . ";\n" . $queue->receive_sql($batch);

	$subject->{traffic} = Bench::Pgbench->start(
		$queue, $script,
		rate => $RATE / $batch,
		seconds => $self->{settings}{hold});
	return;
}

sub measure
{
	my ($self) = @_;
	my @rows;

	$_->{aged_by} = $_->{batch} * $_->{traffic}->finish for $self->_subjects;
	$self->{aged_server}->admin->query('CHECKPOINT');

	for my $group (@{ $self->{groups} })
	{
		my ($without, @with) = $self->_rates($self->{settings}, $group);
		push @rows, $self->_row($_, shift @with, $without) for @{ $group->{subjects} };
	}
	$self->_check_still_held;
	return @rows;
}

sub _rates
{
	my ($self, $settings, $group) = @_;
	my $round_trips = sub {
		my ($queue, @options) = @_;
		return repeating($queue, round_trip_script($queue), $self->pinning, @options);
	};

	return rates(
		$settings,
		$round_trips->($group->{control}, vacuum => 1),
		map { $round_trips->($_->{queue}) } @{ $group->{subjects} });
}

sub _row
{
	my ($self, $subject, $with, $without) = @_;
	my $settings = $self->{settings};
	my %obstacles = (
		snapshot => 'old snapshot',
		reader => 'slow reader holding ' . figure($settings->{locked_group}),
		sender => 'uncommitted sender');

	return rate_ratio(
		sprintf(
			'%s: %s for %s / without',
			$subject->{kind}{name}, $obstacles{ $subject->{obstacle} },
			duration($settings->{hold})),
		$with, $without,
		target => $subject->{kind}{is_peer} ? undef : [ 'at least', $subject->{obstacle} eq 'snapshot' ? 0.95 : 0.9 ],
		note =>
		  sprintf('%s before; aged by %s', figure($subject->{before}), figure($subject->{aged_by}))
	);
}

# A holder that had lost its transaction would have lost its session too.
sub _check_still_held
{
	my ($self) = @_;

	$self->{snapshot}->query('SELECT 1');
	for my $subject ($self->_subjects)
	{
		$subject->{holder}->query('SELECT 1') if $subject->{holder};
		expect_count('messages left', $subject->{queue}->depth, $subject->{depth});
	}
	return;
}

1;
