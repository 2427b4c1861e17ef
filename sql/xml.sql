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
SELECT * FROM broker_error_details(error_body('<Code>2147483648</Code><Description/>'));

-- A long parse can be cancelled, and the next one works.
CREATE TABLE long AS SELECT error_body('<Code>1</Code><Description/>' || repeat('<a/>', 500000)) AS body;
BEGIN;
SET LOCAL statement_timeout = '200ms';
SELECT count(broker_error_details(body)) FROM long, generate_series(1, 100000);
ROLLBACK;
SELECT * FROM broker_error_details(error_body('<Other/><Description>why</Description><Code> -1 </Code>'));

\i :teardown
