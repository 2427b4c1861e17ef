# Small queries on the views, where the server would compile any query against where it
# compiles none.
package Bench::Case::Views;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Case';

use Time::HiRes qw(time);

use Bench::Queue::Dialog;
use Bench::Rounds qw(alternate);
use Bench::Row qw(cost_ratio);
use Bench::Util qw(figure);

sub name { return 'views' }

sub title { return 'Views and JIT' }

sub measure
{
	my ($self) = @_;
	my $dialogs = $self->{settings}{view_dialogs};
	my $queue = Bench::Queue::Dialog->new($self->new_database, lines => $dialogs);
	my $admin = $queue->database->admin;
	my @views = (
		$queue->name,
		$admin->column(q{SELECT oid::regclass::text FROM pg_class WHERE relnamespace = 'broker'::regnamespace AND relkind = 'v'}));

	$queue->database->settle;
	$admin->query('SET enable_seqscan = on; SET jit_above_cost = 0');
	my $can_compile = $admin->value(q{SELECT pg_jit_available()::integer FROM set_config('jit', 'on', false)});
	my @sides = map { _side($admin, $_, @views) } qw(on off);

	$_->() for @sides;
	return cost_ratio(
		sprintf('time for a row of each view, %s dialogs, jit_above_cost = 0 / JIT off', figure($dialogs)),
		alternate($self->{settings}, @sides), 'ms',
		target => [ 'at most', 1.2 ],
		$can_compile ? () : (fault => 'the server has no JIT'));
}

sub _side
{
	my ($session, $jit, @views) = @_;

	return sub {
		$session->query("SET jit = $jit");
		my $start = time;
		$session->query("TABLE $_ LIMIT 1") for (@views) x 10;
		return 100 * (time - $start);
	};
}

1;
