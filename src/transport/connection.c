/*
 * connection.c
 *	  A channel's libpq connection to another server.
 *
 * Each batch is a CALL of broker.deliver(), and the calls are pipelined.  These
 * functions return NULL, or else why the connection is of no more use.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/latch.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "transport/channel.h"

/* libpq moves all its unsent bytes after each write, so a large batch goes in parts. */
#define PART_BYTES (2 * 1024 * 1024)

#define ANSWER_PATIENCE MILLISECONDS(120000)
#define FEEDING_TIME MILLISECONDS(5)

static const Host *
current_host(const Channel *channel)
{
	Assert(channel->hosts != NIL);
	return list_nth(channel->hosts, channel->host % list_length(channel->hosts));
}

static const char *
complain(const Channel *channel, const char *what, const char *why, int number)
{
	return psprintf("%s server \"%s\": %s (%d).", what, NameStr(channel->facts.address),
					text_from_anywhere(why), number);
}

static const char *
cannot_connect(const Channel *channel, const char *why)
{
	return complain(channel, "Could not connect to", why, 9753);
}

static const char *
lost(const Channel *channel)
{
	return complain(channel, "Lost the connection to",
					PQerrorMessage(channel->connection), 9754);
}

static void
ignore_notice(void *arg, const PGresult *result)
{
}

const char *
connection_start(Channel *channel)
{
	const Host	*host = current_host(channel);
	const char **keywords = palloc0((list_length(host->options) + 1) * sizeof(char *));
	const char **values = palloc0((list_length(host->options) + 1) * sizeof(char *));
	ListCell	*cell;

	foreach(cell, host->options)
	{
		keywords[foreach_current_index(cell)] = ((DefElem *) lfirst(cell))->defname;
		values[foreach_current_index(cell)] = defGetString(lfirst(cell));
	}
	namestrcpy(&channel->facts.address, host->server);
	if (!AcquireExternalFD())
		return cannot_connect(channel,
							  "too many connections are open; see max_files_per_process");
	channel->connection = PQconnectStartParams(keywords, values, false);
	if (channel->connection == NULL)
	{
		ReleaseExternalFD();
		return cannot_connect(channel, "out of memory");
	}
	PQsetNoticeReceiver(channel->connection, ignore_notice, NULL);
	channel->awaited = WL_SOCKET_WRITEABLE;
	channel->deadline = GetCurrentTimestamp() + host->timeout * USECS_PER_SEC;
	return PQstatus(channel->connection) == CONNECTION_BAD ?
			   cannot_connect(channel, PQerrorMessage(channel->connection)) :
			   NULL;
}

void
connection_close(Channel *channel)
{
	if (channel->connection == NULL)
		return;
	PQfinish(channel->connection);
	channel->connection = NULL;
	ReleaseExternalFD();
}

/* PQconnectPoll() takes a socket that is not writable yet for one that has connected. */
static bool
is_ready(const Channel *channel)
{
	return (WaitLatchOrSocket(NULL, channel->awaited | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
							  PQsocket(channel->connection), 0, 0) &
			channel->awaited) != 0;
}

static const char *
log_in(Channel *channel)
{
	PGconn					 *connection = channel->connection;
	PostgresPollingStatusType status;

	if (!is_ready(channel))
		return GetCurrentTimestamp() < channel->deadline ?
				   NULL :
				   cannot_connect(channel, "timeout expired");
	status = PQconnectPoll(connection);
	channel->awaited =
		status == PGRES_POLLING_WRITING ? WL_SOCKET_WRITEABLE : WL_SOCKET_READABLE;
	if (status == PGRES_POLLING_FAILED)
		return cannot_connect(channel, PQerrorMessage(connection));
	if (status != PGRES_POLLING_OK)
		return GetCurrentTimestamp() < channel->deadline ?
				   NULL :
				   cannot_connect(channel, "timeout expired");

	if (current_host(channel)->needs_password && !PQconnectionUsedPassword(connection))
		return cannot_connect(channel,
							  "it asked for no password, and only a superuser may connect so");
	if (PQsetnonblocking(connection, 1) != 0 || PQenterPipelineMode(connection) != 1)
		return cannot_connect(channel, PQerrorMessage(connection));
	channel->facts.state = LINK_LOGGED_IN;
	channel->facts.login_time = channel->facts.last_activity = GetCurrentTimestamp();
	channel->facts.encrypted = PQsslInUse(connection);
	namestrcpy(&channel->facts.remote_user, PQuser(connection));
	channel->deadline = NEVER;
	statistics_add(COUNTER_CONNECTIONS_OPENED, 1);
	return NULL;
}

static bool
send_part(PGconn *connection, Call *call)
{
	int			length = Min(call->batch.len - call->bytes_sent, PART_BYTES);
	char		more = (char) (call->bytes_sent + length < call->batch.len);
	const char *values[] = {call->batch.data + call->bytes_sent, &more};

	call->bytes_sent += length;
	call->awaits_answer = true;
	return PQsendQueryParams(connection, "CALL broker.deliver($1, $2)", 2,
							 (Oid[]){BYTEAOID, BOOLOID}, values, (int[]){length, 1},
							 (int[]){1, 1}, 1) &&
		   PQpipelineSync(connection);
}

/*
 * The call that has a part to send now, if any.  Nothing follows a part of a large
 * batch until that is answered.  If it were refused, the far side would take what
 * came next for something else: a body's bytes for a batch, or the reverse.
 */
static Call *
next_to_send(const Channel *channel)
{
	ListCell *cell;

	foreach(cell, channel->calls)
	{
		Call *call = lfirst(cell);

		if (call->finished)
			continue;
		if (call->awaits_answer && call->batch.len > PART_BYTES)
			return NULL;
		if (call->bytes_sent < call->batch.len)
			return call;
	}
	return NULL;
}

static const char *
send_calls(Channel *channel)
{
	int	  unsent = PQflush(channel->connection);
	Call *call;

	while (unsent == 0 && (call = next_to_send(channel)) != NULL)
		unsent = send_part(channel->connection, call) ? PQflush(channel->connection) : -1;
	channel->awaited = WL_SOCKET_READABLE | (unsent > 0 ? WL_SOCKET_WRITEABLE : 0);
	return unsent < 0 ? lost(channel) : NULL;
}

static Call *
oldest_unfinished(const Channel *channel)
{
	ListCell *cell;

	foreach(cell, channel->calls)
	{
		if (!((Call *) lfirst(cell))->finished)
			return lfirst(cell);
	}
	return NULL;
}

static const char *
take_result(Channel *channel, Call *call, const PGresult *result)
{
	const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
	const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);

	if (PQresultStatus(result) == PGRES_PIPELINE_SYNC)
	{
		call->awaits_answer = false;
		call->finished = call->bytes_sent == call->batch.len;
	}
	else if (message == NULL && PQresultStatus(result) != PGRES_TUPLES_OK)
		return lost(channel);
	else if (state != NULL && strcmp(state, "42501") == 0)
		return complain(channel, "The login lacks the connect right at",
						message ? message : "", 28034);
	else if (message != NULL)
		return complain(channel, "Could not deliver to", message, 9748);
	else if (PQntuples(result) == 1 && PQnfields(result) == 1 &&
			 PQgetlength(result, 0, 0) < MAX_BATCH_BYTES - call->answer.len)
		appendBinaryStringInfo(&call->answer, PQgetvalue(result, 0, 0),
							   PQgetlength(result, 0, 0));
	return NULL;
}

static const char *
take_results(Channel *channel)
{
	const char *volatile problem = NULL;
	Call *call;

	while (problem == NULL && (call = oldest_unfinished(channel)) != NULL &&
		   call->awaits_answer && !PQisBusy(channel->connection))
	{
		PGresult *result;

		CHECK_FOR_INTERRUPTS();
		result = PQgetResult(channel->connection);
		if (result == NULL)
		{
			problem =
				PQstatus(channel->connection) == CONNECTION_BAD ? lost(channel) : NULL;
			continue;
		}
		PG_TRY();
		{
			problem = take_result(channel, call, result);
		}
		PG_FINALLY();
		{
			PQclear(result);
		}
		PG_END_TRY();
		channel->deadline = NEVER;
	}
	return problem;
}

/*
 * A peer that has answered reads the next batch at once, and a socket holds only
 * part of one.  It gets the rest before our caller turns to the answer.
 */
static const char *
feed_peer(Channel *channel)
{
	TimestampTz deadline = GetCurrentTimestamp() + FEEDING_TIME;
	int			unsent;

	while ((unsent = PQflush(channel->connection)) > 0 &&
		   GetCurrentTimestamp() < deadline)
		(void) WaitLatchOrSocket(NULL,
								 WL_SOCKET_WRITEABLE | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
								 PQsocket(channel->connection), 1, PG_WAIT_EXTENSION);
	return unsent < 0 ? lost(channel) : NULL;
}

const char *
connection_advance(Channel *channel)
{
	const Call *oldest = oldest_unfinished(channel);
	const char *problem = channel_is_open(channel) ? NULL : log_in(channel);
	const char *broken;

	if (problem != NULL || !channel_is_open(channel))
		return problem;

	/* Sending may read too, so it comes first.  What arrived before a fault still counts. */
	broken = send_calls(channel);
	if (broken == NULL && !PQconsumeInput(channel->connection))
		broken = lost(channel);
	problem = take_results(channel);
	if (problem == NULL && broken == NULL && oldest != NULL && oldest->finished)
	{
		broken = feed_peer(channel);
		problem = take_results(channel);
	}
	if (problem != NULL || broken != NULL)
		return problem ? problem : broken;

	if (next_to_send(channel) != NULL)
		channel->awaited |= WL_SOCKET_WRITEABLE;
	if (oldest_unfinished(channel) == NULL)
		return NULL;
	if (channel->deadline == NEVER)
		channel->deadline = GetCurrentTimestamp() + ANSWER_PATIENCE;
	return GetCurrentTimestamp() < channel->deadline ?
			   NULL :
			   complain(channel, "Gave up on", "no answer for two minutes", 9754);
}
