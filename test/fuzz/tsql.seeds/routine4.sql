CREATE TRIGGER Weighed ON dbo.Pail AFTER INSERT, DELETE AS
IF @@ROWCOUNT = 0 RETURN
DECLARE @h uniqueidentifier, @body xml = (SELECT Litres FROM inserted FOR XML PATH('Pail'))
IF @body IS NULL RETURN
BEGIN DIALOG @h FROM SERVICE Barn TO SERVICE 'Barn';
SEND ON CONVERSATION @h (@body);
SEND ON CONVERSATION @h (N'<Pail><Litres>5</Litres></Pail>')
