# Every ratio as a bar on a logarithmic axis, with its spread and its target.
# Rates and costs get a panel each, since they are good in opposite directions.
package Bench::Report::Chart;

use strict;
use warnings FATAL => 'all';

use List::Util qw(max min);

use Bench::Report;
use Bench::Row;
use Bench::Util qw(figure);

my $WIDTH = 1000;
my $MARGIN = 16;
my $ROW = 17;
my ($PLOT_LEFT, $PLOT_RIGHT) = (540, 890);

# A bar that would leave the axis stops at its end; its label has the value.
my @TICKS = (1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8, 16);

my %COLOURS = (met => '#0072b2', missed => '#d55e00', q{} => '#a0a0a0');

sub render
{
	my ($quick, @results) = @_;
	my $self = bless { y => $MARGIN, elements => [] }, __PACKAGE__;

	$self->_heading(Bench::Report::quick_notice()) if $quick;
	$self->_legend;
	$self->_panel('Ratios of rates: higher is better', 0, @results);
	$self->_panel('Ratios of time and space: lower is better', 1, @results);

	my $height = $self->{y} + $MARGIN;
	return join "\n",
	  qq{<svg xmlns="http://www.w3.org/2000/svg" width="$WIDTH" height="$height" }
	  . qq{viewBox="0 0 $WIDTH $height" font-family="sans-serif" font-size="11">},
	  '<title>Benchmark of broker</title>',
	  '<rect width="100%" height="100%" fill="white"/>',
	  @{ $self->{elements} }, "</svg>\n";
}

sub _legend
{
	my ($self) = @_;
	my $x = $MARGIN;

	for my $verdict ('met', 'missed', q{})
	{
		$self->_bar($x, $x + 20, $COLOURS{$verdict});
		$self->_text($x + 26, $verdict ? "target $verdict" : 'no target');
		$x += 125;
	}
	$self->_target($x);
	$self->_text($x + 8, 'target');
	$self->_spread($x + 70, $x + 90);
	$self->_text($x + 96, 'range of the rounds');
	$self->{y} += $ROW;
	return;
}

sub _panel
{
	my ($self, $title, $lower_is_better, @results) = @_;
	my $is_shown = sub {
		my ($row) = @_;
		return !$row->{unit} && !$row->{lower_is_better} == !$lower_is_better;
	};

	@results = grep {
		grep { $is_shown->($_) }
		  @{ $_->{rows} }
	} @results or return;
	$self->{y} += $ROW;
	$self->_text(_x($_), $_ < 1 ? '1/' . 1 / $_ : $_, 'text-anchor="middle"') for @TICKS;
	$self->_heading($title);

	for my $result (@results)
	{
		$self->_grid;
		$self->_text($MARGIN, $result->{title}, 'font-weight="bold"');
		$self->{y} += $ROW;
		$self->_row($_) for grep { $is_shown->($_) } @{ $result->{rows} };
	}
	return;
}

sub _row
{
	my ($self, $row) = @_;
	my $verdict = Bench::Row::verdict($row);

	$self->_grid;
	$self->_text($MARGIN + 10, $row->{work});
	$self->_bar(_x(1), _x($row->{value}), $COLOURS{$verdict});
	$self->_spread(_x($row->{low}), _x($row->{high}));
	$self->_target(_x($row->{target}[1])) if $row->{target};
	$self->_text($PLOT_RIGHT + 12, figure($row->{value}));
	$self->_text($PLOT_RIGHT + 50, $verdict, qq{fill="$COLOURS{$verdict}"})
	  if $verdict;
	$self->{y} += $ROW;
	return;
}

sub _x
{
	my ($ratio) = @_;
	my ($least, $most) = @TICKS[ 0, -1 ];
	my $share = log(max($least, min($most, $ratio)) / $least) / log($most / $least);

	return sprintf '%.1f', $PLOT_LEFT + $share * ($PLOT_RIGHT - $PLOT_LEFT);
}

# The rest draw on the current row.

sub _heading
{
	my ($self, $text) = @_;
	$self->_text($MARGIN, $text, 'font-weight="bold" font-size="13"');
	$self->{y} += $ROW + 4;
	return;
}

sub _text
{
	my ($self, $x, $text, @attributes) = @_;
	my $start = join q{ }, 'text', qq{x="$x"}, sprintf('y="%d"', $self->{y} + 12), @attributes;

	$text =~ s/([&<>])/'&#' . ord($1) . ';'/ge;
	push @{ $self->{elements} }, "<$start>$text</text>";
	return;
}

sub _rectangle
{
	my ($self, $from, $to, $height, $colour) = @_;

	push @{ $self->{elements} },
	  sprintf '<rect x="%g" y="%g" width="%.1f" height="%g" fill="%s"/>',
	  min($from, $to), $self->{y} + ($ROW - $height) / 2, abs($to - $from),
	  $height, $colour;
	return;
}

sub _bar
{
	my ($self, $from, $to, $colour) = @_;
	return $self->_rectangle($from, $to, 11, $colour);
}

sub _spread
{
	my ($self, $from, $to) = @_;
	return $self->_rectangle($from, $to, 1, 'black');
}

sub _target
{
	my ($self, $x) = @_;
	return $self->_rectangle($x - 1, $x + 1, 15, 'black');
}

sub _grid
{
	my ($self) = @_;
	$self->_rectangle(_x($_) - 0.5, _x($_) + 0.5, $ROW, $_ == 1 ? '#888' : '#e8e8e8') for @TICKS;
	return;
}

1;
