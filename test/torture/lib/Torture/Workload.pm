# Banks that pay each other: directly within a site, and otherwise through a forwarder.  See bank.sql,
# and office.sql, annex.sql and mailroom.sql for what else they do.
package Torture::Workload;

use strict;
use warnings;

use File::Temp qw(tempdir);
use FindBin;
use List::Util qw(all pairmap);
use Torture::Process;
use Torture::Program;
use Torture::Proxy;
use Torture::Server;
use Torture::WebServer;

my $EVENT_SERVICE = 'http://schemas.microsoft.com/SQL/Notifications/EventNotificationService';
my $SERVICES = q{unnest(ARRAY['', '/secured', '/anonymous', '/kiosk', '/converted']) s};

sub _declare_server
{
	my ($database, $name, @options) = @_;
	my $options = join ', ', pairmap { "$a '$b'" } @options;

	return $database->query(
		qq{CREATE SERVER IF NOT EXISTS $name FOREIGN DATA WRAPPER broker OPTIONS ($options, dbname 'postgres');
		CREATE USER MAPPING IF NOT EXISTS FOR PUBLIC SERVER $name OPTIONS (user 'link', password_required 'false');
		GRANT USAGE ON FOREIGN SERVER $name TO link});
}

# The forwarder reaches a bank without TLS, by one foreign server that lists both ports of the bank's site.
sub _route_from_forwarder
{
	my ($forwarder, $bank) = @_;
	my ($name, $server) = ($bank->name, $bank->site->name);

	_declare_server($forwarder, $server, $bank->site->addresses, sslmode => 'disable');
	return $forwarder->query("SELECT broker_create_route('$name' || s, '$server', '$name' || s) FROM $SERVICES");
}

# A bank reaches the forwarder with TLS, by routes that have a mirror address.
sub _route_to_forwarder
{
	my ($forwarder, $bank, $other) = @_;
	my ($name, $id, @ports) = ($other->name, $other->broker_id, $forwarder->site->ports);
	my @tls = (sslmode => 'verify-full', sslrootcert => Torture::Server::certificate_file());

	_declare_server($bank, $_, host => Torture::Proxy::host(), port => shift @ports, @tls) for qw(hub mirror);
	return $bank->query(
		"SELECT broker_create_route('$name' || s, 'hub', '$name' || s, '$id', mirror_address => 'mirror') FROM $SERVICES");
}

# Makes one bank send its DDL events to another, by copies of the routes that their payments take.
sub _send_events
{
	my ($self, $bank, $other) = @_;

	for my $way ([ $bank, $other, 'remote' ], [ $other, $bank, $EVENT_SERVICE ])
	{
		my ($from, $to, $service) = @$way;

		$_->query(
			"SELECT broker_create_route(name || '/events', address, '$service', '${\ $to->broker_id}', mirror_address => mirror_address)
			FROM broker.routes WHERE name = '${\ $to->name}'") for $from, $self->{forwarder};
	}
	return $bank->query("CALL watch_for('${\ $other->broker_id}')");
}

# Makes the files of a bank's next certificate, which expires after its others.  Returns its name, and SQL for both texts.
sub _new_certificate
{
	my ($self, $bank) = @_;
	my $serial = ++$self->{serials}{ $bank->name };
	my $name = $bank->name . "_$serial";
	my $path = "$self->{keys}/$name";

	run_command(qw(openssl req -x509 -newkey rsa:2048 -nodes -days), 30 + $serial,
		'-subj', "/CN=$name", '-keyout', "$path.key", '-out', "$path.crt");
	return $name, map { "pg_read_file('$path.$_')" } qw(crt key);
}

sub _open_bank
{
	my ($self, $bank) = @_;
	my ($name, $certificate, $key) = $self->_new_certificate($bank);

	$bank->load(qw(bank office));
	return $bank->query('GRANT INSERT ON inbox TO link', "SELECT broker_create_certificate('$name', $certificate, $key)");
}

# Lets a bank pay one at another site, with either kind of dialog security, and be paid by it.
sub _introduce
{
	my ($self, $bank, $other) = @_;
	my ($name, $keys) = ($other->name, $self->{keys});

	$bank->query("CREATE ROLE $name") if $bank->query("SELECT to_regrole('$name') IS NULL") eq 't';
	return $bank->query(
		qq{GRANT INSERT ON inbox TO $name;
		SELECT broker_create_certificate('${name}_1', pg_read_file('$keys/${name}_1.crt'), role => '$name');
		SELECT broker_create_remote_service_binding('$name', '$name/secured', '$name');
		SELECT broker_create_remote_service_binding('$name/anonymous', '$name/anonymous', '$name', anonymous => true);
		INSERT INTO payee VALUES ('$name/secured', 1), ('$name/anonymous', 0.5)});
}

sub new
{
	my ($class, $forwarder, @banks) = @_;
	my $self = bless { forwarder => $forwarder, banks => \@banks, quota => 0, payers => [], clerks => [], annexes => [] }, $class;

	$self->{keys} = tempdir(CLEANUP => 1);
	for my $database (grep { $_->is_main } $forwarder, @banks)
	{
		$database->query(
			qq{CREATE ROLE link LOGIN;
			CREATE ROLE teller LOGIN SUPERUSER;
			SELECT broker_create_endpoint('link', forwarding => ${\ ($database == $forwarder ? 'true' : 'false')});
			SELECT broker_grant_connect('link')});
	}
	$self->_open_bank($_) for @banks;
	for my $bank (@banks)
	{
		_route_from_forwarder($forwarder, $bank);
		for my $other (grep { $_ != $bank } @banks)
		{
			$bank->query("INSERT INTO payee VALUES ('${\ $other->name}', 2)");
			next if $other->site == $bank->site;
			_route_to_forwarder($forwarder, $bank, $other);
			$self->_introduce($bank, $other);
		}
		push @{ $self->{payers} }, map { { bank => $bank, id => $_ } } 0, 1;
	}
	return $self;
}

sub banks { my ($self) = @_; return @{ $self->{banks} } }

# Gives the site's main bank, if it has one, its further duties and their programs.  Then the others hear of its services.
sub open_annex
{
	my ($self, $site) = @_;
	my ($bank) = grep { $_->is_main && $_->site == $site } $self->banks or return;
	my $web = Torture::WebServer->new($site->log_file . '.requests', $site->log_file . '.programs');

	$bank->load(qw(converted mailroom annex));
	Torture::Program->new($bank, qw(-q hooks --lease 3s --timeout 2s --post), $web->url);
	Torture::Program->new($bank, qw(-q kiosk --activate -- sh -c), 'exec psql -Xq -d "$BROKER_DATABASE" -c "CALL read_kiosk()"');

	$_->query("INSERT INTO payee VALUES ('${\ $bank->name}/kiosk', 0.7)") for grep { $_ != $bank } $self->banks;
	for my $other (map { $_->{bank} } @{ $self->{annexes} })
	{
		$bank->query("INSERT INTO transferee VALUES ('${\ $other->name}/converted')");
		$other->query("INSERT INTO transferee VALUES ('${\ $bank->name}/converted')");
		$self->_send_events($bank, $other);
	}
	return push @{ $self->{annexes} }, { bank => $bank, web => $web };
}

# Replaces a bank's certificate in the steps of docs/security.md.  The function is called once the files are made.
sub rotate_certificate
{
	my ($self, $bank, $on_ready) = @_;
	my $old = $bank->name . '_' . $self->{serials}{ $bank->name };
	my ($new, $certificate, $key) = $self->_new_certificate($bank);
	my @peers = grep { $_->site != $bank->site } $self->banks;

	$on_ready->();
	$bank->query("SELECT broker_create_certificate('$new', $certificate, $key, active_for_begin_dialog => false)");
	$_->query("SELECT broker_create_certificate('$new', $certificate, role => role) FROM broker.certificates WHERE name = '$old'")
	  for @peers;
	$bank->query("SELECT broker_alter_certificate('$new', active_for_begin_dialog => true)");
	$_->query("SELECT broker_drop_certificate('$old')") for @peers, $bank;
	return;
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

sub replace_clerks
{
	my ($self) = @_;

	$self->_kill_clerks;
	for my $bank (grep { $_->is_main } $self->banks)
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

	$self->{quota} += 1 + int($payments / @{ $self->{payers} });
	return $self->is_paid_up;
}

# Returns pairs of a kind and how many of it the ledgers have as received.
sub tally_messages
{
	my ($self) = @_;
	return map { [ split /\|/ ] } map { split /\n/, $_->query('SELECT kind, count(*) FROM received GROUP BY 1') } $self->banks;
}

my %WAYS = (n => 'plain', a => 'anonymous', f => 'secured', local => 'within a server', kiosk => 'to a program');

sub ways { return values %WAYS }

# The same for the ways that the dialogs of payments have gone, as their payees saw them.
sub tally_dialogs
{
	my ($self) = @_;
	my %site_of = map { $_->name => $_->site } $self->banks;
	my @pairs;

	for my $bank ($self->banks)
	{
		for my $row (split /\n/, $bank->query('SELECT payer, payee, security, count(*) FROM paid_by GROUP BY 1, 2, 3'))
		{
			my ($payer, $payee, $security, $count) = split /\|/, $row;

			push @pairs, [ $WAYS{ $payee =~ /kiosk/ ? 'kiosk' : $site_of{$payer} == $bank->site ? 'local' : $security }, $count ];
		}
	}
	return @pairs;
}

sub close_dialogs
{
	my ($self) = @_;

	$self->_kill_clerks;
	$_->{bank}->query('CALL close_annex()', 'CALL close_mailroom()') for @{ $self->{annexes} };
	$_->query('CALL close_dialogs()', 'CALL close_office()') for $self->banks;
	return;
}

# Retries any dead letter.  A message that has failed for lack of room is parked if its reader is then killed,
# whatever its queue's on_poison says.
sub is_drained
{
	my ($self) = @_;
	my @queries = map { "SELECT 1 FROM broker_internal.$_ LIMIT 1" } qw(conversation_group transmission message);

	return all { !$_->query('SELECT broker_retry(queue, queuing_order) FROM broker.dead_letters', @queries) } $self->banks;
}

# Adds what the web servers have done, and notes the events whose loss the broker has reported.
sub complete_ledgers
{
	my ($self) = @_;

	for my $annex (@{ $self->{annexes} })
	{
		my $file = $annex->{web}->file;

		$annex->{bank}->query("\\copy web_log (idempotency_key, key, number) FROM '$file'", 'CALL read_web_log()');
		empty_file($file);
	}
	$_->query('CALL excuse_reported_losses()') for $self->banks;
	return;
}

sub empty_ledgers
{
	my ($self) = @_;

	$_->query('TRUNCATE sent, received, excused, breach, paid_by', 'UPDATE account SET balance = 0') for $self->banks;
	return;
}

# Lets the work begin again after an audit.
sub open_up
{
	my ($self) = @_;

	$self->empty_ledgers;
	$_->query('CALL open_office()') for $self->banks;
	return;
}

1;
