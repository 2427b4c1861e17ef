# The network in front of a server: a loopback port that leads to it.
package Torture::Proxy;

use strict;
use warnings;

use IO::Select;
use IO::Socket::INET;
use Socket qw(IPPROTO_TCP TCP_NODELAY);
use Torture::Process;

my $last_port = 25_432;

# It refuses connections until it is given a server.
sub new { my ($class, $log) = @_; return bless { port => ++$last_port, log => $log }, $class }

# All proxies have the same host.
sub host { return loopback_address(255) }
sub port { my ($self) = @_; return $self->{port} }

sub stop
{
	my ($self) = @_;

	kill_family($_) for delete $self->{pid} // ();
	return;
}

sub lead_to
{
	my ($self, $server) = @_;

	$self->stop;
	my $listener = IO::Socket::INET->new(LocalAddr => host(), LocalPort => $self->{port}, ReuseAddr => 1, Listen => 16)
	  or die "could not listen: $!\n";
	local $SIG{USR1} = local $SIG{USR2} = 'IGNORE';
	$self->{pid} = spawn($self->{log}, sub { _serve($listener, $server->address) });
	return;
}

# Closes every connection, wherever in a message it is.
sub cut { my ($self) = @_; return kill USR1 => $self->{pid} }

# Until the next cut, requests get through and answers are lost.
sub lose_answers { my ($self) = @_; return kill USR2 => $self->{pid} }

# A connection is two ends, each with the bytes that wait to be written to it.
sub _accept
{
	my ($listener, $address) = @_;
	my $client = { socket => scalar $listener->accept, output => q{} };
	my $server = { socket => IO::Socket::INET->new($address), output => q{}, is_server => 1 };

	return if !$client->{socket} || !$server->{socket};
	$_->{socket}->blocking(0) for $client, $server;
	setsockopt $_->{socket}, IPPROTO_TCP, TCP_NODELAY, 1 for $client, $server;
	($client->{other}, $server->{other}) = ($server->{socket}, $client->{socket});
	return map { $_->{socket} => $_ } $client, $server;
}

sub _serve
{
	my ($listener, $address) = @_;
	my ($must_cut, $loses_answers, %ends);

	local $SIG{USR1} = sub { $must_cut = 1 };
	local $SIG{USR2} = sub { $loses_answers = 1 };
	local $SIG{PIPE} = 'IGNORE';

	while (getppid != 1)
	{
		# An end is read only when all that was last read from it has been passed on.
		my ($readable, $writable) = IO::Select->select(
			IO::Select->new($listener, map { $_->{other} } grep { $_->{output} eq q{} } values %ends),
			IO::Select->new(map { $_->{socket} } grep { $_->{output} ne q{} } values %ends),
			undef, 1);

		for my $socket (@{ $readable // [] })
		{
			%ends = (%ends, _accept($listener, $address)) if $socket == $listener;
			my $end = $ends{$socket} or next;
			my $bytes;

			if (!sysread $socket, $bytes, 16_384)
			{
				delete @ends{ $socket, $end->{other} };
			}
			elsif (!($loses_answers && $end->{is_server}))
			{
				$ends{ $end->{other} }{output} = $bytes;
			}
		}
		for my $end (map { $ends{$_} // () } @{ $writable // [] })
		{
			my $written = syswrite $end->{socket}, $end->{output};

			substr $end->{output}, 0, $written // length $end->{output}, q{};
		}
		($must_cut, $loses_answers, %ends) = () if $must_cut;
	}
	return 1;
}

1;
