# Long, even traffic with only autovacuum to clean up after it. Each kind has a
# server to itself, so that all of a server's WAL is that traffic's, vacuum and
# full-page images included.
#
# Nothing here is timed, so the traffic runs while the other cases load their
# data.
package Bench::Case::Steady;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Case';

use Bench::Pgbench;
use Bench::Queue::Bare;
use Bench::Queue::Dialog;
use Bench::Queue::OneWay;
use Bench::Row qw(cost_ratio);
use Bench::Util qw(duration expect_count figure literal);
use Bench::Workload qw(one_row_each round_trip_script whole_dialog_script);

# Messages a second.
my $RATE = 500;

# Tables that grew evenly would show 1.5.
my $LEVEL = 1.1;

sub name { return 'steady' }

sub title { return 'Steady traffic' }

sub prepare
{
	my ($self) = @_;
	my $queue = sub {
		my ($class, @options) = @_;
		return "Bench::Queue::$class"->new($self->new_database($self->new_cluster), @options);
	};
	my ($reused, $whole) = map { $queue->('Dialog') } 1, 2;
	my $keys = $queue->('OneWay', keyed => 1);
	my $bare = $queue->('Bare');
	my $new_key = one_row_each($keys->send_sql(1, 'random()::text'), $keys->receive_sql(1));

	$self->{flows} = {
		reused => $self->_start('one dialog', $reused, round_trip_script($reused)),
		keys => $self->_start('a key for each message', $keys, $new_key),
		whole => $self->_start('a dialog for each message', $whole, whole_dialog_script($whole)),
		bare => $self->_start('bare table', $bare, round_trip_script($bare)),
	};
	return;
}

sub _start
{
	my ($self, $name, $queue, $script) = @_;
	my @duration = (seconds => $self->{settings}{steady});
	my $tables = join ', ',
	  $queue->database->admin->column(sprintf 'SELECT unnest(ARRAY[%s]::regclass[])::oid',
		join ', ', map { literal($_) } $queue->tables);
	my $sample = "INSERT INTO sizes SELECT now(), sum(pg_total_relation_size(id)) "
	  . "FROM unnest(ARRAY[$tables]::oid[]) AS id;\n\\sleep 1 s";

	$queue->owner->query('CREATE UNLOGGED TABLE sizes (at timestamptz, bytes bigint)');
	return {
		name => $name,
		queue => $queue,
		wal_start => $queue->database->cluster->wal_position,
		sampler => Bench::Pgbench->start($queue, $sample, @duration),
		traffic => Bench::Pgbench->start($queue, $script, @duration, rate => $RATE)
	};
}

sub measure
{
	my ($self) = @_;
	my ($reused, $keys, $whole, $bare) =
	  map { _finish($_) } @{ $self->{flows} }{qw(reused keys whole bare)};

	return (
		(map { $self->_level($_, [ 'at most', $LEVEL ]) } $reused, $keys, $whole),
		$self->_level($bare),
		(map { _wal($_, $bare, [ 'at most', 1.5 ]) } $reused, $keys),
		_wal($whole, $bare));
}

sub _finish
{
	my ($flow) = @_;
	my $queue = $flow->{queue};

	$flow->{messages} = $flow->{traffic}->finish;
	$flow->{sampler}->finish;
	$flow->{wal} = $queue->database->cluster->wal_position - $flow->{wal_start};
	expect_count('messages left', $queue->depth, 0);
	return $flow;
}

# Sizes rise and fall with each vacuum, so peaks are compared.
sub _level
{
	my ($self, $flow, $target) = @_;
	my (undef, $middle, $last) = $flow->{queue}->owner->column(
		'SELECT max(bytes) / 1024
		 FROM (SELECT bytes, ntile(3) OVER (ORDER BY at) AS third FROM sizes) AS s
		 GROUP BY third ORDER BY third');

	return cost_ratio(
		"$flow->{name}: peak size in the last third of "
		  . duration($self->{settings}{steady})
		  . ' / the middle third',
		[$last], [$middle], 'kB',
		target => $target,
		note => figure($flow->{messages}) . ' messages');
}

sub _wal
{
	my ($flow, $bare, $target) = @_;
	return cost_ratio(
		"$flow->{name}: WAL for a message / bare table",
		(map { [ $_->{wal} / $_->{messages} ] } $flow, $bare),
		'bytes', target => $target);
}

1;
