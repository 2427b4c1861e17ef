# The private memory of the processes that live as long as traffic lasts. Short dialogs of
# XML messages, some of them secured, go to a handler on another server.
package Bench::Case::Growth;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Case';

use Bench::Link qw(link_servers);
use Bench::Row qw(worst_cost);
use Bench::System;
use Bench::Util qw(expect_count figure wait_until);

my $PER_DIALOG = 25;

# The next round starts before an idle worker would leave.
my $ROUND = 5_000;

# In kB. What is allocated in memory contexts shows a small leak. Resident memory covers the
# libraries too, but rises in steps, since malloc keeps what the largest batch needed.
my %LIMITS = (allocated => 100, resident => 2000);

# Which server each process is on, and how to find it.
my @PROCESSES = (
	[ 'the reader', to => q{backend_type = 'broker reader'} ],
	[ 'the transmitter', from => q{backend_type = 'broker transmitter'} ],
	[ 'the far backend', to => q{backend_type = 'client backend' AND query ~ '^CALL'} ]);

sub name { return 'growth' }

sub title { return 'Long-lived processes' }

sub measure
{
	my ($self) = @_;
	my $messages = $self->{settings}{growth_messages};

	$self->_set_up;
	$self->_pass($messages / 10);
	my @before = map { $self->_sample($_) } @PROCESSES;

	$self->_pass($messages);
	my @after = map { $self->_sample($_) } @PROCESSES;
	my @rows;

	expect_count('rows in broker.errors', $self->{to}->value('SELECT count(*) FROM broker.errors'), 0);
	for my $i (0 .. $#PROCESSES)
	{
		die "$PROCESSES[$i][0] was replaced\n" if $before[$i]{pid} != $after[$i]{pid};
		push @rows, map {
			worst_cost(
				"$PROCESSES[$i][0], " . figure($messages) . " messages: growth of $_ memory",
				[ $after[$i]{$_} - $before[$i]{$_} ], 'kB',
				target => [ 'under', $LIMITS{$_} ],
				absolute => 'from ' . figure($before[$i]{$_}) . ' kB')
		} sort keys %LIMITS;
	}
	return @rows;
}

sub _set_up
{
	my ($self) = @_;
	my ($from, $to) = @{$self}{qw(from to)} = map { $self->new_database($self->new_cluster)->admin } 1, 2;

	link_servers($from, $to);
	$_->query(
		q{SELECT broker_create_message_type('order', 'well_formed_xml');
		SELECT broker_create_contract('ordering', '{order}')}) for $from, $to;
	$to->query(
		q{CREATE SEQUENCE handled;
		CREATE FUNCTION handle(message broker.message) RETURNS void
			LANGUAGE plpgsql AS $$ BEGIN PERFORM nextval('handled'); END $$;
		SELECT broker_alter_service(name, add_contracts => '{ordering}') FROM unnest('{plain,secured}'::text[]) name;
		SELECT broker_alter_queue('queue', activation_procedure => 'handle')});
	return;
}

sub _pass
{
	my ($self, $messages) = @_;

	for (1 .. $messages / $ROUND)
	{
		my $total = $self->{total} += $ROUND;

		$self->{from}->query(
			qq{DO \$\$ DECLARE h uuid; BEGIN
				FOR i IN 1 .. $ROUND / $PER_DIALOG LOOP
					h := broker_begin_dialog('sender', CASE i % 5 WHEN 0 THEN 'secured' ELSE 'plain' END, 'ordering');
					PERFORM broker_send_batch(h, array_fill('<order>' || repeat('x', 185) || '</order>', '{$PER_DIALOG}'), 'order');
					PERFORM broker_end_conversation(h);
					COMMIT;
				END LOOP;
			END \$\$});
		wait_until('the handler', sub { $self->{to}->value('SELECT last_value FROM handled') == $total });
	}
	return;
}

sub _sample
{
	my ($self, $process) = @_;
	my ($name, $server, $condition) = @$process;
	my @pids = $self->{$server}->column("SELECT pid FROM pg_stat_activity WHERE $condition");

	expect_count("process that is $name", scalar @pids, 1);

	my $total = qr/\[$pids[0]\].*Grand total: .*; (\d+) used/;
	my $reports = () = $self->server_logs =~ /$total/g;
	my @used;

	$self->{$server}->query("SELECT pg_log_backend_memory_contexts($pids[0])");
	wait_until("a report from $name", sub { (@used = $self->server_logs =~ /$total/g) > $reports });
	return {
		pid => $pids[0],
		allocated => $used[-1] / 1024,
		resident => Bench::System::private_memory($pids[0]) / 1024
	};
}

1;
