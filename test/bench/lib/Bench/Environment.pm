# Describes what a run's figures depend on: hardware, versions and settings.
package Bench::Environment;

use strict;
use warnings FATAL => 'all';

use POSIX qw(strftime);

use Bench::Cluster;
use Bench::Queue::Pgmq;
use Bench::Queue::PgQ;
use Bench::System;
use Bench::Util qw(plural);

# Returns a list of [heading, text].
sub describe
{
	my ($settings) = @_;
	my %configuration = Bench::Cluster::configuration($settings);
	my $rounds = sprintf '%s of up to %s s a side, single clients %s',
	  plural($settings->{rounds}, 'round'), $settings->{seconds},
	  $settings->{pin} ? 'pinned to one CPU with their backend' : 'not pinned';

	return [
		[ Command => $settings->{quick} ? '`make bench-quick`' : '`make bench`' ],
		[ Date => strftime('%Y-%m-%d', gmtime) ],
		[ Hardware => Bench::System::hardware() ],
		[ Versions => _versions($settings) ],
		[
			Settings => join ', ',
			map { "`$_ = $configuration{$_}`" } sort keys %configuration
		],
		[ Rounds => $rounds ]
	];
}

sub _versions
{
	my ($settings) = @_;
	my $cluster = Bench::Cluster->start($settings);
	my ($server) = split q{ }, $cluster->admin->value('SHOW server_version');
	my ($broker) = $cluster->admin->column(
		q{SELECT default_version FROM pg_available_extensions WHERE name = 'broker'});
	my $pgq = Bench::Queue::PgQ::available_version($cluster);

	$cluster->remove;
	die "broker is not installed in the PostgreSQL on PATH\n" if !$broker;
	warn "PgQ is not installed, so its comparisons are left out\n" if !$pgq;
	return join ', ', "PostgreSQL $server", "broker $broker",
	  ($pgq ? "PgQ $pgq" : ()),
	  ($settings->{pgmq} ? 'pgmq ' . Bench::Queue::Pgmq::version($settings->{pgmq}) : ());
}

1;
