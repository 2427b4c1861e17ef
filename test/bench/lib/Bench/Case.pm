# A part of the benchmark that can be run by itself. A subclass supplies:
#
#   name, title  how --list shows it
#   prepare      optional: loads data and starts long-running traffic, while
#                other cases do the same
#   measure      returns rows (see Bench::Row); nothing else runs meanwhile
package Bench::Case;

use strict;
use warnings FATAL => 'all';

use Bench::Cluster;
use Bench::Database;

sub new
{
	my ($class, $settings) = @_;
	return bless { settings => $settings, clusters => [] }, $class;
}

sub prepare { return }

sub new_cluster
{
	my ($self, %configuration) = @_;
	my $cluster = Bench::Cluster->start($self->{settings}, %configuration);

	push @{ $self->{clusters} }, $cluster;
	return $cluster;
}

# All the queues of a database share broker's tables, so sides that must not
# affect each other get a database each.
sub new_database
{
	my ($self, $cluster) = @_;
	return Bench::Database->create($cluster // $self->{clusters}[0] // $self->new_cluster);
}

# The options that every timed run of pgbench takes.
sub pinning { my ($self) = @_; return (pin => $self->{settings}{pin}) }

sub server_logs
{
	my ($self) = @_;
	return join "\n", map { $_->server_log } @{ $self->{clusters} };
}

# A pgbench that is still running ends when its server does.
sub clean_up
{
	my ($self) = @_;
	$_->remove for splice @{ $self->{clusters} };
	return;
}

1;
