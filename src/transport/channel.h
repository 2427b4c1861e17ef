/*
 * channel.h
 *	  Sends batches along one link and collects the answers, without blocking.
 */
#ifndef BROKER_CHANNEL_H
#define BROKER_CHANNEL_H

#include "libpq-fe.h"

#include "shmem/post.h"
#include "transport/servers.h"
#include "transport/transport.h"

#define CHANNEL_LINGER MILLISECONDS(3000)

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
	PGconn		 *connection;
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
extern void		channels_wait(List *channels, TimestampTz deadline);

/* connection.c */
extern const char *connection_start(Channel *channel);
extern const char *connection_advance(Channel *channel);
extern void		   connection_close(Channel *channel);

#endif
