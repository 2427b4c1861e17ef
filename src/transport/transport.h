/*
 * transport.h
 *	  Carries dialogs between databases.  docs/architecture.md says why it is correct.
 */
#ifndef BROKER_TRANSPORT_H
#define BROKER_TRANSPORT_H

#include "dialog/dialog.h"
#include "dialog/route.h"
#include "shmem/links.h"
#include "transport/wire.h"

extern bool broker_trace;

#define trace(...) \
	do \
	{ \
		if (unlikely(broker_trace)) \
			ereport(LOG, (errmsg_internal("broker: " __VA_ARGS__), errhidestmt(true), \
						  errhidecontext(true))); \
	} while (0)

/* transport.c */
extern void transport_init(void);

/* names.c */
extern bool		   name_fits_wire(const char *name);
extern const char *name_to_wire(const char *name);
extern const char *name_from_wire(const char *name);
extern const char *text_to_wire(const char *text);
extern char		  *text_from_wire(const char *text, int most_characters);
extern char		  *text_from_anywhere(const char *text);

/* durability.c */
extern const char *durability_wait(int64 patience);

/* hop.c */
typedef enum HopKind
{
	HOP_NONE,
	HOP_ASK, /* the configuration service is to be asked for a route */
	HOP_HERE,
	HOP_LINK
} HopKind;

typedef enum Fault
{
	FAULT_OTHER,
	FAULT_NO_ROUTE,
	FAULT_NO_SERVICE,
	FAULT_NO_SERVER,
	FAULT_NO_ACCESS,
	FAULT_SECURITY
} Fault;

/* Where a frame goes next. */
typedef struct Hop
{
	HopKind		kind;
	LinkKey		link;
	pg_uuid_t	broker;	 /* that the dialog or its route names, if either does */
	const char *problem; /* why it goes nowhere */
	Fault		fault;
	bool		undecided; /* another database has yet to say what it has */
	TimestampTz until;	   /* when the route expires */
} Hop;

extern Hop		   hop_find(const Destination *destination, Oid role, bool visit);
extern Hop		   hop_of_arrival(const Frame *frame, Oid role);
extern const char *hop_describe(const LinkKey *link);

/* neighbours.c */
typedef struct Neighbour
{
	Oid	 database; /* invalid if none was found */
	bool open;
	bool has_service;
	bool undecided;
} Neighbour;

extern void		 neighbours_init(void);
extern Neighbour neighbour_find(const pg_uuid_t *broker, const char *service, bool visit);
extern void		 neighbours_check_unique(const pg_uuid_t *broker);
extern void		 neighbours_list_self(SharedDatabase *database, bool installed);

/* inbound.c */
extern const char *inbound_obstacle(void);
extern void	  inbound_accept(const Frame **frames, Answer **answers, int count, Oid role);
extern Answer answer_wait(const char *text);

/* deliver.c */
extern bytea *deliver_batch(bytea *part, bool more, void (*commit)(void));
extern void	  deliver_letter(Bytes batch, const LinkKey *key, StringInfo reply);

/* relay.c */
typedef struct Relay Relay;

extern Relay *relay_prepare(List **relays, const LinkKey *link);
extern void	  relay_add(Relay *relay, const Frame *frame, uint8 hops, Answer *answer);
extern void	  relay_run(List *relays, int64 least_patience);
extern void	  relay_close_all(void);

/* status.c */
extern const char *transport_status(const Dialog *dialog);

/* transmitter.c */
extern PGDLLEXPORT void broker_transmitter_main(Datum arg);

#endif
