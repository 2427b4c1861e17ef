# Random choices that BROKER_TEST_SEED repeats.  A test that fails says which seed it had.
package BrokerRandom;

use strict;
use warnings;

use Exporter qw(import);
use Test::More;

our @EXPORT = qw(seed_random pick between chance);

my $seed;

# Call it once the servers are running, since starting one draws random numbers.
sub seed_random
{
	$seed = $ENV{BROKER_TEST_SEED} // int rand 2**31;
	note "BROKER_TEST_SEED=$seed";
	srand $seed;
	return;
}

sub pick { my @choices = @_; return $choices[ rand @choices ] }

sub between { my ($low, $high) = @_; return $low + int rand $high - $low + 1 }

sub chance { my ($probability) = @_; return rand() < $probability ? 1 : 0 }

END
{
	diag "repeat with BROKER_TEST_SEED=$seed" if defined $seed && ($? || !Test::More->builder->is_passing);
}

1;
