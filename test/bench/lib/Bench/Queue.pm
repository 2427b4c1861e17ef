# What the workloads need from a queue, whether broker's or a peer's.
#
# A "line" is whatever a sender has to itself: a dialog, a key, a PgQ queue.
# Statements name the sender's line :line and the message :body, as pgbench
# does. A subclass supplies:
#
#   label                  its name in the report
#   create                 makes the queue
#   send_sql($n, $line)    sends one message, or a batch of $n
#   receive_sql($n)        takes up to $n messages and returns (id, body);
#                          undef if the queue cannot
#   tables                 the tables that hold it
package Bench::Queue;

use strict;
use warnings FATAL => 'all';

use List::Util qw(min);
use POSIX qw(ceil);

use Bench::Util qw(literal);

# 200 bytes, and JSON because pgmq takes nothing else.
my $BODY = '{"job": "' . substr('0123456789abcdef' x 12, 0, 189) . '"}';

my $MESSAGES_PER_TRANSACTION = 50_000;

my $serial;

sub new
{
	my ($class, $database, %options) = @_;
	my $self = bless {
		database => $database,
		name => 'queue_' . ++$serial,
		lines => 1,
		%options
	}, $class;

	$self->create;
	return $self;
}

sub database { my ($self) = @_; return $self->{database} }

sub name { my ($self) = @_; return $self->{name} }

sub owner { my ($self) = @_; return $self->{database}->owner }

sub variables { return (body => $BODY) }

# An expression for the line with the given number, counted from 0.
sub line_sql
{
	my ($self, $number) = @_;
	return "'" . ($self->{name_of_lines} // $self->{name}) . "_' || $number";
}

sub line
{
	my ($self, $number) = @_;
	return $self->{known_lines}[$number] //=
	  $self->owner->value('SELECT ' . $self->line_sql($number));
}

# An expression for an array of $count bodies.
sub bodies_sql
{
	my ($self, $count, $type) = @_;
	return "array_fill(:body::$type, ARRAY[$count])";
}

# Makes a statement fit to run outside pgbench.
sub inline
{
	my ($self, $sql, $line) = @_;
	my %values = ($self->variables, line => $self->line($line // 0));
	return $sql =~ s/(?<!:):(body|line|filter)\b/literal($values{$1})/ger;
}

# Adds messages, dealt to the lines in turn, $batch at a time.
sub fill
{
	my ($self, $count, $batch) = @_;
	$batch //= 100;
	my $calls = ceil($count / $batch);
	my $step = ceil($MESSAGES_PER_TRANSACTION / $batch);
	my $send = $self->inline(
		$self->send_sql(
			"least($batch, $count - part * $batch)",
			$self->line_sql("part % $self->{lines}")));

	for (my $first = 0; $first < $calls; $first += $step)
	{
		my $last = min($first + $step, $calls) - 1;
		$self->owner->query("DO \$\$ BEGIN FOR part IN $first .. $last LOOP "
			  . ($send =~ s/^SELECT/PERFORM/r)
			  . '; END LOOP; END $$');
	}
	return;
}

# The number of waiting messages.
sub depth
{
	my ($self) = @_;
	my ($table) = $self->tables;
	return $self->owner->value("SELECT count(*) FROM $table");
}

# Removes the waiting messages and returns their number.
sub clear
{
	my ($self) = @_;
	my ($table) = $self->tables;
	return $self->owner->value(
		"WITH gone AS (DELETE FROM $table RETURNING 1) SELECT count(*) FROM gone");
}

sub vacuum
{
	my ($self) = @_;
	$self->{database}->admin->query('VACUUM (INDEX_CLEANUP ON) ' . join ', ', $self->tables);
	return;
}

sub copy_vacuum_options
{
	my ($self) = @_;
	my $options = join ', ', $self->{database}->vacuum_options or return;
	$self->owner->query("ALTER TABLE $_ SET ($options)") for $self->tables;
	return;
}

1;
