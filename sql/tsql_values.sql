-- Expressions and queries keep their meaning in T-SQL.  Each PRINT names what T-SQL gives.
\pset format unaligned
\set SHOW_CONTEXT never
CREATE SCHEMA tsql_values;
SET search_path = tsql_values, public;

CALL broker_run_tsql($$
DECLARE @s varchar(3) = 'abcdef', @c char(4) = 'ab', @i int = 2.9, @m money = 2.567, @b bit = 7, @none varchar(5)
DECLARE @d datetime = '2024-01-31T23:59:59.500', @u uniqueidentifier = '6f9619ff-8b86-d011-b42d-00c04fc964ff'
PRINT 'abc ab  | 2: ' + @s + ' ' + @c + '| ' + CAST(@i AS varchar)
PRINT CONCAT('2.57 3 1 3 -3 12 0: ', @m, ' ', CAST(@m AS int), ' ', @b, ' ', 7 / 2, ' ', -7 / 2, ' ', '5' + 7, ' ', CAST('' AS int))
PRINT CONCAT('0.666666 * null abcde: ', 2.0 / 3, ' ', CAST(1234 AS varchar(2)), ' ', ISNULL('a' + @none, 'null'), ' ', ISNULL(@none, 'abcdefg'))
PRINT CONCAT('Jan 31 2024 11:59PM, 2024-02-29, 1 1: ', @d, ', ', CONVERT(char(10), DATEADD(month, 1, @d), 120), ', ',
             DATEDIFF(day, @d, '20240201'), ' ', DATEDIFF(year, '20231231', @d))
PRINT CONCAT('6F9619FF 2 0 aXd 1.5 null: ', LEFT(@u, 8), ' ', LEN('ab  '), ' ', CHARINDEX('', 'a'), ' ', STUFF('abcd', 2, 2, 'X'), ' ',
             CAST(1.5e0 AS varchar), ' ', ISNULL(CAST(TRY_CAST('x' AS int) AS varchar), 'null'))
IF 'b7\' LIKE '[a-c][0-9]\' AND NOT 'a.c' LIKE 'a[.]d' AND @b = 1 PRINT 'matches'
RAISERROR('"%-4s|%03d|%s" is "ab  |007|(null)"', 0, 1, 'ab', 7, @none)
PRINT 'UTF-16 and UTF-8: ' + CAST(0x680069004f04 AS nvarchar(9)) + ' ' + CAST(CAST(N'hiя' AS varbinary(max)) AS nvarchar(9))
PRINT CONCAT('FF19966F 6F9619FF 258: ', CONVERT(varchar(8), CAST(@u AS binary(16)), 2), ' ', LEFT(CAST(CAST(@u AS binary(16)) AS uniqueidentifier), 8), ' ', CAST(0x0102 AS int))
BEGIN TRY PRINT CAST(0x636166e9 AS varchar) END TRY BEGIN CATCH PRINT ERROR_MESSAGE() END CATCH
PRINT '$x$ ''; -- stays text'
$$);

SET datestyle = 'ISO, DMY';
CALL broker_run_tsql($$
DECLARE @none varchar(3), @bytes varbinary(max) = 0x00ff2041, @n int
PRINT CONCAT('-5 -20: ', 100 / -10 * 2, ' ', -100 / 10 * 2)
PRINT CONCAT('8000 abc 2 4 FF20 ab: ', LEN(REPLICATE('x', 9000)), ' ', ISNULL(UPPER(@none), 'abcdef'), ' ', DATALENGTH(LTRIM(' ab')), ' ',
             LEN(@bytes), ' ', CONVERT(varchar, SUBSTRING(@bytes, 2, 2), 2), ' ', CONCAT_WS(@none, 'a', 'b'))
PRINT CONCAT('1, then nothing: ', PATINDEX('%', 'abc'), CHAR(300), CHARINDEX('b', 'ab', @n), QUOTENAME(REPLICATE('x', 129)))
PRINT CONCAT('1 2024-01-31 2024-01-02: ', DATEDIFF(day, '2005-12-31 23:59:59.9999999', '2006-01-01'), ' ',
             CAST('2024-01-31 23:59:59.9999999' AS date), ' ', CAST('01/02/2024' AS date))
PRINT CONCAT('12 30 1.26 0 2024-01-02 <a/>: ', TRY_CAST('12' AS int), ' ', TRY_CAST('30' AS tinyint), ' ', TRY_CAST('1.256' AS decimal(3, 2)), ' ',
             TRY_CAST('' AS float), ' ', TRY_CONVERT(date, '20240102'), ' ', CAST(TRY_CAST('<a/>' AS xml) AS varchar))
PRINT CONCAT('6F9619FF, then nothing: ', LEFT(TRY_CAST('6f9619ff-8b86-d011-b42d-00c04fc964ff' AS uniqueidentifier), 8),
             TRY_CAST('300' AS tinyint), TRY_CAST('1234' AS decimal(3)), TRY_CAST('NaN' AS float), TRY_CAST('now' AS date))
$$);
RESET datestyle;

-- Variables and rows
CALL broker_run_tsql($$
CREATE TABLE Cow (Id int IDENTITY(10, 5) PRIMARY KEY, Name nvarchar(10) UNIQUE, Litres int, Dry bit NOT NULL DEFAULT 0)
INSERT Cow (Name, Litres) VALUES ('Ada', 3), ('Bea', 4), (NULL, NULL)
PRINT CONCAT('3 20: ', @@ROWCOUNT, ' ', SCOPE_IDENTITY())
DECLARE @name varchar(20) = 'kept', @all varchar(50) = '', @n int = 0
SELECT @name = Name FROM Cow WHERE Id < 0
PRINT CONCAT('0 kept: ', @@ROWCOUNT, ' ', @name)
SELECT @all += ISNULL(Name, '-'), @name = Name FROM Cow ORDER BY Name
PRINT CONCAT('-AdaBea Bea 3: ', @all, ' ', @name, ' ', (SELECT AVG(Litres) FROM Cow))
WHILE @n < 2 BEGIN DECLARE @sum int SET @sum = ISNULL(@sum, 0) + 5 SET @n += 1 END
PRINT CONCAT('10: ', @sum)

DECLARE @t TABLE (n int IDENTITY PRIMARY KEY, id int NOT NULL, note varchar(5) DEFAULT 'new')
BEGIN TRAN
UPDATE c SET Dry = 1 OUTPUT inserted.Id INTO @t (id) FROM Cow c JOIN Cow o ON o.Id = c.Id + 5
ROLLBACK
UPDATE t SET note = c.Name FROM @t t JOIN Cow c ON c.Id = t.id WHERE c.Litres = 4
SELECT t.*, Dry FROM @t t JOIN Cow ON Cow.Id = t.id ORDER BY n
DELETE @t WHERE note = 'new'
PRINT CONCAT('1: ', @@ROWCOUNT)

DECLARE herd CURSOR FOR SELECT Name FROM Cow WHERE Name IS NOT NULL ORDER BY Id DESC
OPEN herd FETCH NEXT FROM herd INTO @name
WHILE @@FETCH_STATUS = 0 BEGIN UPDATE Cow SET Litres += 1 WHERE Name = @name PRINT @name FETCH herd INTO @name END
CLOSE herd DEALLOCATE herd
SELECT TOP 1 Id, Litres INTO #best FROM Cow ORDER BY Litres DESC
DELETE TOP (1) FROM Cow WHERE Litres IS NULL
EXEC sp_executesql N'SELECT @out = Litres * @by FROM #best', N'@by int, @out int OUTPUT', @out = @n OUTPUT, @by = 2
PRINT CONCAT('10: ', @n)
DROP TABLE #best
$$);
FETCH ALL FROM result_1;

SELECT broker.return_rows('result_1');

CALL broker_run_tsql($$
DECLARE @n int, @low int = 0
BEGIN TRY DELETE TOP (@n) FROM Cow WHERE Id < 0 END TRY BEGIN CATCH PRINT 'TOP refuses NULL' END CATCH
SELECT @n = -Id FROM Cow ORDER BY 1
PRINT CONCAT('-10: ', @n)
DECLARE @t TABLE (n int)
INSERT @t VALUES (1)
DECLARE again CURSOR FOR SELECT MAX(n) FROM @t WHERE n > @low
OPEN again CLOSE again
INSERT @t VALUES (2)
OPEN again FETCH again INTO @n
PRINT CONCAT('2: ', @n)
$$);
CALL broker_run_tsql($$DECLARE @all varchar(50) SELECT @all = CONCAT(@all, Name) FROM Cow GROUP BY Name$$);

-- XML
CALL broker_run_tsql($$
DECLARE @x xml = '<?xml version="1.0"?> <a k="1"> <b>x &amp; y</b> <b/> </a><c>7</c>', @k int = 1
PRINT CAST(@x AS varchar(100))
PRINT CONCAT('x & y 7 0 1 0: ', @x.value('(/a/b)[1]', 'varchar(9)'), ' ', @x.value('/c[1]', 'int'), ' ', @x.value('(//b)[2]', 'int'), ' ',
             @x.exist('/a[@k = sql:variable("@k")]'), ' ', @x.exist('/z'))
SELECT n.value('.', 'varchar(9)') AS v, n.query('.') AS q FROM @x.nodes('/a/b') t(n)
SET @x = '<e xmlns="urn:e"><f>5</f></e>';
WITH XMLNAMESPACES (DEFAULT 'urn:e') SELECT @k = @x.value('(/e/f)[1]', 'int')
PRINT CONCAT('5 5: ', @k, ' ', @x.value('declare namespace p="urn:e"; (/p:e/*:f)[1]', 'int'))
PRINT (SELECT Id AS [@id], Name AS [Who/First], Dry AS [Who/Dry], NULL AS Gone, '<' FROM Cow ORDER BY Id FOR XML PATH('Cow'), ROOT('Herd'))
PRINT (SELECT Id, Name FROM Cow AS C ORDER BY Id FOR XML AUTO)
PRINT (SELECT * FROM (VALUES (CAST('20240102 03:04:05' AS datetime), 1.50)) v (At, Kg) FOR XML RAW, ELEMENTS)
PRINT ISNULL((SELECT Id FROM Cow WHERE Id < 0 FOR XML PATH, ROOT), 'no rows')
$$);

SET client_min_messages = warning;
DROP SCHEMA tsql_values CASCADE;
