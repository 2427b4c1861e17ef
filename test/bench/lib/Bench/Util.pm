# Small helpers: files, polling, medians and numbers for people to read.
package Bench::Util;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use Time::HiRes qw(sleep time);

our @EXPORT_OK = qw(
  read_file write_file wait_until expect_count median literal
  figure plural duration
);

sub read_file
{
	my ($path) = @_;
	open my $file, '<', $path or die "could not read $path: $!\n";
	my $text = do { local $/ = undef; <$file> };
	close $file;
	return $text // q{};
}

sub write_file
{
	my ($path, $text) = @_;
	open my $file, '>', $path or die "could not write $path: $!\n";
	print {$file} $text;
	close $file or die "could not write $path: $!\n";
	return;
}

sub wait_until
{
	my ($what, $condition, %options) = @_;
	my $deadline = time + ($options{timeout} // 300);

	until ($condition->())
	{
		die "timed out waiting for $what\n" if time > $deadline;
		sleep($options{interval} // 0.01);
	}
	return;
}

sub expect_count
{
	my ($what, $found, $expected) = @_;
	die "expected $expected $what, found $found\n" if $found != $expected;
	return;
}

sub median
{
	my @values = @_;
	my @sorted = sort { $a <=> $b } @values;
	return ($sorted[ int($#sorted / 2) ] + $sorted[ int(@sorted / 2) ]) / 2;
}

sub literal
{
	my ($text) = @_;
	return q{'} . ($text =~ s/'/''/gr) . q{'};
}

# 0.004, 0.87, 12.3, 1,234,567
sub figure
{
	my ($number) = @_;
	my $size = abs $number;
	my $decimals =
		$size >= 100 || $number == int $number ? 0
	  : $size >= 10 ? 1
	  : $size >= 0.1 ? 2
	  : 3;
	my $text = sprintf '%.*f', $decimals, $number;

	1 while $text =~ s/^(-?\d+)(\d{3})/$1,$2/;
	return $text;
}

sub plural
{
	my ($count, $noun) = @_;
	return figure($count) . " $noun" . ($count == 1 ? q{} : 's');
}

sub duration
{
	my ($seconds) = @_;
	return $seconds % 60
	  ? plural($seconds, 'second')
	  : plural($seconds / 60, 'minute');
}

1;
