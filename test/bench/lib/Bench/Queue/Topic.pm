# A broker queue that gets its messages from a topic. They are published under
# the option "subject", and it subscribes to "pattern".
package Bench::Queue::Topic;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Queue::Broker';

sub label { return 'broker' }

sub topic { my ($self) = @_; return "$self->{name}_topic" }

sub create
{
	my ($self) = @_;
	my $topic = $self->topic;

	$self->create_queue;
	$self->owner->query($_)
	  for "SELECT broker_create_topic('$topic')",
	  "SELECT broker_subscribe('$topic', '$self->{name}', '$self->{pattern}')";
	return;
}

# There is no call that publishes a batch.
sub send_sql
{
	my ($self) = @_;
	return "SELECT broker_publish('${\ $self->topic}', '$self->{subject}', :body::text)";
}

1;
