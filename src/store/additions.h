/*
 * additions.h
 *	  Finds what others have added to a private table, and the store would ignore.
 */
#ifndef BROKER_ADDITIONS_H
#define BROKER_ADDITIONS_H

#include "utils/rel.h"

#define ADDITIONS_DETAIL \
	"The broker writes its tables directly.  It fires no trigger, applies no rule, " \
	"checks no constraint and maintains only plain B-tree indexes."

extern void additions_refuse(Relation heap);

#endif
