# The sentences that the forms of the report share.
package Bench::Report;

use strict;
use warnings FATAL => 'all';

use Bench::Row;

sub quick_notice
{
	return 'Quick run, with small sizes and short holds: '
	  . 'these figures do not show whether the targets hold.';
}

sub summary
{
	my @results = @_;
	my @verdicts = grep { $_ }
	  map { Bench::Row::verdict($_) } map { @{ $_->{rows} } } @results;
	my $met = grep { $_ eq 'met' } @verdicts;
	my @failed = map { $_->{name} } grep { $_->{failure} } @results;

	return
		"Targets met: $met of "
	  . @verdicts . q{.}
	  . (@failed ? ' Failed to run: ' . join(', ', @failed) . q{.} : q{});
}

1;
