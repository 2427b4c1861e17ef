# No queue at all, for a script that only needs a database to run in.
package Bench::Queue::None;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Queue';

sub create { return }

1;
