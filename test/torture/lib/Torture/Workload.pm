# Banks that pay each other: directly within a site, and otherwise through a forwarder.  See bank.sql.
package Torture::Workload;

use strict;
use warnings;

use File::Temp qw(tempdir);
use FindBin;
use List::Util qw(all sum);
use Torture::Process;

# Routes both of a bank's services to a site.
sub _route
{
	my ($from, $bank, $site) = @_;
	my ($name, $server, $port) = ($bank->name, $site->name, $site->proxy->port);

	return $from->query(
		qq{CREATE SERVER IF NOT EXISTS $server FOREIGN DATA WRAPPER broker
			OPTIONS (host '127.0.0.1', port '$port', dbname 'postgres');
		CREATE USER MAPPING IF NOT EXISTS FOR PUBLIC SERVER $server
			OPTIONS (user 'link', password_required 'false');
		GRANT USAGE ON FOREIGN SERVER $server TO link;
		SELECT broker_create_route(s, '$server', s) FROM unnest('{$name,$name/secured}'::text[]) s});
}

sub _open_bank
{
	my ($bank, $keys) = @_;
	my $name = $bank->name;

	run_command($bank->psql('-v', "name=$name", '-f', "$FindBin::Bin/bank.sql"));
	run_command(qw(openssl req -x509 -newkey rsa:2048 -nodes -days 30 -subj),
		"/CN=$name", '-keyout', "$keys/$name.key", '-out', "$keys/$name.crt");
	return $bank->query('GRANT INSERT ON inbox TO link',
		"SELECT broker_create_certificate('$name', pg_read_file('$keys/$name.crt'), pg_read_file('$keys/$name.key'))");
}

# Lets a bank pay one at another site, with and without dialog security, and be paid by it.
sub _introduce
{
	my ($bank, $other, $keys) = @_;
	my $name = $other->name;

	$bank->query("CREATE ROLE $name") if $bank->query("SELECT to_regrole('$name') IS NULL") eq 't';
	return $bank->query(
		qq{GRANT INSERT ON inbox TO $name;
		SELECT broker_create_certificate('$name', pg_read_file('$keys/$name.crt'), role => '$name');
		SELECT broker_create_remote_service_binding('$name', '$name/secured', '$name');
		INSERT INTO payee VALUES ('$name/secured')});
}

sub new
{
	my ($class, $forwarder, @banks) = @_;
	my $self = bless { banks => \@banks, quota => 0, payers => [], clerks => [] }, $class;
	my $keys = tempdir(CLEANUP => 1);

	for my $database (grep { $_->is_main } $forwarder, @banks)
	{
		$database->query(
			qq{CREATE ROLE link LOGIN;
			SELECT broker_create_endpoint('link', forwarding => ${\ ($database == $forwarder ? 'true' : 'false')});
			SELECT broker_grant_connect('link')});
	}
	_open_bank($_, $keys) for @banks;
	for my $bank (@banks)
	{
		_route($forwarder, $bank, $bank->site);
		for my $other (grep { $_ != $bank } @banks)
		{
			$bank->query("INSERT INTO payee VALUES ('${\ $other->name}')");
			next if $other->site == $bank->site;
			_route($bank, $other, $forwarder->site);
			_introduce($bank, $other, $keys);
		}
		push @{ $self->{payers} }, map { { bank => $bank, id => $_ } } 0, 1;
	}
	return $self;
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
	$payer->{pid} =
	  spawn($bank->site->log_file . '.payers', $bank->psql('-c', "CALL pay_up_to($self->{quota}, $payer->{id})"));
	return 0;
}

sub is_paid_up
{
	my ($self) = @_;
	return all { $_ } map { $self->_supervise($_) } @{ $self->{payers} };
}

sub _kill_clerks
{
	my ($self) = @_;

	kill_family($_) for splice @{ $self->{clerks} };
	return;
}

# Each round kills the last one's clerks, wherever they have got to.
sub _replace_clerks
{
	my ($self) = @_;

	$self->_kill_clerks;
	for my $bank (grep { $_->is_main } @{ $self->{banks} })
	{
		push @{ $self->{clerks} },
		  spawn($bank->site->log_file . '.clerks',
			qw(pgbench -n -c 2 -T 600 -f), "$FindBin::Bin/clerk.sql", $bank->site->server->connection('postgres'));
	}
	return;
}

# Sets the payers going, to make about that many more payments.
sub order
{
	my ($self, $payments) = @_;

	$self->_replace_clerks;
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

	$self->_kill_clerks;
	$_->query('CALL close_dialogs()') for @{ $self->{banks} };
	return;
}

sub is_drained
{
	my ($self) = @_;
	return all { $self->count("broker_internal.$_") == 0 } qw(conversation_group transmission message);
}

1;
