/*
 * login.c
 *	  Opens and closes a channel's libpq connection to another server.
 *
 * libpq blocks while it looks up a host name, so that is done first, by
 * resolver.c.  libpq then gets the addresses as hostaddr.  It still gets the name
 * as host, which it needs to check a certificate or to find a password.
 *
 * These functions return NULL, or else why the attempt has failed.
 */
#include "postgres.h"

#include <sys/stat.h>

#include "commands/defrem.h"
#include "storage/fd.h"
#include "storage/latch.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "transport/channel.h"

/*
 * Waiting takes file descriptors too, so connections must leave two free: one for the
 * wait event set of sockets.c, and one for WaitLatchOrSocket().
 */
#define SPARE_DESCRIPTORS 2

static Host *
current_host(const Channel *channel)
{
	Assert(channel->hosts != NIL);
	return list_nth(channel->hosts, channel->host % list_length(channel->hosts));
}

const char *
login_failure(const Channel *channel, const char *why)
{
	return connection_complaint(channel, "Could not connect to", why, 9753);
}

static void
ignore_notice(void *arg, const PGresult *result)
{
}

/* Reserves a descriptor for a connection, if that leaves SPARE_DESCRIPTORS free. */
static bool
acquire_descriptor(void)
{
	int	 acquired = 0;
	bool enough;

	while (acquired <= SPARE_DESCRIPTORS && AcquireExternalFD())
		acquired++;
	enough = acquired > SPARE_DESCRIPTORS;
	for (int i = enough ? 1 : 0; i < acquired; i++)
		ReleaseExternalFD();
	return enough;
}

/*
 * Does the option make libpq read a pipe or a device?  That might never end, and could not
 * be interrupted.  The other options that name a file are only for superusers.
 */
static bool
names_special_file(const char *keyword, const char *value)
{
	struct stat file;

	return (strcmp(keyword, "sslrootcert") == 0 || strcmp(keyword, "sslcrl") == 0) &&
		   stat(value, &file) == 0 && !S_ISREG(file.st_mode);
}

/*
 * Starts to connect to the current host.  "addresses" has what its name resolved to, and
 * is NIL if no look-up was needed.
 */
static const char *
dial(Channel *channel, List *addresses)
{
	const Host	  *host = current_host(channel);
	int			   count = list_length(host->options);
	const char	 **keywords = palloc0((count + 3) * sizeof(char *));
	const char	 **values = palloc0((count + 3) * sizeof(char *));
	StringInfoData names;
	StringInfoData numbers;

	for (int i = 0; i < count; i++)
	{
		keywords[i] = ((DefElem *) list_nth(host->options, i))->defname;
		values[i] = defGetString(list_nth(host->options, i));
		if (names_special_file(keywords[i], values[i]))
			return login_failure(channel,
								 psprintf("option %s does not name a regular file",
										  keywords[i]));
	}

	/*
	 * libpq tries the next address if one refuses the connection, but PQconnectPoll()
	 * never gives up on one that is silent.  So each timeout rotates the list by one.
	 */
	initStringInfo(&names);
	initStringInfo(&numbers);
	for (int i = 0; i < list_length(addresses); i++)
	{
		appendStringInfo(&names, "%s%s", i > 0 ? "," : "", host->name);
		appendStringInfo(&numbers, "%s%s", i > 0 ? "," : "",
						 (char *) list_nth(addresses, (host->timeouts + i) %
														  list_length(addresses)));
	}
	if (addresses != NIL)
	{
		keywords[count] = "host";
		values[count] = names.data;
		keywords[count + 1] = "hostaddr";
		values[count + 1] = numbers.data;
	}

	sockets_forget();
	if (!acquire_descriptor() && !(channel_make_room() && acquire_descriptor()))
		return login_failure(channel, NO_DESCRIPTOR);
	channel->connection = PQconnectStartParams(keywords, values, false);
	if (channel->connection == NULL)
	{
		ReleaseExternalFD();
		return login_failure(channel, "out of memory");
	}
	PQsetNoticeReceiver(channel->connection, ignore_notice, NULL);
	channel->awaited = WL_SOCKET_WRITEABLE;
	channel->dialed = GetCurrentTimestamp();
	channel->deadline = channel->dialed + host->timeout * USECS_PER_SEC;
	return PQstatus(channel->connection) == CONNECTION_BAD ?
			   login_failure(channel, PQerrorMessage(channel->connection)) :
			   NULL;
}

static const char *
await_addresses(Channel *channel)
{
	const char *problem = NULL;
	List	   *addresses;

	if (!resolver_is_done(channel->lookup))
		return GetCurrentTimestamp() < channel->deadline ?
				   NULL :
				   login_failure(channel,
								 psprintf("timeout expired while looking up host name \"%s\"",
										  current_host(channel)->name));
	addresses = resolver_addresses(channel->lookup, &problem);
	resolver_release(channel->lookup);
	channel->lookup = NULL;
	return addresses != NIL ? dial(channel, addresses) : login_failure(channel, problem);
}

const char *
login_start(Channel *channel)
{
	const Host *host = current_host(channel);
	const char *problem;

	namestrcpy(&channel->facts.address, host->server);
	if (!resolver_is_needed(host->name))
		return dial(channel, NIL);
	channel->lookup = resolver_start(host->name, &problem);
	if (channel->lookup == NULL)
		return login_failure(channel, problem);
	channel->deadline = GetCurrentTimestamp() + host->timeout * USECS_PER_SEC;
	return await_addresses(channel);
}

static const char *
complete(Channel *channel)
{
	PGconn *connection = channel->connection;

	if (current_host(channel)->needs_password && !PQconnectionUsedPassword(connection))
		return login_failure(channel,
							 "it asked for no password, and only a superuser may connect so");
	if (PQsetnonblocking(connection, 1) != 0 || PQenterPipelineMode(connection) != 1)
		return login_failure(channel, PQerrorMessage(connection));
	channel->facts.state = LINK_LOGGED_IN;
	channel->facts.login_time = channel->facts.last_activity = GetCurrentTimestamp();
	channel->facts.encrypted = PQsslInUse(connection);
	namestrcpy(&channel->facts.remote_user, PQuser(connection));
	channel->deadline = NEVER;
	statistics_add(COUNTER_CONNECTIONS_OPENED, 1);
	return NULL;
}

const char *
login_advance(Channel *channel)
{
	const char *problem = channel->lookup != NULL ? await_addresses(channel) : NULL;

	if (problem != NULL || channel->lookup != NULL)
		return problem;

	/*
	 * PQconnectPoll() must be called only when the socket is ready.  Otherwise it would
	 * assume that a connect() which is still in progress has succeeded.
	 */
	if (socket_is_ready(channel))
	{
		PostgresPollingStatusType status;

		channel->replies += channel->awaited == WL_SOCKET_READABLE;
		sockets_forget();
		status = PQconnectPoll(channel->connection);
		channel->awaited =
			status == PGRES_POLLING_WRITING ? WL_SOCKET_WRITEABLE : WL_SOCKET_READABLE;
		if (status == PGRES_POLLING_FAILED)
			return login_failure(channel, PQerrorMessage(channel->connection));
		if (status == PGRES_POLLING_OK)
			return complete(channel);
	}
	if (GetCurrentTimestamp() < channel->deadline)
		return NULL;
	current_host(channel)->timeouts++;
	return login_failure(channel, "timeout expired");
}

/* Ends the connection, or the attempt at one. */
void
login_end(Channel *channel)
{
	sockets_forget();
	if (channel->lookup != NULL)
		resolver_release(channel->lookup);
	channel->lookup = NULL;
	if (channel->connection == NULL)
		return;
	PQfinish(channel->connection);
	channel->connection = NULL;
	ReleaseExternalFD();
}
