/*
 * row_flow.c
 *	  Follows the rows of broker_receive() through a running plan.
 *
 * A receive deletes its messages before the rest of the query sees them, so a filter, a
 * LIMIT or a join could drop one for good.  Whether that happens depends on the data,
 * and we want to allow any query that in fact drops nothing.  So we watch the plan
 * nodes between each call and the place where its rows arrive, and judge them when the
 * query ends.  A row has arrived when it leaves the top of the plan, or enters an
 * aggregate or a table.
 *
 * We call a watched node a stage, and the link from one stage to the next an edge.
 * Each edge has a rule, which says how to tell that none of its rows was dropped.
 *
 * The judgement errs on the safe side.  If a join makes several rows from one message,
 * for instance, we require every one of them to arrive.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "utils/datum.h"

#include "api/row_flow.h"
#include "queue/message_row.h"

/* What must become of the rows that a node hands to the next. */
typedef enum Rule
{
	RULE_TAKES_ALL,	 /* nothing: they have arrived */
	RULE_TAKES_NONE, /* there must be none, since only their existence is tested */
	RULE_EACH,		 /* a row must come out before the next goes in */
	RULE_ANY,		 /* some row must come out after the last has gone in */
	RULE_COUNT,		 /* as many must come out as went in, in any order */
	RULE_DRAIN,		 /* the node must be read to its end */
	RULE_MATCH,		 /* each must be the origin of a row that comes out */
	RULE_WRITE,		 /* as many rows of a table must change */
	RULE_WRITE_ANY	 /* some row of a table must change */
} Rule;

/* For RULE_MATCH.  A join treats equal rows alike, so we identify a row by its hash. */
typedef struct SeenRow
{
	uint32 hash;
	bool   used;
	char   status;
} SeenRow;

#define SH_PREFIX seen
#define SH_ELEMENT_TYPE SeenRow
#define SH_KEY_TYPE uint32
#define SH_KEY hash
#define SH_HASH_KEY(table, key) (key)
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

/* A plan node that is watched. */
typedef struct Stage
{
	PlanState	   *node;
	ExecProcNodeMtd run;	 /* the node's own function */
	List		   *entries; /* of Edge */
	List		   *exits;	 /* of Edge; several only for a CTE, and none at the top */
	List		   *sources; /* of FlowSource */
	bool			carries; /* its rows stand for messages */
	int64			rows;	 /* that have come out */
	int64			written; /* rows of a table that it has changed */
	bool			drained;
} Stage;

typedef struct Edge
{
	Stage *from;
	Stage *to;
	Rule   rule;
	bool   continues; /* the rows that come out stand for the same messages */
	bool   pending;	  /* a row has gone in, and none has come out since */
	bool   dropped;
	bool   passed; /* some row has got through */

	/* For RULE_MATCH. */
	TupleTableSlot **origin;  /* where the node has the row that its own was made from */
	bool			 by_call; /* equal rows of two calls may fare differently */
	seen_hash		*seen;
} Edge;

struct FlowSource
{
	RowFlow			*flow;
	const PlanState *node;
	const FmgrInfo	*call;
	bool			 dropped; /* rows of an earlier run of the call were left unread */
	int64			 read;
	int64			 count;
	int64			 room;
	int64			*queuing_orders;
};

struct RowFlow
{
	RowFlow				 *next;
	EState				 *estate;
	SourceTest			  is_source;
	List				 *stages;
	uint32				  calls;
	int64				  messages;
	TransactionId		  xid;	 /* that received the first */
	bool				  mixes; /* some node adds rows that stand for no message */
	bool				  finished;
	MemoryContextCallback cleanup;
};

/* The flows of all the open queries, newest first. */
static RowFlow *flows;

static TransactionId abandoned;

RowFlow *
flow_of(const EState *estate)
{
	RowFlow *flow = flows;

	while (flow != NULL && flow->estate != estate)
		flow = flow->next;
	return flow;
}

static Stage *
find_stage(const RowFlow *flow, const PlanState *node)
{
	ListCell *cell;

	foreach(cell, flow->stages)
	{
		if (((Stage *) lfirst(cell))->node == node)
			return lfirst(cell);
	}
	return NULL;
}

static uint32
hash_row(const RowFlow *flow, const Edge *edge, TupleTableSlot *slot)
{
	uint32 hash = edge->by_call ? flow->calls : 0;

	slot_getallattrs(slot);
	for (int i = 0; i < slot->tts_nvalid; i++)
	{
		Form_pg_attribute column = TupleDescAttr(slot->tts_tupleDescriptor, i);

		hash = hash_combine(hash, slot->tts_isnull[i] ?
									  0 :
									  datum_image_hash(slot->tts_values[i],
													   column->attbyval, column->attlen));
	}
	return murmurhash32(hash);
}

static void
note_row_in(const RowFlow *flow, Edge *edge, TupleTableSlot *slot)
{
	edge->dropped |= edge->pending && edge->rule == RULE_EACH;
	edge->pending = true;
	if (edge->rule == RULE_MATCH)
	{
		bool	 found;
		SeenRow *row = seen_insert(edge->seen, hash_row(flow, edge, slot), &found);

		row->used = found && row->used;
	}
}

static void
note_row_out(const RowFlow *flow, Edge *edge)
{
	SeenRow *row;

	if (edge->rule != RULE_MATCH)
		edge->passed |= edge->pending;
	else if (!TupIsNull(*edge->origin) &&
			 (row = seen_lookup(edge->seen, hash_row(flow, edge, *edge->origin))) != NULL)
		edge->passed = row->used = true;
	edge->pending = false;
}

/* A function scan may filter its rows, and may read them again from the start. */
static bool
is_next_row(PlanState *node, const FlowSource *source)
{
	FunctionScanState *scan = (FunctionScanState *) node;
	bool			   isnull;

	if (!IsA(node, FunctionScanState))
		return true;
	if (!scan->simple)
		return scan->ordinal == source->read + 1;
	return DatumGetInt64(slot_getattr(scan->ss.ss_ScanTupleSlot, COLUMN_QUEUING_ORDER + 1,
									  &isnull)) == source->queuing_orders[source->read];
}

/* The executor counts the rows that a command changes, but not if it is in a CTE. */
static TupleTableSlot *
run_write(Stage *stage, ModifyTableState *write)
{
	EState		   *estate = write->ps.state;
	uint64			before = estate->es_processed;
	bool			counts = write->canSetTag;
	TupleTableSlot *slot;

	write->canSetTag = true;
	slot = stage->run(&write->ps);
	write->canSetTag = counts;
	stage->written += (int64) (estate->es_processed - before);
	if (!counts)
		estate->es_processed = before;
	return slot;
}

/* Runs in place of a watched node's own function. */
static TupleTableSlot *
run_stage(PlanState *node)
{
	RowFlow		   *flow = flow_of(node->state);
	Stage		   *stage = find_stage(flow, node);
	TupleTableSlot *slot = IsA(node, ModifyTableState) ?
							   run_write(stage, (ModifyTableState *) node) :
							   stage->run(node);
	ListCell	   *cell;

	stage->drained |= TupIsNull(slot);
	if (TupIsNull(slot))
		return slot;

	stage->rows++;
	foreach(cell, stage->sources)
	{
		FlowSource *source = lfirst(cell);

		source->read += source->read < source->count && is_next_row(node, source);
	}
	foreach(cell, stage->entries)
		note_row_out(flow, lfirst(cell));
	foreach(cell, stage->exits)
		note_row_in(flow, lfirst(cell), slot);
	return slot;
}

static Stage *
watch(RowFlow *flow, PlanState *node)
{
	Stage *stage = find_stage(flow, node);

	if (stage == NULL)
	{
		stage = palloc(sizeof(Stage));
		*stage = (Stage){.node = node, .run = node->ExecProcNodeReal};
		ExecSetExecProcNode(node, run_stage);
		flow->stages = lappend(flow->stages, stage);
	}
	return stage;
}

static Edge *
link_stages(Stage *from, Stage *to, Rule rule, bool continues)
{
	Edge *edge = palloc(sizeof(Edge));

	*edge = (Edge){.from = from, .to = to, .rule = rule, .continues = continues};
	if (rule == RULE_MATCH)
		edge->seen = seen_create(CurrentMemoryContext, 16, NULL);
	from->exits = lappend(from->exits, edge);
	to->entries = lappend(to->entries, edge);
	to->carries |= continues;
	return edge;
}

/* DO NOTHING drops rows on purpose. */
static bool
says_do_nothing(const ModifyTable *write)
{
	ListCell *cell;

	foreach(cell, write->operation == CMD_MERGE ? linitial(write->mergeActionLists) : NIL)
	{
		if (lfirst_node(MergeAction, cell)->commandType == CMD_NOTHING)
			return true;
	}
	return write->onConflictAction == ONCONFLICT_NOTHING;
}

/* UPDATE uses only one of the rows that match a row of the table, and MERGE may use none. */
static Rule
rule_for_write(const ModifyTable *write)
{
	return write->operation == CMD_UPDATE ||
				   (write->operation == CMD_MERGE && !says_do_nothing(write)) ?
			   RULE_WRITE :
			   RULE_TAKES_ALL;
}

/* DISTINCT and GROUP BY hand on one of several equal rows, and that loses nothing. */
static Rule
rule_for_input(const PlanState *node)
{
	switch (nodeTag(node))
	{
		case T_ModifyTableState:
			return rule_for_write((const ModifyTable *) node->plan);
		case T_AggState:
			return ((const AggState *) node)->numaggs > 0 ? RULE_TAKES_ALL : RULE_DRAIN;
		case T_UniqueState:
			return ((Unique *) node->plan)->numCols <
						   list_length(node->plan->targetlist) ?
					   RULE_COUNT :
					   RULE_DRAIN;
		case T_GroupState:
		case T_MergeAppendState:
			return RULE_DRAIN;
		case T_SortState:
		case T_IncrementalSortState:
		case T_WindowAggState:
			return RULE_COUNT;
		case T_NestLoopState:
		case T_HashJoinState:
		case T_MergeJoinState:
			return RULE_MATCH;
		case T_SetOpState:
			return RULE_TAKES_NONE;
		default:
			return RULE_EACH;
	}
}

static void
link_input(RowFlow *flow, Stage *from, Stage *to)
{
	Rule  rule = rule_for_input(to->node);
	Edge *edge =
		link_stages(from, to, rule, rule != RULE_TAKES_ALL && rule != RULE_WRITE);
	ExprContext *context = to->node->ps_ExprContext;

	flow->mixes |= IsA(to->node, AppendState) || IsA(to->node, MergeAppendState) ||
				   IsA(to->node, RecursiveUnionState);
	if (rule != RULE_MATCH)
		return;
	flow->mixes |= IS_OUTER_JOIN(((JoinState *) to->node)->jointype);
	edge->origin = from->node == outerPlanState(to->node) ? &context->ecxt_outertuple :
															&context->ecxt_innertuple;
	edge->by_call = IsA(to->node, NestLoopState) && !IsA(from->node, MaterialState) &&
					!IsA(from->node, SortState);
}

/*
 * Does the node's target list use the subquery's value?  An InitPlan is attached to the
 * top node of its query level, even if only a filter further down uses it.
 */
static bool
uses_value(const Plan *plan, const SubPlan *subquery)
{
	return subquery->setParam == NIL ||
		   bms_is_member(linitial_int(subquery->setParam),
						 pull_paramids((Expr *) plan->targetlist));
}

/*
 * Links a subquery to the node that uses it.  Its value may continue in that node's
 * rows, but need not be in all of them.
 */
static void
link_subquery(RowFlow *flow, Stage *from, Stage *to, const SubPlan *subquery)
{
	SubLinkType type = subquery->subLinkType;
	Rule		rule = RULE_ANY;

	if (type == EXISTS_SUBLINK || type == ANY_SUBLINK || type == ALL_SUBLINK)
		rule = RULE_TAKES_NONE;
	else if (IsA(to->node, ModifyTableState))
		rule = says_do_nothing((ModifyTable *) to->node->plan) ? RULE_TAKES_ALL :
																 RULE_WRITE_ANY;
	else if (IsA(to->node, AggState))
		rule = uses_value(to->node->plan, subquery) ? RULE_TAKES_ALL : RULE_TAKES_NONE;
	else if (type != ARRAY_SUBLINK)
		rule = RULE_EACH;
	flow->mixes |= subquery->parParam != NIL;
	(void) link_stages(from, to, rule, rule == RULE_ANY || rule == RULE_EACH);
}

static const SubPlan *
find_subquery(List *subplans, const PlanState *top)
{
	ListCell *cell;

	foreach(cell, subplans)
	{
		if (((SubPlanState *) lfirst(cell))->planstate == top)
			return ((SubPlanState *) lfirst(cell))->subplan;
	}
	return NULL;
}

static bool
has_source(const RowFlow *flow, Plan *plan)
{
	ListCell *cell;

	if (IsA(plan, FunctionScan))
	{
		foreach(cell, ((FunctionScan *) plan)->functions)
		{
			if (flow->is_source(lfirst_node(RangeTblFunction, cell)->funcexpr))
				return true;
		}
	}
	else if (IsA(plan, ProjectSet))
	{
		foreach(cell, plan->targetlist)
		{
			if (flow->is_source((Node *) lfirst_node(TargetEntry, cell)->expr))
				return true;
		}
	}
	return false;
}

typedef struct Visit
{
	RowFlow	  *flow;
	PlanState *parent;
	PlanState *consumer; /* the nearest node above that returns rows one at a time */
} Visit;

/* Watches the nodes from here down that messages pass, and links this one upwards. */
static bool
visit(PlanState *node, Visit *above)
{
	RowFlow *flow = above->flow;
	bool	 is_helper = IsA(node, HashState) || IsA(node, BitmapIndexScanState) ||
					 IsA(node, BitmapAndState) || IsA(node, BitmapOrState);
	const SubPlan *subquery;
	Stage		  *stage;

	/* Two expressions can share a subquery. */
	if (find_stage(flow, node) != NULL)
		return false;
	(void) planstate_tree_walker(node, visit,
								 (&(Visit){flow, node,
										   is_helper ? above->consumer : node}));

	if (has_source(flow, node->plan))
		watch(flow, node)->carries = true;
	if (IsA(node, CteScanState) &&
		(stage = find_stage(flow, ((CteScanState *) node)->cteplanstate)) != NULL &&
		stage->carries)
		link_stages(stage, watch(flow, node), RULE_MATCH, true)->origin =
			&((ScanState *) node)->ss_ScanTupleSlot;

	stage = find_stage(flow, node);
	if (stage == NULL || !stage->carries || above->parent == NULL)
		return false;
	subquery = find_subquery(above->parent->initPlan, node);
	if (subquery == NULL)
		subquery = find_subquery(above->parent->subPlan, node);
	if (subquery == NULL)
		link_input(flow, stage, watch(flow, above->consumer));
	else if (subquery->subLinkType != CTE_SUBLINK)
		link_subquery(flow, stage, watch(flow, above->consumer), subquery);
	return false;
}

static bool rows_arrived(const RowFlow *flow, const Stage *stage);

/* If every row stands for the same message, it is enough for any one to arrive. */
static bool
has_one_origin(const RowFlow *flow)
{
	return flow->messages == 1 && !flow->mixes;
}

static bool
rule_holds(const RowFlow *flow, const Edge *edge)
{
	bool  any_will_do = has_one_origin(flow);
	int64 needed = any_will_do ? 1 : edge->from->rows;

	switch (edge->rule)
	{
		case RULE_TAKES_ALL:
			return true;
		case RULE_TAKES_NONE:
			return false;
		case RULE_WRITE:
			return edge->to->written >= needed;
		case RULE_WRITE_ANY:
			return edge->to->written > 0;
		case RULE_COUNT:
			return edge->to->rows >= needed;
		case RULE_DRAIN:
			return any_will_do ? edge->passed : edge->to->drained;
		case RULE_EACH:
		case RULE_ANY:
			return any_will_do ? edge->passed : !edge->dropped && !edge->pending;
		case RULE_MATCH:
			return edge->passed;
	}
	pg_unreachable();
}

/* Has each row been used along one of the edges, which all have the same rows? */
static bool
all_were_used(List *edges)
{
	seen_hash	  *all = ((Edge *) linitial(edges))->seen;
	seen_iterator  iterator;
	const SeenRow *row;
	bool		   used = true;

	seen_start_iterate(all, &iterator);
	while (used && (row = seen_iterate(all, &iterator)) != NULL)
	{
		ListCell *cell;

		used = false;
		foreach(cell, edges)
			used |= seen_lookup(((Edge *) lfirst(cell))->seen, row->hash)->used;
	}
	return used;
}

/* Has every row that came out of the node reached the caller, an aggregate or a table? */
static bool
rows_arrived(const RowFlow *flow, const Stage *stage)
{
	List	 *good = NIL;
	ListCell *cell;

	if (stage->exits == NIL || stage->rows == 0)
		return true;
	foreach(cell, stage->exits)
	{
		Edge *edge = lfirst(cell);

		if (rule_holds(flow, edge) && (!edge->continues || rows_arrived(flow, edge->to)))
			good = lappend(good, edge);
	}
	return good != NIL &&
		   (has_one_origin(flow) || ((Edge *) linitial(good))->rule != RULE_MATCH ||
			all_were_used(good));
}

static bool
has_unread_rows(const Stage *stage)
{
	ListCell *cell;

	foreach(cell, stage->sources)
	{
		const FlowSource *source = lfirst(cell);

		if (source->dropped || source->read < source->count)
			return true;
	}
	return false;
}

static void
abandon(const RowFlow *flow)
{
	/* An older subtransaction cannot roll back without the newer one. */
	if (!TransactionIdIsCurrentTransactionId(abandoned) ||
		TransactionIdPrecedes(flow->xid, abandoned))
		abandoned = flow->xid;
}

/*
 * Returns the subtransaction that received messages which a query then dropped.  It
 * must not commit, even if an inner subtransaction caught the error that reported this.
 */
TransactionId
flow_abandoned(void)
{
	return abandoned;
}

/* Returns false if the query has lost a message. */
bool
flow_finish(RowFlow *flow)
{
	ListCell *cell;

	flow->finished = true;
	foreach(cell, flow->stages)
	{
		const Stage *stage = lfirst(cell);

		if (flow->messages > 0 && stage->sources != NIL &&
			(has_unread_rows(stage) || !rows_arrived(flow, stage)))
		{
			abandon(flow);
			return false;
		}
	}
	return true;
}

/* A cursor that has failed is dropped without being finished. */
static void
forget(void *arg)
{
	RowFlow	 *flow = arg;
	RowFlow **link = &flows;

	while (*link != flow)
		link = &(*link)->next;
	*link = flow->next;
	if (!flow->finished && TransactionIdIsCurrentTransactionId(flow->xid))
		(void) flow_finish(flow);
}

/* Call before the plan first runs.  The flow lasts as long as the plan's state. */
void
flow_begin(PlanState *top, SourceTest is_source)
{
	MemoryContext caller = MemoryContextSwitchTo(top->state->es_query_cxt);
	RowFlow		 *flow = palloc(sizeof(RowFlow));

	*flow = (RowFlow){.next = flows,
					  .estate = top->state,
					  .is_source = is_source,
					  .cleanup = {forget, flow}};
	flows = flow;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &flow->cleanup);
	(void) visit(top, &(Visit){flow});
	MemoryContextSwitchTo(caller);
}

static FlowSource *
find_source(RowFlow *flow, Stage *stage, const FmgrInfo *call)
{
	MemoryContext caller;
	FlowSource	 *source;
	ListCell	 *cell;

	foreach(cell, stage->sources)
	{
		if (((FlowSource *) lfirst(cell))->call == call)
			return lfirst(cell);
	}
	caller = MemoryContextSwitchTo(flow->estate->es_query_cxt);
	source = palloc(sizeof(FlowSource));
	*source = (FlowSource){.flow = flow,
						   .node = stage->node,
						   .call = call,
						   .room = 8,
						   .queuing_orders = palloc(8 * sizeof(int64))};
	stage->sources = lappend(stage->sources, source);
	MemoryContextSwitchTo(caller);
	return source;
}

/* Starts a run of the call.  Returns NULL if its rows are not followed. */
FlowSource *
flow_enter(FunctionCallInfo fcinfo)
{
	const ExprContext *context = ((ReturnSetInfo *) fcinfo->resultinfo)->econtext;
	RowFlow			  *flow = flow_of(context->ecxt_estate);
	ListCell		  *cell;

	foreach(cell, flow ? flow->stages : NIL)
	{
		Stage	   *stage = lfirst(cell);
		FlowSource *source;

		if (stage->node->ps_ExprContext != context)
			continue;
		source = find_source(flow, stage, fcinfo->flinfo);
		source->dropped |= source->read < source->count;
		source->read = source->count = 0;
		flow->calls++;
		return source;
	}
	return NULL;
}

/* The plan node that makes the call. */
const PlanState *
flow_node(const FlowSource *source)
{
	return source->node;
}

void
flow_add_row(FlowSource *source, int64 queuing_order)
{
	if (source->count == source->room)
	{
		source->room *= 2;
		source->queuing_orders =
			repalloc_huge(source->queuing_orders, source->room * sizeof(int64));
	}
	source->queuing_orders[source->count++] = queuing_order;
	if (source->flow->messages++ == 0)
		source->flow->xid = GetCurrentTransactionId();
}
