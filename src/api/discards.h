/*
 * discards.h
 *	  Refuses a query that receives a message and then drops its row.
 */
#ifndef BROKER_DISCARDS_H
#define BROKER_DISCARDS_H

#include "nodes/supportnodes.h"

#include "api/row_flow.h"

extern void		   discards_init(void);
extern Node		  *discards_plan_call(const SupportRequestSimplify *request);
extern FlowSource *discards_enter_call(FunctionCallInfo fcinfo);

#endif
