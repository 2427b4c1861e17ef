# pgmq, loaded from the SQL script in the option "script". It receives with
# pop, which deletes at once, rather than with read and a later delete. Those two
# are its leases.
package Bench::Queue::Pgmq;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Queue';

use File::Basename qw(dirname);
use List::Util qw(first);

use Bench::Util qw(read_file);

sub label { return 'pgmq' }

# Takes the script itself, pgmq's source directory or an extension directory.
sub find_script
{
	my ($path) = @_;
	return $path if -f $path;

	my $version = _control_version($path) // 'unknown';
	my $script = first { -f } map { "$path/$_" } "pgmq--$version.sql",
	  'pgmq.sql', 'sql/pgmq.sql', 'pgmq-extension/sql/pgmq.sql';
	return $script // die "PGMQ: found no pgmq script at $path\n";
}

sub version
{
	my ($script) = @_;
	my ($named) = $script =~ /pgmq--([\d.]+)\.sql\z/;

	return $named // _control_version(dirname($script))
	  // _control_version(dirname($script) . '/..') // 'of unknown version';
}

sub _control_version
{
	my ($directory) = @_;
	my $path = "$directory/pgmq.control";
	my ($version) =
	  -f $path ? read_file($path) =~ /^default_version\s*=\s*'(.*?)'/m : ();
	return $version;
}

sub create
{
	my ($self) = @_;
	my $owner = $self->owner;

	$owner->query(read_file($self->{script}))
	  if !defined $owner->value(q{SELECT to_regclass('pgmq.meta')});
	$owner->query("SELECT pgmq.create('$self->{name}')");
	$self->{pops_batches} = $owner->value(q{SELECT to_regprocedure('pgmq.pop(text, integer)')});
	$self->copy_vacuum_options;
	return;
}

sub tables { my ($self) = @_; return "pgmq.q_$self->{name}" }

sub send_sql
{
	my ($self, $count) = @_;

	return "SELECT pgmq.send('$self->{name}', :body::jsonb)" if $count eq '1';
	return sprintf q{SELECT min(id) FROM pgmq.send_batch('%s', %s) AS id},
	  $self->{name}, $self->bodies_sql($count, 'jsonb');
}

sub receive_sql
{
	my ($self, $count) = @_;
	my $queue = "'$self->{name}'";
	my $select = 'SELECT msg_id, message FROM';

	return "$select pgmq.pop($queue)" if $count == 1;
	return "$select pgmq.pop($queue, $count)" if $self->{pops_batches};
	return "WITH batch AS ($select pgmq.read($queue, 30, $count)) $select batch "
	  . "JOIN pgmq.delete($queue, ARRAY(SELECT msg_id FROM batch)) AS id ON id = msg_id";
}

sub lease_sql
{
	my ($self, $count) = @_;
	my $columns =
	  $count == 1 ? 'msg_id AS token, message' : 'array_agg(msg_id) AS token, array_agg(message) AS bodies';

	return "SELECT $columns FROM pgmq.read('$self->{name}', 30, $count)";
}

sub ack_sql
{
	my ($self, $count) = @_;

	return "SELECT 1 AS ended WHERE pgmq.delete('$self->{name}', :got_token::bigint)" if $count == 1;
	return "SELECT 1 AS ended FROM pgmq.delete('$self->{name}', :got_token::bigint[]) HAVING count(*) = $count";
}

1;
