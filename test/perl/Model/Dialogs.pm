# What the manual says of dialogs and of changes to their definitions, on the tables of a
# Model::Transaction.  A function dies with the SQLSTATE that the server must raise.
#
# The sides of dialog 7 are "7i" and "7t".  A side's row is deleted when it has ended.  What
# it has heard from the other side is in the tables "errored", "hung_up" and "vanished".
package Model::Dialogs;

use strict;
use warnings;

use Exporter qw(import);
use List::Util qw(any);

our @EXPORT = qw(
  post dialog_of state_of queue_of members_of lock_side
  begin_dialog send_messages end_dialog clean_up move_dialog set_timer
  move_service drop_contract drop_service error_conversations new_identity
  background_jobs);

my %SENDERS = (
	DEFAULT => { DEFAULT => 'it' },
	strict => { request => 'i', blank => 'it' });

my $arrivals = 0;

sub dialog_of { my ($id) = @_; return substr $id, 0, -1 }
sub far_id { my ($id) = @_; return $id =~ tr/it/ti/r }

sub queue_of
{
	my ($t, $service) = @_;
	return $t->get(queue => $t->get(service => $service)->{queue});
}

sub members_of
{
	my ($t, $group) = @_;
	return grep { $_->{group} eq $group } $t->all('side');
}

sub state_of
{
	my ($t, $side) = @_;

	return 'DO' if $side->{ending};
	return 'ER' if $t->get(errored => $side->{id}) || $side->{expired};
	return 'DI' if $t->get(hung_up => $side->{id});
	return $side->{id} =~ /i/ && !$side->{sent} ? 'SO' : 'CO';
}

# Locks a side's group, and returns the side if it is in one of the states.
sub lock_side
{
	my ($t, $id, @states) = @_;
	my $side = $t->get(side => $id) or die "SB001\n";

	$t->take_lock("group $side->{group}");
	die "SB002\n" if @states && !any { $_ eq state_of($t, $side) } @states;
	return $side;
}

# Adds a message for a side or, with "queue" for "side", a one-way message.
sub post
{
	my ($t, %message) = @_;
	my $id = sprintf '%09d', ++$arrivals;

	return $t->put(message => $id, { status => 1, body => q{}, %message, id => $id });
}

sub post_to_open_side
{
	my ($t, $id, %message) = @_;
	my $side = $t->get(side => $id);

	post($t, %message, side => $id, priority => $side->{priority}) if $side && !$side->{ending};
	return;
}

sub purge_side
{
	my ($t, $id) = @_;

	$t->put(message => $_->{id}, undef) for grep { ($_->{side} // q{}) eq $id } $t->all('message');
	return;
}

sub close_side
{
	my ($t, $id, $news) = @_;

	purge_side($t, $id);
	$t->put($news => far_id($id), 1) if $t->get(side => $id)->{has_peer};
	$t->put(side => $id, undef);
	return;
}

sub fail_dialog
{
	my ($t, $id, $code, $far_code) = @_;
	my $side = $t->get(side => $id);

	return if $t->get(errored => $id) || $side->{expired};
	$t->put(errored => $_, 1) for $id, far_id($id);
	post_to_open_side($t, $id, type => 'Error', body => $code);
	post_to_open_side($t, far_id($id), type => 'Error', body => $far_code // $code);
	return;
}

sub create_side
{
	my ($t, %side) = @_;
	my @rules;

	for my $contract ($side{contract}, '*')
	{
		for my $local ($side{service}, '*')
		{
			push @rules, map { $t->get(priority => "$contract $local $_") // () } $side{far_service}, '*';
		}
	}
	$t->take_lock("group $side{group}");
	return $t->put(side => $side{id},
		{ %side, sent => 0, held => [], priority => @rules ? $rules[0]{level} : 5 });
}

sub check_group_service
{
	my ($t, $group, $service) = @_;

	die "22023\n" if any { $_->{service} ne $service } members_of($t, $group);
	return;
}

# The side has id, service, far_service and contract, and may have group, related and expired.
sub begin_dialog
{
	my ($t, %side) = @_;

	die "42704\n" if !$t->get(service => $side{service});
	$side{group} = lock_side($t, $side{related})->{group} if $side{related};
	$side{group} //= $side{id};
	check_group_service($t, $side{group}, $side{service});
	create_side($t, %side, expiry_due => $side{expired});
	return;
}

sub far_service
{
	my ($t, $side) = @_;

	return if $side->{has_peer} && !$t->get(side => far_id($side->{id}));
	return $t->get(service => $side->{far_service});
}

sub is_cut_off
{
	my ($t, $id) = @_;
	return $t->get(errored => $id) || $t->get(hung_up => $id);
}

sub can_deliver
{
	my ($t, $side) = @_;
	my $far = far_service($t, $side);

	return 0 if is_cut_off($t, $side->{id}) || $t->get(switch => 'disabled');
	return $t->get(vanished => $side->{id}) || ($far && queue_of($t, $far->{name})->{on});
}

# Hands one message to the other side.  Returns the codes of the Errors if that refuses it.
sub arrive
{
	my ($t, $side, $message) = @_;
	my $far = $t->get(side => far_id($side->{id}));

	if ($side->{has_peer})
	{
		return -8462 if $t->get(vanished => $side->{id}) && !$message->{is_last};
		return if !$far || $far->{ending};
	}
	elsif (!far_service($t, $side)->{accepts}{ $side->{contract} })
	{
		return -8408;
	}
	return (-8430, -8499) if $message->{type} eq 'blank' && $message->{body} ne q{};

	if (!$side->{has_peer})
	{
		$t->update(side => $side->{id}, has_peer => 1);
		create_side(
			$t,
			id => far_id($side->{id}),
			group => far_id($side->{id}),
			service => $side->{far_service},
			far_service => $side->{service},
			contract => $side->{contract},
			has_peer => 1);
	}
	post_to_open_side($t, far_id($side->{id}), %$message);
	return;
}

# Delivers what the side holds, as far as it can.  Its last message closes it.
sub deliver
{
	my ($t, $id) = @_;

	while (my $side = $t->get(side => $id))
	{
		my ($message, @rest) = @{ $side->{held} };

		return close_side($t, $id, 'hung_up') if $side->{ending} && is_cut_off($t, $id);
		return if !$message || !can_deliver($t, $side);
		if (my @codes = arrive($t, $side, $message))
		{
			fail_dialog($t, $id, @codes);
			next;
		}
		$t->update(side => $id, held => \@rest);
		close_side($t, $id, $message->{type} eq 'Error' ? 'errored' : 'hung_up')
		  if $message->{is_last};
	}
	return;
}

sub transmit
{
	my ($t, $id, @messages) = @_;
	my $side = $t->get(side => $id);
	my $sent = $side->{sent};

	@messages = map { +{ body => q{}, %$_, number => $sent++ } } @messages;
	$t->update(side => $id, sent => $sent, held => [ @{ $side->{held} }, @messages ]);
	deliver($t, $id);
	$side = $t->get(side => $id);
	$t->update(side => $id, has_held => 1) if $side && @{ $side->{held} };
	return;
}

# Returns the sequence number of the first.
sub send_messages
{
	my ($t, $id, $type, @bodies) = @_;
	my $side = lock_side($t, $id, qw(SO CO));
	my $queue = queue_of($t, $side->{service});

	die "SB003\n" if index($SENDERS{ $side->{contract} }{$type} // q{}, substr $id, -1) < 0;
	if ($queue->{retention})
	{
		die "SB004\n" if !$queue->{on};
		post_to_open_side($t, $id, status => 3, type => $type, body => $_) for @bodies;
	}
	transmit($t, $id, map { +{ type => $type, body => $_ } } @bodies);
	return $side->{sent};
}

sub end_dialog
{
	my ($t, $id, $error) = @_;
	my $side = lock_side($t, $id, qw(SO CO DI ER));

	return close_side($t, $id, 'hung_up')
	  if state_of($t, $side) ne 'CO' || ($error && !$side->{has_peer});

	purge_side($t, $id);
	$t->update(side => $id, ending => 1, timer => 0, $error ? (held => []) : ());
	transmit($t, $id,
		{ is_last => 1, $error ? (type => 'Error', body => $error) : (type => 'EndDialog') });
	return;
}

sub clean_up
{
	my ($t, $id) = @_;

	lock_side($t, $id);
	return close_side($t, $id, 'vanished');
}

sub move_dialog
{
	my ($t, $id, $group) = @_;
	my $side = lock_side($t, $id, qw(SO CO DI));

	die "SB001\n" if !members_of($t, $group);
	check_group_service($t, $group, $side->{service});
	$t->take_lock("group $group");
	$t->update(side => $id, group => $group);
	return;
}

# The timer is "soon", and fires once it is committed, or "never".
sub set_timer
{
	my ($t, $id, $when) = @_;

	lock_side($t, $id, qw(SO CO));
	$t->update(side => $id, timer => $when);
	return;
}

# Keeps the housekeeper away from the service's queue, and returns the service's sides.
sub lock_service
{
	my ($t, $name) = @_;

	$t->take_lock('queue ' . queue_of($t, $name)->{name});
	return grep { $_->{service} eq $name } $t->all('side');
}

sub move_service
{
	my ($t, $name, $queue) = @_;
	my %moves = map { $_->{id} => 1 } lock_service($t, $name);

	return if $queue eq queue_of($t, $name)->{name};
	$t->update(service => $name, queue => $queue);

	# An older snapshot does not see them in their new place.
	$t->update(message => $_->{id}) for grep { $moves{ $_->{side} // q{} } } $t->all('message');
	return;
}

sub drop_contract
{
	my ($t, $name, $contract) = @_;

	for my $side (grep { $_->{id} =~ /t/ && $_->{contract} eq $contract } lock_service($t, $name))
	{
		fail_dialog($t, lock_side($t, $side->{id})->{id}, -8469);
	}
	$t->update(service => $name,
		accepts => { %{ $t->get(service => $name)->{accepts} }, $contract => 0 });
	return;
}

sub drop_service
{
	my ($t, $name) = @_;

	die "2BP01\n" if any { $_->{local} eq $name } $t->all('priority');
	for my $id (map { $_->{id} } lock_service($t, $name))
	{
		my $far = $t->get(side => far_id($id));
		my $tells = state_of($t, lock_side($t, $id)) =~ /CO|DO/ && $far && !$far->{ending};

		post_to_open_side($t, $far->{id}, type => 'Error', body => -8470) if $tells;
		close_side($t, $id, $tells ? 'errored' : 'hung_up');
	}
	$t->put(service => $name, undef);
	return;
}

sub lock_everything
{
	my ($t) = @_;

	$t->put(switch => 'disabled', undef);
	return map { $_->{id} } map { lock_service($t, $_->{name}) } $t->all('service');
}

sub error_conversations
{
	my ($t) = @_;

	fail_dialog($t, lock_side($t, $_)->{id}, -9719) for lock_everything($t);
	return;
}

sub new_identity
{
	my ($t) = @_;

	clean_up($t, $_) for lock_everything($t);
	return;
}

sub fire
{
	my ($t, $id, $alarm, %message) = @_;

	$t->update(side => $id, $alarm => 0);
	post_to_open_side($t, $id, %message) if !$t->get(errored => $id);
	return;
}

# What the housekeeper can do for a dialog now, in any order, as a list of functions.
sub background_jobs
{
	my ($t, $dialog) = @_;
	my @jobs;

	for my $side (map { $t->get(side => "$dialog$_") // () } qw(i t))
	{
		my $id = $side->{id};
		my $far = far_service($t, $side);

		next if $t->is_locked('queue ' . queue_of($t, $side->{service})->{name});
		push @jobs, sub { fire($t, $id, 'timer', type => 'DialogTimer') }
		  if ($side->{timer} // q{}) eq 'soon';
		push @jobs, sub { fire($t, $id, 'expiry_due', type => 'Error', body => -8489) }
		  if $side->{expiry_due};

		next if !@{ $side->{held} } || $t->is_locked("group $side->{group}");
		next if $far && $t->is_locked("queue $far->{queue}");
		push @jobs, sub { deliver($t, $id) }
		  if can_deliver($t, $side) || ($side->{ending} && is_cut_off($t, $id));
	}
	return @jobs;
}

1;
