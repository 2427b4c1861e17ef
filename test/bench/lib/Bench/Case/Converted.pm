# A reader that was converted from T-SQL, against a careful port of it by hand. Each takes one
# message in a transaction, stores a value from its XML, and logs a failure without losing the
# receive. Commits do not wait for the disk, which would hide the difference.
package Bench::Case::Converted;

use strict;
use warnings FATAL => 'all';

use parent 'Bench::Case';

use Time::HiRes qw(time);

use Bench::Rounds qw(alternate);
use Bench::Row qw(rate_ratio);
use Bench::Util qw(expect_count);

my $TSQL = <<'SQL';
CREATE QUEUE Work
CREATE TABLE Stored (Id int)
CREATE TABLE Failed (Reason nvarchar(4000))
GO
CREATE PROCEDURE Converted AS
DECLARE @type sysname, @body xml
WHILE 1 = 1
BEGIN
    BEGIN TRANSACTION
    BEGIN TRY
        RECEIVE TOP (1) @type = message_type_name, @body = CAST(message_body AS xml) FROM Work
        IF @@ROWCOUNT = 0 BEGIN ROLLBACK BREAK END
        IF @type = 'DEFAULT' INSERT Stored VALUES (@body.value('(/Order/Id)[1]', 'int'))
    END TRY
    BEGIN CATCH
        INSERT Failed VALUES (ERROR_MESSAGE())
    END CATCH
    COMMIT
END
SQL

my $BY_HAND = <<'SQL';
CREATE PROCEDURE by_hand() LANGUAGE plpgsql AS $$
DECLARE
    m record;
BEGIN
    LOOP
        SELECT message_type_name, message_text INTO m FROM broker_receive('work');
        EXIT WHEN NOT FOUND;
        BEGIN
            IF m.message_type_name = 'DEFAULT' THEN
                INSERT INTO stored VALUES ((xpath('/Order/Id/text()', m.message_text::xml))[1]::text::integer);
            END IF;
        EXCEPTION WHEN OTHERS THEN
            INSERT INTO failed VALUES (SQLERRM);
        END;
        COMMIT;
    END LOOP;
END $$
SQL

sub name { return 'converted' }

sub title { return 'Draining with a reader converted from T-SQL' }

sub measure
{
	my ($self) = @_;
	my $count = $self->{settings}{durable_handled};
	my $owner = $self->new_database($self->new_cluster(synchronous_commit => 'off'))->owner;

	$owner->query("SELECT count(*) FROM broker_exec(\$\$$TSQL\$\$, convert => true)");
	$owner->query($BY_HAND);

	my ($by_hand, $converted) =
	  alternate($self->{settings}, map { _draining($owner, $_, $count) } qw(by_hand converted));
	return rate_ratio('converted reader / port by hand', $converted, $by_hand, target => [ 'at least', 0.8 ]);
}

sub _draining
{
	my ($owner, $procedure, $count) = @_;

	return sub {
		$owner->query(
			"SELECT broker_enqueue_batch('work', array_agg(format('<Order><Id>%s</Id></Order>', n)))
			FROM generate_series(1, $count) n");

		my $start = time;
		$owner->query("CALL $procedure()");
		my $seconds = time - $start;

		expect_count('stored messages', $owner->value('SELECT count(*) FROM stored'), $count);
		$owner->query('TRUNCATE stored');
		return $count / $seconds;
	};
}

1;
