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
