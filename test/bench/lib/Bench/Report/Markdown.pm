# The results as a fragment of a Markdown page.
package Bench::Report::Markdown;

use strict;
use warnings FATAL => 'all';

use File::Basename qw(basename);
use List::Util qw(uniq);

use Bench::Report;
use Bench::Row;

my $LEGEND = <<'END';
"A / B" is A's figure divided by B's: the median of the ratios of paired rounds.
The spread is the range of the samples. Bodies have 200 bytes, and
`synchronous_commit` is on only for work that is called durable.
END

sub render
{
	my ($quick, $chart, @results) = @_;

	return join "\n",
	  ($quick ? '**' . Bench::Report::quick_notice() . "**\n" : ()),
	  _environment(@results), $LEGEND, Bench::Report::summary(@results) . "\n",
	  '![The ratios in the tables below](' . basename($chart) . ")\n",
	  map { _section($_) } @results;
}

# Where cases were run under different conditions, says which had which.
sub _environment
{
	my @results = @_;
	my $text = q{};

	for my $index (0 .. $#{ $results[0]{environment} })
	{
		my $heading = $results[0]{environment}[$index][0];
		my @values = uniq map { $_->{environment}[$index][1] } @results;

		for my $value (@values)
		{
			my $cases = join ', ', map { $_->{name} }
			  grep { $_->{environment}[$index][1] eq $value } @results;
			$text .= "- $heading" . (@values > 1 ? " ($cases)" : q{}) . ": $value\n";
		}
	}
	return $text;
}

sub _section
{
	my ($result) = @_;
	my $heading = "### $result->{title}\n\n";
	my @headings = Bench::Row::headings();

	return "${heading}Failed to run: $result->{failure}\n" if $result->{failure};
	return join q{}, $heading, _line(@headings), _line(('---') x @headings),
	  map { _line(Bench::Row::cells($_)) } @{ $result->{rows} };
}

sub _line
{
	my @cells = map { $_ eq 'missed' ? "**$_**" : $_ } @_;
	return '| ' . join(' | ', @cells) . " |\n";
}

1;
