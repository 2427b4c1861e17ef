/*
 * area.h
 *	  The broker's shared memory.
 */
#ifndef BROKER_AREA_H
#define BROKER_AREA_H

#include "storage/lwlock.h"
#include "utils/dsa.h"

/* The fixed-size parts.  Each belongs to the file of the same name. */
typedef enum AreaPart
{
	AREA_AGENDA,
	AREA_DIRECTORY,
	AREA_FAILURES,
	AREA_GATES,
	AREA_HINTS,
	AREA_HOLDERS,
	AREA_LINKS,
	AREA_POST,
	AREA_REGISTRY,
	AREA_WAKEUP,
	AREA_WORKERS,
	AREA_PARTS
} AreaPart;

extern bool		   area_check_release(int elevel);
extern void		  *area_part(AreaPart part, Size size, void (*initialize)(void *));
extern dsa_pointer area_allocate(Size size);
extern dsa_pointer area_try_allocate(Size size);
extern dsa_pointer area_copy(const void *data, Size size);
extern void		   area_free(dsa_pointer pointer);
extern void		  *area_address(dsa_pointer pointer);
extern void		   area_init_lock(LWLock *lock);

#endif
