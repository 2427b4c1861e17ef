/*
 * health_events.c
 *	  Event notifications whose events reach nobody.
 *
 * Their held messages are reported as any service's are.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "events/events.h"
#include "operations/health.h"

static HealthSubject
notification_subject(const Notification *notification)
{
	return (HealthSubject){SUBJECT_OTHER, notification->name};
}

static char *
describe_scope(const Notification *notification)
{
	if (notification->scope == SCOPE_QUEUE)
		return psprintf(", scope => 'queue', queue => %s",
						queue_literal(queue_by_id(notification->queue)));
	return notification->scope == SCOPE_SERVER ? ", scope => 'server'" : "";
}

static void
check_creator(Health *health, const Notification *notification)
{
	if (notification_is_entitled(notification))
		return;
	health_report(health, SEVERITY_ERROR, "event_creator",
				  notification_subject(notification),
				  psprintf("The event notification sends nothing, because its creator \"%s\" "
						   "is gone or has lost the right to create it.",
						   role_label(notification->creator)),
				  health_call(health,
							  "If it is still wanted, create it again afterwards.",
							  "broker_drop_event_notification",
							  psprintf("%s%s", quote_literal_cstr(notification->name),
									   describe_scope(notification))));
}

/* Only a service in this database can be checked. */
static void
check_target(Health *health, const Notification *notification)
{
	const Service *service = definition_by_name(KIND_SERVICE, notification->service);
	char		  *name = quote_literal_cstr(notification->service);
	char *contract = quote_literal_cstr(contract_by_id(CONTRACT_POST_EVENT)->base.name);

	if (!uuid_is_nil(&notification->broker) ||
		(service != NULL && list_member_int(service->contracts, CONTRACT_POST_EVENT)))
		return;
	health_report(health, SEVERITY_ERROR, "event_service",
				  notification_subject(notification),
				  psprintf("The event notification's events are lost, because the service "
						   "\"%s\" %s.",
						   notification->service,
						   service ? "does not accept their contract" : "does not exist"),
				  service ?
					  health_call(health, NULL, "broker_alter_service",
								  psprintf("%s, add_contracts => ARRAY[%s]", name,
										   contract)) :
					  health_call(health, NULL, "broker_create_service",
								  psprintf("%s, :'queue', ARRAY[%s]", name, contract)));
}

void
check_notifications(Health *health)
{
	ListCell *cell;

	foreach(cell, health->census.notifications)
	{
		check_creator(health, lfirst(cell));
		check_target(health, lfirst(cell));
	}
}
