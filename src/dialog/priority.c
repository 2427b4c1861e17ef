/*
 * priority.c
 *	  Chooses an endpoint's priority.
 */
#include "postgres.h"

#include "dialog/dialog.h"

/*
 * The level of the most specific rule that matches.  Naming the contract counts
 * for more than the local service, and that for more than the remote one.
 */
int16
priority_match(List *rules, int32 contract, int32 local, const char *remote)
{
	int16	  level = PRIORITY_DEFAULT;
	int		  best = -1;
	ListCell *cell;

	foreach(cell, rules)
	{
		const Priority *rule = lfirst(cell);
		int rank = 4 * (rule->contract != 0) + 2 * (rule->local_service != 0) +
				   (rule->remote_service != NULL);

		if (rank > best && (rule->contract == 0 || rule->contract == contract) &&
			(rule->local_service == 0 || rule->local_service == local) &&
			(rule->remote_service == NULL || strcmp(rule->remote_service, remote) == 0))
		{
			best = rank;
			level = rule->level;
		}
	}
	return level;
}
