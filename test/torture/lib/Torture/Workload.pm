# Two banks that pay each other through a forwarder.  See bank.sql.
package Torture::Workload;

use strict;
use warnings;

use FindBin;
use List::Util qw(all sum);
use Torture::Process;

sub _route
{
	my ($from, $service, $next_hop) = @_;
	my ($name, $port) = ($next_hop->name, $next_hop->proxy->port);

	return $from->query(
		qq{CREATE SERVER $name FOREIGN DATA WRAPPER broker
			OPTIONS (host '127.0.0.1', port '$port', dbname 'postgres');
		CREATE USER MAPPING FOR PUBLIC SERVER $name OPTIONS (user 'link', password_required 'false');
		GRANT USAGE ON FOREIGN SERVER $name TO link;
		SELECT broker_create_route('to ${\ $service->name}', '$name', '${\ $service->name}')});
}

sub new
{
	my ($class, $forwarder, @banks) = @_;
	my $self = bless { banks => \@banks, quota => 0, payers => [] }, $class;

	$forwarder->query('CREATE EXTENSION broker');
	run_command($_->server->psql('-v', 'name=' . $_->name, '-f', "$FindBin::Bin/bank.sql")) for @banks;
	for my $site ($forwarder, @banks)
	{
		$site->query(
			qq{CREATE ROLE link LOGIN;
			SELECT broker_create_endpoint('link', forwarding => ${\ ($site == $forwarder ? 'true' : 'false')});
			SELECT broker_grant_connect('link')});
	}
	for my $bank (@banks)
	{
		$bank->query('GRANT INSERT ON inbox TO link');
		_route($forwarder, $bank, $bank);
		_route($bank, $self->payee_of($bank), $forwarder);
		push @{ $self->{payers} }, map { { bank => $bank, id => $_ } } 0, 1;
	}
	return $self;
}

sub payee_of
{
	my ($self, $bank) = @_;
	return (grep { $_ != $bank } @{ $self->{banks} })[0];
}

# Starts a payer that has failed again.  Returns true once it has reached the quota.
sub _supervise
{
	my ($self, $payer) = @_;
	my $bank = $payer->{bank};

	if ($payer->{pid})
	{
		my $status = exit_status($payer->{pid}) // return 0;

		$payer->{reached} = $payer->{aim} if $status == 0;
		delete $payer->{pid};
	}
	return 1 if ($payer->{reached} // 0) == $self->{quota};

	$payer->{aim} = $self->{quota};
	$payer->{pid} = spawn(
		$bank->log_file . '.payers',
		$bank->server->psql('-c', "CALL pay_up_to($self->{quota}, $payer->{id}, '${\ $self->payee_of($bank)->name}')"));
	return 0;
}

sub is_paid_up
{
	my ($self) = @_;
	return all { $_ } map { $self->_supervise($_) } @{ $self->{payers} };
}

# Sets the payers going, to make about that many more payments.
sub order
{
	my ($self, $payments) = @_;

	$self->{quota} += 1 + int($payments / @{ $self->{payers} });
	return $self->is_paid_up;
}

sub count
{
	my ($self, $table) = @_;
	return sum map { $_->query("SELECT count(*) FROM $table") } @{ $self->{banks} };
}

sub close_dialogs
{
	my ($self) = @_;

	$_->query("CALL close_dialogs('${\ $self->payee_of($_)->name}')") for @{ $self->{banks} };
	return;
}

sub is_drained
{
	my ($self) = @_;
	return all { $self->count("broker_internal.$_") == 0 } qw(conversation_group transmission message);
}

1;
