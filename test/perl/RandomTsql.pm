# Makes up T-SQL scripts from rand().  They use few names, so that statements meet each
# other's objects, and awkward ones, so that quoting matters.  Most statements are guarded
# and most scripts succeed.
package RandomTsql;

use strict;
use warnings;

use Exporter qw(import);

our @EXPORT = qw(random_script);

my @NAMES = ('Plain', q{//it's/$$ $_$ ] "\\}, "two\nlines -- :x");
my @QUEUES = ('Pail', q{V"at's ]$$.}, 'Order');
my %VIEWS = (
	'MESSAGE TYPE' => 'service_message_types',
	'XML SCHEMA COLLECTION' => 'xml_schema_collections',
	CONTRACT => 'service_contracts',
	SERVICE => 'services',
	'BROKER PRIORITY' => 'conversation_priorities',
	ROUTE => 'routes',
	'REMOTE SERVICE BINDING' => 'remote_service_bindings',
	'EVENT NOTIFICATION' => 'event_notifications');

sub pick { my @choices = @_; return $choices[ rand @choices ] }
sub some { my @choices = @_; return grep { rand() < 0.5 } @choices }
sub maybe { my ($text) = @_; return pick($text, q{}) }
sub on_off { return pick('ON', 'OFF', 'on') }
sub string { my ($text) = @_; return maybe('N') . q{'} . ($text =~ s/'/''/gr) . q{'} }

sub name
{
	my ($name) = @_;
	return pick('[' . ($name =~ s/]/]]/gr) . ']', '"' . ($name =~ s/"/""/gr) . '"',
		$name =~ /^P\w+$/i ? $name : ());
}

sub queue
{
	my ($name) = @_;
	return pick(q{}, 'dbo.', '[DBO].') . name(pick($name, uc $name));
}

sub present
{
	my ($kind, $name) = @_;

	return "EXISTS (SELECT * FROM sys.$VIEWS{$kind} WHERE name = @{[ string($name) ]})" if $kind ne 'QUEUE';
	return pick(
		"OBJECT_ID(@{[ string(queue($name)) ]}@{[ maybe(q{, 'SQ'}) ]}) IS NOT NULL",
		"(SELECT COUNT(*) FROM sys.service_queues q WHERE q.name = @{[ string($name) ]}) > 0");
}

sub absent { my @object = @_; return 'NOT (' . present(@object) . ')' }

sub only_if
{
	my ($conditions, $statement, $otherwise) = @_;
	return 'IF ' . join(' AND ', @$conditions) . " BEGIN $statement END" . ($otherwise ? " ELSE $otherwise" : q{});
}

sub queue_options
{
	my $activation = join ', ', 'PROCEDURE_NAME = ' . pick('Reader', 'dbo.[Handler]', 'Missing'),
	  some('STATUS = ' . on_off(), 'MAX_QUEUE_READERS = ' . pick(1 .. 9),
		'EXECUTE AS ' . pick('SELF', 'OWNER', q{'dbo'}, q{N'Hand'}));

	return 'WITH ' . join ', ', 'RETENTION = ' . on_off(),
	  some('STATUS = ' . on_off(), 'POISON_MESSAGE_HANDLING (STATUS = ' . on_off() . ')', "ACTIVATION ($activation)");
}

sub xsd
{
	return string(qq{<schema xmlns="http://www.w3.org/2001/XMLSchema">\n<element name='e@{[ int rand 1e9 ]}'/></schema>});
}

# A name's uses are the same objects each time, so that guards can keep the order of drops.
sub definition
{
	my ($n, $q) = (pick(@NAMES), pick(@QUEUES));
	my $role = pick('Hand', '[public]');
	my $validation = 'VALIDATION = ' . pick(qw(NONE EMPTY WELL_FORMED_XML));
	my $level = 'PRIORITY_LEVEL = ' . pick(1 .. 10, 'DEFAULT');
	my $collection = 'XML SCHEMA COLLECTION';
	my @choices = (
		[ [ absent($collection, $n) ], "CREATE $collection %s AS @{[ xsd() ]}", "ALTER $collection %s ADD @{[ xsd() ]}" ],
		[   [ absent('MESSAGE TYPE', $n) ],
			"CREATE MESSAGE TYPE %s @{[ maybe('AUTHORIZATION dbo') ]} @{[ maybe($validation) ]}",
			"ALTER MESSAGE TYPE %s $validation"
		],
		[   [ present('MESSAGE TYPE', $n), present($collection, $n) ],
			"ALTER MESSAGE TYPE %s VALIDATION = VALID_XML WITH SCHEMA COLLECTION %s"
		],
		[   [ present('MESSAGE TYPE', $n), absent('CONTRACT', $n) ],
			"CREATE CONTRACT %s (%s SENT BY @{[ pick(qw(INITIATOR TARGET ANY)) ]}, [DEFAULT] SENT BY ANY)"
		],
		([ [ absent('QUEUE', $q) ], "CREATE QUEUE %q @{[ maybe(queue_options()) ]}", "ALTER QUEUE %q @{[ queue_options() ]}" ]) x 3,
		[ [ present('QUEUE', $q) ], 'ALTER QUEUE %q WITH ACTIVATION (DROP)' ],
		([ [ present('QUEUE', $q), absent('SERVICE', $n) ], "CREATE SERVICE %s ON QUEUE %q @{[ maybe('([DEFAULT])') ]}" ]) x 2,
		[ [ present('QUEUE', $q), present('SERVICE', $n) ], 'ALTER SERVICE %s ON QUEUE %q' ],
		[   [ absent('BROKER PRIORITY', $n) ],
			"CREATE BROKER PRIORITY %s FOR CONVERSATION SET (REMOTE_SERVICE_NAME = %t, $level)",
			"ALTER BROKER PRIORITY %s FOR CONVERSATION SET (CONTRACT_NAME = @{[ pick('ANY', '[DEFAULT]') ]}, $level)"
		],
		[   [ absent('EVENT NOTIFICATION', $n) ],
			"CREATE EVENT NOTIFICATION %s ON DATABASE FOR @{[ pick('CREATE_TABLE', 'DDL_INDEX_EVENTS, DROP_TABLE') ]} "
			  . q{TO SERVICE %t, '8140a771-3c4b-4479-8ac0-81008ab17984'},
			'DROP EVENT NOTIFICATION %s ON DATABASE'
		],
		[   [ absent('ROUTE', $n) ],
			q{CREATE ROUTE %s WITH ADDRESS = 'LOCAL'} . maybe(', SERVICE_NAME = %t'),
			pick('ALTER ROUTE %s WITH SERVICE_NAME = %t', 'DROP ROUTE %s')
		],
		[   [ absent('REMOTE SERVICE BINDING', $n) ],
			'CREATE REMOTE SERVICE BINDING %s TO SERVICE %t WITH USER = ' . pick('Hand', 'dbo'),
			pick('ALTER REMOTE SERVICE BINDING %s WITH ANONYMOUS = ' . on_off(), 'DROP REMOTE SERVICE BINDING %s')
		],
		[   ['NOT EXISTS (SELECT * FROM sys.service_broker_endpoints)'],
			'CREATE ENDPOINT Gate AS TCP (LISTENER_PORT = 4022) FOR SERVICE_BROKER',
			pick('ALTER ENDPOINT Gate STATE = STARTED', 'DROP ENDPOINT Gate')
		],
		[ [ present('SERVICE', $n) ], pick("GRANT SEND ON SERVICE::%s TO $role", "REVOKE SEND ON SERVICE::%s FROM $role") ],
		[ [ present('QUEUE', $q) ], pick("GRANT SELECT, RECEIVE ON %q TO $role", "REVOKE RECEIVE ON %q FROM $role") ],
		[ [ present('SERVICE', $n) ], 'DROP SERVICE %s' ],
		[ [ present('CONTRACT', $n) ], 'DROP CONTRACT %s' ],
		[ [ present('MESSAGE TYPE', $n), absent('CONTRACT', $n) ], 'DROP MESSAGE TYPE %s' ],
		[ [ present('QUEUE', $q), map { absent('SERVICE', $_) } @NAMES ], 'DROP QUEUE %q' ],
		[   ["(SELECT is_broker_enabled FROM sys.databases WHERE name = DB_NAME()) = 1"],
			'ALTER DATABASE CURRENT SET DISABLE_BROKER, HONOR_BROKER_PRIORITY ' . on_off(),
			'ALTER DATABASE CURRENT SET ENABLE_BROKER WITH ROLLBACK IMMEDIATE'
		]);
	my ($conditions, @statements) = @{ pick(@choices) };

	s/%([sqt])/$1 eq 's' ? name($n) : $1 eq 'q' ? queue($q) : string($n)/ge for @statements;
	return rand() < 0.02 ? $statements[0] : only_if($conditions, @statements);
}

sub guard
{
	return pick('SET NOEXEC ON', 'IF @stop = 1 RETURN', 'ROLLBACK', 'THROW 50000, ' . string(pick(@NAMES)) . ', 1');
}

sub statement
{
	my ($depth) = @_;
	my $roll = $depth > 2 ? 1 : rand;

	return 'EXEC (' . string(statement($depth + 1)) . ')' if $roll < 0.05;
	return only_if([ absent('SERVICE', pick(@NAMES)) ], map { statement($depth + 1) } 1 .. 2) if $roll < 0.1;
	return only_if([ absent('QUEUE', pick(@QUEUES)) ], 'RETURN') if $roll < 0.13;
	return only_if([ present('SERVICE', pick(@NAMES)), absent('QUEUE', pick(@QUEUES)) ], guard()) if $roll < 0.145;
	return pick('PRINT ' . string(pick(@NAMES)), 'SET NOCOUNT ON', 'CREATE TABLE ' . name(pick(@NAMES)) . ' (i int)')
	  if $roll < 0.2;
	return definition();
}

sub random_script
{
	my ($statements) = @_;
	return join q{},
	  map { statement(0) . pick(q{ }, ";\n", "\r\nGO\r\n", " -- it's\n", ' /* /* ; */ */ ') } 1 .. $statements;
}

1;
