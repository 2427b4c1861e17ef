/*
 * queue_view.c
 *	  Recognizes the view that stands for a queue.
 *
 * Such a view calls broker.queue_messages() with the queue's uuid.  Its rule is
 * read from the catalog, which needs no lock on the view.
 */
#include "postgres.h"

#include "catalog/pg_rewrite.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteSupport.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "store/definitions.h"

static bool
find_uuid(Node *node, void *uuid)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, find_uuid, uuid, 0);
	if (IsA(node, FuncExpr) && list_length(((FuncExpr *) node)->args) == 1)
	{
		FuncExpr *call = (FuncExpr *) node;
		Const	 *argument = linitial(call->args);

		if (IsA(argument, Const) && argument->consttype == UUIDOID &&
			!argument->constisnull && call->funcresulttype == tables_message_type())
		{
			*(pg_uuid_t *) uuid = *DatumGetUUIDP(argument->constvalue);
			return true;
		}
	}
	return expression_tree_walker(node, find_uuid, uuid);
}

/* Finds the uuid in a relation that has the form of a queue's view. */
bool
queue_view_uuid(Oid relation, pg_uuid_t *uuid)
{
	HeapTuple rule;
	Node	 *action;
	bool	  isnull;

	if (get_rel_relkind(relation) != RELKIND_VIEW)
		return false;
	rule = SearchSysCache2(RULERELNAME, ObjectIdGetDatum(relation),
						   CStringGetDatum(ViewSelectRuleName));
	if (!HeapTupleIsValid(rule))
		return false;
	action = stringToNode(TextDatumGetCString(
		SysCacheGetAttr(RULERELNAME, rule, Anum_pg_rewrite_ev_action, &isnull)));
	ReleaseSysCache(rule);
	return find_uuid(action, uuid);
}

bool
queue_view_names(Oid relation, const pg_uuid_t *uuid)
{
	pg_uuid_t found;

	return queue_view_uuid(relation, &found) && memcmp(&found, uuid, UUID_LEN) == 0;
}
