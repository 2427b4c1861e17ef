# Helpers for the tests of updates and of restores into a newer version.
package BrokerUpdate;

use strict;
use warnings;

use BrokerTest;
use Exporter qw(import);
use PostgreSQL::Test::Utils;

our @EXPORT = qw(members restore_both_ways);

# members(NODE): the definitions and privileges of the extension's members, without their OIDs.
sub members
{
	my ($node, %options) = @_;

	return [
		split /\n/, query(
			$node, q{
			SELECT pg_describe_object(classid, objid, 0), md5(concat(
				obj_description(objid, classid::regclass::name),
				(SELECT initprivs FROM pg_init_privs WHERE (classoid, objoid, objsubid) = (classid, objid, 0)),
				ARRAY(SELECT pg_describe_object(refclassid, refobjid, refobjsubid) FROM pg_depend o
					  WHERE (o.classid, o.objid) = (d.classid, d.objid) ORDER BY 1),
				(SELECT pg_get_functiondef(oid) || coalesce(proacl::text, '') FROM pg_proc
				 WHERE (tableoid, oid) = (classid, objid)),
				(SELECT concat(evtevent, evtenabled, evttags) FROM pg_event_trigger
				 WHERE (tableoid, oid) = (classid, objid)),
				(SELECT concat(pg_get_viewdef(oid), relacl, reloptions, oid = ANY (extconfig),
					extcondition[array_position(extconfig, oid)],
					ARRAY(SELECT (attname, atttypid::regtype, attnotnull, attstorage, pg_get_expr(adbin, adrelid))
						  FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
						  WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum),
					ARRAY(SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = c.oid ORDER BY 1),
					ARRAY(SELECT (pg_get_triggerdef(oid), tgenabled) FROM pg_trigger WHERE tgrelid = c.oid ORDER BY tgname))
				 FROM pg_class c WHERE (tableoid, oid) = (classid, objid))))
			FROM pg_depend d JOIN pg_extension e ON e.oid = refobjid
			WHERE extname = 'broker' AND deptype = 'e' ORDER BY 1}, %options)
	];
}

# restore_both_ways(NODE, ARCHIVE): restores a dump in the custom format into two new databases,
# "plain" as a script for psql and "parallel" with pg_restore -j.  Dies on any error.
sub restore_both_ways
{
	my ($node, $archive) = @_;

	query($node, 'CREATE DATABASE plain; CREATE DATABASE parallel');
	system_or_bail('pg_restore', '-f', "$archive.sql", $archive);
	query($node, "\\i $archive.sql", dbname => 'plain');
	system_or_bail('pg_restore', '-j', 3, '-d', $node->connstr('parallel'), $archive);
	return;
}

1;
