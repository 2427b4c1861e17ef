/*
 * resolver.h
 *	  Looks up the addresses of a host name, without blocking.
 */
#ifndef BROKER_RESOLVER_H
#define BROKER_RESOLVER_H

#include "nodes/pg_list.h"

typedef struct Lookup Lookup;

extern bool	   resolver_is_needed(const char *host);
extern Lookup *resolver_start(const char *name, const char **problem);
extern bool	   resolver_is_done(Lookup *lookup);
extern List	  *resolver_addresses(Lookup *lookup, const char **problem);
extern void	   resolver_release(Lookup *lookup);

#endif
