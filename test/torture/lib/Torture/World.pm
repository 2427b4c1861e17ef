# The three sites, and all the work that goes on in them.
package Torture::World;

use strict;
use warnings;

use List::Util qw(all);
use Time::HiRes qw(sleep);
use Torture::Coordinator;
use Torture::Database;
use Torture::Process;
use Torture::Site;
use Torture::Workload;
use Torture::Workshop;

# new(LOG_DIRECTORY, DISK_SIZE, PAYMENTS): that many payments are ordered in each round.
sub new
{
	my ($class, $logs, $disk_size, $payments) = @_;
	my @sites = map { Torture::Site->new($_, $logs, $disk_size) } qw(hub east west);
	my ($forwarder, @banks) = map { Torture::Database->new($_->name, $_) } @sites;

	push @banks, Torture::Database->new('branch', $sites[1]);
	my $self = bless {
		sites => \@sites,
		forwarder => $forwarder,
		payments => $payments,
		workload => Torture::Workload->new($forwarder, @banks),
		premises => { map { $_->name => Torture::Database->new($_->name . '_workshop', $_) } @sites[ 0, 2 ] },
		workshops => []
	}, $class;

	$self->begin_new_features($_) for grep { $_->is_updated } @sites;
	return $self;
}

sub sites { my ($self) = @_; return @{ $self->{sites} } }
sub forwarder { my ($self) = @_; return $self->{forwarder} }
sub workload { my ($self) = @_; return $self->{workload} }
sub workshops { my ($self) = @_; return @{ $self->{workshops} } }
sub programs { my ($self) = @_; return map { $_->programs } $self->sites }

# Begins the work that the released version could not do.
sub begin_new_features
{
	my ($self, $site) = @_;

	push @{ $self->{workshops} }, Torture::Workshop->new($_) for $self->{premises}{ $site->name } // ();
	$self->workload->open_annex($site);

	my @nodes = grep { $_->is_main } $self->workload->banks;
	$self->{coordinator} //= Torture::Coordinator->new($self->forwarder, @nodes) if all { $_->site->is_updated } @nodes;
	return;
}

# Returns the rows of all databases, each after its database's name.
sub each_database
{
	my ($self, $sql) = @_;

	return map {
		my $name = $_->name;
		map { "$name: $_" } split /\n/, $_->query($sql)
	} map { $_->databases } $self->sites;
}

# Waits for a condition, and meanwhile restarts any server or program that is down.
sub await
{
	my ($self, $what, $condition) = @_;
	my $polls = 0;

	return wait_until(
		$what,
		sub {
			$_->server->await_ready for $polls++ % 10 == 0 ? $self->sites : ();
			$_->supervise for $self->programs;
			return $condition->();
		});
}

# Kills the clerks and the clients of the coordinator and the workshops, wherever they have got to, and starts others.
# A workshop gets most of its jobs while its own site is struck.
sub replace_clients
{
	my ($self, $site) = @_;

	$self->workload->replace_clerks;
	$_->replace_client for $self->{coordinator} // ();
	$_->work($_->database->site == $site ? 50 : 8) for $self->workshops;
	return;
}

# Orders a round's payments, and lets the work get going before that site is struck.
sub start_work
{
	my ($self, $site) = @_;

	$self->replace_clients($site);
	$self->workload->order($self->{payments});
	$_->supervise for $self->programs;
	sleep 0.05 + rand 0.25;
	return;
}

# Ends the dialogs, and waits until the banks have no message left.
sub drain
{
	my ($self) = @_;

	$_->close_down for $self->{coordinator} // ();
	$self->workload->close_dialogs;
	$self->await('every dialog has ended', sub { $self->workload->is_drained });
	return $self->workload->complete_ledgers;
}

1;
