/*
 * route.c
 *	  Chooses among a database's routes.
 *
 * The steps are tried in order, and the first that matches any route decides.
 * What a match means outside this database is for transport/hop.c to say.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/timestamp.h"

#include "dialog/route.h"

/*
 * AutoCreatedLocal has no row until it is altered.  A row that CREATE EXTENSION
 * wrote would come back to life whenever a dump was restored.
 */
const Route *
route_default(void)
{
	static const Route route = {.base = {KIND_ROUTE, 1, DEFAULT_ROUTE_NAME},
								.expires = NEVER,
								.address = "LOCAL"};

	return identity_get()->default_route ? &route : NULL;
}

/* The step at which a route matches, or 0. */
static int
step_of(const Route *route, const Destination *destination)
{
	if (route->service == NULL)
		return 5;
	if (strcmp(route->service, destination->service) != 0)
		return destination->may_ask &&
					   strcmp(route->service, CONFIGURATION_SERVICE) == 0 ?
				   STEP_ASK :
				   0;
	if (uuid_is_nil(&route->broker))
		return STEP_NAME;
	if (uuid_is_nil(&destination->broker))
		return 3;
	return uuid_equal(&route->broker, &destination->broker) ? 1 : 0;
}

/* Each dialog ranks the brokers its own way, so adding one moves few dialogs. */
static uint64
affinity(const pg_uuid_t *broker, const Destination *destination)
{
	return hash_bytes_extended(broker->data, UUID_LEN,
							   hash_bytes_extended(destination->conversation.data,
												   UUID_LEN, 0));
}

static void
consider(RouteMatch *match, const Route *route, const Destination *destination)
{
	int			  step = step_of(route, destination);
	const Route **place = NULL;
	HostPort	  unused;

	if (step == 0 || step > match->step ||
		(route->expires != NEVER && route->expires <= GetCurrentTimestamp()))
		return;
	if (step < match->step || (step == 3 && affinity(&route->broker, destination) >
												affinity(&match->broker, destination)))
		*match = (RouteMatch){.step = step,
							  .broker = step == 3 ? route->broker : destination->broker,
							  .until = NEVER};
	else if (step == 3 && !uuid_equal(&route->broker, &match->broker))
		return;

	match->until = Min(match->until, route->expires);
	if (step == STEP_ASK)
		return;
	switch (address_read(route->address, &unused))
	{
		case ADDRESS_LOCAL:
			match->local = true;
			break;
		case ADDRESS_TRANSPORT:
			place = &match->transport;
			break;
		default:
			place = route->mirror != NULL ? &match->mirrored : &match->network;
	}
	if (place != NULL && *place == NULL)
		*place = route;
}

RouteMatch
route_match(const Destination *destination)
{
	RouteMatch match = {.step = STEP_IMPLIED,
						.broker = destination->broker,
						.local = !uuid_is_nil(&destination->broker),
						.until = NEVER};
	ListCell  *cell;

	if (route_default() != NULL)
		consider(&match, route_default(), destination);
	foreach(cell, definitions_all(KIND_ROUTE))
		consider(&match, lfirst(cell), destination);
	return match;
}

/*
 * Does the match end in this database?  A dialog that names it does so even
 * without the service, to be refused, unless there is somewhere else to try.
 */
bool
route_leads_here(const RouteMatch *match, bool has_service)
{
	if (!match->local || match->mirrored != NULL)
		return false;
	if (uuid_is_nil(&match->broker))
		return has_service;
	return uuid_equal(&match->broker, &identity_get()->guid) &&
		   (has_service || (match->network == NULL && match->transport == NULL));
}

const Binding *
binding_for(const char *service)
{
	ListCell *cell;

	foreach(cell, definitions_all(KIND_BINDING))
	{
		if (strcmp(((Binding *) lfirst(cell))->service, service) == 0)
			return lfirst(cell);
	}
	return NULL;
}

/* The database's endpoint, or NULL if it has none. */
const Listener *
listener_get(void)
{
	List *listeners = definitions_all(KIND_LISTENER);

	return listeners != NIL ? linitial(listeners) : NULL;
}
