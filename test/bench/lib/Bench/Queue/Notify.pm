# A plain table whose senders wake a reader with NOTIFY, on a channel that has
# the table's name.
package Bench::Queue::Notify;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Queue::Bare';

sub label { return 'LISTEN/NOTIFY' }

sub send_sql
{
	my ($self, $count) = @_;
	my $insert = $self->SUPER::send_sql($count);
	return "WITH sent AS ($insert) " . "SELECT id, pg_notify('$self->{name}', '') FROM sent";
}

# A session that listens, with the statement "fetch" prepared.
sub listener
{
	my ($self, $count) = @_;
	my $session = $self->database->session;

	$session->query("LISTEN $self->{name}");
	$session->prepare(fetch => $self->receive_sql($count));
	return $session;
}

1;
