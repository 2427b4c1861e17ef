-- Queries and changes of rows keep their meaning in T-SQL.  Each PRINT names what T-SQL gives.
\pset format unaligned
\set SHOW_CONTEXT never
CREATE SCHEMA tsql_queries;
SET search_path = tsql_queries, public;

CALL broker_run_tsql($$
CREATE TABLE Cow (Id int PRIMARY KEY, Name varchar(10) NOT NULL, Herd int NULL)
CREATE TABLE Pail (Id int IDENTITY, Cow int, Litres int NOT NULL DEFAULT 9)
CREATE TABLE Spilt (Id int IDENTITY(10, 10), Litres int)
GO
INSERT Cow VALUES (1, 'Ada', 1), (2, 'Bel', 1), (3, 'Cat', NULL)
INSERT Pail (Cow, Litres) VALUES (1, 4), (1, 7), (2, 2), (4, 1)
$$);

-- Conditions
CALL broker_run_tsql($$
DECLARE @pattern varchar(9) = '_e%', @none int
PRINT CONCAT('2 1 0: ', (SELECT COUNT(*) FROM Cow WHERE Id IN (SELECT Cow FROM Pail)), ' ',
             (SELECT COUNT(*) FROM Cow WHERE Id NOT IN (SELECT Cow FROM Pail)), ' ',
             (SELECT COUNT(*) FROM Cow WHERE Id NOT IN (SELECT Herd FROM Cow)))
PRINT CONCAT('7 3 2: ', (SELECT Litres FROM Pail WHERE Litres >= ALL (SELECT Litres FROM Pail)), ' ',
             (SELECT COUNT(*) FROM Pail WHERE Litres > ANY (SELECT Id FROM Cow)), ' ',
             (SELECT COUNT(*) FROM Cow WHERE Id IN (SELECT CAST(Cow AS varchar(3)) FROM Pail)))
PRINT CONCAT('2 2 0 Bel: ', (SELECT COUNT(*) FROM Pail WHERE Litres BETWEEN 2 AND '4'), ' ',
             (SELECT COUNT(*) FROM Pail WHERE Litres NOT BETWEEN 2 AND 4), ' ',
             (SELECT COUNT(*) FROM Pail WHERE Litres BETWEEN 1 AND @none), ' ',
             (SELECT Name FROM Cow WHERE (Id = 1 OR Id = 2) AND Name LIKE @pattern))
IF '5%' LIKE '5!%' ESCAPE '!' AND '55' NOT LIKE '5!%' ESCAPE '!' AND 123 LIKE '1%' PRINT 'matches'
$$);

-- Joins, derived tables and WITH
CALL broker_run_tsql($$
PRINT CONCAT('4 4 5 12: ', (SELECT COUNT(*) FROM Cow c LEFT JOIN Pail p ON p.Cow = c.Id), ' ',
             (SELECT COUNT(*) FROM Cow c RIGHT OUTER JOIN Pail p ON p.Cow = c.Id), ' ',
             (SELECT COUNT(*) FROM Cow c FULL JOIN Pail p ON p.Cow = c.Id), ' ', (SELECT COUNT(*) FROM Cow CROSS JOIN Pail))
PRINT 'none: ' + (SELECT ISNULL(CAST(p.Litres AS varchar), 'none') FROM Cow c LEFT JOIN Pail p ON p.Cow = c.Id WHERE c.Id = 3)
PRINT CONCAT('4: ', (SELECT COUNT(*) FROM Cow a LEFT JOIN (Pail p JOIN Cow b ON b.Id = p.Cow) ON b.Id = a.Id))
PRINT CONCAT('9 3: ', (SELECT SUM(best.Litres) FROM Cow c CROSS APPLY (SELECT TOP (1) Litres FROM Pail WHERE Cow = c.Id ORDER BY Litres DESC) best), ' ',
             (SELECT COUNT(*) FROM Cow c OUTER APPLY (SELECT TOP 1 Litres FROM Pail WHERE Cow = c.Id) best))
DECLARE @most int, @half int;
WITH Yield (Cow, Litres) AS (SELECT Cow, SUM(Litres) FROM Pail GROUP BY Cow HAVING COUNT(*) > 1),
     Halves AS (SELECT Half = Litres / 2, Litres 'Whole' FROM Yield)
SELECT @most = Whole, @half = Half FROM Halves
PRINT CONCAT('11 5: ', @most, ' ', @half)
PRINT '<Cow>Ada</Cow>: ' + (SELECT CAST(d.x AS varchar(20)) FROM (SELECT Name AS Cow FROM Cow WHERE Id = 1 FOR XML PATH(''), TYPE) d (x))
$$);

-- Set operations, paging and windows.  NULL sorts first.
CALL broker_run_tsql($$
PRINT CONCAT('4 7 3 2: ', (SELECT COUNT(*) FROM (SELECT Id FROM Cow UNION SELECT Cow FROM Pail) u), ' ',
             (SELECT COUNT(*) FROM (SELECT Id FROM Cow UNION ALL SELECT Cow FROM Pail) u), ' ',
             (SELECT Id FROM Cow EXCEPT SELECT Cow FROM Pail), ' ',
             (SELECT MAX(Id) FROM (SELECT Id FROM Cow INTERSECT SELECT Cow FROM Pail) u))
SELECT Herd FROM Cow UNION SELECT '12' UNION (SELECT NULL) ORDER BY Herd
PRINT 'Bel: ' + (SELECT Name FROM Cow ORDER BY Herd, Id DESC OFFSET 1 ROW FETCH NEXT 1 ROWS ONLY)
SELECT Litres, ROW_NUMBER() OVER (PARTITION BY Cow ORDER BY Litres DESC) AS Place, SUM(Litres) OVER (PARTITION BY Cow) AS Total,
       AVG(Litres) OVER () AS Mean
FROM Pail ORDER BY Id
PRINT 'Cat,Ada,Bel: ' + (SELECT STRING_AGG(Name, ',') WITHIN GROUP (ORDER BY Herd, Id) FROM Cow)
$$);

-- Changes
CALL broker_run_tsql($$
BEGIN TRAN
DECLARE @id int
SELECT TOP (1) @id = Id FROM Pail WITH (UPDLOCK, READPAST) ORDER BY Litres
DELETE Pail OUTPUT deleted.Litres INTO Spilt (Litres) WHERE Id = @id
PRINT CONCAT('1 1: ', @@ROWCOUNT, ' ', (SELECT Litres FROM Spilt WITH (TABLOCKX)))
INSERT TOP (2) Spilt (Litres) SELECT 0 FROM Cow
PRINT CONCAT('2 30: ', @@ROWCOUNT, ' ', SCOPE_IDENTITY())
UPDATE Pail SET Litres = DEFAULT FROM Cow JOIN Pail ON Pail.Cow = Cow.Id WHERE Name = 'Bel'
PRINT CONCAT('1 20: ', @@ROWCOUNT, ' ', (SELECT SUM(Litres) FROM Pail))
COMMIT
$$);

-- Paths in XML
CALL broker_run_tsql($$
DECLARE @x xml = '<a><b k="x" n="2">1</b><b k="y" n="10">2</b><c>AP8=</c></a>'
PRINT CONCAT('2 1 0 2 00FF: ', @x.value('(/a/b[@k eq "y"]/text())[1]', 'int'), ' ', @x.exist('/a/b[@k = "x" and @n < 10]'), ' ',
             @x.exist('/a/b[@k = "z" or @n > 10]'), ' ', @x.value('count(/a/b)', 'int'), ' ',
             CONVERT(varchar, @x.value('(/a/c)[1]', 'varbinary(9)'), 2))
$$);

-- What has no exact equivalent is left to the user.
SELECT r.outcome, r.note FROM unnest(ARRAY[
    'WITH r AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM r) SELECT n FROM r',
    'SELECT TOP 10 PERCENT Id FROM Cow',
    'SELECT * FROM far.db.dbo.Cow',
    'SELECT * FROM STRING_SPLIT(''a'', '','')',
    'SELECT * FROM Cow FOR SYSTEM_TIME AS OF ''20240101''',
    'SELECT * FROM Pail PIVOT (SUM(Litres) FOR Cow IN ([1])) p',
    'SELECT Id FROM Cow FOR XML RAW, XMLSCHEMA',
    'SELECT Id FROM Cow FOR JSON PATH',
    'SELECT Id FROM Cow UNION SELECT Id, Cow FROM Pail',
    'SELECT 1 FROM Cow WHERE Id IN (SELECT Id, Cow FROM Pail)',
    'SELECT * FROM (VALUES (1), (2, 3)) v (n)',
    'INSERT Cow (Id, Horns) VALUES (9, 2)',
    'UPDATE Pail SET Litres = 0 FROM Cow LEFT JOIN Pail ON Pail.Cow = Cow.Id']) statement,
    broker_assess('CREATE PROC p AS ' || statement) r;

SET client_min_messages = warning;
DROP SCHEMA tsql_queries CASCADE;
