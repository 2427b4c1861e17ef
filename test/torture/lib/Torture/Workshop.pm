# A database that does jobs, with its clients and its broker-worker programs.  See workshop.sql.
package Torture::Workshop;

use strict;
use warnings;

use FindBin;
use Torture::Database;
use Torture::Process;

my $PROGRAMS = 2;

sub new
{
	my ($class, $site) = @_;
	my $database = Torture::Database->new($site->name . '_workshop', $site);
	my $self = bless { database => $database, log => $site->log_file . '.commands', clients => {}, exits => [] }, $class;

	run_command($database->psql(map { ('-f', "$FindBin::Bin/$_.sql") } qw(workshop inspection plants)));
	$database->query(
		q{CALL start_schedule('second', '1 second', '1 second')},
		q{CALL start_schedule('third', '3 seconds', '3 seconds')},
		q{CALL start_schedule('minute', '* * * * *', '1 minute')});
	$self->_empty_log;
	return $self;
}

sub database { my ($self) = @_; return $self->{database} }

sub _empty_log
{
	my ($self) = @_;

	open my $log, '>', $self->{log} or die "could not create $self->{log}: $!\n";
	close $log;
	return;
}

sub _stop_client
{
	my ($self, $script) = @_;

	kill_family($_) for delete $self->{clients}{$script} // ();
	return;
}

sub _replace_client
{
	my ($self, $script, $count) = @_;
	my ($site, $name) = ($self->database->site, $self->database->name);

	$self->_stop_client($script);
	$self->{clients}{$script} = spawn(
		$site->log_file . '.clerks',
		qw(pgbench -n -T 600 -D pause=25), '-c', $count, '-f', "$FindBin::Bin/$script.sql",
		$site->server->connection($name) . " application_name=$script");
	return;
}

# The programs go through the site's proxy, which follows a failover and can be cut.  Only one that
# has been sent a signal may have exited.
sub _supervise_programs
{
	my ($self) = @_;
	my ($site, $name) = ($self->database->site, $self->database->name);

	for my $program (map { $self->{programs}[$_] //= {} } 0 .. $PROGRAMS - 1)
	{
		if ($program->{pid})
		{
			my $status = exit_status($program->{pid}) // next;

			push @{ $self->{exits} }, "$name: wait status $status" if !$program->{is_struck};
		}
		%$program = (
			pid => spawn(
				$site->log_file . '.programs',
				qw(broker-worker -q commands -j 2 --lease 3s --grace 50ms -d),
				"host=127.0.0.1 port=${\ $site->proxy->port} user=postgres dbname=$name",
				'--', "$FindBin::Bin/command.sh", $self->{log}));
	}
	return;
}

# Each round kills the last one's clients, wherever they have got to.
sub work
{
	my ($self) = @_;

	$self->_replace_client(producer => 2);
	$self->_replace_client(labourer => 3);
	return $self->_supervise_programs;
}

# The signal is for the program alone, which must see to its commands itself.
sub signal_program
{
	my ($self, $signal) = @_;
	my $program = $self->{programs}[ rand $PROGRAMS ];

	$program->{is_struck} = 1;
	return kill $signal => $program->{pid};
}

sub unprovoked_exits { my ($self) = @_; return @{ $self->{exits} } }

# Ends the orders, and does the jobs that are left.  The programs go on running.
sub close_down
{
	my ($self) = @_;
	my $database = $self->database;

	$self->_stop_client($_) for qw(producer labourer);
	wait_until(
		'the clients of ' . $database->name . ' have gone',
		sub {
			$database->site->server->await_ready;
			!$database->query(q{SELECT 1 FROM pg_stat_activity WHERE application_name IN ('producer', 'labourer')});
		});
	$database->query('CALL stop_schedules()', 'CALL clear_up()');
	return;
}

# Waits for the commands.  Returns a line such as "lost in work: 3, such as EXAMPLE" for each kind of fault.
sub inspect
{
	my ($self) = @_;
	my $database = $self->database;

	wait_until('the commands of ' . $database->name . ' are done',
		sub { $self->_supervise_programs; !$database->query('SELECT 1 FROM broker.jobs') });
	return split /\n/,
	  $database->query(
		'TRUNCATE command_log',
		"\\copy command_log (event, run, name, number) FROM '$self->{log}' DELIMITER ' '",
		q{SELECT format('%s: %s, such as %s', what, count, example) FROM finding});
}

# What the run has had, as pairs of a noun and a count.
sub tally
{
	my ($self) = @_;
	return map { [ split /\|/ ] } split /\n/, $self->database->query('TABLE tally');
}

# Plants each fault in turn.  Returns for each its name, and any objection to what the inspection found.
sub try_plants
{
	my ($self) = @_;
	my @results;

	rename $self->{log}, "$self->{log}.run" or die "could not keep $self->{log}: $!\n";
	for my $plant (split /\n/, $self->database->query('SELECT id, fault, findings FROM plant ORDER BY id'))
	{
		my ($id, $fault, $expected) = split /\|/, $plant;

		$self->_empty_log;
		$self->database->query("CALL plant($id)");
		my $found = join ', ', map { s/:.*//r } $self->inspect;
		push @results, [ $fault, $found eq $expected ? () : "it found \"$found\" instead of \"$expected\"" ];
	}
	return @results;
}

1;
