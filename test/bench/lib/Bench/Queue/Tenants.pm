# A broker queue of one-way messages without keys, in which each line is a tenant.
package Bench::Queue::Tenants;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Queue::OneWay';

sub send_sql
{
	my ($self, $count, $line, @more) = @_;
	return $self->SUPER::send_sql($count, undef, 'tenant => ' . ($line // ':line'), @more);
}

1;
