# Subscribes, unsubscribes and publishes at random, and compares the queues that get each job
# with a model of AMQP's patterns.  BROKER_TEST_SEED repeats a run, and BROKER_TEST_STEPS sets its length.
use strict;
use warnings;

use BrokerRandom;
use BrokerSession;
use BrokerTest;
use Test::More;

my $steps = $ENV{BROKER_TEST_STEPS} // 2500;
my @QUEUES = map { "queue_$_" } 0 .. 7;
my @TOPICS = qw(news weather);

# The rare words begin like a common one, sort on either side of a dot, or mean something to LIKE.
my @WORDS = (('a', 'b') x 8, 'A', 'ab', 'a-', 'a/', 'a b', '%', '_', "\xc3\xa9");

# Each filter, and what it says of a job with that size and urgency.  A job without a size is no JSON.
my %FILTERS = (
	q{} => sub { 1 },
	'$.body.size > 5' => sub { ($_[0] // 0) > 5 },
	'$.headers.urgent == true' => sub { $_[1] },
	'$.body == null' => sub { !defined $_[0] },
	'strict $.body.missing / 0 == 1' => sub { 0 });

my $node = new_node('main');
my $session = BrokerSession->new($node);
my %filter_of;    # by topic, queue and pattern
my %seen;

sub matches
{
	my ($pattern, $subject) = @_;
	my ($word, @pattern) = @$pattern or return !@$subject;
	my ($first, @subject) = @$subject;

	return matches(\@pattern, $subject) || @$subject && matches($pattern, \@subject) if $word eq '#';
	return @$subject && ($word eq '*' || $word eq $first) && matches(\@pattern, \@subject);
}

sub random_words
{
	my ($most, @words) = @_;
	return join '.', map { pick(@words) } 1 .. between(1, $most);
}

# Each step returns a statement, and the lines that it must print.
sub subscribe
{
	my ($topic, $queue) = @_;
	my $patterns = $filter_of{$topic}{$queue} //= {};
	my $pattern = %$patterns && chance(0.1) ? pick(sort keys %$patterns) : random_words(5, @WORDS, ('*', '#') x 6);
	my $filter = chance(0.7) ? q{} : pick(sort keys %FILTERS);
	my $is_new = ($patterns->{$pattern} // 'none') ne $filter;

	$patterns->{$pattern} = $filter;
	return "SELECT broker_subscribe('$topic', '$queue', '$pattern', nullif('$filter', '')::jsonpath)", $is_new ? 't' : 'f';
}

sub unsubscribe
{
	my ($topic, $queue) = @_;
	my $patterns = $filter_of{$topic}{$queue} //= {};
	my $pattern = pick(sort(keys %$patterns), '#');

	return "SELECT broker_unsubscribe('$topic', '$queue', '$pattern')", defined delete $patterns->{$pattern} ? 't' : 'f'
	  if chance(0.8);
	return "SELECT broker_unsubscribe('$topic', '$queue')", %{ delete $filter_of{$topic}{$queue} } ? 't' : 'f';
}

sub publish
{
	my ($topic) = @_;
	my $subject = random_words(pick(3, 4, 8), @WORDS);
	my ($size, $urgent) = (pick(undef, 1, 9), chance(0.5));
	my $body = defined $size ? qq({"size": $size}) : 'plain words';
	my @reached;

	for my $queue (@QUEUES)
	{
		my $patterns = $filter_of{$topic}{$queue} // {};
		my $count = grep {
			matches([ split /\./ ], [ split /\./, $subject ]) && $FILTERS{ $patterns->{$_} }->($size, $urgent)
		} keys %$patterns;

		$seen{ $count > 1 ? 'several patterns match' : $count ? 'one pattern matches' : 'no pattern matches' }++;
		push @reached, $queue if $count;
	}
	return
	  "SELECT broker_publish('$topic', '$subject', '$body'::text, headers => jsonb_build_object('urgent', $urgent = 1));
		SELECT q, headers->>'topic', headers->>'subject', message_text
		FROM unnest('{${\ join ',', @QUEUES}}'::text[]) q, broker_lease(q::regclass, 10) WHERE broker_ack(token) ORDER BY q",
	  scalar @reached, map { "$_|$topic|$subject|$body" } @reached;
}

$session->query("SELECT broker_create_queue('$_')") for @QUEUES;
$session->query("SELECT broker_create_topic('$_')") for @TOPICS;
seed_random();

my $step = 0;
for (; $step < $steps; $step++)
{
	my ($sql, @expected) = pick((\&subscribe) x 4, (\&unsubscribe) x 2, (\&publish) x 5)->(pick(@TOPICS), pick(@QUEUES));
	my @actual = $session->query($sql);

	next if "@actual" eq "@expected";
	is_deeply(\@actual, \@expected, $sql);
	diag explain \%filter_of;
	last;
}
is($step, $steps, 'every step agrees with the model');
cmp_ok($seen{$_}, '>', 0, "it happened that $_")
  for 'no pattern matches', 'one pattern matches', 'several patterns match';

is_deeply(
	[ sort $session->query('SELECT topic, queue, pattern FROM broker.subscriptions') ],
	[
		sort map {
			my $topic = $_;
			map { my $queue = $_; map { "$topic|$queue|$_" } keys %{ $filter_of{$topic}{$queue} } } @QUEUES
		} @TOPICS
	],
	'the view lists the subscriptions of the model');

# A matcher that tries each way of dividing the subject would never finish this.
my $long = join '.', ('a') x 30;
is_deeply(
	[
		$session->query(
			"SELECT broker_create_topic('deep');
			SELECT broker_subscribe('deep', 'queue_0', repeat('#.a.', 15) || 'b');
			SELECT broker_publish('deep', '$long'), broker_publish('deep', '$long.b')")
	],
	[qw(t t 0|1)],
	'a pattern with many a # is matched without a search of all its readings');
is(query($node, 'SELECT * FROM broker_check()'), q{}, 'broker_check() finds nothing');

$session->quit;
done_testing();
