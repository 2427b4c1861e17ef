# Delivery between two servers, against logical replication of the same rows, and with
# dialog security against without.
package Bench::Case::Remote;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Case';

use List::Util qw(max);
use Time::HiRes qw(time);

use Bench::Link qw(link_servers);
use Bench::Rounds qw(alternate);
use Bench::Row qw(cost_ratio rate_ratio);
use Bench::System;
use Bench::Util qw(expect_count wait_until);

my $BODY = q{repeat('x', 200)};

sub name { return 'remote' }

sub title { return 'Between two servers' }

sub measure
{
	my ($self) = @_;
	my $settings = $self->{settings};
	my $count = $settings->{remote_messages};
	my @rows;

	$self->_connect_servers;
	for my $size (100, 1)
	{
		my $messages = $size == 1 ? $count / 4 : $count;
		my ($plain, $logical, $secured) = alternate(
			$settings,
			sub { $self->_deliver('plain', $messages, $size) },
			sub { $self->_replicate($messages, $size) },
			sub { $self->_deliver('secured', $messages, $size) });

		push @rows,
		  rate_ratio("commits of $size / logical replication", $plain, $logical, target => [ 'at least', 1 ]),
		  rate_ratio("commits of $size, full security / none", $secured, $plain, target => [ 'at least', 0.8 ]);
	}

	my ($large, $small) = map { $self->_drain($_) } $settings->{remote_backlog}, $settings->{remote_backlog} / 10;
	return (
		@rows,
		rate_ratio("draining $settings->{remote_backlog} held messages / a tenth as many",
			[ $large->{rate} ], [ $small->{rate} ], target => [ 'at least', 0.8 ]),
		cost_ratio("the transmitter's peak private memory, the same two",
			[ $large->{memory} ], [ $small->{memory} ], 'kB', target => [ 'at most', 1.5 ]));
}

sub _connect_servers
{
	my ($self) = @_;
	my @databases = map { $self->new_database($self->new_cluster(wal_level => 'logical')) } 1, 2;
	my ($from, $to) = @{$self}{qw(from to)} = map { $_->admin } @databases;
	my $host = $from->value('SHOW unix_socket_directories');
	my $name = $from->value('SELECT current_database()');

	link_servers($from, $to);
	$_->query('CREATE TABLE replicated (id bigint PRIMARY KEY, body text); CREATE SEQUENCE ids') for $from, $to;
	$from->query('CREATE PUBLICATION rows FOR TABLE replicated');
	$to->query(qq{CREATE SUBSCRIPTION rows CONNECTION 'host=$host dbname=$name user=postgres'
		PUBLICATION rows WITH (copy_data = false, binary = true)});
	return;
}

# From the first commit until the far server shows the last row. Both sides commit in a loop
# on the server, so that no client limits them.
sub _time
{
	my ($self, $commits, $statement, $arrived) = @_;
	my $start = time;

	$self->{from}->query("DO \$\$ BEGIN FOR i IN 1 .. $commits LOOP $statement; COMMIT; END LOOP; END \$\$");
	wait_until('the last row to arrive', sub { $self->{to}->value($arrived) eq 't' });
	return time - $start;
}

sub _replicate
{
	my ($self, $messages, $size) = @_;
	my $last = $self->{from}->value(q{SELECT nextval('ids')}) + $messages;
	my $seconds = $self->_time($messages / $size,
		"INSERT INTO replicated SELECT nextval('ids'), $BODY FROM generate_series(1, $size)",
		"SELECT EXISTS (SELECT FROM replicated WHERE id = $last)");

	expect_count('replicated rows', $self->{to}->value('SELECT count(*) FROM replicated'), $messages);
	$self->{from}->query('TRUNCATE replicated');
	wait_until('the truncation', sub { !$self->{to}->value('SELECT count(*) FROM replicated') });
	return $messages / $seconds;
}

sub _send_call
{
	my ($handle, $size) = @_;

	return $size == 1 ? "broker_send('$handle', $BODY)" : "broker_send_batch('$handle', array_fill($BODY, '{$size}'))";
}

sub _has_received
{
	my ($messages) = @_;

	return "SELECT EXISTS (SELECT FROM broker_internal.remote WHERE received = $messages AND far_phase = 'o')";
}

sub _deliver
{
	my ($self, $service, $messages, $size) = @_;
	my $handle = $self->{from}->value("SELECT broker_begin_dialog('sender', '$service')");
	my $seconds = $self->_time($messages / $size, 'PERFORM ' . _send_call($handle, $size), _has_received($messages));

	$self->_finish($handle, $messages);
	return $messages / $seconds;
}

sub _finish
{
	my ($self, $handle, $messages) = @_;
	my ($from, $to) = @{$self}{qw(from to)};

	expect_count('delivered messages', $to->value('SELECT count(*) FROM broker_internal.message'), $messages);
	$from->query("SELECT broker_end_conversation('$handle')");
	wait_until('the dialog to end', sub { !$from->value('SELECT count(*) FROM broker.conversation_endpoints') });
	$to->query('SELECT broker_end_conversation(conversation_handle) FROM broker.conversation_endpoints');
	$_->query('VACUUM') for $from, $to;
	return;
}

sub _drain
{
	my ($self, $messages) = @_;
	my $from = $self->{from};
	my $workers = q{SELECT pid FROM pg_stat_activity WHERE backend_type = 'broker transmitter'};
	my $memory = 0;

	$from->query(q{SELECT broker_alter_route('plain', lifetime => '1 microsecond')});
	my $handle = $from->value(q{SELECT broker_begin_dialog('sender', 'plain')});
	$from->query('SELECT ' . _send_call($handle, 1000) . " FROM generate_series(1, $messages / 1000)");
	wait_until('the transmitter to leave', sub { !$from->query($workers) });

	my $start = time;
	$from->query(q{SELECT broker_alter_route('plain', reset => '{lifetime}')});
	wait_until(
		'the backlog to drain',
		sub {
			$memory = max($memory, map { eval { Bench::System::private_memory($_) / 1024 } // 0 } $from->column($workers));
			return $self->{to}->value(_has_received($messages)) eq 't';
		});
	my $rate = $messages / (time - $start);

	$self->_finish($handle, $messages);
	return { rate => $rate, memory => $memory };
}

1;
