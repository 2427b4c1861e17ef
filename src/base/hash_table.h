/*
 * hash_table.h
 *	  Makes a hash table in the process's own memory, whose keys are compared as bytes.
 */
#ifndef BROKER_HASH_TABLE_H
#define BROKER_HASH_TABLE_H

#include "utils/hsearch.h"

static inline HTAB *
hash_table_create(const char *name, Size key_size, Size entry_size, MemoryContext context)
{
	HASHCTL control = {.keysize = key_size, .entrysize = entry_size, .hcxt = context};

	return hash_create(name, 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
}

#endif
