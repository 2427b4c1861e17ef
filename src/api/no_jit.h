/*
 * no_jit.h
 *	  Keeps the server from compiling a query that reads one of the broker's views.
 */
#ifndef BROKER_NO_JIT_H
#define BROKER_NO_JIT_H

extern void no_jit_init(void);

#endif
