# A plain table: INSERT to send, DELETE with SKIP LOCKED to receive.
package Bench::Queue::Bare;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Queue';

sub label { return 'bare table' }

sub create
{
	my ($self) = @_;
	$self->owner->query(
		"CREATE TABLE $self->{name} (
		   id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
		   body text NOT NULL)");
	$self->copy_vacuum_options;
	return;
}

sub tables { my ($self) = @_; return $self->{name} }

sub send_sql
{
	my ($self, $count) = @_;
	my $insert = "INSERT INTO $self->{name} (body)";

	return "$insert VALUES (:body) RETURNING id" if $count eq '1';
	return "$insert SELECT unnest(" . $self->bodies_sql($count, 'text') . ')';
}

sub receive_sql
{
	my ($self, $count) = @_;
	my $oldest =
	  "SELECT id FROM $self->{name} ORDER BY id LIMIT $count " . 'FOR UPDATE SKIP LOCKED';
	my $match = $count == 1 ? "($oldest)" : "ANY (ARRAY($oldest))";

	return "DELETE FROM $self->{name} WHERE id = $match RETURNING id, body";
}

1;
