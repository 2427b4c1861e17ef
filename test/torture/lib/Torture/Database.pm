# A database with a broker, on whichever server is now its site's primary.
package Torture::Database;

use strict;
use warnings;

# The one that has the site's name is "postgres", and has the site's endpoint.
sub new
{
	my ($class, $name, $site) = @_;
	my $self = bless { name => $name, site => $site }, $class;

	$site->query("CREATE DATABASE $name") if !$self->is_main;
	$self->query('CREATE EXTENSION broker');
	return $self;
}

sub name { my ($self) = @_; return $self->{name} }
sub site { my ($self) = @_; return $self->{site} }
sub is_main { my ($self) = @_; return $self->{name} eq $self->{site}->name }
sub _dbname { my ($self) = @_; return $self->is_main ? 'postgres' : $self->{name} }

sub psql
{
	my ($self, @arguments) = @_;
	return $self->site->server->psql($self->_dbname, @arguments);
}

sub query
{
	my ($self, @statements) = @_;
	return $self->site->server->query_in($self->_dbname, @statements);
}

1;
