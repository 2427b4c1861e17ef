# pg_upgrade, with a backlog and with timers that fall due while it runs.

use strict;
use warnings;

use BrokerFixtures;
use BrokerTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $new_bindir = $ENV{BROKER_NEW_BINDIR};
my $old = new_node('old', settings => { max_worker_processes => 0 });

leave_work($old);
system_or_bail(qw(openssl req -x509 -newkey rsa:2048 -nodes -days 365 -subj /CN=own),
	'-keyout', $old->data_dir . '/own.key', '-out', $old->data_dir . '/own.crt');
query($old, q{SELECT broker_create_certificate('own', pg_read_file('own.crt'), pg_read_file('own.key'))});

# PostgreSQL 15.20 gives every column of every table an option that 18.6 rejects, so no
# database with a table can be upgraded from the one to the other as it is.
query(
	$old, q{
	UPDATE pg_attribute SET attoptions = NULL
	WHERE cardinality(attoptions) = 1 AND attoptions[1] LIKE 'pg_attver=%'}
) if index(slurp_file("$new_bindir/pg_dump"), 'pg_attver') < 0;

query($old, 'CREATE DATABASE clone TEMPLATE postgres', dbname => 'template1');
my $state = broker_state($old);
stop_quietly($old, qr/short of background worker slots/);

# These helpers know how to run only the older version, so the newer is run directly.
my $new = PostgreSQL::Test::Cluster->new('new');
my $data = $new->data_dir;
my $checksums = (run_command([ "$new_bindir/initdb", '--help' ]))[0] =~ /(--no-data-checksums)/;

command_ok(
	[
		"$new_bindir/initdb", '--no-sync', '--encoding=UTF8', '--no-locale', '--auth=trust',
		$checksums ? '--no-data-checksums' : (), '-D', $data
	],
	'initdb');
$new->append_conf(
	'postgresql.conf', qq{
	listen_addresses = ''
	unix_socket_directories = '${\ $new->host}'
	port = ${\ $new->port}
	fsync = off});

# Workers could run in both servers while pg_upgrade has them up, and must not.
$_->append_conf('postgresql.conf', "shared_preload_libraries = broker\nmax_worker_processes = 8")
  for $old, $new;
chdir $new->basedir or die "could not change directory: $!";
command_ok(
	[
		"$new_bindir/pg_upgrade", '--no-sync',
		'--old-bindir' => $old->config_data('--bindir'),
		'--new-bindir' => $new_bindir,
		'--old-datadir' => $old->data_dir,
		'--new-datadir' => $data,
		'--old-port' => $old->port,
		'--new-port' => $new->port,
		'--socketdir' => $new->host
	],
	'pg_upgrade');

# It removes its logs when it succeeds.
note("$_:\n", slurp_file($_)) for glob "$data/pg_upgrade_output.d/*/log/*.log";
chdir '/' or die "could not change directory: $!";

sub pg_ctl
{
	return system_or_bail("$new_bindir/pg_ctl", '-w', '-D', $data, '-l', $new->logfile, @_);
}

END
{
	local $? = $?;
	system("$new_bindir/pg_ctl", '-D', $data, '-m', 'immediate', 'stop')
	  if $data && -e "$data/postmaster.pid";
}

pg_ctl('start', '-o', '-c max_worker_processes=0');
cmp_ok(query($new, 'SHOW server_version_num') / 10000, '>', $old->pg_version->major + 1, 'the server is newer');
is(broker_state($new), $state, 'everything is as it was, and no worker has run');
is(query($new, 'SELECT has_moved FROM broker.databases'), 'f', 'an upgrade is not a move');
is(query($new, 'SELECT has_moved FROM broker.databases', dbname => 'clone'), 't', 'and does not hide one');
is( query(
		$new, q{
		SELECT has_private_key FROM broker.certificates;
		SELECT code FROM broker_health() WHERE code = 'private_key_missing'}),
	't', 'a private key can still be decrypted');
pg_ctl('stop');

pg_ctl('start');
work_resumes($new, 'upgraded, unprompted');
dialogs_carry_on($new, 'upgraded');
is( query(
		$new, q{
		ALTER VIEW jobs RENAME TO chores;
		SELECT name FROM broker.service_queues WHERE queue = 'chores'::regclass}),
	'chores', 'queues still follow their views');

# The list of tables to dump must have survived.
my $dump = $new->basedir . '/dump';
query($new, 'CREATE DATABASE restored');
command_ok([ "$new_bindir/pg_dump", '-Fc', '-f', $dump, $new->connstr('postgres') ], 'dump');
command_ok([ "$new_bindir/pg_restore", '-d', $new->connstr('restored'), $dump ], 'restore');
is(query($new, 'SELECT count(*) FROM target_queue', dbname => 'restored'),
	2, 'a dump of the upgraded database has its messages');

pg_ctl('stop');
stop_quietly($new);

done_testing();
