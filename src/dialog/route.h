/*
 * route.h
 *	  Chooses among a database's routes.
 */
#ifndef BROKER_ROUTE_H
#define BROKER_ROUTE_H

#include "dialog/address.h"
#include "store/definitions.h"
#include "store/ids.h"

#define DEFAULT_ROUTE_NAME "AutoCreatedLocal"
#define CONFIGURATION_SERVICE "SQL/ServiceBroker/BrokerConfiguration"

typedef struct Destination
{
	const char *service;
	pg_uuid_t	broker;		  /* nil if any will do */
	pg_uuid_t	conversation; /* spreads dialogs over brokers */
	bool		may_ask;	  /* a missing route may be asked for */
} Destination;

/* The best route of each sort that one step matched, in order of preference. */
typedef struct RouteMatch
{
	int			 step;	 /* 1 to 6, as docs/routing.md numbers them */
	pg_uuid_t	 broker; /* the destination's, or else the routes' */
	const Route *mirrored;
	bool		 local;
	const Route *network;
	const Route *transport;
	TimestampTz	 until; /* when one of them expires */
} RouteMatch;

#define STEP_NAME 2
#define STEP_ASK 4
#define STEP_IMPLIED 6

extern const Route	  *route_default(void);
extern RouteMatch	   route_match(const Destination *destination);
extern bool			   route_leads_here(const RouteMatch *match, bool has_service);
extern const Binding  *binding_for(const char *service);
extern const Listener *listener_get(void);

#endif
