# One line of the report: a hash of plain data, so that it can be stored.
#
#   work              what was measured, and against what
#   value, low, high  the figure and the range of its samples
#   unit              empty for a ratio
#   lower_is_better   true for times and sizes
#   target            [comparison, bound], or undef
#   absolute          the figures behind it, as text
#   fault             a reason why the target is missed whatever the value
package Bench::Row;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use List::Util qw(max min);

use Bench::Util qw(figure median);

our @EXPORT_OK = qw(rate_ratio cost_ratio worst_cost);

my %COMPARISONS = (
	'at least' => sub { $_[0] >= $_[1] },
	'above' => sub { $_[0] > $_[1] },
	'at most' => sub { $_[0] <= $_[1] },
	'under' => sub { $_[0] < $_[1] },);

# The median of the ratios of two series of rates, paired by round.
sub rate_ratio
{
	my ($work, $ours, $theirs, %fields) = @_;
	return _ratio($work, $ours, $theirs, 'messages/s', %fields);
}

# The same for times or sizes, in the given unit.
sub cost_ratio
{
	my ($work, $ours, $theirs, $unit, %fields) = @_;
	return _ratio($work, $ours, $theirs, $unit, lower_is_better => 1, %fields);
}

sub _ratio
{
	my ($work, $ours, $theirs, $unit, %fields) = @_;
	my @ratios = map { $ours->[$_] / $theirs->[$_] } 0 .. $#$ours;
	my $absolute = sprintf '%s against %s %s', figure(median(@$ours)),
	  figure(median(@$theirs)), $unit;

	return {
		work => $work,
		value => median(@ratios),
		low => min(@ratios),
		high => max(@ratios),
		unit => q{},
		absolute => join('; ', $absolute, delete $fields{note} // ()),
		%fields
	};
}

# The highest of some samples, for a target that every one must meet.
sub worst_cost
{
	my ($work, $samples, $unit, %fields) = @_;
	return {
		work => $work,
		value => max(@$samples),
		low => min(@$samples),
		high => max(@$samples),
		unit => $unit,
		lower_is_better => 1,
		absolute => q{},
		%fields
	};
}

# "met", "missed", or empty when there is no target.
sub verdict
{
	my ($row) = @_;
	my ($comparison, $bound) = @{ $row->{target} or return q{} };

	return !$row->{fault} && $COMPARISONS{$comparison}->($row->{value}, $bound)
	  ? 'met'
	  : 'missed';
}

sub headings
{
	return ('Work', 'Target', 'Measured', 'Spread', 'Absolute', 'Result');
}

sub cells
{
	my ($row) = @_;
	my $unit = $row->{unit} ? " $row->{unit}" : q{};

	return (
		$row->{work},
		$row->{target} ? "@{ $row->{target} }$unit" : q{},
		_decimal($row->{value}) . $unit,
		$row->{low} == $row->{high}
		? q{}
		: _decimal($row->{low}) . ' to ' . _decimal($row->{high}),
		join('; ', grep { $_ } @{$row}{qw(absolute fault)}),
		verdict($row));
}

sub _decimal
{
	my ($number) = @_;
	return figure($number) =~ s/^(\d)$/$1.00/r;
}

1;
