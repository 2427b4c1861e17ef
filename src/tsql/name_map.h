/*
 * name_map.h
 *	  A map and a set whose keys are compared without regard to ASCII letter case.
 */
#ifndef BROKER_NAME_MAP_H
#define BROKER_NAME_MAP_H

typedef struct name_table_hash NameMap;

#define name_map_create() name_map_create_in(CurrentMemoryContext)

extern NameMap *name_map_create_in(MemoryContext context);
extern void		name_map_put(NameMap *map, const char *name, int len, void *value);
extern void	   *name_map_get(NameMap *map, const char *name, int len);

extern uint32 name_hash(const char *name, int len);

typedef struct name_offsets_hash NameSet;

extern NameSet *name_set_create(void);
extern void		name_set_free(NameSet *set);
extern void		name_set_add(NameSet *set, const char *name);
extern bool		name_set_has(NameSet *set, const char *name);

#endif
