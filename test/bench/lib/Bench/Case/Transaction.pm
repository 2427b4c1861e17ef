# Very many single sends and receives in one transaction, against a tenth as
# many, with the default lock settings.
package Bench::Case::Transaction;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Case';

use Time::HiRes qw(time);

use Bench::Queue::Dialog;
use Bench::Queue::OneWay;
use Bench::Rounds qw(alternate);
use Bench::Row qw(cost_ratio worst_cost);
use Bench::System;
use Bench::Util qw(figure);

sub name { return 'transaction' }

sub title { return 'Much work in one transaction' }

sub measure
{
	my ($self) = @_;
	my $database = $self->new_database;
	my $dialogs = Bench::Queue::Dialog->new($database);
	my $keys = Bench::Queue::OneWay->new($database, keyed => 1);

	return (
		$self->_compare('messages on one dialog', $dialogs),
		$self->_compare('messages of one key', $keys),
		$self->_compare('keys', $keys, 'number::text'),
		$self->_compare('dialogs', $dialogs, $dialogs->begin_sql));
}

sub _compare
{
	my ($self, $what, $queue, $line) = @_;
	my $large = $self->{settings}{long_transaction};
	my $small = $large / 10;
	my ($long, $short) = alternate(
		$self->{settings}->with_fewer_rounds,
		sub { _run($queue, $line, $large) },
		sub { _run($queue, $line, $small) });
	my $work = figure($large) . " $what";

	return (
		cost_ratio(
			"time for $work / " . figure($small),
			[ map { $_->{milliseconds} } @$long ],
			[ map { $_->{milliseconds} } @$short ],
			'ms',
			target => [ 'at most', 12 ]),
		worst_cost(
			"growth of the backend for $work",
			[ map { $_->{megabytes} } @$long ],
			'MB',
			target => [ 'under', 20 ]));
}

# A new backend each time, since one that has grown need not grow again.
sub _run
{
	my ($queue, $line, $count) = @_;
	my $session = $queue->database->session;

	$session->query(_block($queue, $line, 10));
	my $memory = Bench::System::private_memory($session->pid);
	my $start = time;
	$session->start_query(_block($queue, $line, $count));
	my $peak = Bench::System::peak_memory($session);
	$session->result;
	my $seconds = time - $start;

	$queue->vacuum;
	return {
		milliseconds => 1000 * $seconds,
		megabytes => ($peak - $memory) / 1024**2
	};
}

sub _block
{
	my ($queue, $line, $count) = @_;
	my ($send, $receive) = map { $queue->inline($_) } $queue->send_sql(1, $line),
	  $queue->receive_sql(1);

	return <<"END";
DO \$\$
DECLARE
  got record;
BEGIN
  FOR number IN 1 .. $count LOOP
    $send INTO STRICT got;
  END LOOP;
  FOR number IN 1 .. $count LOOP
    $receive INTO STRICT got;
  END LOOP;
END \$\$
END
}

1;
