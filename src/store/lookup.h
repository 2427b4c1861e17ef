/*
 * lookup.h
 *	  Finds a definition by the name that a user typed, or says why not.
 */
#ifndef BROKER_LOOKUP_H
#define BROKER_LOOKUP_H

#include "store/definitions.h"

extern const char *definition_noun(DefinitionKind kind);
extern const char *definition_near_miss(DefinitionKind kind, const char *name);
extern void		  *definition_require(DefinitionKind kind, const char *name);
extern void		  *definition_use(DefinitionKind kind, const char *name);
extern void		  *definition_hold(DefinitionKind kind, const char *name);
extern Oid		   database_owner(void);

#endif
