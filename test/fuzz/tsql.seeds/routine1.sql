CREATE PROC p AS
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
PRINT '$x$ ''; -- stays text'
