# Makes up operations.  Each has its SQL, a function "predict" that applies it to the model
# and returns the output or dies with a SQLSTATE, and perhaps a function "judge" that is
# given the output instead.  One that may wait for more than a group's lock has "is_ddl".
package Model::Operations;

use strict;
use warnings;

use Exporter qw(import);
use List::Util qw(first);
use Model::Dialogs;
use Model::Names;
use Model::Receive;

our @EXPORT = qw(pick pick_weighted random_operation);

our @QUEUES = qw(q1 q2);
our @SERVICES = qw(s1 s2 s3);
our @KEYS = qw(a b c);
our @CHOSEN_GROUPS = qw(g1 g2);
my @CONTRACTS = qw(DEFAULT strict);

my $MAX_SIDES = 14;
my $MAX_MESSAGES = 60;

my ($dialogs, $bodies) = (0, 0);

sub pick { my @choices = @_; return $choices[ rand @choices ] }

# pick_weighted([WEIGHT, VALUE], ...)
sub pick_weighted
{
	my @choices = @_;
	return pick(map { ($_->[1]) x $_->[0] } @choices);
}

sub new_bodies { return map { 'm' . ++$bodies } 1 .. pick(1, 1, 1, 2, 4, 12) }
sub array { my @values = @_; return "'{" . join(',', map { qq{"$_"} } @values) . "}'::text[]" }
sub is_full { my ($t) = @_; return (() = $t->all('message')) > $MAX_MESSAGES }

# Mostly one that is there and free; sometimes one that is locked, or gone.
sub pick_side
{
	my ($t) = @_;
	my @sides = grep { $HANDLES{ $_->{id} } } $t->all('side');

	return pick(sort keys %HANDLES) if rand() < 0.02;
	@sides = grep { !$t->is_locked("group $_->{group}") } @sides if rand() < 0.9;
	return pick(map { $_->{id} } @sides);
}

sub pick_group
{
	my ($t, $service) = @_;

	return pick(
		grep { $GROUP_IDS{$_} }
		map { $_->{group} } grep { $_->{service} eq $service || rand() < 0.1 } $t->all('side'));
}

sub op_begin
{
	my ($t) = @_;
	my %side = (
		id => ++$dialogs . 'i',
		service => pick(@SERVICES),
		far_service => pick(@SERVICES),
		contract => pick(@CONTRACTS));
	my $choice = rand;
	my $options = q{};

	return if (() = $t->all('side')) > $MAX_SIDES;
	if ($choice < 0.3 && ($side{related} = pick_side($t)))
	{
		$side{service} = ($t->get(side => $side{related}) // \%side)->{service} if rand() < 0.9;
		$options = ", related_conversation => '$HANDLES{ $side{related} }'";
	}
	elsif ($choice < 0.5)
	{
		$side{group} = pick(@CHOSEN_GROUPS);
		$options = ", related_conversation_group => '$GROUP_IDS{ $side{group} }'";
	}
	$side{expired} = rand() < 0.05;
	$options .= ", lifetime => '1 microsecond'" if $side{expired};

	return {
		sql => "SELECT broker_begin_dialog('$side{service}', '$side{far_service}', "
		  . "'$side{contract}'$options) AS handle \\gset\n"
		  . "SELECT handle, conversation_id FROM broker_internal.endpoint WHERE handle = :'handle'",
		predict => sub { begin_dialog($t, %side) },
		judge => sub {
			($HANDLES{ $side{id} }, my $conversation) = split /\|/, shift;
			$DIALOGS{$conversation} = dialog_of($side{id});
		}
	};
}

sub op_send
{
	my ($t) = @_;
	my $id = pick_side($t) // return;
	my $is_strict = ($t->get(side => $id) // { contract => q{} })->{contract} eq 'strict';
	my $type = ($is_strict xor rand() < 0.03) ? pick(qw(request blank)) : 'DEFAULT';
	my @bodies = map { $type eq 'blank' && rand() < 0.95 ? q{} : $_ } new_bodies();

	return if is_full($t);
	return {
		sql => "SELECT broker_send_batch('$HANDLES{$id}', ${\ array(@bodies)}, '$type')",
		predict => sub { send_messages($t, $id, $type, @bodies) }
	};
}

sub op_multicast
{
	my ($t) = @_;
	my @ids = map { pick_side($t) // () } 1, 2;
	my ($body) = new_bodies();

	return if @ids < 2 || $ids[0] eq $ids[1] || is_full($t);
	return {
		sql => "SELECT broker_multicast(${\ array(@HANDLES{@ids})}::uuid[], '$body')",
		any_error => 1,    # it may take the handles in any order
		predict => sub { send_messages($t, $_, 'DEFAULT', $body) for @ids; q{} }
	};
}

# An operation on a side, whose function returns nothing.
sub on_side
{
	my ($t, $id, $function, $arguments, $model, @values) = @_;

	return if !$id;
	return {
		sql => "SELECT broker_$function('$HANDLES{$id}'$arguments)",
		predict => sub { $model->($t, $id, @values); q{} }
	};
}

sub op_end
{
	my ($t) = @_;

	return on_side(
		$t, pick_side($t), 'end_conversation',
		@{  pick_weighted(
				[ 5, [ q{}, \&end_dialog ] ],
				[ 2, [ ", 77, 'failed'", \&end_dialog, 77 ] ],
				[ 1, [ ', cleanup => true', \&clean_up ] ]) });
}

sub op_move
{
	my ($t) = @_;
	my $side = $t->get(side => pick_side($t) // return) // return;
	my $group = (rand() < 0.1 ? pick(@CHOSEN_GROUPS) : pick_group($t, $side->{service})) // return;

	return on_side($t, $side->{id}, 'move_conversation', ", '$GROUP_IDS{$group}'", \&move_dialog, $group);
}

sub op_timer
{
	my ($t) = @_;
	my ($when, $timeout) = @{ pick([ soon => '1 microsecond' ], [ never => '1 day' ]) };

	return on_side($t, pick_side($t), 'begin_conversation_timer', ", '$timeout'", \&set_timer, $when);
}

sub op_enqueue
{
	my ($t) = @_;
	my ($key, $priority, $delay) = (pick(@KEYS, q{}), pick(2, 5, 5, 9), pick(0, 0, 0, 1));
	my @bodies = new_bodies();

	return if is_full($t);
	return {
		sql => "SELECT broker_enqueue_batch('jobs', ${\ array(@bodies)}, key => nullif('$key', ''), "
		  . "priority => $priority, delay => '$delay microseconds') > 0",
		predict => sub {
			post($t, queue => 'jobs', type => 'DEFAULT', body => $_, key => $key,
				priority => $priority, status => 1 + $delay) for @bodies;
			't';
		}
	};
}

sub check_on
{
	my ($t, $queue) = @_;

	die "SB004\n" if !$t->get(queue => $queue)->{on};
	return;
}

sub op_receive
{
	my ($t) = @_;
	my %request = (queue => pick(@QUEUES, 'jobs'), top => pick(1, 1, 2, 5, undef), max_groups => pick(1, 1, 3));
	my $side = $t->get(side => pick_side($t) // q{});
	my ($choice, $filter, $lock) = (rand, q{});

	if ($choice < 0.1)
	{
		@request{qw(queue group)} = ('jobs', $lock = pick(@KEYS));
	}
	elsif ($choice < 0.25 && $side && $GROUP_IDS{ $side->{group} })
	{
		@request{qw(queue group)} = (queue_of($t, $side->{service})->{name}, $lock = $side->{group});
	}
	elsif ($choice < 0.4 && $side)
	{
		@request{qw(queue side)} = (queue_of($t, $side->{service})->{name}, $side->{id});
		$filter = ", conversation_handle => '$HANDLES{ $side->{id} }'";
		$lock = $side->{group} if !$side->{ending};
	}
	$filter = ", conversation_group_id => '$GROUP_IDS{$lock}'" if $request{group};

	return {
		sql => "SELECT $MESSAGE_COLUMNS\n\tFROM broker_receive('$request{queue}', "
		  . "${\ ($request{top} // 'NULL')}, max_groups => $request{max_groups}$filter)",
		predict => sub {
			check_on($t, $request{queue});
			$t->take_lock("group $lock") if $lock;
		},
		judge => sub { check_receive($t, \%request, map { label_of_row(split /\|/, $_, -1) } @_) }
	};
}

sub op_get_group
{
	my ($t) = @_;
	my $queue = pick(@QUEUES, 'jobs');

	return {
		sql => "SELECT coalesce(broker_get_conversation_group('$queue')::text, '') AS id \\gset\n"
		  . "SELECT :'id', conversation_id, handle FROM (SELECT) one "
		  . "LEFT JOIN broker_internal.endpoint ON group_id::text = :'id' AND phase IN ('o', 'd') LIMIT 1",
		predict => sub { check_on($t, $queue) },
		judge => sub {
			my ($id, @member) = split /\|/, shift;
			my $group = first { $id && $GROUP_IDS{$_} eq $id } keys %GROUP_IDS;

			# A group that this transaction has made is known only by a member.
			$group //= $t->get(side => side_of(@member))->{group} if $id;
			check_group_choice($t, $group, grep { $_->{id} ne q{} } readable_lines($t, $queue));
		}
	};
}

sub ddl
{
	my ($call, $model) = @_;
	return { sql => "SELECT broker_$call", is_ddl => 1, predict => sub { $model->(); q{} } };
}

sub op_alter_queue
{
	my ($t) = @_;
	my $name = pick(@QUEUES, @QUEUES, 'jobs');
	my ($on, $retention) = (pick(0, 1, 1), pick(0, 0, 0, 1));

	return ddl("alter_queue('$name', status => '$on', retention => '$retention')",
		sub { $t->update(queue => $name, on => $on, retention => $retention) });
}

sub op_service
{
	my ($t) = @_;
	my ($name, $queue, $contract, $choice) = (pick(@SERVICES), pick(@QUEUES), pick(@CONTRACTS), rand);
	my $service = $t->get(service => $name);

	return ddl(
		"create_service('$name', '$queue', ${\ array(@CONTRACTS)})",
		sub {
			$t->put(service => $name,
				{ name => $name, queue => $queue, accepts => { map { $_ => 1 } @CONTRACTS } });
		}) if !$service;
	return ddl("alter_service('$name', add_contracts => '{$contract}')",
		sub { $t->update(service => $name, accepts => { %{ $service->{accepts} }, $contract => 1 }) })
	  if !$service->{accepts}{$contract};
	return ddl("drop_service('$name')", sub { drop_service($t, $name) }) if $choice < 0.25;
	return ddl("alter_service('$name', drop_contracts => '{$contract}')",
		sub { drop_contract($t, $name, $contract) })
	  if $choice < 0.4;
	return ddl("alter_service('$name', '$queue')", sub { move_service($t, $name, $queue) });
}

sub op_priority
{
	my ($t) = @_;
	my @criteria = (pick(@CONTRACTS, '*'), pick(@SERVICES, ('*') x 9), pick(@SERVICES, '*'));
	my @rules = $t->all('priority');
	my ($name, $level) = ("@criteria", pick(1, 5, 8, 10));

	if (@rules > 7 || $t->get(priority => $name))
	{
		$name = pick(@rules)->{name};
		return ddl("drop_priority('$name')", sub { $t->put(priority => $name, undef) });
	}
	return ddl(
		"create_priority('$name', $level, " . join(', ', map { "nullif('$_', '*')" } @criteria) . ')',
		sub {
			die "42704\n" if $criteria[1] ne '*' && !$t->get(service => $criteria[1]);
			$t->put(priority => $name, { name => $name, local => $criteria[1], level => $level });
		});
}

sub op_switch
{
	my ($t) = @_;

	return ddl('enable()', sub { $t->put(switch => 'disabled', undef) }) if $t->get(switch => 'disabled');
	return pick_weighted(
		[ 3, ddl('disable()', sub { $t->put(switch => 'disabled', 1) }) ],
		[ 1, ddl('error_conversations()', sub { error_conversations($t) }) ],
		[ 1, ddl('new_identity()', sub { new_identity($t) }) ],
		[ 5, ddl("honor_priority('${\ pick(0, 1)}')", sub { }) ]);
}

sub op_purge
{
	my ($t) = @_;

	return {
		sql => "SELECT broker_purge('jobs')",
		is_ddl => 1,
		predict => sub {
			my @messages = grep { !$_->{side} } $t->all('message');

			$t->take_lock('queue jobs');
			$t->put(message => $_->{id}, undef) for @messages;
			scalar @messages;
		}
	};
}

sub random_operation
{
	my ($t) = @_;
	my $operation;

	$operation = pick_weighted(
		[ 24, \&op_begin ], [ 50, \&op_send ], [ 4, \&op_multicast ], [ 26, \&op_end ],
		[ 8, \&op_move ], [ 8, \&op_timer ], [ 12, \&op_enqueue ], [ 60, \&op_receive ],
		[ 6, \&op_get_group ], [ 8, \&op_alter_queue ], [ 10, \&op_service ], [ 6, \&op_priority ],
		[ 3, \&op_switch ], [ 1, \&op_purge ])->($t)
	  until $operation;
	return $operation;
}

1;
