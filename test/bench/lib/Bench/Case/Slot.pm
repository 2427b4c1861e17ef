# Delivery between two databases of a server that has one free worker slot, against many.
package Bench::Case::Slot;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Case';

use Time::HiRes qw(time);

use Bench::Rounds qw(alternate);
use Bench::Row qw(rate_ratio);
use Bench::Util qw(expect_count wait_until);

my $MESSAGES_PER_DIALOG = 5;

sub name { return 'slot' }

sub title { return 'Between two databases, with one worker slot' }

sub measure
{
	my ($self) = @_;
	my $settings = $self->{settings};

	# The launcher takes a slot too.
	my ($scarce, $ample) = map { $self->_new_pair($_) } 2, 8;
	my @rows;

	for my $dialogs ($settings->{slot_dialogs} / 10, $settings->{slot_dialogs})
	{
		my @rates = alternate($settings->with_fewer_rounds,
			sub { _deliver(@$scarce, $dialogs) },
			sub { _deliver(@$ample, $dialogs) });

		push @rows, rate_ratio("$dialogs new dialogs, one free slot / seven", @rates, target => [ 'above', 0 ]);
	}
	return @rows;
}

sub _new_pair
{
	my ($self, $slots) = @_;
	my $cluster = $self->new_cluster(max_worker_processes => $slots, max_logical_replication_workers => 0);
	my ($from, $to) = map { $self->new_database($cluster)->admin } 1, 2;

	$from->query(q{SELECT broker_create_service('sender', broker_create_queue('queue'))});
	$to->query(q{SELECT broker_create_service('target', broker_create_queue('queue'), '{DEFAULT}')});
	return [ $from, $to ];
}

# From the commit until every message has been acknowledged.
sub _deliver
{
	my ($from, $to, $dialogs) = @_;
	my $messages = $dialogs * $MESSAGES_PER_DIALOG;

	$from->query(
		qq{SELECT count(broker_send_batch(broker_begin_dialog('sender', 'target'),
		array_fill(repeat('x', 200), '{$MESSAGES_PER_DIALOG}'))) FROM generate_series(1, $dialogs)});
	my $start = time;
	wait_until('the acknowledgements', sub { !$from->query('SELECT 1 FROM broker_internal.transmission LIMIT 1') },
		interval => 0.02);
	my $rate = $messages / (time - $start);

	expect_count('delivered messages', $to->value('SELECT count(*) FROM queue'), $messages);
	$_->query('SELECT count(broker_end_conversation(conversation_handle, cleanup => true)) FROM broker.conversation_endpoints')
	  for $from, $to;
	return $rate;
}

1;
