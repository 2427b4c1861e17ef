# Publishes to one subscriber, beside few and beside very many subscriptions
# that do not match.
package Bench::Case::Topic;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Case';

use List::Util qw(min);

use Bench::Queue::Topic;
use Bench::Rounds qw(rates);
use Bench::Row qw(rate_ratio);
use Bench::Util qw(expect_count figure);
use Bench::Workload qw(sending);

my $FEW = 10;
my $QUEUES = 100;

# The subject is order.created.eu. Most of these match it up to their numbered word.
my $SHAPES = '{other%s.#,order.other%s.*,order.created.other%s,order.*.other%s,*.created.other%s,#.other%s,order.#.other%s,order.created.eu.other%s}';

sub name { return 'topic' }

sub title { return 'Topics' }

sub measure
{
	my ($self) = @_;
	my $many = $self->{settings}{subscriptions};
	my @rates = rates($self->{settings}, map { sending($self->_new_topic($_), $self->pinning) } $many, $FEW);

	return rate_ratio('publish beside ' . figure($many) . " subscriptions that do not match / $FEW",
		@rates, target => [ 'at least', 0.9 ]);
}

sub _new_topic
{
	my ($self, $count) = @_;
	my $queue = Bench::Queue::Topic->new($self->new_database, subject => 'order.created.eu', pattern => 'order.*.eu');
	my $owner = $queue->owner;
	my $queues = min($count, $QUEUES);

	$owner->query("SELECT broker_create_queue('other_' || n) FROM generate_series(0, $queues - 1) n");
	$owner->query(
		"SELECT broker_subscribe('${\ $queue->topic}', ('other_' || n % $queues)::regclass,
			format(shapes[1 + n % cardinality(shapes)], n))
		FROM generate_series(1, $count) n, CAST('$SHAPES' AS text[]) shapes");
	expect_count('subscriptions', $owner->value('SELECT count(*) FROM broker.subscriptions'), $count + 1);
	$queue->database->settle;
	return $queue;
}

1;
