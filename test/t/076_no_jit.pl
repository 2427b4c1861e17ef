# No query on one of the broker's views is compiled, even as a session's first.

use strict;
use warnings;

use BrokerTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = new_node('main');

plan skip_all => 'the server has no JIT' if query($node, 'SET jit = on; SELECT pg_jit_available()') ne 't';

# Each call is a new session, in which any other query would be compiled.
sub is_compiled
{
	my ($statement, $before) = @_;
	$before //= q{};
	return query($node, "$before; SET jit = on; SET jit_above_cost = 0; EXPLAIN $statement") =~ /^JIT:/m;
}

create_services($node);
query(
	$node, q{
	CREATE TABLE own (n integer);
	CREATE VIEW wrapper AS SELECT count(*) FROM broker.conversation_endpoints;
	CREATE ROLE visitor IN ROLE pg_monitor});

my @views = split /\n/,
  query($node, q{SELECT oid::regclass FROM pg_class WHERE relnamespace = 'broker'::regnamespace AND relkind = 'v'});

cmp_ok(scalar @views, '>', 20, 'the views are found');
is(join(q{ }, grep { is_compiled("SELECT count(*) FROM $_") } @views), q{}, 'a count of any view');
is(join(q{ }, grep { is_compiled("SELECT v::text FROM $_ v", 'SET ROLE visitor') } @views),
	q{}, 'the rows of any view, for a user who is no superuser');
ok(!is_compiled('SELECT count(*) FROM target_queue'), 'a queue');
ok(!is_compiled('TABLE wrapper'), q{a user's view on one});
ok(!is_compiled('SELECT (SELECT count(*) FROM broker.services WHERE service_id = n) FROM own'), 'a subquery');
ok( !is_compiled(
		'EXECUTE p', 'SET jit = on; SET jit_above_cost = 0; PREPARE p AS SELECT count(*) FROM broker.routes; EXECUTE p'),
	'a prepared statement');
ok(is_compiled('SELECT sum(n) FROM own', 'TABLE broker.services'), 'other queries are still compiled');

done_testing();
