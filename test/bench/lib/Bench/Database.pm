# A database with broker in it. All measured work runs as its owner, who is no
# superuser, so that rights are checked.
package Bench::Database;

use strict;
use warnings FATAL => 'all';

my $serial;

sub create
{
	my ($class, $cluster) = @_;
	my $name = 'bench_' . ++$serial;

	$cluster->admin->query("CREATE DATABASE $name OWNER bench");
	my $self = bless {
		cluster => $cluster,
		name => $name,
		admin => $cluster->session($name, 'postgres')
	}, $class;
	$self->admin->query('CREATE EXTENSION broker');
	$self->{owner} = $self->session;
	return $self;
}

sub cluster { my ($self) = @_; return $self->{cluster} }

sub admin { my ($self) = @_; return $self->{admin} }

sub owner { my ($self) = @_; return $self->{owner} }

# A further session of the owner.
sub session
{
	my ($self) = @_;
	return $self->{cluster}->session($self->{name}, 'bench');
}

sub client_options
{
	my ($self) = @_;
	return ($self->{cluster}->client_options, '--username=bench', $self->{name});
}

# The vacuum settings of broker's message table, for a peer's table to copy.
sub vacuum_options
{
	my ($self) = @_;
	return $self->admin->column(
		q{SELECT option FROM pg_class, unnest(reloptions) AS option
		  WHERE oid = 'broker_internal.message'::regclass AND option ~ 'vacuum'}
	);
}

# Leaves a bulk load no work to do in the background of a later measurement.
sub settle
{
	my ($self) = @_;
	$self->admin->query($_) for 'VACUUM', 'CHECKPOINT';
	return;
}

1;
