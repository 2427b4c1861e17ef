# The wire format, written from docs/wire-format.md, for tests that play a peer.
package BrokerWire;

use strict;
use warnings;

use BrokerTest;
use Exporter qw(import);

our @EXPORT = qw(new_frame messages pack_frame deliver deliver_all create_tap set_reply
  captured_frames);

my $MAGIC = "SBW\1";
my $FRAME = 'C a a C a16 a16 a16 a16 q> q> q> q> q> q> q> Z* Z* Z* N/a N/a N/a N N/a';
my @FIELDS = qw(hops kind security flags conversation token to_broker from_broker sent_at lifetime
  acknowledged start start_stamp received received_stamp to_service from_service contract envelope
  salt extension count payload);
my $ANSWER = 'a a16 q> q> l> Z* N/a N/a';
my @ANSWER_FIELDS = qw(verdict broker received stamp code text extension seal);
my $POSTGRES_EPOCH = 946_684_800;

sub _random_id
{
	return pack 'C*', map { int rand 256 } 1 .. 16;
}

# new_frame(BROKER_ID, FIELD => VALUE, ...): the opening of a dialog without security.
sub new_frame
{
	my ($broker, %fields) = @_;

	return {
		(map { $_ => 0 } qw(acknowledged start start_stamp received received_stamp)),
		(map { $_ => _random_id() } qw(conversation token from_broker)),
		hops => 8,
		kind => 'm',
		security => 'n',
		flags => 1,
		to_broker => pack('H*', $broker =~ s/-//gr),
		sent_at => (time - $POSTGRES_EPOCH) * 1_000_000,
		lifetime => ~0 >> 1,
		from_service => 'stranger',
		contract => 'DEFAULT',
		envelope => q{},
		salt => q{},
		extension => q{},
		%fields
	};
}

# messages(TYPE, BODY...): a frame's count and payload. Every stamp is 1.
sub messages
{
	my ($type, @bodies) = @_;

	return (count => scalar @bodies, payload => join q{}, map { pack 'Z* q> N/a', $type, 1, $_ } @bodies);
}

sub pack_frame
{
	my ($frame, %changes) = @_;
	my %fields = (%$frame, %changes);

	return $MAGIC . pack $FRAME, @fields{@FIELDS};
}

sub _unpack_all
{
	my ($batch, $template, @fields) = @_;
	my @values = unpack "x4 ($template)*", $batch;
	my @items;

	while (@values)
	{
		my %item;
		@item{@fields} = splice @values, 0, scalar @fields;
		push @items, \%item;
	}
	return @items;
}

# A batch of one answer. What is left out is zero or empty.
sub _pack_answer
{
	my (%fields) = @_;
	my %answer = ((map { $_ => 0 } qw(received stamp code)), (map { $_ => q{} } qw(broker text extension seal)), %fields);

	return $MAGIC . pack $ANSWER, @answer{@ANSWER_FIELDS};
}

# deliver_all(NODE, BATCH...): the answers to those batches made into one, brought by the role "link".
sub deliver_all
{
	my ($node, @batches) = @_;
	my $batch = join q{}, $MAGIC, map { substr $_, length $MAGIC } @batches;
	my $reply = query($node, 'SET ROLE link; CALL broker.deliver(\'\\x' . unpack('H*', $batch) . q{')});

	return _unpack_all(pack('H*', substr $reply, 2), $ANSWER, @ANSWER_FIELDS);
}

# deliver(NODE, BATCH): the same, for a batch of one frame.
sub deliver
{
	my ($node, $batch) = @_;

	return (deliver_all($node, $batch))[0];
}

# set_reply(NODE, FIELD => VALUE, ...): what the tap answers from now on.
sub set_reply
{
	my ($node, %answer) = @_;

	query($node, q{UPDATE reply SET reply = '\x} . unpack('H*', _pack_answer(%answer)) . q{'}, dbname => 'tap');
	return;
}

# create_tap(NODE): a database "tap" that passes for a broker. It keeps each batch in
# "batches", and answers with what is in "reply".
sub create_tap
{
	my ($node) = @_;

	query($node, 'CREATE DATABASE tap');
	query(
		$node, q{
		CREATE TABLE batches (id serial, batch bytea);
		CREATE TABLE reply AS SELECT bytea '' AS reply;
		CREATE SCHEMA broker;
		GRANT USAGE ON SCHEMA broker TO link;
		CREATE PROCEDURE broker.deliver(INOUT batch bytea, more boolean) LANGUAGE sql SECURITY DEFINER
		AS 'INSERT INTO public.batches (batch) VALUES ($1); SELECT reply FROM public.reply';
	}, dbname => 'tap');
	return;
}

# captured_frames(NODE): those of the first batch that comes to the tap from now on.
sub captured_frames
{
	my ($node) = @_;

	query($node, 'DELETE FROM batches', dbname => 'tap');
	poll_until($node, 'SELECT count(*) > 0 FROM batches', 't', dbname => 'tap');
	my $batch = query($node, q{SELECT encode(batch, 'hex') FROM batches ORDER BY id LIMIT 1}, dbname => 'tap');
	return _unpack_all(pack('H*', $batch), $FRAME, @FIELDS);
}

1;
