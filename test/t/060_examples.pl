# Runs the examples of common patterns, each in a new database, and checks what they print.
use strict;
use warnings;

use BrokerTest;
use Test::More;

my %lines_of = (
	expenses => [ 'Ada|42.50|approved', 'Bob|1900|ask a manager', 'Cyd|-5|refused with error -9615' ],
	poison => [
		'ada|10', 'ada|30',
		'not JSON|invalid input syntax for type json',
		'{"account": "ada", "amount": -1}|new row for relation "payments" violates check constraint',
		'{"account": "bob", "amount": 20}|3|insert or update on table "payments" violates foreign key',
		'3|60'
	],
	async_procedures => [ "1|split_bill|done\n2|split_bill|division by zero\n4|22.50" ],
	dialog_pool => [ "3|signed in, changed a price, signed out\n1|signed in again\n0" ],
	parallel_queries => [ '{"east": 122500, "west": 127500, "north": 120000, "south": 125000}' ]);

my $node = new_node('examples', extension => 0);

for my $example (sort keys %lines_of)
{
	query($node, "CREATE DATABASE $example");
	my $output = query($node, "\\i examples/$example.sql", dbname => $example);

	like($output, qr/^\Q$_\E/m, "$example prints " . s/\n.*//sr) for @{ $lines_of{$example} };
	eventually_is(
		$node, 'SELECT count(*) FROM broker.conversation_endpoints', 0,
		"$example leaves no dialog open", dbname => $example);

	# This sends its readers away, so that the next example has their slots.
	query($node, "DROP DATABASE $example");
}

done_testing();
