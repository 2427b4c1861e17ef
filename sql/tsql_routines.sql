-- Converted procedures and triggers, with their transactions and errors.
\pset format unaligned
\set SHOW_CONTEXT never
CREATE SCHEMA tsql_routines;
SET search_path = tsql_routines, public;

-- The files are in no useful order.
SELECT * FROM broker_exec(ARRAY[$$
CREATE TRIGGER Weighed ON dbo.Pail AFTER INSERT, DELETE AS
IF @@ROWCOUNT = 0 RETURN
DECLARE @h uniqueidentifier, @body xml = (SELECT Litres FROM inserted FOR XML PATH('Pail'))
IF @body IS NULL RETURN
BEGIN DIALOG @h FROM SERVICE Barn TO SERVICE 'Barn';
SEND ON CONVERSATION @h (@body);
SEND ON CONVERSATION @h (N'<Pail><Litres>5</Litres></Pail>')
$$, $$
CREATE PROC Pour AS
DECLARE @h uniqueidentifier, @type sysname, @body xml
WHILE 1 = 1 BEGIN
    BEGIN TRAN
    BEGIN TRY
        WAITFOR (RECEIVE TOP (1) @h = conversation_handle, @type = message_type_name, @body = message_body FROM Gate), TIMEOUT 0
        IF @@ROWCOUNT = 0 BEGIN ROLLBACK BREAK END
        IF @type = 'DEFAULT' INSERT Notes VALUES (CONCAT('share ', 10 / @body.value('(/Pail/Litres)[1]', 'int')))
        COMMIT
    END TRY
    BEGIN CATCH
        EXEC NoteError
        COMMIT
    END CATCH
END
GO
CREATE PROC NoteError AS INSERT Notes VALUES (CONCAT('error ', ERROR_NUMBER(), ' in ', ERROR_PROCEDURE(), ', state ', XACT_STATE()))
$$, 'CREATE SERVICE Barn ON QUEUE Gate ([DEFAULT])', $$
CREATE TABLE Notes (Id int IDENTITY, Note varchar(60) CHECK (Note <> 'bad'))
CREATE TABLE Pail (Litres int)
CREATE QUEUE Gate
$$], convert => true);

-- The failure undoes neither the receive nor the dialog's next message.
INSERT INTO pail VALUES (0);
DELETE FROM pail;
CALL pour();
SELECT note FROM notes ORDER BY id;
TRUNCATE notes;

CALL broker_run_tsql($$
CREATE PROC Inner1 @note varchar(3), @depth int = NULL OUTPUT AS
BEGIN TRAN
SET @depth = @@TRANCOUNT
INSERT Notes VALUES ('first')
INSERT Notes VALUES (@note)
COMMIT
RETURN 7
GO
CREATE PROC Saving AS
BEGIN TRAN
INSERT Notes VALUES ('before')
SAVE TRAN here
BEGIN TRY INSERT Notes VALUES ('undone'); THROW 51000, 'stop', 3 END TRY
BEGIN CATCH ROLLBACK TRAN here PRINT CONCAT(ERROR_NUMBER(), ' ', ERROR_MESSAGE(), ' ', ERROR_STATE()) END CATCH
COMMIT
GO
DECLARE @code int, @depth int
BEGIN TRAN
EXEC @code = Inner1 'okay', @depth OUTPUT
PRINT CONCAT('7 2 1: ', @code, ' ', @depth, ' ', @@TRANCOUNT)
DECLARE @name sysname = 'Inner1'
SELECT @code = NULL, @depth = NULL
EXEC @code = @name 'x', @depth = @depth OUTPUT
PRINT CONCAT('7 2: ', @code, ' ', @depth)
ROLLBACK
EXEC Saving
INSERT Notes VALUES ('bad')
IF @@ERROR = 547 PRINT 'goes on'
BEGIN TRY EXEC ('INSERT Notes VALUES (''kept'') SELECT 1 / 0') END TRY BEGIN CATCH PRINT ERROR_NUMBER() END CATCH
BEGIN TRY EXEC ('not T-SQL') END TRY BEGIN CATCH PRINT ERROR_NUMBER() END CATCH
BEGIN TRAN
EXEC @code = sp_getapplock 'pail', 'Exclusive'
PRINT @code
SET XACT_ABORT ON
BEGIN TRY INSERT Notes VALUES ('bad') END TRY BEGIN CATCH PRINT XACT_STATE() END CATCH
COMMIT
$$);
SELECT note FROM notes ORDER BY id;
TRUNCATE notes;

-- A callee's error reaches CATCH with its earlier work standing.  RAISERROR outside TRY goes on.
SELECT count(*) FROM broker_exec($$
CREATE PROC Half AS INSERT Notes VALUES ('half') INSERT Notes VALUES ('bad') INSERT Notes VALUES ('never')
GO
CREATE PROC Whole AS
CREATE TABLE #scratch (n int)
BEGIN TRY EXEC Half END TRY BEGIN CATCH RAISERROR('failed with %d', 16, 1, 547) END CATCH
INSERT Notes VALUES ('after')
RAISERROR('the last error is raised', 16, 1)
GO
CREATE PROC Take AS WAITFOR (RECEIVE CAST(message_body AS xml) AS body FROM Gate)
GO
CREATE TRIGGER Doubling ON Pail AFTER UPDATE AS UPDATE Pail SET Litres = Litres * 2
GO
CREATE TRIGGER Watch ON DATABASE FOR DDL_TABLE_EVENTS AS
INSERT Notes VALUES (EVENTDATA().value('(/EVENT_INSTANCE/ObjectName)[1]', 'sysname'))
$$, convert => true);
CALL whole();
CREATE TABLE churn ();
DROP FUNCTION watch CASCADE;
SELECT note FROM notes ORDER BY id;

-- The table's writers need no right to send, and a trigger does not fire itself.
CREATE ROLE regress_milker;
GRANT USAGE ON SCHEMA tsql_routines TO regress_milker;
GRANT INSERT, UPDATE ON pail TO regress_milker;
SET ROLE regress_milker;
INSERT INTO pail VALUES (1);
UPDATE pail SET litres = 4;
RESET ROLE;
TABLE pail;
CALL take();
SELECT * FROM broker.result_sets();
FETCH ALL FROM result_1;

-- A batch of a group's messages outlasts a rollback to a savepoint.
CALL broker_run_tsql($$
DECLARE @h uniqueidentifier, @group uniqueidentifier, @n int = 2
DECLARE @got TABLE (body varbinary(max), number bigint NOT NULL)
BEGIN DIALOG @h FROM SERVICE Barn TO SERVICE 'Barn', 'CURRENT DATABASE' WITH LIFETIME = 600;
SEND ON CONVERSATION @h ('a'); SEND ON CONVERSATION @h (N'b'); SEND ON CONVERSATION @h
BEGIN TRAN
SAVE TRAN untouched
WAITFOR (GET CONVERSATION GROUP @group FROM Gate), TIMEOUT 100;
RECEIVE TOP (@n) message_body, message_sequence_number FROM Gate INTO @got WHERE conversation_group_id = @group
PRINT CONCAT('2: ', @@ROWCOUNT)
ROLLBACK TRAN untouched
SELECT CAST(body AS varchar) AS body, @@TRANCOUNT AS depth, (SELECT COUNT(*) FROM Gate) AS waiting FROM @got ORDER BY number
COMMIT
END CONVERSATION @h WITH ERROR = 7 DESCRIPTION = 'enough'
$$);

-- A ROLLBACK that CATCH hears of, in a trigger or a callee, must give the message back.
SELECT count(*) FROM broker_exec($$
CREATE TABLE Vat (Litres int)
CREATE QUEUE Lane
CREATE SERVICE Dairy ON QUEUE Lane ([DEFAULT])
GO
CREATE PROC Seven AS RETURN 7
GO
CREATE PROC Undo AS ROLLBACK
GO
CREATE PROC Fill AS INSERT Vat VALUES (0)
GO
CREATE TRIGGER Spill ON Vat AFTER INSERT AS
IF EXISTS (SELECT * FROM inserted WHERE Litres = 1) ROLLBACK
IF EXISTS (SELECT * FROM inserted WHERE Litres = 2) BEGIN ROLLBACK RAISERROR('spilt', 16, 1) END
IF EXISTS (SELECT * FROM inserted WHERE 1 / (Litres - 3) = 9) RETURN
EXEC Seven
$$, convert => true);
CALL broker_run_tsql($$
DECLARE @h uniqueidentifier, @n int = 1
BEGIN DIALOG @h FROM SERVICE Dairy TO SERVICE 'Dairy';
SEND ON CONVERSATION @h
WHILE @n <= 4 BEGIN
    BEGIN TRAN;
    RECEIVE TOP (1) @h = conversation_handle FROM Lane
    BEGIN TRY IF @n < 4 INSERT Vat VALUES (@n) ELSE EXEC Undo END TRY
    BEGIN CATCH IF XACT_STATE() = -1 ROLLBACK END CATCH
    IF @@TRANCOUNT > 0 COMMIT
    PRINT CONCAT('1: ', (SELECT COUNT(*) FROM Lane))
    SET @n += 1
END
EXEC @n = Fill
PRINT CONCAT('0: ', @n)
SET XACT_ABORT ON
BEGIN TRAN
BEGIN TRY RAISERROR('caught', 16, 1) END TRY BEGIN CATCH PRINT CONCAT('-1: ', XACT_STATE()) END CATCH
ROLLBACK
$$);
BEGIN;
CALL broker_run_tsql('BEGIN TRY EXEC Undo END TRY BEGIN CATCH PRINT XACT_STATE() END CATCH');
COMMIT;

-- What CATCH writes before it goes back to a savepoint is undone too, or the routine is manual.
CALL broker_run_tsql($$
BEGIN TRAN SAVE TRAN s
BEGIN TRY INSERT Notes VALUES ('bad') END TRY BEGIN CATCH INSERT Notes VALUES ('gone') ROLLBACK TRAN s END CATCH
COMMIT
PRINT CONCAT('0: ', (SELECT COUNT(*) FROM Notes WHERE Note = 'gone'))
GO
BEGIN TRAN INSERT Notes VALUES ('before') SAVE TRAN s
BEGIN TRY INSERT Notes VALUES ('bad') END TRY BEGIN CATCH INSERT Notes VALUES ('gone') ROLLBACK TRAN s END CATCH
COMMIT
$$);

-- A table may have the name of the routine, and a column that of its parameter.
CREATE SCHEMA tsql_api;
SELECT count(*) FROM broker_exec('CREATE PROC tsql_api.Vat @Litres int AS DELETE Vat WHERE Litres = @Litres', convert => true);
CALL tsql_api.vat(5);
TABLE vat;
DROP SCHEMA tsql_api CASCADE;

-- A trigger does not lend its owner's rights.
SELECT * FROM broker_assess($$
CREATE TRIGGER Built ON Vat AFTER INSERT AS DECLARE @sql varchar(9) EXEC (@sql)
GO
CREATE TRIGGER Peeks ON Vat AFTER INSERT AS IF EXISTS (SELECT * FROM #callers) RETURN
GO
CREATE TRIGGER Own ON Vat AFTER INSERT AS SELECT * INTO #own FROM inserted DELETE #own EXEC ('PRINT 1')
$$);

-- Inside a caller's transaction, ROLLBACK fails it.
SELECT broker_new_identity();
BEGIN;
CALL pour();
ROLLBACK;

-- The output, and what is left to do by hand
\set script '$$CREATE PROC Tidy @Name varchar(5) AS\n-- why\nIF @Name IS NULL GOTO done\n\nDELETE Notes WHERE Note = @Name /* how */\nSELECT Note + 1.5, a + b FROM Notes, Missing\ndone:$$'
SELECT * FROM broker_assess(:script);
SELECT broker_translate(:script, convert => true);
SELECT * FROM broker_exec(:script, convert => true);
SELECT * FROM broker_assess('USE msdb CREATE QUEUE ' || repeat('q', 70));
SELECT * FROM broker_assess(E'SET ANSI_NULLS OFF\nGO\nCREATE PROC p @a int AS IF @a = NULL PRINT 1');

SELECT broker_translate($$CREATE PROC p AS PRINT (SELECT 1 AS [a"b] FOR XML PATH) PRINT (SELECT 1 AS [a"b] FOR XML PATH)
CREATE MESSAGE TYPE [two
lines]$$, convert => true);

-- A callee inherits XACT_ABORT, however it is reached, and the setting ends with the routine that made it.
SELECT count(*) FROM broker_exec($$
CREATE PROC Quiet @expected int AS
BEGIN TRAN
BEGIN TRY INSERT Notes VALUES ('bad') END TRY BEGIN CATCH PRINT CONCAT(@expected, ': ', XACT_STATE()) END CATCH
ROLLBACK
GO
CREATE PROC Between1 @expected int AS EXEC Quiet @expected
GO
CREATE PROC Lenient AS SET XACT_ABORT OFF EXEC Quiet 1
GO
CREATE PROC Strict1 AS SET XACT_ABORT ON EXEC Between1 -1 EXEC Lenient EXEC ('EXEC Quiet -1')
GO
CREATE PROC Failing AS SET XACT_ABORT ON EXEC Half
$$, convert => true);
CALL broker_run_tsql($$EXEC Strict1 EXEC Quiet 1
BEGIN TRY EXEC Failing END TRY BEGIN CATCH END CATCH EXEC Quiet 1
SET XACT_ABORT ON
GO
EXEC Quiet -1$$);
CALL quiet(1);

-- A test of @@ERROR lets a routine go on, unless a caller has a TRY or XACT_ABORT.
SELECT count(*) FROM broker_exec($$
CREATE PROC Testing AS INSERT Notes VALUES ('bad') IF @@ERROR <> 0 PRINT 'tested'
GO
CREATE PROC Reporting @word varchar(5) OUTPUT AS RAISERROR('reported', 16, 1) SET @word = 'on' RETURN 3
GO
CREATE PROC Undoing AS ROLLBACK
GO
CREATE PROC Trying AS
DECLARE @code int, @word varchar(5)
EXEC Testing
BEGIN TRY EXEC Testing END TRY BEGIN CATCH PRINT CONCAT('547: ', ERROR_NUMBER()) END CATCH
EXEC @code = Reporting @word OUTPUT
PRINT CONCAT('50000 3 on: ', @@ERROR, ' ', @code, ' ', @word)
BEGIN TRAN
BEGIN TRY EXEC Undoing PRINT 'never' END TRY BEGIN CATCH PRINT CONCAT('266 0: ', ERROR_NUMBER(), ' ', @@TRANCOUNT) END CATCH
$$, convert => true);
CALL trying();
CALL broker_run_tsql('SET XACT_ABORT ON EXEC Testing');
CALL broker_run_tsql('BEGIN TRAN DECLARE @n int = ''x'' IF @@ERROR <> 0 PRINT ''never''');

-- An error out of any trigger dooms the transaction.  That of a function does not.
CREATE TABLE sieve (n integer);
CREATE FUNCTION "Refuse it"() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''refused''; END';
CREATE TRIGGER refuse BEFORE INSERT ON sieve FOR EACH ROW EXECUTE FUNCTION "Refuse it"();
CREATE FUNCTION broken() RETURNS integer LANGUAGE plpgsql AS 'BEGIN RAISE ''broken''; END';
CALL broker_run_tsql($$
BEGIN TRAN
BEGIN TRY PRINT tsql_routines.broken() END TRY BEGIN CATCH PRINT CONCAT('1: ', XACT_STATE()) END CATCH
BEGIN TRY INSERT Sieve VALUES (1) END TRY BEGIN CATCH PRINT CONCAT('-1: ', XACT_STATE()) END CATCH
ROLLBACK
GO
CREATE TRIGGER Calm ON Sieve AFTER DELETE AS
SET XACT_ABORT OFF
BEGIN TRY PRINT 1 / 0 END TRY BEGIN CATCH PRINT CONCAT('1: ', XACT_STATE()) END CATCH
GO
DELETE Sieve
$$);

-- Neither a query nor TRY opens a transaction, and a routine's own CATCH does not get the error of a missing table.
CALL broker_run_tsql($$
SELECT @@TRANCOUNT AS zero, XACT_STATE() AS none
BEGIN TRY IF @@TRANCOUNT / 1 = 0 PRINT CONCAT('0: ', XACT_STATE() / 1) END TRY BEGIN CATCH END CATCH
BEGIN TRY EXEC ('DELETE Absent') END TRY BEGIN CATCH PRINT CONCAT('208: ', ERROR_NUMBER()) END CATCH
$$);
\set VERBOSITY terse
CALL broker_run_tsql('BEGIN TRY DELETE Absent END TRY BEGIN CATCH PRINT ''never'' END CATCH');
\set VERBOSITY default

-- A handle that is all zeros matches no message.  Parameters take their types also from a procedure that exists already.
CALL broker_run_tsql($$
DECLARE @h uniqueidentifier, @none uniqueidentifier = 0x
BEGIN DIALOG @h FROM SERVICE Dairy TO SERVICE 'Dairy';
SEND ON CONVERSATION @h
BEGIN TRY RECEIVE TOP (1) @h = conversation_handle FROM Lane WHERE conversation_handle = @none END TRY BEGIN CATCH END CATCH
BEGIN TRY RECEIVE TOP (1) @h = conversation_handle FROM Lane WHERE conversation_group_id = @none END TRY BEGIN CATCH END CATCH
PRINT CONCAT('1: ', (SELECT COUNT(*) FROM Lane))
BEGIN TRY
    EXEC sp_executesql N'WAITFOR (RECEIVE TOP (1) @got = conversation_handle FROM Lane), TIMEOUT 0', N'@got uniqueidentifier OUTPUT', @h OUTPUT
    PRINT CONCAT('1: ', @@ROWCOUNT)
END TRY BEGIN CATCH END CATCH
INSERT Notes VALUES ('bad')
PRINT CONCAT('547 0: ', @@ERROR, ' ', @@ROWCOUNT)
GO
CREATE PROC Typed @b binary(3), @at smalldatetime, @out varchar(30) OUTPUT AS
SET @out = CONVERT(varchar, @b, 2) + ' ' + CONVERT(varchar, @at, 108)
GO
DECLARE @out varchar(30)
EXEC Typed 0x01, '10:00:31', @out OUTPUT
PRINT '010000 10:01:00: ' + @out
$$);

-- A doomed transaction refuses every write but that of a table variable.
SELECT count(*) FROM broker_exec($$
CREATE TABLE Journal (Entry varchar(20))
GO
CREATE PROC Journalize AS INSERT Journal VALUES ('called')
GO
CREATE PROC Forgiving AS BEGIN TRY PRINT CAST('x' AS int) END TRY BEGIN CATCH INSERT Journal VALUES ('no transaction') END CATCH
$$, convert => true);
CALL broker_run_tsql($$
DECLARE @kept TABLE (n int)
DECLARE @h uniqueidentifier, @n int = 0
BEGIN TRAN
INSERT Journal VALUES ('before')
WHILE @n < 2 BEGIN
    BEGIN TRY DELETE Journal SET @n = 'x' END TRY BEGIN CATCH PRINT CONCAT('245, then 3930: ', ERROR_NUMBER()) END CATCH
    SET @n += 1
END
INSERT @kept VALUES (1)
BEGIN TRY EXEC Journalize END TRY BEGIN CATCH PRINT CONCAT('3930: ', ERROR_NUMBER()) END CATCH
BEGIN TRY EXEC ('DELETE Journal') END TRY BEGIN CATCH PRINT CONCAT('3930: ', ERROR_NUMBER()) END CATCH
BEGIN TRY BEGIN DIALOG @h FROM SERVICE Barn TO SERVICE 'Barn' END TRY BEGIN CATCH PRINT CONCAT('3930: ', ERROR_NUMBER()) END CATCH
BEGIN TRY RECEIVE TOP (1) @h = conversation_handle FROM Gate END TRY BEGIN CATCH PRINT CONCAT('3930: ', ERROR_NUMBER()) END CATCH
BEGIN TRY SELECT n INTO #more FROM @kept END TRY BEGIN CATCH PRINT CONCAT('3930: ', ERROR_NUMBER()) END CATCH
ROLLBACK
INSERT Journal SELECT CONCAT('kept ', n) FROM @kept
BEGIN TRY EXEC Forgiving END TRY BEGIN CATCH PRINT ERROR_MESSAGE() END CATCH
$$);
CALL broker_run_tsql($$
SET XACT_ABORT ON
BEGIN TRAN
INSERT Journal VALUES ('before')
BEGIN TRY PRINT 1 / 0 END TRY BEGIN CATCH IF ERROR_NUMBER() = 0 ROLLBACK INSERT Journal VALUES ('lost') ROLLBACK END CATCH
$$);
SELECT entry FROM journal ORDER BY entry;

-- The @@ROWCOUNT of a routine is not that of the batch that creates it.
CALL broker_run_tsql($$
CREATE TRIGGER Counted ON Journal AFTER DELETE AS DECLARE @n int = @@ROWCOUNT PRINT CONCAT('2: ', @n)
GO
DELETE Journal
$$);

-- What SSMS writes around a routine
SELECT * FROM broker_exec($$EXEC dbo.sp_executesql @statement = N'CREATE PROCEDURE [dbo].[Stub] AS'
GO
ALTER TABLE [dbo].[Notes] ENABLE TRIGGER [a], b
ENABLE TRIGGER [c] ON DATABASE
GO
EXEC sys.sp_addextendedproperty @name=N'MS_Description', @value=N'Nothing' , @level0type=N'SCHEMA',@level0name=N'dbo'
CREATE MESSAGE TYPE Last$$, convert => true);
CALL stub();
SELECT broker_drop_message_type('Last');

-- A CATCH cannot commit a RECEIVE after a deadlock, or under an XACT_ABORT that an earlier batch set.
SELECT count(*) FROM broker_exec('CREATE QUEUE Creamery CREATE SERVICE Creamery ON QUEUE Creamery ([DEFAULT])');
SELECT broker_send(broker_begin_dialog('Creamery', 'Creamery'), 'kept');
CREATE FUNCTION deadlocks() RETURNS boolean LANGUAGE plpgsql AS 'BEGIN RAISE deadlock_detected; END';
CREATE TABLE contested (i integer CHECK (i = 0 OR deadlocks()));
CALL broker_run_tsql($$DECLARE @h uniqueidentifier
BEGIN TRY BEGIN TRAN; RECEIVE TOP (1) @h = conversation_handle FROM Creamery; INSERT contested VALUES (1) COMMIT END TRY
BEGIN CATCH PRINT XACT_STATE() IF XACT_STATE() = 1 COMMIT ELSE ROLLBACK END CATCH$$);
CALL broker_run_tsql($$BEGIN TRY BEGIN TRAN SET XACT_ABORT ON INSERT contested VALUES (0) COMMIT END TRY BEGIN CATCH ROLLBACK END CATCH
GO
DECLARE @h uniqueidentifier, @z int = 0
BEGIN TRY BEGIN TRAN; RECEIVE TOP (1) @h = conversation_handle FROM Creamery; SET @z = 1 / @z COMMIT END TRY
BEGIN CATCH PRINT XACT_STATE() IF XACT_STATE() = 1 COMMIT ELSE ROLLBACK END CATCH$$);
SELECT message_text FROM creamery;

-- Whether these settings hold depends on the path taken; and a queue has no DELETE permission.
SELECT note FROM unnest(ARRAY[
    'BEGIN TRY PRINT 1 END TRY BEGIN CATCH SET XACT_ABORT ON END CATCH', 'WHILE 1 = 0 SET XACT_ABORT ON',
    'GRANT DELETE ON Creamery TO regress_milker']) body, broker_assess('CREATE PROC p AS ' || body) WHERE outcome = 'manual';

-- SCOPE_IDENTITY() reads the column, even if a variable has its name.
SELECT count(*) FROM broker_exec($$
CREATE TABLE Churns (Id int IDENTITY PRIMARY KEY, Litres int)
GO
CREATE PROCEDURE AddChurn @Id int = NULL OUTPUT, @Label varchar(9) = '' AS
INSERT Churns (Litres) VALUES (1); SET @Id = SCOPE_IDENTITY()$$, convert => true);
CALL addchurn(42);

-- ALTER keeps the owner and the grants, with the same parameters, renamed ones, or others.
ALTER PROCEDURE addchurn OWNER TO regress_milker;
REVOKE ALL ON PROCEDURE addchurn FROM PUBLIC;
GRANT EXECUTE ON PROCEDURE addchurn TO pg_monitor WITH GRANT OPTION;
CREATE FUNCTION altered(parameters text) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT FROM broker_exec('ALTER PROCEDURE AddChurn ' || parameters || ' AS PRINT 1', convert => true);
    SELECT concat_ws(' ', proargnames, proowner::regrole, proacl) FROM pg_proc WHERE proname = 'addchurn'
$$;
SELECT altered(unnest(ARRAY['@Id int = NULL OUTPUT, @Label varchar(9) = NULL', '@No int OUTPUT, @Tag varchar(9)', '@Day date']));

-- So does that of a trigger, which runs with its owner's rights.  Its events may change.
CALL broker_run_tsql('CREATE TRIGGER Turned ON Churns AFTER INSERT, DELETE AS PRINT 1');
ALTER FUNCTION turned OWNER TO regress_milker;
SELECT outcome FROM broker_exec('ALTER TRIGGER Turned ON Churns AFTER UPDATE AS PRINT CURRENT_USER', convert => true);
UPDATE churns SET litres = 1;
SELECT tgname FROM pg_trigger WHERE tgrelid = 'churns'::regclass;
SELECT outcome FROM broker_exec('CREATE OR ALTER TRIGGER Watch ON DATABASE FOR DROP_TABLE AS PRINT 1
GO
ALTER TRIGGER Watch ON DATABASE FOR DROP_VIEW AS PRINT 2', convert => true);
DROP FUNCTION turned, watch CASCADE;

-- A failed conversion leaves nothing to commit, so the message stays in its queue.
CALL broker_run_tsql($$DECLARE @n int
BEGIN TRAN
BEGIN TRY RECEIVE TOP (1) @n = CAST(message_body AS varchar) FROM Creamery END TRY BEGIN CATCH PRINT ERROR_NUMBER() END CATCH
BEGIN TRY COMMIT END TRY BEGIN CATCH PRINT CONCAT('3930: ', ERROR_NUMBER()) END CATCH
COMMIT$$);
SELECT message_text FROM creamery;

-- No variable or record of PL/pgSQL's stands in for a table or a column.
CALL broker_run_tsql($$
CREATE TRIGGER Compared ON Churns AFTER UPDATE AS
PRINT CONCAT('1 2: ', (SELECT CONCAT(Old.Litres, ' ', New.Litres) FROM inserted New JOIN deleted Old ON Old.Id = New.Id))
GO
UPDATE Churns SET Litres = 2
GO
CREATE PROC Churns @Id int = 77 AS INSERT Churns VALUES (5) PRINT CONCAT('2: ', SCOPE_IDENTITY())
PRINT CONCAT('1: ', @@NESTLEVEL)
SET @Id = (SELECT @@NESTLEVEL)
PRINT CONCAT('1: ', @Id)
PRINT CONCAT('1: ', (SELECT @@NESTLEVEL))
GO
EXEC Churns
DECLARE @name sysname = 'nothing', @oid int, @Value int, @diagnostics int, @stacked int
DECLARE @old TABLE (Value int)
DECLARE @row TABLE (Value int)
PRINT CONCAT('0 1 1: ', (SELECT COUNT(*) FROM sys.objects WHERE name = @name), ' ', (SELECT COUNT(*) FROM sys.databases), ' ', SIGN(DB_ID()))
BEGIN TRY INSERT @old VALUES (1) END TRY BEGIN CATCH END CATCH
UPDATE @old SET Value = Value + 1
INSERT @row SELECT * FROM @old
SELECT @Value = Value FROM @row
PRINT CONCAT('2: ', @Value)
$$);
SELECT broker_translate('CREATE PROC p @Json int AS SELECT @Json = [System_User] FROM Missing', convert => true)
       ~ '"json" integer.*"system_user"' AS quoted_for_later_versions;

-- TOP counts the rows of all partitions together.
CREATE TABLE stalls (n integer) PARTITION BY LIST (n);
CREATE TABLE stalls_1 PARTITION OF stalls FOR VALUES IN (1);
CREATE TABLE stalls_2 PARTITION OF stalls FOR VALUES IN (2);
INSERT INTO stalls VALUES (1), (2);
SELECT outcome FROM broker_exec('DELETE TOP (1) FROM Stalls', convert => true);
SELECT count(*) FROM stalls;

-- PostgreSQL's limits
CREATE FUNCTION listed(item text) RETURNS text RETURN (SELECT string_agg(format(item, n), ', ') FROM generate_series(1, 101) n);
CALL broker_run_tsql(format($$DECLARE @wide TABLE (%s) INSERT @wide (c1) VALUES (0) UPDATE @wide SET %s
PRINT CONCAT('101 201 101 1: ', LEN(CONCAT(%3$s)), ' ', LEN(CONCAT_WS('-', %3$s)), ' ', (SELECT c101 FROM @wide), ' ',
             (SELECT %s FOR XML PATH, TYPE).value('(/row/a/@c101)[1]', 'int'))$$,
    listed('c%s int'), listed('c%s = %1$s'), listed('1'), listed('1 AS [a/@c%s]')));
SELECT note FROM unnest(ARRAY['CREATE PROC p ' || listed('@p%s int') || ' AS PRINT 1', 'CREATE TABLE t (XMin int)',
                              'CREATE TABLE t (a int, b AS CONCAT(a, a))']) source, broker_assess(source);
\set VERBOSITY sqlstate
SELECT length(broker.to_xml('<a>' || repeat('&amp;' || repeat('x', 995), 11000) || '</a><b/>')::text);
\set VERBOSITY default

-- A product of money is rounded and a quotient is cut off.  No literal depends on this setting.
SET standard_conforming_strings = off;
CALL broker_run_tsql($$
PRINT CONCAT('21.2940 0.0542: ', CONVERT(varchar, $18.4172 * $1.1562, 2), ' ', CONVERT(varchar, $1 / $18.4172, 2))
PRINT CONCAT('2 04030201 Jan  2: ', PATINDEX('%b%', 'abc'), ' ', LEFT(CAST(0x01020304 AS uniqueidentifier), 8), ' ',
             LEFT(CAST('20240102' AS datetime), 6))$$);
RESET standard_conforming_strings;

-- Bad input
SELECT * FROM broker_assess(ARRAY['CREATE QUEUE q', E'CREATE PROC p AS\nSELECT 1 +'], file_names => '{a.sql,b.sql}');
SELECT * FROM broker_assess('CREATE PROC p AS PRINT @nothing');
SELECT * FROM broker_assess('CREATE PROC p AS PRINT ' || repeat('(', 200));
SELECT * FROM broker_assess('CREATE PROC p AS PRINT 1' || repeat('+1', 2000));
SELECT * FROM broker_assess('CREATE PROC p AS PRINT ' || repeat('QUOTENAME(', 40) || '1' || repeat(')', 40));
CALL broker_run_tsql('PRINT 1 MERGE Notes USING Pail ON 1 = 1 WHEN MATCHED THEN DELETE;');

SET client_min_messages = warning;
DROP SCHEMA tsql_routines CASCADE;
DROP ROLE regress_milker;
