# A session with a throw-away cluster, over its socket and without a password.
#
# It speaks the wire protocol itself because Perl has no core driver, and psql
# can neither time a wake-up to the microsecond nor bind a binary value.
package Bench::Connection;

use strict;
use warnings FATAL => 'all';

use IO::Socket::UNIX;
use Socket qw(MSG_NOSIGNAL SOL_SOCKET SO_RCVTIMEO);

my $PROTOCOL_3_0 = 3 << 16;
my $BINARY = 1;
my $SILENCE_LIMIT = 330;    # seconds; just over the statement_timeout

sub new
{
	my ($class, $path, %parameters) = @_;
	my $socket = IO::Socket::UNIX->new(Peer => $path)
	  or die "could not connect to $path: $!\n";
	my $self = bless { socket => $socket, input => q{}, notifications => [] }, $class;

	$socket->setsockopt(SOL_SOCKET, SO_RCVTIMEO, pack('l!l!', $SILENCE_LIMIT, 0));
	$self->_write(_message(q{}, pack('N(Z*)*', $PROTOCOL_3_0, %parameters, q{})));
	$self->result;
	return $self;
}

sub pid { my ($self) = @_; return $self->{pid} }

# Returns the rows of all the statements, each a reference to its values.
sub query
{
	my ($self, $sql) = @_;
	$self->start_query($sql);
	return $self->result;
}

sub value
{
	my ($self, $sql) = @_;
	my ($row) = $self->query($sql) or die "no row from: $sql\n";
	return $row->[0];
}

sub column
{
	my ($self, $sql) = @_;
	return map { $_->[0] } $self->query($sql);
}

sub start_query
{
	my ($self, $sql) = @_;
	$self->{sql} = $sql;
	$self->_write(_message('Q', "$sql\0"));
	return;
}

sub prepare
{
	my ($self, $name, $sql) = @_;
	$self->{sql} = $sql;
	$self->_write(_message('P', pack('Z*Z*n', $name, $sql, 0)) . _message('S', q{}));
	$self->result;
	return;
}

# Parameters and results of a prepared statement are in binary format.
sub execute
{
	my ($self, $name, @parameters) = @_;
	$self->start_execute($name, @parameters);
	return $self->result;
}

sub start_execute
{
	my ($self, $name, @parameters) = @_;
	my $bind = pack 'Z*Z* nn n/(N/a*)', q{}, $name, 1, $BINARY, @parameters;

	$self->{sql} = "EXECUTE $name";
	$self->_write(_message('B', $bind . pack('nn', 1, $BINARY))
		  . _message('E', pack('Z*N', q{}, 0))
		  . _message('S', q{}));
	return;
}

# Waits for the end of what was started, and returns its rows.
sub result
{
	my ($self) = @_;
	my @rows;

	while (1)
	{
		my ($type, $body) = $self->_read;
		last if $type eq 'Z';
		push @rows, _row($body) if $type eq 'D';
	}
	return @rows;
}

sub has_input
{
	my ($self, $timeout) = @_;
	my $sockets = q{};

	return 1 if length $self->{input};
	vec($sockets, fileno $self->{socket}, 1) = 1;
	return select($sockets, undef, undef, $timeout) > 0;
}

# Returns the notifications so far, as { pid, payload }, or waits for one.
sub notifications
{
	my ($self, $timeout) = @_;
	$self->_read while !@{ $self->{notifications} } && $self->has_input($timeout);
	return splice @{ $self->{notifications} };
}

sub _message
{
	my ($type, $body) = @_;
	return $type . pack('N', 4 + length $body) . $body;
}

sub _row
{
	my ($body) = @_;
	my ($offset, @values) = (2);

	for (1 .. unpack 'n', $body)
	{
		my $length = unpack 'l>', substr $body, $offset, 4;
		push @values, $length < 0 ? undef : substr $body, $offset + 4, $length;
		$offset += 4 + ($length < 0 ? 0 : $length);
	}
	return \@values;
}

sub _write
{
	my ($self, $bytes) = @_;
	my $sent = 0;

	# A closed connection fails one case, where SIGPIPE would end the run.
	while ($sent < length $bytes)
	{
		$sent += send($self->{socket}, substr($bytes, $sent), MSG_NOSIGNAL)
		  // die "could not write to the server: $!\n";
	}
	return;
}

# Returns the next message, having dealt with those that may come at any time.
sub _read
{
	my ($self) = @_;

	$self->_fill(5);
	my ($type, $length) = unpack 'aN', $self->{input};
	$self->_fill(1 + $length);
	my $body = substr substr($self->{input}, 0, 1 + $length, q{}), 5;

	if ($type eq 'A')
	{
		my ($pid, undef, $payload) = unpack 'NZ*Z*', $body;
		push @{ $self->{notifications} }, { pid => $pid, payload => $payload };
	}
	$self->{pid} = unpack 'N', $body if $type eq 'K';
	warn $self->_describe($body) if $type eq 'N';
	die $self->_describe($body) if $type eq 'E';
	return ($type, $body);
}

sub _fill
{
	my ($self, $length) = @_;

	while (length $self->{input} < $length)
	{
		my $read = sysread $self->{socket}, $self->{input}, 65_536, length $self->{input};
		die "could not read from the server: $!\n" if !defined $read;
		die "the server closed the connection\n" if $read == 0;
	}
	return;
}

sub _describe
{
	my ($self, $body) = @_;
	my %field = $body =~ /([^\0])([^\0]*)\0/g;
	my $statement = substr $self->{sql} // 'connect', 0, 200;

	return "$field{S}: $field{M}\n  in: $statement\n";
}

1;
