/*
 * gates.h
 *	  Proof that nobody has locked a group since a given moment.
 */
#ifndef BROKER_GATES_H
#define BROKER_GATES_H

typedef struct GatePass
{
	struct Gate *gate;
	uint32		 entries;
} GatePass;

extern void gate_watch(GatePass *pass, uint32 hash);
extern bool gate_is_unused(const GatePass *pass);
extern bool gate_enter(const GatePass *pass);
extern void gate_leave(const GatePass *pass);

#endif
