# Tests of broker_health(): a fault is named, its remedy is pasted into psql, and it goes.
# As in BrokerTest, dbname => NAME picks the database.
package BrokerHealth;

use strict;
use warnings;

use BrokerTest;
use Exporter qw(import);
use Test::More;

our @EXPORT = qw(is_well is_named is_cured);

# With no patience, whatever waits at all is overdue.
sub _findings
{
	my ($code, $object, %options) = @_;

	return sprintf q{broker_health(older_than => '%s') WHERE code = '%s' AND object = $o$%s$o$},
	  $options{older_than} // 0, $code, $object;
}

# is_well(NODE, TEST_NAME): there is no warning or error.
sub is_well
{
	my ($node, $test_name, %options) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return eventually_is($node, q{SELECT code, problem FROM broker_health() WHERE severity <> 'info'},
		'', $test_name, %options);
}

# is_named(NODE, SEVERITY, CODE, OBJECT, PROBLEM_PATTERN): returns the remedy.
sub is_named
{
	my ($node, $severity, $code, $object, $pattern, %options) = @_;
	my $findings = _findings($code, $object, %options);

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	eventually_is(
		$node, qq{
		SELECT severity, CASE WHEN problem ~ \$p\$$pattern\$p\$ THEN 'as expected' ELSE problem END
		FROM $findings},
		"$severity|as expected", "$code is named", %options);
	return query($node, "SELECT remedy FROM $findings", %options);
}

# is_cured(NODE, SEVERITY, CODE, OBJECT, PROBLEM_PATTERN, OPTIONS)
#
#   first => SQL               what the remedy's comment asks for beforehand
#   with => { NAME => VALUE }  the psql variables that it leaves open
#   older_than => INTERVAL     for broker_health()
#
# If the remedy says to restart the server, that is done.
sub is_cured
{
	my ($node, $severity, $code, $object, $pattern, %options) = @_;
	my %variables = %{ $options{with} // {} };

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $remedy = is_named($node, $severity, $code, $object, $pattern, %options);
	note $remedy;
	query($node, $options{first}, %options) if $options{first};
	query($node, join('', map { "\\set $_ $variables{$_}\n" } keys %variables) . $remedy, %options);
	$node->restart if $remedy =~ /^-- Then restart/m;
	return eventually_is($node, 'SELECT problem FROM ' . _findings($code, $object, %options),
		'', "$code goes with its remedy", %options);
}

1;
