# Receives from a queue at whose head very many messages are parked behind dead
# letters.
package Bench::Case::Parked;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Case';

use Bench::Backlog;
use Bench::Queue::OneWay;
use Bench::Util qw(expect_count figure wait_until);

my $MESSAGES_PER_KEY = 1000;

sub name { return 'parked' }

sub title { return 'Parked messages' }

sub prepare
{
	my ($self) = @_;
	my @options = (arguments => q{on_poison => 'dead_letter', max_attempts => 1});
	my ($queue, $control) =
	  map { Bench::Queue::OneWay->new($self->new_database, @options) } 1, 2;

	$self->{keys} = $self->{settings}{large_backlog} / $MESSAGES_PER_KEY;
	@{$self}{qw(queue control)} = ($queue, $control);

	_poison($queue, "poison $_") for 1 .. $self->{keys};
	wait_until(
		'the failed messages to be parked',
		sub { $self->_dead_letters == $self->{keys} },
		interval => 0.2);
	my @ready = $queue->owner->query($queue->receive_sql(1));
	expect_count('messages that are not parked', scalar @ready, 0);

	for my $side ($queue, $control)
	{
		$side->fill($self->{settings}{small_backlog});
		$side->database->settle;
	}
	return;
}

# Fills a key and fails its first message.
sub _poison
{
	my ($queue, $key) = @_;
	my $name = $queue->name;

	$queue->owner->query(
		$queue->inline($queue->send_sql($MESSAGES_PER_KEY, undef, "key => '$key'")));
	my $failed =
	  $queue->owner->value("BEGIN; SELECT message_key FROM broker_receive('$name'); ROLLBACK");
	die "expected a message of \"$key\", got one of \"$failed\"\n" if $failed ne $key;
	return;
}

sub _dead_letters
{
	my ($self) = @_;
	return $self->{queue}->owner->value('SELECT count(*) FROM broker.dead_letters');
}

sub measure
{
	my ($self) = @_;
	my $parked = figure($self->{settings}{large_backlog});
	my $row = Bench::Backlog::compare(
		$self->{settings},
		{
			work => "receive beside $parked parked / none",
			queue => $self->{queue},
			control => $self->{control},
			target => [ 'at least', 0.9 ]
		});

	expect_count('dead letters', $self->_dead_letters, $self->{keys});
	return $row;
}

1;
