/*
 * channel.h
 *	  Sends batches along one link and collects the answers, without blocking.
 */
#ifndef BROKER_CHANNEL_H
#define BROKER_CHANNEL_H

#include "lib/ilist.h"
#include "libpq-fe.h"

#include "shmem/post.h"
#include "transport/resolver.h"
#include "transport/servers.h"
#include "transport/transport.h"

#define CHANNEL_LINGER MILLISECONDS(3000)
#define LONGEST_RETRY_PAUSE MILLISECONDS(60000)

#define NO_DESCRIPTOR "too many connections are open; see max_files_per_process"

/* One batch and its answer.  Deleting the context frees all of it. */
typedef struct Call
{
	MemoryContext  context;
	StringInfoData batch;
	int			   frames;
	StringInfoData answer;
	bool		   finished;
	bool		   failed;
	List		  *notes; /* the caller's */

	/* Progress. */
	bool	cleared; /* what it holds is durable */
	int		bytes_sent;
	bool	awaits_answer; /* to the part that was sent last */
	Letter *letter;
} Call;

typedef struct Channel
{
	MemoryContext context;
	dlist_node	  node; /* among all of this process */
	LinkFacts	  facts;
	LinkEntry	 *entry;
	List		 *calls;	/* oldest first */
	int			  failures; /* in a row */
	TimestampTz	  deadline; /* for the next sign of life */

	/* For a link to a server. */
	MemoryContext hosts_context;
	uint64		  hosts_version;
	List		 *hosts;
	int			  host;
	int			  hosts_tried;
	Lookup		 *lookup; /* of the host's name, which comes before the connection */
	PGconn		 *connection;
	TimestampTz	  dialed;
	uint32		  replies; /* how often a host has spoken during a login */
	int			  awaited; /* socket events */
} Channel;

#define channel_is_open(channel) ((channel)->facts.state == LINK_LOGGED_IN)
#define channel_problem(channel) ((channel)->facts.problem)

/* channel.c */
extern int64	retry_pause(int failures, int64 first);
extern Channel *channel_create(const LinkKey *key);
extern void		channel_destroy(Channel *channel);
extern void		channel_configure(Channel *channel);
extern void		channel_connect(Channel *channel);
extern void		channel_close(Channel *channel);
extern void		channel_fail(Channel *channel, const char *problem);
extern Call	   *channel_new_call(void);
extern void		channel_submit(Channel *channel, Call *call);
extern void		channel_advance(Channel *channel);
extern Call	   *channel_next_finished(Channel *channel);
extern Answer  *channel_read_answers(Channel *channel, Call *call);
extern void		channel_pause(Channel *channel, int64 pause);
extern bool		channel_make_room(void);

/* login.c */
extern const char *login_start(Channel *channel);
extern const char *login_advance(Channel *channel);
extern void		   login_end(Channel *channel);
extern const char *login_failure(const Channel *channel, const char *why);

/* connection.c */
extern const char *connection_advance(Channel *channel);
extern const char *connection_complaint(const Channel *channel, const char *what,
										const char *why, int number);

/* sockets.c */
extern void	 sockets_wait(List *channels, TimestampTz deadline);
extern List *sockets_sift(List *channels);
extern bool	 socket_is_ready(const Channel *channel);
extern void	 sockets_forget(void);

#endif
