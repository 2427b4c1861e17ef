\getenv srcdir PG_ABS_SRCDIR
\i :srcdir/sql/support/setup.sql

CREATE FUNCTION xsd(body text, attributes text DEFAULT '') RETURNS text LANGUAGE sql
AS $$ SELECT format('<xs:schema xmlns:xs="http://www.w3.org/2001/XMLSchema" %s>%s</xs:schema>', attributes, body) $$;

-- One string holds several documents, which import one another by namespace alone.
SELECT broker_create_xml_schema_collection('shop',
    '<?xml version="1.0" encoding="utf-16"?>' ||
    xsd('<xs:import namespace="urn:b" schemaLocation="missing.xsd"/>
         <xs:simpleType name="count"><xs:restriction base="xs:int"/></xs:simpleType>
         <xs:element name="a"><xs:complexType><xs:sequence><xs:element ref="b:b"/></xs:sequence></xs:complexType></xs:element>',
        'targetNamespace="urn:a" xmlns:b="urn:b"') ||
    xsd('<xs:import namespace="urn:a"/><xs:element name="b" type="a:count"/>', 'targetNamespace="urn:b" xmlns:a="urn:a"') ||
    xsd('<xs:element name="s" type="xs:string"/>'));
CALL accept('order', 'valid_xml', 'shop');
SELECT t.validation, t.validation_desc, c.name
FROM broker.service_message_types t JOIN broker.xml_schema_collections c USING (xml_collection_id);

SELECT verdict('order', utf8(body)), body FROM unnest(ARRAY[
    '<a xmlns="urn:a"><b xmlns="urn:b">1<![CDATA[2]]>&#51;</b></a>', '<b xmlns="urn:b">1</b>', '<s/> <s>x</s>', '',
    '<a xmlns="urn:a"><b xmlns="urn:b">x</b></a>', '<a xmlns="urn:a"/>', '<a/>', '<s><s/></s>', '<s/>x', '<s>',
    '<!DOCTYPE s><s/>', '<n>1</n>']) body;
SELECT verdict('order', utf16('<s>é</s>'));

-- Added components count at once, and not after a rollback.
BEGIN;
SELECT broker_alter_xml_schema_collection('shop', xsd('<xs:element name="n" type="xs:int"/>'));
SELECT verdict('order', '<n>1</n>'), verdict('order', '<n>x</n>'), verdict('order', '<s/>');
ROLLBACK;
SELECT verdict('order', '<n>1</n>');
SELECT broker_alter_xml_schema_collection('shop', xsd('<xs:element name="m" type="xs:int"/>'));
SELECT verdict('order', '<n>1</n>'), verdict('order', '<m>1</m>');
SELECT left(try($$broker_alter_xml_schema_collection('shop', xsd('<xs:element name="s"/>'))$$), 5);

-- Annotations, includes and marks between files are passed over, and values keep their meaning.
SELECT broker_create_xml_schema_collection('plain',
    xsd('<xs:annotation><xs:documentation>Some <b>text</b></xs:documentation></xs:annotation>
         <xs:include schemaLocation="missing.xsd"/><xs:element name="e" type="sign"/>', 'targetNamespace=""') || chr(65279) ||
    xsd('<xs:simpleType name="sign"><xs:restriction base="xs:string"><xs:enumeration value="&lt;&quot;&#9;"/></xs:restriction></xs:simpleType>'));
CALL accept('sign', 'valid_xml', 'plain');
SELECT verdict('sign', utf8('<e>&lt;"&#9;</e>')), verdict('sign', utf8('<e>&lt;" </e>'));

-- White space around a number or a date does not count, with any version of libxml2.
SELECT broker_create_xml_schema_collection('spaced', xsd('
    <xs:element name="day" type="xs:date"/><xs:element name="int" type="xs:int"/>
    <xs:element name="digit"><xs:simpleType><xs:restriction base="xs:long"><xs:maxInclusive value="9"/></xs:restriction></xs:simpleType></xs:element>
    <xs:element name="sum"><xs:complexType><xs:simpleContent><xs:extension base="xs:unsignedInt">
        <xs:attribute name="at" type="xs:time"/></xs:extension></xs:simpleContent></xs:complexType></xs:element>'));
CALL accept('spaced', 'valid_xml', 'spaced');
SELECT verdict('spaced', utf8(replace(body, '_', E'\n\t '))), body FROM unnest(ARRAY[
    '<day>_2024-02-29_</day>', '<int>_1_</int>', '<digit>_9_</digit>', '<sum at="_12:00:00_">_1_</sum>',
    '<day>_2023-02-29_</day>', '<int>1_2</int>', '<int>_</int>', '<digit>_10_</digit>']) body;

-- Schemas that cannot be compiled.  The wording is libxml2's, so only the SQLSTATE is shown.
SELECT label, left(try(format('broker_create_xml_schema_collection(%L, %L)', label, source)), 5) FROM (VALUES
    ('empty', ''), ('no schema', '<schema/>'), ('trailing text', xsd('') || 'x'), ('ill formed', xsd('<xs:element')),
    ('document type', '<!DOCTYPE x>' || xsd('')), ('unknown type', xsd('<xs:element name="e" type="nope"/>')),
    ('ampersand', xsd('', 'targetNamespace="a&amp;b"')), ('too large', xsd(repeat('<xs:any/>', 20000))),
    ('redefine', xsd('<xs:redefine schemaLocation="missing.xsd"/>')),
    ('outside import', xsd('<xs:import namespace="urn:z" schemaLocation="missing.xsd"/><xs:element name="e" type="z:t"/>', 'xmlns:z="urn:z"'))
) v (label, source);

-- Attributes and prefixes reach the validator, and so does all of a long body.
SELECT broker_create_xml_schema_collection('tags', xsd('
    <xs:complexType name="base"><xs:attribute name="n" type="xs:int"/></xs:complexType>
    <xs:complexType name="more"><xs:complexContent><xs:extension base="t:base">
        <xs:attribute name="s" fixed="a&amp;b" form="qualified"/></xs:extension></xs:complexContent></xs:complexType>
    <xs:element name="list"><xs:complexType><xs:sequence><xs:element name="e" type="t:base" maxOccurs="unbounded"/></xs:sequence></xs:complexType>
        <xs:unique name="u"><xs:selector xpath="e"/><xs:field xpath="@n"/></xs:unique></xs:element>', 'targetNamespace="urn:t" xmlns:t="urn:t"'));
CALL accept('tags', 'valid_xml', 'tags');
SELECT verdict('tags', utf8(format('<list xmlns="urn:t" xmlns:p="urn:t" xmlns:i="http://www.w3.org/2001/XMLSchema-instance">%s</list>', content))), content
FROM unnest(ARRAY['<e xmlns="" n="1"/><e xmlns="" n="2" i:type="p:more" p:s="a&amp;b"/>', '<e xmlns="" n="1"/><e xmlns="" n="01"/>',
                  '<e xmlns="" n=""/>', '<e xmlns="" p:s="a&amp;b"/>', '<e n="1"/>']) content;
SELECT verdict('tags', utf8('<p:list xmlns:p="urn:t">' || repeat('<e/>', 50000) || last || '</p:list>')) FROM unnest('{<e/>, <f/>}'::text[]) last;

-- A collection that takes too much memory to compile is refused.
SELECT try(format('broker_create_xml_schema_collection(%L, %L)', 'wide',
    xsd('<xs:complexType name="t"><xs:sequence>' || string_agg(format('<xs:element name="e%s"/>', n), '') || '</xs:sequence></xs:complexType>')))
FROM generate_series(1, 17000) n;

SELECT try($$broker_create_xml_schema_collection('shop', xsd(''))$$);
SELECT broker_create_xml_schema_collection('shop', xsd(''), if_not_exists => true);
SELECT try($$broker_create_message_type('t', 'well_formed_xml', 'shop')$$);
SELECT try($$broker_alter_message_type('order', schema_collection => 'missing')$$);

-- A collection is kept while a type uses it.
SELECT try($$broker_drop_xml_schema_collection('shop')$$);
SELECT broker_alter_message_type('order', 'well_formed_xml');
SELECT broker_drop_xml_schema_collection('shop');
SELECT verdict('order', '<n>1</n>');
SELECT broker_drop_xml_schema_collection('shop', if_exists => true);

\i :teardown
