# A transaction on a toy database: tables of rows that are never changed in place, locks,
# savepoints and a snapshot.  It reads what is committed now, and its own writes.
package Model::Transaction;

use strict;
use warnings;

use List::Util qw(any);

sub new_database { return { rows => {}, stamps => {}, commits => 0, open => [] } }

# With keeps_snapshot, sees() leaves out what is committed from now on.
sub begin
{
	my ($class, $database, $keeps_snapshot) = @_;
	my $self = bless { database => $database, log => [], own => {} }, $class;

	$self->{snapshot} = $database->{commits} if $keeps_snapshot;
	push @{ $database->{open} }, $self;
	return $self;
}

sub others
{
	my ($self) = @_;
	return grep { $_ != $self } @{ $self->{database}{open} };
}

sub get
{
	my ($self, $table, $id) = @_;
	my $own = $self->{own}{$table} // {};

	return exists $own->{$id} ? $own->{$id} : $self->{database}{rows}{$table}{$id};
}

# In the order of their ids, so that a seed repeats a run.
sub all
{
	my ($self, $table) = @_;
	my %rows = (%{ $self->{database}{rows}{$table} // {} }, %{ $self->{own}{$table} // {} });

	return grep { defined } @rows{ sort keys %rows };
}

sub sees
{
	my ($self, $table, $id) = @_;

	return
	     !defined $self->{snapshot}
	  || exists $self->{own}{$table}{$id}
	  || $self->{database}{stamps}{$table}{$id} <= $self->{snapshot};
}

# An undefined row deletes.
sub put
{
	my ($self, $table, $id, $row) = @_;

	push @{ $self->{log} }, [ $table, $id, $row ];
	return $self->{own}{$table}{$id} = $row;
}

sub update
{
	my ($self, $table, $id, %changes) = @_;
	return $self->put($table, $id, { %{ $self->get($table, $id) }, %changes });
}

sub is_locked
{
	my ($self, $name) = @_;
	return any { $_->{own}{lock}{$name} } $self->others;
}

# Where the server would wait, this dies with the SQLSTATE of a lock timeout.
sub take_lock
{
	my ($self, $name) = @_;

	die "55P03\n" if $self->is_locked($name);
	$self->put(lock => $name, 1);
	return;
}

sub savepoint
{
	my ($self) = @_;
	return scalar @{ $self->{log} };
}

# Returns the writes that it has undone, as arguments for put().
sub rollback_to
{
	my ($self, $savepoint) = @_;
	my @undone = splice @{ $self->{log} }, $savepoint;

	$self->{own} = {};
	$self->put(@$_) for splice @{ $self->{log} };
	return @undone;
}

sub rollback
{
	my ($self) = @_;

	$self->{database}{open} = [ $self->others ];
	return;
}

sub commit
{
	my ($self) = @_;
	my $database = $self->{database};

	$database->{commits}++;
	for my $write (grep { $_->[0] ne 'lock' } @{ $self->{log} })
	{
		my ($table, $id, $row) = @$write;

		$database->{rows}{$table}{$id} = $row;
		$database->{stamps}{$table}{$id} = $database->{commits};
		delete $database->{$_}{$table}{$id} for defined $row ? () : qw(rows stamps);
	}
	return $self->rollback;
}

1;
