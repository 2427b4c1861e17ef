# Graphviz draws broker_diagram('dot'), with every name as it was written.

use strict;
use warnings;

use BrokerTest;
use IPC::Run;
use JSON::PP qw(decode_json);
use Test::More;

my $node = new_node('main');
my @names = ('"]; evil [label="', '\\N\\G\\', '<b>&amp;</b>', '&#92;N {a|b}');

query($node, q{SELECT broker_create_queue('q')});
query($node, "SELECT broker_create_service(\$n\$$_\$n\$, 'q')") for @names;
my $diagram = query($node, q{SELECT broker_diagram('dot')});
ok(IPC::Run::run([qw(dot -Tjson)], \$diagram, \my $drawing, \my $errors), 'dot runs');
is($errors, '', 'without a warning');

my @first_lines = map { (grep { defined } map { $_->{text} } @{ $_->{_ldraw_} })[0] }
  @{ decode_json($drawing)->{objects} };
is_deeply(\@first_lines, [ 'public.q', @names ], 'each name is drawn as text');

done_testing();
