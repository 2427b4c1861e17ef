-- Expense claims: a typed request and a typed reply.
--
-- The definitions are T-SQL, as they would come from SQL Server; only the two procedures
-- are ported. Run it with psql -f in an empty database.

\ir common.sql

CREATE TABLE claims (
    id       integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    employee text NOT NULL,
    amount   numeric NOT NULL,
    dialog   uuid NOT NULL UNIQUE,
    verdict  text
);

-- The schema has checked the claim before it gets here.
CREATE PROCEDURE judge_claim(m broker.message) LANGUAGE plpgsql AS $$
DECLARE
    amount numeric := (xpath('/claim/@amount', m.message_text::xml))[1]::text;
BEGIN
    PERFORM broker_send(
        m.conversation_handle,
        xmlelement(NAME verdict, CASE WHEN amount <= 500 THEN 'approved' ELSE 'ask a manager' END),
        '//expenses/Verdict');
    PERFORM broker_end_conversation(m.conversation_handle);
END $$;

CREATE PROCEDURE record_verdict(m broker.message) LANGUAGE sql AS $$
    UPDATE claims
    SET verdict = CASE m.message_type_name
        WHEN '//expenses/Verdict' THEN (xpath('/verdict/text()', m.message_text::xml))[1]::text
        ELSE 'refused with error ' || (broker_error_details(m.message_body)).code END
    WHERE dialog = m.conversation_handle AND m.message_type_name NOT LIKE '%/EndDialog'
$$;

SELECT line, outcome, statement FROM broker_exec($tsql$CREATE XML SCHEMA COLLECTION dbo.ExpenseForms AS N'
<schema xmlns="http://www.w3.org/2001/XMLSchema">
  <element name="claim"><complexType>
    <attribute name="employee" type="string" use="required"/>
    <attribute name="amount" use="required">
      <simpleType><restriction base="decimal"><minExclusive value="0"/></restriction></simpleType>
    </attribute>
  </complexType></element>
  <element name="verdict" type="string"/>
</schema>'
GO
CREATE MESSAGE TYPE [//expenses/Claim] VALIDATION = VALID_XML WITH SCHEMA COLLECTION dbo.ExpenseForms
CREATE MESSAGE TYPE [//expenses/Verdict] VALIDATION = VALID_XML WITH SCHEMA COLLECTION dbo.ExpenseForms
CREATE CONTRACT [//expenses/Submit] ([//expenses/Claim] SENT BY INITIATOR, [//expenses/Verdict] SENT BY TARGET)

CREATE QUEUE dbo.Accounts WITH ACTIVATION (PROCEDURE_NAME = judge_claim, MAX_QUEUE_READERS = 2, EXECUTE AS OWNER)
CREATE QUEUE dbo.Staff WITH ACTIVATION (PROCEDURE_NAME = record_verdict, MAX_QUEUE_READERS = 1, EXECUTE AS OWNER)
CREATE SERVICE [//expenses/Accounts] ON QUEUE dbo.Accounts ([//expenses/Submit])
CREATE SERVICE [//expenses/Staff] ON QUEUE dbo.Staff
$tsql$);

-- record_verdict is shown Errors too. The broker then ends the dialog for it.
DO $$ BEGIN PERFORM broker_alter_queue('staff', handle_system_messages => true); END $$;

CREATE PROCEDURE submit_claim(employee text, amount numeric) LANGUAGE plpgsql AS $$
DECLARE
    handle uuid := broker_begin_dialog('//expenses/Staff', '//expenses/Accounts', '//expenses/Submit');
BEGIN
    INSERT INTO claims (employee, amount, dialog) VALUES (employee, amount, handle);
    PERFORM broker_send(handle, xmlelement(NAME claim, xmlattributes(employee, amount)), '//expenses/Claim');
END $$;

\echo 'Three claims. The last breaks the schema, so it never reaches Accounts:\n'
CALL submit_claim('Ada', 42.50);
CALL submit_claim('Bob', 1900);
CALL submit_claim('Cyd', -5);

CALL wait_until('NOT EXISTS (TABLE broker.conversation_endpoints)');
SELECT employee, amount, verdict FROM claims ORDER BY id;
