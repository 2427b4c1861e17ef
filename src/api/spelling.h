/*
 * spelling.h
 *	  Makes values come out as the same text in every session.
 */
#ifndef BROKER_SPELLING_H
#define BROKER_SPELLING_H

#include "access/tupdesc.h"

/* A set of the settings that can change how values are written. */
typedef bits32 Spelling;

extern Spelling spelling_of_row(TupleDesc desc);
extern int		spelling_fix(Spelling settings);
extern void		spelling_restore(int level);

#endif
