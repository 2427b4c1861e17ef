# The results as aligned plain text.
package Bench::Report::Terminal;

use strict;
use warnings FATAL => 'all';

use List::Util qw(max);

use Bench::Report;
use Bench::Row;

sub render
{
	my ($quick, @results) = @_;
	return join "\n", q{}, (map { _section($_) } @results),
	  ($quick ? Bench::Report::quick_notice() : ()),
	  Bench::Report::summary(@results) . "\n";
}

sub _section
{
	my ($result) = @_;
	my $heading = "$result->{title} ($result->{name})\n";

	return "$heading  failed: $result->{failure}\n" if $result->{failure};
	return $heading
	  . _table([ Bench::Row::headings() ], map { [ Bench::Row::cells($_) ] } @{ $result->{rows} });
}

sub _table
{
	my @lines = @_;
	my $format = q{};

	for my $column (0 .. $#{ $lines[0] })
	{
		$format .= '  %-' . max(map { length $_->[$column] } @lines) . 's';
	}
	return join q{}, map { sprintf($format, @$_) =~ s/ *\z/\n/r } @lines;
}

1;
