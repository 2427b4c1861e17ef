CREATE PROC p AS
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
