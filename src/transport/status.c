/*
 * status.c
 *	  Says why a side's messages have not been delivered.
 */
#include "postgres.h"

#include "shmem/workers.h"
#include "transport/outbound.h"

/*
 * What stands in the way here comes first, then what is wrong with the link, and
 * last what the far side said.  Empty if nothing is held.
 */
const char *
transport_status(const Dialog *dialog)
{
	const char *problem;
	Course		course;

	if (!outbound_has_work(dialog))
		return dialog_transmission_status(dialog);
	course = outbound_course(dialog, false);
	if (course.hop.kind == HOP_HERE)
		return dialog_transmission_status(dialog);
	if (course.hop.kind != HOP_LINK)
		return course.hop.problem;
	problem = links_problem(&course.hop.link);
	if (problem == NULL)
		problem = dialog->remote.status;
	if (problem != NULL)
		return problem;
	return psprintf("The message is on its way to %s.%s", hop_describe(&course.hop.link),
					workers_are_short() ?
						"  Background worker slots are short; see max_worker_processes." :
						"");
}
