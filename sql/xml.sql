\getenv srcdir PG_ABS_SRCDIR
\i :srcdir/sql/support/setup.sql

CALL accept('xml', 'well_formed_xml');

-- As with the xml type, fragments and an absent body are well formed.
SELECT verdict('xml', utf8(body)), body FROM unnest(ARRAY[
    '', 'text', '<a/><b/>x', '<?xml version="1.0" encoding="utf-16"?><a>é</a>', '<?xml version="1.1"?><a/>',
    '<?xml-stylesheet x?><a/>', '<!-- <!DOCTYPE x> --><![CDATA[<!DOCTYPE x>]]>', '<a b="]]>">&lt;&#233;</a>']) body;

-- These are not, and a document type is never accepted.
SELECT body FROM unnest(ARRAY[
    ' <?xml version="1.0"?><a/>', '<?xml ?>', '<?xml', '<?xml version="1.0"', '<a>', '</a>', '<a></b>', '<a', '<a b="',
    '<', '<!--', '<![CDATA[x', '&e;', '&amp', '&#0;', ']]>', '<p:a/>', '<a b="1" b="2"/>', E'<a>\x01</a>',
    '<a xmlns:p="u" xmlns:q="u" p:b="1" q:b="2"/>', '</broker.body><broker.body>', '</broker.body><!--',
    '<!DOCTYPE a><a/>', '<!DOCTYPE a SYSTEM "missing.dtd"><a/>', '<!ENTITY e "x">',
    '<!DOCTYPE a [<!ENTITY e SYSTEM "missing.xml">]><a>&e;</a>',
    '<!DOCTYPE a [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;&a;"><!ENTITY c "&b;&b;&b;&b;">]><a>&c;</a>']) body
WHERE verdict('xml', utf8(body)) IS DISTINCT FROM '-9615';

-- UTF-16 is known by its byte order mark, whatever the declaration says.
SELECT verdict('xml', utf16('<a>é</a>')), verdict('xml', utf16('<?xml version="1.0" encoding="utf-8"?><a/>', true)),
       verdict('xml', utf8(chr(65279) || '<a/>')), verdict('xml', '\xfffe3dd800de');
SELECT verdict('xml', body), body
FROM unnest('{\\xfffe3dd8, \\xfffe41, \\xfffe0000, \\x3c0061002f003e00, \\xc3, \\xeda080, \\xc080}'::bytea[]) body;

-- Without a mark, bytes are in the encoding that they declare, and so is their message_text.
CREATE FUNCTION declared(encoding text, content text) RETURNS text LANGUAGE sql
AS $$ SELECT format('<?xml version="1.0" encoding="%s"?>%s', encoding, content) $$;
SELECT broker_create_queue('files');
CREATE FUNCTION through(body anyelement, type text DEFAULT 'xml') RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    detail text;
BEGIN
    PERFORM broker_enqueue('files', body, type);
    RETURN (SELECT regexp_replace(message_text, '^<\?.*\?>', '') FROM broker_receive('files'));
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
    RETURN detail;
END
$$;
SELECT name, verdict('xml', body), through(body) FROM (VALUES
    ('ISO-8859-1', 'LATIN1', '<é>café</é>'), ('iso-8859-15', 'LATIN9', '<a>€</a>'), ('windows-1251', 'WIN1251', '<я>Привет</я>'),
    ('Windows-1252', 'WIN1252', '<a>“Œ”</a>'), ('Shift_JIS', 'SJIS', '<表>ソ</表>'), ('utf-8', 'UTF8', '<é/>')) v (name, encoding, content),
    convert_to(declared(name, content), encoding) body;
SELECT through(convert_to(E'<?xml version = ''1.0''\r\n encoding = ''latin1'' standalone=''yes''?><é/>', 'LATIN1')),
       through(substr(utf16(declared('UTF-16LE', '<é/>')), 3)), through(substr(utf16(declared('UTF-16BE', '<é/>'), true), 3)),
       through(utf8(chr(65279) || declared('ISO-8859-1', '<é/>')));
SELECT through(body) FROM unnest(ARRAY[
    convert_to(E'\n<é/>', 'LATIN1'), convert_to(declared('US-ASCII', E'\r\n\n<é/>'), 'LATIN1'), utf8(declared('no-such', '<a/>')),
    utf8(declared('Shift_JIS', '<a/>')) || '\x95', convert_to(declared('ISO-8859-1', '<!DOCTYPE é><é/>'), 'LATIN1')]) body;

-- A converter holds back a letter that an accent might follow, but not the last one.
SELECT through(convert_to(declared('windows-1255', '<a/>שלום'), 'WIN1255')),
       through(convert_to(declared('windows-1258', '<a/>café'), 'WIN1258'));

-- A character may straddle the slices in which a body is converted.
SELECT through(convert_to(declared('Shift_JIS', content), 'SJIS')) = content
FROM generate_series(0, 1) pad, concat(repeat('x', pad), repeat('表', 70000)) content;
SELECT through('\xfffe'::bytea || decode(repeat('3dd800de', 40000), 'hex')) = repeat(chr(128512), 40000);

-- Text is UTF-8 whatever it declares.  The same bytes as a file are two characters of Latin-1,
-- but their message_text is UTF-8, so they must be valid in both readings.
SELECT broker_create_xml_schema_collection('letters', '<schema xmlns="http://www.w3.org/2001/XMLSchema">
    <element name="one"><simpleType><restriction base="string"><length value="1"/></restriction></simpleType></element>
    <element name="two"><simpleType><restriction base="string"><length value="2"/></restriction></simpleType></element></schema>');
CALL accept('letters', 'valid_xml', 'letters');
SELECT content, through(body, 'letters') = content AS text, through(body::xml, 'letters') = content AS xml,
       verdict('letters', utf8(body)) AS bytes,
       try(format($$broker_enqueue_batch('files', ARRAY[%L::bytea], 'letters'), broker_purge('files')$$, utf8(body))) = 'ok' AS batch
FROM unnest('{<one>é</one>, <two>é</two>}'::text[]) content, declared('ISO-8859-1', content) body;
SELECT verdict('letters', utf8(declared('UTF-7', '<one>1+ADwAIQAtAC0-<other/>+AC0ALQA+-</one>')));
SELECT through(declared('no-such', '<é/>'));

-- Both are accepted after being held, when it is no longer known which they were.
SELECT broker_disable();
CALL dialog('held', broker_begin_dialog('client', 'server', 'letters'));
SELECT broker_send(i('held'), declared('ISO-8859-1', '<one>é</one>'), 'letters'),
       broker_send(i('held'), convert_to(declared('ISO-8859-1', '<one>é</one>'), 'LATIN1'), 'letters');
SELECT broker_enable();
CALL await('count(*) = 2 FROM server');
SELECT message_text FROM broker_receive('server', NULL);
CALL forget();

-- Elements nest 256 deep.
SELECT depth, verdict('xml', utf8(repeat('<a>', depth) || repeat('</a>', depth)))
FROM unnest('{256, 257, 100000}'::int[]) depth;

-- Tags, namespaces and names have limits too, which keep the parser's time linear.
CREATE FUNCTION numbered(pattern text, count int) RETURNS text LANGUAGE sql
AS $$ SELECT string_agg(format(pattern, n), '') FROM generate_series(1, count) n $$;
SELECT extra, verdict('xml', utf8('<a' || numbered(' a%s=""', 1000 + extra) || '/>')) AS attributes,
       verdict('xml', utf8(format('<a%s><a%s/></a>', numbered(' xmlns:a%s="u"', 500), numbered(' xmlns:b%s="u"', 500 + extra)))) AS namespaces,
       verdict('xml', utf8(numbered('<a%s/>', 100000 + extra))) AS names
FROM generate_series(0, 1) extra;

-- A body is read in chunks, and means the same wherever one ends.
SELECT to_json(piece), string_agg(DISTINCT verdict('xml', utf8(repeat('x', padding) || piece)), ' ')
FROM unnest(ARRAY[']]>', E'<a\r\nb="€"/>', '<![CDATA[]]>', '<!---->', '<?xml version="1.0"?>']) WITH ORDINALITY p (piece, n),
     generate_series(3875, 3888) padding
GROUP BY n, piece ORDER BY n;
SELECT verdict('xml', utf8('<?xml version="1.0" <a/>'));

-- The body of an Error.
CALL dialog('a');
SELECT broker_send(i('a'));
SELECT broker_end_conversation(t('a'), 7, 'a<&>]]> é');
SELECT message_type_name, message_type_id, validation, message_text FROM client;
SELECT d.* FROM client, broker_error_details(message_body) d;
SELECT d.* FROM client, broker_error_details(utf16(message_text)) d;
SELECT xpath('//e:Code/text()', message_text::xml, '{{e, http://schemas.microsoft.com/SQL/ServiceBroker/Error}}') FROM client;
SELECT left(try(format('broker_error_details(%L)', body)), 5)
FROM unnest(ARRAY['', 'x', '<Error><Code>1</Code><Description/></Error>']) body;

CREATE FUNCTION error_body(content text) RETURNS bytea LANGUAGE sql
AS $$ SELECT utf8(format('<Error xmlns="http://schemas.microsoft.com/SQL/ServiceBroker/Error">%s</Error>', content)) $$;
SELECT * FROM broker_error_details(convert(utf8(declared('ISO-8859-1', '')) || error_body('<Code>1</Code><Description>Ã©</Description>'), 'UTF8', 'LATIN1'));
SELECT * FROM broker_error_details(error_body('<Code>2147483648</Code><Description/>'));

-- A long parse can be cancelled, and the next one works.
CREATE TABLE long AS SELECT error_body('<Code>1</Code><Description/>' || repeat('<a/>', 500000)) AS body;
BEGIN;
SET LOCAL statement_timeout = '200ms';
SELECT count(broker_error_details(body)) FROM long, generate_series(1, 100000);
ROLLBACK;
SELECT * FROM broker_error_details(error_body('<Other/><Description>why</Description><Code> -1 </Code>'));

\i :teardown
