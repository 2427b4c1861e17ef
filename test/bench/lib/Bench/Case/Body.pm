# The memory of a backend that takes one very large body from its client and
# hands it back, in binary. The bare table shows what PostgreSQL itself needs.
package Bench::Case::Body;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Case';

use List::Util qw(max);

use Bench::Queue::Dialog;
use Bench::Row qw(cost_ratio);
use Bench::System;

my $MEGABYTE = 1024**2;

sub name { return 'body' }

sub title { return 'One large body' }

sub measure
{
	my ($self) = @_;
	my $size = $self->{settings}{body_megabytes};
	my $database = $self->new_database;
	my $queue = Bench::Queue::Dialog->new($database);

	# Repeats this far apart are beyond the reach of TOAST compression.
	my $body = pack('N*', map { rand 2**32 } 1 .. $MEGABYTE / 4) x $size;

	$database->owner->query('CREATE TABLE bodies (body bytea)');
	my $broker = _peak_megabytes(
		$database, \$body,
		$queue->inline('SELECT broker_send(:line, $1::bytea)'),
		sprintf(q{SELECT message_body FROM broker_receive('%s')}, $queue->name));
	my $bare = _peak_megabytes(
		$database, \$body,
		'INSERT INTO bodies VALUES ($1)',
		'DELETE FROM bodies RETURNING body');

	return (
		cost_ratio(
			"backend memory for a $size MB body / its size",
			[$broker], [$size], 'MB', target => [ 'under', 4 ]),
		cost_ratio("backend memory for a $size MB body / bare table", [$broker], [$bare], 'MB'));
}

sub _peak_megabytes
{
	my ($database, $body, $send, $receive) = @_;
	my $session = $database->session;

	# A custom plan holds further copies of its parameters.
	$session->query('SET plan_cache_mode = force_generic_plan');
	$session->prepare(send => $send);
	$session->prepare(receive => $receive);

	$session->start_execute('send', $$body);
	my $sending = Bench::System::peak_memory($session);
	$session->result;

	$session->start_execute('receive');
	my $receiving = Bench::System::peak_memory($session);
	my ($row) = $session->result;

	die "the body did not come back as it was sent\n"
	  if !$row || $row->[0] ne $$body;
	return max($sending, $receiving) / $MEGABYTE;
}

1;
