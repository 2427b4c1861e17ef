# A broker queue of one-way messages. With the option "keyed", each line is a
# key; without it, messages have none.
package Bench::Queue::OneWay;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Queue::Broker';

my $DELAYED_BATCH = 1000;

sub label { return 'broker' }

sub create
{
	my ($self) = @_;
	$self->create_queue;
	$self->learn_filter;
	return;
}

sub send_sql
{
	my ($self, $count, $line, @more) = @_;
	my ($function, $body) =
	  $count eq '1'
	  ? ('broker_enqueue', ':body::text')
	  : ('broker_enqueue_batch', $self->bodies_sql($count, 'text'));
	my $arguments = join ', ', "'$self->{name}'", $body,
	  ($self->{keyed} ? 'key => ' . ($line // ':line') : ()), @more;

	return "SELECT $function($arguments)";
}

# Adds messages that are due in a day. Every other batch has a key.
sub fill_delayed
{
	my ($self, $count) = @_;

	for my $number (1 .. $count / $DELAYED_BATCH)
	{
		my @arguments = (q{delay => '1 day'}, $number % 2 ? "key => 'later $number'" : ());
		$self->owner->query($self->inline($self->send_sql($DELAYED_BATCH, undef, @arguments)));
	}
	return;
}

sub lease_sql
{
	my ($self, $count) = @_;

	return "SELECT token, message_text FROM broker_lease('$self->{name}')" if $count == 1;
	return 'SELECT array_agg(token) AS token, array_agg(message_text) AS bodies '
	  . "FROM broker_lease('$self->{name}', $count)";
}

sub ack_sql
{
	my ($self, $count) = @_;

	return 'SELECT 1 AS ended WHERE '
	  . ($count == 1 ? 'broker_ack(:got_token)' : "broker_ack_batch(:got_token) = $count");
}

1;
