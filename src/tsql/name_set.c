/*
 * name_set.c
 *	  A set of names, for where there may be a million and a map would be too large.
 *
 * The names are copied, one after another, and the table holds their offsets.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "lib/stringinfo.h"

#include "tsql/name_map.h"

typedef struct Member
{
	int	 offset;
	char status;
} Member;

#define name_at(table, offset) (((StringInfo) (table)->private_data)->data + (offset))

#define SH_PREFIX name_offsets
#define SH_ELEMENT_TYPE Member
#define SH_KEY_TYPE int
#define SH_KEY offset
#define SH_HASH_KEY(table, key) \
	name_hash(name_at(table, key), (int) strlen(name_at(table, key)))
#define SH_EQUAL(table, a, b) (pg_strcasecmp(name_at(table, a), name_at(table, b)) == 0)
#define SH_SCOPE static inline pg_attribute_unused()
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

NameSet *
name_set_create(void)
{
	return name_offsets_create(CurrentMemoryContext, 2, makeStringInfo());
}

void
name_set_free(NameSet *set)
{
	pfree(((StringInfo) set->private_data)->data);
	name_offsets_destroy(set);
}

/* Puts the name after the others, where the table can compare with it. */
static int
append_name(NameSet *set, const char *name)
{
	StringInfo names = set->private_data;
	int		   offset = names->len;

	appendBinaryStringInfo(names, name, (int) strlen(name) + 1);
	return offset;
}

void
name_set_add(NameSet *set, const char *name)
{
	int	 offset = append_name(set, name);
	bool found;

	(void) name_offsets_insert(set, offset, &found);
	if (found)
		((StringInfo) set->private_data)->len = offset;
}

bool
name_set_has(NameSet *set, const char *name)
{
	int	 offset = append_name(set, name);
	bool found = name_offsets_lookup(set, offset) != NULL;

	((StringInfo) set->private_data)->len = offset;
	return found;
}
