/*
 * health_dialogs.c
 *	  Dialogs that nobody ends, and messages that are held.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "dialog/poison.h"
#include "operations/health.h"

static HealthSubject
service_subject(const Service *service)
{
	return (HealthSubject){SUBJECT_SERVICE, service->base.name};
}

static char *
remedy_clean_up(const Health *health, const char *comment, const Service *service,
				const char *options)
{
	return health_call(health, comment, "broker_cleanup_conversations",
					   psprintf("%s%s", quote_literal_cstr(service->base.name), options));
}

/* The handler that ends dialogs drops all else, so it suits only a queue of initiators. */
static bool
could_end_dialogs(const Health *health, const Queue *queue)
{
	ListCell *cell;

	foreach(cell, health->census.services)
	{
		const ServiceCensus *counts = lfirst(cell);

		if (counts->queue->base.id == queue->base.id && counts->service->contracts != NIL)
			return false;
	}
	return queue->routine_kind == ROUTINE_NONE;
}

void
check_service(Health *health, const ServiceCensus *counts)
{
	const Service *service = counts->service;
	char		  *older_than = psprintf(", older_than => '%lld seconds'",
										 (long long) (health->patience / USECS_PER_SEC));

	if (counts->peer_ended + counts->failed > 0)
		health_report(health, SEVERITY_WARNING, "half_ended", service_subject(service),
					  psprintf("The service has not ended %lld dialog%s that can carry no "
							   "more: %lld ended by the far side, and %lld with an error.",
							   COUNTED(counts->peer_ended + counts->failed),
							   (long long) counts->peer_ended,
							   (long long) counts->failed),
					  remedy_clean_up(health,
									  "Make the service end a dialog when it receives "
									  "EndDialog or Error.  To remove these:",
									  service, older_than));
	if (counts->unread_ends > 0)
		health_report(health, SEVERITY_WARNING, "unread_end_dialog",
					  service_subject(service),
					  psprintf("Queue %s has %lld EndDialog message%s for the service that "
							   "nobody has received.",
							   queue_label(counts->queue), COUNTED(counts->unread_ends)),
					  remedy_clean_up(health,
									  could_end_dialogs(health, counts->queue) ?
										  "If it expects no replies, activate its queue with "
										  "broker_end_dialogs.  To remove these:" :
										  "Make the queue's reader receive them.  To remove "
										  "these:",
									  service, psprintf(", '{DI}'%s", older_than)));
}

/*
 * A dialog cannot be pointed at another service.  So even a misspelt name needs
 * a service, which can share the queue of the one that was meant.
 */
static char *
remedy_for_missing_service(const Health *health, const Traffic *traffic)
{
	const char	   *near = definition_near_miss(KIND_SERVICE, traffic->far_service);
	const Service  *meant = near ? definition_by_name(KIND_SERVICE, near) : NULL;
	const Queue	   *queue = meant ? queue_by_id(meant->queue) : NULL;
	const Contract *contract = contract_by_id(traffic->contract);

	/* The new service must not let in what the one that was meant would refuse. */
	if (queue != NULL &&
		!(may_watch_queue(queue) && list_member_int(meant->contracts, traffic->contract)))
		queue = NULL;
	return health_call(health,
					   near ?
						   "Correct the name in the sender.  To deliver what it has sent:" :
						   "If the service belongs in this database:",
					   "broker_create_service",
					   psprintf("%s, %s, ARRAY[%s]",
								quote_literal_cstr(traffic->far_service),
								queue ? queue_literal(queue) : ":'queue'",
								contract ? quote_literal_cstr(contract->base.name) :
										   ":'contract'"));
}

/* Returns the code of the reason to hold the messages, or NULL if they are on their way. */
static const char *
find_cause(const Health *health, const Traffic *traffic, const Dialog *dialog,
		   const char **remedy)
{
	const Queue *far_queue = dialog->far_queue;

	if (!identity_get()->enabled)
	{
		*remedy = health_call(health, NULL, "broker_enable", "");
		return "held_broker_disabled";
	}
	if (far_queue == NULL)
	{
		*remedy = remedy_for_missing_service(health, traffic);
		return "held_no_service";
	}
	if (!OidIsValid(far_queue->relation) || !queue_is_on(far_queue))
	{
		*remedy = remedy_for_closed_queue(health, far_queue);
		return "held_queue_off";
	}
	return NULL;
}

static bool
read_first_dialog(const Traffic *traffic, const HeldCensus *held, Dialog *dialog)
{
	if (held->dialogs == 0 ||
		!endpoint_read(held->first_dialog, GetActiveSnapshot(), &dialog->self))
		return false;
	dialog->service = traffic->from->service;
	dialog->queue = traffic->from->queue;
	dialog_read_far_side(dialog, GetActiveSnapshot());
	return true;
}

static char *
describe_held(const Traffic *traffic, const HeldCensus *held, const Dialog *dialog)
{
	return psprintf("The service holds %lld message%s on %lld dialog%s to \"%s\".  %s",
					COUNTED(held->messages), COUNTED(held->dialogs), traffic->far_service,
					dialog_transmission_status(dialog));
}

/* The oldest dialog stands for all that go the same way. */
void
check_traffic(Health *health, const Traffic *traffic)
{
	const Service *service = traffic->from->service;
	const char	  *code;
	const char	  *remedy;
	Dialog		   dialog;

	CHECK_FOR_INTERRUPTS();
	if (read_first_dialog(traffic, &traffic->waiting, &dialog) &&
		(code = find_cause(health, traffic, &dialog, &remedy)) != NULL)
		health_report(health, SEVERITY_ERROR, code, service_subject(service),
					  describe_held(traffic, &traffic->waiting, &dialog), remedy);
	if (read_first_dialog(traffic, &traffic->doomed, &dialog))
		health_report(health, SEVERITY_WARNING, "held_dialog_over",
					  service_subject(service),
					  describe_held(traffic, &traffic->doomed, &dialog),
					  remedy_clean_up(health,
									  "broker.transmission_queue has their bodies.  This "
									  "removes them with their dialogs:",
									  service, ""));
}
