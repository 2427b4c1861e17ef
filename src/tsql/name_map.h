/*
 * name_map.h
 *	  A map whose keys are compared without regard to ASCII letter case.
 */
#ifndef BROKER_NAME_MAP_H
#define BROKER_NAME_MAP_H

typedef struct name_table_hash NameMap;

extern NameMap *name_map_create(void);
extern void		name_map_put(NameMap *map, const char *name, int len, void *value);
extern void	   *name_map_get(NameMap *map, const char *name, int len);

#endif
