/*
 * id_map.c
 *	  A small value for each of very many endpoint ids.
 */
#include "postgres.h"

#include "store/id_map.h"

void
id_map_create(IdMap *map, Size value_size)
{
	HASHCTL control = {.keysize = sizeof(int64),
					   .entrysize = offsetof(IdRun, values) + IDS_PER_RUN * value_size,
					   .hcxt = CurrentMemoryContext};

	*map = (IdMap){.runs = hash_create("broker ids", 64, &control,
									   HASH_ELEM | HASH_BLOBS | HASH_CONTEXT),
				   .value_size = value_size};
}

void
id_map_seek(IdMap *map, int64 first, bool create)
{
	bool found;

	map->last_first = first;
	map->last = hash_search(map->runs, &first, create ? HASH_ENTER : HASH_FIND, &found);
	if (create && !found)
		memset(map->last->values, 0, IDS_PER_RUN * map->value_size);
}
