# A broker queue of one-way messages. With the option "keyed", each line is a
# key; without it, messages have none.
package Bench::Queue::OneWay;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Queue::Broker';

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

1;
