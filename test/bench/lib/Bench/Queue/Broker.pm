# What broker's dialogs and one-way messages have in common.
#
# Options:
#   arguments  further arguments of broker_create_queue
#   filter     receive only the first line's messages, by this column
#   reads      receive from this queue instead
package Bench::Queue::Broker;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Queue';

sub create_queue
{
	my ($self) = @_;
	my $arguments = join ', ', "'$self->{name}'", $self->{arguments} // ();
	$self->owner->query("SELECT broker_create_queue($arguments)");
	return;
}

# Sends a message, to see what the receiving side calls the first line.
sub learn_filter
{
	my ($self) = @_;

	return if !$self->{filter};
	$self->owner->query($self->inline($self->send_sql(1)));
	$self->{filter_value} =
	  $self->owner->value("SELECT $self->{filter} FROM broker_receive('$self->{name}')");
	return;
}

sub variables
{
	my ($self) = @_;
	return ($self->SUPER::variables,
		$self->{filter_value} ? (filter => $self->{filter_value}) : ());
}

sub tables
{
	my ($self) = @_;
	$self->{tables} //= [
		$self->database->admin->column(
			q{SELECT oid::regclass FROM pg_class WHERE relkind = 'r'
			  AND relnamespace = 'broker_internal'::regnamespace})
	];
	return @{ $self->{tables} };
}

sub receive_sql
{
	my ($self, $count, @more) = @_;
	my $arguments = join ', ', q{'} . ($self->{reads} // $self->{name}) . q{'},
	  ($count == 1 ? () : "top => $count"),
	  ($self->{filter} ? "$self->{filter} => :filter" : ()), @more;

	return "SELECT queuing_order, message_text FROM broker_receive($arguments)";
}

sub depth
{
	my ($self) = @_;
	return $self->owner->value("SELECT count(*) FROM $self->{name}");
}

sub clear
{
	my ($self) = @_;
	my $receive =
	  "SELECT count(*) FROM broker_receive('$self->{name}', " . 'top => 5000, max_groups => 5000)';
	my $total = 0;

	while (my $count = $self->owner->value($receive))
	{
		$total += $count;
	}
	return $total;
}

1;
