CREATE PROC p AS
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
