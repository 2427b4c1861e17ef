/*
 * name_map.c
 *	  A map whose keys are compared without regard to ASCII letter case.
 *
 * Keys are not copied.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "tsql/name_map.h"

typedef struct NameKey
{
	const char *name;
	int			len;
} NameKey;

typedef struct NameEntry
{
	NameKey key;
	void   *value;
	uint32	hash;
	char	status;
} NameEntry;

uint32
name_hash(const char *name, int len)
{
	uint32 hash = 0;

	for (int i = 0; i < len; i++)
		hash = murmurhash32(hash + pg_ascii_tolower((unsigned char) name[i]));
	return hash;
}

#define SH_PREFIX name_table
#define SH_ELEMENT_TYPE NameEntry
#define SH_KEY_TYPE NameKey
#define SH_KEY key
#define SH_HASH_KEY(table, key) name_hash((key).name, (key).len)
#define SH_EQUAL(table, a, b) \
	((a).len == (b).len && pg_strncasecmp((a).name, (b).name, (a).len) == 0)
#define SH_STORE_HASH
#define SH_GET_HASH(table, entry) (entry)->hash
#define SH_SCOPE static inline pg_attribute_unused()
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

NameMap *
name_map_create_in(MemoryContext context)
{
	return name_table_create(context, 2, NULL);
}

void
name_map_put(NameMap *map, const char *name, int len, void *value)
{
	bool found;

	name_table_insert(map, (NameKey){name, len}, &found)->value = value;
}

/* Returns NULL for a name that is not there. */
void *
name_map_get(NameMap *map, const char *name, int len)
{
	NameEntry *entry = name_table_lookup(map, (NameKey){name, len});

	return entry ? entry->value : NULL;
}
