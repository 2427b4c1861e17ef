/*
 * vault.h
 *	  Keeps secrets where PostgreSQL keeps the passwords of foreign servers.
 */
#ifndef BROKER_VAULT_H
#define BROKER_VAULT_H

#include "nodes/pg_list.h"

extern void	 vault_put(const char *name, const char *secret);
extern char *vault_get(const char *name);
extern void	 vault_remove(const char *name);
extern List *vault_names(void);

#endif
