# A broker queue whose lines are dialogs from one service to another.
package Bench::Queue::Dialog;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Queue::Broker';

sub label { return 'broker' }

sub create
{
	my ($self) = @_;
	my ($name, $replies) = ($self->{name}, $self->replies);
	my $begin = $self->begin_sql;

	$self->create_queue;
	$self->owner->query(
		"SELECT broker_create_queue('$replies');
		 SELECT broker_create_service('${name}_initiator', '$replies');
		 SELECT broker_create_service('${name}_target', '$name', '{DEFAULT}');
		 CREATE TABLE ${name}_lines (number integer PRIMARY KEY, handle uuid);
		 INSERT INTO ${name}_lines
		 SELECT number, $begin FROM generate_series(0, $self->{lines} - 1) AS number"
	);
	$self->learn_filter;
	return;
}

# The initiator's queue.
sub replies { my ($self) = @_; return "$self->{name}_replies" }

# An expression that begins a dialog.
sub begin_sql
{
	my ($self, @more) = @_;
	my $arguments = join ', ', "'$self->{name}_initiator'", "'$self->{name}_target'", @more;
	return "broker_begin_dialog($arguments)";
}

sub line_sql
{
	my ($self, $number) = @_;
	return "(SELECT handle FROM $self->{name}_lines WHERE number = $number)";
}

sub send_sql
{
	my ($self, $count, $line) = @_;
	$line //= ':line';

	return "SELECT broker_send($line, :body::text)" if $count eq '1';
	return "SELECT broker_send_batch($line, " . $self->bodies_sql($count, 'text') . ')';
}

sub endpoints
{
	my ($self) = @_;
	return $self->database->admin->value('SELECT count(*) FROM broker.conversation_endpoints');
}

1;
