/*
 * guardian.h
 *	  A process that kills the commands when the worker cannot.
 */
#ifndef WORKER_GUARDIAN_H
#define WORKER_GUARDIAN_H

#include "loop.h"

extern pid_t guardian_start(void);
extern bool	 guardian_watch(pid_t group, Millis deadline);
extern void	 guardian_forget(pid_t group);

#endif
