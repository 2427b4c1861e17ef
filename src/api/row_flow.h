/*
 * row_flow.h
 *	  Follows the rows of broker_receive() through a running plan.
 */
#ifndef BROKER_ROW_FLOW_H
#define BROKER_ROW_FLOW_H

#include "nodes/execnodes.h"

typedef struct RowFlow RowFlow;

/* One call of broker_receive() in a plan node. */
typedef struct FlowSource FlowSource;

/* Says whether an expression is a call whose rows are to be followed. */
typedef bool (*SourceTest)(Node *expression);

extern void				flow_begin(PlanState *top, SourceTest is_source);
extern RowFlow		   *flow_of(const EState *estate);
extern FlowSource	   *flow_enter(FunctionCallInfo fcinfo);
extern const PlanState *flow_node(const FlowSource *source);
extern void				flow_add_row(FlowSource *source, int64 queuing_order);
extern bool				flow_finish(RowFlow *flow);
extern TransactionId	flow_abandoned(void);

#endif
