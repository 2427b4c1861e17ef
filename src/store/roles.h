/*
 * roles.h
 *	  A role, as the private tables remember it.
 */
#ifndef BROKER_ROLES_H
#define BROKER_ROLES_H

#include "store/row.h"

/* A value of the type broker_internal.role.  Its layout is on disk. */
typedef struct StoredRole
{
	int32 vl_len_;
	Oid	  oid;	/* invalid if the role was missing from a restore */
	Oid	  view; /* if valid, the role is whoever owns this now */
	char  name[FLEXIBLE_ARRAY_MEMBER]; /* what it was called when it was stored */
} StoredRole;

extern StoredRole *role_store(Oid role);
extern StoredRole *role_store_owner(Oid role, Oid view);
extern StoredRole *role_from_text(const char *text);
extern char		  *role_to_text(const StoredRole *role);
extern Oid		   role_oid(const StoredRole *role);
extern const char *role_label(const StoredRole *role);
extern bool		   role_equal(const StoredRole *a, const StoredRole *b);

extern StoredRole *row_get_role(const Row *row, int column);
extern void		   row_set_role(Row *row, int column, const StoredRole *role);
extern bool rows_reassign(TableId table, IndexId index, int column, List *old_roles,
						  Oid heir);

#endif
