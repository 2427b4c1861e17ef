# What a receive must return, worked out from a plain list of a queue's rows.
#
# A row is a hash of id, lane, place, line, position and group.  Line and group are empty
# for a message without a key.  The caller leaves out the rows that other transactions
# have taken or locked, and sets "unseen" on those that its snapshot does not see.
package ReceiveModel;

use strict;
use warnings;

use Exporter qw(import);

our @EXPORT = qw(messages_of_group next_group expected_messages choice_is_open);

sub _in_lane_order
{
	my @rows = sort { $a->{lane} <=> $b->{lane} || $a->{place} <=> $b->{place} } @_;

	return @rows;
}

# One line after another, in falling priority, which differs among the dialogs of a group.
# Nothing overtakes an unseen message.
sub messages_of_group
{
	my ($rows, $group) = @_;
	my @members = grep { $_->{group} eq $group } @$rows;
	my (%done, @messages);

	for my $line (grep { !$done{$_}++ } map { $_->{line} } _in_lane_order(@members))
	{
		for my $row (sort { $a->{position} <=> $b->{position} }
			grep { $_->{line} eq $line } @members)
		{
			last if $row->{unseen};
			push @messages, $row;
		}
	}
	return @messages;
}

# The messages of the group that an unfiltered receive turns to.  Those without a key
# count as one group.
sub next_group
{
	my ($rows) = @_;
	my @seen = _in_lane_order(grep { !$_->{unseen} } @$rows);

	for my $row (@seen)
	{
		return grep { $_->{line} eq q{} } @seen if $row->{line} eq q{};

		my @messages = messages_of_group($rows, $row->{group});
		return @messages if @messages;
	}
	return;
}

# All that an unfiltered receive with no "top" would return.
sub expected_messages
{
	my ($rows, $max_groups) = @_;
	my (%taken, @messages);

	for (1 .. $max_groups)
	{
		my @group = next_group([ grep { !$taken{ $_->{id} } } @$rows ]) or last;

		$taken{ $_->{id} } = 1 for @group;
		push @messages, @group;
	}
	return @messages;
}

# A message that the snapshot does not see may or may not give its group a turn.  Could
# that change the order in which the groups are taken?
sub choice_is_open
{
	my ($rows) = @_;
	my %readable = map { $_->{group} => 1 } grep { !$_->{unseen} && $_->{line} ne q{} } @$rows;
	my %met;

	return scalar grep { !$met{ $_->{group} }++ && $_->{unseen} && $readable{ $_->{group} } }
	  _in_lane_order(@$rows);
}

1;
