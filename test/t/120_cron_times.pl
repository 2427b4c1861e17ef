# Compares broker_cron_times() on random expressions with a model that watches a zone's clock
# minute by minute.  BROKER_TEST_SEED repeats a run.
use strict;
use warnings;

use BrokerRandom;
use BrokerSession;
use BrokerTest;
use List::Util qw(any first max min);
use Test::More;

my $EXPRESSIONS = 30;
my $MINUTE = 60;
my $DAY = 86_400;

# A zone, a day on which its clocks changed, and by how many minutes.
my @CHANGES = (
	[ 'Europe/Berlin', '2024-03-31', 60 ],
	[ 'Europe/Berlin', '2024-10-27', -60 ],
	[ 'America/New_York', '2021-11-07', -60 ],
	[ 'America/New_York', '2050-03-13', 60 ],
	[ 'Europe/Dublin', '2023-10-29', -60 ],
	[ 'Australia/Lord_Howe', '2023-10-01', 30 ],
	[ 'Australia/Lord_Howe', '2023-04-02', -30 ],
	[ 'America/Sao_Paulo', '2017-10-15', 60 ],    # there was no midnight
	[ 'America/Sao_Paulo', '2018-02-18', -60 ],   # from midnight back into the day before
	[ 'America/Havana', '2020-11-01', -60 ],      # there were two midnights
	[ 'Antarctica/Troll', '2022-10-30', -120 ],
	[ 'Asia/Kathmandu', '1986-01-01', 15 ],
	[ 'Pacific/Apia', '2011-12-30', 1440 ],
	[ 'Pacific/Kwajalein', '1969-10-01', -1380 ]);

my @FIELDS = (
	{ low => 0, high => 59 },
	{ low => 0, high => 23 },
	{ low => 1, high => 31 },
	{ low => 1, high => 12, names => [ undef, qw(jan FEB mar Apr may jun jul aug sep oct nov dec) ] },
	{ low => 0, high => 7, names => [qw(sun MON tue Wed thu fri sat)] });

my $session = BrokerSession->new(new_node('main'));
seed_random();

# The five fields of a clock's reading.
sub fields_of
{
	my ($reading) = @_;
	my (undef, $minute, $hour, $day, $month, undef, $weekday) = gmtime $reading;

	return [ $minute, $hour, $day, $month + 1, $weekday ];
}

# One item of a field's list: its text, and the values that it stands for.
sub random_item
{
	my ($field, $near) = @_;
	my $first = chance(0.7) ? $near : between($field->{low}, $field->{high});
	my $last = between($first, $field->{high});
	my $step = between(1, $field->{high} / 2);
	my ($from, $to) = map { chance(0.5) && $field->{names} && $field->{names}[$_] || $_ } $first, $last;

	return @{
		pick(
			([ $from, $first ]) x 3,
			[ "$from-$to", $first .. $last ],
			[ "$from-$to/$step", grep { ($_ - $first) % $step == 0 } $first .. $last ],
			[ "*/$step", grep { ($_ - $field->{low}) % $step == 0 } $field->{low} .. $field->{high} ])
	};
}

# Takes for each field the chance of a star, and a value that it is likely to have otherwise.
sub random_cron
{
	my ($stars, $near) = @_;
	my (@words, @values);

	for my $i (0 .. $#FIELDS)
	{
		my $field = $FIELDS[$i];
		my @items =
		  chance($stars->[$i])
		  ? [ '*', $field->{low} .. $field->{high} ]
		  : map { [ random_item($field, $near->[$i]) ] } 1 .. pick(1, 1, 2, 3);

		push @words, join ',', map { shift @$_ } @items;
		push @values, { map { $_ => 1 } map { @$_ } @items };
	}
	$values[4]{0} = 1 if $values[4]{7};
	return { text => "@words", values => \@values, either_day => $words[2] !~ /^\*/ && $words[4] !~ /^\*/ };
}

sub matches
{
	my ($cron, $fields) = @_;
	my $values = $cron->{values};

	return 0 if !$values->[0]{ $fields->[0] } || !$values->[1]{ $fields->[1] } || !$values->[3]{ $fields->[3] };
	my ($day, $weekday) = map { $values->[$_]{ $fields->[$_] } } 2, 4;
	return $cron->{either_day} ? $day || $weekday : $day && $weekday;
}

# Looks at the zone's clock at regular times.  The readings that are due at one are what the clock
# shows, and whatever it has just jumped over.
sub watch_clock
{
	my ($zone, $start, $count, $step) = @_;
	my (@moments, $latest);

	for my $row (
		$session->query(
			"SELECT t, extract(epoch FROM to_timestamp(t) AT TIME ZONE '$zone')::bigint
			FROM generate_series(${start}::bigint, $start + ${count}::bigint * $step, $step) t"))
	{
		my ($time, $reading) = split /\|/, $row;
		my $skipped = ($reading - ($latest //= $reading - $step)) / $step - 1;

		push @moments,
		  {
			time => $time,
			reading => $reading,
			is_repeat => $reading <= $latest,
			due => [ map { fields_of($reading - $_ * $step) } 0 .. max($skipped, 0) ]
		  };
		$latest = max($latest, $reading);
	}
	return @moments;
}

sub model_times
{
	my ($cron, @moments) = @_;
	my $has_every_hour = keys %{ $cron->{values}[1] } == 24;

	return map { $_->{time} } grep {
		($has_every_hour || !$_->{is_repeat}) && any { matches($cron, $_) } @{ $_->{due} }
	} @moments;
}

sub broker_times
{
	my ($text, $zone, $after, $count, $end) = @_;

	return $session->query(
		"SELECT extract(epoch FROM t)::bigint FROM broker_cron_times('$text', '$zone', to_timestamp($after), $count) t
		WHERE t <= to_timestamp($end)");
}

# Asks for all the times, and for the next one from each of some starting points.  Returns how
# many times were compared, or nothing after a difference.
sub compare
{
	my ($cron, $zone, $moments, @starts) = @_;
	my @times = model_times($cron, @$moments);

	for my $question ([ $moments->[0]{time} - 1, @times + 1 ], map { [ $_, 1 ] } @starts)
	{
		my ($after, $count) = @$question;
		my @expected = grep { defined } (grep { $_ > $after } @times)[ 0 .. $count - 1 ];
		my @actual = broker_times($cron->{text}, $zone, $after, $count, $moments->[-1]{time});

		next if "@actual" eq "@expected";
		is_deeply([ map { scalar gmtime $_ } @actual ], [ map { scalar gmtime $_ } @expected ],
			"'$cron->{text}' in $zone after " . gmtime($after) . ' UTC');
		return;
	}
	return scalar @times;
}

# It has no date if its months lack its days, and is then refused.
sub has_a_date
{
	my ($cron) = @_;
	my @lengths = (undef, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31);
	my $earliest = first { $cron->{values}[2]{$_} } 1 .. 31;

	return $cron->{either_day} || any { $earliest <= $lengths[$_] } keys %{ $cron->{values}[3] };
}

sub epoch_of
{
	my ($day) = @_;
	return ($session->query("SELECT extract(epoch FROM timestamp '$day')::bigint"))[0];
}

for my $change (@CHANGES)
{
	my ($zone, $day, $minutes) = @$change;
	my @moments = watch_clock($zone, epoch_of($day) - $DAY, 3 * $DAY / $MINUTE, $MINUTE);
	my $at = first { $moments[$_]{reading} - $moments[ $_ - 1 ]{reading} == ($minutes + 1) * $MINUTE } 1 .. $#moments;
	my $compared = 0;

	defined $at or die "the clocks of $zone did not change by $minutes minutes on $day\n";
	my @edges = ($moments[$at]{reading}, $moments[ $at - 1 ]{reading} + $MINUTE);
	my $reach = 240 + abs $minutes;
	my @around = @moments[ max($at - $reach, 0) .. min($at + $reach, $#moments) ];

	for my $stars ([ 1, 1, 1, 1, 1 ], ([ 0.1, 0.3, 0.7, 0.8, 0.7 ]) x $EXPRESSIONS)
	{
		my $near = pick(@edges, $edges[0] - $MINUTE * int rand() * $minutes) - pick(0, 0, $MINUTE);
		my $cron = random_cron($stars, fields_of($near));
		my @starts = map { $moments[$at]{time} + $_ } -1, -0.25, 0, map { between(-60 * abs $minutes, 60 * abs $minutes) } 1, 2;

		next if !has_a_date($cron);
		$compared += compare($cron, $zone, \@around, grep { $_ >= $around[0]{time} } @starts) // last;
	}
	cmp_ok($compared, '>', 0, "$zone, whose clocks move by $minutes minutes on $day");
}

# 2000 is a leap year, and 2100 is not.
for my $year (1996, 2096)
{
	my @moments = watch_clock('UTC', epoch_of("$year-01-01"), 9 * 366, $DAY);
	my $compared = 0;

	for (1 .. $EXPRESSIONS)
	{
		my $cron = random_cron([ 1, 1, 0.2, 0.4, 0.5 ], [ 0, 0, pick(1, 28 .. 31), pick(2, 2, 12), pick(0, 6, 7) ]);

		$cron->{text} =~ s/^\* \*/0 0/;
		$compared += compare($cron, 'UTC', \@moments) // last if has_a_date($cron);
	}
	cmp_ok($compared, '>', 0, "the calendar of nine years from $year");
}

# These say in plain cases what the model and the broker must both mean.
for my $example (
	[ '30 2 * * *', 'Europe/Berlin', '2024-03-30 12:00', '03-31 01:00, 04-01 00:30', 'a skipped time fires at the change' ],
	[ '0 2 * * *', 'Europe/Berlin', '2024-10-26 12:00', '10-27 00:00, 10-28 01:00', 'a repeated time fires once' ],
	[ '0 2 * * *', 'Europe/Berlin', '2024-10-27 00:30', '10-28 01:00, 10-29 01:00', 'also if asked in between' ],
	[ '*/30 * * * *', 'Europe/London', '2024-10-27 00:30', '10-27 01:00, 10-27 01:30', 'a frequent job runs through the repeated hour' ],
	[ '@daily', 'America/Sao_Paulo', '2017-10-14 12:00', '10-15 03:00, 10-16 02:00', 'a day without a midnight has its job' ],
	[ '0 9 * * *', 'Pacific/Apia', '2011-12-29 20:00', '12-30 10:00, 12-30 19:00', 'and so has a day that was left out' ])
{
	my ($text, $zone, $after, $expected, $name) = @$example;

	is( join(', ', $session->query(
				"SELECT to_char(t AT TIME ZONE 'UTC', 'MM-DD HH24:MI') FROM broker_cron_times('$text', '$zone', '$after UTC', 2) t")),
		$expected, $name);
}

$session->quit;
done_testing();
